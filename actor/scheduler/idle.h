/* What the pool's threads do when they have no work: search, steal, stand watch, sleep. */
#ifndef ACTOR_SCHEDULER_IDLE_H
#define ACTOR_SCHEDULER_IDLE_H

#include "actor/core/thread.h"

struct idle {
    /* Nobody searches and somebody sleeps. Written under `lock`, read by every injector. */
    _Alignas(CACHE_LINE) _Atomic bool needs_wake;

    _Alignas(CACHE_LINE) pthread_mutex_t lock;
    uint32_t busy, searching;
    struct list sleepers;
    struct scheduler_thread *poller; /* the sleeper that wakes now and then to look at the busy */
    bool stopping;
};

/* Returns true once the thread's own queue has work and it is present (solo.h), and false when the
 * thread is to end. */
bool idle_find_work(struct scheduler_thread *thread);
/* After a push to a backlog. */
void idle_notify(ust_system *system);
bool idle_all_asleep(ust_system *system);
void idle_stop_all(ust_system *system);

#endif
