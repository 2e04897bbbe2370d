/* Spare workers: how many there are, what they have, and who takes over. */
#include "gpu/rig/cue.h"
#include "gpu/rig/sabotage.h"

/* Returns once another is ready in its place. */
static void replace_standby(int signal) {
    int32_t old = info().standby_pids[0];
    signal_pid(old, signal);
    wait_until(info().standby_pids[0] && info().standby_pids[0] != old);
    await_standbys(1);
}

DEVICE_TEST(a_standby_takes_over_with_all_that_was_made_after_it_started) {
    open_bare(UST_DEVICE());
    await_standbys(1);
    int32_t standby = info().standby_pids[0];
    equip();
    assert_ok(ust_buffer_free(device, make_word(UST_MEMORY_SEALED, 9)));
    ust_buffer in = make_word(UST_MEMORY_SEALED, 4);
    ust_buffer out = make_word(UST_MEMORY_HOST, 0);
    await_standbys(1);
    fail_over();
    expect_number(info().worker_pid, standby);
    assert_done(PLAY(.from = in, .to = out, .digit = 2));
    expect_number(read_word(out), 42);
    await_standbys(1);
    expect_number(info().workers_started, 3);
}

DEVICE_TEST(with_no_standby_a_new_worker_takes_over_the_requests_made_meanwhile) {
    OPEN(.standbys = UST_NONE, .max_pending = 2);
    expect_unharmed();
    expect_number(info().standby_pids[0], 0);
    signal_worker(SIGKILL);
    wait_until(info().faults);
    ust_buffer word;
    assert_ok(ust_buffer_alloc(device, UST_MEMORY_DEVICE, 4, fresh_address(), &word));
    uint64_t first = PLAY(.to = word, .digit = 5, .hold = 1);
    PLAY(.stream = 1, .from = word, .to = word, .digit = 6);
    expect_status(submit_cue(CUE(), NEVER), UST_E_FULL);
    release(first);
    expect_number(assert_done(first)->generation, 2);
    expect_number(read_word(word), 56);
    expect_number(info().workers_started, 2);
}

DEVICE_TEST(a_standby_that_dies_or_freezes_is_replaced_and_the_context_stays) {
    OPEN();
    await_standbys(1);
    replace_standby(SIGKILL);
    replace_standby(SIGSTOP);
    expect_unharmed();
    expect_number(info().workers_started, 4);
}

DEVICE_TEST(a_kernel_that_writes_host_memory_waits_up_to_a_second_while_a_context_is_made) {
    struct sabotage *making = &sabotage_begin()[CALL_MAKE_CONTEXT];
    OPEN(FAILING_WORKER);
    ust_buffer direct = make_word(UST_MEMORY_HOST, 0);
    ust_buffer copied = make_word(UST_MEMORY_HOST, 0);
    await_standbys(1);
    making->stalls = true;
    ust_duration killed_at = ust_now();
    signal_pid(info().standby_pids[0], SIGKILL);
    wait_until(making->made == 3);

    uint64_t paused = PLAY(.to = direct, .digit = 1);
    uint64_t behind = PLAY();
    assert_done(PLAY(.stream = 1, .to = copied, .digit = 2, .staged = true));
    wait_until(begun(paused) || begun(behind));
    cr_expect_geq(ust_now() - killed_at, UST_SECONDS(1));
    assert_done(behind);
    expect_number(read_word(direct), 1);
    making->stalls = false;
    await_standbys(1);
    expect_unharmed();
}

DEVICE_TEST(a_standby_makes_no_context_while_a_job_that_may_have_faulted_is_in_flight) {
    struct sabotage *calls = sabotage_begin();
    OPEN(FAILING_WORKER);
    ust_buffer direct = make_word(UST_MEMORY_HOST, 0);
    await_standbys(1);
    assert_done(PLAY(.to = direct));
    uint64_t running = HOLD(.hold = ALWAYS);
    ust_duration killed_at = ust_now();
    signal_pid(info().standby_pids[0], SIGKILL);
    wait_until(calls[CALL_MAKE_CONTEXT].made == 3);
    cr_expect_geq(ust_now() - killed_at, UST_MS(600));
    release(running);
    assert_done(running);
    await_standbys(1);
}

HOST_TEST(a_job_survives_the_loss_of_every_worker_at_once) {
    OPEN(.standbys = UST_MAX_STANDBYS);
    await_standbys(UST_MAX_STANDBYS);
    uint64_t tag = HOLD(.idempotent = true);
    ust_device_info before = info();
    for (size_t i = 0; i < UST_MAX_STANDBYS; i++)
        signal_pid(before.standby_pids[i], i % 2 ? SIGSTOP : SIGKILL);
    signal_pid(before.worker_pid, SIGKILL);
    assert_done(tag);
    await_standbys(UST_MAX_STANDBYS);
}

DEVICE_TEST(each_later_worker_runs_a_warm_up_until_what_it_names_is_freed) {
    OPEN();
    ust_buffer weights = make_word(UST_MEMORY_SEALED, 1);
    uint64_t tag = PLAY(.from = weights, .warm_up = true, .hold = ALWAYS);
    release(tag);
    assert_done(tag);
    wait_until(ended(tag) == 2);
    await_standbys(1);

    record_of(tag)->released = 0;
    signal_pid(info().standby_pids[0], SIGKILL);
    wait_until(begun(tag) == 3);
    expect_number(info().standbys_ready, 0);
    release(tag);
    await_standbys(1);

    assert_ok(ust_buffer_free(device, weights));
    replace_standby(SIGKILL);
    expect_number(begun(tag), 3);
}

HOST_TEST(many_failovers_leave_no_descriptor_and_spend_no_budget) {
    OPEN(.max_restarts = UST_NONE);
    await_standbys(1);
    size_t descriptors = count_descriptors();
    for (int round = 0; round < 25; round++) {
        assert_done(PLAY());
        fail_over();
    }
    await_standbys(1);
    wait_until(count_descriptors() == descriptors);
}

HOST_TEST(a_warm_up_that_hangs_in_a_later_worker_is_dropped) {
    OPEN();
    uint64_t tag = PLAY(.warm_up = true, .hold = ALWAYS, .deadline = UST_MS(250));
    release(tag);
    wait_until(ended(tag) == 2);
    await_standbys(1);
    record_of(tag)->released = 0;
    replace_standby(SIGKILL);
    cr_expect_geq(begun(tag), 3);
    expect_unharmed();
}
