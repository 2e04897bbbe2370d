/* Looking after a home whose owner sleeps, or is stuck in a handler. A visitor runs nothing there:
 * it reads the intake, and moves the runnable actors to its own home. For threads of the pool. */
#ifndef ACTOR_SCHEDULER_VISIT_H
#define ACTOR_SCHEDULER_VISIT_H

#include "actor/core/system.h"

/* Whether work waits there, and nobody holds the home or its owner was due before `overdue`. */
bool visit_is_wanted(const struct home *home, ust_duration overdue);
/* Alerts the owner, and takes the home from it only if it does not answer. */
void visit(struct scheduler_thread *thread, struct home *home);
void visit_if_vacant(struct scheduler_thread *thread, struct home *home);

#endif
