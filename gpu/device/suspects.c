#include "gpu/device/suspects.h"

#include "gpu/device/report.h"
#include "gpu/device/workers.h"
#include "gpu/stream/readiness.h"

#define LEAST_OVERRUN UST_MS(10)

enum { OVERRUN_FACTOR = 8, HOPELESS_STANDBYS = 3 /* failures in a row */ };

/* How long its kernels usually take in all, or 0 if that is not known. */
static ust_duration usual_run(struct job *job) {
    ust_duration sum = 0;
    EACH_USE (use, job) {
        if (use->resource->kind != RESOURCE_KERNEL)
            continue;
        if (!use->resource->kernel.usual_run)
            return 0;
        sum += use->resource->kernel.usual_run;
    }
    return sum;
}

/* The likeliest culprit goes last: one with a kernel that has never finished, or else the one that
 * had been running longest. A lane's jobs have one `began_at`, and keep their order. */
static bool runs_before(const struct node *first, const struct node *second) {
    const struct job *a = job_of(first);
    const struct job *b = job_of(second);
    if (a->incident != b->incident)
        return a->incident < b->incident;
    if (a->untried != b->untried)
        return b->untried;
    return a->began_at != b->began_at ? a->began_at > b->began_at : a->serial < b->serial;
}

void suspects_add(struct device_actor *device, struct job *job, struct job *near) {
    job->untried = job->kernel && !usual_run(job);
    stream_adopt(streams_internal(device->streams), job);
    job_move(job, JOB_SUSPECT);
    list_insert_sorted(&device->streams->suspects, near ? &near->node : NULL, &job->node,
                       runs_before);
}

void job_take_back(struct device_actor *device, struct job *job) {
    struct failure failure = {0};
    if (job->cancelled)
        failure_set(&failure, UST_E_CANCELLED);
    else if (!core_takes_work(device->core))
        failure = device->refusal;
    else if (job->origin != JOB_OF_USER) /* the hook runs again, and so do the warm-ups */
        failure_set(&failure, UST_E_WORKER_LOST);
    if (failure.status) {
        job_abandon(job, &failure);
    } else if (device->streams->isolated == job) {
        device->streams->isolated = NULL;
        suspects_add(device, job, NULL);
    } else {
        job_requeue(job);
    }
}

/* A long job could be cut short by one poison after another, so the second time it runs alone. */
static void clear(struct device_actor *device, uint64_t incident, bool keeps_untried) {
    LIST_EACH (job, &device->streams->suspects, struct job, node) {
        if (job->incident != incident || job->cleared_of == incident ||
            (keeps_untried && job->untried))
            continue;
        job->cleared_of = incident;
        job->blame = UST_BLAME_INNOCENT;
        attempt_excuse(&job->attempts);
        if (job->attempts.excused == 1) {
            job_unlist(job);
            job_take_back(device, job);
        }
    }
}

void suspects_clear(struct device_actor *device, uint64_t incident) {
    clear(device, incident, false);
}

void suspects_presume(struct device_actor *device, uint64_t incident) {
    clear(device, incident, true);
}

ust_duration suspect_presumed_at(struct job *job, ust_duration since) {
    ust_duration usual = usual_run(job);
    return usual ? since + LEAST_OVERRUN + OVERRUN_FACTOR * usual : UST_FOREVER;
}

static bool needs_active_worker(struct job *job) {
    EACH_USE (use, job)
        if (use->resource->kind == RESOURCE_DEVICE ||
            (use->resource->kind == RESOURCE_MODULE && use->resource->module.last_variable))
            return true;
    return false;
}

/* A standby, so that the active worker goes on serving. But only the active one has device buffers
 * and the variables that jobs read, and only its loss brings the restore hook, which a fault among
 * writable durable buffers needs. Even then a standby should be ready first. NULL means: not yet.
 */
static struct worker *place_for(struct device_actor *device, struct job *suspect) {
    if (!device->standbys || device->standby_failures >= HOPELESS_STANDBYS)
        return device->active;
    struct worker *standby = workers_best_standby(device);
    if (!standby || standby->state != WORKER_READY)
        return NULL;
    return device->resources->writable_slabs || needs_active_worker(suspect) ? device->active
                                                                             : standby;
}

static struct job *next_suspect(struct device_actor *device, struct worker **worker) {
    LIST_EACH (job, &device->streams->suspects, struct job, node) {
        struct failure failure;
        *worker = place_for(device, job);
        bool is_ready = *worker && job_readiness(&(*worker)->lanes, job) == IS_READY;
        if (job_is_doomed(device->resources, job, &failure) && /* only now: see dispatch */
            (is_ready || !failure.of_doubt)) {
            job_unlist(job);
            job_abandon(job, &failure);
        } else if (is_ready || !*worker) {
            return is_ready ? job : NULL;
        }
    }
    return NULL;
}

void suspects_advance(struct device_actor *device) {
    struct streams *streams = device->streams;
    struct stream *internal = streams_internal(streams);
    if (streams->isolated && streams->isolated->state == JOB_ISOLATED)
        return;
    struct worker *worker = NULL;
    struct job *job = device->core->context == CONTEXT_SERVING && !streams->isolated
                          ? next_suspect(device, &worker)
                          : NULL;
    bool needs_turn = job && worker == device->active;
    stream_want_alone(internal, needs_turn ? SUSPECTS_TURN : 0);
    if (!job || (needs_turn ? streams->alone != SUSPECTS_TURN : worker->follower.making != NULL) ||
        !lane_send(internal, &worker->lanes, job, 1, true))
        return;
    streams->isolated = job;
    device->again = true;
    report_verdict(device, job, "suspect runs alone");
}
