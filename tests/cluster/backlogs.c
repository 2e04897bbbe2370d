/* A node that sends faster than its connection carries. */
#include "tests/cluster/relay.h"
#include "tests/cluster/rig.h"

static void stop(void) {
    fixture_stop();
    relay_stop();
    server_clear();
}

TestSuite(backlogs, .init = rig_start, .fini = stop, .timeout = SUITE_TIMEOUT);

enum { MORE_THAN_SOCKETS_HOLD = 24, MANY = 600 };

/* Returns once the node's I/O thread has it all. */
static void flood(ust_actor node, int megabytes) {
    static const char bulk[1 << 19];
    ust_actor nobody = IMPORT(node, .name = "nobody");
    for (int i = 0; i < 2 * megabytes; i++)
        assert_ok(ust_send(sys, nobody, NUMBER, bulk, sizeof bulk));
    stop_and_join(nobody);
}

Test(backlogs, do_not_keep_a_monitor_from_its_news) {
    ust_actor there = NODE(.name = "there");
    ust_actor here = NODE(.url = relay_start());
    ust_actor puppet = export_as(there, "puppet", PUPPET());
    ust_actor remote = watched(IMPORT(here, .name = "puppet", .node = "there"));
    expect_ok(call(remote));
    relay_pace(PACE_HELD);
    flood(here, MORE_THAN_SOCKETS_HOLD);
    export_as(there, "another", PUPPET()); /* for the sake of its heartbeat */
    make_return(puppet, UST_E_USER);
    expect_end(remote, UST_E_USER);
    relay_break();
}

Test(backlogs, of_answers_do_not_keep_a_node_from_sending) {
    enum { ANSWERS = 2 * MORE_THAN_SOCKETS_HOLD };
    static const char bulk[1 << 19];
    ust_actor there = NODE();
    ust_actor here = NODE(.url = relay_start());
    ust_actor echo = export_as(here, "echo", PUPPET());
    export_as(there, "inbox", ust_inbox_actor(inbox));
    ust_actor remote = IMPORT(there, .name = "echo");
    ust_actor back = IMPORT(here, .name = "inbox");
    expect_ok(call(remote));
    say(back, 0); /* a node's first message to an export waits for a round trip to the server */
    cr_assert_eq(next_message()->type, NUMBER);
    relay_pace(PACE_HELD);
    for (int i = 0; i < ANSWERS; i++)
        assert_ok(ust_inbox_ask(inbox, remote, PUPPET_ECHO, bulk, sizeof bulk, PATIENCE, 0, NULL));
    wait_until(info_of(here).received == 1 + ANSWERS);
    catch_up(echo);
    say(back, 1);
    stop_and_join(back);
    relay_pace(PACE_QUICK);
    for (int place = 0; place <= ANSWERS; place++) {
        const ust_message *message = next_message();
        expect_ok(message->status);
        cr_expect(message->type == UST_MSG_REPLY || place < ANSWERS * 3 / 4);
    }
}

Test(backlogs, are_not_delivered_on_the_next_line) {
    ust_actor puppet = export_as(NODE(), "puppet", PUPPET());
    ust_actor here = NODE(.url = relay_start());
    ust_actor remote = IMPORT(here, .name = "puppet");
    relay_pace(PACE_HELD);
    flood(here, MORE_THAN_SOCKETS_HOLD);
    for (uint64_t number = 1; number <= MANY; number++)
        say(remote, number);
    stop_and_join(remote);
    relay_break();
    wait_until(info_of(here).disconnects);
    remote = IMPORT(here, .name = "puppet");
    wait_until(call(remote) == UST_OK);
    expect_silence(puppet);
    cr_expect_geq(info_of(here).unsent, MANY);
}

/* The node is alone, so it hears nothing while its heartbeat waits behind the flood. A machine that
 * stands still can make any connection silent, so it gets a few tries. */
Test(backlogs, do_not_make_a_node_cut_a_line_that_moves) {
    ust_actor node = NODE(.url = relay_start(), .silence = SHORT_SILENCE);
    ust_actor nobody = IMPORT(node, .name = "nobody");
    for (int tries = 0; tries < 4; tries++) {
        wait_until(info_of(node).connected);
        uint64_t before = info_of(node).disconnects;
        relay_pace(PACE_SLOW);
        flood(node, 2);
        assert_ok(ust_inbox_ask(inbox, nobody, 0, NULL, 0, PATIENCE, 1, NULL));
        const ust_message *reply = NULL;
        wait_until(info_of(node).disconnects != before || !ust_inbox_receive(inbox, 0, &reply));
        if (info_of(node).disconnects == before)
            return;
    }
    cr_assert_fail("it was cut each time");
}

Test(backlogs, are_sent_before_a_node_leaves) {
    export_as(NODE(), "puppet", PUPPET());
    ust_actor here = NODE(.url = relay_start(), .drain_timeout = PATIENCE);
    ust_actor remote = IMPORT(here, .name = "puppet");
    relay_pace(PACE_HELD);
    flood(here, 6);
    for (uint64_t number = 1; number <= MANY; number++)
        say(remote, number);
    stop_and_join(remote);
    assert_ok(ust_stop(sys, here, UST_OK));
    relay_pace(PACE_QUICK);
    assert_ok(ust_join(sys, here, PATIENCE, NULL));
    expect_numbers(1, MANY);
}

Test(backlogs, are_reported_if_a_node_must_leave_them) {
    ust_actor here = NODE(.url = relay_start(), .drain_timeout = UST_MS(50));
    relay_pace(PACE_HELD);
    flood(here, MORE_THAN_SOCKETS_HOLD);
    stop_and_join(here);
    wait_until(logged("dropped a message for nobody"));
}
