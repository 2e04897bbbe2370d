/* The pool's threads, and what a thread does between turns. */
#include "actor/scheduler/scheduler.h"

#include "actor/api/inbox.h"
#include "actor/scheduler/pinned.h"
#include "base/thread.h"

enum {
    SPAWN_STACK_EVERY = 2048,   /* turns between takes from its old end */
    SINGLE_THREAD_EVERY = 1024, /* turns between tries for a solo */
    RESCUE_EVERY = 4096,        /* turns between looks at a neighbour */
};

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

void scheduler_inject(ust_system *system, struct actor *actor) {
    /* The slot may have changed hands. Then the turn that finds a message of its new owner sends it
     * on to the right home. */
    unsigned affinity = word_affinity(actor_word(actor));
    uint32_t index = actor_index(system, actor);
    if (affinity == AFFINITY_INBOX
            ? inbox_wake(system, index)
            : affinity != AFFINITY_POOL && pinned_wake(system, affinity, actor))
        return;
    run_queue_inject(&system->threads[index % system->options.threads]->queue, actor);
    idle_notify(system);
}

/* With no thread free, nobody would look at the queue of one that is stuck in a handler. */
static NOINLINE void rescue_neighbour(struct scheduler_thread *thread) {
    ust_system *system = thread->system;
    struct run_queue *queue = &system->threads[thread->neighbour.index]->queue;
    if (queue != &thread->queue &&
        atomic_load_explicit(&queue->turns, memory_order_relaxed) == thread->neighbour.turns) {
        run_queue_adopt(&thread->queue, queue, RING_SIZE / 2, ADOPT_OLDEST);
        run_queue_steal(&thread->queue, queue);
    }
    thread->neighbour.index = (thread->neighbour.index + 1) % system->options.threads;
    thread->neighbour.turns = pace_of(system->threads[thread->neighbour.index]).turns;
}

void scheduler_look_around(struct scheduler_thread *thread, uint64_t turns) {
    struct run_queue *queue = &thread->queue;
    if (atomic_load_explicit(&queue->offer, memory_order_relaxed)) {
        struct run_queue *offer = atomic_exchange(&queue->offer, NULL);
        run_queue_adopt(queue, queue, RING_SIZE / 2, ADOPT_WAITING); /* or the thief takes those */
        while (offer && run_queue_steal(queue, offer))
            ;
    }
    if (thread->evaluation.victim)
        evaluation_conclude(thread, false);
    else if (evaluation_review_is_due(thread))
        evaluation_review(thread);
    if (turns % RING_SIZE == 0)
        run_queue_rotate(queue, turns % SPAWN_STACK_EVERY ? ADOPT_WAITING : ADOPT_OLDEST);
    if (turns % BACKLOG_EVERY == 0)
        run_queue_adopt(queue, queue, BACKLOG_SHARE,
                        turns % SPAWN_STACK_EVERY ? ADOPT_WAITING : ADOPT_OLDEST);
    if (turns % SINGLE_THREAD_EVERY == 0 && thread->affinity == AFFINITY_POOL)
        single_thread_try(&thread->system->single_thread, &thread->owner);
    if (turns % RESCUE_EVERY == 0 && thread->affinity == AFFINITY_POOL)
        rescue_neighbour(thread);
}

static void *run_pool_thread(void *argument) {
    struct scheduler_thread *thread = argument;
    this_thread = thread;
    struct single_thread *mode = &thread->system->single_thread;
    while (idle_find_work(thread)) {
        evaluation_note_start(thread);
        thread_drain(thread);
        if (thread->evaluation.victim)
            evaluation_conclude(thread, true);
        single_thread_end(mode, &thread->owner);
        single_thread_depart(mode, thread->index);
    }
    return NULL;
}

ust_status scheduler_start(ust_system *system) {
    uint32_t count = system->options.threads;
    system->threads = heap_zalloc(&system->heap, count * sizeof(struct scheduler_thread *));
    if (!system->threads)
        return UST_E_NO_MEMORY;
    for (uint32_t i = 0; i < count; i++) {
        struct scheduler_thread *thread = system->threads[i] =
            thread_create(system, AFFINITY_POOL, i);
        if (!thread ||
            !(thread->samples = heap_zalloc(&system->heap, count * sizeof(struct load_sample))))
            return UST_E_NO_MEMORY;
    }
    system->single_thread.possible = restartable_register();
    system->idle.busy = count; /* each begins by going idle */
    for (uint32_t i = 0; i < count; i++) {
        struct scheduler_thread *thread = system->threads[i];
        ust_status status = thread_start(&thread->pthread, "ust-pool", system->options.stack_size,
                                         run_pool_thread, thread);
        if (status)
            return status;
        thread->joinable = true;
    }
    return UST_OK;
}

bool scheduler_quiet(ust_system *system) {
    return pinned_all_finished(system) && idle_all_asleep(system);
}
