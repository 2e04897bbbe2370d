/* Has an actor look at shared state, with no allocation and at most one message queued. Change the
 * state first, and call with no lock held: a post can make a system call. */
#ifndef GPU_CORE_WAKEUP_H
#define GPU_CORE_WAKEUP_H

#include "actor/message/envelope.h"

enum { MSG_WAKEUP = MSG_PRIVATE };

struct wakeup {
    _Atomic uint64_t actor; /* 0 until it is spawned */
    _Atomic bool queued;    /* whoever sets it owns the envelope, until the handler clears it */
    struct envelope envelope;
};

static inline void wakeup_send(ust_system *system, struct wakeup *wakeup) {
    uint64_t actor = wakeup->actor;
    if (!actor || wakeup->queued || atomic_exchange(&wakeup->queued, true))
        return;
    envelope_embed(&wakeup->envelope, MSG_WAKEUP, NULL);
    message_post(system, actor, &wakeup->envelope.header);
}

/* For the handler, with every message, before it looks. */
static inline void wakeup_receive(struct wakeup *wakeup, const ust_message *message) {
    if (message->type == MSG_WAKEUP)
        wakeup->queued = false;
}

/* Whether it may be freed. The envelope can lie in a mailbox for a while after its actor's death.
 */
static inline bool wakeup_is_over(ust_system *system, const struct wakeup *wakeup) {
    return actor_is_gone(system, wakeup->actor) &&
           (!wakeup->queued || envelope_is_discarded(&wakeup->envelope));
}

#endif
