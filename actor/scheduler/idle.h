/* What the pool's threads do when they have no work: search, steal, poll, sleep. */
#ifndef ACTOR_SCHEDULER_IDLE_H
#define ACTOR_SCHEDULER_IDLE_H

#include "actor/core/system.h"

/* Returns true once the thread's own queue has work and it is present (core/single_thread.h), and
 * false when the thread is to end. */
bool idle_find_work(struct scheduler_thread *thread);
/* After a push to a backlog. */
void idle_notify(ust_system *system);
bool idle_all_asleep(ust_system *system);
void idle_stop_all(ust_system *system);

#endif
