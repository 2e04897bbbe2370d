/* The watches that a router or a group keeps for itself. It often cancels one whose notice is
 * already queued, and that is no lost mail for the program's dead-letter hook to hear of. */
#ifndef SERVICES_PATTERNS_QUIET_H
#define SERVICES_PATTERNS_QUIET_H

#include "actor/ticket/monitor.h"

typedef ust_status watch_fn(const struct ticket_owner *owner, ust_actor actor, uint64_t tag,
                            ust_ticket *handle);

static inline ust_status watch_quietly(ust_system *system, watch_fn *watch, ust_actor actor,
                                       uint64_t tag, ust_ticket *ticket) {
    struct ticket_owner owner;
    ust_status status = caller_as_owner(system, &owner);
    owner.is_quiet = true;
    return status ? status : watch(&owner, actor, tag, ticket);
}

#endif
