/* Spawning, for the library's own actors. */
#ifndef ACTOR_API_SPAWN_H
#define ACTOR_API_SPAWN_H

#include "actor/core/system.h"

/* As ust_spawn, with options of this release and `roles` (ACTOR_SYSTEM, ACTOR_SUPERVISOR,
 * ACTOR_COUNTS_CURRENT). A system actor may name any system actor as its supervisor. */
ust_status actor_spawn(ust_system *system, const ust_actor_options *options, unsigned roles,
                       ust_actor *actor);

#endif
