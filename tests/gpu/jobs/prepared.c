/* Prepared jobs. */
#include "gpu/jobs/stage.h"

static ust_step steps[UST_MAX_PREPARED_STEPS + 1];
static ust_arg args[UST_MAX_PREPARED_STEPS][2];
static struct mix usual = {0, 1}, changing;

static ust_prepared prepare(const ust_job *job) {
    ust_prepared prepared = {0};
    assert_ok(ust_job_prepare(device, job, fresh_address(), &prepared));
    return prepared;
}

/* Every seventh step takes `changing`. */
static void write_chain(size_t count, ust_buffer buffer) {
    for (size_t i = 0; i < count; i++) {
        args[i][0] = (ust_arg)UST_INOUT(buffer);
        args[i][1] = i % 7 == 6 ? (ust_arg)UST_VALUE(changing) : (ust_arg)UST_VALUE(usual);
        steps[i] =
            (ust_step)UST_LAUNCH(.kernel = mix_kernel, ONE_THREAD, .args = args[i], .arg_count = 2);
    }
}

static uint32_t result_of_chain(size_t count, uint32_t word, uint32_t digit) {
    for (size_t i = 0; i < count; i++)
        if (steps[i].kind == UST_STEP_LAUNCH)
            word = MIXED(word, i % 7 == 6 ? digit : usual.digit);
    return word;
}

DEVICE_TEST(a_prepared_job_takes_new_values_and_buffers_on_any_stream_and_in_any_worker) {
    enum { JOBS = 6 };
    OPEN();
    load_kinds(UST_GUARD_OFF);
    uint32_t *words[2];
    ust_buffer model = make_word(UST_MEMORY_HOST, 0);
    ust_buffer buffers[] = {make_words(&words[0]), make_words(&words[1])};
    write_chain(UST_MAX_PREPARED_STEPS, model);
    ust_prepared chain =
        prepare(UST_JOB(.steps = steps, .step_count = UST_MAX_PREPARED_STEPS, .timed = true,
                        UST_ARGS(UST_VALUE(changing.digit), UST_INOUT(model))));
    assert_ok(ust_buffer_free(device, model));
    for (uint32_t round = 0; round < 2; round++) {
        for (uint32_t i = round * JOBS; i < (round + 1) * JOBS; i++)
            submit(i % 2, UST_JOB(.prepared = chain,
                                  UST_ARGS(UST_VALUE(i),
                                           UST_INOUT(buffers[i % 2], .offset = i * sizeof i))));
        if (round)
            assert_ok(ust_prepared_free(device, chain));
        assert_done(latest_tag() - 1);
        cr_expect_gt(assert_done(latest_tag())->card_time, 0);
        for (uint32_t i = round * JOBS; i < (round + 1) * JOBS; i++)
            expect_number(words[i % 2][i], result_of_chain(UST_MAX_PREPARED_STEPS, 0, i));
        fail_over();
    }
    expect_status(TRY(.prepared = chain), UST_E_FREED);
    expect_status(ust_prepared_free(device, chain), UST_E_FREED);
}

/* So many that the worker must wait for the card on the way, while another lane has the same
 * graphs. */
DEVICE_TEST(copies_and_scratch_lie_between_its_graphs_and_it_is_replayed_whole) {
    enum { COUNT = 700, GAP = 10 };
    OPEN();
    load_kinds(UST_GUARD_OFF);
    uint32_t *words, *others;
    ust_buffer from = make_word(UST_MEMORY_SEALED, 5), to = make_words(&words),
               other = make_words(&others);
    write_chain(COUNT, UST_SCRATCH);
    for (size_t i = GAP; i < COUNT; i += GAP)
        steps[i] = (ust_step)UST_ZERO(.to = UST_SCRATCH, .to_offset = sizeof *words, .size = 1);
    steps[0] = (ust_step)UST_COPY(.to = UST_SCRATCH, .from = from, .size = sizeof *words);
    steps[COUNT] = CUE_STEP(0, .hold = 2);
    steps[COUNT + 1] = (ust_step)UST_COPY(.to = to, .from = UST_SCRATCH, .size = sizeof *words);
    ust_prepared job =
        prepare(UST_JOB(.steps = steps, .step_count = COUNT + 2, .scratch_size = 64,
                        .idempotent = true, UST_ARGS(UST_OUT(to), UST_VALUE(changing))));
    struct mix given[] = {{0, 8}, {0, 9}};
    uint64_t first =
        submit(0, UST_JOB(.prepared = job, UST_ARGS(UST_OUT(to), UST_VALUE(given[0]))));
    wait_until(begun(0) == 1);
    uint64_t second =
        submit(1, UST_JOB(.prepared = job, UST_ARGS(UST_OUT(other), UST_VALUE(given[1]))));
    if (backend == UST_BACKEND_HOST) /* a card runs one graph's launches in turn */
        wait_until(begun(0) == 2);
    fail_over();
    release(0);
    expect_number(assert_done(first)->attempts, 2);
    assert_done(second);
    expect_number(words[0], result_of_chain(COUNT, 5, 8));
    expect_number(others[0], result_of_chain(COUNT, 5, 9));
}

static ust_buffer on_card;

static void renew(void *context, ust_device *renewed) {
    (void)context;
    expect_ok(ust_buffer_restore(renewed, on_card));
    expect_ok(ust_submit(renewed, streams[0],
                         UST_JOB(UST_STEPS(UST_ZERO(.to = on_card, .size = sizeof(uint32_t)))),
                         UST_NOWHERE));
}

DEVICE_TEST(its_graphs_follow_a_device_buffer_that_the_restore_hook_renews) {
    enum { COUNT = 8 };
    OPEN(.restore = renew);
    load_kinds(UST_GUARD_OFF);
    on_card = make_word(UST_MEMORY_DEVICE, 0);
    write_chain(COUNT, on_card);
    ust_prepared chain = prepare(UST_JOB(.steps = steps, .step_count = COUNT));
    for (int round = 0; round < 2; round++) {
        assert_done(submit(0, UST_JOB(.prepared = chain)));
        expect_number(read_word(on_card), result_of_chain(COUNT, 0, 0));
        await_standbys(1);
        fail_over();
    }
    assert_ok(ust_buffer_free(device, on_card));
    expect_status(TRY(.prepared = chain), UST_E_FREED);
}

DEVICE_TEST(guards_name_the_step_of_a_prepared_job_and_doubt_only_what_it_was_given) {
    enum { COUNT = 300, GUILTY = 280 };
    OPEN();
    load_kinds(UST_GUARD_AFTER_FAULT);
    uint32_t *words;
    ust_buffer model = make_words(&words);
    struct mix aimed = usual;
    write_chain(COUNT, model);
    changing = usual;
    args[GUILTY - 1][1] = (ust_arg)UST_VALUE(aimed);
    ust_prepared chain = prepare(UST_JOB(.steps = steps, .step_count = COUNT,
                                         UST_ARGS(UST_VALUE(aimed.index), UST_INOUT(model))));
    static const uint32_t first = 0, past = 1, wild = UINT32_MAX;
#define CHAIN(index, ...) \
    .prepared = chain, UST_ARGS(UST_VALUE(index), UST_INOUT(__VA_ARGS__, .size = sizeof *words))
    const struct result *lost =
        assert_result(submit(0, UST_JOB(CHAIN(wild, model))), UST_FAILED, UST_E_FAULT);
    expect_words(lost->detail, "prepared job of 300 steps");

    ust_buffer durable = make_buffer(UST_MEMORY_DURABLE, 2 * sizeof *words);
    RUN(UST_ZERO(.to = durable, .size = 2 * sizeof *words));
    const struct result *caught = assert_contained(
        submit(0, UST_JOB(CHAIN(past, durable, .offset = sizeof *words))), UST_FAULT_BOUNDS);
    expect_number(caught->failed_step, GUILTY);
    expect_number(caught->fault.offset, sizeof *words);
    expect_words(caught->detail, "kernel mix<<<");
    expect_status(TRY(CHAIN(first, durable, .offset = sizeof *words)), UST_E_SUSPECT);
    assert_done(submit(0, UST_JOB(CHAIN(first, durable))));
    expect_number(read_word(durable), result_of_chain(COUNT, 0, usual.digit));
    expect_number(info().generation, 2);
}

HOST_TEST(it_may_be_prepared_while_its_source_compiles_and_be_a_warm_up) {
    OPEN();
    ust_module compiled;
    ust_kernel idle;
    ust_buffer variable, word = make_word(UST_MEMORY_HOST, 0);
    assert_ok(ust_module_compile(
        device,
        UST_SOURCE(.text = "#include <understudy/host_kernel.h>\n"
                           "unsigned runs; UST_HOST_KERNEL(idle, 0) { runs++; }"),
        UST_NOWHERE, &compiled));
    assert_ok(ust_kernel_find(device, compiled, "idle", UST_NOWHERE, &idle));
    assert_ok(
        ust_variable_find(device, compiled, "runs", sizeof(uint32_t), UST_NOWHERE, &variable));
    ust_step step = UST_LAUNCH(.kernel = idle, ONE_THREAD);
    ust_prepared counts = prepare(UST_JOB(UST_STEPS(
        step, step, step, step, UST_COPY(.to = word, .from = variable, .size = sizeof(uint32_t)))));
    assert_done(submit(0, UST_JOB(.prepared = counts)));
    expect_number(read_word(word), 4);

    ust_prepared warms = prepare(UST_JOB(UST_STEPS(step, step, step, step, CUE_STEP(0))));
    assert_done(submit(0, UST_JOB(.prepared = warms, .warm_up = true)));
    await_standbys(1);
    expect_number(ended(0), 2);
    assert_ok(ust_module_free(device, compiled));
    expect_status(TRY(.prepared = counts), UST_E_FREED);
    fail_over();
    await_standbys(1);
}

HOST_TEST(an_argument_that_is_a_field_of_a_parameter_gets_its_part_of_the_new_value) {
    OPEN();
    load_kinds(UST_GUARD_OFF);
    uint32_t *words;
    ust_buffer buffer = make_words(&words);
    struct mix pair[] = {{0, 1}, {1, 1}}, given[] = {{2, 5}, {3, 7}};
    ust_prepared job = prepare(
        UST_JOB(UST_STEPS(MIX(buffer, pair[0]), MIX(buffer, pair[1])), UST_ARGS(UST_VALUE(pair))));
    assert_done(submit(0, UST_JOB(.prepared = job, UST_ARGS(UST_VALUE(given)))));
    cr_expect_arr_eq(words, ((uint32_t[]){0, 0, 5, 7}), 4 * sizeof *words);
}

#define TRY_TO_PREPARE(...) ust_job_prepare(device, UST_JOB(__VA_ARGS__), NEVER, &(ust_prepared){0})

HOST_TEST(what_cannot_be_prepared_or_does_not_fit_its_parameters_is_refused_with_the_cause) {
    OPEN();
    load_kinds(UST_GUARD_OFF);
    uint32_t *words, unused = 0;
    uint64_t wider = 0;
    ust_buffer from = make_words(&words), to = make_words(&words), fixed = make_words(&words);
    ust_buffer sealed = make_buffer(UST_MEMORY_SEALED, 64);
    ust_step copy = UST_COPY(.to = to, .from = from, .from_offset = 8, .size = 8);
    expect_refusal(TRY_TO_PREPARE(.step_count = 0), UST_E_INVALID, "no steps");
    expect_refusal(TRY_TO_PREPARE(.steps = steps, .step_count = LENGTH(steps)), UST_E_LIMIT,
                   "UST_MAX_PREPARED_STEPS");
    expect_refusal(TRY_TO_PREPARE(UST_STEPS(copy), UST_ARGS(UST_VALUE(unused))), UST_E_INVALID,
                   "none of its steps");
    expect_refusal(TRY_TO_PREPARE(UST_STEPS(copy), UST_ARGS(UST_OUT(to), UST_OUT(to))),
                   UST_E_INVALID, "only once");
    expect_refusal(TRY_TO_PREPARE(UST_STEPS(copy), .warm_up = true), UST_E_INVALID,
                   "for a submission");
    expect_status(TRY_TO_PREPARE(UST_STEPS(UST_ZERO(.to = sealed, .size = 1))), UST_E_SEALED);
    expect_status(TRY_TO_PREPARE(UST_STEPS(MIX(to, usual)), .idempotent = true),
                  UST_E_NOT_IDEMPOTENT);

    ust_prepared bad = prepare(UST_JOB(UST_STEPS(copy, MIX(to, unused))));
    expect_words(assert_result(latest_tag(), UST_FAILED, UST_E_BAD_ARGUMENTS)->detail,
                 "step 2, mix: parameter 2 has 8 bytes and got 4");
    assert_result(submit(0, UST_JOB(.prepared = bad)), UST_NOT_STARTED, UST_E_BAD_ARGUMENTS);
    ust_kernel absent;
    assert_ok(ust_kernel_find(device, kinds, "absent", UST_NOWHERE, &absent));
    prepare(UST_JOB(UST_STEPS(UST_LAUNCH(.kernel = absent, ONE_THREAD))));
    assert_result(latest_tag(), UST_FAILED, UST_E_NOT_FOUND);

    ust_prepared job =
        prepare(UST_JOB(UST_STEPS(copy, MIX(fixed, usual)),
                        UST_ARGS(UST_IN(from), UST_OUT(to), UST_VALUE(usual.digit))));
#define WITH(...) TRY(.prepared = job, UST_ARGS(__VA_ARGS__))
    expect_refusal(WITH(UST_IN(from)), UST_E_BAD_ARGUMENTS, "as many");
    expect_refusal(WITH(UST_IN(from), UST_IN(to), UST_VALUE(unused)), UST_E_BAD_ARGUMENTS,
                   "access");
    expect_refusal(WITH(UST_IN(from), UST_OUT(to), UST_VALUE(wider)), UST_E_BAD_ARGUMENTS, "size");
    expect_refusal(WITH(UST_VALUE(wider), UST_OUT(to), UST_VALUE(unused)), UST_E_BAD_ARGUMENTS,
                   "kind");
    expect_refusal(WITH(UST_IN(from, .size = 15), UST_OUT(to), UST_VALUE(unused)),
                   UST_E_OUT_OF_RANGE, "reaches past");
    expect_refusal(WITH(UST_IN(to), UST_OUT(to), UST_VALUE(unused)), UST_E_INVALID,
                   "another of its buffers");
    expect_refusal(WITH(UST_IN(fixed), UST_OUT(to), UST_VALUE(unused)), UST_E_INVALID,
                   "another of its buffers");
    expect_status(WITH(UST_IN(from), UST_OUT(sealed), UST_VALUE(unused)), UST_E_SEALED);
    expect_refusal(TRY(.prepared = job, UST_STEPS(copy)), UST_E_INVALID, "already");
    expect_refusal(TRY(UST_ARGS(UST_IN(from))), UST_E_NULL_HANDLE, "prepared");
    expect_refusal(TRY(.prepared = job, .idempotent = true,
                       UST_ARGS(UST_IN(from), UST_OUT(to), UST_VALUE(unused))),
                   UST_E_NOT_IDEMPOTENT, "not prepared as");
    assert_done(submit(
        0, UST_JOB(.prepared = job, UST_ARGS(UST_IN(to, .size = 16), UST_OUT(to, .offset = 16),
                                             UST_VALUE(unused)))));
}
