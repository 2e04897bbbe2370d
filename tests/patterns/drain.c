/* A graceful stop, which finishes an actor's own requests and its stash. */
#include "supervision/tree.h"

static ust_actor server;

static void set_up(void) {
    fixture_start();
    server = PUPPET();
}

TestSuite(drain, .init = set_up, .fini = fixture_stop, .timeout = SUITE_TIMEOUT);

/* It passes one request at a time to `server`, and stashes the others. */
static ust_status front(ust_system *system, void *state, const ust_message *message) {
    ust_request *caller = state;
    if (message->type == UST_MSG_REPLY) {
        ust_reply(system, *caller, message->status, NULL, 0);
        *caller = (ust_request){0};
        return message->status == UST_E_USER ? UST_E_USER : ust_unstash(system);
    }
    if (!message->request.system)
        return puppet_receive(system, NULL, message);
    if (caller->system)
        return ust_stash(system);
    *caller = message->request;
    return ust_ask(system, server, message->type, NULL, 0, UST_FOREVER, 0, NULL);
}

#define FRONT(...) watched(PUPPET(.receive = front, .state_size = sizeof(ust_request), __VA_ARGS__))

static ust_inbox *replies;

static void submit(ust_actor to, uint32_t type, uint64_t first, uint64_t last) {
    if (!replies)
        assert_ok(ust_inbox_open(sys, &replies));
    for (uint64_t tag = first; tag <= last; tag++)
        assert_ok(ust_inbox_ask(replies, to, type, NULL, 0, UST_FOREVER, tag, NULL));
}

static void expect_replies(uint64_t first, uint64_t last, ust_status status) {
    for (uint64_t tag = first; tag <= last; tag++) {
        const ust_message *reply = NULL;
        assert_ok(ust_inbox_receive(replies, PATIENCE, &reply));
        cr_assert_eq(reply->tag, tag, "the tag is %lu, not %lu", reply->tag, tag);
        expect_status(reply->status, status);
    }
}

static void serve(ust_status status) {
    assert_ok(ust_reply(sys, next_heard(NUMBER).message.request, status, NULL, 0));
}

Test(drain, a_shutdown_answers_every_request_that_was_accepted) {
    ust_actor root = SUPERVISOR();
    server = PUPPET(.supervisor = root);
    ust_actor actor = FRONT(.supervisor = root, .drain_timeout = UST_FOREVER);
    hold(server);
    submit(actor, PUPPET_ECHO, 1, 10);
    assert_ok(ust_stop(sys, root, UST_OK));
    wait_until(list_children(root).children[1].state == UST_CHILD_STOPPING);
    let_go();
    assert_ok(ust_system_shutdown(sys, PATIENCE));
    expect_replies(1, 10, UST_OK);
}

Test(drain, mail_behind_the_stop_is_refused_at_once_and_the_reason_is_kept) {
    ust_actor actor = FRONT(.drain_timeout = PATIENCE);
    submit(actor, NUMBER, 1, 2);
    assert_ok(ust_stop(sys, actor, UST_E_USER + 1));
    submit(actor, NUMBER, 3, 3);
    expect_replies(3, 3, UST_E_DEAD);
    serve(UST_OK);
    serve(UST_OK);
    expect_replies(1, 2, UST_OK);
    expect_end(actor, UST_E_USER + 1);
    cr_expect_eq(dead_letter_count(), 1);

    actor = FRONT(.drain_timeout = UST_FOREVER);
    assert_ok(ust_stop(sys, actor, UST_OK));
    expect_end(actor, UST_OK);
}

Test(drain, mail_behind_the_stop_goes_to_the_next_incarnation) {
    ust_actor actor = FRONT(.supervisor = SUPERVISOR(), .drain_timeout = PATIENCE);
    submit(actor, NUMBER, 1, 2);
    assert_ok(ust_stop(sys, actor, UST_OK));
    say(actor, 7);
    say(actor, 8);
    serve(UST_OK);
    serve(UST_OK);
    expect_replies(1, 2, UST_OK);
    expect_numbers(7, 8);
}

Test(drain, it_ends_at_its_own_timeout_at_its_supervisors_or_at_a_kill) {
    ust_actor root = SUPERVISOR();
    ust_actor actors[] = {
        FRONT(.drain_timeout = UST_MS(1)), FRONT(.drain_timeout = UST_FOREVER),
        FRONT(.drain_timeout = PATIENCE, .supervisor = root, .shutdown_timeout = UST_MS(1))};
    for (size_t i = 0; i < LENGTH(actors); i++) {
        submit(actors[i], NUMBER, 1, 2);
        next_heard(NUMBER);
        assert_ok(i < 2 ? ust_stop(sys, actors[i], UST_OK)
                        : ust_supervisor_remove(sys, root, actors[i]));
        if (i == 1) {
            submit(actors[i], NUMBER, 3, 3);
            expect_replies(3, 3, UST_E_DEAD); /* so it is draining */
            assert_ok(ust_kill(sys, actors[i]));
        }
        expect_end(actors[i], i ? UST_E_KILLED : UST_OK);
        expect_replies(1, 2, UST_E_DEAD);
    }
    cr_expect_eq(logged("within its drain timeout"), 1);
}

Test(drain, the_crash_of_either_side_ends_it) {
    ust_actor root = SUPERVISOR();
    ust_actor actor =
        FRONT(.supervisor = root, .drain_timeout = UST_FOREVER, .shutdown_timeout = UST_FOREVER);
    submit(actor, NUMBER, 1, 2);
    ust_request request = next_heard(NUMBER).message.request;
    assert_ok(ust_supervisor_remove(sys, root, actor));
    list_children(root);
    assert_ok(ust_reply(sys, request, UST_E_USER, NULL, 0));
    expect_end(actor, UST_E_USER);
    expect_replies(1, 1, UST_E_USER);
    expect_replies(2, 2, UST_E_DEAD);

    actor = FRONT(.drain_timeout = UST_FOREVER);
    submit(actor, NUMBER, 1, 1);
    next_heard(NUMBER);
    assert_ok(ust_stop(sys, actor, UST_OK));
    make_return(server, UST_E_FAILED);
    expect_end(actor, UST_OK);
    expect_replies(1, 1, UST_E_DEAD);
}

static void make_other_tickets(void) {
    expect_ok(ust_every(sys, UST_SECONDS(3600), 0, NULL));
    expect_ok(ust_ask(sys, server, NUMBER, NULL, 0, UST_FOREVER, 0, NULL));
    expect_ok(ust_monitor(sys, server, 0, NULL));
}

Test(drain, timers_and_monitors_do_not_hold_it_up) {
    ust_actor actor = watched(PUPPET(.drain_timeout = UST_FOREVER));
    perform(actor, make_other_tickets);
    assert_ok(ust_stop(sys, actor, UST_OK));
    serve(UST_OK);
    expect_notice(UST_MSG_REPLY, 0, UST_OK);
    expect_end(actor, UST_OK);
    expect_refusal(ust_spawn(sys, UST_ACTOR(.receive = front, .drain_timeout = -2), NULL),
                   UST_E_INVALID, "drain_timeout");
}
