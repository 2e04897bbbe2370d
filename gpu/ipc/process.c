/* Places, and the workers in them. */
#include "gpu/ipc/process.h"

#include <errno.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/descriptor.h"
#include "base/fd.h"
#include "base/thread.h"

enum {
    DYING_WORKERS = 2, /* that have places beside the active worker and the standbys */
    EMPTY_PACKETS = 8  /* in a row are the socket's end: the spawner sends two for a worker */
};

/* Returns its size, 0 at the socket's end, and -1 if there is none yet. */
static ssize_t next_packet(int socket, struct response *response, int *fd) {
    for (int i = 0; i < EMPTY_PACKETS; i++) {
        ssize_t size =
            packet_receive(socket, response, sizeof *response, fd, MSG_DONTWAIT | MSG_TRUNC);
        if (size > 0 || (size < 0 && errno == EAGAIN))
            return size;
        fd_close(fd);
    }
    return 0;
}

/* Returns whether the socket is still open. */
static bool discard_packets(int socket) {
    struct response response;
    ssize_t size = 0;
    for (int fd = -1; (size = next_packet(socket, &response, &fd)) > 0;)
        fd_close(&fd);
    return size < 0;
}

/* ---- Places ---- */

static void unmake(struct process *process) {
    if (process->place)
        munmap(process->place, sizeof *process->place);
    process->place = NULL;
    fd_close(&process->socket);
}

static ust_status make(struct process *process, char *why) {
    struct processes *all = process->all;
    int sockets[2] = {-1, -1};
    int memory = memfd_of_size("understudy-channel", sizeof *process->place);
    ust_status status = UST_OK;
    if (memory < 0 || !(process->place = memfd_map(memory, sizeof *process->place)) ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets)) {
        status = memfd_refusal();
        explain(why, status, "cannot start a worker: %s", ust_explain(status));
    } else if (all->in_process) {
        process->place->channel.thread_socket = sockets[1];
        sockets[1] = -1;
    } else {
        struct spawner_order order = {.kind = SPAWNER_KEEP_PLACE, .place = process->index};
        if ((errno = -spawner_ask(&all->spawner, order, (int[]){sockets[1], memory}, 2)))
            status = explain(why, UST_E_OS, "cannot start a worker: %m");
    }
    process->socket = sockets[0];
    process->known_to = all->spawner.pid;
    fd_close(&sockets[1]);
    fd_close(&memory);
    if (status)
        unmake(process);
    return status;
}

static ust_status prepare(struct process *process, char *why) {
    if (process->place && process->known_to == process->all->spawner.pid &&
        discard_packets(process->socket))
        return UST_OK;
    unmake(process);
    return make(process, why);
}

/* Makes the reserved places anew too, if they have gone with a spawner. */
static ust_status take_place(struct processes *all, struct process **taken, char *why) {
    ust_status status = UST_OK;
    bool is_crowded = !all->in_process;
    *taken = NULL;
    for (struct process *each = all->places; each < all->places + MAX_PLACES; each++) {
        if (each->taken || (*taken && !each->reserved))
            continue;
        is_crowded &= !each->reserved;
        if (!(status = prepare(each, why)) && !*taken)
            *taken = each;
    }
    if (*taken)
        return UST_OK;
    return status && !is_crowded ? status
                                 : explain(why, UST_E_FULL, "lost workers have yet to end");
}

ust_status processes_open(struct processes *all, struct heap *heap,
                          const ust_device_options *options, void *(*thread_main)(void *channel),
                          char *why) {
    struct spawner *spawner = &all->spawner;
    *all = (struct processes){.spawner = {.heap = heap,
                                          .backend = options->backend,
                                          .socket = -1,
                                          .asking = PTHREAD_MUTEX_INITIALIZER},
                              .in_process = options->in_process,
                              .thread_main = thread_main};
    uint32_t reserved = all->in_process ? 0 : 1 + (uint32_t)options->standbys + DYING_WORKERS;
    for (uint32_t i = 0; i < MAX_PLACES; i++)
        all->places[i] =
            (struct process){.socket = -1, .all = all, .index = i, .reserved = i < reserved};
    fd_fill_standard();
    if ((all->news = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return explain(why, UST_E_OS, "out of file descriptors");
    if (options->worker_arguments && (!options->worker_path || !*options->worker_arguments))
        return explain(why, UST_E_INVALID, "worker_arguments is empty, or has no worker_path");
    ust_status status = UST_OK;
    if (reserved || options->worker_path) /* which is the caller's only for now */
        status = program_find(&spawner->program, heap, options->worker_path,
                              options->worker_arguments, why);
    if (reserved && !status)
        status = spawner_start(spawner, why);
    for (uint32_t i = 0; i < reserved && !status; i++)
        status = make(&all->places[i], why);
    return status;
}

void processes_close(struct processes *all) {
    for (size_t i = 0; i < MAX_PLACES; i++)
        unmake(&all->places[i]);
    fd_close(&all->news);
    spawner_close(&all->spawner);
}

/* ---- Workers ---- */

/* The spawner clears the channel now, and the worker touches nothing before it is greeted. */
static ust_status start_in(struct process *process, char *why) {
    process->channel = &process->place->channel;
    if (process->all->in_process) {
        process->has_thread = !thread_start(&process->thread, "ust-worker", 0,
                                            process->all->thread_main, process->channel);
        return process->has_thread ? UST_OK
                                   : explain(why, UST_E_THREAD, "cannot start the worker's thread");
    }
    struct spawner_order order = {.kind = SPAWNER_START_WORKER, .place = process->index};
    int answer = spawner_ask(&process->all->spawner, order, NULL, 0);
    errno = -answer;
    if (answer < 0)
        return explain(why, UST_E_NO_WORKER, "cannot start a worker: %m");
    process->pid = answer;
    return UST_OK;
}

ust_status process_start(struct processes *all, struct greeting greeting, struct process **started,
                         char *why) {
    struct process *process = NULL;
    ust_status status = all->in_process ? UST_OK : spawner_start(&all->spawner, why);
    if (status || (status = take_place(all, &process, why)))
        return status;
    status = epoll_ctl(all->news, EPOLL_CTL_ADD, process->socket,
                       &(struct epoll_event){.events = EPOLLIN})
                 ? explain(why, UST_E_OS, "cannot watch the worker: %m")
                 : start_in(process, why);
    if (status) {
        if (all->in_process)
            close(process->place->channel.thread_socket);
        process_release(process);
        return status;
    }
    for (size_t i = 0; i < LANES; i++) {
        atomic_store(&process->channel->counters[i].finished, greeting.origin);
        atomic_store(&process->channel->lanes[i].claimed, greeting.origin);
        atomic_store(&process->channel->lanes[i].reported, greeting.origin);
    }
    greeting.version = PROTOCOL_VERSION;
    greeting.parent = process->known_to;
    if (packet_send(process->socket, &greeting, sizeof greeting, -1, MSG_DONTWAIT) < 0)
        shutdown(process->socket, SHUT_RDWR); /* each side then takes the other for dead */
    process->taken = true;
    *started = process;
    return UST_OK;
}

ssize_t process_receive(struct process *process, struct response *response, int *fd) {
    ssize_t size = next_packet(process->socket, response, fd);
    if (*fd >= 0 && *fd <= STDERR_FILENO) { /* see fd_fill_standard, which would slow each packet */
        int standard = *fd;
        *fd = fcntl(standard, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        close(standard);
    }
    const struct place *place = process->place;
    return size < 0 && (place->has_hung_up || place->state == PROCESS_ENDED) ? 0 : size;
}

/* The pid is the worker's for as long as its spawner runs. That sends the signal if we may not. */
void process_kill(struct process *process) {
    struct spawner *spawner = &process->all->spawner;
    if (!process->pid) {
        atomic_store(&process->channel->dismissed, 1);
        channel_ring(process->channel);
    } else if (spawner_runs(spawner, process->known_to) && kill(process->pid, SIGKILL)) {
        spawner_tell(spawner, (struct spawner_order){.kind = SPAWNER_KILL, .pid = process->pid});
    }
}

/* The spawner may have yet to hear that it was continued. */
bool process_is_stopped(struct process *process) {
    if (!process->pid || !spawner_runs(&process->all->spawner, process->known_to) ||
        process->place->state != PROCESS_STOPPED)
        return false;
    spawner_ask(&process->all->spawner, (struct spawner_order){.kind = SPAWNER_CATCH_UP}, NULL, 0);
    return process->place->state == PROCESS_STOPPED;
}

/* The state is read last, so that the packet which announces it is never lost. */
bool process_has_ended(struct process *process) {
    if (!process->pid) {
        process->has_thread = process->has_thread && pthread_tryjoin_np(process->thread, NULL);
        return !process->has_thread;
    }
    struct place *place = process->place;
    bool is_open = discard_packets(process->socket);
    if (place->state != PROCESS_ENDED && !spawner_runs(&process->all->spawner, process->known_to)) {
        /* It dies with its spawner, and has ended once nobody has its socket. */
        kill(-process->pid, SIGKILL);
        place->ending = (struct ending){.signal = SIGKILL};
        place->state = is_open ? PROCESS_RUNNING : PROCESS_ENDED;
    }
    return place->state == PROCESS_ENDED;
}

struct ending process_ending(const struct process *process) {
    return process->place->ending;
}

void process_release(struct process *process) {
    epoll_ctl(process->all->news, EPOLL_CTL_DEL, process->socket, NULL);
    if (process->has_thread) {
        pthread_detach(process->thread);
        process->place = NULL;
    }
    if (process->pid && process->known_to == process->all->spawner.pid)
        spawner_tell(&process->all->spawner,
                     (struct spawner_order){.kind = SPAWNER_CLEAR_PLACE, .place = process->index});
    if (!process->reserved)
        unmake(process);
    process->taken = process->has_thread = false;
    process->pid = 0;
}
