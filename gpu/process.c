/* A worker's process or thread: starting it, hearing from it, killing it and reaping it. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/random.h"
#include "base/thread.h"
#include "gpu/ipc/descriptor.h"
#include "gpu/job.h"
#include "gpu/worker/server.h"

#define THREAD_PATIENCE UST_SECONDS(2) /* for a lost worker thread; then it is left behind */

enum { PACKETS_AT_ONCE = 64 };

struct worker_thread {
    pthread_t thread;
};

/* What starting makes, while the lock is not held. */
struct launch {
    struct greeting greeting;
    int socket, channel_fd, pidfd;
    pid_t pid;
    struct channel *channel;
    struct worker_thread *thread;
};

static void *run_worker_thread(void *argument) {
    struct channel *channel = argument;
    int socket = channel->thread_socket;
    server_run(socket, channel, &cuda_backend, &host_backend);
    close(socket);
    return NULL;
}

static int start_thread(ust_device *device, struct launch *launch, int *socket) {
    if (!(launch->thread = heap_zalloc(&device->system->heap, sizeof *launch->thread)))
        return ENOMEM;
    launch->channel->thread_socket = *socket;
    if (thread_start(&launch->thread->thread, "ust-worker", 0, run_worker_thread,
                     launch->channel)) {
        heap_free(&device->system->heap, launch->thread);
        launch->thread = NULL;
        return EAGAIN;
    }
    *socket = -1;
    return 0;
}

static int start_process(const ust_device *device, struct launch *launch, int socket) {
    int error = worker_spawn(device, (const int[]){-1, -1, -1, socket},
                             (char *[]){device->worker_path, NULL}, &launch->pid);
    if (!error) /* without one, the socket's end and the ticks tell us */
        launch->pidfd = (int)syscall(SYS_pidfd_open, launch->pid, 0);
    return error;
}

static int launch_worker(ust_device *device, struct launch *launch) {
    int sockets[2];
    if ((launch->channel_fd = memfd_of_size("understudy-channel", sizeof *launch->channel)) < 0 ||
        !(launch->channel = memfd_map(launch->channel_fd, sizeof *launch->channel)) ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets))
        return errno;
    launch->socket = sockets[0];
    for (size_t i = 0; i < LANES; i++) {
        atomic_store(&launch->channel->counters[i].finished, launch->greeting.origin);
        atomic_store(&launch->channel->lanes[i].claimed, launch->greeting.origin);
        atomic_store(&launch->channel->lanes[i].reported, launch->greeting.origin);
    }
    bool in_process = device->options.in_process;
    int error = 0;
    if (packet_send(sockets[0], &launch->greeting, sizeof launch->greeting,
                    in_process ? -1 : launch->channel_fd, MSG_DONTWAIT) < 0)
        error = errno;
    else
        error = in_process ? start_thread(device, launch, &sockets[1])
                           : start_process(device, launch, sockets[1]);
    fd_close(&sockets[1]);
    return error;
}

void worker_start(ust_device *device, struct worker *worker) {
    ust_system *system = device->system;
    struct launch launch = {
        .greeting = {.version = PROTOCOL_VERSION,
                     .backend = device->arena ? device->info.backend : device->options.backend,
                     .ordinal = device->options.ordinal,
                     .parent = getpid(),
                     .arena = device->arena,
                     .arena_size = device->resources.arena.size,
                     .origin = random_identity(worker) >> 2 | 1,
                     .spin = device->options.spin,
                     .poll_interval = device->options.poll_interval,
                     .notify = device->options.notify,
                     .asks_first = worker != device->active},
        .socket = -1,
        .channel_fd = -1,
        .pidfd = -1};
    device_unlock(device);
    int error = launch_worker(device, &launch);
    fd_close(&launch.channel_fd);
    device_lock(device);

    worker->pid = launch.pid;
    worker->pidfd = launch.pidfd;
    worker->socket = launch.socket;
    worker->thread = launch.thread;
    worker->channel = launch.channel;
    worker->origin = launch.greeting.origin;
    worker->asked_at = clock_now();
    for (size_t i = 0; i < LANES; i++)
        worker->flights[i].sent = worker->flights[i].finished = worker->origin;
    device->info.workers_started += !error;
    if (worker->state == WORKER_WANTED)
        worker->state = WORKER_GREETED;
    else
        worker_kill(worker);

    struct failure failure = {0};
    ust_status status = UST_OK;
    uint64_t tag = (uint64_t)(worker - device->workers);
    if (error == ENOMEM)
        failure_say(&failure, UST_E_NO_MEMORY, "cannot start a worker: out of memory");
    else if (error)
        worker_blame_program(device, &failure, "does not start", strerrordesc_np(error));
    else if ((status =
                  ust_watch_fd(system, worker->socket, UST_FD_READ, tag, &worker->socket_watch)) ||
             (worker->pidfd >= 0 && (status = ust_watch_fd(system, worker->pidfd, UST_FD_READ, tag,
                                                           &worker->exit_watch))))
        failure_say(&failure, status, "cannot watch the worker: %s", ust_explain(status));
    if (failure.status)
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
        struct failure failure;
        worker_blame_release(device, &failure);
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
        ssize_t size = packet_receive(worker->socket, &response, sizeof response, &fd,
                                      MSG_DONTWAIT | MSG_TRUNC);
        if (size < 0 && errno == EAGAIN)
            return;
        on_packet(device, worker, &response, size, fd);
    }
}

void worker_kill(struct worker *worker) {
    worker->killed_at = clock_now();
    if (worker->thread) {
        atomic_store(&worker->channel->dismissed, 1);
        channel_ring(worker->channel);
    } else if (worker->pidfd >= 0) {
        syscall(SYS_pidfd_send_signal, worker->pidfd, SIGKILL, NULL, 0);
    } else if (worker->pid && !worker_has_exited(worker)) {
        kill(worker->pid, SIGKILL);
    }
}

/* Returns the state's code, 0 for none, and -1 if the process is no child of ours any more: the
 * program may ignore SIGCHLD, or wait for any child. */
static int wait_for(const struct worker *worker, int options) {
    siginfo_t info = {0};
    int failed =
        worker->pidfd >= 0 ? waitid(P_PIDFD, (id_t)worker->pidfd, &info, options | WNOHANG) : -1;
    if (failed && (worker->pidfd < 0 || errno == EINVAL))
        failed = waitid(P_PID, (id_t)worker->pid, &info, options | WNOHANG);
    return failed ? -1 : info.si_code;
}

bool worker_is_stopped(const struct worker *worker) {
    return worker->pid && wait_for(worker, WSTOPPED | WNOWAIT) == CLD_STOPPED;
}

bool worker_has_exited(const struct worker *worker) {
    return worker->pid && wait_for(worker, WEXITED | WNOWAIT) != 0;
}

/* A thread whose kernel hangs cannot be ended. It keeps its channel, and nothing else of ours. */
static bool thread_has_ended(ust_device *device, struct worker *worker) {
    if (pthread_tryjoin_np(worker->thread->thread, NULL) != 0) {
        if (clock_now() - worker->killed_at < THREAD_PATIENCE ||
            (worker->loss == LOSS_DEATH && !worker->busy_lanes))
            return false;
        ust_log(device->system, UST_LOG_ERROR, "a worker thread is stuck, and is left behind");
        pthread_detach(worker->thread->thread);
        worker_judge(device, worker);
        worker->channel = NULL;
    }
    heap_free(&device->system->heap, worker->thread);
    worker->thread = NULL;
    return true;
}

static void unwatch(const ust_device *device, ust_ticket *watch) {
    if (watch->system)
        ust_cancel(device->system, *watch);
    *watch = (ust_ticket){0};
}

void worker_try_reap(ust_device *device, struct worker *worker) {
    unwatch(device, &worker->socket_watch);
    if (worker->thread ? !thread_has_ended(device, worker)
                       : worker->pid && !wait_for(worker, WEXITED))
        return;
    worker_judge(device, worker);
    unwatch(device, &worker->exit_watch);
    fd_close(&worker->pidfd);
    fd_close(&worker->socket);
    struct channel *channel = worker->channel;
    worker->state = WORKER_UNUSED;
    worker->channel = NULL;
    worker->pid = 0;
    if (device->exclusive) /* its successor has waited for this */
        device_nudge(device, &device->device_nudge);
    device_advance(device);
    device_unlock(device);
    if (channel)
        munmap(channel, sizeof *channel);
    device_lock(device);
}
