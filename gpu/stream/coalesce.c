#include "gpu/stream/coalesce.h"

#include "gpu/stream/readiness.h"

/* A longer one gains nothing, and delays its graph's completions. */
#define SHORT_KERNEL UST_US(100)

enum {
    ENOUGH_BATCHES = 3,
    DEADLINE_MARGIN = 4, /* a whole graph usually takes this fraction of the deadline, at most */
    LARGEST_BATCH = JOB_RING / 4
};

/* Streams share the card's queues, so a short kernel may be timed behind a graph of each other. */
static bool is_short(const struct lanes *lanes, const struct job *job) {
    ust_duration usual = job->kernel->kernel.usual_run;
    if (!usual || usual > job->deadline / LONGEST_GRAPH / DEADLINE_MARGIN)
        return false;
    return usual <= SHORT_KERNEL || (job->kernel->kernel.least_run <= SHORT_KERNEL &&
                                     usual <= SHORT_KERNEL * __builtin_popcountll(lanes->busy));
}

/* A job that has been replayed goes alone, so that it is not a suspect twice for one reason. */
static bool may_coalesce(const struct lanes *lanes, const struct job *job) {
    if (job->coalesce == UST_COALESCE_NEVER || job->origin != JOB_OF_USER || job->attempts.made ||
        job->kernel->kernel.native)
        return false;
    return job->coalesce == UST_COALESCE_ALWAYS || is_short(lanes, job);
}

/* Whether it is an operation is known once its kernel is made, and so only if it is ready. */
static bool may_follow(const struct lanes *lanes, const struct job *first, struct job *job) {
    struct failure failure;
    return !job->leads && job->deadline == first->deadline &&
           job_readiness(lanes, job) == IS_READY && may_coalesce(lanes, job) &&
           !job_is_doomed(job->stream->streams->resources, job, &failure);
}

/* How many can go together, up to `limit`. */
static uint32_t gather(const struct lanes *lanes, struct job *first, uint32_t limit) {
    uint32_t count = 0;
    size_t size = 0;
    for (struct job *job = first; job && count < limit; job = job_of(job->node.next), count++)
        if ((size += job->wire->size) > LARGEST_BATCH || (count && !may_follow(lanes, first, job)))
            break;
    return count;
}

uint32_t coalesce_batch(struct stream *stream, const struct lanes *lanes) {
    const struct lane *lane = &lanes->at[stream->lane];
    struct job *first = job_of(stream->queue.first);
    bool fed = lane->batches >= ENOUGH_BATCHES;
    if ((!fed && stream->queued == 1) || !may_coalesce(lanes, first))
        return 1;
    /* A new worker has no graphs yet, and making one would hold up its first answers. */
    if (first->coalesce == UST_COALESCE_AUTO && clock_now() < stream->streams->core->alert_until)
        return 1;
    uint32_t count = gather(lanes, first, SHORTEST_GRAPH);
    if (count < SHORTEST_GRAPH)
        return fed && count == stream->queued ? 0 : 1;
    if (LANE_DEPTH - (lane->sent - lane->finished) < LONGEST_GRAPH ||
        (fed && stream->queued < LONGEST_GRAPH))
        return 0;
    count = gather(lanes, first, LONGEST_GRAPH); /* a pause may have begun since */
    return count < SHORTEST_GRAPH ? 1 : 1U << (31 - __builtin_clz(count));
}
