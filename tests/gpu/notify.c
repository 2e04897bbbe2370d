/* The ways in which a worker learns of completions. The counter is what every other test uses. */
#include <stdio.h>

#include "gpu/ipc/protocol.h"
#include "gpu/rig/cue.h"
#include "gpu/rig/sabotage.h"

static void compute_on_every_stream(void) {
    enum { JOBS = 600 }; /* more than a lane has marks */
    ust_buffer out = make_buffer(UST_MEMORY_HOST, JOBS * sizeof(uint32_t));
    uint64_t held = HOLD(.stream = 1);
    for (uint32_t i = 0; i < JOBS; i++)
        PLAY(.to = out, .word = i, .digit = i, .coalesce = i < 560 ? 0 : UST_COALESCE_ALWAYS);
    for (uint32_t i = 0; i < JOBS; i++) {
        assert_done(held + 1 + i);
        expect_number(((const uint32_t *)data_of(out))[i], i);
    }
    cr_expect_not(has_completed(held));
    release(held);
    assert_done(held);
}

static void work_and_fail(ust_notify notify) {
    OPEN(.notify = notify);
    compute_on_every_stream();
    uint64_t before = PLAY();
    uint64_t bad = PLAY(.deed = ILLEGAL_ADDRESS);
    uint64_t behind = PLAY();
    assert_result(bad, UST_FAILED, UST_E_FAULT);
    expect_number(assert_done(before)->attempts, 1);
    expect_number(assert_done(behind)->generation, 2);
    assert_result(PLAY(.hold = ALWAYS, .deadline = UST_MS(100)), UST_FAILED, UST_E_DEADLINE);
    assert_done(PLAY());
}

DEVICE_TEST(polled_events_report_work_faults_and_hangs) {
    work_and_fail(UST_NOTIFY_EVENT);
}

DEVICE_TEST(host_functions_report_work_faults_and_hangs) {
    work_and_fail(UST_NOTIFY_HOST_FUNCTION);
}

DEVICE_TEST(blocking_waits_report_work_faults_and_hangs) {
    work_and_fail(UST_NOTIFY_SYNCHRONIZE);
}

IN_PROCESS_TEST(each_way_works_with_no_spinning_and_leaves_no_thread) {
    for (ust_notify notify = 0; notify <= UST_NOTIFY_SYNCHRONIZE; notify++) {
        OPEN(.notify = notify, .spin = UST_NONE);
        compute_on_every_stream();
        close_rig();
        wait_until(!count_threads("ust"));
    }
}

HOST_TEST(a_completion_waits_for_the_chosen_way_and_a_late_report_is_no_missed_deadline) {
    struct sabotage *calls = sabotage_begin();
    OPEN(FAILING_WORKER, .notify = UST_NOTIFY_EVENT, .poll_interval = UST_SECONDS(1));
    assert_done(PLAY());
    cr_expect_gt(calls[CALL_EVENT_QUERY].made, 0);
    assert_done(PLAY(.deadline = UST_MS(300)));
    expect_number(info().faults, 0);
    assert_result(PLAY(.deed = TRAP), UST_FAILED, UST_E_FAULT);
}

/* Of the only worker. */
static struct channel *find_channel(void) {
    char line[512];
    void *start = NULL;
    FILE *maps = fopen("/proc/self/maps", "re");
    cr_assert(maps);
    while (!(start && ((struct channel *)start)->alive) && fgets(line, sizeof line, maps))
        if (strstr(line, "understudy-channel"))
            sscanf(line, "%p", &start);
    fclose(maps);
    cr_assert(start);
    return start;
}

HOST_TEST(a_program_that_is_woken_for_what_it_knows_asks_to_be_woken_again) {
    OPEN(.standbys = UST_NONE, .notify = UST_NOTIFY_EVENT, .poll_interval = UST_SECONDS(1));
    struct channel *channel = find_channel();
    uint64_t reported = channel->lanes[1].reported;
    uint64_t known = PLAY(.deadline = UST_MS(300)); /* so it is collected ahead of the report */
    uint64_t held = HOLD(.deed = TRAP);
    assert_done(known);
    wait_until(channel->lanes[1].reported != reported);
    ust_duration looped_at = channel->looped_at;
    wait_until(channel->looped_at != looped_at);
    wait_until(channel->parent_asleep);
    release(held);
    assert_result(held, UST_FAILED, UST_E_FAULT);
}

HOST_TEST(an_unknown_way_or_a_bad_interval_is_refused) {
    fixture_start();
    expect_refusal(
        ust_device_open(sys, UST_DEVICE(.notify = UST_NOTIFY_SYNCHRONIZE + 1), &device, NULL, 0),
        UST_E_INVALID, "notify");
    expect_refusal(
        ust_device_open(sys, UST_DEVICE(.poll_interval = UST_SECONDS(2)), &device, NULL, 0),
        UST_E_INVALID, "poll_interval");
}
