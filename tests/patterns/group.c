/* Groups: publishing, and gathering answers. */
#include <string.h>

#include <understudy/group.h>
#include <understudy/testing.h>

#include "supervision/tree.h"

static ust_actor group, members[3];
static ust_request requests[LENGTH(members)];

static void set_up(void) {
    fixture_start();
    for (size_t i = 0; i < LENGTH(members); i++)
        members[i] = watched(PUPPET());
}

TestSuite(group, .init = set_up, .fini = fixture_stop, .timeout = SUITE_TIMEOUT);

#define GROUP(...)             \
    assert_ok(ust_group_spawn( \
        sys, UST_GROUP(.members = members, .member_count = LENGTH(members), __VA_ARGS__), &group))

static ust_status tell_group(uint32_t type, ust_actor member) {
    return ust_ask_wait(sys, group, type, &member, sizeof member, PATIENCE, NULL, NULL);
}

static void expect_members(const ust_actor *wanted, size_t count) {
    ust_actor listed[8];
    size_t size = sizeof listed;
    assert_ok(ust_ask_wait(sys, group, UST_ASK_MEMBERS, NULL, 0, PATIENCE, listed, &size));
    cr_expect(size == count * sizeof *listed && memcmp(listed, wanted, size) == 0);
}

Test(group, members_join_once_leave_by_asking_or_dying_and_stay_through_restarts) {
    GROUP(.supervisor = SUPERVISOR());
    ust_actor restarted = PUPPET(.supervisor = SUPERVISOR());
    assert_ok(tell_group(UST_JOIN_GROUP, restarted));
    assert_ok(tell_group(UST_JOIN_GROUP, restarted));
    make_return(restarted, UST_E_FAILED);
    assert_ok(ust_kill(sys, group));
    assert_ok(tell_group(UST_LEAVE_GROUP, members[0]));
    make_return(members[1], UST_E_FAILED);
    expect_end(members[1], UST_E_FAILED);
    expect_members((ust_actor[]){members[2], restarted}, 2);
    wait_until(tell_group(UST_LEAVE_GROUP, members[1]) == UST_E_NOT_FOUND);

    say(group, 7);
    struct heard first = next_heard(NUMBER), second = next_heard(NUMBER);
    cr_expect(first.number == 7 && second.number == 7 && !ust_actor_equal(first.by, second.by));
    expect_silence(members[0]);
    expect_silence(restarted);

    expect_status(tell_group(UST_JOIN_GROUP, members[1]), UST_E_DEAD);
    expect_status(tell_group(UST_JOIN_GROUP, group), UST_E_INVALID);
    expect_status(ust_ask_wait(sys, group, UST_JOIN_GROUP, NULL, 0, PATIENCE, NULL, NULL),
                  UST_E_INVALID);
    expect_refusal(ust_group_spawn(sys, UST_GROUP(.member_count = 1), NULL), UST_E_INVALID,
                   "members");
}

Test(group, a_full_member_loses_its_copy_to_dead_letters_and_holds_up_no_other) {
    assert_ok(ust_group_spawn(sys, NULL, &group));
    ust_actor full = PUPPET(.supervisor = SUPERVISOR(), .stopped = true, .capacity = 1);
    assert_ok(tell_group(UST_JOIN_GROUP, full));
    assert_ok(tell_group(UST_JOIN_GROUP, members[0]));
    say(group, 1);
    say(group, 2);
    expect_numbers(1, 2);
    cr_expect(dead_letter_at(0).head == 2 && ust_actor_equal(dead_letter_at(0).to, full));
}

Test(group, the_notice_of_a_death_that_comes_behind_a_leave_is_no_dead_letter) {
    for (uint64_t seed = 1; seed <= 8; seed++) {
        fixture_start_with(UST_SYSTEM(.test_seed = seed, .max_actors = 100, .max_tickets = 100));
        ust_actor member = PUPPET();
        assert_ok(ust_group_spawn(sys, NULL, &group));
        assert_ok(tell_group(UST_JOIN_GROUP, member));
        assert_ok(ust_send(sys, group, UST_LEAVE_GROUP, &member, sizeof member));
        assert_ok(ust_stop(sys, member, UST_OK));
        assert_ok(ust_test_run(sys, 0));
        cr_expect_eq(dead_letter_count(), 0);
    }
}

static void collect_requests(void) {
    for (size_t count = 0; count < LENGTH(members); count++) {
        struct heard heard = next_heard(NUMBER);
        for (size_t i = 0; i < LENGTH(members); i++)
            if (ust_actor_equal(heard.by, members[i]))
                requests[i] = heard.message.request;
    }
}

static void ask_all(void) {
    assert_ok(ust_inbox_ask(inbox, group, NUMBER, NULL, 0, UST_FOREVER, 0, NULL));
    collect_requests();
}

static const ust_message *expect_answers(ust_status whole, const ust_status *each) {
    const ust_message *reply = next_message();
    ust_message answer = UST_INIT(ust_message);
    expect_status(reply->status, whole);
    for (size_t i = 0; i < LENGTH(members); i++) {
        assert_ok(ust_group_read_answer(reply->data, reply->size, i, &answer));
        cr_expect(ust_actor_equal(answer.from, members[i]));
        expect_status(answer.status, each[i]);
    }
    expect_status(ust_group_read_answer(reply->data, reply->size, LENGTH(members), &answer),
                  UST_E_NOT_FOUND);
    return reply;
}

Test(group, answers_come_together_in_the_order_of_joining_even_while_it_stops) {
    GROUP();
    ask_all();
    assert_ok(ust_stop(sys, watched(group), UST_OK));
    assert_ok(ust_reply(sys, requests[2], UST_OK, "abc", 4));
    make_return(members[1], UST_E_FAILED);
    assert_ok(ust_reply(sys, requests[0], UST_E_USER, "0123456789", 11));
    const ust_message *reply =
        expect_answers(UST_OK, (ust_status[]){UST_E_USER, UST_E_DEAD, UST_OK});
    ust_message answer = UST_INIT(ust_message);
    assert_ok(ust_group_read_answer(reply->data, reply->size, 2, &answer));
    cr_expect(answer.size == 4 && strcmp(answer.data, "abc") == 0);
    assert_ok(ust_group_read_answer(reply->data, reply->size, 0, &answer));
    cr_expect(strcmp(answer.data, "0123456789") == 0 && (uintptr_t)answer.data % 8 == 0);
    for (size_t cut = 0; cut < reply->size - 8; cut += 4)
        expect_status(ust_group_read_answer(reply->data, cut, 0, &answer), UST_E_INVALID);
    expect_end(group, UST_OK);
}

Test(group, at_the_deadline_the_silent_have_timed_out) {
    GROUP(.gather_timeout = UST_MS(5));
    assert_ok(ust_ask_wait(sys, group, NUMBER, NULL, 0, PATIENCE, NULL, NULL));
    collect_requests();
    ust_inbox *replies = NULL;
    assert_ok(ust_inbox_open(sys, &replies));
    assert_ok(ust_inbox_ask(replies, group, NUMBER, NULL, 0, UST_FOREVER, 0, NULL));
    collect_requests();
    inbox = replies;
    expect_answers(UST_OK, (ust_status[]){UST_E_TIMEOUT, UST_E_TIMEOUT, UST_E_TIMEOUT});
}

Test(group, a_quorum_ends_the_wait_and_too_few_fail_it) {
    GROUP(.quorum = 2);
    ask_all();
    assert_ok(ust_reply(sys, requests[0], UST_OK, NULL, 0));
    assert_ok(ust_reply(sys, requests[2], UST_OK, NULL, 0));
    expect_answers(UST_OK, (ust_status[]){UST_OK, UST_E_CANCELLED, UST_OK});
    wait_until(!ust_request_is_pending(sys, requests[1]));

    static char large[UST_MAX_COPY];
    ask_all();
    assert_ok(ust_reply(sys, requests[0], UST_OK, large, sizeof large));
    assert_ok(ust_reply(sys, requests[1], UST_OK, NULL, 0));
    assert_ok(ust_reply(sys, requests[2], UST_E_USER, NULL, 0));
    expect_answers(UST_E_FAILED, (ust_status[]){UST_E_LIMIT, UST_OK, UST_E_USER});
}

static void ask_group(void) {
    expect_ok(ust_ask(sys, group, NUMBER, NULL, 0, UST_FOREVER, 0, NULL));
}

Test(group, the_crash_of_the_asker_or_of_the_group_takes_the_members_requests_back) {
    GROUP();
    ust_actor asker = PUPPET(.supervisor = SUPERVISOR());
    perform(asker, ask_group);
    collect_requests();
    make_return(asker, UST_E_FAILED);
    wait_until(!ust_request_is_pending(sys, requests[2]));

    ask_all();
    assert_ok(ust_kill(sys, group));
    expect_status(next_message()->status, UST_E_DEAD);
    cr_expect_not(ust_request_is_pending(sys, requests[2]));
}
