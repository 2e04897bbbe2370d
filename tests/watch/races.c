/* Snapshots and traces are taken from other threads while everything that they show changes. */
#include <ctype.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include <understudy/device_pool.h>

#include "gpu/rig/cue.h"
#include "watch/look.h"

enum { TRACERS = 2, WATCHERS = TRACERS + 1, FAMILIES = 4, CROWD = 500, ROUNDS = 20 };

static _Atomic bool over;
static _Atomic size_t snapshots, traces;

/* A child is named for its family, and its capacity says the same. */
static void check(const ust_snapshot *snapshot) {
    bool found[FAMILIES + 1] = {false};
    const ust_actor_info *entry = NULL;
    for (size_t i = 0; (entry = ust_snapshot_actor(snapshot, i)); i++) {
        uint32_t family = isdigit(*entry->name) ? (uint32_t)(*entry->name - '0') : 0;
        if (family != entry->capacity || (family && (found[family] || !entry->supervisor.id)))
            cr_expect_fail("\"%s\" is there twice, or is made of two actors", entry->name);
        found[family] = true;
    }
}

static void *take_snapshots(void *unused) {
    while (!over) {
        ust_snapshot *snapshot = NULL;
        const char *text = NULL;
        expect_ok(ust_snapshot_take(sys, &snapshot));
        check(snapshot);
        expect_ok(ust_snapshot_format(snapshot, (ust_format)(snapshots++ % 3), &text, NULL));
        ust_snapshot_free(snapshot);
        sched_yield();
    }
    return NULL;
}

/* Each also stops the other's traces. */
static void *take_traces(void *unused) {
    int sink = open("/dev/null", O_WRONLY | O_CLOEXEC);
    for (uint32_t round = 0; !over; round++) {
        ust_status started = ust_trace_start(sys, UST_TRACE(.events = 1 + round % 50));
        sched_yield();
        ust_status stopped = round % 3 ? ust_trace_stop(sys, sink) : ust_trace_discard(sys);
        if ((started && started != UST_E_INVALID) || (stopped && stopped != UST_E_INVALID))
            cr_expect_fail("%s, then %s", ust_status_name(started), ust_status_name(stopped));
        traces += !stopped;
    }
    close(sink);
    return NULL;
}

/* `act` and then the shutdown run under their eyes. */
static void watch(void (*act)(size_t round), size_t least_rounds) {
    pthread_t watchers[WATCHERS];
    for (size_t i = 0; i < WATCHERS; i++)
        cr_assert(
            !pthread_create(&watchers[i], NULL, i < TRACERS ? take_traces : take_snapshots, NULL));
    for (size_t round = 0; round < least_rounds || snapshots < 50 || traces < 50; round++)
        act(round);
    expect_ok(ust_system_shutdown(sys, PATIENCE));
    over = true;
    for (size_t i = 0; i < WATCHERS; i++)
        pthread_join(watchers[i], NULL);
    cr_expect_null(ust_snapshot_actor(look(), 0));
}

/* Its children end at once, by failing or not. Their names pass from slot to slot. */
static void breed(size_t round) {
    ust_actor boss = {0};
    expect_ok(ust_supervisor_spawn(sys, UST_SUPERVISOR(.max_restarts = UST_UNLIMITED), &boss));
    for (uint32_t i = 0; i < CROWD; i++) {
        uint32_t family = i % (FAMILIES + 1);
        ust_actor child = {0};
        ust_status status =
            ust_spawn(sys,
                      UST_ACTOR(.receive = puppet_receive, .supervisor = boss, .capacity = family,
                                .name = family ? (char[]){(char)('0' + family), 0} : NULL,
                                .restart_policy = UST_TRANSIENT, .pinned = i == round % CROWD),
                      &child);
        if (status == UST_E_NAME_TAKEN)
            continue;
        assert_ok(status);
        if (i % 3 == 0)
            make_return(child, UST_E_FAILED);
        expect_ok(ust_stop(sys, child, UST_OK));
    }
    if (round % 4 == 0 && round < ROUNDS) /* these are left to the shutdown */
        return;
    expect_ok(ust_stop(sys, boss, UST_OK));
    if (round >=
        ROUNDS) /* while the watchers catch up, the pool must not fall ever further behind */
        expect_ok(ust_join(sys, boss, PATIENCE, NULL));
}

Test(races, watching_races_with_spawns_restarts_deaths_and_shutdown, .fini = fixture_stop,
     .timeout = SUITE_TIMEOUT) {
    fixture_start_with(UST_SYSTEM(.threads = 2, .count_mail = true, .log_level = UST_LOG_OFF));
    watch(breed, ROUNDS);
}

static void work_and_fail(size_t round) {
    ust_device *second = NULL;
    ust_buffer_pool pool = {0};
    uint64_t generation = info().generation;
    assert_ok(ust_buffer_pool_create(device, UST_BUFFER_POOL(.count = 2, .size = 64), UST_NOWHERE,
                                     &pool));
    for (size_t i = 0; i < 16; i++)
        PLAY(.stream = i % STREAMS, .idempotent = true);
    if (round % 2)
        signal_worker(SIGKILL);
    else
        assert_result(PLAY(.deed = TRAP, .idempotent = true), UST_FAILED, UST_E_FAULT);
    assert_ok(ust_buffer_pool_free(device, pool));
    assert_ok(ust_device_open(sys, UST_DEVICE(.backend = UST_BACKEND_HOST, .standbys = UST_NONE),
                              &second, NULL, 0));
    assert_ok(ust_stop(sys, ust_device_actor(second), UST_OK));
    wait_until(info().generation > generation && info().health == UST_HEALTH_READY &&
               !info().pending);
}

HOST_TEST(watching_races_with_work_failovers_opening_and_closing) {
    OPEN(.max_restarts = UST_UNLIMITED);
    watch(work_and_fail, 4);
}

static void fail_to_open(size_t round) {
    const ust_device_options *options =
        round % 2 ? UST_DEVICE(.backend = UST_BACKEND_HOST, .standbys = UST_NONE)
                  : UST_DEVICE(.backend = UST_BACKEND_HOST, .worker_path = "/bin/true",
                               .max_attempts = 1);
    ust_device_pool *pool = NULL;
    expect_status(ust_device_pool_open(sys, 0, UST_DEVICE_POOL(.device = options), &pool, NULL, 0),
                  round % 2 ? UST_E_INVALID : UST_E_NO_WORKER);
}

HOST_TEST(watching_races_with_the_freeing_of_devices_that_failed_to_open) {
    fixture_start();
    watch(fail_to_open, 20);
}
