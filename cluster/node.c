/* Opening a node, and the actor that stands for it. */
#include "cluster/node.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/status.h"
#include "base/thread.h"

#define LONGEST_LEAVING UST_MS(1500)

/* The I/O thread may be stuck in TLS, or dialling, which cannot be cut short. */
static void release(void *state) {
    struct node_state *node = state;
    struct timespec until = clock_timespec(unix_now() + LONGEST_LEAVING);
    node->leaving = true;
    ust_send(node->system, node->contact.io, COMMAND_WAKE, NULL, 0);
    if (pthread_timedjoin_np(node->thread, NULL, &until) != 0) {
        connection_cut(&node->connection);
        pthread_join(node->thread, NULL);
    }
    io_close(node);
    free(node);
}

static ust_status start(ust_system *system, void *state) {
    const struct node_state *node = state;
    return ust_every(system, node->silence / BEATS_PER_SILENCE, 0, NULL);
}

static void describe(const struct node_state *node, ust_request request, size_t room) {
    ust_node_info info =
        UST_INIT(ust_node_info, .connected = node->connected, .incarnation = node->incarnation,
                 .max_payload = node->max_payload, .peers = node->peer_count,
                 .disconnects = node->disconnects, .sent = node->sent, .received = node->received,
                 .retries = node->retries, .malformed = node->drops[DROP_MALFORMED],
                 .expired = node->drops[DROP_EXPIRED], .overflowed = node->drops[DROP_OVERFLOWED],
                 .too_large = node->drops[DROP_TOO_LARGE], .unsent = node->drops[DROP_UNSENT]);
    memcpy(info.name, node->name, sizeof info.name);
    char reply[LARGEST_STRUCT];
    options_fit(reply, room, &info, sizeof info);
    ust_reply(node->system, request, UST_OK, reply, room);
}

/* A connection that works brings the node's own heartbeats back, unless those wait behind a backlog
 * that is still moving. This counts ticks and not time, since a process that stood still heard
 * nothing. */
static void check_connection(struct node_state *node) {
    ust_duration heard_at = node->heard_at;
    bool alive = connection_has_moved(&node->connection) || heard_at != node->checked_heard_at;
    node->checked_heard_at = heard_at;
    node->quiet_ticks = alive || !node->connected ? 0 : node->quiet_ticks + 1;
    if (node->quiet_ticks >= BEATS_PER_SILENCE)
        connection_cut(&node->connection);
}

static ust_status receive(ust_system *system, void *state, const ust_message *message) {
    struct node_state *node = state;
    if (message->type == UST_MSG_TIMER)
        check_connection(node);
    void *post = NULL;
    if (message->type == MSG_EARLY_POST && !ust_take(system, &post) &&
        ust_send_owned(system, node->contact.outbox, COMMAND_POST, post, message->size, free))
        free(post);
    if (!message->request.system)
        return UST_OK;
    size_t room = options_room_asked(message->data, message->size);
    if (message->type == UST_ASK_NODE_INFO && room)
        describe(node, message->request, room);
    else if (message->type == ASK_CONTACT)
        ust_reply(system, message->request, UST_OK, &node->contact, sizeof node->contact);
    else
        ust_reply(system, message->request, UST_E_INVALID, NULL, 0);
    return UST_OK;
}

static ust_status read_options(ust_node_options *options, const ust_node_options *given) {
    ust_status status = options_read(options, sizeof *options, given);
    if (status || (status = CHECK_DURATION(options, silence)))
        return status;
    options->cluster = options->cluster ? options->cluster : "understudy";
    options->silence = options->silence ? options->silence : UST_SECONDS(2);
    if (options->name && !token_is_plain(options->name))
        return refuse(UST_E_INVALID, "name " NOT_A_TOKEN);
    if (!token_is_plain(options->cluster))
        return refuse(UST_E_INVALID, "cluster " NOT_A_TOKEN);
    if (options->silence < UST_MS(50) || options->silence > UST_SECONDS(3600))
        return refuse(UST_E_INVALID, "silence is not from 50 ms to an hour");
    return UST_OK;
}

/* Whether this is a thread that may block: a join says so before it looks at its actor. */
static ust_status check_thread(ust_system *system) {
    ust_status status = ust_join(system, (ust_actor){0}, 0, NULL);
    return status == UST_E_NULL_HANDLE ? UST_OK : status;
}

static ust_status open_inboxes(struct node_state *node) {
    ust_status status = ust_inbox_open(node->system, &node->commands);
    if (status || (status = ust_inbox_open(node->system, &node->outbox)))
        return status;
    node->contact = (struct contact){ust_inbox_actor(node->commands), ust_inbox_actor(node->outbox),
                                     node->silence};
    return ust_inbox_open(node->system, &node->answers);
}

static ust_status open_node(ust_system *system, ust_node_options *options, ust_actor *actor,
                            char *why) {
    struct node_state *node = calloc(1, sizeof *node);
    if (!node)
        return UST_E_NO_MEMORY;
    node->system = system;
    node->silence = options->silence;
    node->incarnation = random_identity(node);
    node->calls.random = random_identity(&node->calls);
    stpcpy(node->cluster, options->cluster);
    snprintf(node->id, sizeof node->id, "%016" PRIx64, node->incarnation);
    stpcpy(node->name, options->name ? options->name : node->id);
    options->name = node->name;
    ust_status status = connection_init(&node->connection, options, why);
    if (status || (status = open_inboxes(node)) || (status = io_connect(node, why)) ||
        (status = thread_start(&node->thread, "ust-wire", 0, io_run, node))) {
        io_close(node);
        free(node);
        return status;
    }
    status = ust_spawn(system,
                       UST_ACTOR(.start = start, .receive = receive, .release = release,
                                 .state = node, .pinned = true),
                       actor);
    if (status)
        release(node);
    return status;
}

ust_status ust_node_open(ust_system *system, const ust_node_options *options, ust_actor *node,
                         char *why, size_t why_size) {
    char line[WHY_SIZE] = "";
    ust_node_options read;
    ust_status status = node ? check_thread(system) : refuse(UST_E_INVALID, "the result is NULL");
    if (!status && !(status = read_options(&read, options)))
        status = open_node(system, &read, node, line);
    if (why && why_size)
        snprintf(why, why_size, "%s", !status || line[0] ? line : ust_explain(status));
    return status;
}

ust_status ust_node_export(ust_system *system, ust_actor node, const ust_export_options *options) {
    ust_export_options given;
    ust_status status = options_read(&given, sizeof given, options);
    if (status)
        return status;
    if (!token_is_plain(given.name))
        return refuse(UST_E_INVALID, "name " NOT_A_TOKEN);
    if (given.device && given.pool)
        return refuse(UST_E_INVALID, "device and pool exclude each other");
    if ((status = ust_join(system, given.actor, 0, NULL)) != UST_E_TIMEOUT)
        return status ? status : UST_E_DEAD;
    struct export_command command = {
        .actor = given.actor, .device = given.device, .pool = given.pool};
    struct contact contact;
    size_t size = sizeof contact;
    stpcpy(command.name, given.name);
    if ((status = ust_ask_wait(system, node, ASK_CONTACT, NULL, 0, PATIENCE, &contact, &size)))
        return status;
    if (size != sizeof contact)
        return refuse(UST_E_INVALID, "node is not a node's actor");
    status = ust_ask_wait(system, contact.io, COMMAND_EXPORT, &command, sizeof command, UST_FOREVER,
                          NULL, NULL);
    if (status == UST_E_LIMIT)
        return refuse(status, "the node has UST_MAX_EXPORTS exports, or as many as a heartbeat can "
                              "list within the server's max_payload");
    return status;
}
