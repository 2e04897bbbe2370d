/* The signal handlers. A thread's label is its name, which the threads that it starts inherit. Many
 * threads rename themselves, so a few nanoseconds of their inherited timer slack stand for it too.
 */
#include "gpu/backend/crash.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/compiler.h"

#define LABEL "module-"

enum { THREAD_NAME_SIZE = 16, MOST_SLACK_LABELS = 4096 };

static const char *const names[] = {
    [SIGSEGV] = "SIGSEGV", [SIGBUS] = "SIGBUS",   [SIGILL] = "SIGILL",
    [SIGFPE] = "SIGFPE",   [SIGTRAP] = "SIGTRAP", [SIGABRT] = "SIGABRT"};

struct guard {
    crash_report report;
    void *context;
};

static _Thread_local struct guard own_guard;
static struct guard stray_guard;
static atomic_flag stray_reported = ATOMIC_FLAG_INIT;
static char worker_name[THREAD_NAME_SIZE];
static long worker_slack;
static _Atomic uint32_t slack_labels[MOST_SLACK_LABELS]; /* by what is added to that; 0 has none */
static pid_t catching; /* a process that a user's code forks ends as usual */

/* Returns if there is nobody to tell. */
static void park(int error) {
    const struct guard *guard = own_guard.report ? &own_guard : &stray_guard;
    if (!guard->report || catching != getpid())
        return;
    if (guard == &own_guard || !atomic_flag_test_and_set(&stray_reported))
        guard->report(guard->context, error);
    for (;;)
        pause();
}

static void on_signal(int number, siginfo_t *info, void *context) {
    (void)context;
    bool from_outside = info->si_code <= 0 && info->si_pid != getpid();
    if (!from_outside)
        park(CRASH_SIGNAL + number);
    signal(number, SIG_DFL);
    raise(number);
}

static void on_exit_call(void) {
    park(CRASH_EXITED);
}

static void on_thread_exit(void *unused) {
    (void)unused;
    park(CRASH_EXITED);
}

void crashes_catch(void) {
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (size_t number = 0; number < COUNT_OF(names); number++)
        if (names[number])
            sigaction((int)number, &action, NULL);
    atexit(on_exit_call);
    at_quick_exit(on_exit_call);
    prctl(PR_GET_NAME, worker_name);
    worker_slack = prctl(PR_GET_TIMERSLACK);
    catching = getpid();
}

void crash_guard_run(void (*body)(void *context), crash_report report, void *context) {
    if (!catching) {
        body(context);
        return;
    }
    char stack[64 << 10]; /* so that a stack overflow is a crash like any other */
    stack_t before;
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, &before);
    own_guard = (struct guard){report, context};
    pthread_cleanup_push(on_thread_exit, NULL);
    body(context);
    pthread_cleanup_pop(false);
    own_guard.report = NULL;
    sigaltstack(&before, NULL);
}

void crashes_report_strays(crash_report report, void *context) {
    if (catching)
        stray_guard = (struct guard){report, context};
}

void crash_label_threads(uint32_t label) {
    static long used;
    char name[THREAD_NAME_SIZE];
    if (!catching)
        return;
    snprintf(name, sizeof name, LABEL "%x", label);
    prctl(PR_SET_NAME, label ? name : worker_name);
    long added = label && used + 1 < MOST_SLACK_LABELS ? ++used : 0;
    slack_labels[added] = added ? label : 0;
    prctl(PR_SET_TIMERSLACK, worker_slack + added);
}

uint32_t crash_label(void) {
    char name[THREAD_NAME_SIZE] = "";
    prctl(PR_GET_NAME, name);
    if (strncmp(name, LABEL, strlen(LABEL)) == 0)
        return (uint32_t)strtoul(name + strlen(LABEL), NULL, 16);
    long added = prctl(PR_GET_TIMERSLACK) - worker_slack;
    return added > 0 && added < MOST_SLACK_LABELS ? slack_labels[added] : 0;
}

const char *crash_name(int error) {
    size_t number = (size_t)(error - CRASH_SIGNAL);
    return number < COUNT_OF(names) && names[number] ? names[number] : "exit";
}
