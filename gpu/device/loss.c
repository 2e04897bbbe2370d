#include "gpu/device/loss.h"

#include <string.h>

#include "gpu/device/pause.h"
#include "gpu/device/replication.h"
#include "gpu/device/report.h"
#include "gpu/device/suspects.h"
#include "gpu/device/workers.h"

#define LONGEST_REPRIEVE UST_SECONDS(1)

/* Stops further claims, and takes back the unclaimed jobs. */
static void revoke_claims(struct device_actor *device, struct lanes *lanes, size_t index) {
    const struct lane *lane = &lanes->at[index];
    /* The counter first, so that it cannot pass the claims that we read. */
    lane_collect(device->streams->at[index], lanes, true);
    uint64_t claimed = atomic_fetch_or(&lanes->channel->lanes[index].claimed, CLAIM_REVOKED);
    if (claimed - lane->finished > lane->sent - lane->finished)
        lanes->corrupt = true;
    for (uint64_t unclaimed = lane->sent - claimed; unclaimed && !lanes->corrupt; unclaimed--)
        job_take_back(device, lane_remove(lanes, index, lane->jobs.last));
}

/* The two forms of a module have their own variables, so it changes as a whole, and only when those
 * start again anyway. */
static void guard_modules(struct job *job) {
    EACH_USE (use, job) {
        struct resource *kernel = use->resource;
        if (kernel->kind == RESOURCE_KERNEL && kernel->kernel.guardable &&
            kernel->parent->module.variables)
            kernel->parent->module.in_guarded_form = true;
    }
}

/* Returns whether it had claimed a job of a user's. */
static bool fence(struct device_actor *device, struct worker *worker) {
    bool had_job = false;
    if (worker->loss.kind == LOSS_CORRUPT)
        worker->lanes.corrupt = true;
    EACH_BIT (index, worker->lanes.busy) {
        revoke_claims(device, &worker->lanes, index);
        bool running = false;
        LIST_EACH (job, &worker->lanes.at[index].jobs, struct job, node) {
            running = !job->node.prev || (running && !job->wire->batch);
            job_move(job, JOB_FENCED);
            had_job |= job->origin == JOB_OF_USER;
            /* Now, so that the restore hook finds it so. */
            if (job->origin == JOB_OF_RESTORE || (!job->idempotent && running))
                job_distrust_output(device->resources, job);
            if (running && worker == device->active &&
                (worker->loss.kind >= LOSS_FAULT || worker->loss.strikes))
                guard_modules(job);
        }
    }
    if (worker->lanes.corrupt)
        worker->loss.kind = LOSS_CORRUPT;
    return had_job;
}

/* What a client has asked for is tried only so often, so it cannot keep the device rebuilding. A
 * restore hook could, since it asks anew in each generation. */
static bool was_making_request(const struct core *core, const struct worker *worker) {
    const struct resource *making = worker->follower.making;
    if (!making || making->state != RESOURCE_REQUESTED || !context_exists(core->context))
        return false;
    return core->context == CONTEXT_SERVING || !core->options.restore || making->replica.attempts;
}

static void lose_context(struct device_actor *device, struct worker *worker, bool had_job) {
    struct health *health = device->health;
    struct core *core = device->core;
    struct loss *loss = &worker->loss;
    loss->at = MAX(loss->at, health->info.ready_at);
    if (context_exists(core->context))
        memory_lose_context(device->resources);
    if (context_exists(core->context) && core->phase < DEVICE_CLOSING) {
        health->info.faults++;
        health->info.lost_at = loss->at;
    }
    if (core->phase < DEVICE_CLOSING) {
        health->info.cause = device->last_cause = loss->failure.status;
        health->info.driver_error = loss->failure.raw;
        memcpy(health->info.driver_name, loss->failure.name, sizeof health->info.driver_name);
    }
    health->forgiven = loss->kind != LOSS_HARDWARE &&
                       (worker->lanes.has_worked || was_making_request(core, worker) || had_job ||
                        loss->kind == LOSS_CANCEL || loss->blames_hook || loss->blames_thread);
    health->failure = loss->failure;
    /* The driver would end this process before it starts another, and even the signal takes time. A
     * faulted worker runs no kernel and its jobs are fenced, so it can wait for its successor. */
    if (context_exists(core->context) && loss->kind == LOSS_FAULT && !core->options.in_process &&
        !loss->crashed && !loss->strikes && !device->exclusive)
        loss->spared_until = clock_deadline(LONGEST_REPRIEVE);
    device->streams->active = NULL;
    core->context = CONTEXT_LOST;
}

static void back_off(struct device_actor *device) {
    enum { MOST_DOUBLINGS = 9 };
    uint32_t doublings = MIN(device->standby_failures, MOST_DOUBLINGS);
    device->refill_at = clock_now() + (device->standby_failures ? UST_MS(10) << doublings : 0);
    device->standby_failures++;
}

/* A kernel that goes astray is likeliest to hit what is near its own arguments. */
static void distrust_durable(struct device_actor *device, const struct worker *worker) {
    enum loss_kind kind = worker->loss.kind;
    if (!device->core->options.trust_durable || (kind != LOSS_FAULT && kind != LOSS_DEADLINE)) {
        memory_distrust_writable(device->resources);
        return;
    }
    EACH_BIT (index, worker->lanes.busy)
        LIST_EACH (job, &worker->lanes.at[index].jobs, struct job, node)
            EACH_USE (use, job)
                if (use->resource->kind == RESOURCE_DURABLE && !use->resource->sealed)
                    buffer_distrust(device->resources, use->resource);
}

/* What it means for memory and for the context, as one change of health. */
static void announce(struct device_actor *device, struct worker *worker, bool had_job) {
    struct loss *loss = &worker->loss;
    health_lock(device->health);
    if (loss->kind >= LOSS_HARDWARE && worker->lanes.busy)
        distrust_durable(device, worker);
    if (loss->failure.blame == BLAME_MEMORY)
        memory_spoil_slabs(device->resources);
    if (worker == device->active) {
        enum context_phase phase = device->core->context;
        device->active = NULL;
        device->context->offered = NULL;
        if ((loss->was_active = phase != CONTEXT_ABSENT && phase != CONTEXT_LOST))
            lose_context(device, worker, had_job);
    }
    workers_publish_info(device);
    pthread_mutex_unlock(&device->health->lock); /* publishing posts, so that comes later */
}

void worker_lose(struct device_actor *device, struct worker *worker) {
    struct streams *streams = device->streams;
    struct loss *loss = &worker->loss;
    struct resource *making = worker->follower.making;
    bool was_ready = worker->state == WORKER_READY;
    if (loss->strikes && !loss->blames_thread && making && worker_is_in_hook(worker))
        loss->blames_hook |= (making->replica.strikes += loss->strikes) >= MOST_STRIKES;

    const struct worker *successor = worker == device->active ? workers_best_standby(device) : NULL;
    /* It wakes while the actors restart, and their thread while the jobs are fenced. */
    if (successor && successor->state == WORKER_READY) {
        core_poll_until(device->core, clock_deadline(FIRST_LOOK));
        stream_wake(streams_internal(streams));
        successor->lanes.channel->alert_until = clock_deadline(ALERT_TIME);
        channel_ring(successor->lanes.channel);
    }
    streams_stop(streams);
    worker_move(worker, WORKER_LOST);
    announce(device, worker, fence(device, worker));
    loss->killed_at = clock_now();
    report_loss(device, worker);
    const struct job *isolated = streams->isolated;
    if (isolated && &isolated->node == worker->lanes.at[INTERNAL_LANE].jobs.first &&
        (loss->kind == LOSS_FAULT || loss->overdue))
        suspects_clear(device, isolated->incident);
    if (loss->was_active)
        stream_want_alone(streams_internal(streams), 0);
    workers_publish_gates(device);
    pause_publish(device);
    streams_resume(streams);

    if (!loss->was_active && !was_ready)
        back_off(device);
    replication_forget(device, worker);
    workers_choose_active(device);
    if (!loss->spared_until)
        worker_kill(worker);
}
