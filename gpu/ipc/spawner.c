/* Starting the spawner, and giving it orders. */
#include "gpu/ipc/spawner.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/descriptor.h"
#include "base/fd.h"

/* Waits are counted in ticks, so time in which the program was frozen is no part of them. */
enum {
    ANSWER_TICK_US = 20000,
    ANSWER_TICKS = 3000,
    LAUNCHER_TICKS = 15000, /* for its first answer: it may have libraries to load */
    EXIT_TICK_US = 200,
    EXIT_TICKS = 5000,
};

/* It is no child of ours any more if the program ignores SIGCHLD, or waits for any child. */
static bool keep_running(pid_t pid) {
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)pid, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT))
        return false;
    if (info.si_code == CLD_STOPPED)
        kill(pid, SIGCONT);
    return !info.si_code || info.si_code == CLD_STOPPED;
}

bool spawner_runs(struct spawner *spawner, pid_t pid) {
    return pid && pid == spawner->pid && keep_running(pid);
}

static bool await_exit(pid_t pid) {
    for (int i = 0; i < EXIT_TICKS; i++) {
        if (!keep_running(pid)) {
            waitpid(pid, NULL, WNOHANG);
            return true;
        }
        usleep(EXIT_TICK_US);
    }
    return false;
}

static void kill_and_reap(pid_t pid) {
    if (keep_running(pid))
        kill(-pid, SIGKILL);
    await_exit(pid);
}

/* Returns the packet's whole size, or 0 if none will come. */
static ssize_t await_answer(int socket, pid_t pid, int ticks, int *answer) {
    for (int i = 0; i < ticks; i++) {
        ssize_t size = recv(socket, answer, sizeof *answer, MSG_TRUNC);
        if (size >= 0 || (errno != EAGAIN && errno != EINTR) || !keep_running(pid))
            return MAX(size, 0);
    }
    return 0;
}

static ust_status run_and_greet(const struct spawner *spawner, int *sockets, pid_t *pid,
                                char *why) {
    const struct program *program = &spawner->program;
    struct hello hello = {.version = PROTOCOL_VERSION, .backend = spawner->backend};
    struct timeval tick = {.tv_usec = ANSWER_TICK_US};
    if (!program->arguments && program_is_in_place(program))
        memcpy(hello.path, program->path, sizeof hello.path);
    fd_fill_standard();
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) ||
        setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &tick, sizeof tick) ||
        packet_send(sockets[0], &hello, sizeof hello, program->folder, 0) < 0 ||
        (errno = program_run(program, sockets[1], pid))) {
        char cause[WHY_SIZE];
        explain(cause, UST_OK, "%m");
        return program_does_not_start(program, cause, why);
    }
    fd_close(&sockets[1]);
    int version = 0;
    ssize_t size = await_answer(sockets[0], *pid,
                                program->arguments ? LAUNCHER_TICKS : ANSWER_TICKS, &version);
    if (!size)
        return program_does_not_start(program, "it does not answer", why);
    return size == sizeof version && version == PROTOCOL_VERSION
               ? UST_OK
               : program_is_of_another_release(program, why);
}

ust_status spawner_start(struct spawner *spawner, char *why) {
    pid_t former = spawner->pid;
    if (spawner_runs(spawner, former))
        return UST_OK;
    if (former)
        await_exit(former);
    spawner->pid = 0;
    int sockets[2] = {-1, -1};
    pid_t pid = 0;
    ust_status status = spawner->program.environment
                            ? UST_OK
                            : program_find(&spawner->program, spawner->heap, NULL, NULL, why);
    if (!status && !(status = run_and_greet(spawner, sockets, &pid, why))) {
        if (spawner->socket < 0) {
            spawner->socket = sockets[0];
            sockets[0] = -1;
        } else {
            dup3(sockets[0], spawner->socket, O_CLOEXEC);
        }
        spawner->pid = pid;
    } else if (pid) {
        kill_and_reap(pid);
    }
    fd_close(&sockets[0]);
    fd_close(&sockets[1]);
    return status;
}

void spawner_tell(const struct spawner *spawner, struct spawner_order order) {
    packet_send(spawner->socket, &order, sizeof order, -1, MSG_DONTWAIT);
}

int spawner_ask(struct spawner *spawner, struct spawner_order order, const int *fds, size_t count) {
    int answer = 0;
    pthread_mutex_lock(&spawner->asking);
    pid_t pid = spawner->pid;
    if (!pid) {
        answer = -EPIPE;
    } else if (packet_send_all(spawner->socket, &order, sizeof order, fds, count, MSG_DONTWAIT) <
               0) {
        answer = -errno;
    } else if (!await_answer(spawner->socket, pid, ANSWER_TICKS, &answer)) {
        shutdown(spawner->socket, SHUT_RDWR); /* a late answer would be taken for the next one */
        kill_and_reap(pid);
        answer = -EPIPE;
    }
    pthread_mutex_unlock(&spawner->asking);
    return answer;
}

/* No signal is needed, and a program that has dropped its privileges could send none. */
void spawner_close(struct spawner *spawner) {
    if (spawner->pid) {
        shutdown(spawner->socket, SHUT_RDWR);
        if (!await_exit(spawner->pid))
            kill_and_reap(spawner->pid);
    }
    spawner->pid = 0;
    fd_close(&spawner->socket);
    program_release(&spawner->program, spawner->heap);
}
