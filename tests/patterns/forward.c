/* Forwarded requests, requests and replies that move their payload, and checked payloads. */
#include <stdlib.h>

#include "supervision/tree.h"

enum { ONWARD = 50, ONWARD_AND_FAIL, GIVE_BACK, CHECKED };

static ust_actor worker, middle;
static _Atomic int releases;

static void count_release(void *data) {
    releases++;
}

static ust_status pass_on(ust_system *system, void *next, const ust_message *message) {
    if (message->type >= PUPPET_DO)
        return puppet_receive(system, NULL, message);
    ust_actor to = *(ust_actor *)next;
    ust_status status =
        ust_forward(system, to, message->type == ONWARD_AND_FAIL ? NUMBER : message->type,
                    message->data, message->size);
    if (status)
        ust_reply(system, message->request, status, NULL, 0);
    return message->type == ONWARD_AND_FAIL ? UST_E_FAILED : UST_OK;
}

static ust_actor in_front_of(ust_actor next) {
    return watched(PUPPET(.receive = pass_on, .state = &next, .state_size = sizeof next));
}

static ust_status work(ust_system *system, void *state, const ust_message *message) {
    void *data = NULL;
    if (message->type == GIVE_BACK) {
        expect_ok(ust_take(system, &data));
        return ust_reply_owned(system, message->request, UST_OK, data, message->size,
                               count_release);
    }
    if (message->type == CHECKED && !UST_PAYLOAD(system, message, uint64_t))
        return UST_OK;
    return message->type == ONWARD ? UST_E_USER : puppet_receive(system, state, message);
}

static void set_up(void) {
    fixture_start();
    worker = PUPPET(.receive = work, .supervisor = SUPERVISOR(), .name = "worker");
    middle = in_front_of(in_front_of(worker));
}

TestSuite(forward, .init = set_up, .fini = fixture_stop, .timeout = SUITE_TIMEOUT);

Test(forward, a_request_keeps_its_asker_and_deadline_and_outlives_the_forwarder) {
    ust_duration earliest = ust_now() + PATIENCE;
    assert_ok(ust_inbox_ask(inbox, middle, ONWARD_AND_FAIL, &(uint64_t){7}, 8, PATIENCE, 3, NULL));
    ust_duration latest = ust_now() + PATIENCE;
    struct heard heard = next_heard(NUMBER);
    cr_expect(heard.number == 7 && ust_actor_equal(heard.message.from, ust_inbox_actor(inbox)));
    cr_expect(earliest <= heard.message.deadline && heard.message.deadline <= latest);
    expect_end(middle, UST_E_FAILED);
    assert_ok(ust_reply(sys, heard.message.request, UST_OK, NULL, 0));
    const ust_message *reply = next_message();
    cr_expect(reply->tag == 3 && !reply->status && ust_actor_equal(reply->from, middle));
}

Test(forward, a_request_fails_with_the_actor_that_it_was_forwarded_to) {
    expect_status(ust_ask_wait(sys, middle, ONWARD, NULL, 0, PATIENCE, NULL, NULL), UST_E_USER);
    assert_ok(ust_inbox_ask(inbox, middle, NUMBER, NULL, 0, UST_FOREVER, 0, NULL));
    next_heard(NUMBER);
    make_return(worker, UST_E_FAILED);
    expect_status(next_message()->status, UST_E_DEAD);

    ust_actor gone = watched(PUPPET());
    make_return(gone, UST_EXIT);
    expect_end(gone, UST_OK);
    expect_status(ust_ask_wait(sys, in_front_of(gone), NUMBER, NULL, 0, PATIENCE, NULL, NULL),
                  UST_E_DEAD);
    expect_status(ust_forward(sys, worker, 0, NULL, 0), UST_E_NOT_IN_ACTOR);
}

static ust_status keep(ust_system *system, void *state, const ust_message *message) {
    return message->type == PUPPET_ECHO ? puppet_receive(system, state, message) : UST_OK;
}

Test(forward, askers_may_give_up_at_any_point_of_the_way) {
    ust_actor keeper = PUPPET(.receive = keep);
    ust_actor first = in_front_of(in_front_of(in_front_of(keeper)));
    for (int i = 0; i < 1000; i++)
        expect_status(ust_ask_wait(sys, first, NUMBER, NULL, 0, UST_US(i % 50) / 2, NULL, NULL),
                      UST_E_TIMEOUT);
    assert_ok(ust_stop(sys, keeper, UST_OK));
    assert_ok(ust_join(sys, keeper, PATIENCE, NULL));
}

Test(forward, a_large_payload_goes_there_and_back_with_no_copy) {
    static char large[1]; /* nothing reads it */
    const size_t size = 4 * (size_t)UST_MAX_COPY;
    void *taken = NULL;
    for (int i = 0; i < 2; i++) {
        assert_ok(ust_inbox_ask_owned(inbox, middle, GIVE_BACK, large, size, count_release,
                                      PATIENCE, 0, NULL));
        const ust_message *reply = next_message();
        cr_expect(!reply->status && reply->data == large && reply->size == size);
        if (i == 0)
            assert_ok(ust_inbox_take(inbox, &taken));
    }
    cr_expect(taken == large && releases == 0);
    fixture_stop();
    cr_expect_eq(releases, 1);
}

static char payload[8];

static void ask_owned(void) {
    expect_ok(ust_ask_owned(sys, worker, NUMBER, payload, 8, count_release, PATIENCE, 1, NULL));
    expect_refusal(ust_ask_owned(sys, worker, NUMBER, payload, 8, NULL, PATIENCE, 0, NULL),
                   UST_E_INVALID, "release");
    expect_status(
        ust_ask_owned(sys, worker, NUMBER, payload, SIZE_MAX / 4, count_release, PATIENCE, 0, NULL),
        UST_E_OVERLOADED);
}

Test(forward, a_moved_payload_is_released_once_if_accepted_and_never_if_refused) {
    ust_actor asker = watched(PUPPET());
    perform(asker, ask_owned);
    ust_request request = next_heard(NUMBER).message.request;
    expect_status(ust_reply_owned(sys, request, UST_OK, payload, SIZE_MAX / 4, count_release),
                  UST_E_OVERLOADED);
    expect_notice(UST_MSG_REPLY, 1, UST_E_OVERLOADED);
    expect_status(ust_reply_owned(sys, request, UST_OK, payload, 8, count_release), UST_E_STALE);
    catch_up(worker);
    cr_expect_eq(releases, 1);
    expect_status(ust_inbox_take(inbox, &(void *){NULL}), UST_E_INVALID);

    perform(asker, ask_owned); /* the asker dies with the reply in its mailbox */
    request = next_heard(NUMBER).message.request;
    hold(asker);
    assert_ok(ust_reply_owned(sys, request, UST_OK, payload, 8, count_release));
    assert_ok(ust_kill(sys, asker));
    let_go();
    expect_end(asker, UST_E_KILLED);
    fixture_stop();
    cr_expect_eq(releases, 3);
}

Test(forward, a_payload_of_the_wrong_size_fails_the_message_and_not_the_actor) {
    expect_status(ust_ask_wait(sys, worker, CHECKED, payload, 4, PATIENCE, NULL, NULL),
                  UST_E_INVALID);
    assert_ok(ust_send(sys, worker, CHECKED, NULL, 0));
    assert_ok(ust_send(sys, worker, CHECKED, &(uint64_t){5}, sizeof(uint64_t)));
    cr_expect_eq(next_heard(CHECKED).number, 5);
    cr_expect_eq(logged("\"worker\" got a message of type 53 with 0 bytes, not 8"), 1);
    cr_expect_eq(logged("failed"), 0);
}
