/* How work is spread over the pool. A busy thread gives runnable actors to one that has time.
 *
 * That need not pay: a message between two cores can cost more than its handler. So in each window
 * a thread works out how much of its time was useful, from what the same work costs with no
 * crossing. When it and the threads that it talks to do no more together than one could alone, it
 * merges its work into one of theirs, which then pauses before it shares again. */
#ifndef ACTOR_SCHEDULER_BALANCE_H
#define ACTOR_SCHEDULER_BALANCE_H

#include "actor/core/system.h"

#define WINDOW UST_US(100)

/* Where a thread is when it exchanges mail. */
enum moment { BETWEEN_TURNS, IN_TURN, IN_HANDLER };

/* All is for a thread of the pool that holds its own home. */

/* At the end of a window. Returns whether it was so busy that it should try sharing. */
bool balance_close_window(struct scheduler_thread *thread, ust_duration now, enum moment moment);
/* After a sleep. */
void balance_start_over(struct scheduler_thread *thread, ust_duration now);
/* At each exchange, before the next round begins. May begin migrations. */
void balance_work(struct scheduler_thread *thread, ust_duration now, enum moment moment,
                  bool saturated);
bool balance_is_paused(const struct scheduler_thread *thread, ust_duration now);

#endif
