/* Guarded kernels that hang. */
#include "gpu/rig/offence.h"

#define SOON UST_MS(50)

static void cancel(uint64_t tag) {
    assert_ok(ust_job_cancel(device, address_of(tag), UST_CANCEL_RUNNING));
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
        expect_words(assert_stopped(late, UST_E_DEADLINE)->detail, "offend");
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
