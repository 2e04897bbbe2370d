/* A worker, as the parent keeps it. Everything here needs the device's lock, unless it says not. */
#ifndef GPU_WORKER_H
#define GPU_WORKER_H

#include "gpu/failure.h"
#include "gpu/ipc/process.h"
#include "gpu/journal.h"

struct job;
struct resource;

enum { MAX_WORKERS = MAX_PLACES };

enum worker_state {
    WORKER_UNUSED,
    WORKER_WANTED,  /* the DeviceActor is to start it */
    WORKER_GREETED, /* makes its context */
    WORKER_LOADING, /* follows the plan, and runs the warm-ups */
    WORKER_READY,
    WORKER_LOST /* killed, and may still write to shared memory until it is reaped */
};

enum loss {
    LOSS_DEATH,    /* killed, frozen or dismissed: no job is to blame */
    LOSS_CANCEL,   /* killed by us, to cancel a job */
    LOSS_HARDWARE, /* nor here, but from here on anything writable may have been written */
    LOSS_FAULT,
    LOSS_DEADLINE,
    LOSS_CORRUPT /* and its counters cannot be believed */
};

/* A loss that names no culprit counts against whatever was running. A death may be an outsider's
 * doing, and a crash is not. */
enum { DEATH_STRIKES = 1, CRASH_STRIKES = 2, MOST_STRIKES = 3 };

/* A lane's jobs in one worker. */
struct flight {
    struct list jobs;
    uint64_t sent, finished; /* numbers, which run on from the worker's origin */
    uint64_t drain_to;       /* `sent`, when the latest pause began */
    uint32_t batches, operations;
    uint32_t timed;          /* batches */
    ust_duration head_since; /* when the first of `jobs` became the first */
    ust_duration clock_from; /* the same, or when the last job older than it finished */
    ust_duration finished_at;
    struct history history;
};

struct worker {
    enum worker_state state;
    /* The DeviceActor writes these, from the start to the reaping. */
    struct process *process; /* NULL if it has not started; the next four are copies */
    pid_t pid;
    int socket;
    bool thread; /* it is in process */
    struct channel *channel;

    uint64_t origin;
    struct node *followed;   /* the last of the plan that it is in step with */
    struct resource *making; /* the subject of its outstanding request */
    bool drops;              /* that request drops it */
    bool memory_was_returning, awaits_memory;
    ust_duration asked_at;
    ust_duration stopped_at,
        seen_at; /* the first of the looks that found it stopped, or 0; the latest look */
    uint32_t requests_sent;
    uint64_t warmed; /* the serial of the last warm-up that it ran */
    bool primed, has_worked;
    bool has_exposed_host;  /* by any job so far */
    bool awaits_drain;      /* before it makes its context */
    ust_duration paused_at; /* when it asked to, or 0 */

    uint64_t ring_written, ring_read, spans_read;
    bool ring_was_full;
    uint64_t busy_lanes;
    struct job *alone; /* in flight, and nothing may join it */
    struct flight flights[LANES];

    /* Once lost. */
    enum loss loss;
    struct failure failure;
    uint32_t strikes;
    ust_duration lost_at;
    ust_duration spared_until; /* not killed yet, unless 0 */
    ust_duration killed_at;

    bool crashed;     /* its own thread did, so only a job whose operation it was in is to blame */
    bool blames_hook; /* a module's code crashed or hung outside any job */
    bool blames_thread;  /* of a module, and no job has given that thread its work */
    struct job *overdue; /* ran alone past its deadline */
    bool was_active, announced;
};

static inline bool worker_is_up(const struct worker *worker) {
    return worker->state == WORKER_LOADING || worker->state == WORKER_READY;
}

static inline bool worker_is_live(const struct worker *worker) {
    return worker->state != WORKER_UNUSED && worker->state != WORKER_LOST;
}

static inline bool worker_is_flying(const struct worker *worker) {
    return worker->busy_lanes && worker->state != WORKER_LOST;
}

/* Whether it says that it is in a native operation of the job with this number. */
static inline bool worker_is_calling(const struct worker *worker, uint32_t lane, uint64_t number) {
    return atomic_load(&worker->channel->lanes[lane].calling) == number;
}

static inline bool worker_is_in_hook(const struct worker *worker) {
    return atomic_load(&worker->channel->in_hook) == worker->origin;
}

/* Only the places that have ever been used. */
#define EACH_WORKER(each, device)                 \
    for (struct worker *each = (device)->workers; \
         each < (device)->workers + (device)->places_used; each++)

/* How often the DeviceActor looks for frozen workers, at the least, while there is work. */
#define BUSY_TICK UST_MS(20)

/* roster.c: which workers there are to be. */
uint32_t worker_bit(const ust_device *device, const struct worker *worker);
/* Asks for a new one. NULL while every place is taken. */
struct worker *roster_want(ust_device *device);
/* The standby that is furthest along, or NULL. */
struct worker *roster_best_standby(ust_device *device);
void roster_refill(ust_device *device);
bool roster_has_lost(const ust_device *device);
/* Whether a lost worker's jobs may still be writing. */
bool roster_is_fencing(const ust_device *device);

/* pause.c: of the jobs that expose host memory, while a context is made or torn down. */
/* The worker has asked whether it may. */
void pause_begin(ust_device *device, struct worker *asker);
void pause_advance(ust_device *device);
bool pause_is_on(const ust_device *device);

/* process.c: for the DeviceActor. */
/* Lets go of the lock for a while. */
void worker_start(ust_device *device, struct worker *worker);
void worker_read_socket(ust_device *device, struct worker *worker);
/* If a lost worker has ended, judges its jobs and frees its place. Lets go of the lock for a while.
 */
void worker_try_reap(ust_device *device, struct worker *worker);
/* Any actor. */
void worker_kill(struct worker *worker);
bool worker_is_stopped(const struct worker *worker);

/* loss.c */
/* Gives the worker up if its channel shows a fault or a death. Returns whether it is still live. */
bool worker_check(ust_device *device, struct worker *worker);
void worker_lose(ust_device *device, struct worker *worker, enum loss loss,
                 const struct failure *failure, ust_duration when);
/* LOSS_DEATH, now, for this reason. */
void worker_lose_to(ust_device *device, struct worker *worker, const char *reason);
void worker_lose_corrupt(ust_device *device, struct worker *worker);
/* After the fence. */
void worker_judge(ust_device *device, struct worker *worker);

/* deadline.c: gives the worker up if it is frozen or overdue. Returns when to look again. */
ust_duration worker_check_time(ust_device *device, struct worker *worker);

#endif
