/* The signal handlers. A crash on a thread with no guard ends the process, as usual. */
#include "gpu/backend/crash.h"

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/compiler.h"

static const char *const names[] = {
    [SIGSEGV] = "SIGSEGV", [SIGBUS] = "SIGBUS",   [SIGILL] = "SIGILL",
    [SIGFPE] = "SIGFPE",   [SIGTRAP] = "SIGTRAP", [SIGABRT] = "SIGABRT"};

struct guard {
    crash_report report;
    void *context;
};

static _Thread_local struct guard own_guard;
static pid_t catching; /* a process that a user's code forks ends as usual */

/* Returns if there is nobody to tell. */
static void park(int error) {
    if (!own_guard.report || catching != getpid())
        return;
    own_guard.report(own_guard.context, error);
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

const char *crash_name(int error) {
    size_t number = (size_t)(error - CRASH_SIGNAL);
    return number < COUNT_OF(names) && names[number] ? names[number] : "exit";
}
