/* A device's side of its workers' processes: see ipc/process.h. */
#include <signal.h>

#include "base/fd.h"
#include "base/random.h"
#include "gpu/job.h"

#define THREAD_PATIENCE UST_SECONDS(2) /* for a lost worker thread; then it is left behind */

enum { PACKETS_AT_ONCE = 64 };

static void adopt(ust_device *device, struct worker *worker, struct process *process,
                  uint64_t origin) {
    worker->process = process;
    worker->pid = process->pid;
    worker->socket = process->socket;
    worker->thread = !process->pid;
    worker->channel = process->channel;
    worker->origin = origin;
    worker->asked_at = clock_now();
    for (size_t i = 0; i < LANES; i++)
        worker->flights[i].sent = worker->flights[i].finished = origin;
    device->info.workers_started++;
    if (worker->state == WORKER_WANTED)
        worker->state = WORKER_GREETED;
    else
        worker_kill(worker);
}

void worker_start(ust_device *device, struct worker *worker) {
    struct greeting greeting = {.backend =
                                    device->arena ? device->info.backend : device->options.backend,
                                .ordinal = device->options.ordinal,
                                .arena = device->arena,
                                .arena_size = device->resources.arena.size,
                                .origin = random_identity(worker) >> 2 | 1,
                                .spin = device->options.spin,
                                .poll_interval = device->options.poll_interval,
                                .notify = device->options.notify,
                                .asks_first = worker != device->active};
    struct process *process = NULL;
    struct failure failure = {0};
    ust_status status = device->news_watch.system
                            ? UST_OK
                            : ust_watch_fd(device->system, device->processes.news, UST_FD_READ, 0,
                                           &device->news_watch);
    device_unlock(device);
    if (status)
        failure_say(&failure, status, "cannot watch the worker: %s", ust_explain(status));
    else
        failure.status = process_start(&device->processes, greeting, &process, failure.cause);
    device_lock(device);
    if (process)
        adopt(device, worker, process, greeting.origin);
    else if (failure.status != UST_E_FULL) /* with which it stays wanted */
        worker_lose(device, worker, LOSS_DEATH, &failure, clock_now());
}

static void on_first_response(ust_device *device, struct worker *worker,
                              const struct response *response) {
    struct failure failure;
    if (response->error.status) {
        failure_from_worker(&failure, &response->error, response->detail, sizeof response->detail);
        worker_lose(device, worker, LOSS_DEATH, &failure, clock_now());
        return;
    }
    if (!response->arena ||
        (response->backend != UST_BACKEND_HOST && response->backend != UST_BACKEND_CUDA)) {
        worker_lose_corrupt(device, worker);
        return;
    }
    worker->state = WORKER_LOADING;
    if (device->arena)
        return;
    ust_device_info *info = &device->info;
    device->arena = response->arena;
    device->resources.arena.size = response->arena_size;
    info->backend = (ust_backend)response->backend;
    info->memory = response->facts.memory;
    info->ordinal = info->backend == UST_BACKEND_CUDA ? device->options.ordinal : 0;
    info->cards = response->facts.cards;
    info->major = response->facts.major;
    info->minor = response->facts.minor;
    text_from_worker(info->name, sizeof info->name, response->facts.name,
                     sizeof response->facts.name);
    if ((device->exclusive = response->facts.exclusive)) {
        device->options.standbys = 0;
        ust_log(device->system, UST_LOG_WARNING, "%.*s", CAUSE_SIZE, response->detail);
    }
    if (device->options.backend == UST_BACKEND_AUTO && info->backend == UST_BACKEND_HOST)
        ust_log(device->system, UST_LOG_WARNING, "using the host backend: %.*s", CAUSE_SIZE,
                response->detail);
}

static void on_packet(ust_device *device, struct worker *worker, const struct response *response,
                      ssize_t size, int fd) {
    bool whole = size == sizeof *response && response->version == PROTOCOL_VERSION;
    if (whole && worker->state != WORKER_GREETED) {
        plan_on_response(device, worker, response, fd);
        return;
    }
    fd_close(&fd);
    if (whole) {
        on_first_response(device, worker, response);
    } else if (size > 1 && worker->state == WORKER_GREETED) {
        struct failure failure = {0};
        failure.status =
            program_is_of_another_release(&device->processes.spawner.program, failure.cause);
        worker_lose(device, worker, LOSS_DEATH, &failure, clock_now());
    } else if (size > 1) {
        worker_lose_corrupt(device, worker);
    } else if (worker_check(device, worker) && size < 1) {
        worker_lose_to(device, worker, "its process has died");
    } else if (worker->state == WORKER_GREETED) {
        pause_begin(device, worker);
    } else if (worker_is_flying(worker)) {
        /* The worker has cleared `parent_asleep`, perhaps for a job that was already collected. */
        device_nudge(device, &device->context_nudge);
    }
}

void worker_read_socket(ust_device *device, struct worker *worker) {
    for (int i = 0; i < PACKETS_AT_ONCE && worker_is_live(worker) && worker->socket >= 0; i++) {
        struct response response;
        int fd = -1;
        ssize_t size = process_receive(worker->process, &response, &fd);
        if (size < 0)
            return;
        on_packet(device, worker, &response, size, fd);
    }
}

void worker_kill(struct worker *worker) {
    worker->killed_at = clock_now();
    if (worker->process)
        process_kill(worker->process);
}

bool worker_is_stopped(const struct worker *worker) {
    return worker->process && process_is_stopped(worker->process);
}

/* A thread whose kernel hangs cannot be ended. */
static bool is_left_behind(const ust_device *device, const struct worker *worker) {
    if (!worker->thread || clock_now() - worker->killed_at < THREAD_PATIENCE ||
        (worker->loss == LOSS_DEATH && !worker->busy_lanes))
        return false;
    ust_log(device->system, UST_LOG_ERROR, "a worker thread is stuck, and is left behind");
    return true;
}

/* The loss is noticed before this is known. SIGKILL says nothing, since it may be ours. */
static void log_ending(const ust_device *device, const struct process *process) {
    struct ending ending = process_ending(process);
    if (ending.signal != SIGKILL)
        ust_log(device->system, UST_LOG_WARNING, "worker %d has ended with %s %d", process->pid,
                ending.signal ? "signal" : "exit code",
                ending.signal ? ending.signal : ending.code);
}

void worker_try_reap(ust_device *device, struct worker *worker) {
    struct process *process = worker->process;
    if (process && !process_has_ended(process) && !is_left_behind(device, worker))
        return;
    if (process && process->pid)
        log_ending(device, process);
    worker_judge(device, worker);
    worker->state = WORKER_UNUSED;
    worker->process = NULL;
    worker->channel = NULL;
    worker->socket = -1;
    worker->pid = 0;
    device_nudge(device, &device->device_nudge); /* its successor may have waited for this */
    device_advance(device);
    device_unlock(device);
    if (process)
        process_release(process);
    device_lock(device);
}
