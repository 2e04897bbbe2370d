/* Jobs that run only if others were done. */
#include "gpu/jobs/stage.h"

static uint64_t play_after(const struct cue *cue, ust_job_id *id, const ust_job_id *after,
                           size_t count) {
    ust_address address = fresh_address();
    struct cue_room room;
    ust_step step = cue_step(cue, address.tag, &room);
    assert_ok(ust_submit(device, streams[cue->stream],
                         UST_JOB(.steps = &step, .step_count = 1, .idempotent = cue->idempotent,
                                 .coalesce = cue->coalesce, .id = id, .after = after,
                                 .after_count = count),
                         address));
    return address.tag;
}

static void expect_skipped(uint64_t tag) {
    assert_result(tag, UST_NOT_STARTED, UST_E_DEPENDENCY);
    expect_number(begun(tag), 0);
}

DEVICE_TEST(a_job_waits_for_those_that_it_names_and_others_pass) {
    OPEN();
    ust_job_id ids[2];
    uint64_t first = play_after(CUE(.hold = 1), &ids[0], NULL, 0);
    uint64_t second = play_after(CUE(.stream = 1, .hold = 1), &ids[1], NULL, 0);
    uint64_t both = play_after(CUE(.stream = 2), NULL, ids, 2);
    release(second);
    assert_done(second);
    assert_done(PLAY(.stream = 3));
    expect_number(begun(both), 0);
    release(first);
    cr_expect_gt(assert_done(both)->place, assert_done(first)->place);
    assert_done(play_after(CUE(.stream = 2), NULL, ids, 2));

    ust_job_id last = ids[0];
    for (int i = 0; i < 200; i++)
        play_after(CUE(.stream = (size_t)i % 2, .coalesce = UST_COALESCE_ALWAYS), &last, &last, 1);
    for (uint64_t tag = latest_tag() - 198; tag <= latest_tag(); tag++)
        cr_expect_gt(assert_done(tag)->place, assert_done(tag - 1)->place);
}

DEVICE_TEST(a_failure_of_any_kind_skips_all_that_depend_on_it_and_no_others) {
    OPEN_GUARDED();
    ust_job_id failed, skipped;
    uint64_t held = HOLD();
    ust_address guilty = fresh_address();
    assert_ok(ust_submit(device, streams[0],
                         UST_JOB(UST_STEPS(STEP(guilty.tag, .verb = DO_TRAP)), .id = &failed),
                         guilty));
    uint64_t next = play_after(CUE(.stream = 0), &skipped, &failed, 1);
    uint64_t unrelated = PLAY();
    uint64_t beyond = play_after(CUE(.stream = 1), NULL, &skipped, 1);
    release(held);
    assert_contained(guilty.tag, UST_FAULT_TRAP);
    expect_skipped(next);
    expect_skipped(beyond);
    assert_done(unrelated);
    expect_skipped(play_after(CUE(.stream = 2), NULL, &failed, 1));

    held = play_after(CUE(.hold = 1), &skipped, NULL, 0);
    uint64_t cancelled = play_after(CUE(.stream = 1), &failed, &skipped, 1);
    next = play_after(CUE(.stream = 2), NULL, &failed, 1);
    assert_ok(ust_job_cancel(device, address_of(cancelled), UST_CANCEL_WAITING));
    expect_skipped(next);
    release(held);
}

DEVICE_TEST(a_dependency_holds_through_a_failover_and_its_verdicts) {
    OPEN();
    ust_job_id innocent, guilty;
    uint64_t replayed = play_after(CUE(.hold = 1, .idempotent = true), &innocent, NULL, 0);
    uint64_t poison = play_after(
        CUE(.stream = 1, .hold = 1, .idempotent = true, .deed = ILLEGAL_ADDRESS), &guilty, NULL, 0);
    uint64_t runs = play_after(CUE(.stream = 1), NULL, &innocent, 1);
    uint64_t does_not = play_after(CUE(.stream = 0), NULL, &guilty, 1);
    wait_until(begun(replayed) && begun(poison));
    release(poison);
    assert_result(poison, UST_FAILED, UST_E_FAULT);
    expect_skipped(does_not);
    cr_expect_gt(assert_done(runs)->place, assert_done(replayed)->place);
}

HOST_TEST(an_id_is_never_taken_for_a_success_once_its_failure_is_forgotten) {
    enum { KEPT = 4096 };
    OPEN();
    ust_job_id done, failed, later, none = {0};
    assert_done(play_after(CUE(.deed = BEHAVE), &done, NULL, 0));
    await(submit(0,
                 UST_JOB(UST_STEPS(UST_LAUNCH(.kernel = play_kernel, ONE_THREAD)), .id = &failed)));
    expect_refusal(TRY(UST_AFTER(none)), UST_E_NULL_HANDLE, "id is null");
    expect_refusal(TRY(UST_AFTER(done), .warm_up = true), UST_E_INVALID, "warm-up");
    expect_refusal(TRY(.after = &done, .after_count = UST_MAX_AFTER + 1), UST_E_LIMIT,
                   "UST_MAX_AFTER");
    expect_status(TRY(UST_AFTER(failed, none), .id = &none), UST_E_NULL_HANDLE);
    expect_number(none.device, 0);

    later = failed;
    for (int i = 1; i <= KEPT; i++) {
        if (i % 1024 == 0) {
            assert_done(submit(0, UST_JOB(UST_AFTER(done))));
            assert_result(submit(0, UST_JOB(UST_AFTER(failed))), UST_NOT_STARTED, UST_E_DEPENDENCY);
        }
        assert_ok(
            ust_submit(device, streams[0], UST_JOB(UST_AFTER(later), .id = &later), UST_NOWHERE));
    }
    assert_done(submit(0, UST_JOB(.step_count = 0)));
    expect_refusal(TRY(UST_AFTER(failed)), UST_E_FREED, "forgotten");
    assert_result(submit(0, UST_JOB(UST_AFTER(later))), UST_NOT_STARTED, UST_E_DEPENDENCY);
}
