/* What a job can ask for itself, and what its completion then says. */
#include "gpu/rig/cue.h"

DEVICE_TEST(a_timed_job_gives_its_own_time_on_the_card_and_not_its_wait) {
    enum { FIRST = 40, SECOND = 3 };
    OPEN();
    ust_buffer word = make_word(UST_MEMORY_HOST, 0);
    for (int tracks = 0; tracks < 2; tracks++) {
        assert_ok(ust_overlap_track(device, tracks));
        ust_duration began = ust_now();
        uint64_t untimed = PLAY(.lasts = UST_MS(FIRST));
        uint64_t timed = PLAY(.lasts = UST_MS(SECOND), .timed = true, .staged = true, .to = word);
        ust_duration time = assert_done(timed)->card_time;
        cr_expect_geq(time, UST_MS(SECOND) * 9 / 10);
        cr_expect_leq(time, ust_now() - began - UST_MS(FIRST) * 9 / 10);
        expect_number(assert_done(untimed)->card_time, 0);
    }
    uint64_t held = HOLD();
    for (int i = 0; i < 8; i++)
        PLAY(.timed = true, .coalesce = UST_COALESCE_ALWAYS);
    release(held);
    for (uint64_t tag = held + 1; tag <= latest_tag(); tag++)
        cr_expect_gt(assert_done(tag)->card_time, 0);
    expect_number(info().jobs_coalesced, 0);
}

DEVICE_TEST(a_jobs_own_max_attempts_replaces_the_devices) {
    OPEN(.max_attempts = 2);
    uint64_t once = HOLD(.idempotent = true, .max_attempts = 1);
    fail_over();
    expect_number(assert_result(once, UST_UNKNOWN, UST_E_WORKER_LOST)->attempts, 1);

    uint64_t thrice = HOLD(.idempotent = true, .hold = 2, .max_attempts = 3);
    fail_over();
    wait_until(begun(thrice) == 2);
    fail_over();
    expect_number(assert_done(thrice)->attempts, 3);
}

static uint32_t step_at_fault(bool alone, size_t launches, ust_buffer word) {
    ust_address address = fresh_address();
    ust_step steps[] = {UST_ZERO(.to = word, .size = sizeof(uint32_t)),
                        CUE_STEP(address.tag, .deed = launches == 1 ? ILLEGAL_ADDRESS : BEHAVE),
                        CUE_STEP(address.tag, .deed = ILLEGAL_ADDRESS), CUE_STEP(address.tag)};
    assert_ok(ust_submit(device, streams[0],
                         UST_JOB(.steps = steps, .step_count = 1 + launches, .alone = alone),
                         address));
    return assert_result(address.tag, UST_FAILED, UST_E_FAULT)->failed_step;
}

DEVICE_TEST(the_step_of_an_unguarded_fault_is_given_only_where_it_is_known) {
    OPEN();
    ust_buffer word = make_word(UST_MEMORY_HOST, 0);
    expect_number(step_at_fault(false, 1, word), 2);
    expect_number(step_at_fault(false, 3, word), 0);
    expect_number(step_at_fault(true, 3, word), 3);
}
