/* Devices and the services on them, as a program of release 0.1.0 uses them. */
#include "gpu/rig/files.h"
#include "released/rig.h"

enum { WORDS = 8, BYTES = WORDS * sizeof(uint32_t) };

static ust_device *device;
static ust_stream stream;
static ust_kernel scale;
static ust_buffer input, output;
static uint32_t *inputs, *outputs;
static const uint32_t three = 3;

#define SCALE(kernel_, from, to)                                       \
    UST_LAUNCH(.kernel = (kernel_), .grid = {2}, .block = {WORDS / 2}, \
               UST_ARGS(UST_IN(from), UST_OUT(to), UST_VALUE(three)))

static ust_kernel find(const char *file, const char *name) {
    struct image image = image_beside(file);
    ust_module module;
    ust_kernel kernel;
    DONE(ust_module_load(device, image.bytes, image.size, HERE, &module));
    DONE(ust_kernel_find(device, module, name, HERE, &kernel));
    return kernel;
}

static void start(void) {
    rig_start();
    assert_ok(ust_device_open(sys, UST_DEVICE(.backend = UST_BACKEND_HOST), &device, NULL, 0));
    assert_ok(ust_stream_create(device, &stream));
    scale = find("kernels.so", "scale");
    DONE(ust_buffer_alloc(device, UST_MEMORY_HOST, BYTES, HERE, &input));
    DONE(ust_buffer_alloc(device, UST_MEMORY_HOST, BYTES, HERE, &output));
    assert_ok(ust_buffer_data(device, input, (void **)&inputs));
    assert_ok(ust_buffer_data(device, output, (void **)&outputs));
    for (uint32_t i = 0; i < WORDS; i++)
        inputs[i] = i;
}

TestSuite(devices, .init = start, .fini = rig_stop, .timeout = SUITE_TIMEOUT);

static void expect_tripled(const uint32_t *words) {
    for (uint32_t i = 0; i < WORDS; i++)
        cr_expect_eq(words[i], 3 * i);
}

Test(devices, a_fault_fails_its_job_and_sealed_data_serves_the_next) {
    ust_buffer sealed;
    ust_kernel trap = find("kernels.so", "trap");
    DONE(ust_buffer_alloc(device, UST_MEMORY_SEALED, BYTES, HERE, &sealed));
    DONE(ust_submit(device, stream,
                    UST_JOB(UST_STEPS(UST_COPY(.to = sealed, .from = input, .size = BYTES))),
                    HERE));
    assert_ok(ust_submit(device, stream,
                         UST_JOB(UST_STEPS(UST_LAUNCH(.kernel = trap, .grid = {1}, .block = {1}))),
                         HERE));
    const ust_completion *completion = next(UST_MSG_COMPLETION, UST_E_FAULT)->data;
    cr_expect(completion->outcome == UST_FAILED && !strcmp(completion->kernel, "trap"));
    DONE(ust_submit(device, stream,
                    UST_JOB(UST_STEPS(UST_ZERO(.to = UST_SCRATCH, .size = BYTES),
                                      SCALE(scale, sealed, UST_SCRATCH),
                                      UST_COPY(.to = output, .from = UST_SCRATCH, .size = BYTES)),
                            .scratch_size = BYTES, .idempotent = true, .deadline = PATIENCE),
                    HERE));
    expect_tripled(outputs);

    GUARDED(ust_device_info, info);
    assert_ok(ust_device_query(device, &info.is));
    cr_expect(info.is.generation == 2 && info.is.faults == 1 && info.is.cause == UST_E_FAULT);
    expect_guard(info);
    assert_ok(ust_device_subscribe(device, HERE));
    cr_expect_eq(((const ust_device_info *)next(UST_MSG_DEVICE, UST_OK)->data)->generation, 2);
}

Test(devices, a_source_is_compiled) {
    ust_module module;
    ust_kernel kernel;
    DONE(ust_module_compile(
        device,
        UST_SOURCE(.text = "#include <understudy/host_kernel.h>\n"
                           "UST_HOST_KERNEL(put, sizeof(int *)) { *UST_HOST_ARG(int *, 0) = N; }",
                   .options = (const char *[]){"-DN=42", NULL}),
        HERE, &module));
    DONE(ust_kernel_find(device, module, "put", HERE, &kernel));
    DONE(ust_submit(device, stream,
                    UST_JOB(UST_STEPS(UST_CALL(.kernel = kernel, UST_ARGS(UST_OUT(output))))),
                    HERE));
    cr_expect_eq(outputs[0], 42);
}

Test(devices, a_native_operation_gets_its_state_and_can_fail) {
    ust_kernel add_base = find("operations.so", "add_base");
    ust_kernel refuse = find("operations.so", "refuse");
    DONE(ust_submit(device, stream,
                    UST_JOB(UST_STEPS(
                        UST_CALL(.kernel = add_base, UST_ARGS(UST_OUT(output), UST_VALUE(three))))),
                    HERE));
    cr_expect_eq(outputs[0], 1003);
    assert_ok(ust_submit(device, stream, UST_JOB(UST_STEPS(UST_CALL(.kernel = refuse))), HERE));
    const ust_completion *completion = next(UST_MSG_COMPLETION, UST_E_OPERATION)->data;
    cr_expect(completion->driver_error == 17 && strstr(completion->detail, "not today"));
}

static ust_status submit_batch(void *context, const ust_batch *batch) {
    for (uint32_t i = 0; i < batch->count; i++)
        inputs[i] = *(const uint32_t *)batch->requests[i]->data;
    return ust_submit(device, stream,
                      UST_JOB(UST_STEPS(SCALE(scale, input, output)), .idempotent = true),
                      batch->address);
}

static ust_status answer(void *context, const ust_batch *batch, uint32_t index, const void **data,
                         size_t *size) {
    *data = &outputs[index];
    *size = sizeof *outputs;
    return UST_OK;
}

Test(devices, the_batcher_answers_each_request) {
    enum { REQUESTS = 3 * WORDS + 1 };
    ust_actor batcher;
    assert_ok(ust_batcher_spawn(
        sys, UST_BATCHER(.submit = submit_batch, .answer = answer, .max_size = WORDS, .slots = 1),
        &batcher));
    for (uint32_t i = 0; i < REQUESTS; i++)
        assert_ok(ust_inbox_ask(inbox, batcher, 0, &i, sizeof i, PATIENCE, i, NULL));
    for (uint32_t i = 0; i < REQUESTS; i++) {
        const ust_message *reply = next(UST_MSG_REPLY, UST_OK);
        cr_expect_eq(*(const uint32_t *)reply->data, 3 * reply->tag);
    }
}

Test(devices, a_buffer_pool_leases_and_counts_and_shows_in_a_snapshot) {
    ust_buffer_pool pool;
    GUARDED(ust_buffer_pool_lease, lease);
    GUARDED(ust_buffer_pool_info, info);
    DONE(ust_buffer_pool_create(device, UST_BUFFER_POOL(.count = 1, .size = BYTES), HERE, &pool));
    assert_ok(ust_buffer_pool_try(device, pool, inbox, &lease.is));
    DONE(
        ust_submit(device, stream, UST_JOB(UST_STEPS(SCALE(scale, input, lease.is.buffer))), HERE));
    assert_ok(ust_buffer_pool_acquire(device, pool, inbox, PATIENCE, 0, NULL));
    assert_ok(ust_buffer_pool_release(device, lease.is.buffer));
    expect_tripled(((const ust_buffer_pool_lease *)next(UST_MSG_REPLY, UST_OK)->data)->data);
    assert_ok(ust_buffer_pool_query(device, pool, false, &info.is));
    cr_expect(info.is.acquires == 2 && info.is.waits == 1 && info.is.starvation == 0.5);
    expect_guard(lease);
    expect_guard(info);

    ust_snapshot *snapshot;
    assert_ok(ust_snapshot_take(sys, &snapshot));
    cr_expect_eq(ust_snapshot_device(snapshot, 0, NULL)->backend, UST_BACKEND_HOST);
    cr_expect_eq(ust_snapshot_buffer_pool(snapshot, 0, 0, NULL)->acquires, 2);
    ust_snapshot_free(snapshot);
}

Test(devices, a_device_pool_runs_jobs_on_its_members) {
    struct image image = image_beside("kernels.so");
    ust_device_pool *pool;
    ust_module module;
    ust_kernel kernel;
    ust_buffer from, to;
    void *data;
    assert_ok(ust_device_pool_open(
        sys, 2,
        UST_DEVICE_POOL(.device = UST_DEVICE(.backend = UST_BACKEND_HOST, .standbys = UST_NONE),
                        .placement = UST_ROUND_ROBIN),
        &pool, NULL, 0));
    DONE(ust_device_pool_module_load(pool, image.bytes, image.size, HERE, &module));
    DONE(ust_device_pool_kernel_find(pool, module, "scale", HERE, &kernel));
    DONE(ust_device_pool_buffer_alloc(pool, UST_MEMORY_HOST, BYTES, HERE, &from));
    DONE(ust_device_pool_buffer_alloc(pool, UST_MEMORY_HOST, BYTES, HERE, &to));
    assert_ok(ust_device_pool_buffer_data(pool, from, &data));
    memcpy(data, inputs, BYTES);
    assert_ok(ust_device_pool_buffer_data(pool, to, &data));
    ust_actor ran_on[2];
    for (size_t i = 0; i < 2; i++) {
        memset(data, 0, BYTES);
        assert_ok(ust_device_pool_submit(pool, UST_JOB(UST_STEPS(SCALE(kernel, from, to))), HERE));
        ran_on[i] = next(UST_MSG_COMPLETION, UST_OK)->from;
        expect_tripled(data);
    }
    cr_expect(!ust_actor_equal(ran_on[0], ran_on[1]));
}

enum { CHUNKS = 20 };

static ust_status source(void *context, ust_chunk *chunk) {
    memcpy(chunk->input, inputs, BYTES);
    chunk->size = chunk->index < CHUNKS ? BYTES : 0;
    return UST_OK;
}

static ust_status compute(void *context, ust_chunk *chunk) {
    return ust_chunk_submit(
        chunk, UST_JOB(UST_STEPS(SCALE(scale, chunk->device_input, chunk->device_result))));
}

static ust_status sink(void *context, const ust_chunk *chunk) {
    expect_tripled(chunk->result);
    return UST_OK;
}

Test(devices, a_pipeline_delivers_every_chunk) {
    ust_actor pipeline;
    GUARDED(ust_pipeline_report, report);
    GUARDED(ust_overlap, overlap);
    assert_ok(ust_overlap_track(device, true));
    assert_ok(ust_pipeline_spawn(
        sys, device,
        UST_PIPELINE(.source = source, .compute = compute, .sink = sink, .chunk_size = BYTES),
        &pipeline));
    assert_ok(ust_pipeline_run(sys, pipeline, &report.is));
    assert_ok(ust_overlap_query(device, &overlap.is));
    cr_expect(report.is.chunks == CHUNKS && report.is.bytes == (uint64_t)CHUNKS * BYTES);
    cr_expect_gt(overlap.is.compute, 0);
    expect_guard(report);
    expect_guard(overlap);
}
