/* Which workers pause the jobs that write host memory. A teardown on `host` is over too soon to be
 * watched, so these read the rule itself; standbys.c has the jobs. */
#include "gpu/device.h"
#include "support/check.h"

TestSuite(pause, .timeout = SUITE_TIMEOUT);

static ust_device one = {.places_used = 1};
static struct worker *const worker = one.workers;

Test(pause, a_killed_worker_pauses_them_for_a_second_unless_it_is_reaped) {
    ust_duration killed_at = ust_now() - UST_MS(10);
    *worker = (struct worker){.state = WORKER_LOST, .killed_at = killed_at};
    cr_expect(pause_is_on(&one) || ust_now() - killed_at >= UST_SECONDS(1));
    worker->state = WORKER_UNUSED;
    cr_expect_not(pause_is_on(&one));
    *worker = (struct worker){.state = WORKER_LOST, .killed_at = killed_at - UST_SECONDS(1)};
    cr_expect_not(pause_is_on(&one));
}

Test(pause, a_standby_that_has_died_unnoticed_pauses_them) {
    static struct channel channel;
    *worker = (struct worker){.state = WORKER_READY, .channel = &channel};
    cr_expect_not(pause_is_on(&one));
    channel.alive = FUTEX_OWNER_DIED;
    cr_expect(pause_is_on(&one));
}

Test(pause, the_news_of_a_standbys_death_does_not_lift_the_pause) {
    ust_duration noticed_at = ust_now();
    *worker = (struct worker){.state = WORKER_LOST, .killed_at = noticed_at};
    cr_expect(pause_is_on(&one) || ust_now() - noticed_at >= UST_SECONDS(1));
}
