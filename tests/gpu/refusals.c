/* Calls that are refused at once. They send nothing and harm nothing. */
#include "gpu/rig/cue.h"
#include "support/puppet.h"

#define TRY_STEP(...) TRY(UST_STEPS(__VA_ARGS__))
#define TRY_ARGS(...) TRY_STEP(UST_LAUNCH(.kernel = play_kernel, ONE_THREAD, UST_ARGS(__VA_ARGS__)))

CALM_TEST(a_range_outside_its_buffer_is_refused) {
    OPEN();
    ust_buffer small = make_buffer(UST_MEMORY_DURABLE, 8);
    ust_buffer large = make_buffer(UST_MEMORY_DEVICE, 64);
    static const size_t ranges[][2] = {{0, 9}, {8, 1}, {9, 0}, {SIZE_MAX, 2}, {2, SIZE_MAX}};
    for (size_t i = 0; i < LENGTH(ranges); i++) {
        size_t offset = ranges[i][0];
        size_t size = ranges[i][1];
        ust_status refusals[] = {
            TRY_STEP(UST_COPY(.to = small, .to_offset = offset, .from = large, .size = size)),
            TRY_STEP(UST_COPY(.to = large, .from = small, .from_offset = offset, .size = size)),
            TRY_STEP(UST_ZERO(.to = small, .to_offset = offset, .size = size)),
            TRY_ARGS(UST_IN(small, .offset = offset, .size = size)),
            TRY(UST_STEPS(UST_ZERO(.to = UST_SCRATCH, .to_offset = offset, .size = size)),
                .scratch_size = 8)};
        for (size_t k = 0; k < LENGTH(refusals); k++)
            expect_status(refusals[k], UST_E_OUT_OF_RANGE);
    }
    expect_refusal(TRY_ARGS(UST_IN(UST_SCRATCH)), UST_E_OUT_OF_RANGE, "scratch_size");
    ust_status beyond = TRY_STEP(UST_ZERO(.to = small, .size = 9));
    cr_expect_null(strstr(ust_explain(beyond), "scratch"), "the words are the earlier refusal's");
    expect_refusal(TRY_STEP(UST_COPY(.to = large, .to_offset = 7, .from = large, .size = 8)),
                   UST_E_INVALID, "overlap");
    RUN(UST_COPY(.to = large, .to_offset = 8, .from = large, .size = 8));
    expect_unharmed();
}

struct handles {
    ust_stream stream;
    ust_module module;
    ust_kernel kernel;
    ust_buffer buffer;
};

static struct handles make_handles(void) {
    struct handles made;
    struct image image = kernels_for(info().backend);
    assert_ok(ust_stream_create(device, &made.stream));
    assert_ok(ust_module_load(device, image.bytes, image.size, UST_NOWHERE, &made.module));
    assert_ok(ust_kernel_find(device, made.module, "nothing", UST_NOWHERE, &made.kernel));
    made.buffer = make_buffer(UST_MEMORY_HOST, 4);
    return made;
}

static void expect_all_refused(struct handles bad, ust_status status) {
    void *data = NULL;
    ust_kernel kernel;
    expect_status(ust_submit(device, bad.stream, UST_JOB(.step_count = 0), NEVER), status);
    expect_status(ust_stream_free(device, bad.stream), status);
    expect_status(ust_kernel_find(device, bad.module, "play", NEVER, &kernel), status);
    expect_status(ust_module_free(device, bad.module), status);
    expect_status(TRY_STEP(UST_LAUNCH(.kernel = bad.kernel, ONE_THREAD)), status);
    expect_status(TRY_STEP(UST_ZERO(.to = bad.buffer, .size = 1)), status);
    expect_status(TRY_ARGS(UST_IN(bad.buffer)), status);
    expect_status(ust_buffer_data(device, bad.buffer, &data), status);
    expect_status(ust_buffer_restore(device, bad.buffer), status);
    expect_status(ust_buffer_free(device, bad.buffer), status);
}

CALM_TEST(null_foreign_and_freed_handles_are_refused) {
    open_bare(UST_DEVICE(.backend = UST_BACKEND_HOST));
    struct handles foreign = make_handles();
    OPEN();
    expect_all_refused(foreign, UST_E_FOREIGN);
    expect_all_refused((struct handles){0}, UST_E_NULL_HANDLE);
    expect_refusal(ust_submit(device, (ust_stream){0}, UST_JOB(.step_count = 0), NEVER),
                   UST_E_NULL_HANDLE, "stream");
    expect_refusal(TRY_STEP(UST_LAUNCH(ONE_THREAD)), UST_E_NULL_HANDLE, "kernel");
    expect_refusal(TRY_STEP(UST_ZERO(.size = 1)), UST_E_NULL_HANDLE, "buffer");
    expect_refusal(ust_module_free(device, (ust_module){0}), UST_E_NULL_HANDLE, "module");

    struct handles freed = make_handles();
    assert_ok(ust_stream_free(device, freed.stream));
    assert_ok(ust_module_free(device, freed.module));
    assert_ok(ust_buffer_free(device, freed.buffer));
    expect_all_refused(freed, UST_E_FREED);
    expect_unharmed();
    struct handles heirs = make_handles();
    expect_all_refused(freed, UST_E_FREED);
    expect_refusal(ust_buffer_free(device, (ust_buffer){heirs.module.device, heirs.module.id}),
                   UST_E_INVALID, "another kind");
    RUN(UST_LAUNCH(.kernel = heirs.kernel, ONE_THREAD), UST_ZERO(.to = heirs.buffer, .size = 4));
}

CALM_TEST(a_job_may_not_claim_what_its_accesses_contradict) {
    OPEN();
    ust_buffer sealed = make_word(UST_MEMORY_SEALED, 1);
    ust_buffer a = make_buffer(UST_MEMORY_DEVICE, 8);
    ust_buffer b = make_buffer(UST_MEMORY_HOST, 8);
    ust_step launch = UST_LAUNCH(.kernel = find_kernel("nothing"), ONE_THREAD);
    expect_status(submit_cue(CUE(.to = sealed), NEVER), UST_E_SEALED);
    expect_status(TRY_STEP(UST_ZERO(.to = sealed, .size = 4), launch), UST_E_SEALED);

    ust_step there = UST_COPY(.to = a, .from = b, .size = 4);
    ust_step back = UST_COPY(.to = b, .from = a, .size = 4);
    expect_status(submit_cue(CUE(.from = a, .to = a, .idempotent = true), NEVER),
                  UST_E_NOT_IDEMPOTENT);
    expect_status(TRY(UST_STEPS(there, back), .idempotent = true), UST_E_NOT_IDEMPOTENT);
    assert_done(PLAY(.from = a, .to = a, .word = 1, .idempotent = true));
    assert_done(submit(
        0, UST_JOB(UST_STEPS(UST_ZERO(.to = b, .size = 8), there, back), .idempotent = true)));

    expect_refusal(submit_cue(CUE(.to = b, .warm_up = true), NEVER), UST_E_INVALID, "warm-up");
    expect_refusal(submit_cue(CUE(.from = a, .warm_up = true), NEVER), UST_E_INVALID, "warm-up");
    expect_unharmed();
}

HOST_TEST(a_malformed_job_is_refused_with_the_cause) {
    OPEN();
    struct bulk bulk = {{0}};
    ust_step step = UST_LAUNCH(.kernel = play_kernel, ONE_THREAD);
    expect_refusal(ust_submit(device, streams[0], NULL, NEVER), UST_E_INVALID, "NULL");
    expect_refusal(ust_submit(device, streams[0], &(ust_job){0}, NEVER), UST_E_INVALID,
                   "struct_size");
    expect_refusal(TRY(.step_count = 1), UST_E_INVALID, "steps");
    expect_refusal(TRY(.deadline = -5), UST_E_INVALID, "deadline");
    expect_refusal(TRY(.steps = &step, .step_count = UST_MAX_STEPS + 1), UST_E_LIMIT,
                   "UST_MAX_STEPS");
    expect_refusal(TRY_STEP({.kind = UST_STEP_ZERO}), UST_E_INVALID, "struct_size");
    expect_refusal(TRY_STEP(UST_INIT(ust_step, .kind = 3)), UST_E_INVALID, "kind");
    expect_refusal(TRY_STEP(UST_LAUNCH(.kernel = play_kernel, .grid = {.x = 1})), UST_E_BAD_SHAPE,
                   "block.x");
    expect_refusal(TRY_STEP(UST_LAUNCH(.kernel = play_kernel, .block = {.x = 1})), UST_E_BAD_SHAPE,
                   "grid.x");
    step.arg_count = 1;
    expect_refusal(TRY_STEP(step), UST_E_INVALID, "args");
    step.arg_count = UST_MAX_ARGS + 1;
    expect_refusal(TRY_STEP(step), UST_E_LIMIT, "UST_MAX_ARGS");
    expect_refusal(TRY_ARGS(UST_INIT(ust_arg, .size = 4)), UST_E_INVALID, "argument");
    expect_refusal(TRY_ARGS(UST_INIT(ust_arg, .access = 4)), UST_E_INVALID, "argument");
    ust_arg large = UST_VALUE(bulk);
    expect_refusal(TRY_ARGS(large, large, large, large, large, large, large, large, large),
                   UST_E_LIMIT, "UST_MAX_LAUNCH_BYTES");
    expect_unharmed();
}

HOST_TEST(bad_arguments_to_the_other_calls_are_refused_with_the_cause) {
    OPEN();
    char name[UST_MAX_KERNEL_NAME + 2] = "";
    memset(name, 'k', sizeof name - 1);
    struct handles out;
    void *data = NULL;
    expect_refusal(ust_module_load(device, name, 0, NEVER, &out.module), UST_E_INVALID, "empty");
    expect_refusal(ust_module_load(device, NULL, 1, NEVER, &out.module), UST_E_INVALID, "empty");
    expect_refusal(ust_module_load(device, name, 1, NEVER, NULL), UST_E_INVALID, "NULL");
    expect_refusal(ust_module_load(device, name, UST_MAX_MODULE + 1, NEVER, &out.module),
                   UST_E_LIMIT, "UST_MAX_MODULE");
    expect_refusal(ust_kernel_find(device, module, "", NEVER, &out.kernel), UST_E_INVALID, "name");
    expect_refusal(ust_kernel_find(device, module, name, NEVER, &out.kernel), UST_E_LIMIT,
                   "UST_MAX_KERNEL_NAME");
    assert_ok(ust_kernel_find(device, module, name + 1, fresh_address(), &out.kernel));
    assert_result(latest_tag(), UST_FAILED, UST_E_NOT_FOUND);
    expect_refusal(ust_buffer_alloc(device, 4, 1, NEVER, &out.buffer), UST_E_INVALID, "memory");
    expect_refusal(ust_buffer_alloc(device, 0, 1, NEVER, NULL), UST_E_INVALID, "NULL");
    expect_refusal(ust_buffer_data(device, make_buffer(UST_MEMORY_DEVICE, 1), &data), UST_E_INVALID,
                   "host buffer");
    expect_refusal(ust_stream_create(device, NULL), UST_E_INVALID, "NULL");
    expect_refusal(ust_stream_create(NULL, &out.stream), UST_E_INVALID, "device");
    expect_refusal(ust_device_query(device, &(ust_device_info){0}), UST_E_INVALID, "struct_size");
    expect_refusal(ust_job_cancel(device, NEVER, 3), UST_E_INVALID, "mode");
    expect_status(ust_device_subscribe(device, UST_NOWHERE), UST_E_NULL_HANDLE);
    expect_status(ust_device_unsubscribe(device, NEVER), UST_E_NOT_FOUND);

    ust_actor dead = PUPPET();
    assert_ok(ust_kill(sys, dead));
    assert_ok(ust_join(sys, dead, PATIENCE, NULL));
    expect_status(submit_cue(CUE(), UST_TO(dead, 0)), UST_E_DEAD);
    expect_unharmed();
}

CALM_TEST(a_device_has_a_stated_number_of_streams) {
    OPEN();
    for (size_t i = STREAMS; i < UST_MAX_STREAMS; i++) {
        assert_ok(ust_stream_create(device, &streams[0]));
        assert_done(PLAY());
    }
    expect_refusal(ust_stream_create(device, &streams[1]), UST_E_LIMIT, "UST_MAX_STREAMS");
    assert_ok(ust_stream_free(device, streams[0]));
    assert_ok(ust_stream_create(device, &streams[0]));
    expect_unharmed();
}
