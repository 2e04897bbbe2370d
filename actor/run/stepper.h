/* What runs a test system, in place of its threads: the caller takes the part of the pool's one
 * thread, and of the reactor. */
#ifndef ACTOR_RUN_STEPPER_H
#define ACTOR_RUN_STEPPER_H

#include "actor/core/system.h"

/* For a system whose one scheduler thread has been made, and not started. */
ust_status stepper_create(ust_system *system);
void stepper_destroy(ust_system *system);

/* Has one actor take one message. Returns false if there is none without time passing. */
bool stepper_step(ust_system *system);
/* Lets time pass, to the next timer or else to `deadline`, unless that is UST_FOREVER. Returns
 * false if it has found no timer. */
bool stepper_pass_time(ust_system *system, ust_duration deadline);

/* What a wait until `deadline` does in place of sleeping. Returns false if the wait is over. */
static inline bool stepper_advance(ust_system *system, ust_duration deadline) {
    return stepper_step(system) || stepper_pass_time(system, deadline);
}

bool stepper_is_idle(const ust_system *system);

#endif
