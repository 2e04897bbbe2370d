/* Getting an actor whose mailbox has woken to a thread that will run it. */
#ifndef ACTOR_SCHEDULER_SCHEDULER_H
#define ACTOR_SCHEDULER_SCHEDULER_H

#include "actor/core/system.h"

enum {
    BACKLOG_EVERY = 32, /* turns between looks at the backlog while the ring has work */
    BACKLOG_SHARE = 8   /* actors taken then */
};

/* Any thread. */
void scheduler_inject(ust_system *system, struct actor *actor);
void scheduler_look_around(struct scheduler_thread *thread, uint64_t turns);

static inline bool evaluation_review_is_due(const struct scheduler_thread *thread) {
    return atomic_load_explicit(&thread->sent, memory_order_relaxed) >=
           thread->evaluation.review_at;
}

static inline bool scheduler_should_look_around(const struct scheduler_thread *thread,
                                                uint64_t turns) {
    return turns % BACKLOG_EVERY == 0 || evaluation_review_is_due(thread) ||
           atomic_load_explicit(&thread->queue.offer, memory_order_relaxed);
}

/* An actor woken by a handler stays on that handler's thread, and nobody is told: idle.c makes sure
 * that a free thread looks in soon. `thread` is the caller's, or NULL. */
static inline void schedule(ust_system *system, struct scheduler_thread *thread,
                            struct actor *actor, uint64_t word) {
    if (LIKELY(thread && word_affinity(word) == thread->affinity))
        run_queue_push(&thread->queue, actor);
    else
        scheduler_inject(system, actor);
}

#endif
