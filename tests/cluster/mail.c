/* Messages and requests between nodes. */
#include "tests/cluster/rig.h"

CLUSTER_SUITE(mail);

Test(mail, messages_arrive_in_order_and_requests_are_answered) {
    enum { COUNT = 2000 };
    ust_actor there = NODE(.name = "there");
    ust_actor here = NODE();
    export_as(there, "puppet", PUPPET());
    ust_actor handles[] = {IMPORT(here, .name = "puppet"),
                           IMPORT(here, .name = "puppet", .node = "there")};
    for (size_t i = 0; i < LENGTH(handles); i++) {
        for (uint64_t number = 1; number <= COUNT; number++)
            say(handles[i], number);
        expect_numbers(1, COUNT);
        expect_echo(handles[i], 0);
        expect_echo(handles[i], 5);
        expect_echo(handles[i], info_of(here).max_payload);
    }
    ust_node_info info = info_of(there);
    cr_expect_str_eq(info.name, "there");
    cr_expect(info.connected && info.peers == 1 && !info.disconnects && !info.malformed);
    cr_expect_eq(info.received, LENGTH(handles) * (COUNT + 3));
    cr_expect_eq(info_of(here).sent, LENGTH(handles) * (COUNT + 3));
}

Test(mail, only_what_is_exported_can_be_reached) {
    ust_actor there = NODE();
    ust_actor elsewhere = NODE(.cluster = "other");
    PUPPET(.name = "private");
    export_as(elsewhere, "puppet", PUPPET());
    ust_actor here = NODE();
    ust_actor puppet = IMPORT(here, .name = "puppet");
    expect_status(call(IMPORT(here, .name = "private")), UST_E_UNREACHABLE);
    expect_status(call(puppet), UST_E_UNREACHABLE);
    export_as(there, "puppet", PUPPET());
    expect_ok(call(puppet));
}

Test(mail, a_node_reaches_its_own_exports) {
    ust_actor node = NODE(.name = "only");
    export_as(node, "puppet", PUPPET());
    expect_echo(IMPORT(node, .name = "puppet"), 9);
    expect_echo(IMPORT(node, .name = "puppet", .node = "only"), 9);
}

Test(mail, a_request_that_times_out_is_not_answered_again) {
    ust_actor puppet = export_as(NODE(), "puppet", PUPPET());
    ust_actor remote = IMPORT(NODE(), .name = "puppet");
    expect_ok(call(remote));
    hold(puppet);
    assert_ok(ust_inbox_ask(inbox, remote, PUPPET_ECHO, NULL, 0, UST_MS(30), 1, NULL));
    expect_reply(1, UST_E_TIMEOUT);
    let_go();
    assert_ok(ust_inbox_ask(inbox, remote, PUPPET_ECHO, NULL, 0, PATIENCE, 2, NULL));
    expect_reply(2, UST_OK);
}

Test(mail, a_request_that_the_server_held_past_its_deadline_is_dropped) {
    struct clerk clerk = {0};
    ust_actor there = open_desk("there", &clerk);
    ust_actor here = NODE();
    ust_actor desk = IMPORT(here, .name = "desk");
    expect_ok(call(desk));
    server_freeze();
    while (info_of(here).sent == 1) /* one that is over before it is sent never is */
        expect_status(ust_ask_wait(sys, desk, 0, NULL, 0, UST_MS(50), NULL, NULL), UST_E_TIMEOUT);
    assert_ok(ust_inbox_ask(inbox, desk, 0, NULL, 0, PATIENCE, 1, NULL));
    server_thaw();
    expect_reply(1, UST_OK);
    cr_expect_geq(info_of(there).expired, 1);
    cr_expect_eq(clerk.asked, 2);
    fixture_stop();
}

enum { SERVER_LIMIT = 1024, LARGEST = SERVER_LIMIT - 32 };

static ust_status answer_at_length(ust_system *system, void *state, const ust_message *message) {
    static const char much[LARGEST + 1];
    return ust_reply(system, message->request, UST_OK, much, sizeof much);
}

Test(mail, too_large_a_payload_is_refused_by_name_and_the_line_lives) {
    static const char much[LARGEST + 1];
    server_start("max_payload: 1024");
    ust_actor there = NODE();
    ust_actor here = NODE();
    export_as(there, "puppet", PUPPET());
    export_as(there, "wordy", PUPPET(.receive = answer_at_length));
    ust_actor puppet = IMPORT(here, .name = "puppet");
    cr_expect_eq(info_of(here).max_payload, LARGEST);
    assert_ok(ust_send(sys, puppet, NUMBER, much, sizeof much));
    expect_status(ust_ask_wait(sys, puppet, PUPPET_ECHO, much, sizeof much, PATIENCE, NULL, NULL),
                  UST_E_LIMIT);
    cr_expect_eq(logged("for puppet: its payload is larger than the server's max_payload"), 1);
    expect_status(call(IMPORT(here, .name = "wordy")), UST_E_LIMIT);
    expect_echo(puppet, LARGEST);
    cr_expect(info_of(here).too_large == 2 && info_of(there).too_large == 1);
    cr_expect(!info_of(here).disconnects && !info_of(there).disconnects);
}

Test(mail, a_backlog_of_replies_to_two_nodes_reaches_each_asker_whole_and_in_order) {
    enum { COUNT = 600 };
    static uint64_t words[LARGEST / sizeof(uint64_t)];
    server_start("max_payload: 1024");
    ust_actor there = NODE();
    ust_actor puppet = export_as(there, "puppet", PUPPET());
    ust_actor handles[] = {IMPORT(NODE(), .name = "puppet"), IMPORT(NODE(), .name = "puppet")};
    hold(puppet);
    for (uint64_t tag = 0; tag < COUNT; tag++) {
        size_t last = tag % LENGTH(words);
        words[last] = tag;
        assert_ok(ust_inbox_ask(inbox, handles[tag % 2], PUPPET_ECHO, words,
                                (last + 1) * sizeof *words, PATIENCE, tag, NULL));
    }
    wait_until(info_of(there).received == COUNT);
    let_go();
    for (uint64_t i = 0, next[] = {0, 1}; i < COUNT; i++) {
        const ust_message *reply = next_message();
        size_t last = reply->tag % LENGTH(words);
        cr_assert(!reply->status && reply->tag == next[reply->tag % 2] &&
                  reply->size == (last + 1) * sizeof *words);
        cr_assert_eq(((const uint64_t *)reply->data)[last], reply->tag);
        next[reply->tag % 2] += 2;
    }
    cr_expect(info_of(there).sent == COUNT && !info_of(there).disconnects);
}

Test(mail, what_a_slow_consumer_drops_is_reported) {
    enum { CAPACITY = 4, SENT = 10 };
    ust_actor there = NODE();
    ust_actor puppet = export_as(there, "slow", PUPPET(.capacity = CAPACITY));
    ust_actor remote = IMPORT(NODE(), .name = "slow");
    hold(puppet);
    for (uint64_t number = 1; number <= SENT; number++)
        say(remote, number);
    expect_status(call(remote), UST_E_FULL);
    cr_expect_eq(info_of(there).overflowed, SENT - CAPACITY + 1);
    cr_expect_eq(logged("for slow: the actor is a slow consumer"), 1);
    let_go();
    expect_numbers(1, CAPACITY);
    expect_silence(puppet);
}

Test(mail, a_node_that_stops_gives_the_answers_that_it_owes) {
    ust_actor there = NODE();
    ust_actor here = NODE();
    export_as(there, "puppet", PUPPET());
    ust_actor remote = IMPORT(here, .name = "puppet");
    assert_ok(ust_inbox_ask(inbox, remote, NUMBER, NULL, 0, PATIENCE, 1, NULL));
    ust_request owed = next_heard(NUMBER).message.request;
    assert_ok(ust_stop(sys, there, UST_OK));
    assert_ok(ust_reply(sys, owed, UST_E_USER, NULL, 0));
    expect_reply(1, UST_E_USER);
    assert_ok(ust_join(sys, there, PATIENCE, NULL));
    wait_until(call(remote) == UST_E_UNREACHABLE);
}

Test(mail, a_node_that_stops_ends_its_own_requests_and_handles) {
    struct clerk clerk = {.mute = true};
    open_desk("there", &clerk);
    ust_actor here = NODE(.drain_timeout = UST_MS(20));
    ust_actor desk = watched(IMPORT(here, .name = "desk"));
    assert_ok(ust_inbox_ask(inbox, desk, 0, NULL, 0, UST_FOREVER, 1, NULL));
    wait_until(clerk.asked);
    stop_and_join(here);
    expect_end(desk, UST_E_SHUTDOWN);
    const ust_message *reply = next_message();
    cr_expect(reply->tag == 1 && (reply->status == UST_E_SHUTDOWN || reply->status == UST_E_DEAD));
    fixture_stop();
}

Test(mail, a_handle_that_is_stopped_at_once_sends_what_it_was_given) {
    enum { COUNT = 50 };
    export_as(NODE(), "puppet", PUPPET());
    ust_actor here = NODE();
    for (uint64_t number = 1; number < COUNT; number += 2) {
        ust_actor remote = IMPORT(here, .name = "puppet");
        say(remote, number);
        say(remote, number + 1);
        stop_and_join(remote);
        expect_numbers(number, number + 1);
    }
}

struct traffic {
    ust_actor remote;
    _Atomic unsigned asked, ended, answered;
};

/* It asks again after each reply, for as long as it can. */
static ust_status keep_asking(ust_system *system, void *state, const ust_message *message) {
    struct traffic *traffic = state;
    if (message->type == UST_MSG_REPLY) {
        traffic->answered += !message->status;
        traffic->ended++;
    }
    if (!ust_ask(system, traffic->remote, PUPPET_ECHO, "abc", 3, UST_FOREVER, 0, NULL))
        traffic->asked++;
    return UST_OK;
}

static void begin_traffic(ust_actor node, struct traffic *traffic) {
    enum { OPEN = 64 };
    traffic->remote = IMPORT(node, .name = "puppet", .max_attempts = 2);
    ust_actor asker = PUPPET(.receive = keep_asking, .state = traffic);
    for (int i = 0; i < OPEN; i++)
        say(asker, 0);
    wait_until(traffic->answered > 4 * OPEN);
}

Test(mail, a_node_and_then_its_system_can_end_in_the_midst_of_traffic) {
    static struct traffic first, second;
    ust_actor there = NODE();
    ust_actor here = NODE();
    export_as(there, "puppet", PUPPET());
    begin_traffic(here, &first);
    begin_traffic(there, &second);
    stop_and_join(here);
    wait_until(ust_join(sys, first.remote, 0, NULL) != UST_E_TIMEOUT && first.ended == first.asked);
    fixture_stop();
    cr_expect_leq(second.ended, second.asked);
}
