/* Which node gets a request: by life, by load and by health. */
#include "tests/cluster/relay.h"
#include "tests/cluster/rig.h"

static void stop(void) {
    fixture_stop();
    relay_stop();
    server_clear();
}

TestSuite(placement, .init = rig_start, .fini = stop, .timeout = SUITE_TIMEOUT);

static struct clerk clerks[4];

static ust_actor open_desks(size_t count, uint32_t attempts) {
    for (size_t i = 0; i < count; i++)
        open_desk(NULL, &clerks[i]);
    ust_actor desk = IMPORT(NODE(.name = "here"), .name = "desk", .max_attempts = attempts);
    wait_until(count_servers(desk, UST_SERVER_SERVING) == count);
    return desk;
}

/* Its connection stays, and it goes on hearing, as far as the server can tell. */
Test(placement, a_silent_node_gets_nothing_though_the_server_still_has_it) {
    ust_actor mute = NODE(.url = relay_start(), .name = "mute", .silence = SHORT_SILENCE);
    ust_actor here = NODE(.silence = SHORT_SILENCE);
    export_as(mute, "desk", spawn_clerk(&clerks[0]));
    ust_actor desk = IMPORT(here, .name = "desk");
    wait_until(count_servers(desk, UST_SERVER_SERVING) && call(desk) == UST_OK);
    relay_pace(PACE_HELD);
    wait_until(!count_servers(desk, UST_SERVER_SERVING));
    unsigned before = clerks[0].asked;
    expect_status(call(desk), UST_E_UNREACHABLE);
    open_desk("other", &clerks[1]); /* which beats seldom, and so has to be asked */
    ust_actor late = IMPORT(NODE(), .name = "desk");
    wait_until(count_servers(late, UST_SERVER_SERVING));
    for (int i = 0; i < 20; i++) {
        wait_until(call(desk) == UST_OK);
        say(desk, 0);
        expect_ok(call(late));
    }
    cr_expect_eq(clerks[0].asked, before);
    cr_expect(logged("takes node mute for dead"));
    relay_pace(PACE_QUICK);
    wait_until(call(desk) == UST_OK && clerks[0].asked > before);
}

Test(placement, a_node_that_owes_answers_to_this_caller_or_to_another_gets_fewer) {
    ust_actor desk = open_desks(2, 1);
    clerks[0].mute = true;
    for (unsigned i = 1; i <= 40; i++) {
        ask(desk, PATIENCE, 0);
        wait_until(clerks[0].asked + clerks[1].asked == i);
        wait_until(figure_of("here", "open_requests") == clerks[0].asked);
    }
    cr_expect_eq(clerks[0].asked, 1);

    clerks[0].mute = false;
    ust_actor fresh = IMPORT(NODE(), .name = "desk");
    wait_until(count_servers(fresh, UST_SERVER_SERVING) == 2);
    unsigned before = clerks[0].asked;
    ust_duration began_at = ust_now();
    for (int i = 0; i < 60; i++)
        expect_ok(call(fresh));
    cr_expect_leq(clerks[0].asked - before, 1 + (ust_now() - began_at) / UST_MS(50));
}

Test(placement, retries_are_spread_over_the_other_nodes) {
    enum { COUNT = 150 };
    ust_actor desk = open_desks(4, 2);
    for (size_t i = 0; i < LENGTH(clerks); i++)
        clerks[i].status = UST_E_DEAD;
    for (int i = 0; i < COUNT; i++)
        ask(desk, PATIENCE, 0);
    for (int i = 0; i < COUNT; i++)
        expect_reply(0, UST_E_DEAD);
    for (size_t i = 0; i < LENGTH(clerks); i++)
        cr_expect(clerks[i].asked > COUNT / 10 && clerks[i].asked < COUNT, "%u", clerks[i].asked);
}

Test(placement, a_node_that_fails_what_others_do_is_left_out_until_it_is_well) {
    ust_actor desk = open_desks(2, 1);
    clerks[0].status = UST_E_FAULT;
    wait_until((call(desk), count_servers(desk, UST_SERVER_SICK)));
    unsigned before = clerks[0].asked;
    for (int i = 0; i < 100; i++)
        call(desk);
    cr_expect_leq(clerks[0].asked - before, figure_of("here", "ejections_total"));
    cr_expect_eq(logged("for sick: "), 1);
    clerks[0].status = UST_OK;
    wait_until((call(desk), !count_servers(desk, UST_SERVER_SICK)));
}

Test(placement, a_node_that_hangs_is_left_out) {
    ust_actor desk = open_desks(2, 1);
    clerks[0].mute = true;
    wait_until((ust_ask_wait(sys, desk, 0, NULL, 0, UST_MS(20), NULL, NULL),
                count_servers(desk, UST_SERVER_SICK)));
}

/* A request with a payload is poison, and with `status` set, every one is. */
static ust_status judge(ust_system *system, void *state, const ust_message *message) {
    struct clerk *clerk = state;
    clerk->asked++;
    if (!clerk->mute)
        ust_reply(system, message->request, message->size ? UST_E_FAULT : clerk->status, &state,
                  sizeof state);
    return UST_OK;
}

static ust_actor open_probed(struct clerk *clerk, ust_duration timeout) {
    ust_actor node = NODE();
    assert_ok(ust_node_export(sys, node,
                              UST_EXPORT(.name = "desk",
                                         .actor = PUPPET(.receive = judge, .state = clerk),
                                         .probe_timeout = timeout)));
    return node;
}

Test(placement, a_bad_client_takes_no_node_out) {
    ust_actor nodes[] = {open_probed(&clerks[0], PATIENCE), open_probed(&clerks[1], PATIENCE)};
    ust_actor bad = IMPORT(NODE(.name = "bad"), .name = "desk"),
              good = IMPORT(NODE(), .name = "desk");
    for (int i = 0; i < 100; i++)
        expect_status(ust_ask_wait(sys, bad, 0, "x", 1, PATIENCE, NULL, NULL), UST_E_FAULT);
    wait_until(clerks[0].asked + clerks[1].asked > 100); /* with a probe */
    cr_expect(!info_of(nodes[0]).sick && !info_of(nodes[1]).sick);
    cr_expect_eq(figure_of("bad", "ejections_total"), 0);
    wait_until(count_servers(good, UST_SERVER_SERVING) == 2);
}

Test(placement, a_node_whose_probes_fail_is_sick_for_all_and_serves_only_if_no_other_does) {
    ust_actor node = open_probed(&clerks[0], PATIENCE);
    ust_actor desk = IMPORT(NODE(), .name = "desk");
    clerks[0].status = UST_E_FAULT;
    for (int i = 0; i < 3; i++)
        expect_status(call(desk), UST_E_FAULT);
    wait_until(count_servers(desk, UST_SERVER_SICK) == 1);
    cr_expect(info_of(node).sick == 1 && !info_of(node).serving && logged("desk is sick"));
    expect_status(call(desk), UST_E_FAULT);
    open_desk("other", &clerks[1]);
    wait_until(count_servers(desk, UST_SERVER_SERVING) == 1);
    for (int i = 0; i < 20; i++)
        cr_assert_eq(who_answers(desk), &clerks[1]);
    clerks[0].status = UST_OK;
    wait_until(count_servers(desk, UST_SERVER_SERVING) == 2);
}

Test(placement, a_node_that_stands_still_is_probed_before_any_request_has_failed) {
    ust_actor node = open_probed(&clerks[0], UST_MS(20));
    clerks[0].mute = true;
    ask(IMPORT(NODE(), .name = "desk"), UST_FOREVER, 0);
    wait_until(info_of(node).sick);
    clerks[0].mute = false;
    wait_until(info_of(node).serving);
    expect_status(ust_node_unexport(sys, node, "desk", 0), UST_E_TIMEOUT);
}

static void await_notice(ust_actor desk, ust_server_state state, size_t count) {
    do {
        const ust_message *notice = next_message();
        cr_assert(notice->type == UST_MSG_SERVERS &&
                  ust_actor_equal(*(ust_actor *)notice->data, desk));
    } while (count_servers(desk, state) != count);
}

Test(placement, a_watcher_hears_of_each_change_of_who_serves) {
    ust_actor here = NODE();
    ust_actor desk = IMPORT(here, .name = "desk", .watcher = ust_inbox_actor(inbox));
    await_notice(desk, UST_SERVER_SERVING, 0);
    ust_actor there = open_desk("there", &clerks[0]);
    await_notice(desk, UST_SERVER_SERVING, 1);
    ust_server_info server;
    size_t size = sizeof server;
    assert_ok(
        ust_ask_wait(sys, desk, UST_ASK_SERVERS, &size, sizeof size, PATIENCE, &server, &size));
    cr_expect(!strcmp(server.node, "there") && server.incarnation == info_of(there).incarnation);
    assert_ok(ust_node_pause(sys, there, "desk", PATIENCE));
    await_notice(desk, UST_SERVER_PAUSED, 1);
    stop_and_join(there);
    await_notice(desk, UST_SERVER_PAUSED, 0);
    expect_status(ust_ask_wait(sys, desk, UST_ASK_SERVERS, NULL, 0, PATIENCE, NULL, NULL),
                  UST_E_INVALID);
    expect_refusal(
        ust_node_import(sys, here, UST_IMPORT(.name = "a", .node = "b", .watcher = desk), &desk),
        UST_E_INVALID, "watcher");
}

Test(placement, a_node_that_may_publish_only_to_services_uses_their_queue_groups) {
    server_start(
        "authorization { users: [{ user: ada, password: sesame }, { user: bob, password: "
        "barley, permissions: { publish: [understudy.alive, \"understudy.service.*\"] } }] }");
    export_as(NODE(.user = "ada", .password = "sesame"), "desk", spawn_clerk(&clerks[0]));
    ust_actor desk = IMPORT(NODE(.user = "bob", .password = "barley"), .name = "desk");
    wait_until(count_servers(desk, UST_SERVER_SERVING));
    for (int i = 0; i < 3; i++)
        expect_ok(call(desk));
}
