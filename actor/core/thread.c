/* Making, finding and joining scheduler threads. */
#include "actor/core/system.h"

_Thread_local struct scheduler_thread *this_thread;

struct scheduler_thread *thread_create(ust_system *system, unsigned affinity, uint32_t index) {
    struct scheduler_thread *thread = heap_zalloc_aligned(&system->heap, sizeof *thread);
    if (!thread)
        return NULL;
    thread->system = system;
    thread->affinity = affinity;
    thread->index = thread->neighbour.index = index;
    single_thread_init_owner(&thread->owner, &system->single_thread,
                             affinity == AFFINITY_POOL ? index : UST_MAX_THREADS + index);
    pthread_mutex_init(&thread->trace.lock, NULL);
    thread->view.struct_size = sizeof thread->view;
    pool_cache_init(&thread->cache.pool, &system->pool);
    run_queue_init(&thread->queue, system->actors.slots, &thread->owner.token);
    return thread;
}

void thread_join(struct scheduler_thread *thread) {
    if (thread->joinable)
        pthread_join(thread->pthread, NULL);
    thread->joinable = false;
}

struct scheduler_thread *system_thread(const ust_system *system, uint32_t index) {
    if (index < system->options.threads)
        return system->threads ? system->threads[index] : NULL;
    index -= system->options.threads;
    return index < atomic_load(&system->pinned.count) ? system->pinned.threads[index] : NULL;
}

void system_each_thread(ust_system *system, void (*visit)(struct scheduler_thread *thread)) {
    struct scheduler_thread *thread = NULL;
    for (uint32_t i = 0; (thread = system_thread(system, i)); i++)
        visit(thread);
}

ust_status check_blocking(const ust_system *system, ust_duration timeout) {
    if (!system)
        return refuse_null_system();
    if (this_thread)
        return UST_E_WOULD_BLOCK;
    return timeout < 0 ? refuse(UST_E_INVALID, "the timeout is negative") : UST_OK;
}
