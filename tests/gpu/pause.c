/* Which workers pause the jobs that write host memory. A teardown on `host` is over too soon to be
 * watched, so these read the rule itself; standbys.c has the jobs. */
#include <stdlib.h>

#include "gpu/job.h"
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

/* The pause begins by the clock, so under the lock too. Each round has it begin a little later. */
Test(pause, one_that_begins_while_a_graph_is_gathered_leaves_a_length_that_the_worker_takes) {
    enum { JOBS = 2 * SHORTEST_GRAPH, ROUNDS = 20000 };
    static struct wire_job wire = {.size = sizeof wire, .step_count = 1};
    static struct resource kernel = {
        .kind = RESOURCE_KERNEL, .state = RESOURCE_MADE, .holders = UINT32_MAX};
    struct list *queue = &one.lanes[1].queue;
    for (size_t i = 0; i < JOBS; i++) {
        struct job *job = calloc(1, sizeof *job + sizeof(struct use));
        *job = (struct job){.lane = 1,
                            .serial = i,
                            .exposes_host = true,
                            .coalesce = UST_COALESCE_ALWAYS,
                            .wire = &wire,
                            .use_count = 1};
        job->uses[0] = (struct use){.job = job, .resource = &kernel};
        list_append(queue, &job->node);
    }
    one.active = &one.workers[1];
    cr_expect_eq(coalesce_batch(&one, job_of(queue->first)), JOBS);
    *worker = (struct worker){.state = WORKER_LOST, .was_active = true};
    for (ust_duration round = 0; round < ROUNDS; round++) {
        worker->killed_at = ust_now() - UST_MS(2) + round / 4;
        uint32_t count = coalesce_batch(&one, job_of(queue->first));
        if (count != 1 && count != SHORTEST_GRAPH && count != JOBS)
            cr_assert_fail("a batch of %u", count);
    }
    for (struct job *job; (job = job_of(list_shift(queue)));)
        free(job);
}
