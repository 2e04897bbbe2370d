/* Routers. */
#include <stdlib.h>

#include <understudy/router.h>

#include "supervision/tree.h"

enum { WHO = 50, KEYS = 400 };

static ust_actor workers, router;

static void set_up(void) {
    fixture_start_with(UST_SYSTEM(.threads = 3));
    workers = watched(SUPERVISOR(.max_restarts = UST_UNLIMITED));
}

TestSuite(router, .init = set_up, .fini = fixture_stop, .timeout = SUITE_TIMEOUT);

static ust_status work(ust_system *system, void *state, const ust_message *message) {
    ust_actor self = ust_self(system);
    if (message->type != WHO)
        return puppet_receive(system, state, message);
    ust_reply(system, message->request, UST_OK, &self, sizeof self);
    return UST_OK;
}

#define WORKER(...) UST_ACTOR(.receive = work, .supervisor = workers, __VA_ARGS__)

static uint64_t who(uint64_t key) {
    ust_actor worker;
    assert_ok(ust_ask_wait(sys, router, WHO, &key, sizeof key, PATIENCE, &worker,
                           &(size_t){sizeof worker}));
    return worker.id;
}

static ust_actor worker_at(size_t index) {
    return list_children(workers).children[index].actor;
}

static ust_status resize(uint32_t size) {
    return ust_ask_wait(sys, router, UST_RESIZE_ROUTER, &size, sizeof size, PATIENCE, NULL, NULL);
}

Test(router, round_robin_takes_turns_and_the_workers_end_with_the_router) {
    assert_ok(ust_router_spawn(sys, UST_ROUTER(.worker = WORKER()), &router));
    for (size_t i = 0; i < 7; i++)
        cr_expect_eq(who(0), worker_at(i % 3).id);
    assert_ok(ust_stop(sys, router, UST_OK));
    wait_until(list_children(workers).count == 0);
}

Test(router, least_busy_avoids_a_worker_whose_mailbox_is_empty_but_whose_handler_runs) {
    assert_ok(ust_router_spawn(
        sys, UST_ROUTER(.worker = WORKER(), .size = 2, .routing = UST_ROUTE_LEAST_BUSY), &router));
    ust_actor busy = worker_at(0);
    hold(busy);
    for (int i = 0; i < 10; i++) {
        /* An answer comes before its handler has returned, but a restart comes after. */
        ust_actor other = worker_at(1);
        assert_ok(ust_stop(sys, other, UST_OK));
        wait_until(list_children(workers).children[1].restarts == (uint64_t)i + 1 &&
                   list_children(workers).children[1].state == UST_CHILD_RUNNING);
        cr_expect_neq(who(0), busy.id);
    }
    let_go();
}

static uint64_t key_of(void *context, const ust_message *message) {
    return message->size == sizeof(uint64_t) ? *(const uint64_t *)message->data : 0;
}

Test(router, keys_are_spread_and_a_resize_moves_only_those_of_the_worker_that_comes_or_goes) {
    assert_ok(ust_router_spawn(
        sys, UST_ROUTER(.worker = WORKER(), .size = 3, .routing = UST_ROUTE_BY_KEY, .key = key_of),
        &router));
    uint64_t before[KEYS];
    int of_first = 0, moved = 0;
    uint64_t first = worker_at(0).id;
    for (uint64_t key = 0; key < KEYS; key++)
        of_first += (before[key] = who(key)) == first;
    assert_ok(resize(4));
    uint64_t added = worker_at(3).id;
    for (uint64_t key = 0; key < KEYS; key++) {
        uint64_t now = who(key);
        moved += now == added;
        cr_assert(now == added || now == before[key]);
    }
    cr_expect(abs(of_first - KEYS / 3) < KEYS / 10 && abs(moved - KEYS / 4) < KEYS / 10);
    assert_ok(resize(3));
    for (uint64_t key = 0; key < KEYS; key++)
        cr_assert_eq(who(key), before[key]);
}

Test(router, a_worker_that_is_resized_away_finishes_its_mail) {
    assert_ok(ust_router_spawn(sys, UST_ROUTER(.worker = WORKER(), .size = 2), &router));
    ust_actor last = watched(worker_at(1));
    who(0);
    hold(last);
    say(router, 1);
    assert_ok(resize(1));
    let_go();
    expect_numbers(1, 1);
    expect_end(last, UST_E_SHUTDOWN);
    expect_status(resize(0), UST_E_INVALID);
    expect_status(resize(UST_MAX_ROUTER_SIZE + 1), UST_E_LIMIT);
    expect_status(ust_ask_wait(sys, router, UST_RESIZE_ROUTER, NULL, 0, PATIENCE, NULL, NULL),
                  UST_E_INVALID);
}

Test(router, a_request_fails_with_its_worker_and_survives_its_router) {
    assert_ok(ust_router_spawn(sys,
                               UST_ROUTER(.worker = WORKER(.restart_policy = UST_TEMPORARY),
                                          .size = 1, .supervisor = SUPERVISOR()),
                               &router));
    ust_actor first = watched(worker_at(0));
    expect_status(ust_ask_wait(sys, router, PUPPET_RETURN, &(ust_status){UST_E_USER},
                               sizeof(ust_status), PATIENCE, NULL, NULL),
                  UST_E_USER);
    expect_end(first, UST_E_USER);
    uint64_t second = who(0);
    cr_expect_neq(second, first.id);

    assert_ok(ust_inbox_ask(inbox, router, NUMBER, NULL, 0, PATIENCE, 0, NULL));
    ust_request request = next_heard(NUMBER).message.request;
    assert_ok(ust_kill(sys, router));
    cr_expect_eq(who(0), second);
    assert_ok(ust_reply(sys, request, UST_OK, NULL, 0));
    expect_ok(next_message()->status);
}

Test(router, it_passes_over_a_full_worker_and_waits_for_whichever_has_room_first) {
    assert_ok(ust_router_spawn(
        sys, UST_ROUTER(.worker = WORKER(.capacity = 1), .size = 2, .capacity = 2), &router));
    ust_actor both[] = {worker_at(0), worker_at(1)};
    for (size_t i = 0; i < LENGTH(both); i++)
        assert_ok(ust_ask_wait(sys, workers, UST_STOP_CHILD, &both[i], sizeof both[i], PATIENCE,
                               NULL, NULL));
    /* One for each worker, one in the router's hand, and two in its mailbox. */
    for (uint64_t i = 0; i < 5; i++)
        assert_ok(ust_send_wait(sys, router, NUMBER, &i, sizeof i, PATIENCE));
    expect_status(ust_send_wait(sys, router, NUMBER, NULL, 0, UST_MS(20)), UST_E_TIMEOUT);
    assert_ok(ust_send(sys, workers, UST_START_CHILD, &both[1], sizeof both[1]));
    expect_numbers(1, 4);
    cr_expect_eq(dead_letter_count(), 0);
}

Test(router, the_notices_of_room_that_it_does_not_need_are_no_dead_letters) {
    fixture_start_with(UST_SYSTEM(.test_seed = 1));
    workers = SUPERVISOR();
    assert_ok(
        ust_router_spawn(sys, UST_ROUTER(.worker = WORKER(.capacity = 1), .size = 2), &router));
    for (int i = 0; i < 200; i++)
        assert_ok(ust_inbox_ask(inbox, router, WHO, NULL, 0, PATIENCE, 0, NULL));
    for (int i = 0; i < 200; i++)
        expect_ok(next_message()->status);
    cr_expect_eq(dead_letter_count(), 0);
}

Test(router, it_fails_once_its_workers_supervisor_is_gone) {
    assert_ok(ust_router_spawn(sys, UST_ROUTER(.worker = WORKER()), &router));
    watched(router);
    assert_ok(ust_stop(sys, workers, UST_OK));
    expect_end(workers, UST_OK);
    say(router, 5);
    expect_end(router, UST_E_DEAD);
    cr_expect_eq(dead_letter_at(0).head, 5);
}

Test(router, bad_options_are_refused_and_leave_no_worker) {
    PUPPET(.name = "taken");
    expect_refusal(ust_router_spawn(sys, NULL, NULL), UST_E_INVALID, "worker");
    expect_refusal(ust_router_spawn(sys, UST_ROUTER(.worker = WORKER(.name = "a")), NULL),
                   UST_E_INVALID, "name");
    expect_refusal(
        ust_router_spawn(sys, UST_ROUTER(.worker = WORKER(), .routing = UST_ROUTE_BY_KEY), NULL),
        UST_E_INVALID, "key");
    expect_refusal(
        ust_router_spawn(sys, UST_ROUTER(.worker = UST_ACTOR(.supervisor = workers)), NULL),
        UST_E_INVALID, "receive");
    expect_status(ust_router_spawn(sys, UST_ROUTER(.worker = WORKER(), .name = "taken"), NULL),
                  UST_E_NAME_TAKEN);
    wait_until(list_children(workers).count == 0);
}
