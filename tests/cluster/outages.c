/* Servers that fail, give notice, advertise others or lower their limits. */
#include "tests/cluster/crowd.h"
#include "tests/cluster/relay.h"

static void stop(void) {
    fixture_stop();
    relay_stop();
    server_clear();
}

TestSuite(outages, .init = rig_prepare, .fini = stop, .timeout = SUITE_TIMEOUT);

/* An attempt may take longer than the test, so only the loss can bring the next. */
#define PATIENT .max_attempts = 2, .attempt_timeout = 10 * PATIENCE

Test(outages, a_lost_request_is_tried_again_at_once_and_the_outage_uses_no_attempt) {
    server_start("");
    export_as(NODE(), "puppet", PUPPET());
    ust_actor here = NODE();
    ust_actor remote = IMPORT(here, .name = "puppet", PATIENT);
    size_t descriptors = count_descriptors();
    ask(remote, UST_FOREVER, 1);
    next_heard(NUMBER);
    server_kill();
    wait_until(logged("keeps trying") == 2);
    ask(remote, UST_FOREVER, 1);
    server_start("");
    ust_request requests[] = {next_heard(NUMBER).message.request,
                              next_heard(NUMBER).message.request};
    for (size_t i = 0; i < LENGTH(requests); i++) {
        assert_ok(ust_reply(sys, requests[i], UST_OK, NULL, 0));
        expect_reply(1, UST_OK);
    }
    cr_expect_eq(info_of(here).retries, 1);
    cr_expect_eq(count_descriptors(), descriptors);
}

Test(outages, a_request_is_tried_again_when_its_node_is_back_from_a_loss_of_its_own) {
    server_start("");
    export_as(NODE(.url = relay_start()), "puppet", PUPPET());
    ust_actor remote = IMPORT(NODE(), .name = "puppet", PATIENT);
    wait_until(count_servers(remote, UST_SERVER_SERVING));
    ask(remote, UST_FOREVER, 1);
    next_heard(NUMBER);
    relay_break();
    assert_ok(ust_reply(sys, next_heard(NUMBER).message.request, UST_OK, NULL, 0));
    expect_reply(1, UST_OK);
}

Test(outages, nodes_move_off_a_server_that_gives_notice_and_lose_nothing) {
    server_start_first();
    ust_actor there = NODE(.name = "there"), here = NODE(.name = "here");
    export_as(there, "work", spawn_worker());
    export_as(there, "puppet", PUPPET());
    ust_request owed = ask_puppet(IMPORT(here, .name = "puppet", .node = "there"), 1);
    crowd_start(IMPORT(here, .name = "work"));
    server_start_second();
    crowd_go_on();
    server_give_notice();
    wait_until(figure_of("there", "moves_total") && figure_of("here", "moves_total"));
    if (logged("too slow"))
        cr_skip_test("the machine has stood still for longer than a move may take");
    crowd_go_on();
    crowd_stop();
    server_kill();
    assert_ok(ust_reply(sys, owed, UST_OK, NULL, 0));
    expect_reply(1, UST_OK);
    cr_expect(!info_of(there).disconnects && !info_of(here).disconnects);
}

Test(outages, a_node_with_nowhere_to_move_serves_on) {
    server_start("");
    ust_actor node = NODE(.silence = SHORT_SILENCE);
    export_as(node, "puppet", PUPPET());
    server_give_notice();
    wait_until(logged("finds no other"));
    wait_until(call(IMPORT(node, .name = "puppet")) == UST_OK);
}

Test(outages, a_node_dials_a_server_that_was_only_advertised) {
    server_start_first();
    server_start_second();
    ust_actor node = NODE();
    export_as(node, "puppet", PUPPET());
    server_kill();
    wait_until(info_of(node).disconnects);
    expect_ok(call(IMPORT(node, .name = "puppet", .max_attempts = 2)));
}

Test(outages, an_accounts_own_limit_refuses_a_payload_and_keeps_the_connection) {
    static const char much[2048];
    server_start("accounts { shop { users: [{ user: ada, password: sesame }], limits: { "
                 "max_payload: 1024 } } }");
    ust_actor node = NODE(.user = "ada", .password = "sesame");
    export_as(node, "puppet", PUPPET());
    ust_actor remote = IMPORT(node, .name = "puppet");
    expect_status(ust_ask_wait(sys, remote, PUPPET_ECHO, much, sizeof much, PATIENCE, NULL, NULL),
                  UST_E_LIMIT);
    expect_echo(remote, 1024 - 32);
    cr_expect(info_of(node).max_payload == 1024 - 32 && !info_of(node).disconnects);
}
