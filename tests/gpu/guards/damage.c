/* What a contained fault leaves alone, and what it leaves in doubt. */
#include "gpu/rig/offence.h"

#define AT(index) .offset = (index) * sizeof(uint32_t), .size = sizeof(uint32_t)

static void expect_innocent(uint64_t tag) {
    const struct result *result = await(tag);
    expect_status(result->status, UST_E_SUSPECT);
    expect_number(result->blame, UST_BLAME_INNOCENT);
    cr_expect_not(result->fault.struct_size);
}

static void spoil(ust_buffer buffer, size_t index) {
    assert_contained(OFFEND(.verb = DO_TRAP, .target = UST_OUT(buffer, AT(index))), UST_FAULT_TRAP);
}

/* `words` has an x for each word that is in doubt. */
static void expect_doubts(ust_buffer buffer, const char *words) {
    for (size_t i = 0; words[i]; i++)
        cr_expect_eq(
            submit_offence(OFFENCE(.verb = DO_LOAD, .target = UST_IN(buffer, AT(i))), UST_NOWHERE),
            words[i] == 'x' ? UST_E_SUSPECT : UST_OK, "word %zu of %s", i, words);
}

DEVICE_TEST(a_guarded_fault_harms_no_other_job_or_buffer_and_is_never_run_again) {
    OPEN_GUARDED();
    ust_buffer words[] = {make_word(UST_MEMORY_DEVICE, 1), make_word(UST_MEMORY_DURABLE, 2),
                          make_word(UST_MEMORY_SEALED, 3), make_word(UST_MEMORY_HOST, 4)};
    ust_buffer out = make_word(UST_MEMORY_DEVICE, 0), own = make_word(UST_MEMORY_DEVICE, 0);
    int32_t worker = info().worker_pid;
    uint64_t unguarded = HOLD(.stream = 1);
    uint64_t guarded = OFFEND_HELD(.stream = 2, .value = 5, .target = UST_OUT(own));
    for (size_t i = 0; i < LENGTH(words); i++) {
        uint64_t ahead = PLAY(.from = words[i]);
        uint64_t guilty = OFFEND(.value = 9, .target = UST_IN(words[i]), .idempotent = i % 2);
        uint64_t behind = PLAY(.from = words[i], .to = out, .digit = 7);
        assert_contained(guilty, UST_FAULT_READ_ONLY);
        expect_number(assert_done(ahead)->attempts, 1);
        expect_number(assert_done(behind)->attempts, 1);
        cr_expect(await(ahead)->place < await(guilty)->place &&
                  await(guilty)->place < await(behind)->place);
        expect_number(note_of(guilty)->begun, 1);
        expect_number(read_word(out), (i + 1) * 10 + 7);
    }
    cr_expect_not(has_completed(unguarded) || has_completed(guarded));
    release(unguarded);
    note_of(guarded)->released = 1;
    expect_number(assert_done(unguarded)->attempts, 1);
    expect_number(assert_done(guarded)->attempts, 1);
    expect_number(read_word(own), 5);
    expect_number(info().worker_pid, worker);
    expect_only_contained(LENGTH(words));
}

CALM_TEST(only_the_guilty_members_of_a_guarded_graph_fail) {
    enum { MEMBERS = 32 };
    OPEN_GUARDED();
    ust_buffer gate = make_word(UST_MEMORY_HOST, 0);
    ust_buffer out = make_buffer(UST_MEMORY_HOST, MEMBERS * sizeof(uint32_t));
    uint32_t *words = data_of(out);
    /* Each round patches the graph of the one before. */
    const uint32_t guilty[] = {1U | 1U << 13 | 1U << 14 | 1U << (MEMBERS - 1), 0, 1U << 5};
    for (size_t round = 0; round < LENGTH(guilty); round++) {
        memset(words, 0, MEMBERS * sizeof *words);
        uint64_t keeper = HOLD(.stream = 1, .to = gate);
        for (uint32_t i = 0; i < MEMBERS; i++)
            OFFEND(.value = i + 1, .offset = guilty[round] >> i & 1 ? -4 : 0,
                   .target = UST_OUT(out, AT(i)), .other = UST_IN(gate), .idempotent = i % 2,
                   .coalesce = UST_COALESCE_ALWAYS);
        release(keeper);
        await(latest_tag());
        for (uint32_t i = 0; i < MEMBERS; i++) {
            uint64_t tag = keeper + 1 + i;
            if (guilty[round] >> i & 1)
                expect_number(assert_contained(tag, UST_FAULT_BOUNDS)->fault.offset, -4);
            else
                assert_done(tag);
            expect_number(words[i], guilty[round] >> i & 1 ? 0 : i + 1);
            expect_number(note_of(tag)->begun, 1);
        }
        expect_number(info().jobs_coalesced, (round + 1) * MEMBERS);
    }
    expect_only_contained(5);
}

DEVICE_TEST(after_a_guarded_fault_the_jobs_later_launches_do_nothing) {
    OPEN_GUARDED(.standbys = UST_NONE);
    ust_kernel second = kernel_of(load_image(offences_image(), UST_GUARD_ALWAYS), "offend_too");
    ust_buffer out = make_buffer(UST_MEMORY_HOST, 2 * sizeof(uint32_t));
    ust_buffer zeroed = make_word(UST_MEMORY_DEVICE, 3);
    uint32_t *words = data_of(out);
    for (int32_t offset = 4; offset >= 0; offset -= 4) {
        uint64_t tag =
            submit(0, UST_JOB(UST_STEPS(UST_ZERO(.to = out, .size = 2 * sizeof *words),
                                        STEP(0, .value = 1, .target = UST_OUT(out, AT(0))),
                                        STEP(0, .kernel = second, .value = 1, .offset = offset,
                                             .target = UST_OUT(out, AT(0))),
                                        STEP(0, .value = 2, .target = UST_OUT(out, AT(1))),
                                        UST_ZERO(.to = zeroed, .size = 4)),
                              NOTE_IN_SCRATCH));
        if (offset) {
            const struct result *result = assert_contained(tag, UST_FAULT_BOUNDS);
            expect_number(result->failed_step, 3);
            cr_expect_str_eq(result->kernel, "offend_too");
            expect_status(submit_cue(CUE(.from = zeroed), NEVER), UST_E_SUSPECT);
        } else {
            assert_done(tag);
        }
        expect_number(words[0], 1);
        expect_number(words[1], offset ? 0 : 2);
    }
    expect_only_contained(1);
}

DEVICE_TEST(only_the_range_that_a_guarded_offender_could_write_is_in_doubt_until_it_is_restored) {
    OPEN_GUARDED(.standbys = UST_NONE);
    ust_buffer input = make_word(UST_MEMORY_DEVICE, 6);
    const ust_memory memories[] = {UST_MEMORY_DEVICE, UST_MEMORY_DURABLE};
    for (size_t i = 0; i < LENGTH(memories); i++) {
        ust_buffer state = make_buffer(memories[i], 3 * sizeof(uint32_t));
        RUN(UST_ZERO(.to = state, .size = 3 * sizeof(uint32_t)));
        assert_contained(
            OFFEND(.verb = DO_TRAP, .target = UST_INOUT(state, AT(1)), .other = UST_IN(input)),
            UST_FAULT_TRAP);
        const struct offence reader = {.verb = DO_LOAD, .target = UST_IN(state, AT(1))};
        expect_status(submit_offence(&reader, NEVER), UST_E_SUSPECT);
        expect_status(submit_offence(OFFENCE(.verb = DO_ADD, .target = UST_INOUT(state)), NEVER),
                      UST_E_SUSPECT);
        expect_status(
            TRY(UST_STEPS(UST_COPY(.to = input, .from = state, .from_offset = 4, .size = 4))),
            UST_E_SUSPECT);
        assert_done(OFFEND(.verb = DO_LOAD, .target = UST_IN(state, AT(0))));
        assert_done(OFFEND(.verb = DO_ADD, .target = UST_INOUT(state, AT(2))));
        assert_done(
            submit(0, UST_JOB(UST_STEPS(UST_ZERO(.to = state, .to_offset = 4, .size = 4),
                                        STEP(0, .verb = DO_LOAD, .target = UST_IN(state, AT(1)))),
                              NOTE_IN_SCRATCH)));
        spoil(state, 1);
        assert_done(submit(0, UST_JOB(UST_STEPS(STEP(0, .target = UST_OUT(state, AT(1))),
                                                STEP(0, .verb = DO_LOAD, .target = UST_IN(state))),
                                      NOTE_IN_SCRATCH)));
        spoil(state, 1);
        assert_done(submit(0, UST_JOB(UST_STEPS(STEP(0, .target = UST_OUT(state)),
                                                UST_COPY(.to = UST_SCRATCH, .from = state,
                                                         .from_offset = 4, .size = 4)),
                                      NOTE_IN_SCRATCH)));
        expect_status(TRY(UST_STEPS(STEP(0, .target = UST_OUT(state)),
                                    STEP(0, .verb = DO_LOAD, .target = UST_IN(state))),
                          NOTE_IN_SCRATCH),
                      UST_E_SUSPECT);
        assert_done(OFFEND(.value = 8, .target = UST_OUT(state, .offset = 4)));
        expect_status(submit_offence(&reader, NEVER), UST_E_SUSPECT);
        assert_ok(ust_buffer_restore(device, state));
        assert_done(offend(&reader));
        expect_number(note_of(latest_tag())->loaded, 8);
        expect_number(read_word(input), 6);
    }
    expect_only_contained(3 * LENGTH(memories));
}

DEVICE_TEST(jobs_that_await_a_guarded_offenders_output_fail_as_innocent) {
    OPEN_GUARDED(.standbys = UST_NONE);
    const ust_memory memories[] = {UST_MEMORY_DEVICE, UST_MEMORY_HOST};
    for (size_t i = 0; i < LENGTH(memories); i++) {
        ust_buffer spoiled = make_word(memories[i], 1), derived = make_word(memories[i], 2);
        uint64_t guilty = OFFEND_HELD(.offset = 4, .target = UST_OUT(spoiled));
        uint64_t behind = PLAY(.from = spoiled, .to = derived, .coalesce = UST_COALESCE_NEVER);
        uint64_t beside = PLAY(.stream = 1, .from = spoiled);
        uint64_t further_on = PLAY(.from = derived);
        uint64_t unrelated = PLAY();
        note_of(guilty)->released = 1;
        assert_contained(guilty, UST_FAULT_BOUNDS);
        expect_innocent(behind);
        expect_innocent(beside);
        expect_number(await(beside)->outcome, UST_NOT_STARTED);
        expect_number(begun(beside), 0);
        expect_innocent(further_on);
        assert_done(unrelated);
        if (memories[i] == UST_MEMORY_HOST) /* the program has been told, and can refill it */
            expect_number(read_word(spoiled), 1);
    }
    expect_only_contained(LENGTH(memories));
}

DEVICE_TEST(doubt_from_a_guarded_fault_passes_through_a_reader_that_never_ran) {
    OPEN_GUARDED(.standbys = UST_NONE);
    ust_buffer spoiled = make_word(UST_MEMORY_DEVICE, 1), derived = make_word(UST_MEMORY_DEVICE, 2);
    ust_buffer own = make_word(UST_MEMORY_DEVICE, 0);
    uint64_t older = OFFEND_HELD(.stream = 2, .other = UST_IN(derived), .target = UST_OUT(own));
    uint64_t guilty = OFFEND_HELD(.offset = 4, .target = UST_OUT(spoiled));
    uint64_t reader = PLAY(.stream = 1, .from = spoiled, .to = derived);
    uint64_t further_on = PLAY(.stream = 1, .from = derived);
    note_of(guilty)->released = 1;
    assert_contained(guilty, UST_FAULT_BOUNDS);
    note_of(older)->released = 1;
    assert_done(older);
    expect_innocent(reader);
    expect_number(begun(reader), 0);
    expect_innocent(further_on);
    expect_doubts(derived, "x");
}

DEVICE_TEST(guarded_faults_leave_separate_ranges_in_doubt_and_each_ends_when_it_is_set) {
    OPEN_GUARDED(.standbys = UST_NONE);
    ust_buffer state = make_buffer(UST_MEMORY_DEVICE, 8 * sizeof(uint32_t));
    ust_buffer fresh = make_word(UST_MEMORY_HOST, 5);
    spoil(state, 7);
    assert_contained(OFFEND(.verb = DO_TRAP, .target = UST_OUT(state, AT(0)),
                            .other = UST_OUT(state, .offset = 8, .size = 12)),
                     UST_FAULT_TRAP);
    expect_doubts(state, "x.xxx..x");
    RUN(UST_ZERO(.to = state, .to_offset = 12, .size = 4));
    expect_doubts(state, "x.x.x..x");
    RUN(UST_COPY(.to = state, .from = fresh, .size = 4));
    assert_done(OFFEND(.target = UST_OUT(state, AT(4))));
    RUN(UST_ZERO(.to = state, .to_offset = 8, .size = 3));
    assert_done(OFFEND(.target = UST_OUT(state)));
    expect_doubts(state, "..x....x");
}

DEVICE_TEST(setting_a_guarded_offenders_output_again_clears_it_only_for_later_jobs) {
    OPEN_GUARDED(.standbys = UST_NONE);
    for (size_t stream = 0; stream < 2; stream++) {
        ust_buffer word = make_word(UST_MEMORY_DEVICE, 1);
        uint64_t guilty = OFFEND_HELD(.offset = 4, .target = UST_OUT(word));
        uint64_t before = OFFEND(.stream = stream, .verb = DO_LOAD, .target = UST_IN(word));
        OFFEND(.stream = stream, .value = 7, .target = UST_OUT(word, AT(0)));
        uint64_t after = OFFEND(.stream = stream, .verb = DO_LOAD, .target = UST_IN(word));
        note_of(guilty)->released = 1;
        expect_innocent(before);
        assert_done(after);
        expect_number(note_of(after)->loaded, 7);
    }
}

HOST_TEST(past_the_limit_a_guarded_faults_range_joins_the_nearest) {
    enum { LIMIT = 256, WORDS = 2 * LIMIT + 2 };
    OPEN_GUARDED(.standbys = UST_NONE);
    ust_buffer state = make_buffer(UST_MEMORY_DEVICE, WORDS * sizeof(uint32_t));
    char words[WORDS + 1] = "";
    for (size_t i = 0; i < WORDS; i += 2) {
        spoil(state, i);
        words[i] = 'x';
        words[i + 1] = i / 2 == LIMIT - 1 ? 'x' : '.';
    }
    expect_doubts(state, words);
}
