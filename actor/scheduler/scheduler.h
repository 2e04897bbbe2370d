/* What a thread does between runs of the program's code. It works in rounds of some microseconds,
 * and between two it exchanges mail: it closes its batches, reads its intake, and balances. */
#ifndef ACTOR_SCHEDULER_SCHEDULER_H
#define ACTOR_SCHEDULER_SCHEDULER_H

#include "actor/scheduler/balance.h"
#include "actor/scheduler/tenure.h"

/* All is for a thread that is inside its home. */

HOT_INLINE bool scheduler_round_is_over(const struct scheduler_thread *thread) {
    return thread_work(thread) >= thread->round.ends_at;
}

/* It holds its home afterwards, but IN_HANDLER it does not wait for a visitor, and returns false.
 */
bool scheduler_exchange(struct scheduler_thread *thread, enum moment moment);

/* For a thread of the pool with nothing to do. Returns true once it has runnable actors or dead
 * letters, and false when it is to end. */
bool scheduler_wait(struct scheduler_thread *thread);

#endif
