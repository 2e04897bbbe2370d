/* The run queue's two parts: nobody is lost in them, and nobody waits there for ever. */
#include "actor/core/run_queue.h"
#include "base/random.h"
#include "support/puppet.h"

TestSuite(spawn_stack, .fini = fixture_stop, .timeout = SUITE_TIMEOUT);

enum { NEWBORNS = 20 * SPAWNS_IN_ORDER };

static struct actor slots[1 + NEWBORNS];

Test(spawn_stack, either_end_gives_each_actor_once_and_in_order) {
    struct run_queue queue = {.slots = slots};
    uint32_t born = 0;
    while (born < SPAWNS_IN_ORDER)
        run_queue_push_spawned(&queue, ++born);
    uint32_t expected[NEWBORNS], oldest = 0, end = 0;
    for (uint32_t step = 0; born < NEWBORNS || oldest < end; step++) {
        uint64_t dice = random_mix(step) % 4;
        enum stack_end from = dice % 2 ? STACK_OLDEST : STACK_NEWEST;
        if (dice < 2 && born < NEWBORNS)
            run_queue_push_spawned(&queue, expected[end++] = ++born);
        else if (oldest == end)
            cr_assert_eq(run_queue_take_spawned(&queue, from), 0);
        else
            cr_assert_eq(run_queue_take_spawned(&queue, from),
                         expected[from == STACK_OLDEST ? oldest++ : --end]);
        cr_assert_eq(run_queue_length(&queue), SPAWNS_IN_ORDER + end - oldest);
    }
    for (uint32_t index = 1; index <= SPAWNS_IN_ORDER; index++)
        cr_assert_eq(run_queue_take_woken(&queue), index);
}

enum { POPULATION = 3 * SPAWNS_IN_ORDER, LAPS = 20 };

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

Test(spawn_stack, tireless_actors_do_not_keep_those_on_the_stack_from_starting) {
    fixture_start_with(UST_SYSTEM(.threads = 1));
    perform(PUPPET(), spawn_tireless);
    block_until(all_have_run());
    over = true;
}
