/* Memory and handles that nobody wants any more, and mail that nobody reads. */
#include <errno.h>
#include <stdio.h>

#include "gpu/rig/cue.h"
#include "gpu/rig/sabotage.h"
#include "support/ledger.h"

enum { MIB = 1 << 20, ROUNDS = 300 };

/* Until `stalls` is cleared, the worker is in a request and takes no other. */
static uint64_t stall_worker(struct sabotage *calls) {
    uint32_t made = calls[CALL_KERNEL_FIND].made;
    calls[CALL_KERNEL_FIND].stalls = true;
    assert_ok(ust_kernel_find(device, module, "nothing", fresh_address(), &(ust_kernel){0}));
    wait_until(calls[CALL_KERNEL_FIND].made > made);
    return latest_tag();
}

HOST_TEST(a_buffer_that_is_freed_before_it_is_made_holds_nothing) {
    struct sabotage *calls = sabotage_begin();
    OPEN(FAILING_WORKER, .standbys = UST_NONE);
    uint64_t lookup = stall_worker(calls);
    size_t descriptors = count_descriptors();
    for (size_t i = 0; i < ROUNDS; i++) {
        ust_buffer buffer;
        ust_memory memory = (ust_memory)(i % (UST_MEMORY_SEALED + 1));
        size_t size = i % 3 ? info().memory / 4 * 3 : 100;
        assert_ok(ust_buffer_alloc(device, memory, size, fresh_address(), &buffer));
        assert_ok(ust_buffer_free(device, buffer));
        assert_done(latest_tag());
        expect_number(info().memory_used, 0);
    }
    expect_number(count_descriptors(), descriptors);
    calls[CALL_KERNEL_FIND].stalls = false;
    assert_done(lookup);
    expect_unharmed();
}

HOST_TEST(a_buffer_whose_only_job_is_cancelled_before_it_is_made_holds_nothing) {
    struct sabotage *calls = sabotage_begin();
    OPEN(FAILING_WORKER, .standbys = UST_NONE);
    uint64_t lookup = stall_worker(calls);
    ust_buffer buffer;
    assert_ok(ust_buffer_alloc(device, UST_MEMORY_DEVICE, MIB, fresh_address(), &buffer));
    uint64_t job = PLAY(.to = buffer);
    assert_ok(ust_buffer_free(device, buffer));
    expect_number(info().memory_used, MIB);
    assert_ok(ust_job_cancel(device, address_of(job), UST_CANCEL_WAITING));
    expect_number(info().memory_used, 0);
    calls[CALL_KERNEL_FIND].stalls = false;
    assert_done(lookup);
}

/* Some are freed before the worker is asked, some while it makes them, and some later. */
DEVICE_TEST(memory_that_is_freed_at_once_can_be_had_again_at_once) {
    OPEN();
    size_t size = most_of_memory();
    bool on_card =
        backend == UST_BACKEND_CUDA; /* a sanitizer would shadow a `host` device buffer */
    for (size_t i = 0; i < ROUNDS; i++) {
        ust_buffer buffer;
        ust_memory memory = i % 3 && on_card ? UST_MEMORY_DEVICE : UST_MEMORY_DURABLE;
        assert_ok(ust_buffer_alloc(device, memory, size, fresh_address(), &buffer));
        if (i % 50 < 2)
            assert_done(latest_tag());
        assert_ok(ust_buffer_free(device, buffer));
    }
    expect_number(read_word(make_word(UST_MEMORY_DURABLE, 5)), 5);
    expect_unharmed();
}

CUDA_TEST(jobs_whose_scratch_fits_one_at_a_time_all_run) {
    enum { JOBS = 20 };
    OPEN();
    size_t size = most_of_memory();
    uint64_t gate = HOLD();
    for (size_t i = 0; i < JOBS; i++)
        submit(0, UST_JOB(UST_STEPS(UST_ZERO(.to = UST_SCRATCH, .size = 4)), .scratch_size = size));
    release(gate);
    for (size_t i = 1; i <= JOBS; i++)
        assert_done(gate + i);
}

static ust_kernel look_for_missing(ust_module in, size_t number) {
    char name[32];
    ust_kernel kernel;
    snprintf(name, sizeof name, "missing_%06zu", number);
    assert_ok(ust_kernel_find(device, in, name, UST_NOWHERE, &kernel));
    return kernel;
}

static void expect_lookups_to_cost_nothing(ust_module in, ust_status status) {
    enum { LOOKUPS = 600, SLACK = 128 << 10 /* the table of handles may double */ };
    ust_kernel first = look_for_missing(in, 0);
    size_t bytes[3];
    for (size_t round = 0; round < LENGTH(bytes); round++) {
        ust_kernel last = {0};
        for (size_t i = 0; i < LOOKUPS; i++)
            last = look_for_missing(in, i % 2 ? round * LOOKUPS + i : 0);
        assert_result(SUBMIT(UST_LAUNCH(.kernel = last, ONE_THREAD)), UST_NOT_STARTED, status);
        make_buffer(UST_MEMORY_DEVICE, 1); /* behind the handles that have yet to be destroyed */
        bytes[round] = ledger.live_bytes;
    }
    cr_expect_leq(bytes[2], bytes[1] + SLACK);
    expect_status(TRY(UST_STEPS(UST_LAUNCH(.kernel = first, ONE_THREAD))), UST_E_FREED);
    expect_unharmed();
    assert_ok(ust_module_free(device, in));
}

HOST_TEST(failed_lookups_keep_no_memory) {
    fixture_start_with(UST_SYSTEM(.threads = 2, LEDGER_HOOKS));
    OPEN();
    expect_lookups_to_cost_nothing(module, UST_E_NOT_FOUND);
}

HOST_TEST(a_refused_module_keeps_no_image_and_its_lookups_no_memory) {
    fixture_start_with(UST_SYSTEM(.threads = 2, LEDGER_HOOKS));
    OPEN(.standbys = UST_NONE);
    size_t descriptors = count_descriptors();
    ust_module bad;
    assert_ok(ust_module_load(device, "garbage", 7, fresh_address(), &bad));
    assert_result(latest_tag(), UST_FAILED, UST_E_BAD_MODULE);
    wait_until(count_descriptors() == descriptors);
    expect_lookups_to_cost_nothing(bad, UST_E_BAD_MODULE);
}

HOST_TEST(a_job_keeps_the_error_of_a_lookup_whose_handle_is_freed_meanwhile) {
    OPEN();
    ust_buffer word = make_word(UST_MEMORY_DEVICE, 0);
    uint64_t gate = HOLD(.stream = 1, .to = word);
    PLAY(.from = word);
    uint64_t job = SUBMIT(UST_LAUNCH(.kernel = look_for_missing(module, 0), ONE_THREAD));
    for (size_t i = 0; i < ROUNDS; i++)
        look_for_missing(module, i);
    find_kernel("nothing");
    assert_ok(ust_module_free(device, module));
    release(gate);
    assert_result(job, UST_NOT_STARTED, UST_E_NOT_FOUND);
}

/* ---- A receiver that reads nothing ---- */

enum { TOO_MANY = 20000 }; /* of even the smallest completions, for a ceiling of 1 MiB */

static ust_inbox *stuck;

static ust_address open_with_stuck_receiver(const ust_device_options *options) {
    fixture_start_with(UST_SYSTEM(.threads = 2, .max_queued_bytes = MIB));
    open_bare(options);
    equip();
    assert_ok(ust_inbox_open(sys, &stuck));
    return UST_TO(ust_inbox_actor(stuck), 0);
}

static ust_status ask_for_job(ust_address address) {
    return ust_submit(device, streams[0], UST_JOB(.step_count = 0), address);
}

static ust_status ask_for_kernel(ust_address address) {
    return ust_kernel_find(device, module, "play", address, &(ust_kernel){0});
}

static ust_status ask_for_buffer(ust_address address) {
    ust_buffer buffer;
    ust_status status = ust_buffer_alloc(device, UST_MEMORY_DEVICE, 1, address, &buffer);
    return status ? status : ust_buffer_free(device, buffer);
}

static ust_status ask_for_notice(ust_address address) {
    return ust_device_subscribe(device, address);
}

/* Returns how many were accepted. Only what has completed counts, and the device may lag. */
static size_t ask_until_refused(ust_status (*ask)(ust_address address), ust_address address) {
    size_t accepted = 0;
    ust_status status = UST_OK;
    for (ust_duration deadline = ust_now() + PATIENCE; !status || status == UST_E_FULL;) {
        if (status || accepted >= TOO_MANY)
            cr_assert(keep_waiting(SITE("a refusal"), deadline));
        accepted += !(status = ask(address));
    }
    expect_refusal(status, UST_E_OVERLOADED, "unread");
    return accepted;
}

static const ust_message *read_stuck(size_t count) {
    const ust_message *message = NULL;
    while (count--)
        assert_ok(ust_inbox_receive(stuck, PATIENCE, &message));
    return message;
}

HOST_TEST(a_receiver_that_reads_nothing_is_refused_until_it_does_and_no_other_is) {
    ust_status (*const asks[])(ust_address) = {ask_for_job, ask_for_kernel, ask_for_buffer,
                                               ask_for_notice};
    ust_address address = open_with_stuck_receiver(UST_DEVICE());
    for (size_t i = 0; i < LENGTH(asks); i++) {
        size_t accepted = ask_until_refused(asks[i], address);
        cr_expect_gt(accepted, 100);
        expect_unharmed();
        expect_ok(ask_for_job(UST_NOWHERE));
        read_stuck(accepted);
        assert_ok(asks[i](address));
        read_stuck(1);
    }
}

HOST_TEST(a_subscriber_that_reads_nothing_is_later_told_the_state_by_then) {
    ust_address address = open_with_stuck_receiver(UST_DEVICE());
    size_t accepted = ask_until_refused(ask_for_notice, address);
    fail_over();
    fail_over();
    const ust_device_info *told = read_stuck(accepted + 1)->data;
    expect_number(told->generation, 3);
    expect_number(told->health, UST_HEALTH_READY);
}

HOST_TEST(what_a_closed_receiver_had_not_read_counts_no_more) {
    ust_address address = open_with_stuck_receiver(UST_DEVICE());
    size_t before = ask_until_refused(ask_for_kernel, address);
    ust_inbox_close(stuck);
    assert_ok(ust_inbox_open(sys, &stuck));
    address = UST_TO(ust_inbox_actor(stuck), 0);
    size_t after = 0;
    wait_until((after += ask_until_refused(ask_for_kernel, address)) > before / 2);
}

static void submit_for_stuck(void *status, ust_device *restored) {
    (void)restored;
    *(_Atomic ust_status *)status = ask_for_job(UST_TO(ust_inbox_actor(stuck), 0));
}

HOST_TEST(the_restore_hook_is_not_refused_for_unread_completions) {
    static _Atomic ust_status status = UST_E_USER;
    ask_until_refused(
        ask_for_kernel,
        open_with_stuck_receiver(UST_DEVICE(.restore = submit_for_stuck, .context = &status)));
    fail_over();
    expect_ok(status);
}

/* Only a standby's priming zeroes anything here. */
HOST_TEST(an_allocation_waits_for_a_slow_standby_to_drop_what_was_freed) {
    struct sabotage *calls = sabotage_begin();
    OPEN(FAILING_WORKER);
    ust_buffer buffer = make_buffer(UST_MEMORY_DURABLE, 4);
    await_standbys(1);
    uint32_t zeroes = calls[CALL_ZERO].made;
    calls[CALL_ZERO].stalls = true;
    assert_ok(ust_stream_create(device, &(ust_stream){0}));
    wait_until(calls[CALL_ZERO].made > zeroes);
    assert_ok(ust_buffer_free(device, buffer));
    calls[CALL_ALLOC].error = ENOMEM;
    calls[CALL_ALLOC].fails_at = calls[CALL_ALLOC].made + 1;
    assert_ok(ust_buffer_alloc(device, UST_MEMORY_DEVICE, 4, fresh_address(), &buffer));
    uint64_t allocation = latest_tag();
    wait_until(calls[CALL_ALLOC].made == calls[CALL_ALLOC].fails_at);
    assert_done(PLAY());
    cr_expect_not(has_completed(allocation));
    calls[CALL_ZERO].stalls = false;
    assert_done(allocation);
}
