/* The calls that make and change exports. Each is a command to the I/O thread. */
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "cluster/node.h"

static ust_status command_node(ust_system *system, ust_actor node, enum command_type type,
                               struct export_command *command, const char *name,
                               ust_duration timeout) {
    struct contact contact;
    size_t size = sizeof contact;
    if (!token_is_plain(name))
        return refuse(UST_E_INVALID, "name " NOT_A_TOKEN);
    if (timeout < 0)
        return refuse(UST_E_INVALID, "the timeout is negative");
    stpcpy(command->name, name);
    command->until = clock_deadline(timeout);
    ust_status status = ust_ask_wait(system, node, ASK_CONTACT, NULL, 0, PATIENCE, &contact, &size);
    if (status)
        return status;
    if (size != sizeof contact)
        return refuse(UST_E_INVALID, "node is not a node's actor");
    status = ust_ask_wait(system, contact.io, type, command, sizeof *command + command->probe_size,
                          UST_FOREVER, NULL, NULL);
    if (status == UST_E_LIMIT)
        return refuse(status, "the node has UST_MAX_EXPORTS exports, or as many as a heartbeat can "
                              "list within the server's max_payload");
    return status == UST_E_NOT_FOUND ? refuse(status, "the node has no export of that name")
                                     : status;
}

static ust_status read_options(ust_export_options *given, const ust_export_options *options) {
    ust_status status = options_read(given, sizeof *given, options);
    if (status || (status = CHECK_DURATION(given, probe_timeout)))
        return status;
    if (!token_is_plain(given->name))
        return refuse(UST_E_INVALID, "name " NOT_A_TOKEN);
    if (given->device && given->pool)
        return refuse(UST_E_INVALID, "device and pool exclude each other");
    if (given->probe_timeout < 0 || given->probe_timeout > UST_SECONDS(3600))
        return refuse(UST_E_INVALID, "probe_timeout is negative, or above an hour");
    if (!given->probe_timeout && (given->probe || given->probe_size || given->probe_type))
        return refuse(UST_E_INVALID, "a probe needs a probe_timeout");
    if (given->probe_type >= UST_MSG_RESERVED || (given->probe_size && !given->probe))
        return refuse(UST_E_INVALID, "probe_type is reserved, or probe is NULL and has a size");
    if (given->probe_size > UST_MAX_COPY / 2)
        return refuse(UST_E_LIMIT, "probe_size is above half of UST_MAX_COPY");
    return UST_OK;
}

static ust_status give_actor(ust_system *system, ust_actor node, enum command_type type,
                             const ust_export_options *options, ust_duration timeout) {
    ust_export_options given;
    ust_status status = read_options(&given, options);
    if (status)
        return status;
    if ((status = ust_join(system, given.actor, 0, NULL)) != UST_E_TIMEOUT)
        return status ? status : UST_E_DEAD;
    struct export_command *command = malloc(sizeof *command + given.probe_size);
    if (!command)
        return UST_E_NO_MEMORY;
    *command = (struct export_command){.actor = given.actor,
                                       .device = given.device,
                                       .pool = given.pool,
                                       .probe_timeout = given.probe_timeout,
                                       .probe_type = given.probe_type,
                                       .probe_size = given.probe_size};
    if (given.probe_size)
        memcpy(command->probe, given.probe, given.probe_size);
    status = command_node(system, node, type, command, given.name, timeout);
    free(command);
    return status;
}

ust_status ust_node_export(ust_system *system, ust_actor node, const ust_export_options *options) {
    return give_actor(system, node, COMMAND_EXPORT, options, UST_FOREVER);
}

ust_status ust_node_swap(ust_system *system, ust_actor node, const ust_export_options *options,
                         ust_duration timeout) {
    return give_actor(system, node, COMMAND_SWAP, options, timeout);
}

ust_status ust_node_pause(ust_system *system, ust_actor node, const char *name,
                          ust_duration timeout) {
    return command_node(system, node, COMMAND_PAUSE, &(struct export_command){0}, name, timeout);
}

ust_status ust_node_resume(ust_system *system, ust_actor node, const char *name) {
    return command_node(system, node, COMMAND_RESUME, &(struct export_command){0}, name,
                        UST_FOREVER);
}

ust_status ust_node_unexport(ust_system *system, ust_actor node, const char *name,
                             ust_duration timeout) {
    return command_node(system, node, COMMAND_UNEXPORT, &(struct export_command){0}, name, timeout);
}
