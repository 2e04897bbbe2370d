#include "gpu/device/stop.h"

#define STOP_TAKES UST_MS(500) /* at the most; usually it is under 1 ms */

#define EACH_MEMBER(job, lane)                                             \
    for (struct job *job = job_of((lane)->jobs.first), *job##_first = job; \
         job && (job == job##_first || !job->wire->batch); job = job_of(job->node.next))

static struct ptx_verdict *verdict_of(const struct lanes *lanes, const struct job *job) {
    return channel_verdict(lanes->channel, job->wire->lane, job->wire->number);
}

static bool has_verdict(const struct lanes *lanes, const struct job *job) {
    return job->wire->guarded &&
           channel_has_verdict(lanes->channel, job->wire->lane, job->wire->number);
}

/* The last member that is known to have begun, or NULL. A kernel that loops for long says so. */
static struct job *latest_begun(const struct lanes *lanes, const struct lane *lane) {
    struct job *latest = NULL;
    EACH_MEMBER (job, lane)
        if (job->wire->guarded && __atomic_load_n(&verdict_of(lanes, job)->running,
                                                  __ATOMIC_RELAXED) == job->wire->number)
            latest = job;
    return latest;
}

/* Returns whether it may still obey. */
static bool stop(const struct lanes *lanes, struct job *job, ust_duration time) {
    if (!job || !job->wire->guarded)
        return false;
    if (!job->stopped_at) {
        job->stopped_at = time;
        __atomic_store_n(&verdict_of(lanes, job)->stop, job->wire->number, __ATOMIC_RELAXED);
    }
    return time - job->stopped_at < STOP_TAKES;
}

/* Once a graph's member is over, the rest of the graph is not its affair. */
bool stop_cancelled(struct lanes *lanes, size_t index, ust_duration time) {
    const struct lane *lane = &lanes->at[index];
    const struct job *latest = lane->has_guarded ? latest_begun(lanes, lane) : NULL;
    EACH_MEMBER (job, lane) {
        bool is_over = (latest && job->wire->number < latest->wire->number) ||
                       (lane_running(lane) > 1 && has_verdict(lanes, job));
        if (job->cancelled && !is_over && !stop(lanes, job, time))
            return false;
    }
    return true;
}

bool stop_overdue(struct lanes *lanes, size_t index, ust_duration time) {
    const struct lane *lane = &lanes->at[index];
    return stop(
        lanes, lane_running(lane) > 1 ? latest_begun(lanes, lane) : job_of(lane->jobs.first), time);
}

bool stop_watch(struct lanes *lanes, size_t index, ust_duration time) {
    struct lane *lane = &lanes->at[index];
    struct job *job = lane->has_guarded ? latest_begun(lanes, lane) : NULL;
    if (!job)
        return false;
    uint64_t progress = 2 * job->wire->number + has_verdict(lanes, job);
    if (progress == lane->progress) {
        if (time - lane->progress_at >= job->deadline)
            stop(lanes, job, time);
        return false;
    }
    lane->progress = progress;
    lane->progress_at = time;
    return lane_running(lane) > 1;
}
