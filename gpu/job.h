/* A job, from its acceptance to its completion. Everything here needs the device's lock. */
#ifndef GPU_JOB_H
#define GPU_JOB_H

#include "gpu/device.h"

enum job_state {
    JOB_QUEUED,  /* in its lane */
    JOB_SENT,    /* in a live worker's flight */
    JOB_FENCED,  /* in a lost worker's flight */
    JOB_SUSPECT, /* waits to run alone, or does */
    JOB_KEPT     /* a warm-up, for later workers */
};

/* A job's hold on a kernel or a buffer. */
struct use {
    struct node node; /* in the buffer's list, if the job is `ordered` */
    struct job *job;
    struct resource *resource;
    uint64_t epoch, sent_epoch; /* the buffer's, at the acceptance and at the latest sending */
    bool writes;
    bool rereads; /* the job may be replayed after later members of its graph have run */
};

enum job_origin {
    JOB_OF_USER,
    JOB_OF_RESTORE, /* goes ahead of all order */
    JOB_OF_WARM_UP  /* a copy of a kept one, which nobody waits for */
};

struct job {
    struct node node; /* in the one list that its state implies */
    enum job_state state;
    enum job_origin origin;
    uint32_t lane;
    uint64_t serial;
    uint64_t acquitted_of; /* the latest incident for which it was */
    uint64_t incident;     /* a suspect's: the loss that it shares with the others */
    ust_address address;
    struct envelope *completion;
    ust_duration deadline;
    bool untried;            /* a suspect's: one of its kernels has never finished a job */
    ust_duration head_since; /* a suspect's, when its worker was lost */
    uint32_t attempts;
    uint32_t strikes;    /* the sum of those of the workers that it may have been running in */
    uint32_t acquittals; /* attempts that another job is known to have cut short */
    bool idempotent, warm_up, alone;
    bool exposes_host;     /* a kernel or an operation of it writes to a host buffer */
    bool held;             /* waits, perhaps through others, for a fence or a suspect */
    bool cancelled;        /* with UST_CANCEL_RUNNING, after it was sent */
    ust_coalesce coalesce; /* UST_COALESCE_NEVER if the job is not of a form that can */
    bool leads; /* it writes what an older one rereads, so it joins no graph but as its first */
    uint32_t operations; /* in flight: its batch's, if it is the first */
    struct wire_job *wire;
    uint32_t use_count;
    struct use uses[];
};

static inline struct job *job_of(struct node *node) {
    return OWNER(node, struct job, node);
}

/* Reading a caller's job, which needs no lock. Check an array before taking its elements. */

static inline ust_status steps_check(const ust_job *given) {
    if (given->step_count > UST_MAX_STEPS)
        return refuse(UST_E_LIMIT, "step_count is above UST_MAX_STEPS");
    return given->step_count && !given->steps ? refuse(UST_E_INVALID, "steps is NULL") : UST_OK;
}

static inline ust_status args_check(const ust_step *step) {
    if (step->arg_count > UST_MAX_ARGS)
        return refuse(UST_E_LIMIT, "arg_count is above UST_MAX_ARGS");
    return step->arg_count && !step->args ? refuse(UST_E_INVALID, "args is NULL") : UST_OK;
}

/* An element of an array whose stride is its first element's size: in place if it is of this
 * release, and otherwise in `copy`. NULL if it is refused, with UST_E_INVALID. */
static inline const void *element_at(const void *array, size_t index, void *copy, size_t size) {
    size_t stride = *(const size_t *)array;
    const void *element = (const char *)array + index * stride;
    if (LIKELY(stride == size && *(const size_t *)element == size))
        return element;
    return options_read(copy, size, element) ? NULL : copy;
}

static inline const ust_step *step_at(const ust_job *given, size_t index, ust_step *copy) {
    const ust_step *step = element_at(given->steps, index, copy, sizeof *copy);
    if (step && (unsigned)step->kind > UST_STEP_ZERO) {
        (void)refuse(UST_E_INVALID, "a step's kind is not a ust_step_kind");
        return NULL;
    }
    return step;
}

static inline const ust_arg *arg_at(const ust_step *step, size_t index, ust_arg *copy) {
    return element_at(step->args, index, copy, sizeof *copy);
}

/* encode.c: checks the caller's job and copies it. It holds nothing yet. */
ust_status job_encode(ust_device *device, const ust_job *given, struct job **job);

/* job.c */
/* With room for the uses and `wire_size` bytes. */
struct job *job_allocate(ust_device *device, uint32_t use_count, size_t wire_size);
void job_free(ust_device *device, struct job *job);
/* For a job that is in no list. A NULL `failure` is UST_DONE. `step` is the one at fault, or
 * ANY_STEP. */
void job_end(ust_device *device, struct job *job, ust_outcome outcome,
             const struct failure *failure, uint32_t step);
/* For one that will not be run, or not again. */
void job_abandon(ust_device *device, struct job *job, const struct failure *failure);
/* Back to its lane, in its old place. */
void job_requeue(ust_device *device, struct job *job);
/* Whether something that it names was never made, or is damaged; then `failure` says what. */
bool job_is_doomed(const struct job *job, struct failure *failure);
/* Marks what it writes as suspect, unless that has been damaged since the job was sent. */
void job_distrust_output(const struct job *job);
/* Its name, or NULL. */
const char *job_first_kernel(const struct job *job);
bool job_names(const struct job *job, enum resource_kind kind);

#define ANY_STEP UINT32_MAX

/* order.c */
enum readiness { JOB_READY, JOB_WAITS, JOB_HELD };
void order_enter(struct job *job);
void order_leave(struct job *job);
enum readiness order_check(const ust_device *device, const struct worker *worker,
                           const struct job *job);

/* pump.c: sends what it can of the lane's queue to the active worker. */
void lane_pump(ust_device *device, struct lane *lane);

/* coalesce.c: how many jobs are to go as one batch, from this one, which is ready. 0: not yet. */
uint32_t coalesce_batch(ust_device *device, struct job *first);

/* flight.c */
/* Moves `count` jobs from `list` to the worker, if there is room. */
bool flight_send(ust_device *device, struct worker *worker, uint32_t lane, struct list *list,
                 struct job *first, uint32_t count, bool alone);
/* Completes what the counter says has finished, whether or not the worker has reported it. Returns
 * false if it is not to be believed. */
bool flight_collect(ust_device *device, struct worker *worker, uint32_t lane);
/* How many of a flight's jobs, from the first, may be running. */
static inline uint32_t flight_running(const struct flight *flight) {
    return job_of(flight->jobs.first)->wire->batch;
}
/* Checks and collects every worker that has work. Returns whether anything changed. */
bool flights_collect(ust_device *device);
/* Takes the lane's first or last job out of the worker's hands. */
struct job *flight_remove(struct worker *worker, uint32_t lane, struct node *node);

/* service.c: what runs on the service lane. */
void service_advance(ust_device *device);
void suspects_add(ust_device *device, struct job *job);
/* A probe that runs far longer than its kernels ever do is taken for the culprit, since the driver
 * can need half a second to say so. Returns when to look again. */
ust_duration suspects_presume(ust_device *device, ust_duration since, ust_duration now);
/* The culprit is known, so the others go back to their lanes. */
void suspects_acquit(ust_device *device, uint64_t incident);
/* A copy of it has ended a worker, or may have. With MOST_STRIKES it is dropped. */
void warm_up_strike(ust_device *device, const struct job *copy, uint32_t strikes);
/* Or all of them, for NULL. */
void warm_ups_drop_naming(ust_device *device, const struct resource *resource);

#endif
