/* Guarded kernels that hang. */
#include "gpu/rig/offence.h"
#include "gpu/rig/sabotage.h"

#define SOON UST_MS(50)
#define OUTLASTS_A_STOP UST_MS(800)

static void cancel(uint64_t tag) {
    assert_ok(ust_job_cancel(device, address_of(tag), UST_CANCEL_RUNNING));
}

/* Waits until it has been stopped at its deadline, beside a long job that may be the cause. */
static const struct result *assert_crowded_out(uint64_t tag) {
    const struct result *result = assert_result(tag, UST_FAILED, UST_E_DEADLINE);
    expect_number(result->fault.kind, UST_FAULT_STOPPED);
    expect_number(result->blame, UST_BLAME_UNKNOWN);
    expect_number(result->attempts, 1);
    return result;
}

CALM_TEST(guards_stop_a_hung_kernel_at_its_deadline_or_by_a_cancel) {
    OPEN_GUARDED();
    ust_buffer word = make_word(UST_MEMORY_DEVICE, 1), kept = make_word(UST_MEMORY_DEVICE, 2);
    uint64_t bystander = OFFEND_HELD(.stream = 1, .value = 3, .target = UST_OUT(kept));
    const enum verb hangs[] = {DO_WAIT, DO_COUNT};
    for (size_t i = 0; i < LENGTH(hangs); i++) {
        ust_duration submitted = ust_now();
        uint64_t late =
            OFFEND(.verb = hangs[i], .target = UST_OUT(word), .deadline = SOON, .idempotent = i);
        uint64_t unwanted = OFFEND(.verb = hangs[i], .target = UST_OUT(word), .idempotent = !i);
        uint64_t behind = PLAY();
        expect_words(assert_crowded_out(late)->detail, "offend");
        cr_expect_geq(ust_now() - submitted, SOON);
        wait_until(note_of(unwanted)->begun);
        expect_status(ust_job_cancel(device, address_of(unwanted), UST_CANCEL_WAITING),
                      UST_E_NOT_FOUND);
        cancel(unwanted);
        assert_stopped(unwanted, UST_E_CANCELLED);
        assert_done(behind);
        cr_expect_not(note_of(late)->gave_up || note_of(unwanted)->gave_up);
    }
    expect_status(submit_cue(CUE(.from = word), NEVER), UST_E_SUSPECT);
    note_of(bystander)->released = 1;
    assert_done(bystander);
    expect_number(read_word(kept), 3);
    expect_only_contained(2 * LENGTH(hangs));
}

DEVICE_TEST(guards_stop_only_the_hung_members_of_a_graph) {
    enum { MEMBERS = 16, HUNG = 5, HUNG_TOO = 11 };
    OPEN_GUARDED(.standbys = UST_NONE);
    ust_buffer gate = make_word(UST_MEMORY_HOST, 0), out = make_word(UST_MEMORY_DEVICE, 0);
    for (int by_cancel = 0; by_cancel < 2; by_cancel++) {
        uint64_t keeper = HOLD(.stream = 1, .to = gate), first = keeper + 1;
        for (uint32_t i = 0; i < MEMBERS; i++)
            OFFEND(.verb = i == HUNG || i == HUNG_TOO ? DO_WAIT : DO_STORE, .target = UST_OUT(out),
                   .other = UST_IN(gate), .coalesce = UST_COALESCE_ALWAYS,
                   .deadline = by_cancel ? UST_FOREVER : 4 * SOON);
        release(keeper);
        for (uint64_t tag = first + HUNG; by_cancel && tag <= first + HUNG_TOO;
             tag += HUNG_TOO - HUNG) {
            wait_until(note_of(tag)->begun);
            cancel(tag);
        }
        for (uint32_t i = 0; i < MEMBERS; i++) {
            if (i == HUNG || i == HUNG_TOO)
                assert_stopped(first + i, by_cancel ? UST_E_CANCELLED : UST_E_DEADLINE);
            else
                assert_done(first + i);
            expect_number(note_of(first + i)->begun, 1);
        }
    }
    expect_number(info().jobs_coalesced, 2 * MEMBERS);
    expect_only_contained(4);
}

DEVICE_TEST(guards_spare_the_worker_when_a_cancelled_member_has_yet_to_begin) {
    enum { MEMBERS = 4, LONG = 0, UNWANTED = 2 };
    OPEN_GUARDED(.standbys = UST_NONE);
    ust_buffer gate = make_word(UST_MEMORY_HOST, 0), out = make_word(UST_MEMORY_DEVICE, 0);
    uint64_t keeper = HOLD(.stream = 1, .to = gate), first = keeper + 1;
    for (uint32_t i = 0; i < MEMBERS; i++)
        OFFEND(.verb = i == LONG || i == UNWANTED ? DO_WAIT : DO_STORE, .target = UST_OUT(out),
               .other = UST_IN(gate), .coalesce = UST_COALESCE_ALWAYS);
    release(keeper);
    wait_until(note_of(first + LONG)->begun);
    cancel(first + UNWANTED);
    assert_done(PLAY(.stream = 1, .lasts = OUTLASTS_A_STOP));
    note_of(first + LONG)->released = 1;
    assert_stopped(first + UNWANTED, UST_E_CANCELLED);
    assert_done(first + LONG);
    assert_done(first + MEMBERS - 1);
    expect_number(info().jobs_coalesced, MEMBERS);
    expect_only_contained(1);
}

HOST_TEST(guards_spare_the_worker_when_a_cancelled_job_has_yet_to_be_claimed) {
    struct sabotage *calls = sabotage_begin();
    OPEN_GUARDED(FAILING_WORKER, .standbys = UST_NONE);
    ust_buffer gate = make_word(UST_MEMORY_HOST, 0), out = make_word(UST_MEMORY_DEVICE, 0);
    uint64_t keeper = HOLD(.stream = 1, .to = gate);
    uint64_t unwanted = OFFEND(.verb = DO_WAIT, .target = UST_OUT(out), .other = UST_IN(gate));
    uint32_t made = calls[CALL_KERNEL_FIND].made;
    ust_kernel found;
    calls[CALL_KERNEL_FIND].stalls = true;
    assert_ok(ust_kernel_find(device, module, "scribble", fresh_address(), &found));
    wait_until(calls[CALL_KERNEL_FIND].made > made);
    release(keeper);
    assert_done(keeper);
    ust_duration since = ust_now();
    wait_until(ust_now() - since > SOON); /* if it is still not sent, the cancel is only easier */
    cancel(unwanted);
    wait_until(ust_now() - since > OUTLASTS_A_STOP);
    calls[CALL_KERNEL_FIND].stalls = false;
    expect_status(await(unwanted)->status, UST_E_CANCELLED);
    assert_done(PLAY());
    expect_number(info().generation, 1);
    sabotage_end();
}

HOST_TEST(guards_keep_the_facts_of_a_stop_that_the_worker_reports_late) {
    struct sabotage *calls = sabotage_begin();
    OPEN_GUARDED(FAILING_WORKER, .standbys = UST_NONE, .notify = UST_NOTIFY_EVENT);
    calls[CALL_EVENT_QUERY].withholds = true;
    uint64_t late = OFFEND(.verb = DO_COUNT, .deadline = SOON);
    wait_until(note_of(late)->begun);
    ust_duration since = ust_now();
    wait_until(ust_now() - since > 4 * SOON);
    calls[CALL_EVENT_QUERY].withholds = false;
    expect_number(assert_stopped(late, UST_E_DEADLINE)->failed_step, 1);
    sabotage_end();
}

DEVICE_TEST(guards_do_not_call_a_job_guilty_that_a_younger_hang_may_have_held_up) {
    OPEN_GUARDED(.standbys = UST_NONE);
    ust_buffer word = make_word(UST_MEMORY_DEVICE, 0);
    uint64_t slow = OFFEND_HELD(.stream = 1, .target = UST_OUT(word), .deadline = 16 * SOON);
    uint64_t hung = OFFEND(.verb = DO_COUNT, .deadline = 4 * SOON);
    assert_crowded_out(hung);
    assert_crowded_out(slow);
    assert_stopped(submit(0, UST_JOB(UST_STEPS(STEP(0, .verb = DO_COUNT)), NOTE_IN_SCRATCH,
                                     .deadline = SOON, .alone = true)),
                   UST_E_DEADLINE);
    expect_only_contained(3);
}

/* An unguarded step stands for the time in which the job gets no part of the card. */
HOST_TEST(guards_let_a_job_finish_that_an_older_hang_has_kept_off_the_card) {
    OPEN_GUARDED(.standbys = UST_NONE);
    ust_kernel plain = kernel_of(load_image(offences_image(), UST_GUARD_OFF), "offend");
    ust_buffer word = make_word(UST_MEMORY_DEVICE, 0), other = make_word(UST_MEMORY_DEVICE, 0);
    uint64_t hung = OFFEND_HELD(.stream = 1, .target = UST_OUT(other), .deadline = 32 * SOON);
    uint64_t starved = latest_tag() + 1;
    submit(0, UST_JOB(UST_STEPS(
                          STEP(0, .verb = DO_ASSERT),
                          STEP(starved, .verb = DO_WAIT, .target = UST_OUT(word), .kernel = plain),
                          STEP(0, .value = 7, .target = UST_OUT(word))),
                      NOTE_IN_SCRATCH, .deadline = 4 * SOON));
    expect_status(await(hung)->status, UST_E_DEADLINE);
    note_of(starved)->released = 1;
    assert_done(starved);
    expect_number(read_word(word), 7);
    expect_only_contained(1);
}

DEVICE_TEST(guards_stop_a_hung_kernel_while_short_jobs_keep_other_streams_busy) {
    enum { CLIENTS = 16 };
    OPEN_GUARDED(.standbys = UST_NONE);
    uint64_t hung = OFFEND(.verb = DO_COUNT, .deadline = 4 * SOON);
    for (uint64_t oldest = hung + 1; !has_completed(hung); assert_done(oldest++))
        while (latest_tag() < oldest + CLIENTS - 1)
            PLAY(.stream = 1 + latest_tag() % (STREAMS - 1), .lasts = UST_MS(2));
    expect_number(assert_result(hung, UST_FAILED, UST_E_DEADLINE)->fault.kind, UST_FAULT_STOPPED);
    assert_done(latest_tag());
    expect_only_contained(1);
}

/* On `host` it hangs in a library. On a card it is a guarded job's unguarded step. */
static uint64_t hang_beyond_guards(ust_duration deadline) {
    if (backend == UST_BACKEND_HOST)
        return OFFEND(.verb = DO_SLEEP, .deadline = deadline);
    ust_kernel plain = kernel_of(load_image(offences_image(), UST_GUARD_OFF), "offend");
    uint64_t tag = latest_tag() + 1;
    return submit(0, UST_JOB(UST_STEPS(STEP(0, .verb = DO_ASSERT),
                                       STEP(tag, .verb = DO_COUNT, .kernel = plain)),
                             NOTE_IN_SCRATCH, .deadline = deadline));
}

DEVICE_TEST(a_hang_that_guards_cannot_stop_ends_with_the_worker) {
    OPEN_GUARDED();
    uint64_t late = hang_beyond_guards(SOON);
    const struct result *result = assert_result(late, UST_FAILED, UST_E_DEADLINE);
    expect_number(result->blame, UST_BLAME_GUILTY);
    cr_expect_not(result->fault.struct_size);
    await_generation(2);

    uint64_t unwanted = hang_beyond_guards(UST_FOREVER);
    wait_until(note_of(unwanted)->begun);
    cancel(unwanted);
    expect_status(await(unwanted)->status, UST_E_CANCELLED);
    await_generation(3);
    cr_expect_not(note_of(late)->gave_up || note_of(unwanted)->gave_up);
    expect_number(info().contained, 0);
    assert_contained(OFFEND(.verb = DO_TRAP), UST_FAULT_TRAP);
}
