/* Work that nobody waits for, and more work than there is time for. */
#include <time.h>

#include "tests/cluster/rig.h"

CLUSTER_SUITE(overload);

Test(overload, a_cancel_frees_the_request_at_both_ends_and_stops_its_attempts) {
    ust_actor puppet = export_as(NODE(.name = "there"), "puppet", PUPPET());
    ust_actor here = NODE(.name = "here");
    ust_actor handles[] = {IMPORT(here, .name = "puppet", .max_attempts = 16),
                           IMPORT(here, .name = "puppet", .node = "there")};
    wait_until(count_servers(handles[0], UST_SERVER_SERVING));
    for (size_t i = 0; i < LENGTH(handles); i++) {
        ust_ticket ticket = ask(handles[i], UST_FOREVER, 0);
        ust_request request = next_heard(NUMBER).message.request;
        assert_ok(ust_inbox_cancel(inbox, ticket));
        wait_until(!ust_request_is_pending(sys, request) && !figure_of("there", "owed_replies"));
        cr_expect(!figure_of("here", "open_requests") &&
                  figure_of("there", "cancelled_total") == i + 1);
    }
    expect_silence(puppet);
}

Test(overload, an_answer_cancels_the_other_attempts) {
    export_as(NODE(.name = "there"), "puppet", PUPPET());
    ust_actor remote =
        IMPORT(NODE(), .name = "puppet", .max_attempts = 16, .attempt_timeout = UST_MS(400));
    wait_until(count_servers(remote, UST_SERVER_SERVING));
    ust_request first = ask_puppet(remote, 1), second = next_heard(NUMBER).message.request;
    assert_ok(ust_reply(sys, first, UST_OK, NULL, 0));
    while (next_message()->type != UST_MSG_REPLY) /* further attempts, on a slow machine */
        continue;
    wait_until(figure_of("there", "cancelled_total") && !ust_request_is_pending(sys, second));
}

Test(overload, retries_have_a_budget) {
    enum { COUNT = 1000 };
    static struct clerk clerk = {.status = UST_E_OVERLOADED};
    open_desk("there", &clerk);
    ust_actor here = NODE(.name = "here");
    ust_actor desk = IMPORT(here, .name = "desk", .max_attempts = 3);
    ust_duration began_at = ust_now();
    for (int i = 0; i < COUNT; i++)
        ask(desk, PATIENCE, 0);
    for (int i = 0; i < COUNT; i++)
        expect_reply(0, UST_E_OVERLOADED);
    int64_t retries = (int64_t)info_of(here).retries;
    cr_expect_eq(clerk.asked, COUNT + retries);
    cr_expect(retries >= 100 &&
              retries <= 100 + COUNT / 10 + (ust_now() - began_at) / UST_MS(100) + 1);
    cr_expect_geq((int64_t)figure_of("here", "retries_denied_total"), COUNT - retries);
}

Test(overload, a_burst_beyond_the_budget_gets_through_a_small_mailbox_if_it_has_the_turns) {
    enum { COUNT = 300 };
    ust_actor there = NODE();
    ust_actor puppet = export_as(there, "puppet", PUPPET(.capacity = 32));
    ust_actor remote = IMPORT(NODE(.name = "here"), .name = "puppet", .max_attempts = 16);
    hold(puppet);
    for (int i = 0; i < COUNT; i++)
        assert_ok(ust_inbox_ask(inbox, remote, PUPPET_ECHO, NULL, 0, PATIENCE, 0, NULL));
    wait_until(figure_of("here", "retries_denied_total"));
    let_go();
    for (int i = 0; i < COUNT; i++)
        expect_reply(0, UST_OK);
}

Test(overload, a_retry_waits_for_its_backoff_even_with_another_node_to_go_to) {
    static struct clerk one = {.status = UST_E_FULL}, two = {.status = UST_E_FULL};
    open_desk("one", &one);
    open_desk("two", &two);
    ust_actor desk = IMPORT(NODE(), .name = "desk", .max_attempts = 3);
    expect_status(call(desk), UST_E_FULL);
    ust_duration began_at = ust_now();
    expect_status(call(desk), UST_E_FULL);
    cr_expect_geq(ust_now() - began_at, UST_MS(5 + 40));
}

static ust_status plod(ust_system *system, void *state, const ust_message *message) {
    nanosleep(&(struct timespec){.tv_nsec = UST_MS(5)}, NULL);
    ust_reply(system, message->request, UST_OK, NULL, 0);
    return UST_OK;
}

/* Each answer brings three more requests. */
Test(overload, what_would_miss_its_deadline_in_an_actors_queue_is_refused_at_once) {
    ust_actor plodder =
        export_as(NODE(.name = "there"), "plodder", PUPPET(.receive = plod, .pinned = true));
    ust_actor remote = IMPORT(NODE(), .name = "plodder");
    ask(remote, UST_MS(400), 0);
    ust_duration until = ust_now() + PATIENCE;
    for (ust_status status; (status = next_message()->status) != UST_E_OVERLOADED;) {
        cr_assert((!status || status == UST_E_TIMEOUT) && ust_now() < until);
        for (int i = 0; i < (status ? 1 : 3); i++)
            ask(remote, UST_MS(400), 0);
    }
    cr_expect(metric_of("node_dropped_total", "name=\"there\",reason=\"shed\""));
    assert_ok(ust_kill(sys, plodder));
}
