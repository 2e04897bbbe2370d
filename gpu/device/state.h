/* The DeviceActor's state. No other thread touches it, but for the `lanes` of a worker. It is freed
 * with that actor. */
#ifndef GPU_DEVICE_STATE_H
#define GPU_DEVICE_STATE_H

#include "gpu/context/context_actor.h"
#include "gpu/ipc/process.h"

enum { MAX_WORKERS = MAX_PLACES, REFUSED_KERNELS_KEPT = 256 };

/* What an end of a worker counts against a job or a module that may have caused it. */
enum { DEATH_STRIKES = 1, CRASH_STRIKES = 2, MOST_STRIKES = 3 };

/* worker_move has the transitions. */
enum worker_state {
    WORKER_UNUSED,
    WORKER_WANTED,
    WORKER_GREETED, /* makes its context */
    WORKER_LOADING, /* follows the resource log, and runs the warm-ups */
    WORKER_READY,
    WORKER_LOST,  /* may still write to shared memory */
    WORKER_REAPED /* and its jobs judged; the ContextActor may still be reading its channel */
};

enum loss_kind {
    LOSS_DEATH,    /* killed, frozen or dismissed: no job is known to be to blame */
    LOSS_CANCEL,   /* killed by us, to cancel a job */
    LOSS_HARDWARE, /* nor here, but from here on anything writable may have been written */
    LOSS_FAULT,
    LOSS_DEADLINE,
    LOSS_CORRUPT /* and its counters cannot be believed */
};

/* Why a worker is given up. */
struct loss {
    enum loss_kind kind;
    struct failure failure; /* its status is UST_OK until it is */
    ust_duration at;
    uint32_t strikes;
    bool crashed; /* its own thread did, so only a job whose operation it was in is to blame */
    uint64_t crashed_lanes; /* a bit for each lane whose operations that thread calls */
    bool blames_hook;       /* a module's code crashed or hung outside any job */
    bool blames_thread;     /* of a module that has had no job there */
    uint64_t module;        /* that module's id, or 0 */
    uint32_t overdue_lane;
    uint64_t overdue; /* the number of a job that ran alone past its deadline, or 0 */
    bool dismissed;   /* with the device, so it is no news */
    bool was_active;
    ust_duration spared_until; /* not killed yet, unless 0 */
    ust_duration killed_at;
};

/* A worker's place in the resource log. */
struct follower {
    struct node *followed;   /* the last that it is in step with */
    struct resource *making; /* the subject of its outstanding request */
    bool drops, primes;      /* that request does */
    bool memory_was_returning, awaits_memory;
    uint64_t drops_ended; /* when it was asked */
    bool primed;
    uint32_t requests_sent;
    ust_duration asked_at;
    uint64_t warmed; /* the serial of the last warm-up that it ran */
};

struct worker {
    struct lanes lanes;
    enum worker_state state;
    struct process *process; /* NULL if it has not started */
    bool offered;            /* to the ContextActor */
    struct follower follower;
    ust_duration seen_at;    /* the latest look at its time */
    ust_duration stopped_at; /* the first of the looks that found it stopped, or 0 */

    ust_duration paused_at;   /* when it asked to make its context, or 0 */
    bool awaits_drain;        /* before it does */
    uint64_t drain_to[LANES]; /* what its lanes had been sent when the latest pause began */

    struct loss loss;
};

/* See compiler.c. */
struct builds {
    struct list waiting, running, kept; /* the oldest first */
    struct hash joinable;               /* by source */
    uint32_t running_count, most_running;
    size_t kept_bytes;
};

struct device_actor {
    struct core *core;
    struct health *health;
    struct resources *resources;
    struct streams *streams;
    struct context *context;
    bool again; /* this update has changed something that an earlier step of it looks at */

    /* Workers. */
    struct processes processes;
    ust_ticket news_watch;
    size_t places_used;
    struct worker *active;
    uint64_t started;
    int32_t standbys;          /* that it is to keep */
    uint32_t standby_failures; /* in a row */
    ust_duration refill_at;
    ust_backend backend;
    bool exclusive;             /* see backend_facts */
    uint64_t arena, arena_size; /* where durable memory lies in every worker */
    ust_status last_cause;      /* of the latest loss of a context */
    uint64_t last_incident;
    ust_duration reconsider_at; /* the held jobs, at the earliest */
    uint64_t presumed; /* the attempt of an isolated job that has been taken for the culprit */

    /* What they are to have. */
    struct list log, warm_ups;
    uint64_t log_position;
    uint32_t seen;         /* of the core's `unseen` */
    bool has_made;         /* or dropped, something that jobs may be waiting for */
    bool priming_is_fatal; /* with the warm-up hooks of the modules now loaded */
    uint64_t refused_kernels[REFUSED_KERNELS_KEPT], refused_count;
    struct list sources; /* modules on their way to `builds` */
    struct builds builds;

    /* Its clock. */
    ust_ticket timer;
    ust_duration timer_at;
    ust_duration looked_at, look_by; /* when it last did, and when it means to again */
    ust_duration frozen;             /* how long the program has stood still, in all */
    ust_duration thawing_until;      /* workers may be continued later than the program */

    /* Its life, its child (the context's supervisor) and its parent. */
    ust_duration drain_until; /* by device_time */
    struct failure refusal;   /* why a device that takes no work ends a request */
    struct child_record *child;
    enum { CHILD_IS_DOWN, CHILD_IS_UP, CHILD_RETIRES } child_phase;
    bool child_is_busy; /* with a command */
    bool owes_report, may_report, retiring;

    struct worker workers[MAX_WORKERS];
};

/* Only the places that have ever been used. */
#define EACH_WORKER(each, device)                 \
    for (struct worker *each = (device)->workers; \
         each < (device)->workers + (device)->places_used; each++)

static inline bool worker_is_up(const struct worker *worker) {
    return (worker->state == WORKER_LOADING || worker->state == WORKER_READY) &&
           !worker->loss.failure.status;
}

static inline bool worker_is_live(const struct worker *worker) {
    return worker->state != WORKER_UNUSED && !worker->loss.failure.status;
}

/* Whether it says that it is in a native operation of the job with this number. */
static inline bool worker_is_calling(const struct worker *worker, size_t lane, uint64_t number) {
    return worker->lanes.channel->lanes[lane].calling == number;
}

static inline bool worker_is_in_hook(const struct worker *worker) {
    return worker->lanes.channel->in_hook == worker->lanes.origin;
}

static inline void device_alarm_by(const struct device_actor *device, ust_duration time) {
    core_alarm_by(device->core, time);
}

#endif
