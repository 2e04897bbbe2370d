/* Native operations that block. */
#include "gpu/jobs/stage.h"

static ust_kernel aside, in_the_way;

static void load_waits(void) {
    ust_module waits = load_image(image_beside("jobs/waits.so"), UST_GUARD_OFF);
    aside = kernel_of(waits, "wait_aside");
    in_the_way = kernel_of(waits, "wait_in_the_way");
}

/* The second of three steps. The others add the digits 1 and 2 to the cue's `to`, if it has one. */
static uint64_t call(ust_kernel operation, const struct cue *cue) {
    ust_address address = fresh_address();
    struct cue_room room;
    ust_step step = cue_step(cue, address.tag, &room);
    step.kernel = operation;
    step.arg_count = 2;
    assert_ok(
        ust_submit(device, streams[cue->stream],
                   UST_JOB(UST_STEPS(CUE_STEP(0, .from = cue->to, .to = cue->to, .digit = 1), step,
                                     CUE_STEP(0, .from = cue->to, .to = cue->to, .digit = 2)),
                           .idempotent = cue->idempotent, .deadline = cue->deadline, .timed = true),
                   address));
    return address.tag;
}

CALM_TEST(a_blocking_operation_holds_up_its_own_stream_and_no_other) {
    OPEN();
    load_waits();
    ust_buffer word = make_word(UST_MEMORY_HOST, 0);
    volatile uint32_t *value = data_of(word);
    uint64_t waits = call(aside, CUE(.hold = 1, .to = word));
    uint64_t behind = PLAY(.from = word, .to = word, .digit = 3);
    uint64_t beside = call(aside, CUE(.stream = 1, .hold = 1));
    wait_until(begun(waits) && begun(beside));
    assert_done(call(in_the_way, CUE(.stream = 2)));
    release(beside);
    assert_done(beside);
    expect_number(*value, 1);
    release(waits);
    cr_expect_gt(assert_done(waits)->card_time, 0);
    assert_done(behind);
    expect_number(*value, 123);

    const struct result *refusal =
        assert_result(call(aside, CUE(.digit = 5)), UST_FAILED, UST_E_OPERATION);
    expect_number(refusal->driver_error, 5);
    expect_number(refusal->failed_step, 2);
}

static void expect_guilty(uint64_t tag) {
    const struct result *result = assert_result(tag, UST_FAILED, UST_E_FAULT);
    expect_number(result->attempts, 1);
    expect_number(result->failed_step, 2);
}

DEVICE_TEST(a_crash_is_blamed_on_the_operation_whose_thread_it_was) {
    OPEN();
    load_waits();
    for (size_t crashes = 0; crashes < 2; crashes++) {
        uint64_t tags[2];
        for (size_t i = 0; i < 2; i++) {
            tags[i] = call(i ? in_the_way : aside,
                           CUE(.stream = i ? crashes * 2 : 1, .hold = 1, .idempotent = true,
                               .deed = i == crashes ? CALL_ABORT : BEHAVE));
            wait_until(begun(tags[i]));
        }
        release(tags[crashes]);
        expect_guilty(tags[crashes]);
        expect_number(assert_done(tags[!crashes])->attempts, 2);
    }
    uint64_t hangs = call(aside, CUE(.hold = ALWAYS, .deadline = UST_MS(200)));
    expect_number(assert_result(hangs, UST_FAILED, UST_E_DEADLINE)->blame, UST_BLAME_GUILTY);
}

DEVICE_TEST(other_streams_deadlines_run_and_modules_load_while_an_operation_blocks) {
    OPEN_GUARDED();
    load_waits();
    uint64_t waits =
        call(aside, CUE(.stream = 1, .hold = 1, .idempotent = true, .deadline = UST_FOREVER));
    wait_until(begun(waits));
    load_kinds(UST_GUARD_OFF);

    ust_address guilty = fresh_address();
    ust_step skipped = CUE_STEP(guilty.tag, .deed = BEHAVE);
    skipped.kernel = aside;
    skipped.arg_count = 2;
    assert_ok(ust_submit(device, streams[0],
                         UST_JOB(UST_STEPS(STEP(guilty.tag, .verb = DO_TRAP), skipped)), guilty));
    assert_contained(guilty.tag, UST_FAULT_TRAP);
    expect_number(begun(guilty.tag), 0);

    expect_status(await(PLAY(.hold = ALWAYS, .deadline = UST_MS(100)))->status, UST_E_DEADLINE);
    expect_number(assert_done(waits)->attempts, 2);
}
