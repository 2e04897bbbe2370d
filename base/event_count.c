/* Gives CK's event count a clock and a futex. */
#include "base/event_count.h"

#include "base/futex.h"

static int read_clock(const struct ck_ec_ops *ops, struct timespec *now) {
    (void)ops;
    return clock_gettime(CLOCK_MONOTONIC, now);
}

/* CK would sleep in steps of its own, to cover for a non-atomic mode that we do not use, and it
 * lets a step run past the deadline. So this ignores the step and sleeps until the caller's
 * deadline. */
static void wait_word(const struct ck_ec_wait_state *state, const uint32_t *word, uint32_t expected,
                      const struct timespec *step) {
    (void)step;
    futex_wait(word, expected, *(const ust_duration *)state->data, FUTEX_LOCAL);
}

static void wake_word(const struct ck_ec_ops *ops, const uint32_t *word) {
    (void)ops;
    futex_wake(word, FUTEX_LOCAL);
}

static const struct ck_ec_ops ops = {
    .gettime = read_clock, .wait32 = wait_word, .wake32 = wake_word, .busy_loop_iter = 1};
static const struct ck_ec_mode mode = {.ops = &ops, .single_producer = false};

uint32_t event_count_read(const struct event_count *wakeup) {
    return ck_ec32_value(&wakeup->count);
}

void event_count_signal(struct event_count *wakeup) {
    ck_ec32_inc(&wakeup->count, &mode);
}

bool event_count_wait(struct event_count *wakeup, uint32_t seen, ust_duration deadline) {
    struct timespec until = clock_timespec(deadline);
    return ck_ec32_wait_pred(&wakeup->count, &mode, seen, NULL, &deadline,
                             deadline == UST_FOREVER ? NULL : &until) == 0;
}
