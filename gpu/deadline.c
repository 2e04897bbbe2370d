/* Finding hung jobs and frozen workers, by the parent's clock.
 *
 * A job's time runs from when it is claimed and first in its stream. It stands still while an older
 * job of another stream runs, which may be holding the card and has a deadline of its own.
 * It also stands still while the program is frozen, which shows in the DeviceActor being late. */
#include "gpu/job.h"

#define LEAST_PATIENCE UST_SECONDS(60) /* with a worker that does not start, answer or claim */
#define LOOP_IS_RECENT UST_MS(250)
#define CLAIM_TICK UST_MS(1)
#define MOST_LATENESS UST_MS(20)
#define STOP_PATIENCE UST_MS(10) /* the program may be stopped next */
#define LONGEST_THAW UST_SECONDS(1)

static ust_duration head_start(const struct worker *worker, size_t lane, ust_duration now) {
    const struct flight *flight = &worker->flights[lane];
    ust_duration claimed_at = atomic_load(
        &worker->channel->lanes[lane].cells[(flight->finished + 1) % LANE_DEPTH].claimed_at);
    return MAX(flight->clock_from, claimed_at <= now + CLAIM_TICK ? claimed_at : 0);
}

/* Takes `span` off the time that the worker's jobs and its request have had. */
static void discount(struct worker *worker, ust_duration span, ust_duration now) {
    worker->asked_at = MIN(worker->asked_at + span, now);
    worker->seen_at = now;
    for (uint64_t left = worker->busy_lanes; left; left &= left - 1) {
        size_t lane = (size_t)__builtin_ctzll(left);
        ust_duration start = head_start(worker, lane, now);
        worker->flights[lane].clock_from = MIN(start + span, now);
    }
}

/* The freeze may have begun right after the last look. A tick still counts, so that deadlines pass
 * even if every look is late. */
ust_duration device_time(ust_device *device) {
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

/* Claimed jobs that have not finished. More than were sent, if the lane is corrupt. */
static uint64_t claims(const struct worker *worker, size_t lane) {
    return atomic_load(&worker->channel->lanes[lane].claimed) - worker->flights[lane].finished;
}

/* Whether a job runs that became first in its stream before this flight's did; or any, for NULL. */
static bool has_older(const struct worker *worker, const struct flight *flight) {
    for (uint64_t left = worker->busy_lanes; left; left &= left - 1) {
        size_t lane = (size_t)__builtin_ctzll(left);
        const struct flight *other = &worker->flights[lane];
        if (claims(worker, lane) && (!flight || other->head_since < flight->head_since ||
                                     (other->head_since == flight->head_since && other < flight)))
            return true;
    }
    return false;
}

/* Whether `worker` has run anything but this flight since `start`. */
static bool has_company(const struct worker *worker, const struct flight *flight,
                        ust_duration start) {
    for (const struct flight *other = worker->flights; other < worker->flights + LANES; other++)
        if (other != flight && (!list_empty(&other->jobs) || other->finished_at > start))
            return true;
    return false;
}

static bool shares_card(const ust_device *device, const struct worker *worker, ust_duration start) {
    for (const struct worker *other = device->workers; other < device->workers + MAX_WORKERS;
         other++)
        if (other != worker && other->state != WORKER_UNUSED && has_company(other, NULL, start))
            return true;
    return false;
}

/* Whether its worker is given nothing beside it. Another worker may still share the card. */
static bool is_isolated(const ust_device *device, const struct job *job) {
    return job == device->probe || job->alone;
}

static bool loop_is_recent(const struct worker *worker, ust_duration now) {
    return now - atomic_load(&worker->channel->looped_at) < LOOP_IS_RECENT;
}

static void lose_to_deadline(ust_device *device, struct worker *worker, struct flight *flight,
                             ust_duration start, ust_duration due) {
    struct job *job = job_of(flight->jobs.first);
    /* The loop stands still while it fills sealed memory or calls an operation, and that is the
     * job's own time. */
    bool responsive = job->wire->fills_sealed || loop_is_recent(worker, clock_now()) ||
                      worker_is_calling(worker, job->wire->lane, job->wire->number);
    bool alone = is_isolated(device, job) ||
                 (!has_company(worker, flight, start) && !shares_card(device, worker, start));
    struct failure failure;
    failure_say(&failure, UST_E_DEADLINE, "a job ran past its deadline of %.6g ms",
                (double)job->deadline / 1e6);
    worker->overdue = responsive && alone && flight_running(flight) == 1 ? job : NULL;
    worker_lose(device, worker, LOSS_DEADLINE, &failure, due);
}

static bool runs_cancelled_job(const struct flight *flight) {
    const struct node *node = flight->jobs.first;
    for (uint32_t left = flight_running(flight); left; left--, node = node->next)
        if (OWNER(node, struct job, node)->cancelled)
            return true;
    return false;
}

static ust_duration check_head(ust_device *device, struct worker *worker, uint32_t lane,
                               ust_duration now) {
    struct flight *flight = &worker->flights[lane];
    const struct job *job = job_of(flight->jobs.first);
    if (runs_cancelled_job(flight)) {
        struct failure failure;
        failure_say(&failure, UST_E_WORKER_LOST, "the worker was killed to cancel a job");
        worker_lose(device, worker, LOSS_CANCEL, &failure, now);
        return now;
    }
    uint64_t claimed = claims(worker, lane);
    if (claimed > flight->sent - flight->finished) {
        worker_lose_corrupt(device, worker);
        return now;
    }
    if (!claimed) {
        if (!worker->making && !has_older(worker, NULL) &&
            now - MAX(flight->clock_from, worker->asked_at) >=
                MAX(device->options.deadline, LEAST_PATIENCE))
            worker_lose_to(device, worker, "it takes no more jobs");
        return now + MAX(MIN(job->deadline, BUSY_TICK), CLAIM_TICK);
    }
    if (has_older(worker, flight))
        return UST_FOREVER;
    ust_duration start = head_start(worker, lane, now);
    ust_duration due = clock_add(start, job->deadline);
    if (is_isolated(device, job) &&
        shares_card(device, worker, start)) /* it gets half of the time slices */
        due = clock_add(due, job->deadline);
    if (atomic_load(&worker->channel->counters[lane].finished) != flight->finished) {
        bool late = now >= due || !loop_is_recent(worker, now); /* the worker's report */
        if (late && !flight_collect(device, worker, lane))
            worker_lose_corrupt(device, worker);
    } else if (now >= due) {
        lose_to_deadline(device, worker, flight, start, due);
    } else if (job == device->probe) {
        ust_duration presumed = suspects_presume(device, start, now);
        due = MIN(due, presumed);
    }
    return due;
}

static void lose_to_silence(ust_device *device, struct worker *worker) {
    worker->blames_hook = worker_is_in_hook(worker);
    worker_lose_to(device, worker,
                   worker->blames_hook
                       ? "a module's constructor, destructor or hook does not return"
                       : "it does not answer");
}

static ust_duration check_stopped(ust_device *device, struct worker *worker, ust_duration now) {
    if (!worker->stopped_at)
        worker->stopped_at = now;
    ust_duration due = MAX(worker->stopped_at + STOP_PATIENCE, device->thawing_until);
    if (now >= due)
        worker_lose_to(device, worker, "its process was stopped by a signal");
    return due;
}

ust_duration worker_check_time(ust_device *device, struct worker *worker) {
    bool stopped = worker_is_stopped(worker);
    ust_duration now = device_time(device);
    now += device->frozen;
    if (worker->stopped_at)
        discount(worker, now - worker->seen_at, now);
    worker->seen_at = now;
    if (stopped)
        return check_stopped(device, worker, now);
    worker->stopped_at = 0;
    if (atomic_load(&worker->channel->ring_written) != worker->ring_written ||
        atomic_load(&worker->channel->requests_sent) != worker->requests_sent) {
        worker_lose_corrupt(device, worker);
        return now;
    }
    ust_duration next = UST_FOREVER;
    if (worker->state == WORKER_GREETED || worker->making) {
        /* A request can wait in the driver for running jobs, which have their own deadlines. */
        if (has_older(worker, NULL))
            worker->asked_at = now;
        next = clock_add(worker->asked_at, MAX(device->options.deadline, LEAST_PATIENCE));
        if (now >= next)
            lose_to_silence(device, worker);
    }
    for (uint64_t left = worker->busy_lanes; left && worker_is_live(worker); left &= left - 1) {
        ust_duration due = check_head(device, worker, (uint32_t)__builtin_ctzll(left), now);
        next = MIN(next, due);
    }
    return next;
}
