/* The system calls that wait, wake or tell the time. Descriptors are real, and only the waiting for
 * them is simulated. */
#include "kernel.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <poll.h>
#include <stdarg.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "hooks.h"
#include "preempt.h"

#pragma GCC diagnostic ignored "-Wmissing-prototypes" /* prelude.h renames the C library's */

#define TICK UST_MS(4) /* of the coarse clock */

static const char any_descriptor;

static void enter_kernel(picoseconds cost, const void *site) {
    sim_publish();
    preempt_at_atomic(site);
    machine.current->now += cost;
    core_catch_up();
}

static picoseconds time_after(picoseconds start, const struct timespec *span) {
    if (!span || span->tv_sec >= NEVER / 2 / NS(UST_SECONDS(1)))
        return NEVER;
    return start + NS(UST_SECONDS(span->tv_sec) + span->tv_nsec);
}

int kernel_wait(const uint32_t *word, uint32_t expected, picoseconds deadline) {
    enter_kernel(COST_SYSTEM_CALL, CALLER);
    if (*word != expected)
        return EAGAIN;
    return deadline > machine.current->now && core_sleep(word, deadline) ? 0 : ETIMEDOUT;
}

static int wake(const void *awaited, int most) {
    int woken = core_wake(awaited, most);
    core_spend((picoseconds)woken * COST_WAKE);
    return woken;
}

int kernel_wake(const void *word, int most) {
    enter_kernel(COST_SYSTEM_CALL, CALLER);
    return wake(word, most);
}

static long futex(const uint32_t *word, int operation, uint32_t value,
                  const struct timespec *timeout) {
    if (operation == FUTEX_WAKE)
        return kernel_wake(word, (int)value);
    if (operation != FUTEX_WAIT_BITSET)
        sim_fail("futex operation %d is not simulated", operation);
    errno = kernel_wait(word, value, time_after(0, timeout));
    return errno ? -1 : 0;
}

/* Restartable sequences are refused, since they are assembly. */
static long membarrier(int command, const void *site) {
    enum {
        KNOWN = MEMBARRIER_CMD_PRIVATE_EXPEDITED | MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED,
    };
    enter_kernel(COST_SYSTEM_CALL, site);
    if (machine.options.no_membarrier || command & ~KNOWN) {
        errno = EINVAL;
        return -1;
    }
    if (command == MEMBARRIER_CMD_PRIVATE_EXPEDITED)
        core_interrupt_all();
    return command == MEMBARRIER_CMD_QUERY ? KNOWN : 0;
}

long sim_syscall(long number, ...) {
    va_list arguments;
    va_start(arguments, number);
    long result = 0;
    if (number == SYS_futex) {
        const uint32_t *word = va_arg(arguments, const uint32_t *);
        int operation = va_arg(arguments, int) & FUTEX_CMD_MASK;
        uint32_t value = va_arg(arguments, uint32_t);
        result = futex(word, operation, value, va_arg(arguments, const struct timespec *));
    } else if (number == SYS_membarrier) {
        result = membarrier(va_arg(arguments, int), CALLER);
    } else {
        sim_fail("system call %ld is not simulated", number);
    }
    va_end(arguments);
    return result;
}

/* Only the earliest core reads the clock, so it never runs backwards from one to another. */
int sim_clock_gettime(clockid_t clock, struct timespec *time) {
    bool coarse = clock == CLOCK_MONOTONIC_COARSE;
    preempt_at_atomic(CALLER);
    machine.current->now += coarse ? COST_COARSE_CLOCK : COST_CLOCK;
    core_catch_up();
    *time = clock_timespec(coarse ? sim_now() / TICK * TICK : sim_now());
    return 0;
}

int sim_nanosleep(const struct timespec *span, struct timespec *left) {
    (void)left;
    enter_kernel(COST_SYSTEM_CALL, CALLER);
    core_sleep(NULL, time_after(machine.current->now, span));
    return 0;
}

int sim_sched_yield(void) {
    enter_kernel(COST_YIELD + (machine.options.long_pauses ? 2 * LONG_PAUSE : 0), CALLER);
    return 0;
}

int sim_ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout, const void *mask) {
    (void)mask;
    enter_kernel(COST_SYSTEM_CALL, CALLER);
    picoseconds deadline = time_after(machine.current->now, timeout);
    int ready = 0;
    while (!(ready = poll(fds, count, 0)) && machine.current->now < deadline)
        core_sleep(&any_descriptor, deadline);
    return ready;
}

int sim_eventfd_read(int fd, eventfd_t *value) {
    enter_kernel(COST_SYSTEM_CALL, CALLER);
    return eventfd_read(fd, value);
}

int sim_eventfd_write(int fd, eventfd_t value) {
    enter_kernel(COST_SYSTEM_CALL, CALLER);
    int result = eventfd_write(fd, value);
    wake(&any_descriptor, INT_MAX);
    return result;
}
