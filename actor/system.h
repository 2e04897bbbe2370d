/* The system, as the rest of the library sees it. */
#ifndef ACTOR_SYSTEM_H
#define ACTOR_SYSTEM_H

#include "actor/idle.h"
#include "actor/reactor.h"
#include "actor/runner.h"
#include "base/hash.h"
#include "base/status.h"

enum { PORTS = 8, SLOT_LOCKS = 64, MAX_PINNED = 4096 };

enum phase {
    PHASE_OPEN,
    PHASE_DRAINING, /* actors are being stopped */
    PHASE_CLOSED    /* no actor and no thread is left */
};

/* Caches that plain threads borrow. */
struct port {
    struct local local;
    pthread_mutex_t lock;
};

/* Something of a higher layer that is freed with the system, after every message. */
struct belonging {
    struct node node;
    size_t number; /* set on adoption: one more than the latest with the same `destroy`, or 0 */
    void (*destroy)(struct belonging *belonging);
    /* Once it is abandoned: whether its actors and their mail are done with it. */
    bool (*is_unused)(struct belonging *belonging);
};

struct ust_system {
    /* Constant once created. */
    uint64_t id;
    struct annex *annexes;
    ust_system_options options;
    struct heap heap;
    struct runner **runners;
    _Atomic(enum phase) phase;    /* written under `shutdown_lock` */
    _Atomic uint32_t tape_length; /* 0 unless a trace runs; written under `trace_lock` */

    struct table actors, tickets;
    struct pool pool;
    struct idle idle;
    struct solo solo;
    struct reactor reactor;
    struct port ports[PORTS];
    struct {
        _Alignas(CACHE_LINE) pthread_mutex_t lock;
    } slot_locks[SLOT_LOCKS]; /* nothing is posted, and no other lock taken, under one */

    struct {
        pthread_mutex_t lock;
        struct hash table;
    } names, links;

    struct {
        pthread_mutex_t lock;
        _Atomic uint32_t count;             /* written under `lock`; releases `runners` */
        struct runner *runners[MAX_PINNED]; /* reused, and freed with the system */
    } pinned;

    pthread_mutex_t lock; /* for the two lists */
    struct list inboxes, belongings;
    /* Held through a walk of `belongings`, so that none leaves, and for `abandoned`. It is taken
     * before `lock` and any lock of a belonging. */
    pthread_mutex_t walk_lock;
    struct list abandoned;

    _Atomic uint32_t deserted; /* any thread: a stack of slots that emptied while senders waited */

    pthread_mutex_t trace_lock; /* held while a trace starts, or is stopped and written */
    bool has_trace;
    ust_duration trace_began_at;
    struct tape work_tape, fault_tape; /* of the devices */

    pthread_mutex_t shutdown_lock;
    _Atomic uint32_t plain_spawns; /* spawns in progress outside the runners */
    _Atomic bool overdue;          /* a shutdown has timed out */
};

static inline struct actor *actor_at(const ust_system *system, uint64_t id) {
    return (struct actor *)system->actors.slots + id_index(id);
}

static inline uint32_t actor_index(const ust_system *system, const struct actor *actor) {
    return (uint32_t)(actor - actor_at(system, 0));
}

static inline struct annex *annex_at(const ust_system *system, uint64_t id) {
    return &system->annexes[id_index(id)];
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

static inline bool system_traces(const ust_system *system) {
    return atomic_load_explicit(&system->tape_length, memory_order_relaxed);
}

/* Around a call of an actor's code. */
static inline ust_duration trace_before(struct runner *runner, uint32_t type) {
    return UNLIKELY(system_traces(runner->system)) ? tape_begin_handler(runner, type) : 0;
}

static inline void trace_after(struct runner *runner, ust_duration before) {
    if (UNLIKELY(before))
        tape_record_handler(runner, before);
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
    *word = actor_word(actor_at(system, actor.id));
    return id_generation(*word) == id_generation(actor.id) ? UST_OK : refuse_plainly(UST_E_DEAD);
}

/* Refuses a blocking call from a handler of any system, and a negative timeout. */
ust_status check_blocking(const ust_system *system, ust_duration timeout);

struct local *port_enter(ust_system *system);

/* The calling thread's caches, until local_leave. No hook of the user's but the allocator may be
 * called in between. */
static inline struct local *local_enter(ust_system *system) {
    struct runner *runner = runner_of(system);
    return LIKELY(runner) ? &runner->local : port_enter(system);
}

static inline void local_leave(ust_system *system, struct local *local) {
    if (UNLIKELY(!runner_of(system)))
        pthread_mutex_unlock(&OWNER(local, struct port, local)->lock);
}

/* Gives back all that the caches hold. */
void local_flush(ust_system *system, struct local *local);

/* The pool's and then the pinned ones; NULL past the last. */
struct runner *system_runner(const ust_system *system, uint32_t index);
void system_each_runner(ust_system *system, void (*visit)(struct runner *runner));
void system_adopt(ust_system *system, struct belonging *belonging);
/* For an adopted one that the program never got. It is freed as soon as this call, or a later one,
 * finds it unused, and otherwise with the system. */
void system_abandon(ust_system *system, struct belonging *belonging);
/* Joins every thread. No actor may be alive. */
void system_stop_threads(ust_system *system);

static inline bool system_logs(const ust_system *system, ust_log_level level) {
    return level >= system->options.log_level;
}

/* Whether the actor, if there ever was one, has had its final death. */
static inline bool actor_is_gone(ust_system *system, uint64_t id) {
    return !id || id_generation(actor_word(actor_at(system, id))) != id_generation(id);
}

#endif
