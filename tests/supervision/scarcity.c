/* Fails each allocation in turn, in a scenario that uses every feature of the core. */
#include <stdlib.h>
#include <unistd.h>

#include <understudy/group.h>
#include <understudy/router.h>

#include "support/ledger.h"
#include "tree.h"

TestSuite(scarcity, .timeout = SUITE_TIMEOUT);

static _Atomic size_t refusals;

/* Only one allocation fails in a run, so a call that was refused and did nothing succeeds next. */
#define insist(call)                                                      \
    for (int tries = 0; was_refused(SITE(#call), (call), tries); tries++) \
    continue

static bool was_refused(struct site site, ust_status status, int tries) {
    if (status != UST_E_NO_MEMORY || tries) {
        check_status(site, status, UST_OK, "");
        return false;
    }
    refusals++;
    return true;
}

enum { WORK = 2, STASHED, MOVED, LARGE = 4000 };

static const char large[LARGE];
static int ends[2];
static ust_actor server;
static _Atomic int notices, releases;

static void count_release(void *data) {
    releases++;
}

static void order_one_of_each_notice(ust_system *system) {
    static ust_actor_options helper = UST_INIT(ust_actor_options, .receive = puppet_receive,
                                               .link = true, .monitor = true, .pinned = true);
    ust_actor spawned;
    ust_ticket never;
    insist(ust_spawn(system, &helper, &spawned));
    insist(ust_stop(system, spawned, UST_OK));
    insist(ust_link(system, server));
    insist(ust_unlink(system, server));
    insist(ust_after(system, 0, 0, NULL));
    insist(ust_every(system, UST_SECONDS(3600), 0, &never));
    insist(ust_cancel(system, never));
    insist(ust_watch_room(system, server, 0, NULL));
    insist(ust_ask(system, server, PUPPET_ECHO, large, sizeof large, PATIENCE, 0, NULL));
}

enum { NOTICES = 6 }; /* down, link down, timer, room, reply, descriptor */

static ust_status client(ust_system *system, void *state, const ust_message *message) {
    ust_ticket *watch = state;
    if (message->type == STASHED && !watch->id) {
        insist(ust_stash(system));
    } else if (message->type == WORK) {
        insist(ust_watch_fd(system, ends[1], UST_FD_WRITE, 0, watch));
        order_one_of_each_notice(system);
        insist(ust_unstash(system));
    } else if (message->type == UST_MSG_FD) {
        insist(ust_cancel(system, *watch));
    }
    notices += message->type > UST_MSG_RESERVED;
    return UST_OK;
}

static ust_status serve(ust_system *system, void *state, const ust_message *message) {
    if (message->type == PUPPET_ECHO)
        insist(ust_reply(system, message->request, UST_OK, message->data, message->size));
    return message->type == NUMBER ? UST_E_FAILED : UST_OK;
}

static void use_supervision(ust_actor root) {
    ust_actor branch;
    insist(ust_supervisor_spawn(sys,
                                UST_SUPERVISOR(.supervisor = root, .strategy = UST_ONE_FOR_ALL,
                                               .backoff = UST_US(100), .name = "branch"),
                                &branch));
    insist(ust_spawn(sys,
                     UST_ACTOR(.receive = serve, .supervisor = branch, .name = "server",
                               .capacity = 4, .state_size = 32, .release = count_release),
                     &server));
    for (int i = 0; i < 2; i++)
        insist(ust_send_wait(sys, server, NUMBER, NULL, 0, PATIENCE));
    insist(ust_kill(sys, server));
    insist(ust_ask_wait(sys, server, PUPPET_ECHO, large, sizeof large, PATIENCE, NULL, NULL));
    insist(ust_ask_wait(sys, branch, UST_ASK_CHILDREN, &(size_t){sizeof(ust_child_info)},
                        sizeof(size_t), PATIENCE, NULL, NULL));
}

static void use_actors(ust_actor root) {
    ust_actor actor;
    insist(ust_spawn(sys,
                     UST_ACTOR(.receive = client, .supervisor = root, .trap_exits = true,
                               .state_size = sizeof(ust_ticket)),
                     &actor));
    insist(ust_send(sys, actor, STASHED, large, sizeof large));
    insist(ust_send_owned(sys, actor, MOVED, NULL, 100, count_release));
    insist(ust_send(sys, actor, WORK, NULL, 0));
    wait_until(notices == NOTICES);
    insist(ust_inbox_open(sys, &inbox));
    insist(ust_inbox_monitor(inbox, actor, 0, NULL));
    insist(ust_inbox_ask(inbox, server, PUPPET_ECHO, NULL, 0, PATIENCE, 0, NULL));
    expect_ok(next_message()->status);
    insist(ust_supervisor_remove(sys, root, actor));
    insist(ust_join(sys, actor, PATIENCE, NULL));
}

static ust_status nap_and_serve(ust_system *system, void *state, const ust_message *message) {
    ust_ticket timer;
    if (message->type != PUPPET_ECHO)
        return UST_OK;
    insist(ust_after(system, 0, 0, &timer));
    insist(ust_await(system, timer));
    return serve(system, state, message);
}

/* A member's failure is in the group's reply, so this asks only that there is one. */
static void use_patterns(ust_actor root) {
    ust_actor child, router, group;
    insist(ust_supervisor_configure(sys, root, UST_SUPERVISOR(.parallel_stop = true)));
    insist(ust_spawn(
        sys,
        UST_ACTOR(.receive = serve, .supervisor = root, .stopped = true, .drain_timeout = PATIENCE),
        &child));
    insist(ust_ask_wait(sys, root, UST_START_CHILD, &child, sizeof child, PATIENCE, NULL, NULL));
    insist(ust_router_spawn(
        sys,
        UST_ROUTER(.worker = UST_ACTOR(.receive = nap_and_serve, .supervisor = root), .size = 1),
        &router));
    insist(ust_ask_wait(sys, router, UST_RESIZE_ROUTER, &(uint32_t){2}, sizeof(uint32_t), PATIENCE,
                        NULL, NULL));
    insist(ust_ask_wait(sys, router, PUPPET_ECHO, large, sizeof large, PATIENCE, NULL, NULL));
    insist(ust_group_spawn(sys, NULL, &group));
    insist(ust_ask_wait(sys, group, UST_JOIN_GROUP, &child, sizeof child, PATIENCE, NULL, NULL));
    insist(ust_ask_wait(sys, group, PUPPET_ECHO, large, sizeof large, PATIENCE, NULL, NULL));
}

static void forbid_errors(void *context, ust_log_level level, const char *line) {
    cr_expect_fail("%s", line);
}

static void run_scenario(void) {
    notices = 0;
    releases = 0;
    insist(
        ust_system_create(UST_SYSTEM(.threads = 2, .log = forbid_errors, .log_level = UST_LOG_ERROR,
                                     .max_actors = 100, .max_tickets = 100, LEDGER_HOOKS),
                          &sys));
    ust_actor root;
    insist(ust_supervisor_spawn(sys, NULL, &root));
    use_supervision(root);
    use_actors(root);
    use_patterns(root);
    assert_ok(ust_system_destroy(sys));
}

Test(scarcity, whichever_allocation_fails_the_call_says_so_and_nothing_leaks) {
    cr_assert_eq(pipe(ends), 0);
    size_t descriptors = count_descriptors();
    do {
        ledger.calls = 0;
        ledger.fail_at++;
        run_scenario();
        cr_assert(!ledger.live && releases == 2 && count_descriptors() == descriptors,
                  "something is left after allocation %zu failed", (size_t)ledger.fail_at);
        wait_until(count_threads("ust") == 0);
    } while (ledger.calls >= ledger.fail_at);
    /* The runtime absorbs a few failures, such as that of a backoff's timer. */
    cr_expect_gt(refusals, ledger.fail_at * 3 / 4);
}
