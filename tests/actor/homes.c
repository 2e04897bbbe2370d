/* Actors on several homes, with real threads. These tests look inside, to place actors and to see
 * where they are. tests/simulation tries far more interleavings. */
#include <sched.h>

#include "actor/scheduler/migration.h"
#include "actor/scheduler/tenure.h"
#include "base/random.h"
#include "support/puppet.h"

static _Atomic bool over;

static void stop(void) {
    over = true;
    let_go();
    fixture_stop();
}

TestSuite(homes, .fini = stop, .timeout = SUITE_TIMEOUT);

static uint32_t home_of(ust_actor actor) {
    return word_home(actor_word(sys, actor.id));
}

/* From a handler: sends those that are runnable beside it to another home. */
static void banish_runnable(uint32_t distance) {
    struct scheduler_thread *thread = this_thread;
    if (tenure_enter(thread))
        migration_begin_runnable(sys, &thread->home, UINT32_MAX,
                                 (thread->index + distance) % sys->options.threads);
    tenure_leave(thread);
}

/* ---- Order ---- */

enum { RELAYS = 12, BATONS = 4, HOPS = 4000, BATON = 7 };

static ust_actor relays[RELAYS], judge;
static _Atomic uint64_t judged, out_of_turn, crossings;

struct baton {
    uint32_t index, hop, from_home;
};

static ust_status judge_hop(ust_system *system, void *next_hops, const ust_message *message) {
    const struct baton *baton = message->data;
    out_of_turn += baton->hop != ((uint32_t *)next_hops)[baton->index]++;
    judged++;
    return UST_OK;
}

/* It tells the judge and then the next relay, who tells the judge too. */
static ust_status relay(ust_system *system, void *state, const ust_message *message) {
    struct {
        struct baton baton;
        char padding[2 * BATCH_INLINE_PAYLOAD];
    } next = {.baton = *(const struct baton *)message->data};
    uint64_t dice = random_mix((uint64_t)next.baton.index * HOPS + next.baton.hop);
    crossings += next.baton.from_home != this_thread->index;
    expect_ok(ust_send(system, judge, BATON, &next, dice % 4 ? sizeof next.baton : sizeof next));
    next.baton.from_home = this_thread->index;
    if (++next.baton.hop < HOPS)
        expect_ok(ust_send(system, relays[dice / 4 % RELAYS], BATON, &next, sizeof next.baton));
    if (dice / 64 % 8 == 0)
        banish_runnable(1 + dice / 512 % 2);
    return UST_OK;
}

Test(homes, delivery_is_causal_while_senders_and_receiver_keep_moving) {
    fixture_start_with(UST_SYSTEM(.threads = 3));
    judge = PUPPET(.receive = judge_hop, .state_size = BATONS * sizeof(uint32_t));
    for (size_t i = 0; i < RELAYS; i++)
        relays[i] = PUPPET(.receive = relay);
    for (uint32_t i = 0; i < BATONS; i++)
        assert_ok(
            ust_send(sys, relays[i], BATON, &(struct baton){.index = i}, sizeof(struct baton)));
    wait_until(judged == (uint64_t)BATONS * HOPS);
    cr_expect_eq(out_of_turn, 0);
    cr_expect_gt(crossings, BATONS);
}

/* ---- Placement ---- */

enum { PLAYERS = 16 };

static ust_actor players[PLAYERS];

static ust_status play(ust_system *system, void *partner, const ust_message *message) {
    if (!over)
        ust_send(system, *(const ust_actor *)partner, 0, NULL, 0);
    return UST_OK;
}

static bool pairs_are_whole_and_spread(void) {
    bool spread = false;
    for (size_t i = 0; i < PLAYERS; i++) {
        if (home_of(players[i]) != home_of(players[i ^ 1]))
            return false;
        spread |= home_of(players[i]) != home_of(players[0]);
    }
    return spread;
}

Test(homes, independent_pairs_spread_over_the_threads_and_stay_whole) {
    fixture_start_with(UST_SYSTEM(.threads = 2));
    for (size_t i = 0; i < PLAYERS; i++)
        players[i] = PUPPET(.receive = play, .state = &players[i ^ 1]);
    for (size_t i = 0; i < PLAYERS; i += 2)
        say(players[i], 0);
    wait_until(pairs_are_whole_and_spread());
}

/* ---- Handlers that do not return ---- */

static ust_actor target, sink;
static _Atomic bool reached;

static ust_status note_reached(ust_system *system, void *state, const ust_message *message) {
    reached = true;
    return UST_OK;
}

static ust_status ignore(ust_system *system, void *state, const ust_message *message) {
    return UST_OK;
}

/* It answers every alert, so its home is never taken from it. */
static void wake_target_and_keep_sending(void) {
    target = PUPPET(.receive = note_reached);
    sink = PUPPET(.receive = ignore);
    say(target, 1);
    for (ust_duration until = ust_now() + PATIENCE; !reached && ust_now() < until;)
        ust_send(sys, sink, 0, NULL, 0);
    cr_expect(reached);
}

Test(homes, a_handler_that_keeps_sending_strands_nobody_even_with_no_thread_free) {
    fixture_start_with(UST_SYSTEM(.threads = 2, .max_queued_bytes = 64 << 20));
    for (size_t i = 0; i < PLAYERS; i++)
        say(players[i] = PUPPET(.receive = play, .state = &players[i]), 0);
    perform(PUPPET(), wake_target_and_keep_sending);
}

static _Atomic int flooders;
static _Atomic uint64_t sunk;

static ust_status count_sunk(ust_system *system, void *state, const ust_message *message) {
    sunk++;
    return UST_OK;
}

/* It goes on until the sink has had several turns while both flooders were at work. */
static ust_status flood_sink(ust_system *system, void *state, const ust_message *message) {
    flooders++;
    block_until(flooders >= 2);
    for (int turns = 0; turns < 3 && !over; turns++)
        for (uint64_t before = sunk; sunk == before && !over;)
            ust_send(system, sink, 0, NULL, 0);
    flooders++;
    return UST_OK;
}

Test(homes, two_handlers_that_flood_one_actor_do_not_strand_it) {
    fixture_start_with(UST_SYSTEM(.threads = 3, .max_queued_bytes = 256 << 20));
    sink = PUPPET(.receive = count_sunk);
    for (int i = 0; i < 2; i++)
        say(PUPPET(.receive = flood_sink), 0);
    wait_until(flooders == 4);
}

static _Atomic size_t accepted;

static void flood_target(void) {
    ust_status status = UST_OK;
    while (accepted < (64 << 20) && !(status = ust_send(sys, target, 0, &status, sizeof status)))
        accepted += sizeof(struct message);
    expect_status(status, UST_E_OVERLOADED);
}

static ust_status block_once(ust_system *system, void *state, const ust_message *message) {
    reached = true;
    if (!over)
        block_until(over);
    return UST_OK;
}

Test(homes, batches_for_a_blocked_actor_count_against_the_ceiling) {
    enum { CEILING = 4 << 20 };
    fixture_start_with(UST_SYSTEM(.threads = 2, .max_queued_bytes = CEILING));
    say(target = PUPPET(.receive = block_once), 0);
    wait_until(reached);
    ust_actor flooder = PUPPET();
    perform(flooder, flood_target);
    cr_expect_neq(home_of(flooder), home_of(target));
    cr_expect(accepted > CEILING / 4 && accepted < 2 * (size_t)CEILING);
}

/* ---- Chains through an inbox ---- */

enum { LAPS = 2000 };

static ust_actor writer;
static ust_inbox *polled;

static ust_status judge_number(ust_system *system, void *next, const ust_message *message) {
    out_of_turn += *(const uint64_t *)message->data != (*(uint64_t *)next)++;
    judged++;
    return UST_OK;
}

static ust_status tell_judge_then_inbox(ust_system *system, void *state,
                                        const ust_message *message) {
    uint64_t number = *(const uint64_t *)message->data;
    say(judge, number);
    say(ust_inbox_actor(polled), number + 1);
    return UST_OK;
}

static void poll_inbox_then_tell_judge(void) {
    for (uint64_t lap = 0; lap < LAPS; lap++) {
        const ust_message *message = NULL;
        say(writer, 2 * lap);
        for (ust_duration until = ust_now() + PATIENCE;
             ust_inbox_receive(polled, 0, &message) && ust_now() < until;)
            sched_yield();
        say(judge, 2 * lap + 1);
    }
}

Test(homes, delivery_is_causal_through_an_inbox_that_a_handler_polls) {
    fixture_start_with(UST_SYSTEM(.threads = 3));
    assert_ok(ust_inbox_open(sys, &polled));
    judge = PUPPET(.receive = judge_number, .state_size = sizeof(uint64_t));
    writer = PUPPET(.receive = tell_judge_then_inbox);
    perform(PUPPET(), poll_inbox_then_tell_judge);
    wait_until(judged == 2 * (uint64_t)LAPS);
    cr_expect_eq(out_of_turn, 0);
}
