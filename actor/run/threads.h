/* Starting and stopping a system's threads. */
#ifndef ACTOR_RUN_THREADS_H
#define ACTOR_RUN_THREADS_H

#include "actor/core/system.h"

ust_status threads_start(ust_system *system);
/* Starts a thread with one member, and gives its affinity. */
ust_status pinned_thread_start(ust_system *system, uint32_t *home);
/* Joins every thread. No actor may be alive. */
void threads_stop(ust_system *system);

#endif
