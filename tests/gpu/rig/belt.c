/* The callbacks of the tests' pipeline. */
#include "gpu/rig/belt.h"

#include "base/compiler.h"

enum { RUN_TAG = 77 };

struct belt belt;

static ust_kernel invert;
static ust_buffer board;

static uint8_t byte_at(uint64_t offset) {
    return (uint8_t)((offset * 0x9e3779b97f4a7c15U) >> 56);
}

static void chatter(const ust_chunk *chunk) {
    if (!belt.chatters)
        return;
    ust_actor self = ust_self(sys);
    expect_ok(ust_send(sys, self, 1, NULL, 0));
    expect_ok(ust_ask(sys, self, 1, NULL, 0, 0, chunk->index, NULL));
    expect_ok(ust_submit(device, streams[0], UST_JOB(), UST_TO(self, chunk->index)));
}

static ust_status source(void *context, ust_chunk *chunk) {
    struct station *station = &belt.at[chunk->index];
    belt.in_callbacks++;
    cr_expect_eq(context, &belt);
    expect_number(chunk->index, belt.source_calls++);
    expect_number(chunk->offset, MIN(chunk->index * belt.piece, belt.bytes));
    chatter(chunk);
    block_until(!station->source_waits || belt.interrupts);
    chunk->size = MIN(belt.piece, belt.bytes - chunk->offset);
    for (size_t i = 0; i < MIN(chunk->size, CHUNK); i++)
        ((uint8_t *)chunk->input)[i] = byte_at(chunk->offset + i);
    belt.in_callbacks--;
    return station->source_says;
}

/* In place and then copied, so a chunk that ran again without a new upload would come out wrong. */
static ust_status compute(void *context, ust_chunk *chunk) {
    (void)context;
    const struct station *station = &belt.at[chunk->index];
    const uint64_t null = 0;
    ust_arg table = belt.table.device ? (ust_arg)UST_IN(belt.table) : (ust_arg)UST_VALUE(null);
    chatter(chunk);
    if (station->compute_says)
        return station->compute_says;
    chunk->result_size = belt.halves ? chunk->size / 2 : chunk->result_size;
    return ust_chunk_submit(
        chunk,
        UST_JOB(
            UST_STEPS(
                UST_LAUNCH(.kernel = invert, .grid = {.x = 1}, .block = {.x = 64},
                           UST_ARGS(UST_IN(chunk->device_input), UST_OUT(chunk->device_input),
                                    UST_VALUE(chunk->size))),
                UST_LAUNCH(.kernel = play_kernel, ONE_THREAD,
                           UST_ARGS(UST_IN(board, .offset = chunk->index * sizeof(struct record)),
                                    UST_VALUE(station->part), table, UST_VALUE(null))),
                UST_COPY(.to = chunk->device_result, .from = chunk->device_input,
                         .size = MIN(chunk->size, chunk->result_size))),
            .idempotent = true, .deadline = station->deadline));
}

static ust_status sink(void *context, const ust_chunk *chunk) {
    (void)context;
    struct station *station = &belt.at[chunk->index];
    const uint8_t *input = chunk->input, *result = chunk->result;
    belt.in_callbacks++;
    expect_number(chunk->index, belt.sink_calls++);
    chatter(chunk);
    block_until(!station->sink_waits);
    expect_number(chunk->offset, chunk->index * belt.piece);
    expect_number(chunk->size, MIN(belt.piece, belt.bytes - chunk->offset));
    expect_number(chunk->result_size, belt.halves ? chunk->size / 2 : chunk->size);
    size_t wrong = 0;
    for (size_t i = 0; i < chunk->result_size; i++)
        wrong += input[i] != byte_at(chunk->offset + i) || (result[i] ^ input[i]) != UINT8_MAX;
    expect_number(wrong, 0);
    belt.sunk += !station->sink_says;
    belt.in_callbacks--;
    return station->sink_says;
}

static void interrupt(void *context) {
    (void)context;
    belt.interrupts++;
}

void belt_open(void) {
    invert = find_kernel("invert");
    board = make_buffer(UST_MEMORY_HOST, MOST_CHUNKS * sizeof(struct record));
}

void belt_reset(size_t bytes) {
    memset(&belt, 0, sizeof belt);
    belt.bytes = bytes;
    belt.piece = CHUNK;
    belt.records = memset(data_of(board), 0, MOST_CHUNKS * sizeof(struct record));
}

ust_status belt_spawn(const ust_pipeline_options *options) {
    ust_pipeline_options completed = *options;
    completed.source = source;
    completed.compute = options->compute ? options->compute : compute;
    completed.sink = sink;
    completed.interrupt = interrupt;
    completed.context = &belt;
    completed.chunk_size = options->chunk_size ? options->chunk_size : CHUNK;
    completed.slots = options->slots ? options->slots : SLOTS;
    return ust_pipeline_spawn(sys, device, &completed, &belt.actor);
}

void belt_start(const ust_pipeline_options *options) {
    assert_ok(belt_spawn(options));
    assert_ok(ust_inbox_ask(inbox, belt.actor, UST_ASK_PIPELINE_RUN,
                            &(size_t){sizeof(ust_pipeline_report)}, sizeof(size_t), UST_FOREVER,
                            RUN_TAG, NULL));
}

const ust_pipeline_report *check_end(struct site site, ust_status status, ust_outcome outcome,
                                     uint64_t chunks) {
    static ust_pipeline_report report;
    const ust_message *reply = next_message();
    cr_assert(reply->type == UST_MSG_REPLY && reply->tag == RUN_TAG);
    cr_assert_eq(reply->size, sizeof report);
    memcpy(&report, reply->data, sizeof report);
    if (!check_status(site, reply->status, status, ""))
        cr_expect_fail("the report says: %s", report.detail);
    check_number(site, report.status, status);
    check_number(site, report.outcome, outcome);
    check_number(site, report.chunks, chunks);
    check_number(site, report.bytes, MIN(chunks * belt.piece, belt.bytes));
    check_number(site, belt.sunk, chunks);
    check_number(site, belt.in_callbacks, 0);
    check_number(site, belt.interrupts, status != UST_OK);
    check_number(site, report.detail[0] != '\0', status != UST_OK);
    return &report;
}
