/* The records are one host buffer. Jobs declare that they only read it, so it orders nothing. */
#include "gpu/rig/cue.h"

static ust_buffer board;
static volatile struct record *records;

void records_open(void) {
    board = make_buffer(UST_MEMORY_HOST, TAGS * sizeof(struct record));
    records = memset(data_of(board), 0, TAGS * sizeof(struct record));
}

void records_close(void) {
    for (size_t tag = 0; records && tag < TAGS; tag++)
        if (records[tag].gave_up)
            cr_expect_fail("job %zu was neither released nor killed", tag);
    records = NULL;
}

volatile struct record *record_of(uint64_t tag) {
    return &records[tag];
}

void release(uint64_t tag) {
    records[tag].released = 1;
}

ust_arg pointer_to(ust_buffer buffer, size_t offset, ust_access access) {
    static const uint64_t null;
    if (!buffer.device)
        return (ust_arg)UST_VALUE(null);
    return (ust_arg)UST_INIT(ust_arg, .access = access, .buffer = buffer, .offset = offset,
                             .size = sizeof(uint32_t));
}

ust_step cue_step(const struct cue *cue, uint64_t tag, struct cue_room *room) {
    size_t offset = cue->word * sizeof(uint32_t);
    room->part = (struct part){cue->lasts, cue->hold, cue->deed, cue->digit};
    room->args[0] = (ust_arg)UST_IN(board, .offset = tag * sizeof(struct record));
    room->args[1] = (ust_arg)UST_VALUE(room->part);
    room->args[2] = pointer_to(cue->from, 0, UST_READ);
    room->args[3] = cue->staged ? pointer_to(UST_SCRATCH, 0, UST_WRITE)
                                : pointer_to(cue->to, offset, cue->lies ? UST_READ : UST_WRITE);
    return (ust_step)UST_LAUNCH(.kernel = play_kernel, ONE_THREAD, .args = room->args,
                                .arg_count = LENGTH(room->args));
}

ust_status submit_cue(const struct cue *cue, ust_address address) {
    struct cue_room room;
    size_t offset = cue->word * sizeof(uint32_t);
    ust_step steps[] = {cue_step(cue, address.tag, &room),
                        UST_COPY(.to = cue->to, .to_offset = offset, .from = UST_SCRATCH,
                                 .size = sizeof(uint32_t))};
    return ust_submit(
        device, streams[cue->stream],
        UST_JOB(.steps = steps, .step_count = cue->staged ? 2 : 1,
                .scratch_size = cue->staged ? sizeof(uint32_t) : 0, .idempotent = cue->idempotent,
                .warm_up = cue->warm_up, .alone = cue->alone, .coalesce = cue->coalesce,
                .deadline = cue->deadline, .timed = cue->timed, .max_attempts = cue->max_attempts),
        address);
}

uint64_t play(const struct cue *cue) {
    assert_ok(submit_cue(cue, fresh_address()));
    return latest_tag();
}

uint64_t play_held(const struct cue *cue) {
    struct cue held = *cue;
    held.hold = cue->hold ? cue->hold : 1;
    uint64_t tag = play(&held);
    wait_until(begun(tag));
    return tag;
}

void expect_unharmed(void) {
    uint64_t tag = PLAY(.deed = BEHAVE);
    expect_number(assert_done(tag)->generation, 1);
    expect_number(ended(tag), 1);
    expect_number(info().faults, 0);
}
