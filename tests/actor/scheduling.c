/* Threads: fairness, blocked handlers and pinning. */
#include <pthread.h>
#include <sched.h>

#include "support/puppet.h"

TestSuite(scheduling, .init = fixture_start, .fini = fixture_stop, .timeout = SUITE_TIMEOUT);

static ust_actor target;

Test(scheduling, the_default_thread_count_follows_affinity) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    cr_assert_eq(sched_setaffinity(0, sizeof one, &one), 0);
    fixture_start_with(UST_SYSTEM());
    wait_until(count_threads("ust-pool") == 1);
    fixture_start_with(UST_SYSTEM(.threads = 5));
    wait_until(count_threads("ust-pool") == 5);
}

static _Atomic bool reached;

static ust_status note_reached(ust_system *system, void *state, const ust_message *message) {
    reached = true;
    return UST_OK;
}

/* The send puts the target in the queue of the very thread that then blocks. */
static void send_and_block(void) {
    reached = false;
    say(target, 1);
    block_until(reached);
}

Test(scheduling, a_blocked_handler_does_not_hold_up_the_actor_that_it_woke) {
    target = PUPPET(.receive = note_reached);
    ust_actor blocker = PUPPET();
    for (int i = 0; i < 100; i++)
        perform(blocker, send_and_block);
}

Test(scheduling, the_last_free_thread_serves_everyone) {
    fixture_start_with(UST_SYSTEM(.threads = 4));
    for (int i = 0; i < 3; i++)
        hold(PUPPET());
    for (int i = 0; i < 20; i++)
        catch_up(PUPPET());
    let_go();
}

Test(scheduling, a_stuck_handler_is_logged_once_by_name) {
    fixture_start_with(UST_SYSTEM(.threads = 2, .stuck_after = UST_MS(5)));
    hold(PUPPET(.name = "first"));
    wait_until(logged("\"first\" is stuck"));
    hold(PUPPET(.name = "second", .pinned = true));
    wait_until(logged("\"second\" is stuck"));
    size_t lines = logged("is stuck");
    hold(PUPPET(.name = "third"));
    wait_until(logged("\"third\" is stuck"));
    cr_expect_eq(logged("is stuck") - logged("\"third\""), lines);
    let_go();
}

static _Atomic uint64_t volleys;

static ust_status volley(ust_system *system, void *state, const ust_message *message) {
    ust_actor self = ust_self(system);
    volleys++;
    ust_send(system, *(const ust_actor *)message->data, 0, &self, sizeof self);
    return UST_OK;
}

static void start_endless_game(bool alone) {
    ust_actor first = PUPPET(.receive = volley);
    ust_actor second = alone ? first : PUPPET(.receive = volley);
    assert_ok(ust_send(sys, first, 0, &second, sizeof second));
    uint64_t before = volleys;
    wait_until(volleys > before + 1000);
}

static void set_timer(void) {
    expect_ok(ust_after(sys, UST_MS(1), 1, NULL));
}

Test(scheduling, endless_ping_pong_starves_no_actor_no_timer_and_no_shutdown) {
    for (int alone = 0; alone < 2; alone++) {
        fixture_start_with(UST_SYSTEM(.threads = 1));
        start_endless_game(alone);
        perform(PUPPET(), set_timer);
        expect_notice(UST_MSG_TIMER, 1, UST_OK);
        assert_ok(ust_system_shutdown(sys, PATIENCE));
    }
}

static void wake_target_and_block(void) {
    trace("blocked");
    block_until(volleys > 1000);
    send_and_block();
}

Test(scheduling, a_thread_that_is_never_idle_still_rescues_the_queue_of_a_blocked_one) {
    target = PUPPET(.receive = note_reached);
    void (*act)(void) = wake_target_and_block;
    assert_ok(ust_send(sys, PUPPET(), PUPPET_DO, &act, sizeof act));
    expect_trace("blocked");
    start_endless_game(false);
    wait_until(reached);
}

enum { CROWD = 5000 };

static _Atomic int arrived;

static ust_status arrive(ust_system *system, void *state) {
    arrived++;
    return UST_EXIT;
}

static void spawn_crowd(void) {
    for (int i = 0; i < CROWD; i++)
        PUPPET(.start = arrive);
}

Test(scheduling, a_crowd_that_one_handler_spawns_all_run) {
    perform(PUPPET(), spawn_crowd);
    wait_until(arrived == CROWD);
}

static pthread_t seen_on;

static void note_thread(void) {
    seen_on = pthread_self();
}

static pthread_t thread_of(ust_actor puppet) {
    perform(puppet, note_thread);
    return seen_on;
}

Test(scheduling, a_pinned_group_has_a_thread_of_its_own_until_its_last_member_ends) {
    ust_actor first = watched(PUPPET(.pinned = true));
    ust_actor second = PUPPET(.pinned_with = first);
    pthread_t home = thread_of(first);
    cr_expect(pthread_equal(thread_of(second), home));
    cr_expect_not(pthread_equal(thread_of(PUPPET()), home));
    cr_expect_not(pthread_equal(thread_of(PUPPET(.pinned = true)), home));
    make_return(first, UST_EXIT);
    expect_end(first, UST_OK);
    cr_expect(pthread_equal(thread_of(second), home));
    cr_expect_eq(count_threads("ust-pinned"), 2);
    make_return(second, UST_EXIT);
    wait_until(count_threads("ust-pinned") == 1);
}

Test(scheduling, a_blocked_pinned_actor_holds_up_nothing_that_it_woke) {
    fixture_start_with(UST_SYSTEM(.threads = 1));
    target = PUPPET(.receive = note_reached);
    perform(PUPPET(.pinned = true), send_and_block);
}

Test(scheduling, a_pinned_actor_runs_while_the_pool_is_blocked) {
    fixture_start_with(UST_SYSTEM(.threads = 1));
    hold(PUPPET());
    catch_up(PUPPET(.pinned = true));
    let_go();
}

enum { LIGHT_MESSAGES = 200000, HEAVY_MESSAGES = 400 };

static _Atomic uint64_t heavy_done, done_at_arrival;

static ust_status turn_heavy(ust_system *system, void *state, const ust_message *message) {
    uint64_t left = *(const uint64_t *)message->data;
    if (left > 1) {
        say(ust_self(system), left - 1);
    } else if (left) {
        for (int i = 0; i < HEAVY_MESSAGES; i++)
            say(ust_self(system), 0);
    } else {
        if (!heavy_done++)
            say(target, 1);
        if (!reached)
            nanosleep(&(struct timespec){.tv_nsec = UST_US(100)}, NULL);
    }
    return UST_OK;
}

static ust_status note_heavy_done(ust_system *system, void *state, const ust_message *message) {
    done_at_arrival = heavy_done;
    reached = true;
    return UST_OK;
}

Test(scheduling, a_turn_ends_in_time_when_light_work_turns_heavy) {
    fixture_start_with(UST_SYSTEM(.threads = 1));
    target = PUPPET(.receive = note_heavy_done);
    say(PUPPET(.receive = turn_heavy), LIGHT_MESSAGES);
    wait_until(reached);
    cr_expect_lt(done_at_arrival, HEAVY_MESSAGES / 2);
}
