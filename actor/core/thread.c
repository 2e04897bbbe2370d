/* Making, finding and joining scheduler threads. */
#include "actor/core/system.h"
#include "base/clock.h"

_Thread_local struct scheduler_thread *this_thread;

static bool outbox_init(ust_system *system, struct outbox *outbox) {
    size_t count = system->options.threads;
    size_t size = round_up(count * (sizeof(struct peer) + 2 * sizeof(uint16_t)), CACHE_LINE);
    if (!(outbox->peers = heap_zalloc_aligned(&system->heap, size)))
        return false;
    outbox->open = (uint16_t *)(outbox->peers + count);
    outbox->met = outbox->open + count;
    return true;
}

struct scheduler_thread *thread_create(ust_system *system, uint32_t home) {
    struct scheduler_thread *thread = heap_zalloc_aligned(&system->heap, sizeof *thread);
    if (!thread)
        return NULL;
    thread->system = system;
    thread->pinned = home >= FIRST_PINNED_HOME;
    thread->index = thread->pinned ? home - FIRST_PINNED_HOME : home;
    thread->next_watched = thread->balance.next_probe = thread->index;
    thread->balance.window_began = thread->round.began = clock_now();
    pthread_mutex_init(&thread->trace.lock, NULL);
    thread->view.struct_size = sizeof thread->view;
    pool_cache_init(&thread->cache.pool, &system->pool);
    thread->home.number = home;
    thread->home.word_bits = (uint64_t)home << ACTOR_HOME_SHIFT;
    thread->home.queue.slots = system->actors.slots;
    if (thread->pinned || outbox_init(system, &thread->home.outbox))
        return thread;
    thread_free(thread);
    return NULL;
}

void thread_free(struct scheduler_thread *thread) {
    heap_free(&thread->system->heap, thread->home.outbox.peers);
    heap_free(&thread->system->heap, thread);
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
