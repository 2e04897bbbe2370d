/* The system, as the rest of the library sees it. */
#ifndef ACTOR_CORE_SYSTEM_H
#define ACTOR_CORE_SYSTEM_H

#include "actor/core/component.h"
#include "actor/core/thread.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/status.h"

enum {
    SHARED_CACHES = 8,
    SLOT_LOCKS = 64,
    UNREAD_COUNTS = 64,
    TIMER_SHARDS = 16,
    MAX_PINNED = 4096
};

enum phase {
    PHASE_OPEN,
    PHASE_DRAINING, /* actors are being stopped */
    PHASE_CLOSED    /* no actor and no thread is left */
};

/* Caches that plain threads borrow. */
struct shared_cache {
    struct thread_cache cache;
    pthread_mutex_t lock;
};

/* Something of a higher layer that is freed with the system, after every message. */
struct attachment {
    struct node node;
    size_t number; /* once attached: one more than the latest with the same `destroy`, or 0 */
    void (*destroy)(struct attachment *attachment);
    /* Once it is abandoned: whether its actors and their mail are done with it. */
    bool (*is_unused)(struct attachment *attachment);
};

/* See scheduler/idle.h. */
struct idle {
    _Alignas(CACHE_LINE) pthread_mutex_t lock;
    struct list sleepers;
    struct scheduler_thread *poller; /* the sleeper that wakes now and then to look at the awake */
    bool stopping;
    /* Written under `lock`. */
    _Alignas(CACHE_LINE) _Atomic uint32_t sleeping;
    _Atomic(struct scheduler_thread *) summoned; /* woken to look at every home, and yet to */
};

struct timer_shard {
    _Alignas(CACHE_LINE) pthread_mutex_t lock;
    struct timer_entry *heap; /* from index 1 */
    uint32_t count;
    uint32_t reserved; /* slots that have a place, so that repeating a timer cannot fail */
    uint32_t capacity;
};

struct reactor {
    struct timer_shard timers[TIMER_SHARDS];
    /* When the thread will next look at the timers; UST_FOREVER while it is looking. */
    _Alignas(CACHE_LINE) _Atomic ust_duration wakes_at;
    _Atomic bool stopping;
    int epoll, wakeup;
    pthread_t thread;
    bool joinable;
};

/* A test system's: see run/stepper.h. For the thread that steps it, though any may read `now`. */
struct stepper {
    _Atomic ust_duration now;
    _Atomic uint64_t jitter; /* any thread: the next supervisor's seed */
    uint64_t random;
    uint32_t *runnable; /* the slots whose mailboxes are awake, in no order */
    uint32_t count;
};

struct ust_system {
    /* Constant once created. */
    uint64_t id;
    struct actor_shared *shared_parts;
    /* One for each slot, and apart from them, since senders read it and it seldom changes. The
     * spawner stores it, anyone may add a flag while the generation matches, whoever holds its home
     * may name another, and the final death replaces it with the next generation. */
    _Atomic uint64_t *words;
    ust_system_options options;
    struct heap heap;
    struct scheduler_thread **threads;
    struct stepper *stepper;       /* or NULL */
    _Atomic(enum phase) phase;     /* written by shutdowns */
    _Atomic uint32_t trace_length; /* 0 unless a trace runs; written under `trace_lock` */

    struct table actors, tickets;
    struct pool pool;
    struct idle idle;
    struct reactor reactor;
    struct shared_cache shared_caches[SHARED_CACHES];
    struct {
        _Alignas(CACHE_LINE) pthread_mutex_t lock;
    } slot_locks[SLOT_LOCKS]; /* nothing is posted, and no other lock taken, under one */

    struct {
        pthread_mutex_t lock;
        struct hash table;
    } names, links;

    struct {
        pthread_mutex_t lock;
        _Atomic uint32_t count;                       /* written under `lock`; releases `threads` */
        struct scheduler_thread *threads[MAX_PINNED]; /* reused, and freed with the system */
    } pinned;

    pthread_mutex_t lock; /* for these lists */
    struct list inboxes, attachments, components[COMPONENT_KINDS];
    /* Held through a walk of `attachments`, so that none leaves, and for `abandoned`. It is taken
     * before `lock` and any lock of an attachment. */
    pthread_mutex_t walk_lock;
    struct list abandoned;

    _Atomic uint32_t drained; /* any thread: a stack of slots that emptied while senders waited */

    /* Any thread: the bytes of envelope_post_counted, by the receiver's slot. */
    _Alignas(CACHE_LINE) _Atomic size_t unread[UNREAD_COUNTS];

    _Alignas(CACHE_LINE) pthread_mutex_t trace_lock; /* held to start, or stop and write, a trace */
    bool has_trace;
    ust_duration trace_began_at;
    struct trace_buffer work_trace, fault_trace; /* of the devices */

    struct log log;

    _Atomic bool closing;          /* a shutdown has taken on joining the threads */
    _Atomic uint32_t plain_spawns; /* spawns in progress outside the threads */
    _Atomic bool overdue;          /* a shutdown has timed out */
};

static inline struct actor *actor_at(const ust_system *system, uint64_t id) {
    return (struct actor *)system->actors.slots + id_index(id);
}

static inline uint32_t actor_index(const ust_system *system, const struct actor *actor) {
    return (uint32_t)(actor - actor_at(system, 0));
}

static inline struct actor_shared *shared_at(const ust_system *system, uint64_t id) {
    return &system->shared_parts[id_index(id)];
}

static inline _Atomic uint64_t *word_at(const ust_system *system, uint64_t id) {
    return &system->words[id_index(id)];
}

/* Of the slot, whoever is in it now. Sequentially consistent: see scheduler/migration.h. */
static inline uint64_t actor_word(const ust_system *system, uint64_t id) {
    return atomic_load(word_at(system, id));
}

/* Of the actor whose code the thread runs. */
static inline uint64_t current_word(const struct scheduler_thread *thread) {
    return actor_word(thread->system, thread->self);
}

/* Adds `flags` if the actor with this id is still in its slot. */
static inline bool actor_mark(const ust_system *system, uint64_t id, uint64_t flags) {
    uint64_t word = actor_word(system, id);
    while (word_is_of(word, id))
        if ((word & flags) == flags ||
            atomic_compare_exchange_weak(word_at(system, id), &word, word | flags))
            return true;
    return false;
}

/* For the consumer. NULL when out of memory. */
static inline struct actor_private *actor_private(ust_system *system, struct actor *actor) {
    if (!actor->priv)
        actor->priv = heap_zalloc(&system->heap, round_up(sizeof *actor->priv, CACHE_LINE));
    return actor->priv;
}

static inline struct home *home_at(const ust_system *system, uint32_t number) {
    return number < FIRST_PINNED_HOME ? &system->threads[number]->home
                                      : &system->pinned.threads[number - FIRST_PINNED_HOME]->home;
}

static inline pthread_mutex_t *slot_lock(ust_system *system, uint64_t id) {
    return &system->slot_locks[id_index(id) % SLOT_LOCKS].lock;
}

static inline ust_actor actor_handle(const ust_system *system, uint64_t id) {
    return (ust_actor){.system = id ? system->id : 0, .id = id};
}

static inline enum phase system_phase(const ust_system *system) {
    return atomic_load(&system->phase);
}

/* The time for timers and deadlines, which in a test system is not the clock's. */
static inline ust_duration system_now(const ust_system *system) {
    return UNLIKELY(system->stepper)
               ? atomic_load_explicit(&system->stepper->now, memory_order_relaxed)
               : clock_now();
}

static inline ust_duration system_deadline(const ust_system *system, ust_duration timeout) {
    return timeout == UST_FOREVER ? UST_FOREVER : clock_add(system_now(system), timeout);
}

static inline bool system_traces(const ust_system *system) {
    return atomic_load_explicit(&system->trace_length, memory_order_relaxed);
}

/* Around a call of an actor's code. */
static inline ust_duration trace_before(struct scheduler_thread *thread, uint32_t type) {
    return UNLIKELY(system_traces(thread->system)) ? trace_begin_handler(thread, type) : 0;
}

static inline void trace_after(struct scheduler_thread *thread, ust_duration before) {
    if (UNLIKELY(before))
        trace_record_handler(thread, before);
}

/* Checks that a handle's parts name a slot of `table` in this system. */
static inline ust_status handle_check(const ust_system *system, const struct table *table,
                                      uint64_t owner, uint64_t id) {
    if (!owner)
        return UST_E_NULL_HANDLE;
    return owner == system->id && id_index(id) < table->end ? UST_OK
                                                            : refuse_plainly(UST_E_FOREIGN);
}

static inline ust_status refuse_null_system(void) {
    return refuse(UST_E_INVALID, "the system is NULL");
}

/* Checks that the actor is alive, and gives its word. */
static inline ust_status actor_check(const ust_system *system, ust_actor actor, uint64_t *word) {
    if (!system)
        return refuse_null_system();
    ust_status status = handle_check(system, &system->actors, actor.system, actor.id);
    if (status)
        return status;
    *word = actor_word(system, actor.id);
    return word_is_of(*word, actor.id) ? UST_OK : refuse_plainly(UST_E_DEAD);
}

/* Refuses a blocking call from a handler of any system, and a negative timeout. */
ust_status check_blocking(const ust_system *system, ust_duration timeout);

struct thread_cache *shared_cache_enter(ust_system *system);

/* The calling thread's caches, until cache_leave. No hook of the user's but the allocator may be
 * called in between. */
static inline struct thread_cache *cache_enter(ust_system *system) {
    struct scheduler_thread *thread = thread_of(system);
    return LIKELY(thread) ? &thread->cache : shared_cache_enter(system);
}

static inline void cache_leave(ust_system *system, struct thread_cache *cache) {
    if (UNLIKELY(!thread_of(system)))
        pthread_mutex_unlock(&OWNER(cache, struct shared_cache, cache)->lock);
}

/* Gives back all that the caches hold. */
void cache_flush(ust_system *system, struct thread_cache *cache);

/* The pool's and then the pinned ones; NULL past the last. */
struct scheduler_thread *system_thread(const ust_system *system, uint32_t index);
void system_each_thread(ust_system *system, void (*visit)(struct scheduler_thread *thread));
void system_attach(ust_system *system, struct attachment *attachment);
/* For an attachment that the program never got. It is freed as soon as this call, or a later one,
 * finds it unused, and otherwise with the system. */
void system_abandon(ust_system *system, struct attachment *attachment);

static inline bool system_logs(const ust_system *system, ust_log_level level) {
    return log_wants(&system->log, level);
}

/* As ust_log, for a thread that must not block: (system, level, format, ...). */
#define system_log_later(system, ...) log_printf(&(system)->log, LOG_LATER, __VA_ARGS__)

/* Whether the actor, if there ever was one, has had its final death. */
static inline bool actor_is_gone(ust_system *system, uint64_t id) {
    return !id || !word_is_of(actor_word(system, id), id);
}

#endif
