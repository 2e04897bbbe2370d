/* What each kind of memory is worth after a loss, and the restore hook. */
#include "gpu/rig/cue.h"

static uint64_t address_on_device(ust_buffer buffer) {
    uint64_t tag = PLAY(.from = buffer);
    assert_done(tag);
    return record_of(tag)->read_at;
}

static void cause_fault(void) {
    assert_result(PLAY(.deed = ILLEGAL_ADDRESS), UST_FAILED, UST_E_FAULT);
}

DEVICE_TEST(durable_buffers_keep_their_addresses_and_contents_through_kills) {
    OPEN();
    ust_buffer buffers[] = {make_word(UST_MEMORY_SEALED, 1), make_word(UST_MEMORY_DURABLE, 2),
                            make_buffer(UST_MEMORY_SEALED, 5 << 20)};
    write_word(buffers[2], 3);
    uint64_t addresses[LENGTH(buffers)];
    for (size_t i = 0; i < LENGTH(buffers); i++)
        addresses[i] = address_on_device(buffers[i]);
    for (int round = 0; round < 2; round++) {
        fail_over();
        for (size_t i = 0; i < LENGTH(buffers); i++) {
            expect_number(address_on_device(buffers[i]), addresses[i]);
            expect_number(read_word(buffers[i]), i + 1);
        }
    }
}

DEVICE_TEST(thousands_of_small_durable_buffers_share_their_memory_and_descriptors) {
    enum { COUNT = 3000, SIZE = 100 };
    static ust_buffer buffers[COUNT];
    OPEN(.standbys = UST_NONE);
    ust_buffer numbers = make_buffer(UST_MEMORY_HOST, COUNT * sizeof(uint32_t));
    uint32_t *words = data_of(numbers);
    size_t descriptors = count_descriptors();
    for (uint32_t i = 0; i < COUNT; i++) {
        words[i] = i;
        assert_ok(ust_buffer_alloc(device, i % 20 ? UST_MEMORY_DURABLE : UST_MEMORY_SEALED, SIZE,
                                   UST_NOWHERE, &buffers[i]));
    }
    for (size_t i = 0; i < COUNT; i++)
        SUBMIT(UST_COPY(.to = buffers[i], .from = numbers, .from_offset = 4 * i, .size = 4));
    RUN(UST_ZERO(.to = numbers, .size = COUNT * sizeof(uint32_t)));
    cr_expect_leq(count_descriptors(), descriptors + 4);
    cr_expect_leq(info().memory_used, 32 << 20);
    fail_over();
    for (size_t i = 0; i < COUNT; i++) {
        expect_ok(ust_submit(device, streams[0],
                             UST_JOB(UST_STEPS(UST_COPY(.to = numbers, .to_offset = 4 * i,
                                                        .from = buffers[i], .size = 4))),
                             UST_NOWHERE));
        expect_ok(ust_buffer_free(device, buffers[i]));
    }
    assert_done(submit(0, UST_JOB(.step_count = 0)));
    for (uint32_t i = 0; i < COUNT; i++)
        expect_number(words[i], i);
    expect_number(info().memory_used, 0);
    wait_until(count_descriptors() == descriptors);
}

DEVICE_TEST(a_kernel_that_writes_to_sealed_memory_faults_and_changes_nothing) {
    OPEN();
    ust_buffer sealed = make_word(UST_MEMORY_SEALED, 7);
    for (int round = 0; round < 2; round++) { /* in the worker that filled it, and in its heir */
        assert_result(PLAY(.to = sealed, .lies = true, .digit = 9), UST_FAILED, UST_E_FAULT);
        expect_number(read_word(sealed), 7);
    }
}

CALM_TEST(sealed_memory_is_filled_only_while_no_kernel_runs) {
    OPEN();
    ust_buffer sealed = make_word(UST_MEMORY_SEALED, 7);
    uint64_t kernel = PLAY(.stream = 1, .lasts = UST_MS(50));
    wait_until(begun(kernel));
    RUN(UST_ZERO(.to = sealed, .size = 4));
    expect_number(ended(kernel), 1);
    expect_number(read_word(sealed), 0);
}

DEVICE_TEST(a_writable_durable_buffer_is_suspect_after_a_fault_until_it_is_restored) {
    OPEN();
    ust_buffer writable = make_word(UST_MEMORY_DURABLE, 5);
    uint64_t poison = HOLD(.deed = ILLEGAL_ADDRESS);
    uint64_t queued = PLAY(.from = writable, .idempotent = true);
    release(poison);
    assert_result(poison, UST_FAILED, UST_E_FAULT);
    expect_status(submit_cue(CUE(.from = writable), NEVER), UST_E_SUSPECT);
    assert_ok(ust_buffer_restore(device, writable));
    assert_result(queued, UST_NOT_STARTED, UST_E_SUSPECT);
    expect_number(read_word(writable), 5);
}

DEVICE_TEST(a_kill_makes_suspect_only_what_an_unfinished_job_was_writing) {
    OPEN();
    ust_buffer read = make_word(UST_MEMORY_DURABLE, 1);
    ust_buffer abandoned = make_word(UST_MEMORY_DURABLE, 0);
    ust_buffer rewritten = make_word(UST_MEMORY_DURABLE, 0);
    uint64_t once = HOLD(.from = read, .to = abandoned);
    HOLD(.stream = 1, .from = read, .to = rewritten, .digit = 2, .idempotent = true);
    signal_worker(SIGKILL);
    assert_result(once, UST_UNKNOWN, UST_E_WORKER_LOST);
    expect_status(submit_cue(CUE(.from = abandoned), NEVER), UST_E_SUSPECT);
    expect_number(read_word(rewritten), 12);
}

DEVICE_TEST(a_device_buffer_is_stale_from_the_moment_that_its_context_is_lost) {
    OPEN(.standbys = UST_NONE);
    ust_buffer old = make_word(UST_MEMORY_DEVICE, 1);
    uint64_t running = HOLD(.from = old, .idempotent = true);
    uint64_t queued = PLAY(.from = old);
    signal_worker(SIGKILL);
    for (ust_duration deadline = ust_now() + PATIENCE; !info().faults;) /* with no nap */
        cr_assert_lt(ust_now(), deadline);
    expect_status(submit_cue(CUE(.from = old), NEVER), UST_E_STALE);
    expect_number(info().memory_used, 0);
    assert_result(queued, UST_NOT_STARTED, UST_E_STALE);
    expect_number(await(running)->outcome, UST_UNKNOWN);
    await_generation(2);
    expect_number(read_word(make_word(UST_MEMORY_DEVICE, 2)), 2);
    expect_status(submit_cue(CUE(.to = old), NEVER), UST_E_STALE);
    expect_refusal(ust_buffer_restore(device, old), UST_E_STALE, "restore hook");
    expect_ok(ust_buffer_free(device, old));
    expect_status(ust_buffer_free(device, old), UST_E_FREED);
}

enum { RESTORE_TAG = TAGS - 1 };

struct restoration {
    ust_buffer source, on_device, writable;
    uint32_t hold;
    _Atomic unsigned runs;
};

/* Sets the two buffers to the source's word with a 1, and then a 2, behind it. */
static void restore(void *context, ust_device *restored) {
    struct restoration *plan = context;
    ust_address nowhere = {.tag = RESTORE_TAG};
    expect_ok(ust_buffer_restore(restored, plan->on_device));
    expect_ok(ust_buffer_restore(restored, plan->writable));
    expect_ok(submit_cue(
        CUE(.from = plan->source, .to = plan->on_device, .digit = 1, .hold = plan->hold), nowhere));
    expect_ok(submit_cue(
        CUE(.stream = 1, .from = plan->on_device, .to = plan->writable, .digit = 2), nowhere));
    plan->runs++;
}

static void open_restored(struct restoration *plan) {
    OPEN(.restore = restore, .context = plan);
    plan->source = make_word(UST_MEMORY_SEALED, 7);
    plan->on_device = make_word(UST_MEMORY_DEVICE, 0);
    plan->writable = make_word(UST_MEMORY_DURABLE, 0);
    expect_number(plan->runs, 0);
}

DEVICE_TEST(the_restore_hook_rebuilds_buffers_before_queued_work_resumes) {
    static struct restoration plan = {.hold = 1};
    open_restored(&plan);
    ust_buffer outs[] = {make_word(UST_MEMORY_HOST, 0), make_word(UST_MEMORY_HOST, 0)};
    uint64_t poison = HOLD(.deed = ILLEGAL_ADDRESS);
    uint64_t queued = PLAY(.from = plan.on_device, .to = outs[0], .digit = 3);
    PLAY(.from = plan.writable, .to = outs[1], .digit = 4);
    release(poison);
    wait_until(begun(RESTORE_TAG));
    uint64_t unrelated = PLAY(.stream = 2);
    assert_result(poison, UST_FAILED, UST_E_FAULT);
    expect_number(info().health, UST_HEALTH_RECOVERING);
    expect_number(begun(queued) + begun(unrelated), 0);
    release(RESTORE_TAG);
    expect_number(read_word(outs[0]), 713);
    expect_number(read_word(outs[1]), 7124);
    expect_number(plan.runs, 1);
}

HOST_TEST(a_context_that_is_lost_while_it_is_restored_is_restored_again) {
    static struct restoration plan = {.hold = 1};
    open_restored(&plan);
    cause_fault();
    wait_until(begun(RESTORE_TAG));
    fail_over();
    expect_number(read_word(plan.writable), 712);
    expect_number(plan.runs, 2);
}

static void restore_alone(void *context, ust_device *restored) {
    expect_ok(submit_cue(CUE(.alone = true), (ust_address){.tag = RESTORE_TAG}));
}

HOST_TEST(a_restore_job_that_runs_alone_waits_for_no_queued_job) {
    OPEN(.restore = restore_alone);
    uint64_t poison = HOLD(.alone = true, .deed = ILLEGAL_ADDRESS);
    uint64_t queued = PLAY(.stream = 1);
    release(poison);
    assert_done(queued);
    expect_number(ended(RESTORE_TAG), 1);
}

static void restore_badly(void *context, ust_device *restored) {
    expect_ok(submit_cue(CUE(.deed = TRAP), (ust_address){.tag = RESTORE_TAG}));
}

HOST_TEST(a_restore_job_that_always_faults_fails_the_device) {
    OPEN(.restore = restore_badly, .max_restarts = 2);
    cause_fault();
    wait_until(info().health == UST_HEALTH_FAILED);
    expect_number(begun(RESTORE_TAG), 3);
}

HOST_TEST(a_sealed_fill_that_waits_for_quiet_survives_a_kill_and_its_cancellation) {
    OPEN();
    ust_buffer kept = make_word(UST_MEMORY_SEALED, 7);
    ust_buffer cleared = make_word(UST_MEMORY_SEALED, 7);
    HOLD(.idempotent = true);
    uint64_t unwanted = submit(1, UST_JOB(UST_STEPS(UST_ZERO(.to = kept, .size = 4))));
    uint64_t wanted = SUBMIT(UST_ZERO(.to = cleared, .size = 4));
    assert_ok(ust_job_cancel(device, address_of(unwanted), UST_CANCEL_WAITING));
    signal_worker(SIGKILL);
    assert_done(wanted);
    expect_number(read_word(kept), 7);
    expect_number(read_word(cleared), 0);
}
