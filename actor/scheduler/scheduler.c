/* Handing a runnable actor to another thread, and what a thread does between turns. */
#include "actor/scheduler/scheduler.h"

#include <sys/eventfd.h>

#include "actor/scheduler/idle.h"
#include "actor/scheduler/pinned.h"
#include "actor/scheduler/steal_evaluation.h"

enum {
    SPAWN_STACK_EVERY = 2048,   /* turns between takes from its old end */
    SINGLE_THREAD_EVERY = 1024, /* turns between tries for single-thread mode */
    RESCUE_EVERY = 4096,        /* turns between looks at a neighbour */
};

/* Hands the right to consume to the inbox in this slot. Returns false if there is none. */
static bool wake_inbox(ust_system *system, uint32_t index) {
    struct actor_shared *shared = shared_at(system, index);
    pthread_mutex_lock(slot_lock(system, index));
    struct inbox_signal *inbox = shared->inbox;
    if (inbox) {
        if (inbox->fd >= 0)
            eventfd_write(inbox->fd, 1);
        atomic_store(&inbox->woken, true);
    }
    pthread_mutex_unlock(slot_lock(system, index));
    if (inbox)
        event_count_signal(&shared->wakeup);
    return inbox != NULL;
}

void scheduler_inject(ust_system *system, struct actor *actor) {
    /* The slot may have changed hands. Then the turn that finds a message of its new owner sends it
     * on to the right thread. */
    unsigned affinity = word_affinity(actor_word(system, actor_index(system, actor)));
    uint32_t index = actor_index(system, actor);
    if (affinity == AFFINITY_INBOX
            ? wake_inbox(system, index)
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
