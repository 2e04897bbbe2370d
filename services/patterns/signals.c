/* The relay reads a signalfd. While its receiver can take no more, signals stay with the kernel. */
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <understudy/signals.h>

#include "actor/core/system.h"
#include "base/fd.h"

#define RETRY_PAUSE UST_MS(10)

struct relay {
    ust_actor to;
    uint32_t type;
    int signal, fd;
};

static ust_status pass_on(ust_system *system, const struct relay *relay) {
    ust_status status =
        ust_send(system, relay->to, relay->type, &relay->signal, sizeof relay->signal);
    if (!status || status == UST_E_DEAD)
        return status ? UST_EXIT : UST_OK;
    if (system_phase(system) != PHASE_OPEN)
        return UST_EXIT;
    ust_ticket pause;
    status = ust_after(system, RETRY_PAUSE, 0, &pause);
    return status ? status : ust_await(system, pause);
}

static ust_status receive(ust_system *system, void *state, const ust_message *message) {
    const struct relay *relay = state;
    struct signalfd_siginfo info;
    if (message->type == UST_MSG_DOWN)
        return UST_EXIT;
    if (message->type == UST_MSG_TIMER ||
        (message->type == UST_MSG_FD && read(relay->fd, &info, sizeof info) == sizeof info))
        return pass_on(system, relay);
    if (message->request.system)
        ust_reply(system, message->request, UST_E_INVALID, NULL, 0);
    return UST_OK;
}

static ust_status start(ust_system *system, void *state) {
    const struct relay *relay = state;
    ust_status status = ust_monitor(system, relay->to, 0, NULL);
    return status ? status : ust_watch_fd(system, relay->fd, UST_FD_READ, 0, NULL);
}

static void release(void *state) {
    fd_close(&((struct relay *)state)->fd);
}

ust_status ust_signal_relay(ust_system *system, int signal, ust_actor to, uint32_t type,
                            ust_actor *relay) {
    uint64_t word = 0;
    ust_status status = actor_check(system, to, &word);
    if (status)
        return status;
    if (this_thread)
        return refuse(UST_E_INVALID, "a handler cannot block a signal in the program's threads");
    if (type >= UST_MSG_RESERVED)
        return refuse(UST_E_INVALID, "the message type is reserved");
    sigset_t set, before;
    sigemptyset(&set);
    if (signal == SIGKILL || signal == SIGSTOP || sigaddset(&set, signal))
        return refuse(UST_E_INVALID, "signal is not one that can be blocked");
    fd_fill_standard();
    struct relay state = {.to = to,
                          .type = type,
                          .signal = signal,
                          .fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC)};
    if (state.fd < 0)
        return refuse_no_descriptor();
    pthread_sigmask(SIG_BLOCK, &set, &before);
    status = ust_spawn(system,
                       UST_ACTOR(.receive = receive, .state = &state, .state_size = sizeof state,
                                 .start = start, .release = release),
                       relay);
    if (status) {
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        fd_close(&state.fd);
    }
    return status;
}
