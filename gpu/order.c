/* Which jobs may go to a worker. Each buffer lists the unfinished jobs that use it, oldest first. A
 * job waits for the older ones that it conflicts with, unless they are ahead of it in the same
 * stream. */
#include "gpu/job.h"

static bool is_ordered(const struct use *use) {
    return use->job->origin == JOB_OF_USER && use->resource->kind != RESOURCE_KERNEL;
}

void order_enter(struct job *job) {
    for (struct use *use = job->uses; use < job->uses + job->use_count; use++) {
        if (is_ordered(use)) {
            list_append(&use->resource->uses, &use->node);
            job->leads |= use->writes && use->resource->rereaders;
            use->resource->writers += use->writes;
            use->resource->rereaders += use->rereads;
        }
    }
}

void order_leave(struct job *job) {
    for (struct use *use = job->uses; use < job->uses + job->use_count; use++) {
        if (is_ordered(use)) {
            list_remove(&use->resource->uses, &use->node);
            use->resource->writers -= use->writes;
            use->resource->rereaders -= use->rereads;
        }
    }
}

static enum readiness behind(const struct job *job, const struct job *older) {
    if (older->state == JOB_SENT)
        return older->lane == job->lane ? JOB_READY : JOB_WAITS;
    return older->state == JOB_QUEUED && !older->held ? JOB_WAITS : JOB_HELD;
}

static enum readiness check_older(const struct use *use) {
    enum readiness worst = JOB_READY;
    if (!use->resource->writers)
        return worst;
    for (const struct node *node = use->node.prev; node && worst != JOB_HELD; node = node->prev) {
        const struct use *older = OWNER(node, struct use, node);
        if (older->writes || use->writes) {
            enum readiness readiness = behind(use->job, older->job);
            worst = MAX(worst, readiness);
        }
        if (older->writes) /* that one waits for all before it */
            break;
    }
    return worst;
}

/* A restore job passes the queue, but not a lost worker that may still touch the buffer. */
static enum readiness check_fenced(const struct use *use) {
    LIST_EACH (other, &use->resource->uses, struct use, node)
        if (other->job->state == JOB_FENCED && (other->writes || use->writes))
            return JOB_HELD;
    return JOB_READY;
}

static enum readiness check_use(const ust_device *device, const struct worker *worker,
                                const struct use *use) {
    struct resource *resource = use->resource;
    const struct resource *backing = resource_backing(resource);
    bool exposed = resource->kind == RESOURCE_DURABLE && !resource->sealed;
    bool ordered = is_ordered(use);
    /* A lost worker's kernels could write to any such buffer. Its restore jobs are in no list. */
    if ((exposed || (!ordered && use->writes && resource->kind != RESOURCE_DEVICE)) &&
        roster_is_fencing(device))
        return JOB_HELD;
    enum readiness readiness = JOB_READY;
    if (ordered)
        readiness = check_older(use);
    else if (resource->kind != RESOURCE_DEVICE)
        readiness = check_fenced(use);
    bool there = resource->state == RESOURCE_MADE &&
                 backing->holders & worker_bit(device, worker) && worker->making != backing;
    return readiness == JOB_READY && !there ? JOB_WAITS : readiness;
}

enum readiness order_check(const ust_device *device, const struct worker *worker,
                           const struct job *job) {
    enum readiness worst = JOB_READY;
    /* A job with no steps is a barrier, and passes nothing that waits. */
    if (!job->wire->step_count && job->state == JOB_QUEUED && job->origin == JOB_OF_USER &&
        (job->node.prev || device->probe || !list_empty(&device->suspects) ||
         roster_is_fencing(device)))
        return JOB_HELD;
    /* A lost worker keeps its memory until it is reaped. */
    if (job->wire->scratch_size > LARGE_SCRATCH && roster_has_lost(device))
        return JOB_HELD;
    if (job->exposes_host && pause_is_on(device))
        worst = JOB_WAITS;
    for (uint32_t i = 0; i < job->use_count && worst != JOB_HELD; i++) {
        enum readiness readiness = check_use(device, worker, &job->uses[i]);
        worst = MAX(worst, readiness);
    }
    return worst;
}
