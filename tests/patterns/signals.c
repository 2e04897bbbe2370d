/* Signals as messages. Criterion has threads that block none, so a real one needs a new process. */
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include <understudy/signals.h>

#include "support/puppet.h"

TestSuite(signals, .fini = fixture_stop, .timeout = SUITE_TIMEOUT);

static ust_status count(ust_system *system, void *seen, const ust_message *message) {
    if (message->type == 1)
        return UST_OK;
    const int *signal = UST_PAYLOAD(system, message, int);
    return signal && *signal == SIGTERM && message->type == 7 ? UST_EXIT : UST_E_INVALID;
}

/* The receiver's mailbox is full when the signal comes. Returns the first thing that went wrong. */
static ust_status relay_to_a_full_mailbox(ust_system *system) {
    ust_actor root, to, relay;
    ust_inbox *deaths = NULL;
    const ust_message *down = NULL;
    struct sigaction action;
    ust_status status = UST_OK;
    if ((status = ust_supervisor_spawn(system, NULL, &root)) ||
        (status = ust_spawn(system,
                            UST_ACTOR(.receive = count, .supervisor = root, .stopped = true,
                                      .capacity = 1, .restart_policy = UST_TEMPORARY),
                            &to)) ||
        (status = ust_send(system, to, 1, NULL, 0)) ||
        (status = ust_signal_relay(system, SIGTERM, to, 7, &relay)) ||
        (status = ust_inbox_open(system, &deaths)) ||
        (status = ust_inbox_monitor(deaths, to, 0, NULL)))
        return status;
    if (sigaction(SIGTERM, NULL, &action) || action.sa_handler != SIG_DFL ||
        kill(getpid(), SIGTERM))
        return UST_E_OS;
    sigset_t pending;
    while (sigpending(&pending) == 0 && sigismember(&pending, SIGTERM))
        sched_yield();
    if ((status = ust_send(system, root, UST_START_CHILD, &to, sizeof to)) ||
        (status = ust_inbox_receive(deaths, PATIENCE, &down)) || (status = down->status))
        return status;
    return ust_join(system, relay, PATIENCE, NULL);
}

Test(signals, a_signal_arrives_with_no_handler_even_at_a_full_mailbox_and_the_relay_then_ends) {
    if (UNDER_TSAN)
        cr_skip_test(
            "ThreadSanitizer allows no new thread after a fork; the chat test has signals");
    pid_t child = fork();
    if (child == 0) {
        ust_system *system = NULL;
        alarm(SUITE_TIMEOUT);
        (void)signal(SIGTERM, SIG_DFL);
        ust_status status = ust_system_create(UST_SYSTEM(.threads = 2), &system);
        _exit((int)(status ? status : relay_to_a_full_mailbox(system)));
    }
    int status = 0;
    cr_assert_eq(waitpid(child, &status, 0), child);
    cr_assert(WIFEXITED(status), "it died of signal %d", WTERMSIG(status));
    expect_ok((ust_status)WEXITSTATUS(status));
}

static void relay_from_handler(void) {
    expect_refusal(ust_signal_relay(sys, SIGUSR2, ust_self(sys), 0, NULL), UST_E_INVALID,
                   "a handler");
}

Test(signals, a_refusal_leaves_the_mask_and_the_descriptors_alone) {
    fixture_start_with(UST_SYSTEM(.threads = 1, .max_actors = 1000));
    ust_actor to = PUPPET();
    perform(to, relay_from_handler);
    size_t descriptors = count_descriptors();
    expect_refusal(ust_signal_relay(sys, SIGKILL, to, 0, NULL), UST_E_INVALID, "signal");
    expect_refusal(ust_signal_relay(sys, 0, to, 0, NULL), UST_E_INVALID, "signal");
    expect_refusal(ust_signal_relay(sys, SIGUSR2, to, UST_MSG_TIMER, NULL), UST_E_INVALID, "type");
    while (ust_spawn(sys, UST_ACTOR(.receive = count), NULL) == UST_OK)
        continue;
    expect_status(ust_signal_relay(sys, SIGUSR2, to, 0, NULL), UST_E_LIMIT);
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    cr_expect(!sigismember(&mask, SIGUSR2) && count_descriptors() == descriptors);
}
