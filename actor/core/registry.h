/* Actors' names. */
#ifndef ACTOR_CORE_REGISTRY_H
#define ACTOR_CORE_REGISTRY_H

#include "actor/core/system.h"

ust_status registry_check_name(const char *name);
/* The caller holds the registry's lock. */
ust_status registry_insert(ust_system *system, const char *name, uint64_t id);
void registry_remove(ust_system *system, uint64_t id);
/* Into UST_MAX_NAME + 1 bytes. Returns whether it has one. */
bool registry_copy_name(ust_system *system, uint64_t id, char *into);
/* The running actor's, or NULL. It needs no lock: only that actor's death removes it. */
const char *registry_own_name(const struct scheduler_thread *thread);
/* Logs that the actor, by name if it has one, did `what`, and why unless `reason` is UST_OK. */
void registry_log(ust_system *system, enum log_time time, ust_log_level level, uint64_t id,
                  const char *what, ust_status reason);

#endif
