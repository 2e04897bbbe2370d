/* Starting and stopping one child on request, changing options, and the options that came with it.
 */
#include <understudy/testing.h>

#include "tree.h"

static ust_actor root;

static void set_up(void) {
    fixture_start();
    root = watched(SUPERVISOR(.strategy = UST_ONE_FOR_ALL, .max_restarts = UST_NONE));
}

TestSuite(control, .init = set_up, .fini = fixture_stop, .timeout = SUITE_TIMEOUT);

static ust_status ask_about(ust_actor parent, uint32_t type, ust_actor child) {
    return ust_ask_wait(sys, parent, type, &child, sizeof child, PATIENCE, NULL, NULL);
}

#define start(child) ask_about(root, UST_START_CHILD, child)
#define stop(child) ask_about(root, UST_STOP_CHILD, child)

static ust_status configure_child(const ust_child_options *options) {
    return ust_ask_wait(sys, root, UST_CONFIGURE_CHILD, options, sizeof *options, PATIENCE, NULL,
                        NULL);
}

#define CONFIGURE_CHILD(...) configure_child(UST_REF(ust_child_options, __VA_ARGS__))
#define CONFIGURE(...) assert_ok(ust_supervisor_configure(sys, root, UST_SUPERVISOR(__VA_ARGS__)))

static ust_child_state state_at(size_t index) {
    return list_children(root).children[index].state;
}

static _Atomic ust_status result;

static ust_status start_as_told(ust_system *system, void *state) {
    return result;
}

Test(control, the_starter_gets_the_result_and_a_failure_touches_nobody_else) {
    CHILD(root, "a");
    ust_actor child = PUPPET(.supervisor = root, .stopped = true, .start = start_as_told);
    say(child, 1);
    cr_expect_eq(state_at(1), UST_CHILD_STOPPED);
    const ust_status results[] = {UST_E_USER, UST_E_DECLINED, UST_EXIT};
    for (size_t i = 0; i < LENGTH(results); i++) {
        result = results[i];
        expect_status(start(child), i ? UST_E_DECLINED : UST_E_USER);
        cr_expect_eq(state_at(1), UST_CHILD_STOPPED);
    }
    cr_expect_eq(logged("failed"), 1);
    result = UST_OK;
    assert_ok(start(child));
    assert_ok(start(child));
    expect_numbers(1, 1);
    expect_trace("+a");

    make_return(child, UST_E_FAILED); /* once started, it is a child like any other */
    expect_end(root, UST_E_RESTART_LIMIT);
}

Test(control, a_temporary_child_that_does_not_start_is_gone_when_its_starter_hears) {
    result = UST_E_USER;
    for (int i = 0; i < 2; i++)
        expect_status(start(PUPPET(.supervisor = root, .stopped = true, .start = start_as_told,
                                   .name = "once", .restart_policy = UST_TEMPORARY)),
                      UST_E_USER);
    result = UST_E_DECLINED;
    PUPPET(.supervisor = root, .start = start_as_told, .restart_policy = UST_TEMPORARY);
    PUPPET(.supervisor = root, .start = start_as_told);
    catch_up(PUPPET(.supervisor = root));
    wait_until(list_children(root).count == 2 && state_at(0) == UST_CHILD_STOPPED);
    assert_ok(ust_join(sys, PUPPET(.start = start_as_told), PATIENCE, NULL));
    cr_expect_eq(logged("failed"), 2);
}

Test(control, a_stopped_subtree_starts_whole_or_says_that_it_could_not) {
    ust_actor branch = SUPERVISOR(.supervisor = root, .stopped = true);
    CHILD(branch, "a");
    PUPPET(.supervisor = branch, .start = start_as_told);
    CHILD(root, "b");
    expect_trace("+b");
    assert_ok(start(branch));
    trace("started");
    assert_ok(stop(branch));
    expect_trace("+a started -a");
    assert_ok(ust_supervisor_configure(
        sys, branch, UST_SUPERVISOR(.strategy = UST_REST_FOR_ONE, .max_restarts = 1)));
    result = UST_E_USER;
    expect_status(start(branch), UST_E_RESTART_LIMIT);
    expect_trace("^a -a");
}

Test(control, a_stopped_child_keeps_its_mail_and_sits_out_restarts_until_started_or_removed) {
    ust_actor top = SUPERVISOR();
    root = SUPERVISOR(.supervisor = top, .strategy = UST_ONE_FOR_ALL);
    ust_actor a = CHILD(root, "a");
    ust_actor b = watched(CHILD(root, "b"));
    expect_trace("+a +b");
    assert_ok(stop(b));
    assert_ok(stop(b));
    say(b, 1);
    make_return(a, UST_E_FAILED);
    expect_trace("-b -a ^a");
    assert_ok(ust_stop(sys, root, UST_OK));
    expect_trace("-a ^a");
    assert_ok(start(b));
    expect_numbers(1, 1);
    assert_ok(stop(b));
    assert_ok(ust_supervisor_remove(sys, root, b));
    expect_end(b, UST_E_SHUTDOWN);
    expect_trace("^b -b");

    expect_status(start(b), UST_E_DEAD);
    expect_status(start(top), UST_E_NOT_FOUND);
    expect_status(start((ust_actor){0}), UST_E_NULL_HANDLE);
    expect_status(ust_ask_wait(sys, root, UST_STOP_CHILD, NULL, 0, PATIENCE, NULL, NULL),
                  UST_E_INVALID);
    expect_refusal(ust_spawn(sys, UST_ACTOR(.receive = puppet_receive, .stopped = true), NULL),
                   UST_E_INVALID, "stopped");
}

enum { MANY = 300 };
static size_t started[MANY], start_count;

static ust_status note_start(ust_system *system, void *place) {
    started[start_count++] = *(size_t *)place;
    return UST_OK;
}

Test(control, in_a_group_queued_starts_go_in_the_order_of_joining_whatever_that_of_the_requests) {
    fixture_start_with(UST_SYSTEM(.test_seed = 1));
    const ust_duration hour = UST_SECONDS(3600);
    root = SUPERVISOR(.strategy = UST_REST_FOR_ONE, .backoff = hour);
    ust_actor first = PUPPET(.supervisor = root), children[MANY];
    make_return(first, UST_E_FAILED);
    make_return(first, UST_E_FAILED); /* its backoff holds up the others */
    for (size_t i = 0; i < MANY; i++)
        children[i] = PUPPET(.supervisor = root, .stopped = true, .start = note_start, .state = &i,
                             .state_size = sizeof i);
    assert_ok(ust_test_run(sys, 0));
    for (size_t i = 0; i < MANY; i++)
        assert_ok(ust_send(sys, root, UST_START_CHILD, &children[i * 77 % MANY], sizeof first));
    for (size_t i = 0; i < MANY; i++)
        if (i * 13 % MANY % 3 == 1)
            assert_ok(stop(children[i * 13 % MANY]));
    cr_expect_eq(start_count, 0);
    assert_ok(ust_test_run(sys, hour));
    cr_assert_eq(start_count, MANY - MANY / 3);
    for (size_t i = 0; i < start_count; i++)
        cr_assert_eq(started[i], i + (i + 1) / 2);
}

static ust_status sleep_a_second(ust_system *system, void *state) {
    ust_ticket timer;
    ust_status status = ust_after(system, UST_SECONDS(1), 0, &timer);
    return status ? status : ust_await(system, timer);
}

Test(control, a_child_may_die_just_as_its_shutdown_timeout_passes) {
    for (uint64_t seed = 1; seed <= 24; seed++) {
        fixture_start_with(UST_SYSTEM(.test_seed = seed, .max_actors = 100, .max_tickets = 100));
        root = SUPERVISOR();
        ust_actor child =
            PUPPET(.supervisor = root, .start = sleep_a_second, .shutdown_timeout = UST_SECONDS(1));
        assert_ok(ust_supervisor_remove(sys, root, child));
        assert_ok(ust_test_run(sys, UST_SECONDS(1)));
        cr_expect_eq(list_children(root).count, 0);
    }
}

static void ask_later(uint32_t type, ust_actor child, uint64_t tag) {
    assert_ok(ust_inbox_ask(inbox, root, type, &child, sizeof child, PATIENCE, tag, NULL));
}

static void expect_reply(uint64_t tag, ust_status status) {
    const ust_message *reply = next_message();
    cr_expect_eq(reply->tag, tag);
    expect_status(reply->status, status);
}

Test(control, overlapping_requests_are_all_answered_and_a_dead_asker_changes_nothing) {
    ust_actor child = CHILD(root, "a", .shutdown_timeout = UST_FOREVER);
    hold(child);
    expect_status(ust_ask_wait(sys, root, UST_STOP_CHILD, &child, sizeof child, 0, NULL, NULL),
                  UST_E_TIMEOUT);
    ask_later(UST_START_CHILD, child, 1);
    ask_later(UST_STOP_CHILD, child, 2);
    ask_later(UST_START_CHILD, child, 3);
    list_children(root);
    let_go();
    expect_reply(2, UST_OK);
    expect_reply(1, UST_E_CANCELLED);
    expect_reply(3, UST_OK);
    expect_trace("+a -a ^a");

    hold(child);
    ask_later(UST_STOP_CHILD, child, 4);
    ask_later(UST_START_CHILD, child, 5);
    assert_ok(ust_kill(sys, root));
    list_children(root);
    let_go();
    expect_reply(5, UST_E_SHUTDOWN);
    expect_reply(4, UST_OK);
}

Test(control, a_stop_ends_a_backoff_and_a_shutdown_starts_no_stopped_child) {
    CONFIGURE(.backoff = UST_SECONDS(3600));
    ust_actor child = CHILD(root, "a");
    make_return(child, UST_E_FAILED);
    make_return(child, UST_E_FAILED);
    expect_trace("+a -a ^a -a");
    assert_ok(stop(child));
    assert_ok(start(child));
    say(PUPPET(.supervisor = root), 1);
    CHILD(root, "never", .stopped = true);
    assert_ok(ust_system_shutdown(sys, PATIENCE));
    expect_numbers(1, 1);
    expect_trace("^a -a");
}

Test(control, new_options_apply_to_the_next_failure_and_the_restarts_so_far_still_count) {
    ust_actor a = CHILD(root, "a");
    CHILD(root, "b");
    expect_trace("+a +b");
    CONFIGURE(.max_restarts = 5);
    make_return(a, UST_E_FAILED);
    expect_trace("-a ^a");
    CONFIGURE(.strategy = UST_ONE_FOR_ALL, .max_restarts = 2);
    make_return(a, UST_E_FAILED);
    expect_trace("-b -a ^a ^b");
    expect_refusal(ust_supervisor_configure(sys, root, UST_SUPERVISOR(.period = -2)), UST_E_INVALID,
                   "period");
    expect_refusal(ust_supervisor_configure(sys, a, NULL), UST_E_INVALID, "not a supervisor");
    make_return(a, UST_E_FAILED);
    expect_end(root, UST_E_RESTART_LIMIT);
}

Test(control, a_change_of_strategy_in_the_middle_of_a_restart_loses_no_child) {
    CONFIGURE(.strategy = UST_ONE_FOR_ALL);
    ust_actor a = CHILD(root, "a");
    ust_actor b = PUPPET(.supervisor = root, .shutdown_timeout = UST_FOREVER);
    hold(b);
    make_return(a, UST_E_FAILED);
    wait_until(state_at(0) == UST_CHILD_STOPPING);
    CONFIGURE(.strategy = UST_ONE_FOR_ONE);
    expect_trace("+a -a ^a");
    let_go();
    wait_until(list_children(root).children[1].restarts == 1);
}

Test(control, a_childs_options_can_change_but_a_temporary_one_stays_so) {
    ust_actor child = watched(PUPPET(.supervisor = root));
    ust_actor temporary = watched(PUPPET(.supervisor = root, .restart_policy = UST_TEMPORARY));
    expect_status(CONFIGURE_CHILD(.child = temporary), UST_E_INVALID);
    expect_status(CONFIGURE_CHILD(.child = child, .significant = true), UST_E_INVALID);
    expect_status(CONFIGURE_CHILD(.child = child, .shutdown_timeout = -2), UST_E_INVALID);
    expect_status(CONFIGURE_CHILD(.child = child, .restart_policy = 3), UST_E_INVALID);
    expect_status(ust_ask_wait(sys, root, UST_CONFIGURE_CHILD, &(size_t){sizeof(ust_child_options)},
                               sizeof(size_t), PATIENCE, NULL, NULL),
                  UST_E_INVALID);

    assert_ok(CONFIGURE_CHILD(.child = temporary, .restart_policy = UST_TEMPORARY,
                              .shutdown_timeout = UST_NONE));
    catch_up(temporary);
    assert_ok(stop(temporary));
    expect_end(temporary, UST_E_KILLED);

    CONFIGURE(.auto_shutdown = UST_AUTO_SHUTDOWN_ALL);
    assert_ok(
        CONFIGURE_CHILD(.child = child, .restart_policy = UST_TRANSIENT, .significant = true));
    make_return(child, UST_EXIT);
    expect_end(root, UST_E_SHUTDOWN);
}

#define SIGNIFICANT(label, policy) CHILD(root, label, .significant = true, .restart_policy = policy)

Test(control, any_significant_child_ends_its_supervisor_but_only_by_ending_for_good_by_itself) {
    CONFIGURE(.strategy = UST_REST_FOR_ONE, .auto_shutdown = UST_AUTO_SHUTDOWN_ANY);
    CHILD(root, "a");
    ust_actor b = SIGNIFICANT("b", UST_TRANSIENT);
    ust_actor removed = SIGNIFICANT("c", UST_TRANSIENT);
    SIGNIFICANT("bystander", UST_TEMPORARY);
    expect_trace("+a +b +c +bystander");
    make_return(b, UST_E_FAILED);
    expect_trace("-bystander -c -b ^b ^c");
    assert_ok(ust_supervisor_remove(sys, root, removed));
    expect_trace("-c");
    assert_ok(stop(b));
    assert_ok(start(b));
    make_return(b, UST_EXIT);
    expect_end(root, UST_E_SHUTDOWN);
    expect_trace("-b ^b -b -a");
    expect_refusal(ust_supervisor_spawn(
                       sys, UST_SUPERVISOR(.supervisor = SUPERVISOR(), .significant = true), NULL),
                   UST_E_INVALID, "permanent");
}

Test(control, all_significant_children_must_have_ended_but_for_the_stopped) {
    CONFIGURE(.auto_shutdown = UST_AUTO_SHUTDOWN_ALL);
    ust_actor a = watched(SIGNIFICANT("a", UST_TEMPORARY));
    ust_actor b = SIGNIFICANT("b", UST_TEMPORARY);
    assert_ok(stop(SIGNIFICANT("c", UST_TRANSIENT)));
    make_return(a, UST_E_FAILED);
    expect_end(a, UST_E_FAILED);
    catch_up(PUPPET(.supervisor = root));
    make_return(b, UST_E_FAILED);
    expect_end(root, UST_E_SHUTDOWN);
}

Test(control, with_parallel_stop_a_slow_child_holds_up_only_its_supervisor) {
    ust_actor top = root;
    root = watched(SUPERVISOR(.supervisor = top, .parallel_stop = true));
    CHILD(root, "a");
    ust_actor slow = CHILD(root, "slow", .shutdown_timeout = UST_FOREVER);
    expect_trace("+a +slow");
    for (int i = 0; i < 2; i++) {
        hold(slow);
        assert_ok(i ? ust_supervisor_remove(sys, top, root)
                    : ust_send(sys, top, UST_STOP_CHILD, &root, sizeof root));
        expect_trace("-a");
        cr_expect_eq(list_children(top).children[0].state, UST_CHILD_STOPPING);
        let_go();
        if (!i)
            assert_ok(ask_about(top, UST_START_CHILD, root));
        expect_trace(i ? "-slow" : "-slow ^a ^slow");
    }
    expect_end(root, UST_E_SHUTDOWN);
    expect_refusal(
        ust_supervisor_spawn(
            sys, UST_SUPERVISOR(.strategy = UST_ONE_FOR_ALL, .parallel_stop = true), NULL),
        UST_E_INVALID, "parallel_stop");
}

Test(control, with_stop_failed_first_a_failed_child_releases_its_callers_before_its_siblings_stop) {
    CONFIGURE(.strategy = UST_REST_FOR_ONE, .stop_failed_first = true);
    ust_actor db = CHILD(root, "db");
    ust_actor user = CHILD(root, "user", .shutdown_timeout = UST_FOREVER);
    assert_ok(ust_inbox_ask(inbox, db, NUMBER, NULL, 0, UST_FOREVER, 1, NULL));
    next_heard(NUMBER);
    hold(user);
    make_return(db, UST_E_FAILED);
    expect_reply(1, UST_E_DEAD);
    expect_trace("+db +user -db");
    let_go();
    expect_trace("-user ^db ^user");
}

Test(control, a_burst_of_failures_counts_once_but_failed_starts_still_count) {
    CONFIGURE(.max_restarts = 2, .burst_window = UST_FOREVER, .backoff = UST_MS(1));
    ust_actor both[] = {PUPPET(.supervisor = root, .start = start_as_told),
                        PUPPET(.supervisor = root)};
    for (int i = 0; i < 100; i++)
        make_return(both[i % 2], UST_E_INVALID);
    catch_up(both[0]);
    catch_up(both[1]);
    result = UST_E_FAILED;
    make_return(both[0], UST_E_INVALID);
    expect_end(root, UST_E_RESTART_LIMIT);
}

static ust_status fail_soon(ust_system *system, void *state) {
    make_return(ust_self(system), UST_E_FAILED);
    return UST_OK;
}

Test(control, a_crash_loop_outlasts_its_burst_windows) {
    CONFIGURE(.burst_window = UST_US(200));
    PUPPET(.supervisor = root, .start = fail_soon);
    expect_end(root, UST_E_RESTART_LIMIT);
}
