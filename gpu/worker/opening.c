/* From the parent's greeting to a context that is ready, and back. */
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "base/descriptor.h"
#include "base/fd.h"
#include "base/machine.h"
#include "base/thread.h"
#include "gpu/backend/crash.h"
#include "gpu/ipc/orders.h"
#include "gpu/worker/server.h"

/* Far from where Linux puts anything; the second is where ThreadSanitizer allows a mapping. */
static const uint64_t arena_wishes[] = {0x300000000000, 0x2000000000, 0};

/* A thread that does nothing dies at once when the process is killed. */
static void *stand_guard(void *argument) {
    struct channel *channel = argument;
    struct robust_list entry;
    struct robust_list_head head = {
        .list = {&entry}, .futex_offset = (long)((uintptr_t)&channel->alive - (uintptr_t)&entry)};
    entry.next = &head.list;
    syscall(SYS_set_robust_list, &head, sizeof head);
    atomic_store(&channel->alive, (uint32_t)syscall(SYS_gettid));
    for (;;)
        pause();
    return NULL;
}

/* A wrapper must have replaced itself with the worker, or its end would be taken for the worker's.
 */
static bool set_up_process(struct server *server) {
    pthread_t guard;
    crashes_catch();
    server->channel = memfd_map(WORKER_CHANNEL, sizeof *server->channel);
    close(WORKER_CHANNEL);
    return server->channel && fcntl(server->socket, F_SETFD, FD_CLOEXEC) == 0 &&
           fcntl(WORKER_LIFELINE, F_SETFD, FD_CLOEXEC) == 0 &&
           prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == server->greeting.parent &&
           thread_start(&guard, "ust-guard", 0, stand_guard, server->channel) == UST_OK;
}

static int reserve_at(struct server *server, uint64_t wish) {
    uint64_t address = wish;
    int raw = server->ops->arena_reserve(server->backend, server->arena_size, &address);
    if (!raw && wish && address != wish)
        server->ops->arena_release(server->backend, address, server->arena_size);
    else if (!raw)
        server->arena = address;
    return raw;
}

static int reserve_arena(struct server *server) {
    const struct greeting *greeting = &server->greeting;
    uint64_t wanted = MIN(2 * server->facts.memory, machine_addresses() / 2);
    server->arena_size = greeting->arena ? greeting->arena_size : round_up(wanted, SLAB_GRAIN);
    if (greeting->arena)
        return reserve_at(server, greeting->arena);
    int raw = 0;
    for (size_t i = 0; i < COUNT_OF(arena_wishes) && !server->arena; i++)
        raw = reserve_at(server, arena_wishes[i]);
    return raw;
}

/* If the socket fails, so will the response. */
static void await_leave(const struct server *server) {
    int fd = -1;
    if (packet_send(server->socket, "", 1, -1, 0) == 1)
        packet_receive(server->socket, &(char){0}, 1, &fd, 0);
}

static void open_backend(struct server *server, const struct backend_ops *ops,
                         struct response *response) {
    server->ops = ops;
    uint64_t counters = 0;
    int raw =
        ops->open(&server->backend, server->greeting.ordinal, &server->facts, response->detail);
    if (!raw && server->greeting.asks_first)
        await_leave(server);
    if (!raw)
        raw = ops->make_context(server->backend);
    if (!raw)
        raw = reserve_arena(server);
    if (!raw && !(raw = ops->pin(server->backend, server->channel->counters, PAGE, &counters)))
        server->counters = counters;
    if (!raw)
        raw = ops->stream_create(server->backend, 0, &server->allocations);
    server_describe(server, raw, &response->error);
    if (!raw && !server->arena) {
        response->error.status = UST_E_OS;
        snprintf(response->detail, DETAIL_SIZE, "the addresses of durable memory are taken");
    }
}

bool server_open(struct server *server, const struct backend_ops *cuda,
                 const struct backend_ops *host) {
    struct response response = {.version = PROTOCOL_VERSION};
    const struct greeting *greeting = &server->greeting;
    bool own_process = !server->channel;
    int fd = -1;
    bool understood = packet_receive(server->socket, &server->greeting, sizeof *greeting, &fd, 0) ==
                          sizeof *greeting &&
                      greeting->version == PROTOCOL_VERSION;
    bool ready = understood && (!own_process || set_up_process(server));
    fd_close(&fd);
    if (understood && !ready)
        return false;
    if (understood)
        open_backend(server, greeting->backend == UST_BACKEND_HOST ? host : cuda, &response);
    if (greeting->backend == UST_BACKEND_AUTO && response.error.status == UST_E_NO_DEVICE &&
        !greeting->ordinal) {
        struct response fallback = {.version = PROTOCOL_VERSION};
        server_close(server);
        open_backend(server, host, &fallback);
        response.error = fallback.error;
    }
    if (understood) {
        response.backend = server->ops->kind;
        response.arena = server->arena;
        response.arena_size = server->arena_size;
        response.facts = server->facts;
    }
    for (size_t i = 0; i < LANES; i++)
        server->lanes[i].issued = server->lanes[i].seen = greeting->origin;
    if (packet_send(server->socket, &response, sizeof response, -1, 0) <= 0)
        return false;
    /* The parent ends it. A death could be noticed before the response, and hide the cause. */
    if (own_process && response.error.status)
        packet_receive(server->socket, &(char){0}, 1, &fd, 0);
    return understood && !response.error.status;
}

void server_close(struct server *server) {
    const struct backend_ops *ops = server->ops;
    struct backend *backend = server->backend;
    if (!backend)
        return;
    for (struct server_lane *lane = server->lanes; lane < server->lanes + LANES; lane++) {
        blocking_close(lane);
        if (lane->stream)
            ops->stream_destroy(backend, lane->stream);
        notify_close(server, lane);
    }
    stopwatches_close(server);
    objects_drop_all(server);
    guard_close_lanes(server);
    if (server->allocations)
        ops->stream_destroy(backend, server->allocations);
    if (server->counters)
        ops->unpin(backend, server->channel->counters);
    if (server->arena)
        ops->arena_release(backend, server->arena, server->arena_size);
    ops->close(backend);
    server->backend = NULL;
}
