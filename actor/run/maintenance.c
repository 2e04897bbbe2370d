/* Handlers do not read the clock. One is stuck when its thread's count stands still. */
#include "actor/run/maintenance.h"

#include "actor/core/registry.h"
#include "actor/ticket/monitor.h"
#include "base/clock.h"

#define SHORTEST_INTERVAL UST_MS(1)
#define LONGEST_INTERVAL UST_MS(500)

static uint64_t progress_of(const struct scheduler_thread *thread) {
    return atomic_load_explicit(&thread->handled, memory_order_relaxed) +
           atomic_load_explicit(&thread->turns, memory_order_relaxed);
}

bool maintenance_finds_stuck(const struct scheduler_thread *thread, uint64_t actor) {
    return thread->watched.progress == progress_of(thread) && thread->watched.stuck == actor;
}

static void maintain_thread(struct scheduler_thread *thread) {
    ust_system *system = thread->system;
    ust_duration now = clock_now();
    uint64_t running = atomic_load_explicit(&thread->running, memory_order_relaxed);
    uint64_t progress = progress_of(thread);
    if (!running || progress != thread->watched.progress) {
        thread->watched.stuck =
            0; /* first: maintenance_finds_stuck reads the two the other way round */
        thread->watched.progress = progress;
        thread->watched.since = now;
    } else if (!thread->watched.stuck &&
               now - thread->watched.since >= system->options.stuck_after) {
        thread->watched.stuck = running;
        registry_log(system, LOG_LATER, UST_LOG_WARNING, running, "is stuck in a handler", UST_OK);
    }
    pool_trim(&thread->cache.pool);
}

ust_duration maintenance(ust_system *system) {
    system_each_thread(system, maintain_thread);
    room_rescue(system);
    for (size_t i = 0; i < SHARED_CACHES; i++) {
        struct shared_cache *shared = &system->shared_caches[i];
        if (pthread_mutex_trylock(&shared->lock) == 0) {
            cache_flush(system, &shared->cache);
            pthread_mutex_unlock(&shared->lock);
        }
        pool_trim(&shared->cache.pool);
    }
    return MAX(MIN(system->options.stuck_after / 4, LONGEST_INTERVAL), SHORTEST_INTERVAL);
}
