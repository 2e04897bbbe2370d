/* A ticket is a claim to one later message: a reply, a timer, a death notice, room, a ready
 * descriptor. Its envelope is allocated up front. Any thread may fire it, and one compare-and-swap
 * picks the winner among a reply, a timeout and a death. Only its owner, an incarnation or an
 * inbox, ends it, and an envelope whose ticket has ended is not handled. That is how a cancelled
 * timer stays silent, and why a late reply cannot answer another request. */
#ifndef ACTOR_TICKET_TICKET_H
#define ACTOR_TICKET_TICKET_H

#include "actor/message/envelope.h"
#include "actor/ticket/reactor.h"
#include "actor/ticket/timer.h"

enum ticket_phase { TICKET_FREE, TICKET_ARMED, TICKET_FIRED };

/* Tells a higher layer that a ticket is about to end, and whether its envelope was handled. It runs
 * on the owner's thread, with no lock held. */
struct ticket_hook {
    void (*ends)(struct ticket_hook *hook, bool handled);
};

/* Whoever answers a request needs only the first cache line. */
struct ticket {
    _Atomic uint64_t state; /* the generation, over an enum ticket_phase */
    /* The owner writes these. Whoever fires it takes the envelope. */
    _Atomic(struct envelope *) envelope;
    _Atomic uint64_t owner;     /* an actor's id */
    _Atomic uint64_t tag, from; /* as in the envelope */
    _Atomic ust_duration deadline;
    /* The slot whose lists it may join, or 0. A forward moves it on, under that slot's lock. */
    _Atomic uint32_t target;
    /* These two are the slot's, and outlast a ticket. Written under the lock of its timer heap. */
    uint32_t timer_index;
    _Atomic ust_duration next_look; /* of the reactor, or 0 if it has no entry */

    /* The owner. */
    struct node owned;
    ust_duration period;
    struct ticket_hook *hook; /* or NULL */
    int fd;                   /* the watched duplicate, or -1 */
    uint8_t fd_events;
    bool is_request : 1;
    bool is_set_aside : 1;    /* it has fired, and `envelope` is in the owner's stash or replay */
    bool has_timer_place : 1; /* the slot's */

    /* Under the target's lock. */
    _Atomic bool is_claimed; /* its end must take that lock */
    bool has_turn;           /* it was told of room while others may still wait */
    struct node watching;
    struct list *watch_list; /* or NULL */
};

_Static_assert(sizeof(struct ticket) == CACHE_PAIR, "no two tickets share a cache line");

/* Who holds tickets: an actor's id and its list of them. */
struct ticket_owner {
    ust_system *system;
    uint64_t id;
    struct list *tickets;
    bool is_quiet; /* its tickets' messages are never reported as dead letters */
};

/* The calling actor as an owner. */
static inline ust_status caller_as_owner(ust_system *system, struct ticket_owner *owner) {
    struct scheduler_thread *thread = thread_in_actor(system);
    if (!thread)
        return refuse_plainly(UST_E_NOT_IN_ACTOR);
    struct actor_private *priv = actor_private(system, thread->actor);
    if (!priv)
        return UST_E_NO_MEMORY;
    *owner = (struct ticket_owner){.system = system, .id = thread->self, .tickets = &priv->tickets};
    return UST_OK;
}

static inline struct ticket *ticket_at(const ust_system *system, uint64_t id) {
    return (struct ticket *)system->tickets.slots + id_index(id);
}

static inline uint64_t ticket_id(const ust_system *system, const struct ticket *ticket) {
    return id_make(id_generation(atomic_load(&ticket->state)),
                   (uint32_t)(ticket - ticket_at(system, 0)));
}

static inline bool ticket_is(const ust_system *system, uint64_t id, enum ticket_phase phase) {
    return atomic_load(&ticket_at(system, id)->state) == id_make(id_generation(id), phase);
}

static inline bool ticket_has_fired(const ust_system *system, uint64_t id) {
    return ticket_is(system, id, TICKET_FIRED);
}

/* Makes an armed ticket whose envelope has `type`, `tag`, `from` and `size` bytes of data. */
ust_status ticket_create(const struct ticket_owner *owner, uint32_t type, uint64_t tag,
                         uint64_t from, size_t size, struct ticket **ticket);

/* An exit hook is a ticket that fires when the incarnation or inbox `owner` ends, after its stop
 * hook and before its monitors hear. Whoever has the lock of `exit_hooks` may release it, on any
 * thread. Its envelope, with `data` and `tag`, goes to `due` on the ending thread, which must take
 * that lock and see whether the ticket is still live. */
ust_status exit_hook_create(const struct ticket_owner *owner, struct list *exit_hooks,
                            void (*due)(void *envelope), void *data, uint64_t tag);

/* Any thread. Gives the envelope to post, or NULL if the ticket is no longer armed. */
struct envelope *ticket_try_fire(ust_system *system, uint64_t id);
void ticket_fire(ust_system *system, uint64_t id, ust_status status);

/* As ticket_try_fire, but `answer` becomes the message. Returns false if it is too late for that.
 */
bool ticket_try_answer(ust_system *system, uint64_t id, struct envelope *answer);

/* The rest is for the owner. */
static inline void ticket_arm(struct ticket *ticket, uint64_t id) {
    INVARIANT(ticket->state == id_make(id_generation(id), TICKET_FREE) ||
              ticket->state == id_make(id_generation(id), TICKET_FIRED));
    /* Releases the envelope to ticket_try_fire. */
    atomic_store_explicit(&ticket->state, id_make(id_generation(id), TICKET_ARMED),
                          memory_order_release);
}

ust_status ticket_cancel(const struct ticket_owner *owner, ust_ticket ticket);
void ticket_release(ust_system *system, struct list *tickets, struct ticket *ticket);
/* As ticket_release, and tells its hook whether its envelope has reached the owner. */
void ticket_end(ust_system *system, struct list *tickets, struct ticket *ticket, bool handled);
void ticket_release_all(ust_system *system, struct list *tickets);
/* Takes over a handled envelope: arms its ticket again if that repeats, and otherwise ends both. */
void ticket_delivered(ust_system *system, struct list *tickets, struct envelope *envelope);

/* Ends the making of a ticket: hands it out if `status` is UST_OK, and otherwise releases it. */
static inline ust_status ticket_issue(const struct ticket_owner *owner, struct ticket *ticket,
                                      ust_status status, ust_ticket *handle) {
    if (status)
        ticket_release(owner->system, owner->tickets, ticket);
    else if (handle)
        *handle = (ust_ticket){owner->system->id, ticket_id(owner->system, ticket)};
    return status;
}

#endif
