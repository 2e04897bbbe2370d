/* A device whose own actors are killed or stopped while its worker lives. */
#include <understudy/snapshot.h>

#include "gpu/rig/cue.h"

enum { MOST_ACTORS = 64 };

struct tree {
    size_t count;
    ust_actor actors[MOST_ACTORS];
    uint64_t restarts;
};

/* All that are below the DeviceActor, which has the system's only children. */
static struct tree own_actors(void) {
    struct tree tree = {0};
    ust_snapshot *snapshot = NULL;
    assert_ok(ust_snapshot_take(sys, &snapshot));
    const ust_actor_info *actor = NULL;
    for (size_t i = 0; (actor = ust_snapshot_actor(snapshot, i)) && tree.count < MOST_ACTORS; i++) {
        if (actor->level) {
            tree.actors[tree.count++] = actor->actor;
            tree.restarts += actor->restarts;
        }
    }
    ust_snapshot_free(snapshot);
    return tree;
}

static void count_restore(void *count, ust_device *restored) {
    (void)restored;
    ++*(_Atomic uint32_t *)count;
}

static void end_each_actor(bool kills) {
    static _Atomic uint32_t restores;
    OPEN(.max_restarts = UST_NONE, .restore = count_restore, .context = &restores);
    ust_buffer word = make_word(UST_MEMORY_DEVICE, 7);
    int32_t worker = info().worker_pid;
    struct tree tree = own_actors();
    cr_assert_geq(tree.count, 2 + STREAMS);
    for (size_t i = 0; i < 2 * tree.count; i++) {
        ust_actor actor = tree.actors[i % tree.count];
        uint64_t running = HOLD();
        uint64_t restarts = own_actors().restarts;
        assert_ok(kills ? ust_kill(sys, actor) : ust_stop(sys, actor, UST_OK));
        wait_until(own_actors().restarts > restarts);
        release(running);
        expect_number(assert_done(running)->attempts, 1);
        for (size_t stream = 0; stream < STREAMS; stream++)
            assert_done(PLAY(.stream = stream));
    }
    expect_number(read_word(word), 7);
    expect_number(restores, 0);
    expect_number(info().worker_pid, worker);
    expect_unharmed();
}

CALM_TEST(killing_a_devices_own_actors_costs_no_generation_and_no_job) {
    end_each_actor(true);
}

CALM_TEST(stopping_a_devices_own_actors_costs_no_generation_and_no_job) {
    end_each_actor(false);
}

HOST_TEST(a_loss_while_a_devices_own_actors_are_killed_is_one_generation) {
    OPEN();
    struct tree tree = own_actors();
    for (size_t i = 0; i < tree.count; i++) {
        await_standbys(1);
        uint64_t running = HOLD(.idempotent = true);
        signal_worker(SIGKILL);
        assert_ok(ust_kill(sys, tree.actors[i]));
        assert_done(running);
        await_generation(i + 2);
        expect_number(info().faults, i + 1);
    }
}
