/* A device, as its actors share it.
 *
 *   DeviceActor (device_actor.c), on a thread of its own: processes, sockets, deadlines, fences
 *     supervisor, rest_for_one
 *       ContextActor (context_actor.c): an incarnation owns the active worker and reads completions
 *       KernelActors (kernel_actor.c): each feeds one stream
 *
 * References must be refused the moment their context is lost, and order spans streams, so the
 * tables are in one place under one lock, which nobody holds while blocking. Each event changes
 * them and calls device_advance, which works out from the state alone what can happen next. */
#ifndef GPU_DEVICE_H
#define GPU_DEVICE_H

#include <understudy/job.h>

#include "actor/lifecycle/child.h"
#include "gpu/failure.h"
#include "gpu/job/room.h"
#include "gpu/overlap.h"
#include "gpu/resource.h"
#include "gpu/worker.h"

enum { MSG_NUDGE = MSG_PRIVATE };

/* Has an actor look at the device, with no allocation and at most one message queued. */
struct nudge {
    uint64_t actor;
    bool queued;
    struct envelope envelope;
};

/* A stream's waiting jobs. The service lane's are those of the restore hook. */
struct lane {
    ust_device *device;
    struct nudge nudge;
    struct list queue; /* in the order of submission */
    uint64_t awaits;   /* the queue's first waits for a graph's worth, up to this serial */
    struct resource *stream;
    uint32_t generation; /* of the handle */
    bool taken;
};

enum device_phase {
    DEVICE_OPEN,
    DEVICE_FAILED,
    DEVICE_DRAINING, /* refuses work, and finishes what it has */
    DEVICE_CLOSING,  /* waits for its workers and its tree to end */
    DEVICE_CLOSED
};

enum context_phase {
    CONTEXT_ABSENT,    /* no incarnation of the ContextActor runs */
    CONTEXT_STARTING,  /* it waits for a worker, or for that to be ready */
    CONTEXT_RESTORING, /* the restore hook or its jobs run */
    CONTEXT_SERVING,
    CONTEXT_LOST /* its worker has been given up, and it has yet to fail */
};

enum tree_phase { TREE_DOWN, TREE_UP, TREE_RETIRING };

struct ust_device {
    /* Constant once open. */
    struct attachment attachment;
    struct room room;
    ust_system *system;
    uint64_t id;
    ust_device_options options;
    ust_actor actor, supervisor;
    bool crowded; /* so few CPUs that a spinning thread should yield */

    pthread_mutex_t lock; /* for all the rest, and for every resource, job and worker */
    pthread_cond_t opened;
    enum device_phase phase;
    enum context_phase context;
    struct nudge device_nudge, context_nudge;
    ust_device_info info;
    struct failure failure; /* the latest loss of a context */
    bool forgiven;          /* that loss does not count against the budget */
    bool exclusive;         /* see backend_facts */
    uint64_t arena;         /* where durable memory lies in every worker */

    struct resources resources;
    struct worker workers[MAX_WORKERS];
    size_t places_used;
    struct worker *active;
    uint32_t standby_failures; /* in a row */
    ust_duration refill_at;
    bool priming_is_fatal; /* with the warm-up hooks of the modules now loaded */

    struct lane lanes[LANES];
    uint32_t lanes_used;
    uint64_t last_serial, last_incident;
    uint32_t restore_jobs;
    struct list suspects;    /* wait to run alone, the likeliest culprit last */
    struct job *probe;       /* the one that does */
    struct job *wants_quiet; /* is to run alone on the active worker, once that has drained */
    struct list warm_ups;
    struct scheduler_thread *restorer; /* is in the restore hook */
    ust_duration alert_until;          /* polling does not stop before this */
    uint64_t polled_serial;            /* the latest job at the last poll */
    ust_duration moved_at;             /* when a job was last sent or finished */

    struct list sources; /* wait to be compiled, but for the first */
    struct overlap overlap;

    struct list subscribers;
    uint64_t generation_told;
    bool has_untold;
    uint64_t news; /* counts changes of health and generation */

    /* The DeviceActor's. */
    struct child_record *tree;
    struct processes processes;
    ust_ticket news_watch;
    enum tree_phase tree_phase;
    bool tree_busy; /* has an order to carry out */
    bool owes_report, may_report, retiring;
    ust_ticket alarm;
    ust_duration alarm_at, alarm_wanted;
    ust_duration looked_at,
        look_by;                /* at the clock: when it last did, and when it means to again */
    ust_duration frozen;        /* how long the program has stood still, in all */
    ust_duration thawing_until; /* workers may be continued later than the program */
    ust_duration drain_until;   /* by device_time */
};

void device_await_lock(ust_device *device);

static inline void device_lock(ust_device *device) {
    if (UNLIKELY(pthread_mutex_trylock(&device->lock)))
        device_await_lock(device);
}

static inline void device_unlock(ust_device *device) {
    pthread_mutex_unlock(&device->lock);
}

static inline bool device_is_restoring_here(const ust_device *device) {
    return device->restorer && device->restorer == this_thread;
}

/* Whether what has been accepted may still run. */
static inline bool device_takes_work(const ust_device *device) {
    return device->phase == DEVICE_OPEN || device->phase == DEVICE_DRAINING;
}

/* Locks the device for a request, unless it must be refused. */
ust_status device_enter(ust_device *device, ust_address address);
/* Locks it in any phase, for calls that only read or free. */
ust_status device_visit(ust_device *device);
/* Advances and unlocks the device, and returns `status`. */
ust_status device_leave(ust_device *device, ust_status status);

/* The system's device after `previous`, or its first for NULL; NULL past the last. */
ust_device *device_next(ust_system *system, const ust_device *previous);
size_t device_count(ust_system *system);

/* The rest needs the lock. */
void device_nudge(ust_device *device, struct nudge *nudge);
void device_advance(ust_device *device);
/* Has the DeviceActor look at the time by then. */
void device_alarm_by(ust_device *device, ust_duration time);
/* Why a device that takes no work ends a request. */
void device_refusal(const ust_device *device, struct failure *failure);
/* Ends every request that is not in a worker's hands. */
void device_fail_waiting(ust_device *device);

/* deadline.c, for the DeviceActor: a clock that stands still while the program is frozen. Add
 * `frozen` to get the time of clock_now. */
ust_duration device_time(ust_device *device);

/* health.c */
ust_device_info health_info(ust_device *device);
void health_publish(ust_device *device);
void health_forget_subscribers(ust_device *device);

/* The actors. */
ust_status device_actor_spawn(ust_device *device);
/* Fails what waits and ends the workers. */
void device_begin_closing(ust_device *device);
ust_status context_tree_spawn(ust_device *device);
ust_status lane_find(const ust_device *device, ust_stream stream, uint32_t *lane);
/* Gives the lane its stream and, but for the service lane, its KernelActor. */
ust_status lane_open(ust_device *device, uint32_t index);

#endif
