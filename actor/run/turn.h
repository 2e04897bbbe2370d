/* Running actors. */
#ifndef ACTOR_RUN_TURN_H
#define ACTOR_RUN_TURN_H

#include "actor/core/thread.h"

/* Runs turns until the thread's own queue is empty. */
void thread_drain(struct scheduler_thread *thread);

#endif
