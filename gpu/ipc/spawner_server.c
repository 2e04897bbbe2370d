/* The spawner's own side. It works on one thread, and never calls the driver, so that it can fork.
 *
 * Each worker adopts the orphans among its descendants, and the spawner adopts them all when that
 * worker ends. So a child that the spawner does not know is a stray, and is killed. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/descriptor.h"
#include "base/fd.h"
#include "gpu/ipc/orders.h"

enum {
    MOST_CHILDREN = MAX_PLACES + 48,
    PARENT_TICK_MS = 1000,
    LAST_TICK_MS = 10,
    LAST_TICKS = 1000
};

static struct {
    struct hello hello;
    bool is_wrapped;
    struct stat wrapper;
    char name[16];
    sigset_t heard;
    int folder, signals;
    struct kept_place {
        int socket, memory, lifeline;
        struct place *place;
    } places[MAX_PLACES];
    /* The places' workers, and then compilers and what a wrapper has left running. 0 is none. */
    pid_t children[MOST_CHILDREN];
} self;

static pid_t *find_child(pid_t pid, size_t from) {
    for (size_t i = from; i < MOST_CHILDREN; i++)
        if (self.children[i] == pid)
            return &self.children[i];
    return NULL;
}

static void kill_group(pid_t pid) {
    kill(-pid, SIGKILL);
    kill(pid, SIGKILL);
}

static void spare(pid_t pid) {
    pid_t *room = find_child(0, MAX_PLACES);
    if (room)
        *room = pid;
}

/* If /proc belongs to another namespace, its numbers are not those of our children. */
static void each_stray(void (*visit)(pid_t pid)) {
    FILE *list = fopen("/proc/thread-self/children", "re");
    for (char word[16]; list && fscanf(list, "%15s", word) == 1;) {
        pid_t pid = (pid_t)strtol(word, NULL, 10);
        if (pid > 0 && !find_child(pid, 0) &&
            !waitid(P_PID, (id_t)pid, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT))
            visit(pid);
    }
    if (list)
        fclose(list);
}

static void wake_program(const struct kept_place *kept) {
    packet_send(kept->socket, "", 0, -1, MSG_DONTWAIT); /* if it is full, the program is awake */
}

/* A worker is reaped only when its place is cleared, so no other process gets a pid that the
 * program still names. */
static void report(const struct kept_place *kept, pid_t pid) {
    siginfo_t info = {0};
    waitid(P_PID, (id_t)pid, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT);
    if (!info.si_code || info.si_code == CLD_STOPPED) {
        kept->place->state = info.si_code ? PROCESS_STOPPED : PROCESS_RUNNING;
        return;
    }
    kill_group(pid);
    kept->place->ending = info.si_code == CLD_EXITED ? (struct ending){.code = info.si_status}
                                                     : (struct ending){.signal = info.si_status};
    kept->place->state = PROCESS_ENDED;
    wake_program(kept);
}

/* This and the next return whether any child is left. */
static bool reap_all_but_workers(void) {
    for (siginfo_t info = {0}; !waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT);) {
        pid_t *child = find_child(info.si_pid, 0);
        if (!info.si_pid || (child && child < self.children + MAX_PLACES))
            return true;
        if (child) {
            kill_group(*child);
            *child = 0;
        }
        waitpid(info.si_pid, NULL, 0);
    }
    return false;
}

static bool catch_up(void) {
    while (read(self.signals, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo)) > 0)
        continue;
    for (size_t i = 0; i < MAX_PLACES; i++)
        if (self.children[i] && self.places[i].place->state != PROCESS_ENDED)
            report(&self.places[i], self.children[i]);
    bool has_children = reap_all_but_workers();
    each_stray(kill_group);
    return has_children;
}

static _Noreturn void end_all(void) {
    for (size_t i = 0; i < MOST_CHILDREN; i++) {
        if (self.children[i])
            kill_group(self.children[i]);
        self.children[i] = 0;
    }
    for (int i = 0; i < LAST_TICKS && catch_up(); i++)
        poll(&(struct pollfd){.fd = self.signals, .events = POLLIN}, 1, LAST_TICK_MS);
    _exit(0);
}

/* ---- Orders ---- */

static int keep_place(struct kept_place *kept, int *fds) {
    struct place *place = fds[1] < 0 ? NULL : memfd_map(fds[1], sizeof *place);
    if (!place)
        return fds[1] < 0 ? -EMFILE : -errno;
    madvise(place, sizeof *place, MADV_DONTFORK);
    if (kept->place) {
        munmap(kept->place, sizeof *place);
        close(kept->socket);
        close(kept->memory);
    }
    kept->socket = fds[0];
    kept->memory = fds[1];
    kept->place = place;
    fds[0] = fds[1] = -1;
    return 0;
}

/* Its pages go back to the kernel, so a card that still has one pinned cannot reach the next
 * worker. A kernel that punches no holes, as in a sandbox, leaves only writing over them. */
static void zero_channel(const struct kept_place *kept) {
    if (fallocate(kept->memory, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                  sizeof(struct channel)))
        memset(&kept->place->channel, 0, sizeof(struct channel));
}

static void clear_place(struct kept_place *kept) {
    pid_t *worker = &self.children[kept - self.places];
    if (*worker)
        waitpid(*worker, NULL, WNOHANG);
    *worker = 0;
    reap_all_but_workers();
    while (recv(kept->socket, &(char){0}, 1, MSG_DONTWAIT) > 0)
        continue;
    fd_close(&kept->lifeline);
    kept->place->has_hung_up = false;
    kept->place->state = PROCESS_RUNNING;
    zero_channel(kept);
}

static void close_above_inherited(int fd) {
    if (fd > WORKER_LIFELINE)
        close(fd);
}

/* The child has `fds` as its descriptors from 0 to WORKER_LIFELINE; -1 leaves one as it is. */
static pid_t fork_child(pid_t *child, const int *fds) {
    pid_t spawner = getpid();
    pid_t pid = fork();
    if (pid > 0)
        setpgid(pid, *child = pid);
    if (pid)
        return pid < 0 ? -errno : pid;
    setpgid(0, 0);
    prctl(PR_SET_NAME, self.name);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    sigprocmask(SIG_UNBLOCK, &self.heard, NULL);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != spawner ||
        (self.folder >= 0 && fchdir(self.folder) && errno != EACCES))
        _exit(1);
    for (int i = 0; i <= WORKER_LIFELINE; i++)
        if (fds[i] >= 0)
            dup2(fds[i], i);
    close_above_inherited(self.folder);
    close_above_inherited(self.signals);
    for (size_t i = 0; i < MAX_PLACES; i++) {
        close_above_inherited(self.places[i].socket);
        close_above_inherited(self.places[i].memory);
        close_above_inherited(self.places[i].lifeline);
    }
    return 0;
}

static pid_t start_worker(struct kept_place *kept) {
    int ends[2];
    if (!kept->place)
        return -EINVAL;
    clear_place(kept);
    if (pipe2(ends, O_CLOEXEC))
        return -errno;
    kept->lifeline = ends[0];
    pid_t pid = fork_child(&self.children[kept - self.places],
                           (int[]){-1, -1, -1, kept->socket, kept->memory, ends[1]});
    close(ends[1]);
    if (pid < 0)
        fd_close(&kept->lifeline);
    return pid;
}

static char **read_words(char *program) {
    static char *words[MOST_WORDS + 2];
    size_t size = (size_t)lseek(WORKER_CHANNEL, 0, SEEK_END);
    char *text = memfd_map(WORKER_CHANNEL, size);
    close(WORKER_CHANNEL);
    words[0] = program;
    for (size_t i = 1, at = 0; text && i <= MOST_WORDS && at < size; at += strlen(words[i++]) + 1)
        words[i] = text + at;
    return words;
}

/* Returns the answer. In a new child it sets `*is_child`. */
static int carry_out(const struct spawner_order *order, int *fds, bool *is_child) {
    struct kept_place *kept = &self.places[order->place % MAX_PLACES];
    pid_t *child = NULL;
    int answer = 0;
    switch (order->kind) {
    case SPAWNER_KEEP_PLACE:
        return keep_place(kept, fds);
    case SPAWNER_CLEAR_PLACE:
        if (kept->place)
            clear_place(kept);
        return 0;
    case SPAWNER_KILL:
        if (order->pid > 0 && find_child(order->pid, 0))
            kill_group(order->pid);
        return 0;
    case SPAWNER_CATCH_UP:
        catch_up();
        return 0;
    case SPAWNER_START_WORKER:
        answer = start_worker(kept);
        break;
    case SPAWNER_START_COMPILER:
        if (fds[COMPILER_WORDS] < 0 || !(child = find_child(0, MAX_PLACES)))
            return child || fds[COMPILER_WORDS] < 0 ? -EMFILE : -EAGAIN;
        answer =
            fork_child(child, (int[]){fds[COMPILER_INPUT], fds[COMPILER_LOG], fds[COMPILER_LOG],
                                      fds[COMPILER_IMAGE], fds[COMPILER_WORDS], -1});
        break;
    default:
        return -EINVAL;
    }
    *is_child = !answer;
    return answer;
}

static void await_order(pid_t parent) {
    enum { ORDERS = MAX_PLACES, SIGNALS };
    struct pollfd watched[] = {
        [ORDERS] = {WORKER_SOCKET, POLLIN, 0}, [SIGNALS] = {self.signals, POLLIN, 0}};
    while (!watched[ORDERS].revents) {
        for (size_t i = 0; i < MAX_PLACES; i++)
            watched[i].fd = self.places[i].lifeline;
        poll(watched, COUNT_OF(watched), PARENT_TICK_MS);
        if (getppid() != parent) /* a child that the program has forked may keep the socket open */
            end_all();
        for (size_t i = 0; i < MAX_PLACES; i++) {
            if (watched[i].revents) {
                fd_close(&self.places[i].lifeline);
                self.places[i].place->has_hung_up = true;
                wake_program(&self.places[i]);
            }
        }
        if (watched[SIGNALS].revents)
            catch_up();
    }
}

/* Returns in a new child, with the order that made it. */
static enum spawner_order_kind serve(pid_t parent) {
    for (;;) {
        await_order(parent);
        struct spawner_order order;
        int fds[COMPILER_FDS];
        bool is_child = false;
        if (packet_receive_all(WORKER_SOCKET, &order, sizeof order, fds, COMPILER_FDS, 0) !=
            sizeof order)
            end_all();
        int answer = carry_out(&order, fds, &is_child);
        for (size_t i = 0; i < COMPILER_FDS; i++)
            fd_close(&fds[i]);
        if (is_child)
            return order.kind;
        if (order.kind < SPAWNER_KILL)
            packet_send(WORKER_SOCKET, &answer, sizeof answer, -1, 0);
    }
}

/* ---- Setting up ---- */

/* Those that close on exec were opened in this process, as by a debugger's library. */
static void close_the_programs_descriptors(void) {
    DIR *all = opendir("/proc/self/fd");
    for (const struct dirent *entry; all && (entry = readdir(all));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > WORKER_SOCKET && !fcntl(fd, F_GETFD))
            close(fd);
    }
    if (all)
        closedir(all);
}

/* From here on WORKER_CHANNEL is taken, so no descriptor that a child is to get has that number. */
static void set_up(void) {
    for (size_t i = 0; i < MAX_PLACES; i++)
        self.places[i].lifeline = -1;
    close_the_programs_descriptors();
    packet_receive(WORKER_SOCKET, &self.hello, sizeof self.hello, &self.folder, 0);
    struct stat own;
    self.is_wrapped = !stat(self.hello.path, &self.wrapper) && !stat("/proc/self/exe", &own) &&
                      !is_same_file(&self.wrapper, &own);
    sigemptyset(&self.heard);
    sigaddset(&self.heard, SIGCHLD);
    sigaddset(&self.heard, SIGCONT);
    sigprocmask(SIG_BLOCK, &self.heard, NULL);
    if ((self.signals = signalfd(-1, &self.heard, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
        _exit(1);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_GET_NAME, self.name);
    prctl(PR_SET_NAME, "ust-spawner");
    if (self.hello.backend != UST_BACKEND_HOST) /* an upgrade's would not suit the running kernel */
        dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
}

static bool is_spawner(void) {
    uint32_t version = 0;
    fd_fill_standard();
    return recv(WORKER_SOCKET, &version, sizeof version, MSG_PEEK | MSG_TRUNC) ==
               sizeof self.hello &&
           version == PROTOCOL_VERSION;
}

/* Returns as `serve` does. */
static enum spawner_order_kind answer_and_serve(pid_t parent) {
    /* This signal wakes a stopped spawner too, and a program may send it whoever it has become. */
    prctl(PR_SET_PDEATHSIG, SIGCONT);
    each_stray(spare);
    packet_send(WORKER_SOCKET, &(uint32_t){PROTOCOL_VERSION}, sizeof(uint32_t), -1, 0);
    return serve(parent);
}

static char **serve_if_spawner(char **arguments) {
    pid_t parent = getppid();
    if (!is_spawner())
        return arguments;
    set_up();
    if (answer_and_serve(parent) == SPAWNER_START_COMPILER)
        arguments = read_words(arguments[0]);
    /* A wrapper has its say for each process, as long as it is the one that was there at first. */
    struct stat now;
    if (self.is_wrapped && !stat(self.hello.path, &now) && is_same_file(&now, &self.wrapper)) {
        arguments[0] = self.hello.path;
        execv(self.hello.path, arguments);
    }
    return arguments;
}

/* If the spawner is killed, only the socket's end shows that a worker has ended, so no process that
 * the worker forks may keep it. In their own children the number may mean another file. */
static void close_socket_once(void) {
    static bool is_closed;
    if (!is_closed)
        close(WORKER_SOCKET);
    is_closed = true;
}

char **spawner_serve(char **arguments) {
    arguments = serve_if_spawner(arguments);
    pthread_atfork(NULL, NULL, close_socket_once);
    return arguments;
}

/* The signals are blocked before `load` starts threads, which would swallow them. The thread that
 * has started us waits for our answer, so until then its end is the program's. */
bool spawner_serve_loaded(bool (*load)(void *context), void *context) {
    pid_t parent = getppid();
    if (!is_spawner())
        return false;
    set_up();
    if (fcntl(WORKER_LIFELINE, F_GETFD) < 0) /* or a worker would lose what `load` opens there */
        dup3(self.signals, WORKER_LIFELINE, O_CLOEXEC);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    struct pollfd program = {.fd = WORKER_SOCKET};
    if (poll(&program, 1, 0) || fcntl(WORKER_SOCKET, F_SETFD, FD_CLOEXEC) || !load(context))
        return false;
    if (answer_and_serve(parent) != SPAWNER_START_WORKER)
        _exit(1);
    pthread_atfork(NULL, NULL, close_socket_once);
    return true;
}
