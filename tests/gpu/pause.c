/* Which workers pause the jobs that write host memory. A teardown on `host` is over too soon to be
 * watched, so these read the rule itself; standbys.c has the jobs. */
#include "gpu/device/pause.h"

#include <stdlib.h>

#include "gpu/stream/coalesce.h"
#include "support/check.h"

TestSuite(pause, .timeout = SUITE_TIMEOUT);

static struct core core;
static struct resources resources = {.core = &core};
static struct streams streams = {.core = &core, .resources = &resources};
static struct device_actor one = {.streams = &streams, .places_used = 1};
static struct worker *const worker = one.workers;

static bool pauses(enum worker_state state, ust_duration killed_at) {
    worker->state = state;
    worker->loss.killed_at = killed_at;
    pause_publish(&one);
    return pause_is_on(&streams.pause);
}

Test(pause, a_killed_worker_pauses_them_for_a_second_unless_it_is_reaped) {
    ust_duration killed_at = ust_now() - UST_MS(10);
    worker->loss.was_active = true;
    cr_expect(pauses(WORKER_LOST, killed_at) || ust_now() - killed_at >= UST_SECONDS(1));
    cr_expect_not(pauses(WORKER_REAPED, killed_at));
    cr_expect_not(pauses(WORKER_LOST, killed_at - UST_SECONDS(1)));
}

Test(pause, a_standby_that_has_died_unnoticed_pauses_them) {
    static struct channel channel;
    worker->lanes.channel = &channel;
    cr_expect_not(pauses(WORKER_READY, 0));
    channel.alive = FUTEX_OWNER_DIED;
    cr_expect(pause_is_on(&streams.pause));
}

Test(pause, the_news_of_a_standbys_death_does_not_lift_the_pause) {
    ust_duration noticed_at = ust_now();
    cr_expect(pauses(WORKER_LOST, noticed_at) || ust_now() - noticed_at >= UST_SECONDS(1));
}

/* The pause begins by the clock, so under the lock too. Each round has it begin a little later. */
Test(pause, one_that_begins_while_a_graph_is_gathered_leaves_a_length_that_the_worker_takes) {
    enum { JOBS = 2 * SHORTEST_GRAPH, ROUNDS = 20000 };
    static struct wire_job wire = {.size = sizeof wire, .step_count = 1};
    static struct resource kernel = {.kind = RESOURCE_KERNEL, .state = RESOURCE_MADE};
    static struct stream stream = {.streams = &streams, .lane = 1, .queued = JOBS};
    for (size_t i = 0; i < JOBS; i++) {
        struct job *job = calloc(1, sizeof *job);
        *job = (struct job){.stream = &stream,
                            .exposes_host = true,
                            .coalesce = UST_COALESCE_ALWAYS,
                            .kernel = &kernel,
                            .wire = &wire};
        list_append(&stream.queue, &job->node);
    }
    cr_expect_eq(coalesce_batch(&stream, &worker->lanes), JOBS);
    streams.pause.until = UST_FOREVER;
    for (ust_duration round = 0; round < ROUNDS; round++) {
        streams.pause.from = ust_now() + round / 4;
        uint32_t count = coalesce_batch(&stream, &worker->lanes);
        if (count != 1 && count != SHORTEST_GRAPH && count != JOBS)
            cr_assert_fail("a batch of %u", count);
    }
    for (struct job *job; (job = job_of(list_shift(&stream.queue)));)
        free(job);
}
