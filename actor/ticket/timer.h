/* Deadlines of tickets, in binary heaps that the reactor works through.
 *
 * A request's timeout almost never fires, and its ticket's slot is soon used again. So an entry
 * belongs to the slot, and only says when the reactor will look at it next. A ticket that ends
 * leaves the entry, and the next one needs no lock unless its deadline is earlier than that look.
 */
#ifndef ACTOR_TICKET_TIMER_H
#define ACTOR_TICKET_TIMER_H

#include "actor/core/system.h"

struct ticket;

/* For the owner of an armed ticket. */
ust_status timer_set(ust_system *system, struct ticket *ticket, ust_duration deadline);
/* For the owner of one that has fired: arms it for its next tick. */
void timer_repeat(ust_system *system, struct ticket *ticket);

/* Fires some of what is due, earliest first, and returns when to call again. */
ust_duration timer_fire_due(ust_system *system, ust_duration now);

#endif
