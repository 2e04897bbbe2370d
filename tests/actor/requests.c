/* Requests and replies. */
#include <string.h>

#include "support/puppet.h"

static ust_actor asker, server;
static ust_duration timeout = PATIENCE;
static uint64_t last_tag;

static void set_up(void) {
    fixture_start();
    asker = PUPPET();
    server = watched(PUPPET());
}

TestSuite(requests, .init = set_up, .fini = fixture_stop, .timeout = SUITE_TIMEOUT);

static void ask(void) {
    expect_ok(ust_ask(sys, server, NUMBER, NULL, 0, timeout, ++last_tag, NULL));
}

/* Returns the request, which the server has had and not answered. */
static ust_request pending_request(void) {
    perform(asker, ask);
    struct heard heard = next_heard(NUMBER);
    cr_expect(ust_actor_equal(heard.message.from, asker));
    return heard.message.request;
}

static ust_status answer(ust_request request, uint64_t number) {
    return ust_reply(sys, request, UST_OK, &number, sizeof number);
}

Test(requests, replies_come_later_in_any_order_each_with_its_tag) {
    ust_request first = pending_request();
    ust_request second = pending_request();
    assert_ok(answer(second, 20));
    assert_ok(ust_reply(sys, first, UST_E_USER, NULL, 0));
    struct heard reply = expect_notice(UST_MSG_REPLY, 2, UST_OK);
    cr_expect(reply.number == 20 && ust_actor_equal(reply.message.from, server));
    cr_expect_eq(expect_notice(UST_MSG_REPLY, 1, UST_E_USER).message.size, 0);
}

Test(requests, a_request_is_answered_once) {
    ust_request request = pending_request();
    assert_ok(answer(request, 1));
    expect_status(answer(request, 2), UST_E_STALE);
    cr_expect_eq(next_heard(UST_MSG_REPLY).number, 1);
    expect_silence(asker);
}

Test(requests, a_late_reply_never_answers_the_next_request) {
    timeout = UST_MS(1);
    hold(server);
    perform(asker, ask);
    expect_notice(UST_MSG_REPLY, 1, UST_E_TIMEOUT);
    let_go();
    ust_request late = next_heard(NUMBER).message.request;
    timeout = UST_FOREVER;
    ust_request next = pending_request();
    expect_status(answer(late, 1), UST_E_STALE);
    assert_ok(answer(next, 2));
    cr_expect_eq(expect_notice(UST_MSG_REPLY, 2, UST_OK).number, 2);
}

Test(requests, a_request_is_pending_until_it_is_answered_or_times_out_or_either_side_dies) {
    ust_request answered = pending_request();
    ust_request abandoned = pending_request();
    cr_expect(ust_request_is_pending(sys, answered));
    assert_ok(answer(answered, 1));
    cr_expect_not(ust_request_is_pending(sys, answered));
    next_heard(UST_MSG_REPLY);

    cr_expect(ust_request_is_pending(sys, abandoned));
    cr_expect_not(ust_request_is_pending(NULL, abandoned));
    cr_expect_not(ust_request_is_pending(sys, (ust_request){0}));
    cr_expect_not(ust_request_is_pending(sys, (ust_request){abandoned.system + 1, abandoned.id}));
    cr_expect_not(ust_request_is_pending(sys, (ust_request){abandoned.system, UINT64_MAX}));
    make_return(watched(asker), UST_E_USER);
    expect_end(asker, UST_E_USER);
    cr_expect_not(ust_request_is_pending(sys, abandoned));

    expect_status(ust_ask_wait(sys, server, NUMBER, NULL, 0, UST_MS(1), NULL, NULL), UST_E_TIMEOUT);
    cr_expect_not(ust_request_is_pending(sys, next_heard(NUMBER).message.request));

    asker = PUPPET();
    ust_request dropped = pending_request();
    make_return(server, UST_E_USER);
    expect_end(server, UST_E_USER);
    cr_expect_not(ust_request_is_pending(sys, dropped));
}

static void ask_the_dead(void) {
    expect_status(ust_ask(sys, server, NUMBER, NULL, 0, UST_FOREVER, 0, NULL), UST_E_DEAD);
}

Test(requests, a_death_fails_the_request_in_hand_the_one_in_the_mailbox_and_any_later) {
    pending_request();
    hold(server);
    make_return(server, UST_EXIT);
    perform(asker, ask);
    let_go();
    expect_notice(UST_MSG_REPLY, 1, UST_E_DEAD);
    expect_notice(UST_MSG_REPLY, 2, UST_E_DEAD);
    expect_end(server, UST_OK);
    perform(asker, ask_the_dead);
    expect_status(ust_ask_wait(sys, server, NUMBER, NULL, 0, UST_FOREVER, NULL, NULL), UST_E_DEAD);
    expect_silence(asker);
}

Test(requests, a_handler_that_fails_on_a_request_answers_it_with_its_status) {
    ust_status status = UST_E_USER + 1;
    expect_status(
        ust_ask_wait(sys, server, PUPPET_RETURN, &status, sizeof status, PATIENCE, NULL, NULL),
        UST_E_USER + 1);
    status = UST_EXIT;
    expect_status(
        ust_ask_wait(sys, asker, PUPPET_RETURN, &status, sizeof status, PATIENCE, NULL, NULL),
        UST_E_DEAD);
}

Test(requests, a_reply_to_an_asker_that_has_ended_is_stale) {
    ust_request request = pending_request();
    make_return(watched(asker), UST_EXIT);
    expect_end(asker, UST_OK);
    expect_status(answer(request, 1), UST_E_STALE);
}

Test(requests, a_blocking_ask_copies_as_much_of_the_answer_as_fits) {
    char reply[8] = "-------";
    size_t size = 3;
    expect_refusal(ust_ask_wait(sys, server, PUPPET_ECHO, "hello", 5, PATIENCE, reply, &size),
                   UST_E_LIMIT, "larger");
    cr_expect(size == 5 && strcmp(reply, "hel----") == 0);
    size = sizeof reply;
    expect_ok(ust_ask_wait(sys, server, PUPPET_ECHO, "hello", 5, PATIENCE, reply, &size));
    cr_expect(size == 5 && strcmp(reply, "hello--") == 0);
    expect_ok(ust_ask_wait(sys, server, PUPPET_ECHO, "hello", 5, PATIENCE, NULL, NULL));
    expect_refusal(ust_ask_wait(sys, server, PUPPET_ECHO, NULL, 0, PATIENCE, NULL, &size),
                   UST_E_INVALID, "reply");
}

Test(requests, a_blocking_ask_that_times_out_leaves_its_request_stale) {
    ust_duration start = ust_now();
    expect_status(ust_ask_wait(sys, server, NUMBER, NULL, 0, UST_MS(2), NULL, NULL), UST_E_TIMEOUT);
    cr_expect_geq(ust_now() - start, UST_MS(2));
    expect_status(answer(next_heard(NUMBER).message.request, 1), UST_E_STALE);
}

static ust_status chatter(ust_system *system, void *state, const ust_message *message) {
    say(message->from, 8);
    return ust_reply(system, message->request, UST_E_USER, NULL, 0);
}

static ust_status tell_deadline(ust_system *system, void *state, const ust_message *message) {
    return ust_reply(system, message->request, UST_OK, &message->deadline, sizeof(ust_duration));
}

Test(requests, the_receiver_sees_the_deadline_of_every_kind_of_ask) {
    ust_actor teller = PUPPET(.receive = tell_deadline);
    ust_duration seen = 0;
    size_t size = sizeof seen;
    ust_duration before = ust_now();
    assert_ok(ust_ask_wait(sys, teller, 0, NULL, 0, PATIENCE, &seen, &size));
    cr_expect(seen >= before + PATIENCE && seen <= ust_now() + PATIENCE);
    assert_ok(ust_inbox_ask(inbox, teller, 0, NULL, 0, PATIENCE, 0, NULL));
    seen = *(const ust_duration *)next_message()->data;
    cr_expect(seen >= before + PATIENCE && seen <= ust_now() + PATIENCE);
    assert_ok(ust_ask_wait(sys, teller, 0, NULL, 0, UST_FOREVER, &seen, &size));
    cr_expect_eq(seen, UST_FOREVER);
}

Test(requests, other_mail_to_a_blocked_asker_is_no_answer) {
    server = PUPPET(.receive = chatter);
    expect_status(ust_ask_wait(sys, server, NUMBER, NULL, 0, PATIENCE, NULL, NULL), UST_E_USER);
    cr_expect_eq(dead_letter_at(0).head, 8);
}

Test(requests, when_replies_race_with_timeouts_each_request_ends_once_with_its_own_answer) {
    size_t wrong = 0;
    for (uint64_t i = 0; i < 2000; i++) {
        uint64_t reply = i;
        ust_duration brief = UST_US(i % 40);
        ust_status status = ust_ask_wait(sys, server, PUPPET_ECHO, &i, sizeof i, brief, &reply,
                                         &(size_t){sizeof reply});
        wrong += reply != i || (status && status != UST_E_TIMEOUT);
        assert_ok(ust_inbox_ask(inbox, server, PUPPET_ECHO, &i, sizeof i, brief, i, NULL));
        const ust_message *message = next_message();
        wrong += message->tag != i || (message->status ? message->status != UST_E_TIMEOUT
                                                       : *(const uint64_t *)message->data != i);
    }
    cr_expect_eq(wrong, 0);
    expect_silence(server);
}

static void ask_inbox_and_cancel(void) {
    ust_ticket ticket;
    expect_ok(ust_ask(sys, ust_inbox_actor(inbox), NUMBER, NULL, 0, PATIENCE, 0, &ticket));
    expect_ok(ust_cancel(sys, ticket));
}

Test(requests, a_cancelled_request_arrives_but_cannot_be_answered) {
    ust_actor asker = PUPPET();
    perform(asker, ask_inbox_and_cancel);
    expect_status(ust_reply(sys, next_message()->request, UST_OK, NULL, 0), UST_E_STALE);
    expect_silence(asker);
}

Test(requests, an_inbox_cancels_its_own_tickets_even_once_their_messages_are_queued) {
    ust_actor echo = PUPPET();
    ust_ticket request;
    ust_ticket monitor;
    ust_inbox *other = NULL;
    assert_ok(ust_inbox_open(sys, &other));
    assert_ok(ust_inbox_ask(inbox, echo, PUPPET_ECHO, NULL, 0, UST_FOREVER, 0, &request));
    assert_ok(ust_inbox_monitor(inbox, echo, 0, &monitor));
    catch_up(echo);
    expect_refusal(ust_inbox_cancel(other, request), UST_E_INVALID, "another");
    expect_refusal(ust_inbox_cancel(NULL, request), UST_E_INVALID, "inbox");
    expect_ok(ust_inbox_cancel(inbox, request));
    expect_ok(ust_inbox_cancel(inbox, monitor));
    expect_status(ust_inbox_cancel(inbox, monitor), UST_E_STALE);
    make_return(watched(echo), UST_EXIT);
    expect_end(echo, UST_OK);
    expect_silence(PUPPET());
}

static ust_status never_answer(ust_system *system, void *state, const ust_message *message) {
    return UST_OK;
}

static void ask_and_cancel(void) {
    ust_ticket ticket = {0};
    expect_ok(ust_ask(sys, server, NUMBER, NULL, 0, timeout, 0, &ticket));
    expect_ok(ust_cancel(sys, ticket));
}

/* The second request takes the slot of the first, whose timer entry is still there. */
Test(requests, a_timeout_is_its_own_whatever_the_request_before_had) {
    static const ust_duration earlier[] = {UST_SECONDS(3600), UST_MS(20)};
    fixture_start_with(UST_SYSTEM(.threads = 1));
    asker = PUPPET();
    server = PUPPET(.receive = never_answer);
    for (size_t i = 0; i < LENGTH(earlier); i++) {
        timeout = earlier[i];
        perform(asker, ask_and_cancel);
        timeout = UST_MS(40);
        ust_duration asked = ust_now();
        perform(asker, ask);
        expect_notice(UST_MSG_REPLY, last_tag, UST_E_TIMEOUT);
        cr_expect_geq(ust_now() - asked, timeout);
    }
}
