/* A scheduler thread is one that runs handlers: one of the pool, or a pinned one. */
#ifndef ACTOR_CORE_THREAD_H
#define ACTOR_CORE_THREAD_H

#include "actor/core/run_queue.h"
#include "actor/core/single_thread.h"
#include "actor/core/trace.h"
#include "mailbox/pool.h"

/* The caches of one thread. */
struct thread_cache {
    struct pool_cache pool;
    struct table_cache actors, tickets;
};

/* A thief's own: see scheduler/steal_evaluation.h. */
struct steal_evaluation {
    struct scheduler_thread *victim; /* NULL when there is no evaluation */
    double rate_to_beat;             /* messages per nanosecond */
    uint64_t messages;               /* of both, at `began` */
    ust_duration began;
    ust_duration failed_at, backoff; /* the latest that did not pay, and the wait after it */

    uint64_t review_at; /* a count of its own sends */
    ust_duration reviewed_at, merges_at, merge_interval;
    uint64_t own_messages; /* at `reviewed_at` */
};

struct scheduler_thread {
    /* The thread itself. */
    ust_system *system;
    unsigned affinity;
    uint32_t index; /* among the pool's threads, or among the pinned */
    struct single_thread_owner owner;
    struct actor *actor;
    uint64_t self;           /* the id of the actor whose code runs now, or 0 */
    struct message *message; /* the one being handled, or NULL */
    bool unlinked;           /* `message` is out of the mailbox */
    bool stashed;            /* the handler has set `message` aside */
    ust_message view; /* of a message with no envelope: all but type, data and size stay zero */
    struct load_sample *samples; /* of each pool thread, at `looked_at` */
    ust_duration looked_at;
    struct steal_evaluation evaluation;
    struct {
        uint32_t index;
        uint64_t turns;
    } neighbour; /* the one that it looks at next while busy, and what it saw there */

    _Atomic bool attention;   /* anyone: the running actor has changed, and its turn must see it */
    _Atomic uint64_t handled; /* it counts its calls of user code; maintenance reads it */
    _Atomic uint64_t sent;    /* likewise, the plain sends; thieves read both */
    _Atomic uint64_t running; /* likewise: the id whose turn it is, or 0 */

    struct thread_cache cache;
    struct run_queue queue;

    _Alignas(CACHE_LINE) struct event_count wakeup;
    _Atomic ust_duration best_alone_until; /* thieves: no steal should be tried before */
    pthread_t pthread;
    bool joinable;
    /* A pool thread's, under the idle lock. */
    struct node sleeper;
    bool asleep;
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

/* An inbox's thread consumes without being present, so no token covers its mailbox. */
static inline const struct ownership_token *token_for(const struct scheduler_thread *thread,
                                                      uint64_t word) {
    return thread && word_affinity(word) == AFFINITY_POOL ? &thread->owner.token : NULL;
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

struct scheduler_thread *thread_create(ust_system *system, unsigned affinity, uint32_t index);
void thread_join(struct scheduler_thread *thread);

#endif
