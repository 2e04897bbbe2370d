/* Systems that a test steps by hand. */
#include <unistd.h>

#include <understudy/understudy.h>

#include "supervision/tree.h"

TestSuite(testing, .fini = fixture_stop, .timeout = SUITE_TIMEOUT);

#define HOUR UST_SECONDS(3600)

static void start(uint64_t seed) {
    fixture_start_with(UST_SYSTEM(.test_seed = seed, .max_actors = 2000, .max_tickets = 2000));
}

static ust_status note_time(ust_system *system, void *state) {
    ust_duration now = ust_now();
    return ust_send(system, ust_inbox_actor(inbox), 0, &now, sizeof now) ? UST_OK : UST_E_FAILED;
}

/* Returns when the second restart came. */
static ust_duration back_off(uint64_t seed) {
    start(seed);
    ust_duration began = ust_test_now(sys);
    ust_actor root = SUPERVISOR(.backoff = HOUR, .max_backoff = 9 * HOUR, .period = 9 * HOUR);
    PUPPET(.supervisor = root, .start = note_time, .pinned = true);
    ust_duration at[4];
    const ust_message *message = NULL;
    for (int i = 0; i < 4; i++) {
        assert_ok(ust_inbox_receive(inbox, UST_FOREVER, &message));
        at[i] = *(const ust_duration *)message->data - began;
    }
    cr_expect(!at[0] && !at[1] && HOUR / 2 <= at[2] && at[2] <= HOUR);
    cr_expect(HOUR <= at[3] - at[2] && at[3] - at[2] <= 2 * HOUR);
    cr_expect_eq(ust_test_now(sys), began + at[3]);
    assert_ok(ust_join(sys, root, 0, NULL));
    cr_expect_eq(count_threads("ust"), 0);
    return at[2];
}

Test(testing, hours_of_backoff_take_no_time_and_their_jitter_follows_the_seed) {
    ust_duration first = back_off(1);
    cr_expect_eq(back_off(1), first);
    cr_expect_neq(back_off(2), first);
}

enum { RACERS = 400 };
static ust_actor judge;
static uint64_t order;

static ust_status note_arrival(ust_system *system, void *state, const ust_message *message) {
    order = order * 31 + *(const uint64_t *)message->data;
    return UST_OK;
}

static ust_status run_to_judge(ust_system *system, void *number) {
    say(judge, *(uint64_t *)number);
    return UST_EXIT;
}

static void spawn_racers(void) {
    for (uint64_t i = 0; i < RACERS; i++)
        PUPPET(.start = run_to_judge, .state = &i, .state_size = sizeof i);
}

static uint64_t race(uint64_t seed) {
    start(seed);
    order = 0;
    judge = PUPPET(.receive = note_arrival);
    perform(PUPPET(), spawn_racers);
    assert_ok(ust_test_run(sys, 0));
    return order;
}

Test(testing, a_race_repeats_with_its_seed_and_differs_with_another) {
    for (uint64_t seed = 1; seed <= 5; seed++) {
        uint64_t first = race(seed);
        cr_expect_eq(race(seed), first);
        cr_expect_neq(race(seed + 1), first);
    }
}

static int ends[2];

static void order_notices(void) {
    expect_ok(ust_every(sys, HOUR, 1, NULL));
    expect_ok(ust_watch_fd(sys, ends[0], UST_FD_READ, 2, NULL));
    expect_status(ust_test_step(sys), UST_E_WOULD_BLOCK);
}

static ust_status count(ust_system *system, void *handled, const ust_message *message) {
    char byte;
    ++*(int *)handled;
    if (message->type == UST_MSG_FD)
        cr_expect_eq(read(ends[0], &byte, 1), 1);
    return message->type == PUPPET_DO ? puppet_receive(system, NULL, message) : UST_OK;
}

Test(testing, nothing_runs_until_it_is_stepped_and_a_step_is_one_message) {
    static int handled;
    start(1);
    cr_assert_eq(pipe(ends), 0);
    ust_actor actor = PUPPET(.receive = count, .state = &handled);
    say(actor, 1);
    say(actor, 2);
    for (int steps = 0; steps < 3; steps++) { /* the first is its start */
        assert_ok(ust_test_step(sys));
        cr_expect_eq(handled, steps);
    }
    expect_status(ust_test_step(sys), UST_E_NOT_FOUND);

    perform(actor, order_notices);
    handled = 0;
    assert_ok(ust_test_run(sys, HOUR - 1));
    cr_expect_eq(handled, 0);
    assert_ok(ust_test_run(sys, 1 + 23 * HOUR));
    cr_expect_eq(handled, 24);
    cr_assert_eq(write(ends[1], "x", 1), 1);
    assert_ok(ust_test_step(sys));
    cr_expect_eq(handled, 25);

    ust_device *device = NULL;
    expect_refusal(ust_device_open(sys, UST_DEVICE(.backend = UST_BACKEND_HOST, .in_process = true),
                                   &device, NULL, 0),
                   UST_E_INVALID, "test_seed");
    fixture_start();
    expect_refusal(ust_test_run(sys, 0), UST_E_INVALID, "test_seed");
}

static ust_actor mute;

static void await_for_ever(void) {
    ust_ticket reply;
    expect_ok(ust_ask(sys, mute, NUMBER, NULL, 0, UST_FOREVER, 0, &reply));
    expect_ok(ust_await(sys, reply));
}

static ust_status chatter(ust_system *system, void *state, const ust_message *message) {
    say(ust_self(system), 0);
    return UST_OK;
}

Test(testing, blocking_calls_time_out_in_virtual_time_and_a_deadlock_is_reported) {
    start(1);
    ust_duration began = ust_test_now(sys);
    ust_actor root = SUPERVISOR();
    mute = PUPPET(.supervisor = root, .stopped = true, .capacity = 2);
    expect_status(ust_ask_wait(sys, mute, NUMBER, NULL, 0, HOUR, NULL, NULL), UST_E_TIMEOUT);
    ust_actor stuck = PUPPET(.supervisor = root, .shutdown_timeout = UST_FOREVER);
    perform(stuck, await_for_ever);
    expect_status(ust_send_wait(sys, mute, NUMBER, NULL, 0, HOUR), UST_E_TIMEOUT);
    expect_status(ust_join(sys, stuck, UST_FOREVER, NULL), UST_E_TIMEOUT);
    cr_expect_eq(ust_test_now(sys), began + 2 * HOUR);

    say(PUPPET(.receive = chatter), 0);
    expect_status(ust_system_shutdown(sys, HOUR), UST_E_TIMEOUT);
    cr_expect_eq(ust_test_now(sys), began + 3 * HOUR);
    assert_ok(ust_system_shutdown(sys, 0));
}
