/* What the runtime keeps for an actor: a cache line, and two further parts for those that need
 * them.
 *
 * A sender checks the generation and then sends, so its message can arrive after the actor has
 * died, or after the slot has a new owner. So the generation is checked again on the way into the
 * mailbox, and on the way out. The slot is not given back until the mail that was there at the
 * death is gone. */
#ifndef ACTOR_CORE_SLOT_H
#define ACTOR_CORE_SLOT_H

#include <understudy/actor.h>

#include "base/assert.h"
#include "base/event_count.h"
#include "base/list.h"
#include "base/lock.h"
#include "base/table.h"
#include "mailbox/mailbox.h"

/* The low half of a slot's word; the generation is the high half. */
enum {
    ACTOR_BOUNDED = 1 << 0,
    ACTOR_NAMED = 1 << 1,
    ACTOR_SUPERVISED = 1 << 2,
    ACTOR_SYSTEM = 1 << 3, /* handles stops and commands itself: see lifecycle/child.h */
    ACTOR_SUPERVISOR = 1 << 4,
    ACTOR_TRAPS = 1 << 5,
    ACTOR_WATCHED = 1 << 6,    /* the shared part's lists may hold something */
    ACTOR_SKIPS_MAIL = 1 << 7, /* skips its mail until it is stopped */
    ACTOR_STOP_SENT = 1 << 8,  /* the system's shutdown has sent it a stop request */
    ACTOR_LINKED = 1 << 9,
    ACTOR_KILL_PENDING = 1 << 10, /* a kill is on its way, so a new incarnation skips too */
    ACTOR_LISTED = 1 << 11, /* it can be sent to, so snapshots show it even before its first turn */
    ACTOR_DEFERS = 1 << 12, /* it has a deferral: see lifecycle/deferral.h */
    ACTOR_DRAINING = 1 << 13, /* it takes no new mail, so each message must go through deliver */
    ACTOR_COUNTS_CURRENT = 1 << 14, /* a message is in its `depth` until the handler returns */
    ACTOR_HOME_SHIFT = 16
};

#define ACTOR_IN_TRANSIT ((uint64_t)1 << 31) /* on its way to the home that the word names */
#define WORD_PLACE ((uint64_t)0xffff << ACTOR_HOME_SHIFT) /* the home, and ACTOR_IN_TRANSIT */
#define WORD_GENERATION ((uint64_t)UINT32_MAX << 32)

/* The capacity of a mailbox that is counted only so that its depth can be seen. */
#define CAPACITY_UNLIMITED UINT32_MAX

/* Homes are numbered: the pool's threads first, and then the pinned ones. An inbox has none. */
enum { FIRST_PINNED_HOME = UST_MAX_THREADS, HOME_OF_INBOX = 0x7fff };

/* Types of control messages. */
enum {
    MSG_START = UST_MSG_RESERVED + 0x8000,
    MSG_STOP,      /* the reason is in `status` */
    MSG_SKIP_MAIL, /* to an actor that may be waiting: ACTOR_SKIPS_MAIL is set */
    MSG_SPENT,     /* says nothing: see lifecycle/deferral.c */
    MSG_ADOPT,     /* the four of lifecycle/child.h, with the record in `data` */
    MSG_COMMAND,
    MSG_DONE,
    MSG_REPORT,
    MSG_PRIVATE /* and up: between the actors of a higher layer */
};

enum life {
    LIFE_VACANT,  /* no actor, or an inbox */
    LIFE_WAITING, /* between incarnations; keeps its mail for the next */
    LIFE_RUNNING,
    LIFE_SUSPENDED, /* has failed or asked to end; keeps its state and mail for a command */
    LIFE_AWAITING   /* keeps its mail until the message of a certain ticket has come */
};

struct actor {
    /* Whoever holds its home. */
    struct mailbox mailbox;
    uint32_t next_runnable;
    int16_t streak; /* messages in a row that have come from the home `suitor` */
    uint16_t suitor;

    /* The mailbox's consumer. */
    ust_receive_fn receive;
    void *state;
    void (*stop)(ust_system *system, void *state, ust_status reason);
    struct actor_private *priv;
    _Atomic uint8_t life;      /* the system's shutdown reads it too */
    _Atomic bool has_consumer; /* for invariants alone */
    bool owns_state;
    bool owes_slot; /* its owner has died, and the slot is given back when the mailbox rests */

    uint8_t moves;          /* whoever holds its home: how often it has followed a suitor */
    _Atomic bool announced; /* for snapshots: a single message for it lies in an intake */
};

_Static_assert(sizeof(struct actor) == CACHE_LINE, "an idle actor is one cache line");

/* What only the consumer touches, allocated on first need. */
struct actor_private {
    struct list tickets;
    struct message_queue stash;
    struct message_queue replay; /* handled before the mailbox */
    void (*release)(void *state);
    struct child_record *record; /* if supervised; then this struct is part of it */
    struct deferral *deferral;   /* or NULL */
    uint32_t restarts;
};

struct inbox_signal {
    int fd;             /* an eventfd, or -1 */
    _Atomic bool woken; /* it has been handed the right to consume; set under the slot's lock */
};

/* What other threads touch. It parallels the slots, and costs memory only where it is used. */
struct actor_shared {
    /* The messages that count against `capacity`, under the generation that they are for: mail for
     * the slot's last owner may still be on its way. Senders add and the consumer takes. */
    _Atomic uint64_t depth;
    _Atomic uint32_t capacity; /* the spawner */
    _Atomic bool room_wanted;  /* written under the slot's lock */
    _Atomic bool drained;      /* it is in the system's stack of that name */
    uint32_t next_drained;     /* whoever sets `drained` */
    struct event_count wakeup; /* an inbox's */
    struct lock mail_lock;     /* for an inbox's mailbox */
    struct name *name;         /* under the registry's lock */
    _Atomic uint64_t parent;   /* the spawner, as `record` */
    _Atomic(struct child_record *) record;
    _Atomic uint64_t restarts; /* the spawner, and then its supervisor, as `last_failure` */
    _Atomic ust_status last_failure;
    _Atomic bool down; /* the spawner, and then the supervisor in the slot: it awaits its start */

    /* Under the slot's lock. */
    struct list monitors, room_watches, owed_replies; /* of tickets */
    struct inbox_signal *inbox;
    struct list links; /* under the links' lock */
};

static inline uint32_t word_home(uint64_t word) {
    return (uint32_t)(word >> ACTOR_HOME_SHIFT) & HOME_OF_INBOX;
}

static inline bool word_is_inbox(uint64_t word) {
    return word_home(word) == HOME_OF_INBOX;
}

static inline bool word_is_pinned(uint64_t word) {
    return word_home(word) >= FIRST_PINNED_HOME && !word_is_inbox(word);
}

static inline bool word_is_of(uint64_t word, uint64_t id) {
    return id_generation(word) == id_generation(id);
}

static inline uint32_t mailbox_depth(const struct actor_shared *shared) {
    return (uint32_t)atomic_load(&shared->depth);
}

static inline enum life actor_life(const struct actor *actor) {
    return (enum life)atomic_load_explicit(&actor->life, memory_order_relaxed);
}

static inline bool life_may_follow(enum life from, enum life to) {
    static const uint8_t next[] = {[LIFE_VACANT] = 1 << LIFE_WAITING | 1 << LIFE_RUNNING,
                                   [LIFE_WAITING] = 1 << LIFE_RUNNING | 1 << LIFE_VACANT,
                                   [LIFE_RUNNING] =
                                       1 << LIFE_SUSPENDED | 1 << LIFE_WAITING | 1 << LIFE_AWAITING,
                                   [LIFE_AWAITING] = 1 << LIFE_RUNNING,
                                   [LIFE_SUSPENDED] = 1 << LIFE_RUNNING | 1 << LIFE_WAITING};
    return next[from] >> to & 1;
}

/* Around the handling of a message. Relaxed, so as to hide no race from ThreadSanitizer. */
static inline void actor_note_consumer(struct actor *actor, bool present) {
    INVARIANT(atomic_exchange_explicit(&actor->has_consumer, present, memory_order_relaxed) !=
              present);
}

/* Releases what the spawner stored to a snapshot. */
static inline void actor_set_life(struct actor *actor, enum life life) {
    INVARIANT(life_may_follow(actor_life(actor), life));
    atomic_store_explicit(&actor->life, (uint8_t)life, memory_order_release);
}

#endif
