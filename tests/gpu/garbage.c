/* A stray write lands in the memory that a worker shares with the program. */
#include "gpu/ipc/protocol.h"
#include "gpu/rig/cue.h"

#define FIELD(name) \
    { offsetof(struct channel, name), sizeof(((struct channel *)NULL)->name) }

static const struct region {
    size_t offset, size;
} regions[] = {{0, offsetof(struct channel, rings[STREAMS + 1])},
               FIELD(counters),
               FIELD(lanes[1].ring_written),
               FIELD(doorbell),
               FIELD(requests_sent),
               FIELD(dismissed),
               FIELD(parent_asleep),
               FIELD(worker_asleep),
               FIELD(alive),
               FIELD(faulted),
               FIELD(looped_at),
               FIELD(lanes),
               FIELD(lanes[1].cells),
               FIELD(rings[1])};

static void scribble_among_jobs(struct garbage garbage) {
    uint64_t running = HOLD(.idempotent = true);
    uint64_t behind = PLAY();
    ust_step step =
        UST_LAUNCH(.kernel = find_kernel("scribble"), ONE_THREAD, UST_ARGS(UST_VALUE(garbage)));
    await(submit(1, UST_JOB(.steps = &step, .step_count = 1)));
    if (has_completed(running))
        cr_expect_eq(begun(running), 2, "a job that was held has completed");
    release(running);
    for (uint64_t tag = running; tag <= behind; tag++)
        if (await(tag)->outcome == UST_DONE)
            cr_expect_geq(ended(tag), 1, "a job that did not end is done");
    cr_expect_leq(begun(behind), 1);
    for (size_t i = 0; i < STREAMS; i++) {
        uint64_t tag = PLAY(.stream = i, .idempotent = true);
        assert_done(tag);
        cr_expect_geq(ended(tag), 1);
    }
    make_buffer(UST_MEMORY_DEVICE, 1);
}

static void scribble_everywhere(struct garbage garbage) {
    OPEN(.max_restarts = UST_UNLIMITED);
    for (size_t i = 0; i < LENGTH(regions); i++) {
        garbage.offset = regions[i].offset;
        garbage.size = regions[i].size;
        garbage.seed += garbage.seed ? 1 : 0;
        scribble_among_jobs(garbage);
    }
    cr_expect_gt(info().faults, 0);
}

HOST_TEST(random_bytes_in_the_channel_cost_at_most_the_context) {
    scribble_everywhere((struct garbage){.seed = 1});
}

HOST_TEST(zeroes_in_the_channel_cost_at_most_the_context) {
    scribble_everywhere((struct garbage){.byte = 0});
}

HOST_TEST(ones_in_the_channel_cost_at_most_the_context) {
    scribble_everywhere((struct garbage){.byte = 0xff});
}
