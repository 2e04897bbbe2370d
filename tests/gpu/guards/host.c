/* What is particular to guards on `host`. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "gpu/rig/offence.h"

enum { WORDS = 64, RESULTS = 6, ROUNDS = 3 };

/* The module has state, so each round depends on those before. */
static void run_habits(ust_guard guard, uint32_t results[ROUNDS][RESULTS]) {
    ust_module compiled = compile_beside("habits.c", guard);
    ust_kernel habits = kernel_of(compiled, "habits");
    ust_buffer in = make_buffer(UST_MEMORY_HOST, WORDS * sizeof(uint32_t));
    ust_buffer out = make_buffer(UST_MEMORY_HOST, sizeof results[0]);
    expect_number(info_on(habits).guarded, guard == UST_GUARD_ALWAYS);
    for (uint32_t round = 0; round < ROUNDS; round++) {
        for (uint32_t i = 0; i < WORDS; i++)
            ((uint32_t *)data_of(in))[i] = (i + round + 1) * 2654435761U;
        RUN(UST_LAUNCH(.kernel = habits, .grid = {1}, .block = {WORDS}, .shared_bytes = 100,
                       UST_ARGS(UST_IN(in), UST_OUT(out))));
        memcpy(results[round], data_of(out), sizeof results[round]);
    }
    if (guard == UST_GUARD_ALWAYS) { /* what it keeps must outlive the fault */
        const struct result *result = assert_contained(
            SUBMIT(UST_LAUNCH(.kernel = kernel_of(compiled, "keep_and_trap"), ONE_THREAD)),
            UST_FAULT_TRAP);
        expect_words(result->detail, "its module has variables");
        RUN(UST_LAUNCH(.kernel = habits, .grid = {1}, .block = {WORDS}, .shared_bytes = 100,
                       UST_ARGS(UST_IN(in), UST_OUT(out))));
    }
    assert_ok(ust_module_free(device, compiled));
}

static void compare_habits(void) {
    uint32_t plain[ROUNDS][RESULTS], guarded[ROUNDS][RESULTS];
    OPEN();
    run_habits(UST_GUARD_OFF, plain);
    run_habits(UST_GUARD_ALWAYS, guarded);
    cr_expect_arr_eq(guarded, plain, sizeof plain);
    cr_expect_arr_neq(plain[0], plain[1], sizeof plain[0]);
    expect_only_contained(1);
}

HOST_TEST(guards_let_a_kernel_use_its_stack_variables_heap_atomics_and_libc) {
    compare_habits();
}

HOST_TEST(guards_raise_no_false_alarm_with_clang_as_cc) {
    if (!use_clang_as_cc())
        cr_skip_test("there is no clang");
    compare_habits();
}

static size_t resident(pid_t pid) {
    char path[32], pages[32];
    snprintf(path, sizeof path, "/proc/%d/statm", pid);
    FILE *file = fopen(path, "re");
    cr_assert(file && fscanf(file, "%*s %31s", pages) == 1);
    fclose(file);
    return strtoul(pages, NULL, 10) * (size_t)getpagesize();
}

enum { BURST = 1000 };

/* Each holds a block from malloc when it faults. */
static void fault_in_bursts(size_t bursts) {
    for (size_t i = 0; i < bursts * BURST; i++) {
        assert_ok(submit_offence(OFFENCE(.verb = DO_STORE_BLOCK, .value = 512, .offset = 512),
                                 UST_NOWHERE));
        if ((i + 1) % BURST == 0)
            assert_done(submit(0, UST_JOB(.step_count = 0)));
    }
}

/* Sanitizers are slow, and keep what is freed. */
HOST_TEST(guarded_faults_without_number_leak_nothing) {
    enum { SANITIZED = UNDER_ASAN + UNDER_TSAN };
    enum { SETTLING = 5, BURSTS = SANITIZED ? 1 : 100, SLACK = 2 << 20 };
    OPEN_GUARDED(.standbys = UST_NONE);
    fault_in_bursts(SETTLING);
    size_t worker = resident(info().worker_pid), own = resident(getpid());
    fault_in_bursts(BURSTS);
    if (!SANITIZED) {
        cr_expect_leq(resident(info().worker_pid), worker + SLACK);
        cr_expect_leq(resident(getpid()), own + SLACK);
    }
    expect_only_contained((SETTLING + BURSTS) * (uint64_t)BURST);
}
