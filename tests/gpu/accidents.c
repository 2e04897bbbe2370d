/* Jobs and modules that end their worker by other means than a kernel's fault. */
#include "gpu/kernels/accidents.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "gpu/rig/cue.h"

static struct script *script;
static const char *file; /* of the module */
static ust_module risky;
static ust_kernel act;

/* The script is named before any system starts, since that sets the environment. */
static void with_script(void (*body)(void), const char *module_file) {
    char path[64];
    int fd = memfd_create("script", MFD_CLOEXEC);
    cr_assert_eq(ftruncate(fd, sizeof *script), 0);
    script = mmap(NULL, sizeof *script, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), fd);
    setenv(SCRIPT_VARIABLE, path, 1);
    file = module_file;
    body();
    close_rig();
    close(fd);
}

/* It runs with a module of `host` kernels, and with one of native operations. */
#define ACCIDENT_TEST(name)                          \
    static void name(void);                          \
    HOST_TEST(name##_with_kernels) {                 \
        with_script(name, "accident_kernels.so");    \
    }                                                \
    HOST_TEST(name##_with_operations) {              \
        with_script(name, "accident_operations.so"); \
    }                                                \
    static void name(void)

static uint64_t load(void) {
    struct image image = image_beside(file);
    assert_ok(ust_module_load(device, image.bytes, image.size, fresh_address(), &risky));
    return latest_tag();
}

static void load_and_find(void) {
    assert_done(load());
    assert_ok(ust_kernel_find(device, risky, "act", fresh_address(), &act));
    assert_done(latest_tag());
}

static uint64_t act_on(size_t stream, uint32_t accident, bool idempotent) {
    return submit(stream, UST_JOB(UST_STEPS(UST_LAUNCH(.kernel = act, ONE_THREAD,
                                                       UST_ARGS(UST_VALUE(accident)))),
                                  .idempotent = idempotent));
}

/* It is running at each loss, until it is run alone or released. */
static uint64_t start_innocent(size_t stream, uint32_t losses) {
    return HOLD(.stream = stream, .hold = losses, .idempotent = true);
}

/* How many workers it costs, with a job beside it. */
static uint32_t cost_of(enum accident accident) {
    if (accident < BY_CRASH_IN_NEW_THREAD)
        return 3;
    return accident < BY_CRASH || strstr(file, "kernels") ? 2 : 1;
}

/* Whether the innocent job is running again by the time of the second death is open, and if not the
 * bad one has the worker to itself, which costs one more. */
static void find_among_innocents(enum accident accident) {
    uint32_t calls = script->calls;
    uint64_t innocent = start_innocent(1, 1);
    uint64_t bad = act_on(0, accident, true);
    uint64_t behind = PLAY();
    const struct result *result = assert_result(bad, UST_FAILED, UST_E_FAULT);
    cr_expect_str_eq(result->kernel, "act");
    cr_expect_leq(script->calls - calls, cost_of(accident) + (accident < BY_CRASH_IN_NEW_THREAD),
                  "accident %d", accident);
    assert_done(innocent);
    expect_number(assert_done(behind)->attempts, 1);
}

ACCIDENT_TEST(a_job_that_ends_its_worker_by_any_means_is_poison) {
    script->starts_thread = true;
    OPEN(.max_restarts = UST_NONE);
    load_and_find();
    for (enum accident accident = BY_SIGKILL; accident <= BY_QUICK_EXIT; accident++)
        find_among_innocents(accident);
    assert_done(act_on(0, NO_ACCIDENT, true));
}

ACCIDENT_TEST(a_slow_suspect_does_not_clear_one_whose_kernel_has_never_finished) {
    OPEN();
    load_and_find();
    assert_done(PLAY());
    uint64_t cleared = start_innocent(2, 1);
    uint64_t innocent = start_innocent(1, ALWAYS); /* the younger runs first */
    uint64_t bad = act_on(0, BY_CRASH_IN_NEW_THREAD, true);
    assert_done(cleared);
    release(innocent);
    assert_result(bad, UST_FAILED, UST_E_FAULT);
    expect_number(script->calls, 2);
    expect_number(info().faults, 1);
    assert_done(innocent);
}

ACCIDENT_TEST(a_job_that_crashes_the_workers_own_thread_is_poison) {
    OPEN(.max_restarts = UST_NONE);
    load_and_find();
    assert_result(act_on(0, BY_SIGNAL_TO_PROCESS, true), UST_FAILED, UST_E_FAULT);
    cr_expect_leq(script->calls, 3);
}

ACCIDENT_TEST(a_job_that_kills_its_worker_is_found_with_no_standby) {
    OPEN(.standbys = UST_NONE, .max_restarts = UST_NONE);
    load_and_find();
    find_among_innocents(BY_SIGKILL);
}

ACCIDENT_TEST(a_job_that_kills_a_worker_of_its_own_costs_four) {
    OPEN(.max_restarts = UST_NONE);
    load_and_find();
    const struct result *result =
        assert_result(act_on(0, BY_SIGKILL, true), UST_FAILED, UST_E_FAULT);
    expect_words(result->detail, "ends each worker");
    expect_number(result->attempts, 4);
    expect_number(info().faults, 3);
}

ACCIDENT_TEST(a_long_job_is_moved_away_from_jobs_that_kill_their_worker) {
    OPEN(.max_restarts = UST_NONE);
    load_and_find();
    uint64_t innocent = start_innocent(1, ALWAYS);
    for (uint32_t attempt = 1; attempt <= 3; attempt++) {
        wait_until(begun(innocent) == attempt);
        assert_result(act_on(0, BY_SIGKILL, false), UST_UNKNOWN, UST_E_WORKER_LOST);
    }
    release(innocent);
    expect_number(assert_done(innocent)->attempts, 3);
    expect_number(script->calls, 3);
}

ACCIDENT_TEST(several_jobs_that_kill_their_worker_are_all_found) {
    OPEN(.max_restarts = UST_NONE);
    load_and_find();
    uint64_t innocent = PLAY(.stream = 3, .lasts = UST_MS(100), .idempotent = true);
    uint64_t bad[] = {act_on(0, BY_SIGKILL, true), act_on(1, BY_UNDERSCORE_EXIT, true),
                      act_on(2, BY_SIGSTOP, true), act_on(0, BY_EXEC, true)};
    for (size_t i = 0; i < LENGTH(bad); i++)
        assert_result(bad[i], UST_FAILED, UST_E_FAULT);
    assert_done(innocent);
}

ACCIDENT_TEST(a_job_that_kills_its_worker_is_found_in_a_backlog) {
    enum { JOBS = 64, BAD = 21 };
    OPEN();
    load_and_find();
    uint64_t gate = HOLD();
    for (size_t i = 1; i <= JOBS; i++)
        act_on(0, i == BAD ? BY_SIGKILL : NO_ACCIDENT, true);
    release(gate);
    assert_result(gate + BAD, UST_FAILED, UST_E_FAULT);
    for (size_t i = 1; i <= JOBS; i++)
        if (i != BAD)
            assert_done(gate + i);
}

ACCIDENT_TEST(an_innocent_job_makes_its_last_attempt_alone) {
    OPEN(.max_attempts = 2);
    load_and_find();
    uint64_t innocent = start_innocent(1, ALWAYS);
    uint64_t bad = act_on(0, BY_SIGKILL, true);
    wait_until(begun(innocent) == 2);
    assert_result(act_on(2, BY_SIGKILL, false), UST_UNKNOWN, UST_E_WORKER_LOST);
    release(innocent);
    assert_done(innocent);
    assert_result(bad, UST_UNKNOWN, UST_E_WORKER_LOST);
}

ACCIDENT_TEST(the_exit_of_a_jobs_child_process_is_no_fault) {
    OPEN();
    load_and_find();
    assert_done(act_on(0, BY_EXIT_OF_CHILD, true));
    expect_unharmed();
}

HOST_TEST(a_few_kills_from_outside_blame_no_job) {
    OPEN();
    uint64_t tag = start_innocent(0, ALWAYS);
    for (uint32_t attempt = 1; attempt <= 4; attempt++) {
        wait_until(begun(tag) == attempt);
        fail_over();
    }
    release(tag);
    expect_number(assert_done(tag)->attempts, 4);
}

HOST_TEST(a_kill_from_outside_does_not_convict_a_suspect) {
    OPEN();
    uint64_t poison = HOLD(.deed = ILLEGAL_ADDRESS, .idempotent = true); /* the older runs last */
    uint64_t innocent = start_innocent(1, 2);
    release(poison);
    wait_until(begun(innocent) == 2);
    signal_pid(info().standby_pids[0], SIGKILL);
    assert_result(poison, UST_FAILED, UST_E_FAULT);
    expect_number(assert_done(innocent)->attempts, 3);
}

ACCIDENT_TEST(a_constructor_that_ends_its_worker_fails_its_module_and_no_job) {
    OPEN(.max_restarts = UST_NONE);
    for (enum accident accident = BY_SIGKILL; accident <= BY_QUICK_EXIT; accident++) {
        if (accident ==
            BY_OVERFLOW_IN_NEW_THREAD) /* silent, unless a sanitizer gives it a signal stack */
            continue;
        bool is_silent = accident < BY_CRASH_IN_NEW_THREAD;
        uint64_t innocent = start_innocent(1, ALWAYS);
        script->starts_thread = accident == BY_CRASH_IN_MODULES_THREAD;
        script->in_constructor = accident;
        script->loads = 0;
        assert_result(load(), UST_FAILED, is_silent ? UST_E_WORKER_LOST : UST_E_FAULT);
        release(innocent);
        assert_done(innocent);
        expect_number(script->loads, is_silent ? 3 : 1);
    }
}

static void restore_until_next_loss(void *context, ust_device *restored) {
    uint64_t generation = info().generation;
    block_until(generation > 3 || info().faults >= generation);
}

ACCIDENT_TEST(a_constructor_that_is_tried_again_during_a_restore_spends_no_budget) {
    OPEN(.max_restarts = UST_NONE, .restore = restore_until_next_loss);
    script->in_constructor = BY_SIGKILL;
    assert_result(load(), UST_FAILED, UST_E_WORKER_LOST);
    expect_number(assert_done(PLAY())->generation, 4);
}

static void hang_in_constructor(void) {
    OPEN(.deadline = UST_SECONDS(1), .max_restarts = UST_NONE);
    script->in_constructor = BY_HANGING;
    ust_duration began = ust_now();
    uint64_t loading = load();
    wait_until(script->loads);
    uint64_t innocent = PLAY();
    while (!has_completed(loading))
        cr_assert(keep_waiting(SITE("the module's completion"), began + UST_SECONDS(90)));
    cr_expect_geq(ust_now() - began, UST_SECONDS(60));
    expect_words(assert_result(loading, UST_FAILED, UST_E_WORKER_LOST)->detail, "does not return");
    expect_number(assert_done(innocent)->attempts, 1);
    expect_number(script->loads, 1);
}

static void hang_in_constructor_of_operations(void) {
    with_script(hang_in_constructor, "accident_operations.so");
}

Test(slow, a_constructor_that_hangs_has_a_minute_and_costs_no_job, .timeout = 120) {
    run_test(hang_in_constructor_of_operations, UST_BACKEND_HOST, WITH_STANDBY);
}

ACCIDENT_TEST(a_destructor_that_ends_its_worker_costs_no_job) {
    static const enum accident accidents[] = {BY_CRASH, BY_SIGKILL, BY_PTHREAD_EXIT};
    OPEN();
    for (size_t i = 0; i < LENGTH(accidents); i++) {
        script->in_destructor = accidents[i];
        load_and_find();
        await_standbys(1);
        uint64_t faults = info().faults;
        uint64_t innocent = start_innocent(1, 1);
        assert_ok(ust_module_free(device, risky));
        assert_done(innocent);
        cr_expect_leq(info().faults - faults, 2); /* the standby may take over with it loaded */
    }
}

static void expect_withdrawn(void) {
    assert_result(act_on(0, NO_ACCIDENT, true), UST_NOT_STARTED, UST_E_FAULT);
    wait_until(logged("withdrawn") == 1);
    await_standbys(1);
    fail_over();
    assert_done(PLAY(.idempotent = true));
    assert_ok(ust_module_free(device, risky));
}

ACCIDENT_TEST(a_module_that_later_workers_cannot_load_serves_until_it_bars_a_failover) {
    OPEN();
    load_and_find();
    await_standbys(1);
    script->in_constructor = BY_CRASH;
    signal_pid(info().standby_pids[0], SIGKILL);
    wait_until(script->loads > 3);
    assert_done(act_on(0, NO_ACCIDENT, true));
    uint64_t innocent = start_innocent(1, 1);
    signal_worker(SIGKILL);
    assert_done(innocent);
    expect_withdrawn();
}

static void crash_thread_in_every_worker(void) {
    script->starts_thread = true;
    OPEN();
    load_and_find();
    assert_done(act_on(0, NO_ACCIDENT, true));
    await_standbys(1);
    uint64_t innocent = start_innocent(1, 1);
    script->thread_crashes_in = EVERY_WORKER;
    assert_done(innocent);
    expect_withdrawn();
}

ACCIDENT_TEST(a_module_whose_thread_crashes_in_every_worker_is_withdrawn) {
    crash_thread_in_every_worker();
}

ACCIDENT_TEST(a_thread_that_renames_itself_is_traced_to_its_module) {
    script->renames_thread = true;
    crash_thread_in_every_worker();
}

ACCIDENT_TEST(a_crash_on_a_modules_thread_does_not_blame_the_only_running_job) {
    script->starts_thread = true;
    OPEN();
    load_and_find();
    ust_buffer durable = make_word(UST_MEMORY_DURABLE, 1);
    assert_done(act_on(0, NO_ACCIDENT, true));
    uint64_t innocent = start_innocent(1, 1);
    script->thread_crashes_in = info().worker_pid;
    expect_number(assert_done(innocent)->attempts, 2);
    expect_status(info().cause, UST_E_FAULT);
    expect_status(submit_cue(CUE(.from = durable), NEVER), UST_E_SUSPECT);
    assert_done(act_on(0, NO_ACCIDENT, true));
}

ACCIDENT_TEST(a_thread_that_outlives_its_module_blames_no_job_and_no_later_module) {
    script->starts_thread = true;
    OPEN();
    load_and_find();
    await_standbys(1);
    script->starts_thread = false;
    uint64_t innocent = start_innocent(1, 1);
    assert_ok(ust_module_free(device, risky));
    load_and_find();
    script->thread_crashes_in = EVERY_WORKER; /* if the same code lies where its own did */
    assert_done(innocent);
    assert_done(act_on(0, NO_ACCIDENT, true));
    expect_number(logged("withdrawn"), 0);
}
