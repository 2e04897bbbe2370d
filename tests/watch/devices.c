/* Devices in snapshots, in traces and in the log of a fault. */
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <understudy/device_pool.h>

#include "gpu/api/device.h"
#include "gpu/rig/cue.h"
#include "support/ledger.h"
#include "watch/look.h"

static ust_buffer_pool make_pool(uint32_t count) {
    ust_buffer_pool pool = {0};
    assert_ok(ust_buffer_pool_create(device, UST_BUFFER_POOL(.count = count, .size = 64),
                                     fresh_address(), &pool));
    assert_done(latest_tag());
    return pool;
}

DEVICE_TEST(a_snapshot_follows_a_device_through_a_fault_to_its_closing) {
    OPEN(.name = "gpu");
    make_buffer(UST_MEMORY_DEVICE, 1 << 20);
    await_standbys(1);
    uint64_t held = HOLD(.deed = ILLEGAL_ADDRESS);
    ust_actor actor = {0};
    const ust_device_info *entry = ust_snapshot_device(look(), 0, &actor);
    cr_assert(entry && ust_actor_equal(actor, ust_device_actor(device)));
    expect_number(entry->health, UST_HEALTH_READY);
    expect_number(entry->standbys_ready, 1);
    expect_number(entry->pending, 1);
    cr_expect_geq(entry->memory_used, 1 << 20);
    cr_expect_null(ust_snapshot_device(look(), 1, NULL));
    release(held);
    assert_result(held, UST_FAILED, UST_E_FAULT);
    await_generation(2);
    const char *tree = shown(UST_FORMAT_TREE);
    expect_words(tree, "\ndevice \"gpu\": ");
    expect_words(tree, " is ready: generation 2, ");
    expect_words(tree, "faults 1, last \"UST_E_FAULT\"\n");
    expect_number(occurrences(tree, "\n    context "), 1);
    expect_number(occurrences(tree, "\n    stream "), STREAMS);
    records_close();
    assert_ok(ust_stop(sys, actor, UST_OK));
    assert_ok(ust_join(sys, actor, PATIENCE, NULL));
    cr_expect_null(ust_snapshot_device(look(), 0, NULL));
}

CALM_TEST(a_snapshot_has_the_buffer_pools_that_are_not_freed) {
    OPEN();
    ust_buffer_pool freed = make_pool(1);
    ust_buffer_pool kept = make_pool(3);
    ust_buffer_pool_lease lease = UST_INIT(ust_buffer_pool_lease);
    assert_ok(ust_buffer_pool_try(device, freed, inbox, &lease));
    assert_ok(ust_buffer_pool_try(device, kept, inbox, &lease));
    cr_expect(ust_snapshot_buffer_pool(look(), 0, 1, NULL));
    assert_ok(ust_buffer_pool_free(device, freed));
    ust_buffer_pool pool = {0};
    const ust_buffer_pool_info *entry = ust_snapshot_buffer_pool(look(), 0, 0, &pool);
    cr_assert(entry && pool.id == kept.id && pool.device == kept.device);
    cr_expect(entry->count == 3 && entry->available == 2 && entry->acquires == 1);
    cr_expect_null(ust_snapshot_buffer_pool(look(), 0, 1, NULL));
}

DEVICE_TEST(a_trace_has_each_step_on_its_stream_and_the_stages_of_a_failover) {
    OPEN();
    ust_buffer word = make_word(UST_MEMORY_DEVICE, 1);
    await_standbys(1);
    assert_ok(ust_trace_start(sys, NULL));
    RUN(UST_ZERO(.to = word, .size = 4));
    assert_done(PLAY(.stream = 1, .to = word, .staged = true));
    assert_result(PLAY(.stream = 2, .deed = TRAP), UST_FAILED, UST_E_FAULT);
    await_generation(2);
    assert_done(PLAY(.stream = 1));
    const char *text = traced();
    static const char *const once[] = {"zero",      "copy",           "stream 1", "stream 2",
                                       "stream 3",  "context lost",   "failover", "poison",
                                       "cut short", "to generation 2"};
    for (size_t i = 0; i < LENGTH(once); i++)
        cr_expect_eq(occurrences(text, once[i]), 1, "%s", once[i]);
    expect_number(occurrences(text, "\"name\":\"play\""), 2);
    expect_words(text, "\"name\":\"fence\",");
}

#define PLAYED "play<<<(1,1,1), (1,1,1), 0>>>"

DEVICE_TEST(a_fault_logs_the_last_operations_of_each_stream) {
    OPEN();
    ust_buffer buffer = make_buffer(UST_MEMORY_DEVICE, 64);
    for (size_t size = 1; size <= 6; size++)
        RUN(UST_ZERO(.to = buffer, .size = size));
    assert_done(PLAY(.stream = 1));
    uint64_t bad = HOLD(.stream = 1, .deed = ILLEGAL_ADDRESS);
    release(bad);
    assert_result(bad, UST_FAILED, UST_E_FAULT);
    wait_until(logged("is lost: a kernel faulted") == 1);
    wait_until(logged("  stream 1 finished: zero of 3 bytes, zero of 4 bytes, zero of 5 bytes, "
                      "zero of 6 bytes") == 1);
    wait_until(logged("  stream 2 finished: " PLAYED "; unfinished: " PLAYED) == 1);
    expect_number(logged("  stream "), 2);
}

DEVICE_TEST(a_fault_logs_the_last_launches_of_a_graph) {
    enum { LAUNCHES = 64 };
    OPEN();
    ust_buffer gate = make_word(UST_MEMORY_HOST, 0);
    uint64_t keeper = HOLD(.stream = 1, .to = gate);
    for (size_t i = 0; i < LAUNCHES; i++)
        PLAY(.from = gate, .coalesce = UST_COALESCE_ALWAYS);
    release(keeper);
    assert_done(latest_tag());
    expect_number(info().jobs_coalesced, LAUNCHES);
    assert_result(PLAY(.stream = 1, .deed = TRAP), UST_FAILED, UST_E_FAULT);
    wait_until(logged("  stream 1 finished: " PLAYED ", " PLAYED ", " PLAYED ", " PLAYED) == 1);
}

DEVICE_TEST(a_hang_logs_no_kernel_under_the_name_of_its_successor_and_a_kill_logs_none) {
    OPEN();
    assert_done(PLAY());
    fail_over();
    wait_until(logged("is lost"));
    expect_number(logged("  stream "), 0);

    ust_module other = {0};
    ust_kernel kernel = {0};
    struct image image = kernels_for(backend);
    assert_ok(ust_module_load(device, image.bytes, image.size, UST_NOWHERE, &other));
    assert_ok(ust_kernel_find(device, other, "nothing", UST_NOWHERE, &kernel));
    RUN(UST_LAUNCH(.kernel = kernel, ONE_THREAD));
    await_standbys(1);
    assert_ok(ust_module_free(device, other));
    find_kernel("echo");
    await_standbys(1);
    find_kernel("total");
    assert_result(PLAY(.hold = ALWAYS, .deadline = UST_MS(50)), UST_FAILED, UST_E_DEADLINE);
    wait_until(logged("stream 1 finished: (freed)<<<(1,1,1), (1,1,1), 0>>>; unfinished: play") ==
               1);
}

static int is_named_under(struct dl_phdr_info *object, size_t size, void *folder) {
    return strncmp(object->dlpi_name, folder, strlen(folder)) == 0;
}

static void look_as_a_debugger(void) {
    char folder[32];
    OPEN();
    assert_done(PLAY());
    snprintf(folder, sizeof folder, "/proc/%d/fd/", getpid());
    cr_expect(dl_iterate_phdr(is_named_under, folder));
}

TEST_CASE(host, a_module_has_a_path_that_a_debugger_can_open, look_as_a_debugger, UST_BACKEND_HOST,
          IN_PROCESS)

static ust_status take_and_format(ust_snapshot **snapshot) {
    ust_status status = ust_snapshot_take(sys, snapshot);
    for (ust_format format = 0; *snapshot && format <= UST_FORMAT_PROMETHEUS; format++) {
        const char *text = "";
        if (ust_snapshot_format(*snapshot, format, &text, NULL)) {
            status = UST_E_NO_MEMORY;
            assert_ok(ust_snapshot_format(*snapshot, format, &text, NULL));
        }
        expect_words(text, "\"child\"");
        expect_words(text, "pool");
    }
    return status;
}

/* The allocator holds up the snapshot's thread at its copy of this name, when it has read every
 * actor and no device. */
static const char long_name[] = "a name of a length that nothing else in a snapshot has";
static _Thread_local bool is_watcher;
static _Atomic bool watcher_waits, watcher_may_go;

static void *allocate_slowly(void *context, size_t size, size_t alignment) {
    if (is_watcher && size == sizeof long_name) {
        watcher_waits = true;
        block_until(watcher_may_go);
    }
    return ledger_allocate(context, size, alignment);
}

static void *take_slowly(void *snapshot) {
    is_watcher = true;
    expect_ok(ust_snapshot_take(sys, snapshot));
    return NULL;
}

HOST_TEST(a_device_that_opens_during_a_snapshot_is_not_there_without_its_actor) {
    fixture_start_with(UST_SYSTEM(.allocate = allocate_slowly, .deallocate = ledger_deallocate));
    PUPPET(.name = long_name);
    ust_snapshot *snapshot = NULL;
    pthread_t watcher;
    cr_assert(!pthread_create(&watcher, NULL, take_slowly, (void *)&snapshot));
    wait_until(watcher_waits);
    OPEN(.name = "gpu", .standbys = UST_NONE);
    watcher_may_go = true;
    pthread_join(watcher, NULL);
    cr_expect(ust_snapshot_actor(snapshot, 0) && !ust_snapshot_actor(snapshot, 1));
    cr_expect_null(ust_snapshot_device(snapshot, 0, NULL));
    ust_snapshot_free(snapshot);
    cr_expect_not_null(ust_snapshot_device(look(), 0, NULL));
}

HOST_TEST(each_allocation_of_a_snapshot_may_fail) {
    fixture_start_with(UST_SYSTEM(.threads = 2, LEDGER_HOOKS));
    OPEN(.standbys = UST_NONE);
    make_pool(1);
    catch_up(PUPPET(.name = "child"));
    size_t failures = 0;
    for (size_t call = 1; ledger.calls >= ledger.fail_at; call++) {
        ust_snapshot *snapshot = NULL;
        ledger.fail_at = ledger.calls + call;
        ust_status status = take_and_format(&snapshot);
        cr_expect(!status || status == UST_E_NO_MEMORY);
        failures += status != UST_OK;
        ust_snapshot_free(snapshot);
    }
    ledger.fail_at = 0;
    cr_expect_geq(failures, 10);
    close_rig();
    expect_number(ledger.live, 0);
}

static void trace_some_work(ust_actor actor) {
    assert_ok(ust_trace_start(sys, NULL));
    (void)ust_ask_wait(sys, actor, PUPPET_ECHO, NULL, 0, PATIENCE, NULL, NULL);
    if (submit_cue(CUE(), fresh_address()))
        withdraw_tag();
    else
        assert_done(latest_tag());
}

/* It may succeed, if another thread's allocation takes the failure. */
static bool writing_fails(ust_actor actor, size_t call, FILE *sink) {
    ledger.fail_at = 0;
    trace_some_work(actor);
    ledger.fail_at = ledger.calls + call;
    return ust_trace_stop(sys, fileno(sink)) == UST_E_NO_MEMORY;
}

HOST_TEST(each_allocation_of_a_trace_may_fail_and_the_work_goes_on) {
    enum { ALLOCATIONS_IN_WRITING = 2 };
    fixture_start_with(UST_SYSTEM(.threads = 1, LEDGER_HOOKS));
    OPEN(.standbys = UST_NONE);
    ust_actor actor = PUPPET(.name = "child");
    catch_up(actor);
    FILE *sink = fopen("/dev/null", "we");
    cr_assert(sink);
    for (size_t call = 1; ledger.calls >= ledger.fail_at; call++) {
        ledger.fail_at = ledger.calls + call;
        trace_some_work(actor);
        assert_ok(ust_trace_discard(sys));
    }
    for (size_t call = 1; call <= ALLOCATIONS_IN_WRITING; call++) {
        wait_until(writing_fails(actor, call, sink));
        expect_words(traced(), "\"name\":\"play\"");
    }
    ledger.fail_at = 0;
    fclose(sink);
    close_rig();
    expect_number(ledger.live, 0);
}

/* A few may still await their freeing, and the system's own caches may grow. */
static void expect_retries_to_leave_nothing(void (*fail_to_open)(void)) {
    enum { RETRIES = 20, LINGERING = 8 };
    fixture_start_with(UST_SYSTEM(LEDGER_HOOKS, .threads = 2));
    fail_to_open();
    size_t after_one = ledger.live_bytes;
    for (size_t i = 0; i < RETRIES; i++)
        fail_to_open();
    cr_expect_lt(ledger.live_bytes, after_one + LINGERING * sizeof(ust_device));
    assert_ok(ust_device_open(sys, UST_DEVICE(.backend = UST_BACKEND_HOST, .name = "first"),
                              &device, NULL, 0));
    expect_words(shown(UST_FORMAT_PROMETHEUS), "{device=\"0\",name=\"first\"");
}

static void fail_to_open_a_device(void) {
    expect_status(ust_device_open(sys, UST_DEVICE(.backend = UST_BACKEND_CUDA, .ordinal = 999),
                                  &device, NULL, 0),
                  UST_E_NO_DEVICE);
}

HOST_TEST(a_device_that_fails_to_open_keeps_no_memory_and_no_number) {
    expect_retries_to_leave_nothing(fail_to_open_a_device);
}

/* Its first member has opened by the time that the count is refused. */
static void fail_to_open_a_pool(void) {
    ust_device_pool *pool = NULL;
    expect_status(
        ust_device_pool_open(sys, UST_MAX_DEVICE_POOL_SIZE + 1,
                             UST_DEVICE_POOL(.device = UST_DEVICE(.backend = UST_BACKEND_HOST,
                                                                  .standbys = UST_NONE)),
                             &pool, NULL, 0),
        UST_E_LIMIT);
}

HOST_TEST(a_pool_that_fails_to_open_keeps_no_memory_and_no_number) {
    expect_retries_to_leave_nothing(fail_to_open_a_pool);
}

static double sample(const char *text, const char *metric, const char *labels) {
    char start[256];
    snprintf(start, sizeof start, "\nunderstudy_%s{device=\"0\",name=\"gpu\",kernel=%s} ", metric,
             labels);
    const char *line = strstr(text, start);
    cr_assert_not_null(line, "%s", start);
    return strtod(line + strlen(start), NULL);
}

DEVICE_TEST(jobs_are_counted_and_timed_by_the_name_of_their_kernel_over_all_streams) {
    OPEN(.name = "gpu");
    uint64_t slow = HOLD();
    uint64_t waits = PLAY(.hold = 1);
    ust_duration submitted = ust_now();
    assert_done(PLAY(.stream = 1));
    wait_until(ust_now() > submitted + UST_MS(20));
    release(slow);
    assert_done(slow);
    release(waits);
    assert_done(waits);
    await(SUBMIT(UST_LAUNCH(.kernel = play_kernel, ONE_THREAD)));
    assert_done(submit(2, UST_JOB(.step_count = 0)));
    assert_ok(ust_module_free(device, module));

    const char *text = shown(UST_FORMAT_PROMETHEUS);
    expect_number(sample(text, "jobs_total", "\"play\",outcome=\"done\""), 3);
    expect_number(sample(text, "jobs_total", "\"play\",outcome=\"failed\""), 1);
    expect_number(sample(text, "jobs_total", "\"play\",outcome=\"unknown\""), 0);
    expect_number(sample(text, "jobs_total", "\"\",outcome=\"done\""), 1);
    expect_number(sample(text, "job_run_seconds_count", "\"play\""), 4);
    expect_number(sample(text, "job_queued_seconds_bucket", "\"play\",le=\"+Inf\""), 4);
    cr_expect_geq(sample(text, "job_run_seconds_sum", "\"play\""), 0.020);
    cr_expect_geq(sample(text, "job_queued_seconds_sum", "\"play\""), 0.020);
    cr_expect_leq(sample(text, "job_run_seconds_bucket", "\"play\",le=\"0.004096000\""), 3);
}
