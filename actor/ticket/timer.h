/* Deadlines of tickets, in binary heaps. A ticket's owner picks the heap, so that one actor's
 * timers fire in the order of their deadlines, and different actors seldom contend. */
#ifndef ACTOR_TICKET_TIMER_H
#define ACTOR_TICKET_TIMER_H

#include "actor/core/system.h"

struct ticket;

/* For the ticket's owner. */
ust_status timer_set(ust_system *system, struct ticket *ticket, ust_duration deadline);
void timer_repeat(ust_system *system, struct ticket *ticket);
void timer_forget(struct ticket *ticket);

/* Fires some of what is due, and returns the earliest deadline left. */
ust_duration timer_fire_due(ust_system *system, ust_duration now);

#endif
