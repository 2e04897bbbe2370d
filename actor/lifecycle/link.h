/* Links between actors. */
#ifndef ACTOR_LIFECYCLE_LINK_H
#define ACTOR_LIFECYCLE_LINK_H

#include "actor/core/system.h"

/* Removes the actor's links, and tells the other end of each. */
void link_notify_death(ust_system *system, uint64_t id, ust_status reason);

#endif
