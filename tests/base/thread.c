/* Threads, and what they wait with: the clock and the event count. */
#include "base/thread.h"

#include <signal.h>

#include "base/clock.h"
#include "base/event_count.h"
#include "support/census.h"
#include "support/check.h"

TestSuite(thread, .timeout = SUITE_TIMEOUT);

static void *read_mask(void *mask) {
    pthread_sigmask(SIG_SETMASK, NULL, mask);
    return NULL;
}

Test(thread, a_thread_blocks_all_signals_but_those_of_its_faults) {
    pthread_t thread;
    sigset_t mask;
    assert_ok(thread_start(&thread, "ust-test", 0, read_mask, &mask));
    pthread_join(thread, NULL);
    cr_expect(sigismember(&mask, SIGINT) && !sigismember(&mask, SIGSEGV));
    read_mask(&mask);
    cr_expect_not(sigismember(&mask, SIGINT), "the starter's own mask has changed");
}

Test(thread, a_thread_blocks_the_debuggers_signal_only_if_its_starter_does) {
    pthread_t thread;
    sigset_t signals;
    sigset_t mask;
    sigemptyset(&signals);
    sigaddset(&signals, SIGURG);
    sigaddset(&signals, SIGPROF);
    for (int blocks = 0; blocks <= 1; blocks++) {
        pthread_sigmask(blocks ? SIG_BLOCK : SIG_UNBLOCK, &signals, NULL);
        assert_ok(thread_start(&thread, "ust-test", 0, read_mask, &mask));
        pthread_join(thread, NULL);
        cr_expect_eq(sigismember(&mask, SIGURG), blocks);
        cr_expect_not(sigismember(&mask, SIGPROF));
    }
}

static void *await_signal(void *wakeup) {
    cr_expect(event_count_wait(wakeup, 0, UST_FOREVER));
    return NULL;
}

Test(thread, a_signal_wakes_every_waiter) {
    struct event_count wakeup = {0};
    pthread_t threads[3];
    for (size_t i = 0; i < LENGTH(threads); i++)
        assert_ok(thread_start(&threads[i], "ust-waiter", 0, await_signal, &wakeup));
    wait_until(count_threads("ust-waiter") == LENGTH(threads));
    event_count_signal(&wakeup);
    for (size_t i = 0; i < LENGTH(threads); i++)
        pthread_join(threads[i], NULL);
}

Test(thread, a_wait_on_a_silent_event_count_ends_at_its_deadline) {
    struct event_count wakeup = {0};
    event_count_signal(&wakeup);
    /* So many that waits which overran would outlast the suite's timeout. */
    for (int i = 0; i < 200; i++) {
        ust_duration deadline = clock_deadline(UST_US(100));
        cr_assert(!event_count_wait(&wakeup, event_count_read(&wakeup), deadline) &&
                  ust_now() >= deadline);
    }
}

Test(thread, a_deadline_too_far_to_count_is_for_ever) {
    cr_expect_eq(clock_deadline(UST_FOREVER - 1), UST_FOREVER);
    cr_expect_eq(clock_add(5, 6), 11);
}
