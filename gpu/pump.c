/* Going through a lane's queue, for jobs that can go to the active worker or never will. */
#include "gpu/job.h"

/* What a pass over the queue knows. */
struct pass {
    struct node *next;
    bool changed; /* jobs of other lanes may have been waiting behind what it did */
};

static bool send_batch(ust_device *device, struct lane *lane, struct job *job, struct pass *pass) {
    uint32_t count = coalesce_batch(device, job);
    if (!count)
        lane->awaits = job->serial + LONGEST_GRAPH - 1;
    for (uint32_t i = 1; i < count; i++)
        pass->next = pass->next->next;
    return count &&
           flight_send(device, device->active, job->lane, &lane->queue, job, count, job->alone);
}

/* Whether another lane has an older job that could go. Restore jobs go ahead of all. */
static bool has_elder(const ust_device *device, const struct job *job) {
    for (uint32_t i = 1; i < device->lanes_used && job->origin == JOB_OF_USER; i++) {
        enum readiness readiness = JOB_HELD;
        for (struct job *other = job_of(device->lanes[i].queue.first);
             i != job->lane && other && other->serial < job->serial && readiness == JOB_HELD;
             other = job_of(other->node.next))
            readiness = order_check(device, device->active, other);
        if (readiness == JOB_READY)
            return true;
    }
    return false;
}

/* Returns whether later jobs of the lane may go on. */
static bool try_job(ust_device *device, struct lane *lane, struct job *job, struct pass *pass) {
    struct worker *worker = device->active;
    struct failure failure;
    bool no_stream = lane->stream->state == RESOURCE_REFUSED;
    if (no_stream)
        failure_say(&failure, lane->stream->refused_with, "the stream could not be made");
    if (no_stream || job_is_doomed(job, &failure)) {
        list_remove(&lane->queue, &job->node);
        job_abandon(device, job, &failure);
        return pass->changed = true;
    }
    enum readiness readiness = order_check(device, worker, job);
    bool held = readiness == JOB_HELD && job->origin == JOB_OF_USER;
    pass->changed |= held != job->held;
    job->held = held;
    /* The device drains only for a job that can go when it has. A requeued one may be ahead now. */
    const struct job *quiet = device->wants_quiet;
    if (quiet == job ? readiness != JOB_READY
                     : quiet && quiet->state == JOB_QUEUED && quiet->lane == job->lane && !held) {
        device->wants_quiet = NULL;
        pass->changed = true;
    }
    if (readiness != JOB_READY)
        return held;
    if (job->alone && !device->wants_quiet) {
        if (has_elder(device, job)) /* or a stream of such jobs would keep the device for ever */
            return false;
        device->wants_quiet = job;
    }
    return (!device->wants_quiet || device->wants_quiet == job) &&
           send_batch(device, lane, job, pass);
}

void lane_pump(ust_device *device, struct lane *lane) {
    bool restores = lane == &device->lanes[SERVICE_LANE];
    lane->awaits = 0;
    if (list_empty(&lane->queue) ||
        device->context != (restores ? CONTEXT_RESTORING : CONTEXT_SERVING) ||
        !worker_check(device, device->active))
        return;
    struct pass pass = {.next = lane->queue.first};
    for (struct job *job; (job = job_of(pass.next));) {
        pass.next = job->node.next;
        if (!try_job(device, lane, job, &pass))
            break;
    }
    if (pass.changed)
        device_nudge(device, &device->device_nudge);
}
