/* Deadlines of tickets, in binary heaps. Threads use different heaps, so they seldom contend. */
#ifndef ACTOR_TICKET_TIMER_H
#define ACTOR_TICKET_TIMER_H

#include "actor/core/thread.h"

struct ticket;

enum { TIMER_SHARDS = 16 };

struct timer_entry {
    ust_duration deadline;
    struct ticket *ticket;
};

struct timer_shard {
    _Alignas(CACHE_LINE) pthread_mutex_t lock;
    struct timer_entry *heap; /* from index 1 */
    uint32_t count;
    uint32_t reserved; /* tickets that have a place, so that repeating one cannot fail */
    uint32_t capacity;
};

/* For the ticket's owner. */
ust_status timer_set(ust_system *system, struct ticket *ticket, ust_duration deadline);
void timer_repeat(ust_system *system, struct ticket *ticket);
void timer_forget(struct ticket *ticket);

/* Fires some of what is due, and returns the earliest deadline left. */
ust_duration timer_fire_due(ust_system *system, ust_duration now);

#endif
