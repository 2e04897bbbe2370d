#include "gpu/device/verdict.h"

#include "gpu/device/report.h"
#include "gpu/device/suspects.h"
#include "gpu/device/warm_up.h"
#include "gpu/device/workers.h"
#include "gpu/stream/contain.h"
#include "gpu/stream/describe.h"
#include "gpu/stream/doubt.h"

struct inquiry {
    struct device_actor *device;
    struct worker *worker;
    uint64_t incident;
    const struct job *culprit; /* NULL if it is not known */
    bool had_company;          /* more than one job may have been running */
    struct job *latest_suspect;
};

static const struct job *culprit_of(const struct worker *worker) {
    const struct loss *loss = &worker->loss;
    const struct lanes *lanes = &worker->lanes;
    if (loss->kind == LOSS_DEADLINE) {
        const struct job *head = job_of(lanes->at[loss->overdue_lane].jobs.first);
        return head && head->wire->number == loss->overdue ? head : NULL;
    }
    EACH_BIT (index, loss->kind == LOSS_FAULT && !loss->strikes ? lanes->busy : 0) {
        const struct lane *lane = &lanes->at[index];
        if (!loss->crashed)
            return lanes->busy == (uint64_t)1 << index && lane_running(lane) == 1
                       ? job_of(lane->jobs.first)
                       : NULL;
        LIST_EACH (job, &lane->jobs, struct job, node)
            if (loss->crashed_lanes >> index & 1 &&
                worker_is_calling(worker, index, job->wire->number))
                return job;
    }
    return NULL;
}

/* An operation is called before its turn. */
static bool has_company(const struct worker *worker) {
    uint32_t running = 0;
    EACH_BIT (index, worker->lanes.busy) {
        const struct lane *lane = &worker->lanes.at[index];
        uint32_t place = 0;
        LIST_EACH (job, &lane->jobs, struct job, node)
            running +=
                place++ < lane_running(lane) || worker_is_calling(worker, index, job->wire->number);
    }
    return running > 1;
}

/* Where it is not known how far a lane got, a later job may have changed this one's input. */
static bool input_may_have_changed(struct job *job, const struct lane *lane) {
    LIST_EACH (later, &lane->jobs, struct job, node)
        EACH_USE (write, later)
            EACH_USE (use, job)
                if (write->access.writes && use->resource == write->resource)
                    return true;
    return false;
}

/* Whether it is to run alone. A job that had the worker to itself gets one more chance in its
 * stream.
 */
static bool is_suspect(const struct inquiry *inquiry, const struct job *job, uint32_t left) {
    const struct loss *loss = &inquiry->worker->loss;
    return loss->kind >= LOSS_FAULT ||
           (loss->strikes && (job->strikes + inquiry->had_company >= MOST_STRIKES ||
                              (inquiry->had_company && left == 1)));
}

static void convict(const struct inquiry *inquiry, struct job *job) {
    const struct failure *cause = &inquiry->worker->loss.failure;
    struct failure failure = *cause;
    if (failure.status == UST_E_WORKER_LOST)
        failure_say(&failure, UST_E_FAULT, "it ends each worker that it runs in: %.400s",
                    cause->cause);
    report_verdict(inquiry->device, job, "poison");
    job->blame = UST_BLAME_GUILTY;
    job_end(job, UST_FAILED, &failure,
            job == inquiry->culprit
                ? describe_guilty_step(inquiry->worker->lanes.channel, job, failure.status,
                                       inquiry->worker->loss.crashed)
                : ANY_STEP);
}

/* A job that may have run in part. */
static void judge_running(struct inquiry *inquiry, struct job *job, bool may_replay) {
    struct device_actor *device = inquiry->device;
    const struct core *core = device->core;
    const struct loss *loss = &inquiry->worker->loss;
    bool was_isolated = device->streams->isolated == job;
    uint32_t strikes = loss->blames_hook || loss->blames_thread ? 0 : loss->strikes;
    attempt_count(&job->attempts);
    job->strikes += strikes;
    bool is_cleared = loss->kind != LOSS_CORRUPT &&
                      (inquiry->culprit || loss->blames_hook || loss->blames_thread ||
                       (loss->kind < LOSS_FAULT && !strikes));
    job->blame = is_cleared ? UST_BLAME_INNOCENT : UST_BLAME_UNKNOWN;
    uint32_t left = may_replay ? attempts_left(job->attempts, job->max_attempts) : 0;
    struct failure doom;
    if (job->origin == JOB_OF_WARM_UP)
        warm_up_strike(device, job, job == inquiry->culprit ? MOST_STRIKES : strikes);
    /* What guards have found holds all the same, unless the loss itself was the job's fault. */
    if (loss->kind != LOSS_CORRUPT &&
        (job != inquiry->culprit || job_reads_doubt(device->resources, job)) &&
        contain_end(inquiry->worker->lanes.channel, job))
        return;
    if (job == inquiry->culprit || (strikes && job->strikes >= MOST_STRIKES && was_isolated &&
                                    !worker_is_in_hook(inquiry->worker))) {
        convict(inquiry, job);
    } else if (!job->cancelled && (!left || (core->context == CONTEXT_SERVING &&
                                             job_is_doomed(device->resources, job, &doom)))) {
        job_abandon(job, &loss->failure);
    } else if (is_suspect(inquiry, job, left) && !job->cancelled && core_takes_work(core) &&
               !was_isolated) {
        job->incident = inquiry->incident;
        suspects_add(device, job, inquiry->latest_suspect);
        inquiry->latest_suspect = job;
    } else {
        job_take_back(device, job);
    }
}

static void judge_lane(struct inquiry *inquiry, size_t index) {
    struct worker *worker = inquiry->worker;
    const struct lane *lane = &worker->lanes.at[index];
    bool corrupt = worker->loss.kind == LOSS_CORRUPT;
    /* A thread cannot be killed, so what it has queued may yet run. */
    bool in_process = inquiry->device->core->options.in_process;
    for (uint32_t place = 0, running = lane_running(lane); lane->jobs.first; place++) {
        struct job *job = lane_remove(&worker->lanes, index, lane->jobs.first);
        job->began_at = lane->head_since;
        if (place < running || corrupt || in_process || job == inquiry->culprit ||
            (worker->loss.strikes && worker_is_calling(worker, index, job->wire->number)))
            judge_running(inquiry, job,
                          job->idempotent && job->origin == JOB_OF_USER && !in_process &&
                              !(corrupt && input_may_have_changed(job, lane)));
        else
            job_take_back(inquiry->device, job);
    }
}

void worker_judge(struct device_actor *device, struct worker *worker) {
    struct streams *streams = device->streams;
    struct loss *loss = &worker->loss;
    EACH_BIT (index, worker->lanes.busy) {
        stream_lock(streams->at[index]);
        lane_collect(streams->at[index], &worker->lanes, true);
        stream_unlock(streams->at[index]);
    }
    if (worker->lanes.corrupt) {
        loss->kind = LOSS_CORRUPT;
        loss->strikes = CRASH_STRIKES;
    }
    report_reaping(device, worker); /* not at the loss: the log would slow the failover */

    streams_stop(streams);
    struct inquiry inquiry = {
        device, worker, ++device->last_incident, culprit_of(worker), has_company(worker), NULL};
    if (loss->failure.blame == BLAME_UNSURE && inquiry.culprit &&
        inquiry.culprit != streams->isolated && inquiry.culprit->origin == JOB_OF_USER)
        inquiry.culprit = NULL;
    EACH_BIT (index, worker->lanes.busy)
        judge_lane(&inquiry, index);
    if (loss->kind != LOSS_CORRUPT && (inquiry.culprit || loss->blames_hook || loss->blames_thread))
        suspects_clear(device, inquiry.incident);
    worker_move(worker, WORKER_REAPED);
    workers_publish_gates(device);
    streams_resume(streams);
    warm_ups_prune(device, false);
}
