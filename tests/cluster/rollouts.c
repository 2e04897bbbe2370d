/* Changing an export while it is called. */
#include <pthread.h>

#include "tests/cluster/crowd.h"

CLUSTER_SUITE(rollouts);

#define SWAP(node, timeout, ...) ust_node_swap(sys, node, UST_EXPORT(__VA_ARGS__), timeout)

Test(rollouts, a_swap_has_no_gap_and_the_old_actor_can_then_be_killed) {
    ust_actor there = NODE();
    ust_actor old = export_as(there, "work", spawn_worker());
    crowd_start(IMPORT(NODE(), .name = "work"));
    for (int i = 0; i < 10; i++) {
        ust_actor next = spawn_worker();
        assert_ok(SWAP(there, PATIENCE, .name = "work", .actor = next));
        assert_ok(ust_kill(sys, old));
        old = next;
        crowd_go_on();
    }
    crowd_stop();
}

Test(rollouts, a_pause_or_an_unexport_loses_nothing_and_the_actor_then_gets_no_more) {
    ust_actor there = NODE();
    export_as(NODE(), "work", spawn_worker());
    crowd_start(IMPORT(NODE(), .name = "work"));
    for (int i = 0; i < 2; i++) {
        ust_actor worker = export_as(there, "work", spawn_worker());
        for (int round = 0; round < 2; round++) {
            uint64_t before = info_of(there).received;
            wait_until(info_of(there).received > before + 20);
            if (round)
                break;
            assert_ok(ust_node_pause(sys, there, "work", PATIENCE));
            assert_ok(ust_kill(sys, worker));
            assert_ok(ust_join(sys, worker, PATIENCE, NULL));
            worker = export_as(there, "work", spawn_worker()); /* its name is free at once */
        }
        assert_ok(ust_node_unexport(sys, there, "work", PATIENCE));
        assert_ok(ust_kill(sys, worker));
    }
    crowd_stop();
}

Test(rollouts,
     a_handle_with_a_node_reaches_a_paused_export_follows_a_swap_and_ends_at_an_unexport) {
    static struct clerk old, new;
    ust_actor there = open_desk("there", &old), here = NODE();
    ust_actor desk = IMPORT(here, .name = "desk");
    ust_actor exact = watched(IMPORT(here, .name = "desk", .node = "there"));
    assert_ok(ust_node_pause(sys, there, "desk", PATIENCE));
    cr_expect(info_of(there).exports == 1 && !info_of(there).serving);
    cr_expect_eq(who_answers(exact), &old);
    ust_actor clerk = spawn_clerk(&new);
    assert_ok(SWAP(there, PATIENCE, .name = "desk", .actor = clerk));
    cr_expect_eq(who_answers(exact), &new);
    expect_status(call(desk), UST_E_UNREACHABLE);
    assert_ok(ust_node_resume(sys, there, "desk"));
    cr_expect_eq(info_of(there).serving, 1);
    cr_expect_eq(who_answers(desk), &new);
    assert_ok(ust_node_unexport(sys, there, "desk", PATIENCE));
    expect_end(exact, UST_E_SHUTDOWN);
    expect_status(call(desk), UST_E_UNREACHABLE);
    expect_ok(call(clerk));
    cr_expect_eq(info_of(there).exports, 0);
}

static void *pause_in_vain(void *node) {
    expect_status(ust_node_pause(sys, *(ust_actor *)node, "puppet", PATIENCE), UST_E_CANCELLED);
    return NULL;
}

Test(rollouts, each_wait_ends_at_its_timeout_and_only_an_unexport_gives_up_the_requests) {
    pthread_t thread;
    ust_actor there = NODE();
    export_as(there, "puppet", PUPPET());
    ust_request owed = ask_puppet(IMPORT(NODE(), .name = "puppet"), 1);
    cr_assert(!pthread_create(&thread, NULL, pause_in_vain, &there));
    wait_until(!info_of(there).serving);
    assert_ok(ust_node_resume(sys, there, "puppet"));
    pthread_join(thread, NULL);
    expect_status(SWAP(there, UST_MS(5), .name = "puppet", .actor = PUPPET()), UST_E_TIMEOUT);
    expect_status(ust_node_pause(sys, there, "puppet", UST_MS(5)), UST_E_TIMEOUT);
    cr_expect(ust_request_is_pending(sys, owed));
    expect_status(ust_node_unexport(sys, there, "puppet", UST_MS(5)), UST_E_TIMEOUT);
    expect_reply(1, UST_E_SHUTDOWN);
    cr_expect_not(ust_request_is_pending(sys, owed));
}

Test(rollouts, a_name_is_free_once_its_actor_has_been_joined) {
    ust_actor node = NODE();
    for (int i = 0; i < 50; i++)
        stop_and_join(export_as(node, "puppet", PUPPET()));
}

Test(rollouts, bad_requests_are_refused_by_name_and_change_nothing) {
    ust_actor node = NODE(), dead = PUPPET();
    ust_actor puppet = export_as(node, "puppet", PUPPET());
    stop_and_join(dead);
    expect_refusal(ust_node_pause(sys, node, "other", 0), UST_E_NOT_FOUND, "no export");
    expect_refusal(ust_node_resume(sys, node, "a.b"), UST_E_INVALID, "name is not");
    expect_refusal(ust_node_unexport(sys, node, NULL, 0), UST_E_INVALID, "name is not");
    expect_refusal(ust_node_unexport(sys, node, "puppet", -2), UST_E_INVALID, "negative");
    expect_status(SWAP(node, 0, .name = "other", .actor = puppet), UST_E_NOT_FOUND);
    expect_status(SWAP(node, 0, .name = "puppet", .actor = dead), UST_E_DEAD);
    expect_refusal(SWAP(node, 0, .name = "puppet", .actor = puppet, .probe = ""), UST_E_INVALID,
                   "probe_timeout");
    expect_refusal(
        SWAP(node, 0, .name = "puppet", .actor = puppet, .probe_timeout = 1, .probe_size = 1),
        UST_E_INVALID, "probe is NULL");
    expect_echo(IMPORT(node, .name = "puppet"), 3);
}
