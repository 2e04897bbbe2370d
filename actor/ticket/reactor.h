/* The one thread that waits for time and descriptors. It runs no handler. */
#ifndef ACTOR_TICKET_REACTOR_H
#define ACTOR_TICKET_REACTOR_H

#include "actor/ticket/timer.h"

struct reactor {
    struct timer_shard timers[TIMER_SHARDS];
    /* When the thread will next look at the timers; UST_FOREVER while it is looking. */
    _Alignas(CACHE_LINE) _Atomic ust_duration wakes_at;
    _Atomic bool stopping;
    int epoll, wakeup;
    pthread_t thread;
    bool joinable;
};

void reactor_init(struct reactor *reactor);
ust_status reactor_start(ust_system *system);
void reactor_stop(ust_system *system);
void reactor_destroy(ust_system *system);

/* After a timer has been queued. */
void reactor_wake_by(ust_system *system, ust_duration deadline);
/* For the ticket's owner. */
void reactor_rearm_fd(ust_system *system, struct ticket *ticket);
void reactor_forget_fd(ust_system *system, struct ticket *ticket);

#endif
