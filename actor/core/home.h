/* A home is the actors that belong to one scheduler thread, with all that it takes to schedule
 * them. One thread at a time holds it, and changes its mailboxes and queues with plain stores: its
 * owner, or a visitor while the owner sleeps or is stuck in a handler (scheduler/tenure.h). Other
 * threads reach its actors through its intake. */
#ifndef ACTOR_CORE_HOME_H
#define ACTOR_CORE_HOME_H

#include "actor/core/run_queue.h"
#include "base/lock.h"
#include "mailbox/intake.h"

enum holder {
    HOLDER_OWNER,
    HOLDER_VISITOR,
    HOLDER_NONE,
    HOLDER_REVOKING /* plus the number of the thread that tries to take it from its owner */
};

/* What a home has to do with one other home of the pool. */
struct peer {
    struct batch_writer writer;
    struct home *home;
    uint64_t alerts; /* the other's, when the batch was opened */
    bool listed;     /* in `open` */
    bool met;        /* in `met` */
    bool streams;    /* the latest batch needed to be a large one */
};

/* Only a home of the pool has one. */
struct outbox {
    struct peer *peers; /* by number */
    uint16_t *open;     /* those with an open batch */
    uint16_t *met;      /* those with which there has been traffic in this window */
    uint32_t met_count;
    _Atomic uint32_t open_count; /* other threads read it */
    uint32_t batches;            /* that have crossed in this window, either way */
    uint64_t messages;           /* that have ever crossed */
};

enum { FULL_LOAD = 256 };
#define HEAVY_COST 500.0F /* ns for a send or a handler */

/* For decisions about speed alone, so all is relaxed, and a lost update does no harm. */
struct home_status {
    _Atomic ust_duration
        due_at;              /* the owner will have read the intake again by then, or is stuck */
    _Atomic uint32_t load;   /* the share of the latest window in which it did not wait */
    _Atomic uint32_t useful; /* that, less what went on crossing between threads */
    _Atomic bool merging;
    _Atomic bool anchored;   /* its work is one long handler */
    _Atomic float unit_cost; /* ns for a send or a handler with no crossing; 0 if unknown */
    _Atomic ust_duration merged_at, pause; /* it shares no light work for so long after that */
};

#define STATUS_READ(home, field) atomic_load_explicit(&(home)->status.field, memory_order_relaxed)
#define STATUS_WRITE(home, field, value) \
    atomic_store_explicit(&(home)->status.field, value, memory_order_relaxed)

struct home {
    /* The holder. */
    struct run_queue queue;
    uint64_t word_bits; /* constant: what the WORD_PLACE of an actor that is at home here holds */
    uint32_t number;    /* constant */
    struct outbox outbox;
    struct intake_reader reader;
    struct message_queue early; /* for actors that are still on their way here */
    struct message_queue dead;  /* for actors that are no more */
    /* Actors on their way out. The second wait for the batches of the first `fence` reads. */
    struct actor_list leaving, fenced;
    uint64_t fence;
    uint64_t singles;       /* read so far */
    _Atomic bool unsettled; /* it has open batches to read, dead letters or departures */

    /* Often read, by every sender, and seldom written. */
    _Alignas(CACHE_PAIR) _Atomic uint64_t
        alerts;                /* anyone adds one to have the owner read the intake at once */
    _Atomic uint32_t holder;   /* an enum holder */
    _Atomic bool has_arrivals; /* written under `lock` */
    _Atomic bool asleep;       /* its owner is; written under the idle lock */

    _Alignas(CACHE_PAIR) struct intake intake;
    struct lock lock;   /* to push a single message, and for the next three */
    uint64_t latest_to; /* of a single message */
    struct actor_list arrivals;
    bool closed; /* its pinned thread has ended */

    _Alignas(CACHE_PAIR) struct home_status status;
};

/* Sequentially consistent. */
static inline bool home_has_mail(const struct home *home) {
    return intake_has_nodes(&home->intake) || atomic_load(&home->has_arrivals);
}

/* Any thread: whether somebody has yet to do something for it. */
static inline bool home_has_work(const struct home *home) {
    return home_has_mail(home) || run_queue_length(&home->queue) || atomic_load(&home->unsettled);
}

static inline void home_alert(struct home *home) {
    atomic_fetch_add(&home->alerts, 1);
}

#endif
