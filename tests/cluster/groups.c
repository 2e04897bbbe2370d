/* Nodes that export the same name, and requests that are tried on more than one. */
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gpu/rig/files.h"
#include "tests/cluster/rig.h"

CLUSTER_SUITE(groups);

static struct clerk one, two;

static unsigned asked(void) {
    return one.asked + two.asked;
}

static ust_actor open_two_desks(void) {
    open_desk("one", &one);
    open_desk("two", &two);
    ust_actor here = NODE();
    wait_until(info_of(here).peers == 2);
    return here;
}

Test(groups, share_requests_and_serve_each_once) {
    ust_actor desk = IMPORT(open_two_desks(), .name = "desk");
    unsigned made = 0;
    for (; one.asked < 10 || two.asked < 10; made++)
        cr_assert(!call(desk) && made < 1000);
    cr_expect_eq(asked(), made);
}

static ust_device_info device_info(ust_device *device) {
    ust_device_info info = UST_INIT(ust_device_info);
    assert_ok(ust_device_query(device, &info));
    return info;
}

Test(groups, a_node_takes_no_share_while_its_device_has_failed) {
    ust_device *device;
    FILE *script = fopen("start", "we"); /* so that the test can take the worker away */
    cr_assert(script && fputs("#!/bin/sh\n[ -e worker ] && exec ./worker \"$@\"\n", script) >= 0 &&
              !fclose(script));
    cr_assert(!chmod("start", 0700) && !symlink(path_beside("../../understudy-worker"), "worker"));
    assert_ok(ust_device_open(sys,
                              UST_DEVICE(.backend = UST_BACKEND_HOST, .standbys = UST_NONE,
                                         .max_restarts = 1, .worker_path = "./start"),
                              &device, NULL, 0));
    assert_ok(ust_node_export(
        sys, NODE(), UST_EXPORT(.name = "desk", .actor = spawn_clerk(&one), .device = device)));
    ust_actor desk = IMPORT(NODE(), .name = "desk");
    cr_expect_eq(who_answers(desk), &one);

    cr_assert(!rename("worker", "away") && !kill(device_info(device).worker_pid, SIGKILL));
    wait_until(ust_ask_wait(sys, desk, 0, NULL, 0, UST_MS(200), NULL, NULL) == UST_E_UNREACHABLE);
    cr_expect_eq(device_info(device).health, UST_HEALTH_FAILED);
    open_desk("two", &two);
    for (int i = 0; i < 30; i++)
        cr_assert_eq(who_answers(desk), &two);

    cr_assert(!rename("away", "worker"));
    assert_ok(ust_device_revive(device));
    wait_until(who_answers(desk) == &one);
}

Test(groups, a_node_takes_no_share_once_all_of_its_pool_has_closed) {
    ust_device_pool *pool;
    const ust_device_options *member = UST_DEVICE(.backend = UST_BACKEND_HOST, .in_process = true);
    assert_ok(ust_device_pool_open(sys, 2, UST_DEVICE_POOL(.device = member), &pool, NULL, 0));
    stop_and_join(ust_device_actor(ust_device_pool_member(pool, 0)));
    ust_actor node = NODE();
    assert_ok(ust_node_export(
        sys, node, UST_EXPORT(.name = "desk", .actor = spawn_clerk(&one), .pool = pool)));
    ust_actor desk = IMPORT(node, .name = "desk");
    cr_expect_eq(who_answers(desk), &one);
    stop_and_join(ust_device_pool_actor(pool));
    wait_until(ust_ask_wait(sys, desk, 0, NULL, 0, UST_MS(200), NULL, NULL) == UST_E_UNREACHABLE);
}

Test(groups, an_idempotent_request_goes_to_another_node_if_the_first_cannot_serve_it) {
    ust_actor here = open_two_desks();
    ust_actor desk = IMPORT(here, .name = "desk", .max_attempts = 2);
    one.status = two.status = UST_E_DEVICE_FAILED;
    for (unsigned made = 1; made <= 20; made++) {
        expect_status(call(desk), UST_E_DEVICE_FAILED);
        cr_assert(one.asked == made && two.asked == made);
    }
    two.status = UST_OK;
    while (one.asked < 22)
        cr_assert_eq(who_answers(desk), &two);
    cr_expect_eq(info_of(here).retries, one.asked);
}

Test(groups, an_idempotent_request_goes_to_another_node_if_the_first_is_silent) {
    ust_actor desk = IMPORT(open_two_desks(), .name = "desk", .max_attempts = 16,
                            .attempt_timeout = UST_MS(100));
    one.mute = true;
    while (one.asked < 2)
        cr_assert_eq(who_answers(desk), &two);
}

Test(groups, attempts_are_bounded) {
    ust_actor here = open_two_desks();
    one.status = two.status = UST_E_FULL;
    expect_status(call(IMPORT(here, .name = "desk", .max_attempts = 3)), UST_E_FULL);
    cr_expect(asked() == 3 && one.asked && two.asked);
    expect_status(call(IMPORT(here, .name = "desk")), UST_E_FULL);
    cr_expect_eq(asked(), 4);
    expect_status(call(IMPORT(here, .name = "nobody", .max_attempts = 2)), UST_E_UNREACHABLE);
    cr_expect_eq(info_of(here).retries, 3);
}

Test(groups, poison_is_never_tried_again) {
    static const ust_status verdicts[] = {UST_E_FAULT, UST_E_DEADLINE, UST_E_OPERATION,
                                          UST_E_WORKER_LOST, UST_E_USER};
    ust_actor here = open_two_desks();
    ust_actor desk = IMPORT(here, .name = "desk", .max_attempts = 4);
    for (size_t i = 0; i < LENGTH(verdicts); i++) {
        one.status = two.status = verdicts[i];
        expect_status(call(desk), verdicts[i]);
    }
    cr_expect(asked() == LENGTH(verdicts) && !info_of(here).retries);
}

Test(groups, a_verdict_that_comes_after_its_attempt_stops_the_rest) {
    export_as(NODE(), "puppet", PUPPET());
    ust_actor remote =
        IMPORT(NODE(), .name = "puppet", .max_attempts = 16, .attempt_timeout = SHORT_SILENCE);
    assert_ok(ust_inbox_ask(inbox, remote, NUMBER, NULL, 0, PATIENCE, 1, NULL));
    ust_request first = next_heard(NUMBER).message.request;
    next_heard(NUMBER);
    assert_ok(ust_reply(sys, first, UST_E_FAULT, NULL, 0));
    expect_reply(1, UST_E_FAULT);
}
