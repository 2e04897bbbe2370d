#include "gpu/device/stop.h"

#define STOP_TAKES UST_MS(500) /* at the most; usually it is under 1 ms */

#define EACH_MEMBER(job, lane)                                             \
    for (struct job *job = job_of((lane)->jobs.first), *job##_first = job; \
         job && (job == job##_first || !job->wire->batch); job = job_of(job->node.next))

static struct ptx_verdict *verdict_of(const struct head *head, const struct job *job) {
    return channel_verdict(head->channel, job->wire->lane, job->wire->number);
}

static bool has_verdict(const struct head *head, const struct job *job) {
    return job->wire->guarded &&
           channel_has_verdict(head->channel, job->wire->lane, job->wire->number);
}

/* The last member that is known to have begun, or NULL. A kernel that loops for long says so. */
static struct job *latest_begun(const struct head *head) {
    struct job *latest = NULL;
    if (!head->lane->has_guarded)
        return NULL;
    EACH_MEMBER (job, head->lane)
        if (job->wire->guarded &&
            __atomic_load_n(&verdict_of(head, job)->running, __ATOMIC_RELAXED) == job->wire->number)
            latest = job;
    return latest;
}

/* Returns whether it may still obey. */
static bool stop(const struct head *head, struct job *job) {
    if (!job || !job->wire->guarded)
        return false;
    if (!job->stopped_at) {
        job->stopped_at = head->time;
        job->was_crowded = head->was_crowded;
        __atomic_store_n(&verdict_of(head, job)->stop, job->wire->number, __ATOMIC_RELAXED);
    }
    return head->time - job->stopped_at < STOP_TAKES;
}

bool stop_watch(const struct head *head) {
    struct lane *lane = head->lane;
    const struct job *job = latest_begun(head);
    uint64_t progress = job ? 2 * job->wire->number + has_verdict(head, job) : lane->progress;
    if (progress == lane->progress)
        return false;
    lane->progress = progress;
    lane->progress_at = head->time;
    return lane_running(lane) > 1;
}

/* Once a graph's member is over, the rest of the graph is not its affair. Nor can a job obey before
 * it has begun, and what it waits for has its own deadline. */
bool stop_cancelled(const struct head *head) {
    const struct job *latest = latest_begun(head);
    EACH_MEMBER (job, head->lane) {
        if (!job->cancelled || (latest && job->wire->number < latest->wire->number) ||
            (lane_running(head->lane) > 1 && has_verdict(head, job)))
            continue;
        if (job->stopped_at && (latest ? job != latest : !head->is_claimed || head->has_older))
            job->stopped_at = head->time;
        if (!stop(head, job))
            return false;
    }
    return true;
}

bool stop_overdue(const struct head *head) {
    const struct lane *lane = head->lane;
    return stop(head, lane_running(lane) > 1 ? latest_begun(head) : job_of(lane->jobs.first));
}

/* One that does not obey is being kept off the card. So the stop is taken back, and the job gets
 * its whole time once the older ones have ended. */
void stop_overdue_beside_older(const struct head *head) {
    struct job *job = latest_begun(head);
    if (!job || head->time - head->lane->progress_at < job->deadline || stop(head, job) ||
        job->cancelled || has_verdict(head, job))
        return;
    __atomic_store_n(&verdict_of(head, job)->stop, 0, __ATOMIC_RELAXED);
    job->stopped_at = 0;
    head->lane->progress_at = UST_FOREVER;
}
