#include "gpu/device/workers.h"

#include <stdio.h>
#include <string.h>

#include "base/assert.h"

#define LONGEST_TEARDOWN UST_MS(200) /* that a standby waits for */

void worker_move(struct worker *worker, enum worker_state to) {
    INVARIANT(to == (worker->state + 1) % (WORKER_REAPED + 1) ||
              (to == WORKER_LOST && worker->state != WORKER_UNUSED && worker->state < to));
    INVARIANT(to != WORKER_REAPED || !worker->lanes.busy);
    worker->state = to;
}

/* ---- Finding that one is lost ---- */

struct loss *worker_condemn(struct device_actor *device, struct worker *worker, enum loss_kind kind,
                            const struct failure *failure) {
    INVARIANT(failure->status);
    if (!worker_is_live(worker))
        return NULL;
    worker->loss = (struct loss){.kind = kind, .failure = *failure, .at = clock_now()};
    device->again = true;
    return &worker->loss;
}

struct loss *worker_condemn_for(struct device_actor *device, struct worker *worker,
                                const char *reason) {
    struct failure failure;
    failure_say(&failure, UST_E_WORKER_LOST, "the worker was lost: %s", reason);
    struct loss *loss = worker_condemn(device, worker, LOSS_DEATH, &failure);
    if (loss)
        loss->strikes = DEATH_STRIKES;
    return loss;
}

void worker_condemn_corrupt(struct device_actor *device, struct worker *worker) {
    struct failure failure;
    failure_say(&failure, UST_E_WORKER_LOST, "the worker was lost: its shared memory is corrupt");
    worker_condemn(device, worker, LOSS_CORRUPT, &failure);
}

/* A thread's label has its module's slot, and some bits of that slot's generation. */
static void blame_thread(struct device_actor *device, struct worker *worker, uint32_t label) {
    worker->loss.strikes = CRASH_STRIKES;
    worker->loss.blames_thread = label;
    LIST_EACH (module, &device->log, struct resource, replica.logged) {
        if (module->kind != RESOURCE_MODULE || module->replica.dropped ||
            module_label(module) != label)
            continue;
        if (module->state == RESOURCE_MADE && module->module.users & worker->lanes.bit)
            worker->loss.blames_thread = false;
        else
            worker->loss.module = module->id;
    }
}

static bool is_in_operation(const struct worker *worker) {
    for (size_t i = 0; i < LANES; i++)
        if (!worker_is_calling(worker, i, 0))
            return true;
    return false;
}

static void condemn_for_fault(struct device_actor *device, struct worker *worker) {
    const volatile struct channel *channel = worker->lanes.channel;
    struct wire_error error;
    struct failure failure;
    memcpy(&error, &worker->lanes.channel->fault, sizeof error);
    failure_from_worker(&failure, &error, "", 0);
    uint32_t crashed = channel->crashed;
    if (crashed)
        snprintf(failure.cause, sizeof failure.cause, "%s crashed (%s)",
                 crashed != CRASHED_STRAY ? "native code" : "a thread that a module started",
                 failure.name);
    enum loss_kind kind = failure.status == UST_E_FAULT ? LOSS_FAULT : LOSS_DEATH;
    if (failure.blame >= BLAME_DEVICE) {
        kind = LOSS_HARDWARE;
        snprintf(failure.cause, sizeof failure.cause, "the device had an error of its own (%s)%s",
                 failure.name,
                 failure.blame == BLAME_MEMORY ? ": durable and sealed buffers must be made anew"
                                               : "");
    }
    if (kind != LOSS_FAULT) /* any other error is the worker's own trouble */
        failure.status = UST_E_WORKER_LOST;
    struct loss *loss = worker_condemn(device, worker, kind, &failure);
    ust_duration seen = channel->faulted_at;
    loss->at = MIN(seen, loss->at);
    loss->crashed = crashed == CRASHED_OWN || crashed == CRASHED_BLOCKING;
    loss->crashed_lanes =
        crashed == CRASHED_BLOCKING ? (uint64_t)1 << channel->label % LANES : UINT64_MAX;
    loss->blames_hook = crashed == CRASHED_OWN && worker_is_in_hook(worker);
    if (loss->crashed && !loss->blames_hook &&
        !is_in_operation(worker)) /* a job may have spoiled it */
        loss->strikes = CRASH_STRIKES;
    if (crashed == CRASHED_STRAY)
        blame_thread(device, worker, channel->label);
}

bool worker_check(struct device_actor *device, struct worker *worker) {
    const struct lanes *lanes = &worker->lanes;
    if (!worker_is_live(worker) || !lanes->channel || !lanes_show_trouble(lanes))
        return worker_is_live(worker);
    uint64_t faulted = lanes->channel->faulted;
    if (faulted == lanes->origin && !lanes->corrupt)
        condemn_for_fault(device, worker);
    else if (faulted || lanes->corrupt)
        worker_condemn_corrupt(device, worker);
    else
        worker_condemn_for(device, worker, "its process has died");
    return false;
}

void worker_kill(struct worker *worker) {
    worker->loss.spared_until = 0;
    worker->loss.killed_at = clock_now();
    if (worker->process)
        process_kill(worker->process);
}

/* ---- Which there are to be ---- */

/* NULL while every place is taken. */
static struct worker *want(struct device_actor *device) {
    for (size_t i = 0; i < MAX_WORKERS; i++) {
        struct worker *worker = &device->workers[i];
        if (worker->state == WORKER_UNUSED) {
            memset(worker, 0, sizeof *worker);
            worker->lanes.bit = 1U << i;
            worker_move(worker, WORKER_WANTED);
            device->places_used = MAX(device->places_used, i + 1);
            device->again = true;
            return worker;
        }
    }
    return NULL;
}

static bool is_standby(const struct device_actor *device, const struct worker *worker) {
    return worker != device->active && worker_is_live(worker);
}

struct worker *workers_best_standby(struct device_actor *device) {
    struct worker *best = NULL;
    EACH_WORKER (worker, device)
        if (is_standby(device, worker) && (!best || worker->state > best->state ||
                                           (worker->state == best->state && best->lanes.busy)))
            best = worker;
    return best;
}

bool workers_have_lost(struct device_actor *device) {
    EACH_WORKER (worker, device)
        if (worker->state == WORKER_LOST)
            return true;
    return false;
}

static struct worker *sound_standby(struct device_actor *device) {
    for (struct worker *best; (best = workers_best_standby(device));) {
        if (best->process && process_is_stopped(best->process))
            worker_condemn_for(device, best, "its process was stopped by a signal");
        else if (worker_check(device, best))
            return best;
    }
    return NULL;
}

/* A ready standby is offered while the ContextActor restarts. A new worker waits for that, and so
 * for the supervisor's backoff. */
void workers_choose_active(struct device_actor *device) {
    struct core *core = device->core;
    if (!device->active && core_takes_work(core)) {
        struct worker *best = sound_standby(device);
        if (best && best->state == WORKER_READY)
            device->active = best;
        else if (core->context == CONTEXT_STARTING)
            device->active = best ? best : want(device);
    }
    struct worker *active = device->active;
    if (!active || active->state != WORKER_READY || active->offered || !worker_is_live(active))
        return;
    active->offered = true;
    health_lock(device->health);
    workers_publish_info(device);
    device->context->offered = &active->lanes;
    health_unlock(device->health);
    device_alarm_by(device, clock_deadline(FIRST_LOOK));
    stream_wake(streams_internal(device->streams));
}

/* Not while the active worker starts: two contexts at once take longer than one. And the driver
 * makes no context while it ends another, so jobs would pause for both. */
void workers_refill(struct device_actor *device) {
    const struct core *core = device->core;
    if (core->context != CONTEXT_SERVING || !core_takes_work(core) ||
        (core->phase == DEVICE_DRAINING && !(core->gates & GATE_SUSPECTS)))
        return;
    int32_t standbys = 0;
    ust_duration time = device->refill_at;
    EACH_WORKER (worker, device) {
        const struct loss *loss = &worker->loss;
        standbys += is_standby(device, worker);
        if (worker->state == WORKER_LOST)
            time = MAX(time, MAX(loss->spared_until, loss->killed_at) + LONGEST_TEARDOWN);
    }
    if (standbys >= device->standbys)
        return;
    if (clock_now() >= time)
        want(device);
    else
        device_alarm_by(device, time);
}

/* ---- What others are told ---- */

/* The gate of the suspects stays shut until the last one's completion has been posted. */
void workers_publish_gates(struct device_actor *device) {
    struct streams *streams = device->streams;
    const struct stream *internal = streams_internal(streams);
    unsigned before = device->core->gates;
    unsigned gates = device->core->phase == DEVICE_DRAINING ? GATE_WATCHING : 0;
    if (streams->isolated || !list_empty(&streams->suspects) ||
        (before & GATE_SUSPECTS && (internal->finishing || !list_empty(&internal->ended))))
        gates |= GATE_SUSPECTS | GATE_WATCHING;
    EACH_WORKER (worker, device) {
        if (worker->state == WORKER_LOST)
            gates |= worker->lanes.busy ? GATE_UNREAPED | GATE_FENCING : GATE_UNREAPED;
        if (worker->state == WORKER_GREETED && worker->awaits_drain)
            gates |= GATE_WATCHING;
    }
    if (gates == before)
        return;
    device->core->gates = gates;
    device->again = true;
    if (before & ~gates & ~(unsigned)GATE_WATCHING)
        streams->holds_changed = true;
}

bool worker_is_in_step(const struct device_actor *device, const struct worker *worker) {
    const struct resource *next = worker_next_in_log(device, worker);
    return !worker->follower.making && (!next || next->state == RESOURCE_REQUESTED);
}

void workers_publish_info(struct device_actor *device) {
    ust_device_info *info = &device->health->info;
    size_t standbys = 0;
    info->worker_pid = 0;
    info->standbys_ready = 0;
    info->workers_started = device->started;
    memset(info->standby_pids, 0, sizeof info->standby_pids);
    EACH_WORKER (worker, device) {
        pid_t pid = worker_is_live(worker) && worker->process ? worker->process->pid : 0;
        if (worker == device->active) {
            info->worker_pid = pid;
        } else if (pid && standbys < UST_MAX_STANDBYS) {
            info->standby_pids[standbys++] = pid;
            info->standbys_ready +=
                worker->follower.primed && !worker->lanes.busy && worker_is_in_step(device, worker);
        }
    }
}
