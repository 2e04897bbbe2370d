#include "gpu/device/worker_life.h"

#include <signal.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/random.h"
#include "gpu/device/deadline.h"
#include "gpu/device/loss.h"
#include "gpu/device/pause.h"
#include "gpu/device/replication.h"
#include "gpu/device/verdict.h"
#include "gpu/device/workers.h"

#define FIRST_ANSWERS UST_MS(1) /* of a new context, which its predecessor's kill waits for */
#define REAP_TICK UST_MS(2)     /* where no packet will say when */
#define THREAD_PATIENCE UST_SECONDS(2) /* for a lost worker thread; then it is left behind */

enum { PACKETS_AT_ONCE = 64 };

static void start(struct device_actor *device, struct worker *worker) {
    const ust_device_options *options = &device->core->options;
    struct greeting greeting = {.backend = device->arena ? device->backend : options->backend,
                                .ordinal = options->ordinal,
                                .arena = device->arena,
                                .arena_size = device->arena_size,
                                .origin = random_identity(worker) >> 2 | 1,
                                .spin = options->spin,
                                .poll_interval = options->poll_interval,
                                .notify = options->notify,
                                .asks_first = worker != device->active};
    struct failure failure = {0};
    ust_status status = device->news_watch.system
                            ? UST_OK
                            : ust_watch_fd(device->core->system, device->processes.news,
                                           UST_FD_READ, 0, &device->news_watch);
    if (status)
        failure_say(&failure, status, "cannot watch the worker: %s", ust_explain(status));
    else
        failure.status =
            process_start(&device->processes, greeting, &worker->process, failure.cause);
    if (failure.status) {
        if (failure.status != UST_E_FULL) /* with which it stays wanted */
            worker_condemn(device, worker, LOSS_DEATH, &failure);
        return;
    }
    worker->lanes.channel = worker->process->channel;
    worker->lanes.origin = greeting.origin;
    for (size_t i = 0; i < LANES; i++)
        worker->lanes.at[i].finished = worker->lanes.at[i].sent = greeting.origin;
    worker->follower.asked_at = clock_now();
    device->started++;
    worker_move(worker, WORKER_GREETED);
}

/* ---- Its socket ---- */

static void learn_device(struct device_actor *device, const struct response *response) {
    struct core *core = device->core;
    ust_device_info *info = &device->health->info;
    device->backend = (ust_backend)response->backend;
    device->arena = response->arena;
    device->arena_size = response->arena_size;
    space_open(&device->resources->arena, &device->resources->arena_gaps, response->arena_size);
    core->memory = response->facts.memory;
    health_lock(device->health);
    info->backend = device->backend;
    info->memory = response->facts.memory;
    info->ordinal = info->backend == UST_BACKEND_CUDA ? core->options.ordinal : 0;
    info->cards = response->facts.cards;
    info->major = response->facts.major;
    info->minor = response->facts.minor;
    text_from_worker(info->name, sizeof info->name, response->facts.name,
                     sizeof response->facts.name);
    if ((device->exclusive = response->facts.exclusive))
        device->standbys = 0;
    if (device->exclusive ||
        (core->options.backend == UST_BACKEND_AUTO && info->backend == UST_BACKEND_HOST))
        snprintf(device->health->warning, CAUSE_SIZE, "%s%.400s",
                 device->exclusive ? "" : "using the host backend: ", response->detail);
    health_unlock(device->health);
}

static void on_first_response(struct device_actor *device, struct worker *worker,
                              const struct response *response) {
    struct failure failure;
    if (response->error.status) {
        failure_from_worker(&failure, &response->error, response->detail, sizeof response->detail);
        worker_condemn(device, worker, LOSS_DEATH, &failure);
    } else if (!response->arena || response->arena_size >> 48 ||
               (response->backend != UST_BACKEND_HOST && response->backend != UST_BACKEND_CUDA)) {
        worker_condemn_corrupt(device, worker);
    } else {
        worker_move(worker, WORKER_LOADING);
        if (!device->arena)
            learn_device(device, response);
    }
}

static void on_packet(struct device_actor *device, struct worker *worker,
                      const struct response *response, ssize_t size, int fd) {
    bool whole = size == sizeof *response && response->version == PROTOCOL_VERSION;
    if (whole && worker->state != WORKER_GREETED) {
        replication_on_response(device, worker, response, fd);
        return;
    }
    fd_close(&fd);
    if (whole) {
        on_first_response(device, worker, response);
    } else if (size > 1 && worker->state == WORKER_GREETED) {
        struct failure failure = {0};
        failure.status =
            program_is_of_another_release(&device->processes.spawner.program, failure.cause);
        worker_condemn(device, worker, LOSS_DEATH, &failure);
    } else if (size > 1) {
        worker_condemn_corrupt(device, worker);
    } else if (worker_check(device, worker) && size < 1) {
        worker_condemn_for(device, worker, "its process has died");
    } else if (worker_is_live(worker) && worker->state == WORKER_GREETED) {
        pause_begin(device, worker);
    } else if (worker_is_live(worker)) { /* it has cleared `parent_asleep` */
        worker_collect(device, worker, UINT64_MAX);
        if (worker == device->active)
            stream_wake(streams_internal(device->streams));
    }
}

void worker_read_socket(struct device_actor *device, struct worker *worker) {
    for (int i = 0; i < PACKETS_AT_ONCE && worker_is_live(worker) && worker->process; i++) {
        struct response response;
        int fd = -1;
        ssize_t size = process_receive(worker->process, &response, &fd);
        if (size < 0)
            return;
        on_packet(device, worker, &response, size, fd);
    }
}

/* ---- Its end ---- */

/* If the successor is lost too, that may be for want of the memory that this one holds. */
static void kill_when_due(struct device_actor *device, struct worker *worker) {
    const struct core *core = device->core;
    ust_duration due = worker->loss.spared_until;
    if (context_exists(core->context))
        due = MIN(due, core->alert_until - ALERT_TIME + FIRST_ANSWERS);
    if (core_takes_work(core) && device->last_cause == UST_E_FAULT && clock_now() < due)
        device_alarm_by(device, due);
    else
        worker_kill(worker);
}

/* The loss is noticed before this is known. SIGKILL says nothing, since it may be ours. */
static void log_ending(ust_system *system, const struct process *process) {
    struct ending ending = process_ending(process);
    if (process->pid && ending.signal != SIGKILL)
        system_log_later(system, UST_LOG_WARNING, "worker %d has ended with %s %d", process->pid,
                         ending.signal ? "signal" : "exit code",
                         ending.signal ? ending.signal : ending.code);
}

/* A thread whose kernel hangs cannot be ended. */
static bool has_ended(struct device_actor *device, struct worker *worker) {
    if (!worker->process)
        return true;
    if (process_has_ended(worker->process)) {
        log_ending(device->core->system, worker->process);
        return true;
    }
    if (worker->process->pid)
        return false;
    device_alarm_by(device, clock_now() + REAP_TICK);
    if (clock_now() - worker->loss.killed_at < THREAD_PATIENCE ||
        (worker->loss.kind == LOSS_DEATH && !worker->lanes.busy))
        return false;
    system_log_later(device->core->system, UST_LOG_ERROR,
                     "a worker thread is stuck, and is left behind");
    return true;
}

static void release(struct device_actor *device, struct worker *worker) {
    if (device->context->polled == &worker->lanes) {
        device_alarm_by(device, clock_now() + BUSY_TICK);
        if (worker->process)
            process_has_ended(worker->process); /* or its packets would keep the watch firing */
        return;
    }
    if (worker->process)
        process_release(worker->process);
    worker_move(worker, WORKER_UNUSED);
    device->again = true; /* its successor may have waited for this */
}

void worker_advance(struct device_actor *device, struct worker *worker, bool checks_time) {
    if (worker->state == WORKER_WANTED && worker_is_live(worker) &&
        !(device->exclusive && workers_have_lost(device)))
        start(device, worker);
    if (worker_is_up(worker) && worker->lanes.busy & 1 << INTERNAL_LANE) {
        worker->lanes.channel->parent_asleep = 1; /* nobody polls a standby */
        worker_collect(device, worker, 1 << INTERNAL_LANE);
    }
    if (worker_check(device, worker) && worker->process && checks_time)
        worker_check_time(device, worker);
    if (worker->state != WORKER_UNUSED && worker->state < WORKER_LOST && !worker_is_live(worker))
        worker_lose(device, worker);
    if (worker->state == WORKER_LOST && worker->loss.spared_until)
        kill_when_due(device, worker);
    if (worker->state == WORKER_LOST && has_ended(device, worker))
        worker_judge(device, worker);
    if (worker->state == WORKER_REAPED)
        release(device, worker);
}
