/* Reading and setting a module's variables. */
#include "gpu/jobs/stage.h"
#include "gpu/rig/sabotage.h"

static ust_buffer table, calls, staging, seen;
static uint32_t *to_set, *words;
static ust_kernel look_up;

static const struct result *find(const char *name, size_t size, ust_buffer *variable) {
    assert_ok(ust_variable_find(device, kinds, name, size, fresh_address(), variable));
    return await(latest_tag());
}

static void open_variables(ust_guard guard) {
    load_kinds(guard);
    look_up = kernel_of(kinds, "look_up");
    staging = make_words(&to_set);
    seen = make_words(&words);
    for (uint32_t i = 0; i < WORDS; i++)
        to_set[i] = i;
    expect_ok(find("table", TABLE_WORDS * sizeof *words, &table)->status);
    expect_ok(find("counts::calls", sizeof *words, &calls)->status);
}

#define SET(index, value)                                                        \
    UST_COPY(.to = table, .to_offset = (index) * sizeof *words, .from = staging, \
             .from_offset = (value) * sizeof *words, .size = sizeof *words)
#define LOOK_UP(to) UST_LAUNCH(.kernel = look_up, ONE_THREAD, UST_ARGS(UST_OUT(to)))

static void expect_table(uint32_t first, uint32_t second, uint32_t last) {
    RUN(LOOK_UP(seen));
    expect_number(words[0], first);
    expect_number(words[1], second);
    expect_number(words[TABLE_WORDS - 1], last);
}

DEVICE_TEST(what_jobs_set_is_set_again_in_each_worker_and_what_kernels_write_is_not) {
    OPEN();
    open_variables(UST_GUARD_AFTER_FAULT);
    expect_table(FIRST_IN_TABLE, 0, 0);
    RUN(SET(1, 5));
    RUN(SET(TABLE_WORDS - 1, 6));
    expect_table(FIRST_IN_TABLE, 5, 6);
    expect_number(read_word(calls), 2);
    for (uint32_t round = 0; round < 2; round++) {
        fail_over();
        expect_table(FIRST_IN_TABLE, 5, 6 + round);
        expect_number(read_word(calls), 1);
        RUN(SET(TABLE_WORDS - 1, 7));
    }

    /* From here on the module's guarded form runs, which has variables of its own. */
    struct mix wild = {.index = UINT32_MAX};
    assert_result(SUBMIT(MIX(seen, wild)), UST_FAILED, UST_E_FAULT);
    cr_expect(info_on(look_up).guarded);
    RUN(UST_ZERO(.to = table, .size = sizeof *words));
    expect_table(0, 5, 7);
    expect_number(read_word(calls), 1);
}

DEVICE_TEST(
    setting_a_variable_is_ordered_with_its_modules_kernels_on_any_stream_and_across_a_loss) {
    OPEN();
    open_variables(UST_GUARD_OFF);
    uint32_t *before, *after;
    ust_buffer early = make_words(&before), late = make_words(&after);
    ust_address first = fresh_address();
    assert_ok(ust_submit(
        device, streams[0],
        UST_JOB(UST_STEPS(CUE_STEP(first.tag, .hold = 1), LOOK_UP(early)), .idempotent = true),
        first));
    wait_until(begun(first.tag));
    submit(1, UST_JOB(UST_STEPS(SET(0, 9)), .idempotent = true));
    uint64_t last = submit(2, UST_JOB(UST_STEPS(LOOK_UP(late))));
    assert_done(PLAY(.stream = 3));
    assert_result(PLAY(.stream = 3, .deed = ILLEGAL_ADDRESS, .idempotent = true), UST_FAILED,
                  UST_E_FAULT);
    assert_done(last);
    expect_number(assert_done(first.tag)->attempts, 2);
    expect_number(before[0], FIRST_IN_TABLE);
    expect_number(after[0], 9);
}

DEVICE_TEST(a_suspect_sets_and_writes_the_variables_that_later_jobs_read) {
    OPEN();
    open_variables(UST_GUARD_OFF);
    uint64_t guilty = HOLD(.stream = 1, .deed = ILLEGAL_ADDRESS);
    ust_address setter = fresh_address();
    assert_ok(
        ust_submit(device, streams[0],
                   UST_JOB(UST_STEPS(CUE_STEP(setter.tag, .hold = 1), SET(1, 8), LOOK_UP(seen)),
                           .idempotent = true),
                   setter));
    wait_until(begun(setter.tag));
    release(guilty);
    assert_done(setter.tag);
    expect_number(read_word(calls), 1);
    expect_table(FIRST_IN_TABLE, 8, 0);
}

DEVICE_TEST(a_variable_is_refused_with_the_cause_and_is_freed_with_its_module) {
    OPEN();
    load_kinds(UST_GUARD_OFF);
    ust_buffer other;
    expect_words(find("table", 3, &other)->detail,
                 "variable table: the range lies outside its buffer: it has 16 bytes");
    static const char *const missing[] = {"absent", "fixed", "stdout"};
    for (size_t i = 0; i < LENGTH(missing); i++)
        expect_status(find(missing[i], sizeof(uint32_t), &other)->status, UST_E_NOT_FOUND);
    assert_result(SUBMIT(UST_ZERO(.to = other, .size = 1)), UST_NOT_STARTED, UST_E_NOT_FOUND);
    assert_ok(ust_module_free(device, kinds));

    open_variables(UST_GUARD_OFF);
    expect_status(ust_variable_find(device, kinds, "counts::calls", 4, NEVER, &other),
                  UST_E_NAME_TAKEN);
    expect_status(
        find(backend == UST_BACKEND_CUDA ? "_ZN6counts5callsE" : "counts_calls", 4, &other)->status,
        UST_E_NAME_TAKEN);
    expect_refusal(ust_buffer_free(device, table), UST_E_INVALID, "with its module");
    expect_refusal(TRY(UST_STEPS(LOOK_UP(table))), UST_E_INVALID, "no argument");
    expect_status(TRY(UST_STEPS(LOOK_UP(seen), SET(0, 1)), .idempotent = true),
                  UST_E_NOT_IDEMPOTENT);
    assert_done(
        submit(0, UST_JOB(UST_STEPS(SET(0, 2), LOOK_UP(seen), SET(0, 1)), .idempotent = true)));
    expect_number(words[0], 2);
    assert_ok(ust_module_free(device, kinds));
    expect_status(TRY(UST_STEPS(SET(0, 1))), UST_E_FREED);
    fail_over();
    assert_done(PLAY());
}

DEVICE_TEST(a_variable_that_gets_a_guilty_jobs_output_stops_its_kernels_until_it_is_set_again) {
    OPEN();
    open_variables(UST_GUARD_ALWAYS);
    struct mix past = {.index = TABLE_WORDS};
    uint64_t held = HOLD();
    uint64_t guilty =
        SUBMIT(UST_LAUNCH(.kernel = mix_kernel, ONE_THREAD,
                          UST_ARGS(UST_INOUT(staging, .size = TABLE_WORDS * sizeof *words),
                                   UST_VALUE(past))));
    uint64_t setter = SUBMIT(SET(1, 2), SET(0, 1));
    uint64_t reader = SUBMIT(LOOK_UP(seen));
    release(held);
    assert_contained(guilty, UST_FAULT_BOUNDS);
    expect_status(await(setter)->status, UST_E_SUSPECT);
    expect_status(await(reader)->status, UST_E_SUSPECT);
    fail_over();
    expect_status(TRY(UST_STEPS(SET(0, 3), LOOK_UP(seen))), UST_E_SUSPECT);
    RUN(SET(1, 4), SET(0, 3), LOOK_UP(seen));
    expect_table(3, 4, 0);
}

/* Only a standby zeroes here, as it primes a new stream. */
HOST_TEST(a_standby_that_takes_over_before_it_has_a_variable_runs_no_kernel_without_it) {
    struct sabotage *made = sabotage_begin();
    OPEN(FAILING_WORKER);
    load_kinds(UST_GUARD_OFF);
    look_up = kernel_of(kinds, "look_up");
    staging = make_words(&to_set);
    seen = make_words(&words);
    await_standbys(1);
    uint32_t zeroes = made[CALL_ZERO].made;
    made[CALL_ZERO].stalls = true;
    assert_ok(ust_stream_create(device, &(ust_stream){0}));
    wait_until(made[CALL_ZERO].made > zeroes);

    to_set[0] = 9;
    expect_ok(find("table", TABLE_WORDS * sizeof *words, &table)->status);
    RUN(SET(0, 0));
    fail_over();
    uint64_t reader = SUBMIT(LOOK_UP(seen));
    made[CALL_ZERO].stalls = false;
    assert_done(reader);
    expect_number(words[0], 9);
}
