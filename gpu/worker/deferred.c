/* The driver holds up every stream behind the running kernels while it unpins memory or unloads a
 * module. So those are put off until nothing runs, or too much is held, or it is held too long. */
#include <sys/mman.h>

#include "gpu/worker/launch.h"

#define LONGEST_DEFERRAL UST_SECONDS(5)

enum { MOST_DEFERRED_BYTES = 1 << 30 };

void horizon_set(const struct server *server, struct horizon *horizon) {
    for (size_t i = 0; i < LANES; i++)
        horizon->issued[i] = server->lanes[i].issued;
}

/* By the counters, as the parent sees it: its next job may come before the loop has looked. */
bool horizon_is_passed(const struct server *server, const struct horizon *horizon) {
    for (uint64_t left = server->busy_lanes; left; left &= left - 1) {
        size_t lane = (size_t)__builtin_ctzll(left);
        if (atomic_load(&server->channel->counters[lane].finished) < horizon->issued[lane] &&
            !channel_is_blocking(server->channel, lane))
            return false;
    }
    return true;
}

bool deferred_release(struct server *server) {
    struct deferred *deferred = &server->deferred;
    bool any = deferred->count;
    while (deferred->count) {
        const struct object *object = &deferred->objects[--deferred->count];
        if (object->kind == RESOURCE_MODULE) {
            launch_forget_graphs(server); /* they may name its kernels */
            server->ops->module_unload(server->backend, object->handle);
            if (object->guarded)
                server->ops->module_unload(server->backend, object->guarded);
        } else {
            server->ops->unpin(server->backend, object->handle);
            munmap(object->handle, object->size);
        }
    }
    deferred->bytes = 0;
    return any;
}

void deferred_add(struct server *server, const struct object *object) {
    struct deferred *deferred = &server->deferred;
    if (!deferred->count) {
        deferred->due = clock_deadline(LONGEST_DEFERRAL);
        horizon_set(server, &deferred->running);
    }
    deferred->objects[deferred->count++] = *object;
    deferred->bytes += object->size;
    if (!server->ops->stalls || !server->busy_lanes || deferred->count == MOST_DEFERRED ||
        deferred->bytes > MOST_DEFERRED_BYTES)
        deferred_release(server);
}

/* A job that has outlasted the whole deferral is just what must not be waited for. */
void deferred_tend(struct server *server, ust_duration now) {
    const struct deferred *deferred = &server->deferred;
    if (deferred->count && (!server->busy_lanes || (now >= deferred->due &&
                                                    horizon_is_passed(server, &deferred->running))))
        deferred_release(server);
}
