/* An actor that puts off its mail: while it awaits a ticket, and while it drains before a stop.
 *
 * While it awaits (LIFE_AWAITING), whatever else comes is moved to `replay`, stops and commands
 * included. Each message is moved once, and keeps its place in a bounded mailbox.
 *
 * A drain (ACTOR_DRAINING) begins when a stop or a command reaches an actor with a drain_timeout.
 * That message, and the new mail behind it, wait in `held`, while the actor handles notices and
 * what it unstashes. When the drain ends, `held` is replayed, and this time the stop goes through.
 *
 * Only the consumer touches any of this. actor_skip_mail sends such an actor MSG_SKIP_MAIL, which
 * ends both kinds of wait. */
#ifndef ACTOR_LIFECYCLE_DEFERRAL_H
#define ACTOR_LIFECYCLE_DEFERRAL_H

#include "actor/ticket/ticket.h"

struct deferral {
    bool has_command; /* its parent's command is in `replay` or `held` */
    bool drained;     /* the next stop goes through */
    uint32_t awaited_count;
    ust_duration drain_timeout; /* 0 if it does not drain */
    ust_ticket drain_timer;
    struct message_queue held;
    uint64_t awaited[UST_MAX_AWAITED];
};

/* Whether the message is a stop request, or a linked actor's failure that acts as one. */
static inline bool message_stops(uint64_t word, struct message *message) {
    const struct envelope *envelope = envelope_of(message);
    return envelope && (message->type == MSG_STOP || (message->type == UST_MSG_LINK_DOWN &&
                                                      !(word & ACTOR_TRAPS) && envelope->status));
}

/* In this order, since another thread may fire it in between. */
static inline bool ticket_is_live(const ust_system *system, uint64_t id) {
    return ticket_is(system, id, TICKET_ARMED) || ticket_has_fired(system, id);
}

/* Passes a moved payload on. Its charge to the ceiling goes with its size. */
static inline void payload_hand_over(struct envelope *from, struct envelope *to) {
    to->header.flags |= MESSAGE_MOVED;
    to->data = from->data;
    to->size = from->size;
    to->release = from->release;
    from->data = NULL;
    from->size = 0;
    from->release = NULL;
}

/* Appends to the stash or to `replay`, so that a later ust_await can find a ticket's message. */
void message_set_aside(ust_system *system, struct message_queue *queue, struct message *message);
/* Before the handler of a message with MESSAGE_SET_ASIDE. */
void message_take_up(ust_system *system, struct message *message);

/* For an actor with ACTOR_DEFERS: returns true if it has taken the message. */
bool deferral_intercept(struct scheduler_thread *thread, uint64_t word, struct message *message);
/* After each of such an actor's messages: ends a wait that is over. */
void deferral_review(struct scheduler_thread *thread);
/* The incarnation is ending, so it waits for nothing more. */
void deferral_abandon(struct scheduler_thread *thread);

/* As ust_await, for a live ticket of the calling actor's. */
ust_status deferral_await(struct scheduler_thread *thread, uint64_t ticket);
/* Stops awaiting if none of the tickets is left. */
void deferral_check_awaited(struct scheduler_thread *thread);

#endif
