/* What a thief hands back is run, whatever its victim is doing. These tests look inside, to have a
 * thread lose an evaluation at a known moment. */
#include "actor/core/system.h"
#include "support/puppet.h"

TestSuite(hand_back, .init = fixture_start, .fini = fixture_stop, .timeout = SUITE_TIMEOUT);

enum { WORKERS = 100, ROUNDS = 100 };

static ust_actor workers[WORKERS];
static _Atomic uint64_t done, done_by_victim;
static struct scheduler_thread *_Atomic victim;
static _Atomic bool victim_spins;

static ust_status work(ust_system *system, void *state, const ust_message *message) {
    uint64_t *round = state;
    cr_expect_eq(*(const uint64_t *)message->data, (*round)++);
    done_by_victim += this_thread == victim;
    done++;
    return UST_OK;
}

static void wake_workers_and_fail_evaluation(void) {
    static uint64_t round;
    victim = sys->threads[1 - this_thread->index];
    block_until(!victim_spins || victim->running);
    for (int i = 0; i < WORKERS; i++)
        say(workers[i], round);
    round++;
    this_thread->evaluation = (struct steal_evaluation){.victim = victim, .rate_to_beat = 1e9};
}

static void expect_all_work_done(void) {
    for (int i = 0; i < WORKERS; i++)
        workers[i] = PUPPET(.receive = work, .state_size = sizeof(uint64_t));
    ust_actor thief = PUPPET();
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        perform(thief, wake_workers_and_fail_evaluation);
        wait_until(done == round * WORKERS);
    }
}

static ust_status spin(ust_system *system, void *state, const ust_message *message) {
    return victim_spins ? ust_send(system, ust_self(system), 0, NULL, 0) : UST_OK;
}

Test(hand_back, a_busy_victim_runs_what_it_is_handed) {
    victim_spins = true;
    say(PUPPET(.receive = spin), 0);
    expect_all_work_done();
    victim_spins = false;
    cr_expect_gt(done_by_victim, 0);
}

Test(hand_back, the_thief_keeps_what_a_blocked_victim_cannot_take) {
    hold(PUPPET());
    expect_all_work_done();
    cr_expect_eq(done_by_victim, 0);
    let_go();
}

Test(hand_back, work_is_run_when_the_victim_has_gone_idle) {
    expect_all_work_done();
}
