/* Contained faults, as the services and the watchers see them. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <understudy/batcher.h>
#include <understudy/snapshot.h>
#include <understudy/trace.h>

#include "gpu/rig/belt.h"
#include "gpu/rig/crew.h"
#include "gpu/rig/offence.h"

static size_t occurrences(const char *text, const char *words) {
    size_t count = 0;
    for (; (text = strstr(text, words)); text++)
        count++;
    return count;
}

DEVICE_TEST(guarded_faults_are_counted_in_snapshots_metrics_and_the_trace) {
    enum { FAULTS = 3 };
    OPEN_GUARDED(.standbys = UST_NONE, .name = "card");
    assert_ok(ust_trace_start(sys, NULL));
    for (int i = 0; i < FAULTS; i++)
        assert_contained(OFFEND(.verb = DO_TRAP), UST_FAULT_TRAP);
    assert_done(OFFEND(.verb = DO_ASSERT));

    ust_snapshot *snapshot = NULL;
    const char *text = NULL;
    assert_ok(ust_snapshot_take(sys, &snapshot));
    expect_number(ust_snapshot_device(snapshot, 0, NULL)->contained, FAULTS);
    assert_ok(ust_snapshot_format(snapshot, UST_FORMAT_JSON, &text, NULL));
    expect_words(text, "\"contained\":3");
    assert_ok(ust_snapshot_format(snapshot, UST_FORMAT_PROMETHEUS, &text, NULL));
    const char *series = strstr(text, "contained_total{");
    cr_assert(series, "%s", text);
    expect_number(strtoul(strstr(series, "} ") + 2, NULL, 10), FAULTS);
    ust_snapshot_free(snapshot);

    static char trace[1 << 20];
    int fd = memfd_create("trace", MFD_CLOEXEC);
    assert_ok(ust_trace_stop(sys, fd));
    cr_assert_gt(pread(fd, trace, sizeof trace - 1, 0), 0);
    close(fd);
    expect_number(occurrences(trace, "contained"), FAULTS);
}

static uint64_t offer_offence(const struct offence *offence) {
    struct step_room room;
    assert_ok(ust_device_pool_submit(
        pool,
        UST_JOB(UST_STEPS(offence_step(offence, 0, &room)), NOTE_IN_SCRATCH, .idempotent = true),
        fresh_address()));
    return latest_tag();
}

static void open_guarded_pool(void) {
    open_pool(2, UST_DEVICE_POOL(.ordinals = (uint32_t[2]){0}, .placement = UST_ROUND_ROBIN,
                                 .device = UST_DEVICE(.guard = UST_GUARD_ALWAYS)));
    struct image image = offences_image();
    assert_ok(ust_device_pool_module_load(pool, image.bytes, image.size, UST_NOWHERE, &module));
    assert_ok(ust_device_pool_kernel_find(pool, module, "offend", fresh_address(), &offender));
    assert_done(latest_tag());
}

DEVICE_TEST(a_pool_says_which_of_its_kernels_are_guarded) {
    open_guarded_pool();
    ust_kernel_info known = {.struct_size = sizeof known};
    assert_ok(ust_device_pool_kernel_query(pool, offender, &known));
    cr_expect(known.guarded);
    ust_kernel missing;
    assert_ok(ust_device_pool_kernel_find(pool, module, "missing", fresh_address(), &missing));
    ust_status refusal = await(latest_tag())->status;
    cr_assert(refusal);
    expect_status(ust_device_pool_kernel_query(pool, missing, &known), refusal);
    assert_ok(ust_device_pool_module_free(pool, module));
    expect_status(ust_device_pool_kernel_query(pool, offender, &known), UST_E_FREED);
}

DEVICE_TEST(a_pool_takes_the_guarded_faults_of_jobs_that_have_no_address) {
    enum { FAULTS = 50 };
    open_guarded_pool();
    for (int i = 0; i < FAULTS; i++)
        assert_ok(ust_device_pool_submit(
            pool, UST_JOB(UST_STEPS(STEP(0, .verb = DO_ASSERT, .value = 13)), NOTE_IN_SCRATCH),
            UST_NOWHERE));
    assert_ok(ust_device_pool_after_all(pool, fresh_address()));
    assert_done(latest_tag());
    expect_number(info_of(0).contained + info_of(1).contained, FAULTS);
}

DEVICE_TEST(a_pool_passes_on_a_guarded_fault_and_tries_no_other_member) {
    open_guarded_pool();
    ust_buffer word = pool_word(UST_MEMORY_HOST, 0);
    ust_buffer table = pool_buffer(UST_MEMORY_HOST, sizeof(uint64_t));
    for (uint32_t i = 1; i <= 2; i++) {
        const struct result *result = assert_contained(
            offer_offence(OFFENCE(.offset = 4, .target = UST_OUT(word))), UST_FAULT_BOUNDS);
        expect_words(result->fault.file, "offences.c");
        expect_number(result->fault.offset, 4);
    }
    for (uint32_t i = 1; i <= 2; i++) {
        assert_ok(ust_device_pool_submit(
            pool,
            UST_JOB(UST_STEPS(STEP(0, .verb = DO_PUBLISH, .target = UST_IN(word),
                                   .other = UST_OUT(table)),
                              STEP(0, .verb = DO_FOLLOW, .value = i, .other = UST_IN(table),
                                   .further = UST_OUT(word))),
                    NOTE_IN_SCRATCH),
            fresh_address()));
        assert_done(latest_tag());
        expect_number(*words_of(word), i);
    }
    for (uint32_t i = 0; i < 2; i++) {
        expect_number(info_of(i).contained, 1);
        expect_number(info_of(i).generation, 1);
    }
}

enum { BATCH = 8, BATCH_SLOTS = 2 };
static ust_buffer answers[BATCH_SLOTS], results[BATCH_SLOTS];
static ust_buffer common; /* to all batches */
enum use { UNUSED, AS_WORKSPACE, AS_STATE };

/* Each request is an offset, which must be 0, and the value for its answer. */
static ust_status submit_batch(void *context, const ust_batch *batch) {
    enum use use = *(const enum use *)context;
    ust_step steps[BATCH + 3];
    struct step_room rooms[BATCH + 2];
    for (uint32_t i = 0; i < batch->count; i++) {
        const int32_t *request = batch->requests[i]->data;
        steps[i] =
            offence_step(OFFENCE(.offset = request[0], .value = request[1],
                                 .target = UST_OUT(results[batch->slot],
                                                   .offset = i * sizeof(uint32_t), .size = 4)),
                         0, &rooms[i]);
    }
    steps[batch->count] =
        (ust_step)UST_COPY(.to = answers[batch->slot], .from = results[batch->slot],
                           .size = batch->count * sizeof(uint32_t));
    size_t count = batch->count + 1;
    if (use == AS_WORKSPACE) {
        steps[count++] = offence_step(OFFENCE(.target = UST_OUT(common)), 0, &rooms[BATCH]);
        steps[count++] =
            offence_step(OFFENCE(.verb = DO_LOAD, .target = UST_IN(common)), 0, &rooms[BATCH + 1]);
    } else if (use == AS_STATE) {
        steps[count++] =
            offence_step(OFFENCE(.verb = DO_ADD, .target = UST_INOUT(common)), 0, &rooms[BATCH]);
    }
    const ust_job *job = UST_JOB(.steps = steps, .step_count = count, NOTE_IN_SCRATCH,
                                 .idempotent = use != AS_STATE);
    ust_status status = ust_submit(device, streams[batch->slot], job, batch->address);
    if (status == UST_E_SUSPECT && use == AS_STATE &&
        !(status = ust_buffer_restore(device, common)))
        status = ust_submit(device, streams[batch->slot], job, batch->address);
    return status;
}

static ust_status answer(void *context, const ust_batch *batch, uint32_t index, const void **data,
                         size_t *size) {
    (void)context;
    *data = (uint32_t *)data_of(answers[batch->slot]) + index;
    *size = sizeof(uint32_t);
    return UST_OK;
}

static void serve_with_one_poison(enum use use) {
    enum { REQUESTS = 3 * BATCH, POISON = BATCH + 3 };
    OPEN_GUARDED(.standbys = UST_NONE);
    for (size_t i = 0; i < BATCH_SLOTS; i++) {
        answers[i] = make_buffer(UST_MEMORY_HOST, BATCH * sizeof(uint32_t));
        results[i] = make_buffer(UST_MEMORY_DEVICE, BATCH * sizeof(uint32_t));
    }
    common = make_word(UST_MEMORY_DEVICE, 0);
    ust_actor batcher;
    assert_ok(ust_batcher_spawn(sys,
                                UST_BATCHER(.submit = submit_batch, .answer = answer,
                                            .context = &use, .max_size = BATCH,
                                            .slots = BATCH_SLOTS, .max_wait = UST_FOREVER),
                                &batcher));
    for (int32_t i = 0; i < REQUESTS; i++) {
        const int32_t request[] = {i == POISON ? 4 : 0, i};
        assert_ok(ust_inbox_ask(inbox, batcher, 0, request, sizeof request, UST_FOREVER, i, NULL));
    }
    for (int i = 0; i < REQUESTS; i++) {
        const ust_message *reply = next_message();
        assert_status(reply->status, reply->tag == POISON ? UST_E_FAULT : UST_OK);
        if (!reply->status)
            expect_number(*(const uint32_t *)reply->data, reply->tag);
    }
}

DEVICE_TEST(a_batcher_finds_the_poison_request_of_a_guarded_batch_at_no_cost_to_the_context) {
    serve_with_one_poison(UNUSED);
    expect_only_contained(2); /* in its batch, and alone */
}

DEVICE_TEST(a_guarded_batchs_fault_does_not_spoil_the_workspace_for_later_batches) {
    serve_with_one_poison(AS_WORKSPACE);
    expect_only_contained(2);
}

DEVICE_TEST(batches_behind_a_guarded_fault_run_again_once_submit_has_restored_their_state) {
    serve_with_one_poison(AS_STATE);
    expect_number(info().generation, 1);
}

enum { BAD_CHUNK = 6 };
static ust_kernel invert;

static ust_status compute(void *context, ust_chunk *chunk) {
    (void)context;
    return ust_chunk_submit(
        chunk,
        UST_JOB(
            UST_STEPS(UST_LAUNCH(.kernel = invert, .grid = {1}, .block = {64},
                                 UST_ARGS(UST_IN(chunk->device_input),
                                          UST_OUT(chunk->device_result), UST_VALUE(chunk->size))),
                      STEP(0, .verb = DO_ASSERT, .value = chunk->index == BAD_CHUNK ? 13 : 0)),
            NOTE_IN_SCRATCH));
}

DEVICE_TEST(a_pipeline_ends_at_the_chunk_of_a_guarded_fault_and_repeats_none) {
    OPEN_GUARDED(.standbys = UST_NONE);
    belt_open();
    invert = find_kernel("invert");
    belt_reset(12 * (size_t)CHUNK);
    START(.compute = compute);
    const ust_pipeline_report *report = expect_end(UST_E_FAULT, UST_FAILED, BAD_CHUNK);
    expect_words(report->detail, "act.value != 13");
    expect_number(report->repeats, 0);
    belt_reset(BAD_CHUNK * (size_t)CHUNK);
    START(.compute = compute);
    expect_whole(BAD_CHUNK);
    expect_only_contained(1);
}
