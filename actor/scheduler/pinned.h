/* Threads that belong to an actor or a group. One ends with the last actor that lives on it. */
#ifndef ACTOR_SCHEDULER_PINNED_H
#define ACTOR_SCHEDULER_PINNED_H

#include "actor/core/system.h"

/* Gives the record of a thread that has finished, or a new one, until pinned_release. */
ust_status pinned_reserve(ust_system *system, struct scheduler_thread **thread);
void pinned_release(struct scheduler_thread *thread);
/* Adds a member to the thread of `other`. */
ust_status pinned_join(ust_system *system, ust_actor other, uint32_t *home);
void pinned_leave(ust_system *system, uint32_t home);
/* For the thread: closes its intake, and returns true, if it has neither a member nor mail. */
bool pinned_close(struct scheduler_thread *thread);
void pinned_reopen(struct scheduler_thread *thread);
bool pinned_all_finished(ust_system *system);

#endif
