/* Requests that cross each other on their way through the device's actors. */
#include <sched.h>

#include "gpu/rig/cue.h"
#include "gpu/rig/sabotage.h"

/* Each round frees it a little later, so some frees cross the worker's answer. */
HOST_TEST(a_buffer_that_is_freed_while_it_is_made_leaves_the_worker) {
    struct sabotage *calls = sabotage_begin();
    OPEN(FAILING_WORKER, .standbys = UST_NONE);
    fail_over();
    for (ust_duration round = 0; round < 1000; round++) {
        ust_buffer buffer;
        assert_ok(ust_buffer_alloc(device, UST_MEMORY_DEVICE, 4, fresh_address(), &buffer));
        for (ust_duration until = ust_now() + UST_US(round % 300); ust_now() < until;)
            sched_yield();
        assert_ok(ust_buffer_free(device, buffer));
        assert_done(latest_tag());
    }
    cr_expect_gt(calls[CALL_ALLOC].made, 0);
    wait_until(calls[CALL_FREE].made == calls[CALL_ALLOC].made);
}

static ust_buffer renewed;
static ust_kernel missing;

static void refill_in_vain(void *context, ust_device *restored) {
    expect_ok(ust_buffer_restore(restored, renewed));
    expect_ok(ust_submit(
        restored, streams[0],
        UST_JOB(UST_STEPS(UST_LAUNCH(.kernel = missing, ONE_THREAD, UST_ARGS(UST_OUT(renewed))))),
        UST_NOWHERE));
}

HOST_TEST(a_renewed_buffer_whose_refill_never_starts_is_suspect) {
    OPEN(.restore = refill_in_vain);
    renewed = make_word(UST_MEMORY_DEVICE, 7);
    assert_ok(ust_kernel_find(device, module, "absent", fresh_address(), &missing));
    await(latest_tag());
    uint64_t poison = HOLD(.deed = ILLEGAL_ADDRESS);
    uint64_t reader = PLAY(.from = renewed);
    release(poison);
    await(poison);
    assert_result(reader, UST_NOT_STARTED, UST_E_SUSPECT);
}

HOST_TEST(a_job_with_no_steps_completes_after_cancelled_ones) {
    enum { JOBS = 20000 };
    OPEN(.max_pending = 2 * JOBS);
    ust_buffer word = make_word(UST_MEMORY_DEVICE, 0);
    ust_inbox *own = NULL;
    assert_ok(ust_inbox_open(sys, &own));
    uint64_t blocker = HOLD(.stream = 1, .to = word);
    uint64_t ahead = PLAY(.lasts = UST_MS(1), .hold = 1);
    for (size_t i = 0; i < JOBS; i++)
        assert_ok(ust_submit(device, streams[0],
                             UST_JOB(UST_STEPS(UST_ZERO(.to = word, .size = 4))),
                             UST_TO(ust_inbox_actor(own), 1)));
    assert_ok(
        ust_submit(device, streams[0], UST_JOB(.step_count = 0), UST_TO(ust_inbox_actor(own), 2)));
    wait_until(begun(ahead));
    release(ahead);
    assert_ok(ust_job_cancel(device, UST_TO(ust_inbox_actor(own), 1), UST_CANCEL_WAITING));
    const ust_message *message = NULL;
    for (size_t i = 0; i <= JOBS; i++) {
        assert_ok(ust_inbox_receive(own, PATIENCE, &message));
        if (message->tag == 2)
            cr_expect_eq(i, JOBS, "it came after %zu of them", i);
    }
    release(blocker);
    await(blocker);
    await(ahead);
    ust_inbox_close(own);
}
