/* Giving a worker up, and judging its jobs.
 *
 * At the loss, jobs that it has not claimed go back to their lanes. The claimed ones stay fenced
 * until it is reaped, since it goes on writing for a while. Then a lane's counter is final: the
 * jobs up to it have finished, the next batch may have run in part, and those behind that one never
 * started. */
#include <stdio.h>
#include <string.h>

#include "gpu/job.h"

#define LONGEST_REPRIEVE UST_SECONDS(1)

/* Stops further claims, and takes back the unclaimed jobs. Returns false if the lane is corrupt. */
static bool revoke_claims(ust_device *device, struct worker *worker, uint32_t lane) {
    struct flight *flight = &worker->flights[lane];
    /* The counter first, so that it cannot pass the claims that we read. */
    bool sound = flight_collect(device, worker, lane);
    uint64_t claimed = atomic_fetch_or(&worker->channel->lanes[lane].claimed, CLAIM_REVOKED);
    if (!sound || claimed - flight->finished > flight->sent - flight->finished)
        return false;
    for (uint64_t unclaimed = flight->sent - claimed; unclaimed; unclaimed--)
        job_requeue(device, flight_remove(worker, lane, flight->jobs.last));
    return true;
}

/* Returns whether it had claimed a job of a user's. */
static bool fence(ust_device *device, struct worker *worker) {
    bool had_job = false;
    for (uint64_t left = worker->busy_lanes; left; left &= left - 1) {
        uint32_t lane = (uint32_t)__builtin_ctzll(left);
        if (worker->loss != LOSS_CORRUPT && !revoke_claims(device, worker, lane))
            worker->loss = LOSS_CORRUPT;
        bool running = false;
        LIST_EACH (job, &worker->flights[lane].jobs, struct job, node) {
            running = !job->node.prev || (running && !job->wire->batch);
            job->state = JOB_FENCED;
            had_job |= job->origin == JOB_OF_USER;
            /* Now, so that the restore hook finds it so. */
            if (job->origin == JOB_OF_RESTORE || (!job->idempotent && running))
                job_distrust_output(job);
        }
    }
    return had_job;
}

static void lose_context(ust_device *device, const struct worker *worker, ust_duration when) {
    ust_device_info *info = &device->info;
    const struct failure *failure = &worker->failure;
    if (device->context >= CONTEXT_RESTORING && device->phase < DEVICE_CLOSING) {
        info->faults++;
        info->lost_at = when;
    }
    if (device->phase < DEVICE_CLOSING) {
        info->cause = failure->status;
        info->driver_error = failure->raw;
        memcpy(info->driver_name, failure->name, sizeof info->driver_name);
    }
    device->failure = *failure;
    device->active = NULL;
    device->wants_quiet = NULL;
    device->context = CONTEXT_LOST;
    struct list *restores = &device->lanes[SERVICE_LANE].queue;
    for (struct job *job; (job = job_of(list_shift(restores)));)
        job_abandon(device, job, failure);
    device_nudge(device, &device->context_nudge);
    const struct worker *standby = roster_best_standby(device);
    if (standby && standby->state == WORKER_READY) { /* it wakes while the actors restart */
        atomic_store(&standby->channel->alert_until, clock_deadline(ALERT_TIME));
        channel_ring(standby->channel);
    }
}

static void lose_standby(ust_device *device, bool was_ready) {
    enum { MOST_DOUBLINGS = 9 };
    if (was_ready)
        return;
    uint32_t doublings = MIN(device->standby_failures, MOST_DOUBLINGS);
    device->refill_at = clock_now() + (device->standby_failures ? UST_MS(10) << doublings : 0);
    device->standby_failures++;
}

void worker_lose(ust_device *device, struct worker *worker, enum loss loss,
                 const struct failure *failure, ust_duration when) {
    if (!worker_is_live(worker))
        return;
    bool was_ready = worker->state == WORKER_READY;
    bool had_context = worker == device->active && device->context >= CONTEXT_RESTORING;
    worker->state = WORKER_LOST;
    worker->loss = loss;
    worker->failure = *failure;
    worker->lost_at = when;
    worker->was_active = worker == device->active;
    if (worker->strikes && !worker->blames_thread && worker->making && worker_is_in_hook(worker))
        worker->blames_hook |= (worker->making->strikes += worker->strikes) >= MOST_STRIKES;
    /* What a client has asked for is tried only so often, so it cannot keep the device rebuilding.
     */
    bool was_making = device->context == CONTEXT_SERVING && worker->making &&
                      worker->making->state == RESOURCE_REQUESTED;
    if (worker->was_active)
        lose_context(device, worker, when);
    else
        lose_standby(device, was_ready);
    bool had_job = fence(device, worker);
    journal_loss(device, worker);
    /* The driver would end this process before it starts another, and even the signal takes time. A
     * faulted worker runs no kernel and its jobs are fenced, so it can wait for its successor. */
    if (had_context && worker->loss == LOSS_FAULT && !worker->thread && !worker->crashed &&
        !worker->strikes && !device->exclusive)
        worker->spared_until = clock_deadline(LONGEST_REPRIEVE);
    else
        worker_kill(worker);
    if (worker->was_active)
        device->forgiven = loss != LOSS_HARDWARE &&
                           (worker->has_worked || was_making || had_job || loss == LOSS_CANCEL ||
                            worker->blames_hook || worker->blames_thread);
    buffers_damage_all(device, had_context, worker->loss >= LOSS_HARDWARE && worker->busy_lanes);
    if (failure->blame == BLAME_MEMORY)
        slabs_spoil(device);
    if (worker->alone && worker->alone == device->probe && (loss == LOSS_FAULT || worker->overdue))
        suspects_acquit(device, worker->alone->incident);
    plan_forget_worker(device, worker);
    device_nudge(device, &device->device_nudge);
    health_publish(device);
}

void worker_lose_to(ust_device *device, struct worker *worker, const char *reason) {
    if (!worker_is_live(worker))
        return;
    struct failure failure;
    worker->strikes = DEATH_STRIKES;
    failure_say(&failure, UST_E_WORKER_LOST, "the worker was lost: %s", reason);
    worker_lose(device, worker, LOSS_DEATH, &failure, clock_now());
}

void worker_lose_corrupt(ust_device *device, struct worker *worker) {
    struct failure failure;
    failure_say(&failure, UST_E_WORKER_LOST, "the worker was lost: its shared memory is corrupt");
    worker_lose(device, worker, LOSS_CORRUPT, &failure, clock_now());
}

static void lose_to_fault(ust_device *device, struct worker *worker) {
    const struct channel *channel = worker->channel;
    struct wire_error error;
    struct failure failure;
    ust_duration now = clock_now();
    ust_duration seen = *(const volatile ust_duration *)&channel->faulted_at;
    memcpy(&error, &channel->fault, sizeof error);
    failure_from_worker(&failure, &error, "", 0);
    uint32_t crashed = *(const volatile uint32_t *)&channel->crashed;
    uint32_t label = crashed == CRASHED_STRAY ? *(const volatile uint32_t *)&channel->label : 0;
    const struct resource *owner = module_labelled(device, label);
    worker->crashed = crashed == CRASHED_OWN;
    worker->strikes = crashed == CRASHED_STRAY ? CRASH_STRIKES : 0;
    worker->blames_thread = label && !(owner && owner->state == RESOURCE_MADE &&
                                       owner->users & worker_bit(device, worker));
    worker->blames_hook = worker->crashed && worker_is_in_hook(worker);
    if (crashed)
        snprintf(failure.cause, sizeof failure.cause, "%s crashed (%s)",
                 worker->crashed ? "native code" : "a thread that a module started", failure.name);
    if (failure.status != UST_E_FAULT) /* any other error is the worker's own trouble */
        failure.status = UST_E_WORKER_LOST;
    enum loss loss = failure.status == UST_E_FAULT ? LOSS_FAULT : LOSS_DEATH;
    if (failure.blame >= BLAME_DEVICE) {
        loss = LOSS_HARDWARE;
        failure.status = UST_E_WORKER_LOST;
        snprintf(failure.cause, sizeof failure.cause, "the device had an error of its own (%s)%s",
                 failure.name,
                 failure.blame == BLAME_MEMORY ? ": durable and sealed buffers must be made anew"
                                               : "");
    }
    worker_lose(device, worker, loss, &failure, MAX(MIN(seen, now), device->info.ready_at));
    struct resource *module = worker->blames_thread ? module_labelled(device, label) : NULL;
    if (module)
        module_withdraw(device, module, &failure);
}

bool worker_check(ust_device *device, struct worker *worker) {
    if (!worker_is_live(worker) || !worker->channel)
        return worker_is_live(worker);
    uint64_t faulted = atomic_load(&worker->channel->faulted);
    if (faulted == worker->origin)
        lose_to_fault(device, worker);
    else if (faulted)
        worker_lose_corrupt(device, worker);
    else if (atomic_load(&worker->channel->alive) & FUTEX_OWNER_DIED)
        worker_lose_to(device, worker, "its process has died");
    return worker_is_live(worker);
}

/* Where it is not known how far a lane got, a later job may have changed this one's input. */
static bool input_may_have_changed(const struct job *job, const struct flight *flight) {
    LIST_EACH (later, &flight->jobs, struct job, node)
        for (const struct use *write = later->uses; write < later->uses + later->use_count; write++)
            for (uint32_t i = 0; write->writes && i < job->use_count; i++)
                if (job->uses[i].resource == write->resource)
                    return true;
    return false;
}

/* Whether it is to run alone. A job that had the worker to itself gets one more chance in its lane.
 */
static bool is_suspect(const ust_device *device, const struct worker *worker, const struct job *job,
                       bool had_company) {
    bool is_last = job->attempts - job->acquittals + 1 >= device->options.max_attempts;
    return worker->loss >= LOSS_FAULT ||
           (worker->strikes &&
            (job->strikes + had_company >= MOST_STRIKES || (had_company && is_last)));
}

/* A job that may have run in part. */
static void judge_suspect(ust_device *device, const struct worker *worker, struct job *job,
                          bool guilty, bool had_company, uint64_t incident) {
    struct failure doom;
    bool reruns = job->idempotent && job->origin == JOB_OF_USER && !device->options.in_process;
    job->attempts++;
    uint32_t strikes = worker->blames_hook || worker->blames_thread ? 0 : worker->strikes;
    job->strikes += strikes;
    if (job->origin == JOB_OF_WARM_UP)
        warm_up_strike(device, job, guilty ? MOST_STRIKES : strikes);
    if (guilty || (strikes && job->strikes >= MOST_STRIKES && job == device->probe &&
                   !worker_is_in_hook(worker))) {
        struct failure failure = worker->failure;
        if (failure.status == UST_E_WORKER_LOST)
            failure_say(&failure, UST_E_FAULT, "it ends each worker that it runs in: %.400s",
                        worker->failure.cause);
        journal_verdict(device, job, "poison");
        job_end(device, job, UST_FAILED, &failure, ANY_STEP);
    } else if (!job->cancelled &&
               (!reruns || job->attempts - job->acquittals >= device->options.max_attempts ||
                (device->context == CONTEXT_SERVING && job_is_doomed(job, &doom)))) {
        job_abandon(device, job, &worker->failure);
    } else if (is_suspect(device, worker, job, had_company) && !job->cancelled &&
               device_takes_work(device) && device->probe != job) {
        job->incident = incident;
        suspects_add(device, job);
    } else {
        job_requeue(device, job);
    }
}

static const struct job *culprit_of(const struct worker *worker) {
    if (worker->loss != LOSS_FAULT || worker->strikes)
        return worker->loss == LOSS_DEADLINE ? worker->overdue : NULL;
    for (uint64_t left = worker->busy_lanes; left; left &= left - 1) {
        uint32_t lane = (uint32_t)__builtin_ctzll(left);
        const struct flight *flight = &worker->flights[lane];
        if (!worker->crashed)
            return worker->busy_lanes == (uint64_t)1 << lane && flight_running(flight) == 1
                       ? job_of(flight->jobs.first)
                       : NULL;
        LIST_EACH (job, &flight->jobs, struct job, node)
            if (worker_is_calling(worker, lane, job->wire->number))
                return job;
    }
    return NULL;
}

/* Whether more than one job may have been running. An operation is called before its turn. */
static bool has_company(const struct worker *worker) {
    uint32_t running = 0;
    for (uint32_t lane = 0; lane < LANES; lane++) {
        const struct flight *flight = &worker->flights[lane];
        uint32_t place = 0;
        LIST_EACH (job, &flight->jobs, struct job, node)
            running += place++ < flight_running(flight) ||
                       worker_is_calling(worker, lane, job->wire->number);
    }
    return running > 1;
}

void worker_judge(ust_device *device, struct worker *worker) {
    for (uint64_t left = worker->busy_lanes; left && worker->loss != LOSS_CORRUPT; left &= left - 1)
        if (!flight_collect(device, worker, (uint32_t)__builtin_ctzll(left)))
            worker->loss = LOSS_CORRUPT;
    journal_reaping(device, worker); /* not at the loss: the log would slow the failover */
    bool corrupt = worker->loss == LOSS_CORRUPT;
    if (corrupt)
        worker->strikes = CRASH_STRIKES;
    const struct job *culprit = culprit_of(worker);
    bool had_company = has_company(worker);
    if (worker->failure.blame == BLAME_UNSURE && culprit != device->probe && culprit &&
        culprit->origin == JOB_OF_USER)
        culprit = NULL;
    uint64_t incident = ++device->last_incident;
    for (uint64_t left = worker->busy_lanes; left; left &= left - 1) {
        uint32_t lane = (uint32_t)__builtin_ctzll(left);
        struct flight *flight = &worker->flights[lane];
        /* A thread cannot be killed, so what it has queued may yet run. */
        bool all_suspect = corrupt || device->options.in_process;
        for (uint32_t place = 0, running = flight_running(flight); flight->jobs.first; place++) {
            struct job *job = flight_remove(worker, lane, flight->jobs.first);
            job->head_since = flight->head_since;
            if (corrupt && input_may_have_changed(job, flight))
                job->idempotent = false;
            if (place < running || all_suspect || job == culprit ||
                (worker->strikes && worker_is_calling(worker, lane, job->wire->number)))
                judge_suspect(device, worker, job, job == culprit, had_company, incident);
            else
                job_requeue(device, job);
        }
    }
    if (!corrupt && (culprit || worker->blames_hook || worker->blames_thread))
        suspects_acquit(device, incident);
}
