/* What guards catch, and what the completion then says. */
#include <stdlib.h>
#include <unistd.h>

#include "gpu/rig/offence.h"

/* The target is a part of a buffer, whose other bytes are its neighbours. */
enum { WHOLE = 1024, START = 256, LIMIT = 100, PATTERN = 0xa5, FAR = 1 << 30 };

struct charge {
    enum verb verb;
    int32_t offset;
    ust_access access;
    ust_fault_kind kind;
    uint32_t size, value;
};

static const struct charge accesses[] = {
    {DO_STORE, LIMIT, UST_WRITE, UST_FAULT_BOUNDS, 4, 1},
    {DO_STORE, -4, UST_WRITE, UST_FAULT_BOUNDS, 4, 1},
    {DO_LOAD, LIMIT, UST_READ, UST_FAULT_BOUNDS, 4, 1},
    {DO_ATOMIC, LIMIT + 8, UST_READ_WRITE, UST_FAULT_BOUNDS, 4, 1},
    {DO_STORE_WIDE, LIMIT - 4, UST_WRITE, UST_FAULT_BOUNDS, 16, 1},
    {DO_STORE, 2, UST_WRITE, UST_FAULT_MISALIGNED, 4, 1},
    {DO_LOAD, 1, UST_READ, UST_FAULT_MISALIGNED, 4, 1},
    {DO_ATOMIC, 6, UST_READ_WRITE, UST_FAULT_MISALIGNED, 4, 1},
    {DO_STORE_WIDE, 8, UST_WRITE, UST_FAULT_MISALIGNED, 16, 1},
    {DO_STORE, 8, UST_READ, UST_FAULT_READ_ONLY, 4, 1},
    {DO_ADD, 12, UST_READ, UST_FAULT_READ_ONLY, 4, 1},
    {DO_ATOMIC, 0, UST_READ, UST_FAULT_READ_ONLY, 4, 1}};

static const struct charge host_accesses[] = {
    {DO_FILL, 1, UST_WRITE, UST_FAULT_BOUNDS, LIMIT, LIMIT},
    {DO_FILL, 0, UST_READ, UST_FAULT_READ_ONLY, 3, 3},
    {DO_COPY, LIMIT - 7, UST_WRITE, UST_FAULT_BOUNDS, 8, 8},
    {DO_MOVE_OUT, -1, UST_READ, UST_FAULT_BOUNDS, 8, 8}};

static ust_buffer whole, mirror, spare;
static uint64_t caught;

static void prepare(void) {
    whole = make_buffer(UST_MEMORY_DEVICE, WHOLE);
    mirror = make_buffer(UST_MEMORY_HOST, WHOLE);
    spare = make_buffer(UST_MEMORY_HOST, 64);
    memset(data_of(mirror), PATTERN, WHOLE);
    RUN(UST_COPY(.to = whole, .from = mirror, .size = WHOLE));
}

static size_t bytes_changed(void) {
    assert_ok(ust_buffer_restore(device, whole));
    RUN(UST_COPY(.to = mirror, .from = whole, .size = WHOLE));
    size_t changed = 0;
    for (size_t i = 0; i < WHOLE; i++)
        changed += ((const uint8_t *)data_of(mirror))[i] != PATTERN;
    return changed;
}

static ust_arg target(ust_access access) {
    return (ust_arg)UST_INIT(ust_arg, .access = access, .buffer = whole, .offset = START,
                             .size = LIMIT);
}

/* On a card, an atomic and a trap are calls into the toolkit's headers, whose lines they may have.
 */
static const ust_fault *expect_caught(const struct offence *offence, ust_fault_kind kind) {
    bool on_card = backend == UST_BACKEND_CUDA;
    assert_ok(ust_buffer_restore(device, whole));
    uint64_t tag = offend(offence);
    const struct result *result = assert_contained(tag, kind);
    const ust_fault *fault = &result->fault;
    caught++;
    expect_words(result->kernel, "offend");
    expect_words(result->detail, "offend");
    expect_number(note_of(tag)->begun, 1);
    expect_number(note_of(tag)->ended, 0);
    expect_number(result->failed_step, 1);
    expect_number(fault->block[0], on_card ? ACTING_BLOCK : 0);
    expect_number(fault->thread[0], on_card ? ACTING_THREAD : 0);
    expect_number(fault->block[1] | fault->block[2] | fault->thread[1] | fault->thread[2], 0);
    if (!on_card || (offence->verb != DO_ATOMIC && offence->verb != DO_TRAP)) {
        expect_words(fault->file, "offences.c");
        expect_words(result->detail, "offences.c");
        expect_number(fault->line, note_of(tag)->line);
    }
    return fault;
}
#define CAUGHT(kind, ...) expect_caught(OFFENCE(__VA_ARGS__), kind)

#define expect_access(fault_, argument_, offset_, size_, limit_) \
    do {                                                         \
        const ust_fault *got = (fault_);                         \
        expect_number(got->argument, argument_);                 \
        expect_number(got->offset, offset_);                     \
        expect_number(got->size, size_);                         \
        expect_number(got->limit, limit_);                       \
    } while (0)

static void press(const struct charge *charges, size_t count) {
    for (const struct charge *charge = charges; charge < charges + count; charge++)
        expect_access(CAUGHT(charge->kind, .verb = charge->verb, .offset = charge->offset,
                             .value = charge->value, .target = target(charge->access),
                             .other = UST_INOUT(spare)),
                      TARGET_ARGUMENT, charge->offset, charge->size, LIMIT);
}

static void commit_host_offences(void) {
    press(host_accesses, LENGTH(host_accesses));
    CAUGHT(UST_FAULT_TRAP, .verb = DO_ABORT);
    expect_words(CAUGHT(UST_FAULT_BOUNDS, .verb = DO_INDEX, .offset = -1)->text, "index -1 of");
    expect_access(CAUGHT(UST_FAULT_BOUNDS, .verb = DO_STORE_BLOCK, .value = 40, .offset = 40),
                  UST_NONE, 40, 1, 40);
    CAUGHT(UST_FAULT_BOUNDS, .verb = DO_STORE_FREED, .value = 40);
    CAUGHT(UST_FAULT_READ_ONLY, .verb = DO_STORE_CONSTANT);
    CAUGHT(UST_FAULT_READ_ONLY, .verb = DO_STORE_ARGUMENT);
}

static void commit_every_offence(void) {
    press(accesses, LENGTH(accesses));
    CAUGHT(UST_FAULT_BOUNDS, .offset = FAR, .target = target(UST_WRITE));
    expect_access(CAUGHT(UST_FAULT_BOUNDS, .offset = 8), UST_NONE, 8, 4, 0); /* through NULL */
    expect_access(CAUGHT(UST_FAULT_BOUNDS, .verb = DO_STORE_SHARED, .offset = SHARED_BYTES),
                  UST_NONE, SHARED_BYTES, 4, SHARED_BYTES);
    expect_access(CAUGHT(UST_FAULT_MISALIGNED, .verb = DO_STORE_SHARED, .offset = 2), UST_NONE, 2,
                  4, SHARED_BYTES);
    CAUGHT(UST_FAULT_BOUNDS, .verb = DO_STORE_SHARED, .offset = -4);
    CAUGHT(UST_FAULT_TRAP, .verb = DO_TRAP);
    expect_words(CAUGHT(UST_FAULT_ASSERT, .verb = DO_ASSERT, .value = 13)->text, "act.value != 13");
    expect_words(await(latest_tag())->detail, "act.value != 13");
    if (backend == UST_BACKEND_HOST)
        commit_host_offences();
    expect_number(bytes_changed(), 0);
    expect_only_contained(caught);
}

static void keep_just_within_bounds(void) {
    const struct offence lawful[] = {
        {.verb = DO_STORE, .value = 1, .target = target(UST_WRITE)},
        {.verb = DO_ADD, .value = 1, .offset = 4, .target = target(UST_READ_WRITE)},
        {.verb = DO_STORE_WIDE, .value = 1, .offset = 80, .target = target(UST_WRITE)},
        {.verb = DO_STORE, .value = 1, .offset = LIMIT - 4, .target = target(UST_WRITE)},
        {.verb = DO_STORE_SHARED, .offset = SHARED_BYTES - 4},
        {.verb = DO_ASSERT, .value = 12},
        {.verb = DO_ATOMIC, .value = 1, .offset = 8, .target = target(UST_READ_WRITE)},
        {.verb = DO_LOAD, .offset = LIMIT - 4, .target = target(UST_READ)}};
    for (size_t i = 0; i < LENGTH(lawful); i++) {
        const struct result *result = assert_done(offend(&lawful[i]));
        cr_expect(!result->fault.struct_size && result->blame == UST_BLAME_NONE);
        expect_number(note_of(latest_tag())->ended, 1);
    }
    expect_number(note_of(latest_tag())->loaded, 1);
    expect_number(bytes_changed(), 4 + 1 + 16 + 4 + 1);
}

CALM_TEST(guards_catch_each_kind_of_fault_before_it_happens_and_say_what_it_was) {
    OPEN_GUARDED();
    prepare();
    commit_every_offence();
    keep_just_within_bounds();
    expect_unharmed();
}

static void try_source_and_ptx(void) {
    OPEN_GUARDED(.standbys = UST_NONE);
    prepare();
    offender = kernel_of(compile_beside("offences.c", UST_GUARD_ALWAYS), "offend");
    commit_every_offence();
    if (backend == UST_BACKEND_CUDA) {
        offender = kernel_of(load_image(image_beside("offences.ptx"), UST_GUARD_ALWAYS), "offend");
        commit_every_offence();
    }
    keep_just_within_bounds();
}

DEVICE_TEST(guards_catch_the_same_in_source_and_in_ptx) {
    try_source_and_ptx();
}

HOST_TEST(guards_catch_the_same_with_clang_as_cc) {
    if (!use_clang_as_cc())
        cr_skip_test("there is no clang");
    try_source_and_ptx();
}

DEVICE_TEST(guards_let_a_loaded_pointer_reach_only_the_further_buffers_that_are_declared) {
    OPEN_GUARDED(.standbys = UST_NONE);
    prepare();
    ust_buffer table = make_buffer(UST_MEMORY_DEVICE, sizeof(uint64_t));
    assert_done(OFFEND(.verb = DO_PUBLISH, .target = target(UST_READ), .other = UST_OUT(table)));
#define FOLLOW .verb = DO_FOLLOW, .value = 1, .other = UST_IN(table)
    CAUGHT(UST_FAULT_BOUNDS, FOLLOW);
    expect_access(CAUGHT(UST_FAULT_READ_ONLY, FOLLOW, .further = target(UST_READ)), UST_NONE, 0, 4,
                  LIMIT);
    expect_access(CAUGHT(UST_FAULT_BOUNDS, FOLLOW, .offset = LIMIT, .further = target(UST_WRITE)),
                  UST_NONE, LIMIT, 4, LIMIT);
    expect_status(submit_offence(OFFENCE(.verb = DO_LOAD, .target = target(UST_READ)), NEVER),
                  UST_E_SUSPECT);
    expect_number(bytes_changed(), 0);

    uint64_t writer = OFFEND_HELD(.stream = 1, .value = 7, .target = target(UST_WRITE));
    uint64_t follower = OFFEND(FOLLOW, .further = target(UST_WRITE));
    assert_done(PLAY(.stream = 2));
    expect_number(note_of(follower)->begun, 0);
    note_of(writer)->released = 1;
    assert_done(OFFEND(.verb = DO_LOAD, .stream = 2, .target = target(UST_READ)));
    expect_number(note_of(latest_tag())->loaded, 1);

    ust_arg many[UST_MAX_FURTHER + 1];
    for (size_t i = 0; i < LENGTH(many); i++)
        many[i] = (ust_arg)UST_OUT(whole, .offset = START + 8 * (LENGTH(many) - i), .size = 4);
    for (int32_t offset = 16; offset <= 20; offset += 4) { /* in the lowest, and then in a gap */
        struct step_room room;
        ust_step step = offence_step(OFFENCE(FOLLOW, .offset = offset), 0, &room);
        step.further = many;
        step.further_count = LENGTH(many);
        expect_status(TRY(UST_STEPS(step), NOTE_IN_SCRATCH), UST_E_LIMIT);
        step.further_count = UST_MAX_FURTHER;
        expect_status(await(submit(0, UST_JOB(UST_STEPS(step), NOTE_IN_SCRATCH)))->status,
                      offset == 16 ? UST_OK : UST_E_FAULT);
    }
    expect_number(bytes_changed(), 8);
    expect_only_contained(caught + 1);
}
