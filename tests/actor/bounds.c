/* Bounded mailboxes, and the system's limits on bytes, actors and tickets. */
#include <pthread.h>

#include "support/ledger.h"
#include "support/puppet.h"

TestSuite(bounds, .init = fixture_start, .fini = fixture_stop, .timeout = SUITE_TIMEOUT);

static ust_actor target;

static void fill(ust_actor actor) {
    hold(actor);
    say(actor, 1);
    say(actor, 2);
}

static void keep(void *data) {
}

static void expect_full(void) {
    expect_status(ust_send(sys, target, NUMBER, NULL, 0), UST_E_FULL);
    expect_status(ust_send_owned(sys, target, NUMBER, NULL, 0, keep), UST_E_FULL);
}

Test(bounds, a_full_mailbox_refuses_until_it_has_room) {
    fill(target = PUPPET(.capacity = 2));
    expect_full();
    perform(PUPPET(), expect_full);
    expect_status(ust_ask_wait(sys, target, NUMBER, NULL, 0, PATIENCE, NULL, NULL), UST_E_FULL);
    expect_status(ust_send_wait(sys, target, NUMBER, NULL, 0, UST_MS(2)), UST_E_TIMEOUT);
    let_go();
    expect_numbers(1, 2);
    say(target, 3);
    expect_numbers(3, 3);
}

static void monitor_target(void) {
    expect_ok(ust_monitor(sys, target, 9, NULL));
}

Test(bounds, death_notices_and_stop_requests_pass_a_full_mailbox) {
    target = PUPPET();
    ust_actor full = watched(PUPPET(.capacity = 2));
    perform(full, monitor_target);
    fill(full);
    make_return(watched(target), UST_EXIT); /* monitors fire in the order they were made */
    expect_end(target, UST_OK);
    assert_ok(ust_stop(sys, full, UST_OK));
    let_go();
    expect_numbers(1, 2);
    expect_notice(UST_MSG_DOWN, 9, UST_OK);
    expect_end(full, UST_OK);
}

static void watch_room(void) {
    expect_ok(ust_watch_room(sys, target, 4, NULL));
}

static ust_status swallow(ust_system *system, void *state, const ust_message *message) {
    return message->type == NUMBER ? UST_OK : puppet_receive(system, state, message);
}

Test(bounds, every_watcher_is_told_of_room_once_and_not_before) {
    fill(target = PUPPET(.receive = swallow, .capacity = 2));
    ust_actor watcher = PUPPET();
    for (int i = 0; i < 5; i++)
        perform(watcher, watch_room);
    expect_silence(watcher);
    let_go();
    for (int i = 0; i < 5; i++)
        cr_expect(ust_actor_equal(expect_notice(UST_MSG_ROOM, 4, UST_OK).message.from, target));
    expect_silence(watcher);
}

Test(bounds, a_watch_fires_at_once_if_there_is_room_or_the_actor_has_ended) {
    ust_actor watcher = PUPPET();
    for (uint32_t capacity = 0; capacity < 2; capacity++) {
        target = watched(PUPPET(.capacity = capacity));
        perform(watcher, watch_room);
        expect_notice(UST_MSG_ROOM, 4, UST_OK);
    }
    make_return(target, UST_EXIT);
    expect_end(target, UST_OK);
    perform(watcher, watch_room);
    expect_notice(UST_MSG_ROOM, 4, UST_E_DEAD);
}

static ust_status hoard(ust_system *system, void *state, const ust_message *message) {
    return ust_stash(system);
}

static void become_hoarder(void) {
    expect_ok(ust_become(sys, hoard));
}

Test(bounds, a_watcher_that_sits_on_its_notice_does_not_strand_those_behind_it) {
    hold(target = PUPPET(.receive = swallow, .capacity = 1, .pinned = true));
    say(target, 1);
    ust_actor stuck = PUPPET();
    perform(stuck, watch_room);
    perform(stuck, become_hoarder);
    ust_actor behind = PUPPET();
    perform(behind, watch_room);
    let_go();
    cr_expect(ust_actor_equal(expect_notice(UST_MSG_ROOM, 4, UST_OK).by, behind));
}

enum { CROWD = 500 };

static _Atomic int attempts, successes;

static ust_status send_or_watch(ust_system *system, void *state) {
    bool sent = ust_send(system, target, NUMBER, NULL, 0) == UST_OK;
    ust_status status = sent ? UST_EXIT : ust_watch_room(system, target, 0, NULL);
    attempts++;
    successes += sent;
    return status;
}

static ust_status send_again(ust_system *system, void *state, const ust_message *message) {
    return send_or_watch(system, state);
}

Test(bounds, one_place_does_not_wake_a_whole_crowd) {
    hold(target = PUPPET(.receive = swallow, .capacity = 1));
    for (int i = 0; i < CROWD; i++)
        PUPPET(.start = send_or_watch, .receive = send_again);
    wait_until(attempts == CROWD);
    let_go();
    wait_until(successes == CROWD);
    cr_expect_lt(attempts, 20 * CROWD);
}

enum { SENDERS = 4, EACH = 1000 };

static _Atomic int received;

static ust_status count(ust_system *system, void *state, const ust_message *message) {
    received++;
    return UST_OK;
}

static void *send_patiently(void *unused) {
    for (int i = 0; i < EACH; i++)
        expect_ok(ust_send_wait(sys, target, NUMBER, NULL, 0, PATIENCE));
    return NULL;
}

Test(bounds, threads_that_wait_for_one_place_all_get_their_turn) {
    target = PUPPET(.receive = count, .capacity = 1);
    pthread_t threads[SENDERS];
    for (size_t i = 0; i < SENDERS; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, send_patiently, NULL), 0);
    for (size_t i = 0; i < SENDERS; i++)
        pthread_join(threads[i], NULL);
    wait_until(received == SENDERS * EACH);
}

enum { CEILING = 4 << 20 };

static const char bulk[8192];
static const size_t flood_sizes[] = {200, sizeof bulk};

/* Returns the bytes of payload that `target`, which is left held, has been sent. */
static size_t flood(size_t size) {
    size_t queued = 0;
    hold(target = PUPPET(.receive = swallow));
    while (queued <= CEILING && ust_send(sys, target, NUMBER, bulk, size) == UST_OK)
        queued += size;
    expect_status(ust_send(sys, target, NUMBER, bulk, sizeof bulk), UST_E_OVERLOADED);
    return queued;
}

Test(bounds, a_flood_fails_near_the_ceiling) {
    for (size_t i = 0; i < LENGTH(flood_sizes); i++) {
        fixture_start_with(UST_SYSTEM(.threads = 2, .max_queued_bytes = CEILING));
        cr_expect_gt(flood(flood_sizes[i]), CEILING * 3 / 4);
        let_go();
    }
}

/* A short `stuck_after` has the caches flushed often, and each time may leave half a page unused.
 */
Test(bounds, the_memory_of_a_flood_comes_back) {
    for (size_t i = 0; i < LENGTH(flood_sizes); i++) {
        fixture_start_with(UST_SYSTEM(.threads = 2, .max_queued_bytes = CEILING,
                                      .stuck_after = UST_MS(4), LEDGER_HOOKS));
        size_t at_rest = ledger.live_bytes;
        cr_expect_gt(flood(flood_sizes[i]), CEILING / 3);
        let_go();
        wait_until(ledger.live_bytes < at_rest + CEILING / 4);
        wait_until(ust_send(sys, target, NUMBER, bulk, flood_sizes[i]) == UST_OK);
    }
}

Test(bounds, a_moved_payload_counts_against_the_ceiling) {
    static char payload[CEILING * 2 / 3];
    fixture_start_with(UST_SYSTEM(.threads = 2, .max_queued_bytes = CEILING));
    hold(target = PUPPET(.receive = swallow, .capacity = 2));
    assert_ok(ust_send_owned(sys, target, NUMBER, payload, sizeof payload, keep));
    expect_status(ust_send_owned(sys, target, NUMBER, payload, sizeof payload, keep),
                  UST_E_OVERLOADED);
    say(target, 1);
    let_go();
    wait_until(ust_send_owned(sys, target, NUMBER, payload, sizeof payload, keep) == UST_OK);
}

Test(bounds, the_lowest_ceiling_lets_ordinary_traffic_through) {
    ust_system *system = NULL;
    expect_refusal(ust_system_create(UST_SYSTEM(.max_queued_bytes = 4096), &system), UST_E_INVALID,
                   "max_queued_bytes");
    fixture_start_with(UST_SYSTEM(.threads = 2, .max_queued_bytes = 1 << 20));
    target = PUPPET();
    for (uint64_t i = 0; i < 100; i++) {
        say(target, i);
        expect_numbers(i, i);
        catch_up(target);
    }
}

static ust_status send_self_larger(ust_system *system, void *state, const ust_message *message) {
    static const char payload[2048];
    size_t size = message->size + 32;
    return size > sizeof payload ? UST_EXIT
                                 : ust_send(system, ust_self(system), NUMBER, payload, size);
}

Test(bounds, memory_that_is_only_cached_does_not_overload_the_system) {
    fixture_start_with(UST_SYSTEM(.threads = 1, .max_queued_bytes = 1 << 20));
    say(target = watched(PUPPET(.receive = send_self_larger)), 0);
    expect_end(target, UST_OK);
}

Test(bounds, a_reply_past_the_ceiling_is_refused_and_ends_its_request) {
    static const char payload[CEILING * 2 / 3];
    fixture_start_with(UST_SYSTEM(.threads = 2, .max_queued_bytes = CEILING));
    const ust_status outcomes[] = {UST_OK, UST_E_OVERLOADED};
    for (size_t i = 0; i < LENGTH(outcomes); i++)
        assert_ok(ust_inbox_ask(inbox, ust_inbox_actor(inbox), NUMBER, NULL, 0, PATIENCE, i, NULL));
    for (size_t i = 0; i < LENGTH(outcomes); i++)
        expect_status(ust_reply(sys, next_message()->request, UST_OK, payload, sizeof payload),
                      outcomes[i]);
    for (size_t i = 0; i < LENGTH(outcomes); i++)
        expect_status(next_message()->status, outcomes[i]);
}

Test(bounds, max_actors_counts_the_actors_and_inboxes_alive) {
    fixture_start_with(UST_SYSTEM(.threads = 2, .max_actors = 3));
    PUPPET();
    target = PUPPET();
    const ust_actor_options *options = UST_ACTOR(.receive = puppet_receive, .state_size = 8);
    ust_inbox *second = NULL;
    expect_refusal(ust_spawn(sys, options, NULL), UST_E_LIMIT, "max_actors");
    expect_refusal(ust_inbox_open(sys, &second), UST_E_LIMIT, "max_actors");
    make_return(target, UST_EXIT);
    wait_until(ust_spawn(sys, options, NULL) == UST_OK);
}

static void use_up_tickets(void) {
    ust_ticket ticket;
    expect_ok(ust_after(sys, UST_FOREVER, 0, &ticket));
    expect_refusal(ust_after(sys, 0, 0, NULL), UST_E_LIMIT, "max_tickets");
    expect_refusal(ust_ask(sys, target, NUMBER, NULL, 0, PATIENCE, 0, NULL), UST_E_LIMIT,
                   "max_tickets");
    expect_ok(ust_cancel(sys, ticket));
    expect_ok(ust_ask(sys, target, PUPPET_ECHO, NULL, 0, PATIENCE, 3, NULL));
}

Test(bounds, max_tickets_counts_what_is_pending) {
    fixture_start_with(UST_SYSTEM(.threads = 2, .max_tickets = 2)); /* one is perform's */
    target = PUPPET(.capacity = 1);
    perform(PUPPET(), use_up_tickets);
    expect_notice(UST_MSG_REPLY, 3, UST_OK);
}
