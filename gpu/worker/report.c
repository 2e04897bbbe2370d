/* Telling the parent what has gone wrong. */
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/descriptor.h"
#include "gpu/backend/crash.h"
#include "gpu/worker/server.h"

void server_describe(const struct server *server, int raw, struct wire_error *error) {
    struct backend_error known = {.name = ""};
    if (raw == DESCRIBED)
        return;
    if (raw)
        known = server->ops->explain(server->backend, raw);
    error->status = known.status;
    error->raw = raw;
    error->blame = known.blame;
    snprintf(error->name, sizeof error->name, "%s", known.name);
}

void server_wake_parent(const struct server *server) {
    packet_send(server->socket, "", 1, -1, MSG_DONTWAIT); /* if it is full, the parent is awake */
}

static void announce_fault(const struct server *server, enum crashed crashed) {
    struct channel *channel = server->channel;
    channel->faulted_at = clock_now();
    channel->crashed = crashed;
    atomic_store(&channel->faulted, server->greeting.origin); /* releases the rest to the parent */
    server_wake_parent(server);
}

/* The driver prints what kernels have printed only at a later launch or synchronize. */
void server_flush_lanes(struct server *server, uint64_t busy) {
    uint64_t idle = server->unflushed_lanes & ~busy;
    for (uint64_t left = idle; left; left &= left - 1)
        server->ops->synchronize(server->backend, server->lanes[__builtin_ctzll(left)].stream);
    server->unflushed_lanes &= ~idle;
    if (idle && !server->unflushed_lanes)
        atomic_store(&server->channel->holds_output, 0);
}

void server_report_fault(struct server *server, int raw) {
    struct channel *channel = server->channel;
    if (server->lost)
        return;
    server->lost = true;
    server_describe(server, raw, &channel->fault);
    announce_fault(server, CRASHED_NOT);
    if (server->ops->explain(server->backend, raw).status == UST_E_FAULT) /* so nothing runs */
        server_flush_lanes(server, 0);
}

void server_report_crash(const struct server *server, int error, enum crashed crashed,
                         uint32_t label) {
    struct wire_error *fault = &server->channel->fault;
    const char *name = crash_name(error);
    if (atomic_load(&server->channel->faulted))
        return;
    server->channel->label = label;
    *fault = (struct wire_error){.status = UST_E_FAULT, .raw = error};
    memcpy(fault->name, name, strlen(name));
    announce_fault(server, crashed);
}

void server_report_corruption(struct server *server) {
    server->lost = true;
    atomic_store(&server->channel->faulted, ~server->greeting.origin);
    server_wake_parent(server);
}
