/* Guarded jobs in a worker that is lost, or that cannot be believed. */
#include "gpu/ipc/protocol.h"
#include "gpu/rig/offence.h"
#include "gpu/rig/sabotage.h"

/* Returns once the job has a verdict, and is held in a later step. */
static uint64_t hold_after_trap(ust_kernel plain, ust_buffer word, bool idempotent) {
    uint64_t tag = latest_tag() + 1;
    submit(0,
           UST_JOB(UST_STEPS(STEP(0, .verb = DO_TRAP),
                             STEP(tag, .verb = DO_WAIT, .target = UST_OUT(word), .kernel = plain)),
                   NOTE_IN_SCRATCH, .idempotent = idempotent));
    wait_until(note_of(tag)->begun);
    return tag;
}

HOST_TEST(a_verdict_of_guards_outlasts_its_worker) {
    OPEN_GUARDED();
    ust_kernel plain = kernel_of(load_image(offences_image(), UST_GUARD_OFF), "offend");
    ust_buffer word = make_word(UST_MEMORY_HOST, 0);
    for (int idempotent = 0; idempotent < 2; idempotent++) {
        uint64_t tag = hold_after_trap(plain, word, idempotent);
        fail_over();
        assert_contained(tag, UST_FAULT_OTHER);
        expect_number(note_of(tag)->begun, 1);
    }
    expect_number(info().contained, 2);
}

HOST_TEST(a_job_that_faults_on_what_guards_have_put_in_doubt_is_innocent) {
    OPEN_GUARDED();
    ust_buffer gate = make_word(UST_MEMORY_HOST, 0), word = make_word(UST_MEMORY_HOST, 0);
    uint64_t keeper = HOLD(.stream = 1, .to = gate); /* so that the two are sent together */
    uint64_t guilty =
        OFFEND(.verb = DO_WAIT, .offset = 4, .target = UST_OUT(word), .further = UST_IN(gate));
    uint64_t reader = PLAY(.from = word, .deed = ILLEGAL_ADDRESS, .idempotent = true);
    release(keeper);
    wait_until(note_of(guilty)->begun);
    assert_done(PLAY(.stream = 1));
    note_of(guilty)->released = 1;
    expect_number(await(guilty)->blame, UST_BLAME_GUILTY);
    expect_number(assert_result(reader, UST_FAILED, UST_E_SUSPECT)->blame, UST_BLAME_INNOCENT);
    await_generation(2);
}

HOST_TEST(a_worker_that_lacks_the_guards_of_a_kernel_never_serves) {
    struct sabotage *calls = sabotage_begin();
    OPEN_GUARDED(FAILING_WORKER, .standbys = UST_NONE, .max_restarts = UST_UNLIMITED);
    calls[CALL_KERNEL_FIND].withholds = true;
    uint32_t opened = calls[CALL_OPEN].made;
    signal_worker(SIGKILL);
    wait_until(calls[CALL_OPEN].made >= opened + 2);
    calls[CALL_KERNEL_FIND].withholds = false;
    assert_contained(OFFEND(.verb = DO_TRAP), UST_FAULT_TRAP);
    sabotage_end();
}

/* The ticket is left alone, or the verdict would be nobody's. */
HOST_TEST(garbage_in_a_verdict_of_guards_costs_at_most_the_context) {
    static const struct {
        size_t start, end;
    } parts[] = {{offsetof(struct ptx_verdict, site), sizeof(struct ptx_verdict)},
                 {offsetof(struct ptx_verdict, site), offsetof(struct ptx_verdict, step)},
                 {offsetof(struct ptx_verdict, block), sizeof(struct ptx_verdict)}};
    const struct garbage kinds[] = {{.seed = 1}, {.byte = 0xff}, {.byte = 0}};
    OPEN_GUARDED(.max_restarts = UST_UNLIMITED);
    ust_kernel plain = kernel_of(load_image(offences_image(), UST_GUARD_OFF), "offend");
    ust_kernel scribble = find_kernel("scribble");
    ust_buffer word = make_word(UST_MEMORY_HOST, 0);
    for (size_t i = 0; i < LENGTH(parts) * LENGTH(kinds); i++) {
        struct garbage garbage = kinds[i / LENGTH(parts)];
        garbage.offset = offsetof(struct channel, verdicts[1]) + parts[i % LENGTH(parts)].start;
        garbage.size = parts[i % LENGTH(parts)].end - parts[i % LENGTH(parts)].start;
        garbage.repeats = LANE_DEPTH - 1;
        garbage.stride = sizeof(struct verdict_cell);
        uint64_t tag = hold_after_trap(plain, word, false);
        assert_done(submit(1, UST_JOB(UST_STEPS(UST_LAUNCH(.kernel = scribble, ONE_THREAD,
                                                           UST_ARGS(UST_VALUE(garbage)))))));
        note_of(tag)->released = 1;
        const struct result *result = await(tag);
        expect_number(result->outcome, UST_FAILED);
        cr_expect_leq(result->fault.kind, UST_FAULT_STOPPED);
        cr_expect_leq(result->failed_step, 1);
        cr_expect_not(garbage.byte && i % LENGTH(parts) == 0 && result->fault.kind,
                      "a verdict with no such step was believed");
    }
    assert_contained(OFFEND(.verb = DO_TRAP), UST_FAULT_TRAP);
    expect_number(info().contained, LENGTH(parts) * LENGTH(kinds) + 1);
}
