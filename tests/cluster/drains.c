/* Nodes that leave: by a stop, with their system, or under a supervisor. */
#include <pthread.h>

#include "tests/cluster/crowd.h"

CLUSTER_SUITE(drains);

Test(drains, lose_nothing_and_run_nothing_twice) {
    export_as(NODE(), "work", spawn_worker());
    crowd_start(IMPORT(NODE(), .name = "work"));
    for (int i = 0; i < 5; i++) {
        ust_actor node = NODE(.drain_timeout = PATIENCE);
        export_as(node, "work", spawn_worker());
        wait_until(info_of(node).received > 20);
        stop_and_join(node);
    }
    crowd_stop();
}

Test(drains, wait_for_what_is_owed_and_refuse_the_rest_as_not_started) {
    ust_actor there = NODE(.name = "there", .drain_timeout = PATIENCE), here = NODE();
    ust_actor puppet = export_as(there, "puppet", PUPPET());
    ust_actor remote = IMPORT(here, .name = "puppet");
    ust_actor exact = IMPORT(here, .name = "puppet", .node = "there");
    ust_request owed = ask_puppet(exact, 1);
    assert_ok(ust_stop(sys, there, UST_OK));
    wait_until(count_servers(remote, UST_SERVER_PAUSED) == 1);
    cr_expect(figure_of("there", "draining") && figure_of("there", "owed_replies") == 1);
    expect_status(call(exact), UST_E_UNREACHABLE);
    expect_status(ust_join(sys, there, 0, NULL), UST_E_TIMEOUT);
    assert_ok(ust_reply(sys, owed, UST_OK, NULL, 0));
    expect_reply(1, UST_OK);
    assert_ok(ust_join(sys, there, PATIENCE, NULL));
    expect_silence(puppet);
}

Test(drains, that_run_out_of_time_tell_the_callers_and_take_the_requests_back) {
    ust_actor there = NODE(.drain_timeout = UST_MS(30));
    export_as(there, "puppet", PUPPET());
    ust_request owed = ask_puppet(IMPORT(NODE(), .name = "puppet"), 1);
    stop_and_join(there);
    expect_reply(1, UST_E_SHUTDOWN);
    cr_expect_not(ust_request_is_pending(sys, owed));
    cr_expect_eq(logged("can wait no longer for puppet, and ends 1 requests"), 1);
}

Test(drains, wait_for_the_nodes_own_requests) {
    export_as(NODE(), "puppet", PUPPET());
    ust_actor here = NODE(.name = "here", .drain_timeout = PATIENCE);
    ust_request open = ask_puppet(IMPORT(here, .name = "puppet"), 1);
    assert_ok(ust_stop(sys, here, UST_OK));
    wait_until(figure_of("here", "draining"));
    assert_ok(ust_reply(sys, open, UST_E_USER, NULL, 0));
    expect_reply(1, UST_E_USER);
}

/* It passes each request on to the actor in its state, and answers as that does. */
static ust_status pass_on(ust_system *system, void *state, const ust_message *message) {
    static ust_request request;
    if (message->type == UST_MSG_REPLY)
        return ust_reply(system, request, message->status, NULL, 0);
    request = message->request;
    return ust_ask(system, *(ust_actor *)state, NUMBER, NULL, 0, PATIENCE, 0, NULL);
}

static void *shut_down(void *system) {
    expect_ok(ust_system_shutdown(system, PATIENCE));
    return NULL;
}

Test(drains, come_before_a_shutdown_stops_what_is_served_or_what_that_calls) {
    ust_system *other;
    ust_actor there, middle, back;
    pthread_t thread;
    ust_actor here = NODE();
    export_as(here, "puppet", PUPPET());
    assert_ok(ust_system_create(UST_SYSTEM(.threads = 1), &other));
    assert_ok(ust_node_open(
        other, UST_NODE(.url = server_url, .silence = LONG_SILENCE, .drain_timeout = PATIENCE),
        &there, NULL, 0));
    assert_ok(ust_node_import(other, there, UST_IMPORT(.name = "puppet"), &back));
    assert_ok(ust_spawn(other, UST_ACTOR(.receive = pass_on, .state = &back), &middle));
    assert_ok(ust_node_export(other, there, UST_EXPORT(.name = "middle", .actor = middle)));
    ust_actor remote = IMPORT(here, .name = "middle");
    ust_request inner = ask_puppet(remote, 1);
    cr_assert(!pthread_create(&thread, NULL, shut_down, other));
    wait_until(count_servers(remote, UST_SERVER_PAUSED) == 1);
    expect_status(ust_node_resume(other, there, "middle"), UST_E_SHUTDOWN);
    assert_ok(ust_reply(sys, inner, UST_E_USER, NULL, 0));
    expect_reply(1, UST_E_USER);
    pthread_join(thread, NULL);
    assert_ok(ust_system_destroy(other));
}

Test(drains, end_when_the_shutdowns_own_time_does) {
    export_as(NODE(.drain_timeout = 2 * PATIENCE), "puppet", PUPPET());
    ask_puppet(IMPORT(NODE(), .name = "puppet"), 1);
    expect_status(ust_system_shutdown(sys, UST_MS(20)), UST_E_TIMEOUT);
    expect_ok(ust_system_shutdown(sys, PATIENCE / 2));
}

Test(drains, of_a_supervised_node_come_before_its_older_siblings_stop_and_a_restart_serves_again) {
    ust_actor supervisor;
    assert_ok(ust_supervisor_spawn(sys, UST_SUPERVISOR(.strategy = UST_REST_FOR_ONE), &supervisor));
    ust_actor first = PUPPET(.supervisor = supervisor);
    ust_actor puppet = watched(PUPPET(.supervisor = supervisor));
    ust_actor there = NODE(.supervisor = supervisor, .drain_timeout = PATIENCE);
    export_as(there, "puppet", puppet);
    ust_actor remote = IMPORT(NODE(), .name = "puppet");
    for (uint64_t round = 1; round <= 2; round++) {
        wait_until(count_servers(remote, UST_SERVER_SERVING) == 1);
        ust_request owed = ask_puppet(remote, round);
        if (round == 1)
            make_return(first, UST_E_FAILED);
        else
            assert_ok(ust_stop(sys, supervisor, UST_OK));
        wait_until(count_servers(remote, UST_SERVER_PAUSED) == 1);
        assert_ok(ust_reply(sys, owed, UST_OK, NULL, 0));
        expect_reply(round, UST_OK);
    }
    expect_end(puppet, UST_E_SHUTDOWN);
    expect_status(ust_join(sys, there, 0, NULL), UST_OK);
    expect_why(TRY_NODE(.supervisor = PUPPET()), UST_E_INVALID, "not a supervisor");
}
