/* Moving runnable actors from one home to another, with their mail in order.
 *
 * The holder names the new home in the actor's word at once, so new mail goes there, and waits in
 * its `early` list. But senders that have read the old word may still send to the old home. Each of
 * them read it with a batch open there, or under the home's lock. So the holder takes that lock
 * once, waits until the batches that were open have been closed and read, and only then hands the
 * actor over. tests/model/order.pml checks this. */
#ifndef ACTOR_SCHEDULER_MIGRATION_H
#define ACTOR_SCHEDULER_MIGRATION_H

#include "actor/core/system.h"

/* For the holder of `from`. The actor's mailbox is awake, and it neither runs nor is in a queue. */
void migration_begin(ust_system *system, struct home *from, uint32_t index, uint32_t to);
/* The same for up to `count` runnable actors. They are in no hurry to follow a sender back. */
void migration_begin_runnable(ust_system *system, struct home *from, uint32_t count, uint32_t to);
/* Before a read of the intake: lets those that are leaving wait for that read. */
void migration_fence(struct home *home);
/* After one: hands over those whose wait is over. */
void migration_finish(ust_system *system, struct home *home);

/* Any thread. Gives the home actors whose mailboxes are awake. */
void migration_hand_over(ust_system *system, struct home *to, struct actor_list *actors);
/* For the holder: makes those runnable. Returns whether there were any. */
bool migration_accept(ust_system *system, struct home *home);

#endif
