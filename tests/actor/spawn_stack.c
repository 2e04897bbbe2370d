/* The backlog's two parts: nobody is lost in them, and nobody waits there for ever. */
#include "actor/core/run_queue.h"
#include "base/random.h"
#include "support/puppet.h"

TestSuite(spawn_stack, .fini = fixture_stop, .timeout = SUITE_TIMEOUT);

enum { NEWBORNS = 20 * RING_SIZE };

static struct actor slots[1 + NEWBORNS];
static struct run_queue queue, taker;

static uint32_t take_one(enum adoption from) {
    return run_queue_adopt(&taker, &queue, 1, from) ? (uint32_t)(ring_pop(&taker) - slots) : 0;
}

Test(spawn_stack, either_end_gives_each_actor_once_and_in_order) {
    static _Atomic uint64_t word;
    static const struct ownership_token none = {.word = &word, .value = 1};
    run_queue_init(&queue, slots, &none);
    run_queue_init(&taker, slots, &none);
    uint32_t expected[NEWBORNS], oldest = 0, end = 0, left_ring = 0;
    for (uint32_t born = 0, step = 0; born < NEWBORNS || oldest < end; step++) {
        uint64_t dice = random_mix(step) % 4;
        if (dice < 2 && born < NEWBORNS) {
            run_queue_push(&queue, &slots[++born]);
            while (left_ring < born - ring_length(&queue))
                expected[end++] = ++left_ring;
        } else if (oldest == end) {
            cr_assert_eq(take_one(dice % 2 ? ADOPT_OLDEST : ADOPT_NEWEST), 0);
        } else if (dice % 2) {
            cr_assert_eq(take_one(ADOPT_OLDEST), expected[oldest++]);
        } else {
            cr_assert_eq(take_one(ADOPT_NEWEST), expected[--end]);
        }
        cr_assert_eq(run_queue_backlog(&queue), end - oldest);
    }
    cr_expect_gt(left_ring, NEWBORNS - RING_SIZE);
}

enum { POPULATION = 3 * RING_SIZE, LAPS = 20 };

static _Atomic int alive, started;
static _Atomic bool over;

/* Each leaves two children, or one once the population is full. */
static ust_status breed(ust_system *system, void *state) {
    started++;
    for (int children = alive < POPULATION ? 2 : 1; children && !over; children--) {
        alive++;
        expect_ok(ust_spawn(system, UST_ACTOR(.receive = puppet_receive, .start = breed), NULL));
    }
    alive--;
    return UST_EXIT;
}

static ust_status run_laps(ust_system *system, void *laps, const ust_message *message) {
    ++*(_Atomic int *)laps;
    if (!over)
        say(ust_self(system), 0);
    return UST_OK;
}

Test(spawn_stack, endless_spawning_starves_no_older_actor) {
    fixture_start_with(UST_SYSTEM(.threads = 1));
    static _Atomic int laps;
    say(PUPPET(.receive = run_laps, .state = &laps), 0);
    alive = 1;
    PUPPET(.start = breed);
    wait_until(started > 2 * POPULATION);
    int before = laps;
    block_until(laps > before + LAPS);
    over = true;
    wait_until(alive == 0);
}

static _Atomic int laps_of[POPULATION];

static ust_status begin_laps(ust_system *system, void *laps) {
    return run_laps(system, laps, NULL);
}

static void spawn_tireless(void) {
    for (int i = 0; i < POPULATION; i++)
        PUPPET(.receive = run_laps, .start = begin_laps, .state = &laps_of[i]);
}

static bool all_have_run(void) {
    for (int i = 0; i < POPULATION; i++)
        if (laps_of[i] < LAPS)
            return false;
    return true;
}

Test(spawn_stack, more_tireless_actors_than_a_ring_holds_all_get_turns) {
    fixture_start_with(UST_SYSTEM(.threads = 1));
    perform(PUPPET(), spawn_tireless);
    block_until(all_have_run());
    over = true;
}
