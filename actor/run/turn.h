/* Running actors. */
#ifndef ACTOR_RUN_TURN_H
#define ACTOR_RUN_TURN_H

#include "actor/core/thread.h"

/* Runs turns until the thread's own queue is empty. */
void thread_drain(struct scheduler_thread *thread);

/* For a test system, whose thread is outside its home and has no visitors. The first makes runnable
 * the actors that have been sent mail. The second gives one of those, which the caller has taken
 * from the run queue, a turn of one message. */
void thread_collect(struct scheduler_thread *thread);
void thread_step(struct scheduler_thread *thread, uint32_t index);

#endif
