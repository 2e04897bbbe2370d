/* Jobs that take too long or are not wanted any more, and workers that stand still. */
#include "gpu/rig/cue.h"

DEVICE_TEST(a_hung_job_fails_at_the_devices_deadline_unless_it_has_its_own) {
    OPEN(.deadline = UST_MS(300));
    assert_done(PLAY(.lasts = UST_MS(400), .deadline = UST_FOREVER));
    ust_duration submitted = ust_now();
    uint64_t hung = PLAY(.hold = ALWAYS, .idempotent = true);
    uint64_t behind = PLAY();
    const struct result *result = assert_result(hung, UST_FAILED, UST_E_DEADLINE);
    expect_words(result->detail, "play<<<");
    expect_words(result->detail, "300 ms");
    assert_done(behind);
    expect_status(info().cause, UST_E_DEADLINE);
    cr_expect_geq(info().lost_at - submitted, UST_MS(300));
}

DEVICE_TEST(time_spent_waiting_does_not_count_against_a_deadline) {
    OPEN();
    ust_buffer word = make_word(UST_MEMORY_DEVICE, 0);
    PLAY(.lasts = UST_MS(600), .to = word);
    uint64_t in_stream = PLAY(.deadline = UST_MS(300));
    uint64_t for_buffer = PLAY(.stream = 1, .from = word, .deadline = UST_MS(300));
    assert_done(in_stream);
    assert_done(for_buffer);
    expect_unharmed();
}

HOST_TEST(a_hung_job_that_runs_alone_is_blamed_though_a_standby_warms_up_beside_it) {
    OPEN();
    uint64_t warm_up = PLAY(.warm_up = true, .hold = ALWAYS);
    release(warm_up);
    wait_until(ended(warm_up) == 2);
    await_standbys(1);
    record_of(warm_up)->released = 0;
    signal_pid(info().standby_pids[0], SIGKILL);
    wait_until(begun(warm_up) == 3);

    ust_duration submitted = ust_now();
    uint64_t hung = PLAY(.alone = true, .hold = ALWAYS, .deadline = UST_MS(100));
    assert_result(hung, UST_FAILED, UST_E_DEADLINE);
    cr_expect_geq(info().lost_at - submitted, UST_MS(200));
    release(warm_up);
}

DEVICE_TEST(a_frozen_worker_is_replaced_and_no_job_is_blamed) {
    OPEN();
    await_standbys(1);
    signal_worker(SIGSTOP);
    await_generation(2);
    expect_status(info().cause, UST_E_WORKER_LOST);
    uint64_t running = HOLD();
    signal_worker(SIGSTOP);
    assert_result(running, UST_UNKNOWN, UST_E_WORKER_LOST);
    expect_number(assert_done(PLAY())->generation, 3);
}

CALM_TEST(a_waiting_job_is_cancelled_without_running) {
    OPEN();
    ust_buffer word = make_word(UST_MEMORY_DEVICE, 0);
    uint64_t running = HOLD(.to = word, .digit = 1);
    uint64_t unwanted = PLAY(.stream = 1, .from = word, .to = word, .digit = 2);
    uint64_t also_unwanted = PLAY(.stream = 1, .from = word, .to = word, .digit = 3);
    PLAY(.stream = 1, .from = word, .to = word, .digit = 4);
    expect_status(ust_job_cancel(device, address_of(running), UST_CANCEL_WAITING), UST_E_NOT_FOUND);
    assert_ok(ust_job_cancel(device, address_of(unwanted), UST_CANCEL_WAITING));
    assert_ok(ust_job_cancel(device, address_of(also_unwanted), UST_CANCEL_RUNNING));
    assert_result(unwanted, UST_NOT_STARTED, UST_E_CANCELLED);
    assert_result(also_unwanted, UST_NOT_STARTED, UST_E_CANCELLED);
    release(running);
    assert_done(running);
    expect_status(ust_job_cancel(device, address_of(running), UST_CANCEL_RUNNING), UST_E_NOT_FOUND);
    expect_number(read_word(word), 14);
    expect_unharmed();
}

DEVICE_TEST(cancelling_a_running_job_costs_the_context_and_no_other_job) {
    OPEN(.max_restarts = UST_NONE);
    uint64_t unwanted = HOLD(.hold = ALWAYS, .idempotent = true);
    uint64_t behind = PLAY();
    uint64_t beside = HOLD(.stream = 1, .idempotent = true);
    assert_ok(ust_job_cancel(device, address_of(unwanted), UST_CANCEL_RUNNING));
    assert_result(unwanted, UST_UNKNOWN, UST_E_CANCELLED);
    assert_done(behind);
    assert_done(beside);
    expect_number(begun(unwanted), 1);
    await_generation(2);
}

HOST_TEST(cancelling_a_job_in_the_workers_queue_spares_the_one_ahead) {
    OPEN();
    uint64_t ahead = HOLD();
    uint64_t unwanted = PLAY(.hold = ALWAYS);
    assert_done(PLAY(.stream = 1));
    assert_ok(ust_job_cancel(device, address_of(unwanted), UST_CANCEL_RUNNING));
    assert_done(PLAY(.stream = 1, .lasts = UST_MS(30), .idempotent = true));
    release(ahead);
    assert_done(ahead);
    expect_status(await(unwanted)->status, UST_E_CANCELLED);
}
