/* Threads that belong to an actor or a group. One ends with the last actor that lives on it. */
#ifndef ACTOR_SCHEDULER_PINNED_H
#define ACTOR_SCHEDULER_PINNED_H

#include "actor/core/system.h"

/* Gives the record of a thread that has finished, or a new one, until pinned_release. */
ust_status pinned_reserve(ust_system *system, struct scheduler_thread **thread);
void pinned_release(struct scheduler_thread *thread);
/* Adds a member to the thread of `other`. */
ust_status pinned_join(ust_system *system, ust_actor other, unsigned *affinity);
void pinned_leave(ust_system *system, unsigned affinity);
/* Returns false if the thread has ended. */
bool pinned_wake(ust_system *system, unsigned affinity, struct actor *actor);
bool pinned_all_finished(ust_system *system);

#endif
