/* A device whose log hook does not return. */
#include <understudy/snapshot.h>

#include "gpu/rig/cue.h"

static _Atomic bool stalls, has_stalled;

/* If the test cannot go on meanwhile, this fails it. */
static void stall(void *context, ust_log_level level, const char *line) {
    (void)context;
    (void)level;
    (void)line;
    has_stalled |= stalls;
    block_until(!stalls);
}

/* Returns once the hook is stuck in the line on a lost context. */
static void open_and_stall(void) {
    fixture_start_with(UST_SYSTEM(.threads = 2, .log = stall));
    OPEN();
    await_standbys(1);
    stalls = true;
    PLAY(.deed = ILLEGAL_ADDRESS);
    wait_until(has_stalled);
}

HOST_TEST(a_stalled_log_stops_no_request_and_no_completion) {
    open_and_stall();
    assert_result(latest_tag(), UST_FAILED, UST_E_FAULT);
    ust_buffer word = make_word(UST_MEMORY_DEVICE, 4);
    for (size_t stream = 0; stream < STREAMS; stream++)
        assert_done(PLAY(.stream = stream, .from = word, .to = word, .digit = 1));
    expect_number(read_word(word), 41111);
    find_kernel("nothing");
    assert_ok(ust_buffer_free(device, word));
    stalls = false;
}

HOST_TEST(a_stalled_log_stops_no_deadline_and_no_cancel) {
    open_and_stall();
    assert_result(PLAY(.hold = ALWAYS, .deadline = UST_MS(100)), UST_FAILED, UST_E_DEADLINE);
    uint64_t unwanted = HOLD(.hold = ALWAYS);
    assert_ok(ust_job_cancel(device, address_of(unwanted), UST_CANCEL_RUNNING));
    assert_result(unwanted, UST_UNKNOWN, UST_E_CANCELLED);
    stalls = false;
}

HOST_TEST(a_stalled_log_stops_no_failover_and_gets_its_lines_later) {
    enum { KILLS = 3 };
    open_and_stall();
    for (size_t i = 0; i < KILLS; i++) {
        await_generation(2 + i);
        await_standbys(1);
        uint64_t running = HOLD(.idempotent = true);
        signal_worker(SIGKILL);
        expect_number(assert_done(running)->attempts, 2);
    }
    stalls = false;
    wait_until(logged("is lost") == 1 + KILLS);
}

HOST_TEST(a_stalled_log_stops_no_query_and_no_snapshot) {
    open_and_stall();
    expect_number(info().faults, 1);
    ust_snapshot *snapshot = NULL;
    assert_ok(ust_snapshot_take(sys, &snapshot));
    const ust_device_info *seen = ust_snapshot_device(snapshot, 0, NULL);
    cr_expect(seen && seen->faults == 1);
    ust_snapshot_free(snapshot);
    stalls = false;
}
