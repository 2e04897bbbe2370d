/* The service lane: suspects run there alone, and warm-ups before a worker counts as ready. */
#include <string.h>

#include "gpu/job.h"

enum { HOPELESS_STANDBYS = 3 /* failures in a row */ };

#define LEAST_OVERRUN UST_MS(10)

enum { OVERRUN_FACTOR = 8 };

/* How long its kernels usually take in all, or 0 if that is not known. */
static ust_duration usual_run(const struct job *job) {
    ust_duration sum = 0;
    for (uint32_t i = 0; i < job->use_count; i++) {
        const struct resource *kernel = job->uses[i].resource;
        if (kernel->kind == RESOURCE_KERNEL && !kernel->usual_run)
            return 0;
        sum += kernel->usual_run;
    }
    return sum;
}

/* The likeliest culprit goes last: one with a kernel that has never finished, or else the one that
 * had been running longest. A lane's jobs have one `head_since`, and keep their order. */
static bool runs_before(const struct job *a, const struct job *b) {
    if (a->incident != b->incident)
        return a->incident < b->incident;
    if (a->untried != b->untried)
        return b->untried;
    return a->head_since != b->head_since ? a->head_since > b->head_since : a->serial < b->serial;
}

void suspects_add(ust_device *device, struct job *job) {
    job->untried = job_names(job, RESOURCE_KERNEL) && !usual_run(job);
    struct node *before = device->suspects.first;
    while (before && runs_before(job_of(before), job))
        before = before->next;
    job->state = JOB_SUSPECT;
    list_insert(&device->suspects, before, &job->node);
}

/* A long job could be cut short by one poison after another, so the second time it runs alone. */
void suspects_acquit(ust_device *device, uint64_t incident) {
    LIST_EACH (job, &device->suspects, struct job, node) {
        if (job->incident != incident || job->acquitted_of == incident)
            continue;
        job->acquitted_of = incident;
        if (!job->acquittals++) {
            if (device->wants_quiet == job)
                device->wants_quiet = NULL;
            list_remove(&device->suspects, &job->node);
            job_requeue(device, job);
        }
    }
}

ust_duration suspects_presume(ust_device *device, ust_duration since, ust_duration now) {
    ust_duration usual = usual_run(device->probe);
    ust_duration due = since + LEAST_OVERRUN + OVERRUN_FACTOR * usual;
    if (usual && now >= due)
        suspects_acquit(device, device->probe->incident);
    return usual && now < due ? due : UST_FOREVER;
}

/* A standby, so that the active worker goes on serving. But only the active one has device buffers,
 * and only its loss brings the restore hook, which a fault among writable durable buffers needs.
 * Even then a standby should be ready first. NULL means: not yet. */
static struct worker *place_for(ust_device *device, const struct job *suspect) {
    if (!device->options.standbys || device->standby_failures >= HOPELESS_STANDBYS)
        return device->active;
    struct worker *standby = roster_best_standby(device);
    if (!standby || standby->state != WORKER_READY)
        return NULL;
    return device->resources.writable_slabs || job_names(suspect, RESOURCE_DEVICE) ? device->active
                                                                                   : standby;
}

static void probe_next(ust_device *device) {
    if (device->wants_quiet && device->wants_quiet->state == JOB_SUSPECT)
        device->wants_quiet = NULL;
    struct job *job = NULL;
    struct worker *worker = NULL;
    LIST_EACH (suspect, &device->suspects, struct job, node) {
        struct failure failure;
        if (job_is_doomed(suspect, &failure)) {
            list_remove(&device->suspects, &suspect->node);
            job_abandon(device, suspect, &failure);
        } else if ((worker = place_for(device, suspect)) &&
                   order_check(device, worker, suspect) == JOB_READY) {
            job = suspect;
            break;
        }
    }
    if (!job)
        return;
    if (worker == device->active) /* ahead of any queued job that is to run alone */
        device->wants_quiet = job;
    device->probe = job;
    if (!flight_send(device, worker, SERVICE_LANE, &device->suspects, job, 1, true))
        device->probe = NULL;
    else
        journal_verdict(device, job, "suspect runs alone");
}

static struct job *copy_warm_up(ust_device *device, const struct job *kept) {
    struct job *job = job_allocate(device, kept->use_count, kept->wire->size);
    if (!job)
        return NULL;
    job->origin = JOB_OF_WARM_UP;
    job->serial = kept->serial;
    job->deadline = kept->deadline;
    job->use_count = kept->use_count;
    memcpy(job->wire, kept->wire, kept->wire->size);
    for (uint32_t i = 0; i < kept->use_count; i++) {
        job->uses[i] = (struct use){.job = job, .resource = kept->uses[i].resource};
        job->uses[i].resource->references++;
    }
    return job;
}

static void warm(ust_device *device, struct worker *worker) {
    if (worker->busy_lanes || !plan_is_followed(device, worker))
        return;
    LIST_EACH (kept, &device->warm_ups, struct job, node) {
        if (kept->serial <= worker->warmed)
            continue;
        worker->warmed = kept->serial;
        struct failure failure;
        struct job *job = job_is_doomed(kept, &failure) ? NULL : copy_warm_up(device, kept);
        if (!job) /* then the worker is slow at first, and no worse */
            continue;
        struct list one = {0};
        list_append(&one, &job->node);
        if (flight_send(device, worker, SERVICE_LANE, &one, job, 1, true))
            return;
        job_free(device, job);
    }
    if (worker->state == WORKER_LOADING) {
        worker->state = WORKER_READY;
        device->standby_failures = 0;
        device_nudge(device, &device->context_nudge);
    }
    if (worker->state == WORKER_READY && worker != device->active &&
        list_empty(&device->suspects) && !roster_is_fencing(device))
        plan_prime(device, worker);
}

void warm_up_strike(ust_device *device, const struct job *copy, uint32_t strikes) {
    LIST_EACH (kept, &device->warm_ups, struct job, node) {
        if (kept->serial == copy->serial && (kept->strikes += strikes) >= MOST_STRIKES) {
            ust_log(device->system, UST_LOG_WARNING,
                    "a warm-up has ended a worker, and is dropped");
            list_remove(&device->warm_ups, &kept->node);
            job_free(device, kept);
        }
    }
}

void warm_ups_drop_naming(ust_device *device, const struct resource *resource) {
    LIST_EACH (job, &device->warm_ups, struct job, node) {
        bool names = !resource;
        for (uint32_t i = 0; i < job->use_count; i++)
            names |= job->uses[i].resource == resource;
        if (names) {
            list_remove(&device->warm_ups, &job->node);
            job_free(device, job);
        }
    }
}

void service_advance(ust_device *device) {
    EACH_WORKER (worker, device)
        if (worker->state == WORKER_LOADING ||
            (worker->state == WORKER_READY && worker != device->active))
            warm(device, worker);
    lane_pump(device, &device->lanes[SERVICE_LANE]);
    if (device->context == CONTEXT_RESTORING && !device->restorer && !device->restore_jobs)
        device->context = CONTEXT_SERVING;
    if (device->context == CONTEXT_SERVING && !device->probe && !list_empty(&device->suspects))
        probe_next(device);
}
