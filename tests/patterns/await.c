/* Awaiting a ticket while other mail stays queued, and monitors of an incarnation. */
#include <stdlib.h>

#include "supervision/tree.h"

static ust_actor caller, server;
static ust_ticket tickets[UST_MAX_AWAITED + 1];

static void set_up(void) {
    fixture_start();
    server = watched(PUPPET());
}

TestSuite(await, .init = set_up, .fini = fixture_stop, .timeout = SUITE_TIMEOUT);

static void ask(uint64_t tag) {
    expect_ok(ust_ask(sys, server, NUMBER, &tag, sizeof tag, UST_FOREVER, tag, &tickets[tag]));
}

static void call(void) {
    ask(0);
    expect_ok(ust_await(sys, tickets[0]));
}

static ust_request pending_call(void) {
    perform(caller, call);
    return next_heard(NUMBER).message.request;
}

Test(await, the_reply_comes_first_and_the_other_mail_keeps_its_order_and_its_places) {
    caller = watched(PUPPET(.capacity = 3));
    ust_request request = pending_call();
    for (uint64_t i = 1; i <= 3; i++)
        say(caller, i);
    assert_ok(ust_stop(sys, caller, UST_OK));
    expect_status(ust_send_wait(sys, caller, NUMBER, NULL, 0, UST_MS(20)), UST_E_TIMEOUT);
    assert_ok(ust_reply(sys, request, UST_E_USER, NULL, 0));
    expect_notice(UST_MSG_REPLY, 0, UST_E_USER);
    expect_numbers(1, 3);
    expect_end(caller, UST_OK);
}

enum { BACKLOG = 2000 };
static _Atomic int calls;

static ust_status call_for_each(ust_system *system, void *state, const ust_message *message) {
    ust_ticket reply;
    calls++;
    if (message->type == UST_MSG_REPLY)
        return UST_OK;
    ust_status status = ust_ask(system, server, PUPPET_ECHO, NULL, 0, PATIENCE, 0, &reply);
    return status ? status : ust_await(system, reply);
}

Test(await, a_backlog_costs_no_handler_calls) {
    caller = watched(PUPPET(.receive = call_for_each));
    hold(server);
    for (int i = 0; i < BACKLOG; i++)
        say(caller, 0);
    assert_ok(ust_stop(sys, caller, UST_OK));
    let_go();
    expect_end(caller, UST_OK);
    cr_expect_eq(calls, 2 * BACKLOG);
}

Test(await, the_death_of_either_side_ends_the_wait) {
    caller = watched(PUPPET());
    ust_request request = pending_call();
    say(caller, 1);
    assert_ok(ust_kill(sys, caller));
    expect_end(caller, UST_E_KILLED);
    cr_expect_eq(dead_letter_at(0).head, 1);
    expect_status(ust_reply(sys, request, UST_OK, NULL, 0), UST_E_STALE);

    caller = PUPPET();
    pending_call();
    say(caller, 2);
    make_return(server, UST_E_USER);
    expect_notice(UST_MSG_REPLY, 0, UST_E_DEAD);
    expect_numbers(2, 2);
}

Test(await, a_supervisor_waits_for_it_until_its_shutdown_timeout) {
    ust_actor root = SUPERVISOR();
    caller = watched(PUPPET(.supervisor = root, .shutdown_timeout = UST_FOREVER));
    ust_request request = pending_call();
    say(caller, 1);
    assert_ok(ust_supervisor_remove(sys, root, caller));
    cr_expect_eq(list_children(root).children[0].state, UST_CHILD_STOPPING);
    assert_ok(ust_reply(sys, request, UST_OK, NULL, 0));
    expect_notice(UST_MSG_REPLY, 0, UST_OK);
    expect_numbers(1, 1);
    expect_end(caller, UST_E_SHUTDOWN);

    caller = watched(PUPPET(.supervisor = root, .shutdown_timeout = UST_MS(1)));
    pending_call();
    assert_ok(ust_supervisor_remove(sys, root, caller));
    expect_end(caller, UST_E_KILLED);
}

Test(await, a_failure_ahead_of_a_command_that_was_put_off_does_not_lose_it) {
    ust_actor root = SUPERVISOR();
    caller = watched(PUPPET(.supervisor = root, .shutdown_timeout = UST_FOREVER));
    ust_request request = pending_call();
    make_return(caller, UST_E_USER);
    say(caller, 1);
    assert_ok(ust_supervisor_remove(sys, root, caller));
    list_children(root);
    assert_ok(ust_reply(sys, request, UST_OK, NULL, 0));
    expect_end(caller, UST_E_USER);
    cr_expect_eq(dead_letter_at(0).head, 1);
}

static void ask_three(void) {
    for (uint64_t tag = 0; tag < 3; tag++)
        ask(tag);
    expect_ok(ust_await(sys, tickets[0]));
}

static ust_status await_in_turn(ust_system *system, void *state, const ust_message *message) {
    if (message->type == UST_MSG_REPLY && message->tag < 2)
        expect_ok(ust_await(system, tickets[message->tag + 1]));
    return puppet_receive(system, state, message);
}

Test(await, a_reply_that_came_during_an_earlier_wait_is_found_copied_or_moved) {
    caller = PUPPET(.receive = await_in_turn);
    perform(caller, ask_three);
    ust_request requests[3];
    for (int i = 0; i < 3; i++)
        requests[i] = next_heard(NUMBER).message.request;
    say(caller, 9);
    uint64_t *moved = malloc(sizeof *moved);
    *moved = 22;
    assert_ok(ust_reply_owned(sys, requests[2], UST_OK, moved, sizeof *moved, free));
    assert_ok(ust_reply(sys, requests[1], UST_OK, &(uint64_t){11}, sizeof(uint64_t)));
    assert_ok(ust_reply(sys, requests[0], UST_OK, NULL, 0));
    for (uint64_t tag = 0; tag < 3; tag++)
        cr_expect_eq(expect_notice(UST_MSG_REPLY, tag, UST_OK).number, 11 * tag);
    expect_numbers(9, 9);
    expect_silence(caller);
    cr_expect_eq(dead_letter_count(), 0);
}

static ust_status stash_first_tick(ust_system *system, void *ticks, const ust_message *message) {
    if (message->type != UST_MSG_TIMER)
        return puppet_receive(system, NULL, message);
    if (++*(int *)ticks == 1)
        expect_ok(ust_stash(system));
    trace("%d", *(int *)ticks);
    return *(int *)ticks < 4 ? ust_await(system, tickets[0]) : ust_cancel(system, tickets[0]);
}

static void await_ticks(void) {
    expect_ok(ust_every(sys, UST_US(100), 0, &tickets[0]));
    expect_ok(ust_await(sys, tickets[0]));
}

Test(await, a_repeating_ticket_can_be_awaited_again_and_from_the_stash) {
    caller = PUPPET(.receive = stash_first_tick, .state_size = sizeof(int));
    perform(caller, await_ticks);
    catch_up(caller);
    trace("mail");
    expect_trace("1 2 3 4 mail");
}

static ust_status await_itself(ust_system *system, void *state, const ust_message *message) {
    if (message->type == UST_MSG_TIMER)
        expect_ok(ust_await(system, tickets[0]));
    return puppet_receive(system, state, message);
}

static void set_timer(void) {
    expect_ok(ust_after(sys, 0, 0, &tickets[0]));
}

static void await_too_many(void) {
    for (uint64_t i = 0; i <= UST_MAX_AWAITED; i++) {
        expect_ok(ust_after(sys, i == 5 ? 0 : UST_FOREVER, i, &tickets[i]));
        expect_status(ust_await(sys, tickets[i]), i < UST_MAX_AWAITED ? UST_OK : UST_E_LIMIT);
    }
}

static void await_and_cancel(void) {
    expect_ok(ust_await(sys, tickets[0]));
    expect_ok(ust_cancel(sys, tickets[0]));
    expect_status(ust_await(sys, tickets[0]), UST_E_STALE);
    expect_status(ust_await(sys, (ust_ticket){0}), UST_E_NULL_HANDLE);
}

static void await_anothers(void) {
    expect_refusal(ust_await(sys, tickets[1]), UST_E_INVALID, "another actor's");
}

Test(await, the_first_of_several_ends_the_wait_and_so_does_cancelling) {
    caller = PUPPET();
    perform(caller, await_too_many);
    expect_notice(UST_MSG_TIMER, 5, UST_OK);
    perform(caller, await_and_cancel);
    expect_silence(caller);
    perform(server, await_anothers);

    caller = PUPPET(.receive = await_itself); /* the ticket ends when that handler returns */
    perform(caller, set_timer);
    next_heard(UST_MSG_TIMER);
    expect_silence(caller);
    expect_status(ust_await(sys, tickets[1]), UST_E_NOT_IN_ACTOR);
}

static ust_status call_in_start(ust_system *system, void *state) {
    call();
    return UST_OK;
}

static void await_in_stop(ust_system *system, void *state, ust_status reason) {
    expect_ok(ust_after(system, UST_FOREVER, 0, &tickets[1]));
    expect_ok(ust_await(system, tickets[1]));
}

Test(await, a_start_hook_can_await_and_a_stop_hook_waits_for_nothing) {
    ust_actor root = watched(SUPERVISOR());
    caller = PUPPET(.supervisor = root, .start = call_in_start, .stop = await_in_stop);
    make_return(caller, UST_E_USER);
    for (int i = 0; i < 2; i++) {
        assert_ok(ust_reply(sys, next_heard(NUMBER).message.request, UST_OK, NULL, 0));
        expect_notice(UST_MSG_REPLY, 0, UST_OK);
    }
    assert_ok(ust_stop(sys, root, UST_OK));
    expect_end(root, UST_OK);
}

static void monitor_both_ways(void) {
    expect_ok(ust_monitor_incarnation(sys, caller, 1, NULL));
    expect_ok(ust_monitor(sys, caller, 2, NULL));
}

Test(await, an_incarnations_monitor_fires_once_at_a_restart_and_the_other_at_the_death) {
    ust_actor root = SUPERVISOR();
    caller = CHILD(root, "holder");
    catch_up(caller);
    perform(server, monitor_both_ways);
    make_return(caller, UST_E_USER);
    cr_expect(ust_actor_equal(expect_notice(UST_MSG_DOWN, 1, UST_E_USER).message.from, caller));
    make_return(caller, UST_E_FAILED);
    catch_up(caller);
    expect_silence(server);
    assert_ok(ust_supervisor_remove(sys, root, caller));
    expect_notice(UST_MSG_DOWN, 2, UST_E_SHUTDOWN);
    perform(server, monitor_both_ways);
    expect_notice(UST_MSG_DOWN, 1, UST_E_DEAD);
}

static ust_status lend(ust_system *system, void *held, const ust_message *message) {
    ust_ticket holder;
    if (message->type == UST_MSG_DOWN)
        return UST_OK;
    expect_ok(ust_monitor_incarnation(system, message->from, 0, &holder));
    return ust_reply(system, message->request, UST_OK, NULL, 0) ? ust_cancel(system, holder)
                                                                : ust_await(system, holder);
}

static ust_status take_and_crash(ust_system *system, void *state, const ust_message *message) {
    if (message->type == UST_MSG_REPLY)
        return UST_E_FAILED;
    expect_ok(ust_ask(system, server, NUMBER, NULL, 0, PATIENCE, 0, &tickets[0]));
    return *(const uint64_t *)message->data % 2 ? UST_E_FAILED : ust_await(system, tickets[0]);
}

Test(await, a_lock_is_freed_whether_its_taker_crashes_before_the_grant_or_after) {
    server = PUPPET(.receive = lend);
    caller = watched(
        PUPPET(.receive = take_and_crash, .supervisor = SUPERVISOR(.max_restarts = UST_UNLIMITED)));
    for (uint64_t i = 0; i < 200; i++)
        say(caller, i);
    wait_until(logged("failed") == 200);
    for (int i = 0; i < 2; i++)
        assert_ok(ust_ask_wait(sys, server, NUMBER, NULL, 0, PATIENCE, NULL, NULL));
}
