/* A request's completion. It is allocated with the request, so that it can always be sent. */
#ifndef GPU_JOB_COMPLETION_H
#define GPU_JOB_COMPLETION_H

#include "actor/message/envelope.h"
#include "gpu/job/failure.h"

static inline bool address_equal(ust_address a, ust_address b) {
    return ust_actor_equal(a.actor, b.actor) && a.tag == b.tag;
}

/* Whether its actor lives, and keeps up with what it is sent. */
ust_status address_check(ust_system *system, ust_address address);
/* The incarnation that mail to `actor` is bound to: the caller's if it is the caller, else any. */
uint32_t incarnation_for(ust_system *system, ust_actor actor);

/* With `room` bytes for its strings. `*completion` is NULL if the address is nowhere. */
ust_status completion_create(ust_system *system, ust_address address, size_t room,
                             struct envelope **completion);
/* Copies `result` with as much of its strings, which may be NULL, as fits. It may be filled again.
 * A `failure` that is not NULL gives the status and the driver's error. */
void completion_fill(struct envelope *completion, ust_completion result,
                     const struct failure *failure);
/* This and completion_fill do nothing with NULL. */
void completion_post(ust_system *system, struct envelope *completion);

#endif
