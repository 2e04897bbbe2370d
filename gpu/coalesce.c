/* Which of a lane's waiting launches go to the worker as one graph.
 *
 * A stream with little in flight gets whatever is ready at once. Behind that, launches wait here
 * rather than in the driver, until there is a whole graph of them or the stream runs low. Lengths
 * are powers of two, so that the worker needs few graphs. */
#include "gpu/job.h"

#define SHORT_KERNEL \
    UST_US(100) /* a longer one gains nothing, and delays its graph's completions */

enum {
    ENOUGH_BATCHES = 3,
    DEADLINE_MARGIN = 4, /* a whole graph usually takes this fraction of the deadline, at most */
    LARGEST_BATCH = JOB_RING / 4
};

/* A job that has been replayed goes alone, so that it is not a suspect twice for one reason. */
static bool may_coalesce(const struct job *job) {
    if (job->coalesce == UST_COALESCE_NEVER || job->origin != JOB_OF_USER || job->attempts)
        return false;
    if (job->uses[0].resource->native)
        return false;
    ust_duration usual = job->uses[0].resource->usual_run;
    return job->coalesce == UST_COALESCE_ALWAYS ||
           (usual && usual <= MIN(SHORT_KERNEL, job->deadline / LONGEST_GRAPH / DEADLINE_MARGIN));
}

static bool may_follow(const ust_device *device, const struct job *first, const struct job *job) {
    struct failure failure;
    return may_coalesce(job) && !job->leads && job->deadline == first->deadline &&
           !job_is_doomed(job, &failure) && order_check(device, device->active, job) == JOB_READY;
}

/* How many can go together, up to `limit`. `*open` says that only the queue's end stopped them.
 * Each counts as sent while those behind it are checked. */
static uint32_t gather(const ust_device *device, struct job *first, uint32_t limit, bool *open) {
    uint32_t count = 0;
    size_t size = 0;
    struct job *job = first;
    for (; job && count < limit; job = job_of(job->node.next), count++) {
        if ((size += job->wire->size) > LARGEST_BATCH || (count && !may_follow(device, first, job)))
            break;
        job->state = JOB_SENT;
    }
    *open = !job;
    for (struct job *each = first; each != job; each = job_of(each->node.next))
        each->state = JOB_QUEUED;
    return count;
}

uint32_t coalesce_batch(ust_device *device, struct job *first) {
    const struct flight *flight = &device->active->flights[first->lane];
    bool fed = flight->batches >= ENOUGH_BATCHES;
    if ((!fed && !first->node.next) || !may_coalesce(first))
        return 1;
    /* A new worker has no graphs yet, and making one would hold up its first answers. */
    if (first->coalesce == UST_COALESCE_AUTO && clock_now() < device->alert_until)
        return 1;
    bool open = false;
    if (gather(device, first, SHORTEST_GRAPH, &open) < SHORTEST_GRAPH)
        return fed && open ? 0 : 1;
    uint64_t room = LANE_DEPTH - (flight->sent - flight->finished);
    uint64_t most_waiting =
        job_of(device->lanes[first->lane].queue.last)->serial - first->serial + 1;
    if (room < LONGEST_GRAPH || (fed && most_waiting < LONGEST_GRAPH))
        return 0;
    uint32_t count = gather(device, first, LONGEST_GRAPH, &open); /* a pause may have begun since */
    return count < SHORTEST_GRAPH ? 1 : 1U << (31 - __builtin_clz(count));
}
