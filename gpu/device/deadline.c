#include "gpu/device/deadline.h"

#include "gpu/device/stop.h"
#include "gpu/device/suspects.h"
#include "gpu/device/workers.h"

#define LEAST_PATIENCE UST_SECONDS(60) /* with a worker that does not start, answer or claim */
#define LOOP_IS_RECENT UST_MS(250)
#define LONGEST_REPORT                                                        \
    UST_SECONDS(1) /* past a deadline, since it brings the facts of a verdict \
                    */
#define MOST_LATENESS UST_MS(20)
#define STOP_PATIENCE UST_MS(10) /* the program may be stopped next */
#define LONGEST_THAW UST_SECONDS(1)

void worker_collect(struct device_actor *device, struct worker *worker, uint64_t lanes) {
    EACH_BIT (index, lanes & worker->lanes.busy) {
        struct stream *stream = device->streams->at[index];
        if (!lane_has_news(device->core, &worker->lanes, index))
            continue;
        stream_lock(stream);
        lane_collect(stream, &worker->lanes, false);
        stream_unlock(stream);
        stream_wake(stream);
    }
}

/* ---- The clock ---- */

static ust_duration head_start(const struct worker *worker, size_t index, ust_duration now) {
    ust_duration from = worker->lanes.at[index].clock_from;
    ust_duration began = lane_head_began(&worker->lanes, index, now);
    return MAX(from, began);
}

/* Takes `span` off the time that the worker's jobs and its request have had. */
static void discount(struct worker *worker, ust_duration span, ust_duration now) {
    worker->follower.asked_at = MIN(worker->follower.asked_at + span, now);
    worker->seen_at = now;
    EACH_BIT (index, worker->lanes.busy) {
        ust_duration start = head_start(worker, index, now);
        worker->lanes.at[index].clock_from = MIN(start + span, now);
    }
}

/* The freeze may have begun right after the last look. A tick still counts, so that deadlines pass
 * even if every look is late. */
ust_duration device_time(struct device_actor *device) {
    ust_duration now = clock_now();
    if (device->looked_at && now - MAX(device->looked_at, device->look_by) > MOST_LATENESS) {
        ust_duration span = now - device->looked_at - CLAIM_TICK;
        device->frozen += span;
        device->thawing_until = MAX(device->thawing_until, now + MIN(span, LONGEST_THAW));
        EACH_WORKER (worker, device)
            if (worker_is_live(worker))
                discount(worker, span, now);
    }
    device->looked_at = now;
    return now - device->frozen;
}

/* ---- Jobs ---- */

/* Claimed jobs that have not finished. More than were sent, if the lane is corrupt. */
static uint64_t claims(const struct worker *worker, size_t lane) {
    uint64_t finished = worker->lanes.at[lane].finished;
    return worker->lanes.channel->lanes[lane].claimed - finished;
}

static bool holds_card(const struct worker *worker, size_t lane) {
    return claims(worker, lane) && !channel_is_blocking(worker->lanes.channel, lane);
}

/* Whether a job runs that became first in its stream before this lane's did; or any, for NULL. */
static bool has_older(const struct worker *worker, const struct lane *lane) {
    EACH_BIT (index, worker->lanes.busy) {
        const struct lane *other = &worker->lanes.at[index];
        if (holds_card(worker, index) && (!lane || other->head_since < lane->head_since ||
                                          (other->head_since == lane->head_since && other < lane)))
            return true;
    }
    return false;
}

/* Whether `worker` has run anything but this lane since `start`. */
static bool has_company(const struct worker *worker, const struct lane *lane, ust_duration start) {
    for (size_t i = 0; i < LANES; i++)
        if (&worker->lanes.at[i] != lane &&
            (worker->lanes.busy >> i & 1 || worker->lanes.at[i].finished_at > start))
            return true;
    return false;
}

static bool shares_card(struct device_actor *device, const struct worker *worker,
                        ust_duration start) {
    EACH_WORKER (other, device)
        if (other != worker && other->state != WORKER_UNUSED && has_company(other, NULL, start))
            return true;
    return false;
}

/* Whether its worker is given nothing beside it. Another worker may still share the card. */
static bool is_isolated(const struct job *job) {
    return job->state == JOB_ISOLATED || job->alone;
}

/* Whether one other job has run for so much of the first job's time, from `start`, that it may have
 * kept that off the card. Short jobs take turns with it, however many they are. */
static bool was_crowded(struct device_actor *device, struct lane *lane, ust_duration start,
                        ust_duration now) {
    enum { SHARE = 8 }; /* this fraction of its deadline */
    const struct job *job = job_of(lane->jobs.first);
    if (!lane->has_guarded || is_isolated(job))
        return false;
    EACH_WORKER (worker, device)
        EACH_BIT (index, worker_is_live(worker) ? worker->lanes.busy : 0)
            if (&worker->lanes.at[index] != lane && holds_card(worker, index) &&
                MIN(now - start, now - head_start(worker, index, now)) >= job->deadline / SHARE)
                lane->crowded_at = now;
    return lane->crowded_at > start;
}

static bool loop_is_recent(const struct worker *worker, ust_duration now) {
    return now - worker->lanes.channel->looped_at < LOOP_IS_RECENT;
}

static ust_duration patience(const struct device_actor *device) {
    return MAX(device->core->options.deadline, LEAST_PATIENCE);
}

static void condemn_overdue(struct device_actor *device, struct worker *worker,
                            const struct lane *lane, ust_duration start, ust_duration due) {
    const struct job *job = job_of(lane->jobs.first);
    /* The loop stands still while it fills sealed memory or calls an operation, and that is the
     * job's own time. */
    bool responsive = job->wire->fills_sealed || loop_is_recent(worker, clock_now()) ||
                      worker_is_calling(worker, job->wire->lane, job->wire->number);
    bool alone = is_isolated(job) ||
                 (!has_company(worker, lane, start) && !shares_card(device, worker, start));
    struct failure failure;
    failure_say(&failure, UST_E_DEADLINE, "a job ran past its deadline of %.6g ms",
                (double)job->deadline / 1e6);
    struct loss *loss = worker_condemn(device, worker, LOSS_DEADLINE, &failure);
    loss->at = due;
    loss->overdue_lane = job->wire->lane;
    loss->overdue = responsive && alone && lane_running(lane) == 1 ? job->wire->number : 0;
}

static ust_duration next_tick(const struct job *job, ust_duration now) {
    return now + MAX(MIN(job->deadline, BUSY_TICK), CLAIM_TICK);
}

/* The counter has passed the first job, and the worker's report may be late. */
static ust_duration await_report(struct worker *worker, struct stream *stream, ust_duration due,
                                 ust_duration now) {
    ust_duration grace = worker->lanes.at[stream->lane].has_guarded ? LONGEST_REPORT : 0;
    if ((now - due >= grace || !loop_is_recent(worker, now)) &&
        lane_collect(stream, &worker->lanes, true))
        stream->wakes |= WAKE_STREAMS;
    return MAX(due, now + CLAIM_TICK);
}

/* `*presumed` becomes the incident of an isolated job that is now taken for the culprit. */
static ust_duration check_head(struct device_actor *device, struct worker *worker,
                               struct stream *stream, ust_duration now, uint64_t *presumed) {
    struct lane *lane = &worker->lanes.at[stream->lane];
    struct job *job = job_of(lane->jobs.first);
    uint64_t claimed = claims(worker, stream->lane);
    bool has_finished = worker->lanes.channel->counters[stream->lane].finished != lane->finished;
    struct head head = {.channel = worker->lanes.channel,
                        .lane = lane,
                        .time = now - device->frozen,
                        .is_claimed = claimed != 0,
                        .has_older = has_older(worker, lane)};
    if (!has_finished && stop_watch(&head))
        lane->clock_from = now; /* each guarded member gets its own time */
    if (!has_finished && !stop_cancelled(&head)) {
        struct failure failure;
        failure_say(&failure, UST_E_WORKER_LOST, "the worker was killed to cancel a job");
        worker_condemn(device, worker, LOSS_CANCEL, &failure);
        return now;
    }
    if (claimed > lane->sent - lane->finished ||
        worker->lanes.channel->lanes[stream->lane].ring_written != lane->ring_written) {
        worker_condemn_corrupt(device, worker);
        return now;
    }
    if (!claimed) {
        if (!worker->follower.making && !has_older(worker, NULL) &&
            now - MAX(lane->clock_from, worker->follower.asked_at) >= patience(device))
            worker_condemn_for(device, worker, "it takes no more jobs");
        return next_tick(job, now);
    }
    ust_duration start = head_start(worker, stream->lane, now);
    ust_duration due = clock_add(start, job->deadline);
    head.was_crowded = was_crowded(device, lane, start, now);
    if (head.has_older) {
        if (!has_finished && now >= due)
            stop_overdue_beside_older(&head);
        return next_tick(job, now);
    }
    if (is_isolated(job) &&
        shares_card(device, worker, start)) /* it gets half of the time slices */
        due = clock_add(due, job->deadline);
    if (has_finished)
        return await_report(worker, stream, due, now);
    if (now >= due) {
        if (stop_overdue(&head))
            return now + CLAIM_TICK;
        condemn_overdue(device, worker, lane, start, due);
    } else if (job->state == JOB_ISOLATED && device->presumed != job->wire->number) {
        ust_duration from = suspect_presumed_at(job, start);
        if (now < from)
            return MIN(due, from);
        device->presumed = job->wire->number;
        *presumed = job->incident;
    }
    return due;
}

static void check_lanes(struct device_actor *device, struct worker *worker, ust_duration now) {
    uint64_t presumed = 0;
    worker_collect(device, worker, UINT64_MAX);
    EACH_BIT (index, worker->lanes.busy) {
        struct stream *stream = device->streams->at[index];
        stream_lock(stream);
        if (worker_is_live(worker) && !list_empty(&worker->lanes.at[index].jobs))
            device_alarm_by(device, check_head(device, worker, stream, now, &presumed));
        stream_unlock(stream);
    }
    if (presumed) {
        streams_stop(device->streams);
        suspects_presume(device, presumed);
        streams_resume(device->streams);
    }
}

/* ---- Workers ---- */

/* A request can wait in the driver for running jobs, which have their own deadlines. */
static void check_request(struct device_actor *device, struct worker *worker, ust_duration now) {
    if (has_older(worker, NULL))
        worker->follower.asked_at = now;
    if (now < clock_add(worker->follower.asked_at, patience(device)))
        return;
    bool in_hook = worker_is_in_hook(worker);
    worker_condemn_for(device, worker,
                       in_hook ? "a module's constructor, destructor or hook does not return"
                               : "it does not answer")
        ->blames_hook = in_hook;
}

void worker_check_time(struct device_actor *device, struct worker *worker) {
    bool stopped = process_is_stopped(worker->process);
    ust_duration now = device_time(device);
    now += device->frozen;
    if (worker->stopped_at)
        discount(worker, now - worker->seen_at, now);
    worker->seen_at = now;
    if (!stopped || !worker->stopped_at)
        worker->stopped_at = stopped ? now : 0;
    if (stopped) {
        ust_duration due = MAX(worker->stopped_at + STOP_PATIENCE, device->thawing_until);
        device_alarm_by(device, due);
        if (now >= due)
            worker_condemn_for(device, worker, "its process was stopped by a signal");
    } else if (worker->lanes.channel->requests_sent != worker->follower.requests_sent) {
        worker_condemn_corrupt(device, worker);
    } else {
        if (worker->state == WORKER_GREETED || worker->follower.making)
            check_request(device, worker, now);
        check_lanes(device, worker, now);
    }
}
