/* A scheduler thread is one that runs handlers: one of the pool, or a pinned one. */
#ifndef ACTOR_CORE_THREAD_H
#define ACTOR_CORE_THREAD_H

#include "actor/core/home.h"
#include "actor/core/trace.h"
#include "mailbox/pool.h"

/* The caches of one thread. */
struct thread_cache {
    struct pool_cache pool;
    struct table_cache actors, tickets;
    struct message *spare_envelopes; /* for tickets, from the heap */
    uint32_t spare_count;
};

/* The owner's own: see scheduler/balance.h. */
struct balance {
    ust_duration window_began, waited;
    uint64_t work_before, sent_before, crossed_before; /* the window */
    float earlier_cost; /* ns for a send or a handler, in the window before */
    int32_t crowded;    /* exchanges in this window that found several runnable, less the others */
    uint32_t poor_windows; /* in a row, in which sharing did not pay */
    uint32_t next_probe;
    ust_duration relieved_at; /* when actors last left because they waited behind a long handler */
    struct home *merge_into;  /* or NULL */
};

/* What a thread does between two exchanges. */
struct round {
    ust_duration began;
    uint64_t work_before, ends_at; /* counts of thread_work */
    uint64_t turns_before, crossed_before;
    uint32_t budget; /* of work */
    bool flooded;    /* it began with several single messages */
};

struct scheduler_thread {
    /* The thread itself. */
    ust_system *system;
    uint64_t alerts_seen; /* of its home */
    struct actor *actor;
    uint64_t self;           /* the id of the actor whose code runs now, or 0 */
    struct message *message; /* the one being handled, or NULL */
    bool stashed;            /* the handler has set `message` aside */
    bool pinned;
    _Atomic bool inside;      /* it may be using its home: see scheduler/tenure.h */
    _Atomic bool attention;   /* anyone: the running actor has changed, and its turn must see it */
    uint32_t index;           /* among the pool's threads, or among the pinned */
    _Atomic uint64_t handled; /* it counts its calls of user code; maintenance reads it */
    _Atomic uint64_t turns;   /* likewise */
    _Atomic uint64_t running; /* likewise: the id whose turn it is, or 0 */
    uint64_t sent;
    struct round round;
    ust_message view; /* of a message with no envelope: all but type, data and size stay zero */
    struct balance balance;
    uint32_t next_watched; /* the home that it looks at next */

    struct home home;
    _Alignas(CACHE_PAIR) struct thread_cache cache;

    _Alignas(CACHE_PAIR) struct event_count wakeup;
    pthread_t pthread;
    bool joinable;
    struct node sleeper; /* a pool thread's, under the idle lock */
    /* A pinned thread's: the actors that live on it. Written under the pinned lock. */
    _Atomic uint32_t members;
    bool finished;
    /* For maintenance, to find a stuck handler. */
    struct {
        _Atomic uint64_t progress;
        ust_duration since;
        _Atomic uint64_t stuck; /* the id that it has logged, or 0 */
    } watched;
    struct trace_buffer trace;
    /* The thread itself, under a trace: the call of an actor's code that it is in. */
    struct {
        _Atomic ust_duration began_at; /* 0 outside one */
        _Atomic uint32_t type;
    } call;
};

/* The only state outside a system. Initial-exec, so that reading it is one instruction. */
extern _Thread_local struct scheduler_thread *this_thread
    __attribute__((tls_model("initial-exec")));

/* The calling thread, if it is one of this system's. */
static inline struct scheduler_thread *thread_of(const ust_system *system) {
    struct scheduler_thread *thread = this_thread;
    return thread && thread->system == system ? thread : NULL;
}

/* The same, if an actor's handler or hook is what calls. */
static inline struct scheduler_thread *thread_in_actor(const ust_system *system) {
    struct scheduler_thread *thread = thread_of(system);
    return thread && thread->self ? thread : NULL;
}

static inline struct scheduler_thread *home_owner(const struct home *home) {
    return OWNER(home, struct scheduler_thread, home);
}

/* How much it has done, for the thread itself: handlers and sends. */
static inline uint64_t thread_work(const struct scheduler_thread *thread) {
    return atomic_load_explicit(&thread->handled, memory_order_relaxed) + thread->sent;
}

static inline void thread_alert(struct scheduler_thread *thread) {
    /* Releases a change of the actor's word to the exchange in the thread's turn. */
    atomic_store_explicit(&thread->attention, true, memory_order_release);
}

/* For counters that have one writer. */
static inline void count_up(_Atomic uint64_t *counter) {
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

/* `home` is the number of its home. NULL when out of memory. */
struct scheduler_thread *thread_create(ust_system *system, uint32_t home);
void thread_free(struct scheduler_thread *thread);
void thread_join(struct scheduler_thread *thread);

#endif
