/* What a monitor on a remote actor hears. */
#include "tests/cluster/rig.h"

CLUSTER_SUITE(monitors);

Test(monitors, hear_the_reason_of_an_actors_end) {
    static const ust_status reasons[] = {UST_OK, UST_E_FAILED, UST_E_USER + 7};
    ust_actor there = NODE(.name = "there");
    ust_actor here = NODE();
    for (size_t i = 0; i < LENGTH(reasons); i++) {
        export_as(there, "puppet", PUPPET());
        ust_actor remote = watched(IMPORT(here, .name = "puppet", .node = "there"));
        make_return(remote, reasons[i] ? reasons[i] : UST_EXIT);
        expect_end(remote, reasons[i]);
    }
}

Test(monitors, hear_of_a_node_that_leaves_and_are_not_fooled_by_its_successor) {
    static struct clerk first, second;
    ust_actor there = open_desk("there", &first);
    ust_actor here = NODE();
    ust_actor desk = watched(IMPORT(here, .name = "desk", .node = "there"));
    cr_expect_eq(who_answers(desk), &first);
    stop_and_join(there);
    open_desk("there", &second);
    expect_end(desk, UST_E_SHUTDOWN);
    expect_status(call(desk), UST_E_DEAD);
    cr_expect_eq(who_answers(IMPORT(here, .name = "desk", .node = "there")), &second);
}

Test(monitors, are_not_kept_waiting_by_the_heartbeats_of_a_successor) {
    static struct clerk first, second;
    ust_actor there = open_desk("there", &first);
    ust_actor here = NODE(.silence = SHORT_SILENCE);
    ust_actor desk = IMPORT(here, .name = "desk", .node = "there");
    while (call(desk)) /* a busy machine may take longer than the silence to begin */
        desk = IMPORT(here, .name = "desk", .node = "there");
    server_kill();
    stop_and_join(there); /* so nobody hears it leave */
    server_start("");
    export_as(NODE(.name = "there", .silence = SHORT_SILENCE), "desk", spawn_clerk(&second));
    ust_status status;
    while ((status = ust_ask_wait(sys, desk, 0, NULL, 0, UST_MS(20), NULL, NULL)) != UST_E_DEAD)
        cr_assert(status == UST_E_UNREACHABLE || status == UST_E_TIMEOUT);
    cr_expect_eq(second.asked, 0);
}

Test(monitors, hear_of_a_node_that_is_cut_off) {
    ust_actor there = NODE(.name = "there", .silence = SHORT_SILENCE);
    ust_actor here = NODE(.silence = SHORT_SILENCE);
    export_as(there, "puppet", PUPPET());
    ust_actor remote = watched(IMPORT(here, .name = "puppet", .node = "there"));
    ust_status status = call(remote);
    cr_expect(!status || status == UST_E_DEAD); /* the second, if the machine stood still */
    server_freeze();
    expect_end(remote, UST_E_UNREACHABLE);
}

Test(monitors, hear_of_a_node_or_an_export_that_never_was) {
    ust_actor here = NODE(.name = "here", .silence = SHORT_SILENCE);
    expect_end(watched(IMPORT(here, .name = "puppet", .node = "nowhere")), UST_E_UNREACHABLE);
    expect_end(watched(IMPORT(here, .name = "nothing", .node = "here")), UST_E_UNREACHABLE);
}

Test(monitors, hear_nothing_of_a_restart) {
    ust_actor supervisor;
    assert_ok(ust_supervisor_spawn(sys, NULL, &supervisor));
    export_as(NODE(.name = "there"), "puppet", PUPPET(.supervisor = supervisor));
    ust_actor remote = IMPORT(NODE(), .name = "puppet", .node = "there");
    make_return(remote, UST_E_FAILED);
    expect_echo(remote, 1);
    expect_status(ust_join(sys, remote, 0, NULL), UST_E_TIMEOUT);
}

Test(monitors, hear_of_a_node_whose_system_shuts_down) {
    ust_system *other;
    ust_actor there, puppet;
    assert_ok(ust_system_create(UST_SYSTEM(.threads = 1), &other));
    assert_ok(ust_node_open(other,
                            UST_NODE(.url = server_url, .name = "there", .silence = LONG_SILENCE,
                                     .drain_timeout = UST_NONE),
                            &there, NULL, 0));
    ust_inbox *desk; /* which outlasts the node, so the news is the node's own */
    assert_ok(ust_inbox_open(other, &desk));
    puppet = ust_inbox_actor(desk);
    assert_ok(ust_node_export(other, there, UST_EXPORT(.name = "desk", .actor = puppet)));
    ust_actor remote = watched(IMPORT(NODE(), .name = "desk", .node = "there"));
    assert_ok(ust_inbox_ask(inbox, remote, NUMBER, NULL, 0, UST_FOREVER, 1, NULL));
    const ust_message *request;
    assert_ok(ust_inbox_receive(desk, PATIENCE, &request));
    assert_ok(ust_system_destroy(other));
    expect_end(remote, UST_E_SHUTDOWN);
    expect_reply(1, UST_E_SHUTDOWN);
}
