/* Tickets that wait on an actor: for its death, for room in its mailbox, or for its reply. */
#ifndef ACTOR_TICKET_MONITOR_H
#define ACTOR_TICKET_MONITOR_H

#include "actor/ticket/ticket.h"

ust_status watch_death(const struct ticket_owner *owner, ust_actor actor, uint64_t tag,
                       ust_ticket *handle);
ust_status watch_incarnation(const struct ticket_owner *owner, ust_actor actor, uint64_t tag,
                             ust_ticket *handle);
ust_status watch_room(const struct ticket_owner *owner, ust_actor actor, uint64_t tag,
                      ust_ticket *handle);
/* The actor's handler has returned `status` for this request. After UST_OK it owes the reply. */
void request_handled(ust_system *system, uint64_t actor, uint64_t request, ust_status status);
/* The handler of `from`, which has the request and does not owe it yet, passes it on to `to`. */
void request_retarget(ust_system *system, uint64_t request, uint64_t from, uint64_t to);
/* Part of ticket_release. */
void watch_detach(ust_system *system, struct ticket *ticket);

/* An incarnation has ended: fails the replies that it owes, and tells its monitors. */
void watch_notify_end(ust_system *system, uint64_t actor, ust_status reason);
void watch_notify_death(ust_system *system, uint64_t actor, ust_status reason);

/* A place in a bounded mailbox. */
bool room_take(ust_system *system, uint64_t actor);
void room_give(ust_system *system, uint64_t actor);
/* For the maintenance: tells all who still wait for room in a mailbox that is empty. */
void room_rescue(ust_system *system);

/* Gives back the message's place, if it has one. */
static inline void room_make(ust_system *system, struct message *message) {
    if (message->flags & MESSAGE_COUNTED) {
        message->flags &= (uint8_t)~MESSAGE_COUNTED;
        room_give(system, message->to);
    }
}

#endif
