/* Actors and supervisors, as a program of release 0.1.0 uses them. */
#include "released/rig.h"

TestSuite(actors, .init = rig_start, .fini = rig_stop, .timeout = SUITE_TIMEOUT);

enum { ADD, FAIL, GET, GET_LATER };

struct counter {
    int total;
    ust_request later;
};

static ust_status count(ust_system *system, void *state, const ust_message *message) {
    struct counter *counter = state;
    if (message->type == ADD)
        counter->total += *(const int *)message->data;
    if (message->type == GET)
        return ust_reply(system, message->request, UST_OK, &counter->total, sizeof(int));
    if (message->type == GET_LATER) {
        counter->later = message->request;
        return ust_after(system, UST_MS(1), 99, NULL);
    }
    if (message->type == UST_MSG_TIMER)
        return ust_reply(system, counter->later, UST_OK, &message->tag, sizeof message->tag);
    return message->type == FAIL ? UST_E_USER + 1 : UST_OK;
}

static ust_actor spawn_counter(const char *name, ust_actor supervisor) {
    ust_actor actor;
    assert_ok(ust_spawn(sys,
                        UST_ACTOR(.receive = count, .state = &(struct counter){.total = 100},
                                  .state_size = sizeof(struct counter), .name = name, .capacity = 8,
                                  .supervisor = supervisor),
                        &actor));
    return actor;
}

static int total_of(ust_actor counter) {
    int total = 0;
    assert_ok(ust_ask_wait(sys, counter, GET, NULL, 0, PATIENCE, &total, &(size_t){sizeof total}));
    return total;
}

Test(actors, messages_requests_timers_names_and_monitors_work) {
    ust_actor counter = spawn_counter("counter", (ust_actor){0}), found;
    assert_ok(ust_lookup(sys, "counter", &found));
    assert_ok(ust_send(sys, found, ADD, &(int){5}, sizeof(int)));
    cr_expect_eq(total_of(counter), 105);
    assert_ok(ust_inbox_ask(inbox, counter, GET_LATER, NULL, 0, PATIENCE, 1, NULL));
    const ust_message *reply = next(UST_MSG_REPLY, UST_OK);
    cr_expect(reply->tag == 1 && reply->size == 8 && *(const uint64_t *)reply->data == 99);
    assert_ok(ust_inbox_monitor(inbox, counter, 2, NULL));
    assert_ok(ust_send(sys, counter, FAIL, NULL, 0));
    const ust_message *down = next(UST_MSG_DOWN, UST_E_USER + 1);
    cr_expect(down->tag == 2 && ust_actor_equal(down->from, counter));
    cr_expect_geq(ust_version(), UST_VERSION);
}

Test(actors, a_supervisor_restarts_and_lists_its_children_until_its_budget_is_spent) {
    ust_actor supervisor;
    assert_ok(ust_supervisor_spawn(
        sys, UST_SUPERVISOR(.strategy = UST_REST_FOR_ONE, .max_restarts = 1), &supervisor));
    ust_actor first = spawn_counter("first", supervisor);
    ust_actor second = spawn_counter("second", supervisor);
    assert_ok(ust_send(sys, first, ADD, &(int){1}, sizeof(int)));
    assert_ok(ust_send(sys, second, ADD, &(int){1}, sizeof(int)));
    assert_ok(ust_send(sys, second, FAIL, NULL, 0));
    cr_expect(total_of(first) == 101 && total_of(second) == 100);

    ust_child_info children[3];
    size_t size = sizeof children;
    assert_ok(ust_ask_wait(sys, supervisor, UST_ASK_CHILDREN, &(size_t){sizeof *children},
                           sizeof(size_t), PATIENCE, children, &size));
    cr_assert_eq(size, 2 * sizeof *children);
    cr_expect(ust_actor_equal(children[1].actor, second) && children[1].restarts == 1 &&
              children[1].last_reason == UST_E_USER + 1 && !children[0].restarts);

    assert_ok(ust_inbox_monitor(inbox, supervisor, 0, NULL));
    assert_ok(ust_send(sys, first, FAIL, NULL, 0));
    next(UST_MSG_DOWN, UST_E_RESTART_LIMIT);
}

Test(actors, a_snapshot_shows_the_tree) {
    ust_actor supervisor;
    ust_snapshot *snapshot;
    assert_ok(ust_supervisor_spawn(sys, UST_SUPERVISOR(.name = "top"), &supervisor));
    total_of(spawn_counter("counter", supervisor));
    assert_ok(ust_snapshot_take(sys, &snapshot));
    const ust_actor_info *top = ust_snapshot_actor(snapshot, 0);
    const ust_actor_info *child = ust_snapshot_actor(snapshot, 1);
    cr_assert(top && child && !ust_snapshot_actor(snapshot, 2));
    cr_expect(!strcmp(top->name, "top") && top->role == UST_ROLE_SUPERVISOR);
    cr_expect(!strcmp(child->name, "counter") && child->level == 1 && child->capacity == 8 &&
              ust_actor_equal(child->supervisor, supervisor));
    ust_snapshot_free(snapshot);
}
