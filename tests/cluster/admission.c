/* Shedding, with simulated servers and time. */
#include "services/admission.h"

#include "support/check.h"

#define TIMEOUT UST_SECONDS(1)
#define WORK UST_MS(2)

enum { MOST = 1 << 18 };

static struct admission admission;
static struct {
    struct admitted admitted;
    ust_duration done_at;
} line[MOST];
static size_t first, last;
static ust_duration now, free_at, longest;
static unsigned in_time, refused, hurried_away;
/* With this, a server takes that long for each and works on all at once. */
static ust_duration latency;
/* With this, each comes with another that has only so long, and is left out of the line. */
static ust_duration hurry;

static void run(ust_duration time, ust_duration gap) {
    in_time = refused = 0;
    longest = 0;
    for (ust_duration until = now + time; now < until; now += gap) {
        for (; first < last && line[first].done_at <= now; first++) {
            ust_duration taken = line[first].done_at - line[first].admitted.at;
            longest = taken > longest ? taken : longest;
            in_time += taken < TIMEOUT;
            if (taken < TIMEOUT) /* a node hears of no later answer */
                admission_note_answer(&admission, &line[first].admitted, line[first].done_at);
        }
        hurried_away += hurry && first < last && admission_refuses(&admission, now, hurry);
        if (first < last && admission_refuses(&admission, now, TIMEOUT)) {
            refused++;
            continue;
        }
        cr_assert_lt(last, MOST);
        free_at = (free_at > now ? free_at : now) + WORK;
        line[last].admitted = admission_enter(&admission, now, now + TIMEOUT);
        line[last++].done_at = latency ? now + latency : free_at;
    }
}

Test(admission, keeps_a_queue_useful_and_short_under_overload_and_lets_all_in_after_it) {
    for (int times = 2; times <= 4; times++) {
        run(UST_SECONDS(2), WORK * 10 / 6);
        cr_expect_eq(refused, 0);
        run(UST_SECONDS(10), WORK / times);
        cr_expect_geq(in_time, UST_SECONDS(10) / WORK * (times == 2 ? 99 : 90) / 100, "%u",
                      in_time);
        run(UST_SECONDS(1), WORK * 10 / 6);
        run(UST_SECONDS(1), WORK * 10 / 6);
        cr_expect(!refused && longest < 10 * WORK, "%u, %ld", refused, longest);
    }
}

Test(admission, refuses_nothing_of_a_burst_that_fits_or_after_a_stall) {
    hurry = TIMEOUT / 20;
    run(TIMEOUT * 95 / 100, WORK / 2);
    cr_expect(!refused && hurried_away, "%u, %u", refused, hurried_away);
    run(UST_SECONDS(5), WORK * 10 / 6);
    free_at = now + TIMEOUT * 7 / 10;
    run(UST_SECONDS(5), WORK * 10 / 9);
    cr_expect_eq(refused, 0);
}

Test(admission, refuses_nothing_for_a_slow_server_that_has_no_queue) {
    latency = TIMEOUT * 8 / 10;
    run(UST_SECONDS(5), UST_MS(50));
    run(UST_SECONDS(2), UST_US(100));
    cr_expect_eq(refused, 0);
}
