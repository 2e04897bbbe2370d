/* The reactor's periodic chores: finding stuck handlers, and giving back idle memory. */
#ifndef ACTOR_RUN_MAINTENANCE_H
#define ACTOR_RUN_MAINTENANCE_H

#include "actor/core/system.h"

/* Returns how long until it is due again. */
ust_duration maintenance(ust_system *system);
/* Whether the thread is still in the handler of `actor` that was logged as stuck. Any thread. */
bool maintenance_finds_stuck(const struct scheduler_thread *thread, uint64_t actor);

#endif
