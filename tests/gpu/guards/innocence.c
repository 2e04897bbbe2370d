/* Blame and trust after a fault that no guard has caught. */
#include "gpu/rig/cue.h"

static void expect_blame(uint64_t tag, ust_status status, ust_blame blame) {
    expect_status(await(tag)->status, status);
    expect_number(await(tag)->blame, blame);
}

DEVICE_TEST(without_guards_jobs_that_lose_their_buffers_are_told_from_the_guilty_one) {
    OPEN();
    ust_buffer on_device = make_word(UST_MEMORY_DEVICE, 1),
               durable = make_word(UST_MEMORY_DURABLE, 2);
    uint64_t cut_short = HOLD(.stream = 1, .from = on_device, .idempotent = true);
    uint64_t stale = PLAY(.stream = 1, .from = on_device);
    uint64_t once = HOLD(.stream = 2);
    uint64_t replayed = HOLD(.stream = 3, .idempotent = true);
    uint64_t guilty = HOLD(.deed = ILLEGAL_ADDRESS, .idempotent = true);
    uint64_t suspect = PLAY(.from = durable, .idempotent = true);
    release(guilty);
    expect_blame(guilty, UST_E_FAULT, UST_BLAME_GUILTY);
    expect_blame(stale, UST_E_STALE, UST_BLAME_INNOCENT);
    expect_blame(suspect, UST_E_SUSPECT, UST_BLAME_INNOCENT);
    expect_blame(replayed, UST_OK, UST_BLAME_NONE);
    const struct result *unproven[] = {await(cut_short), await(once)}; /* neither can run again */
    for (size_t i = 0; i < LENGTH(unproven); i++) {
        expect_number(unproven[i]->outcome, UST_UNKNOWN);
        cr_expect(unproven[i]->blame == UST_BLAME_UNKNOWN ||
                  unproven[i]->blame == UST_BLAME_INNOCENT);
    }
    expect_blame(SUBMIT(UST_LAUNCH(.kernel = play_kernel, ONE_THREAD)), UST_E_BAD_ARGUMENTS,
                 UST_BLAME_NONE);
}

DEVICE_TEST(
    without_guards_a_trusting_device_keeps_the_durable_buffers_that_no_job_in_flight_named) {
    OPEN(.trust_durable = true);
    ust_buffer idle = make_word(UST_MEMORY_DURABLE, 1), read = make_word(UST_MEMORY_DURABLE, 2);
    ust_buffer guiltys = make_word(UST_MEMORY_DURABLE, 3),
               others = make_word(UST_MEMORY_DURABLE, 4);
    ust_buffer on_device = make_word(UST_MEMORY_DEVICE, 5);
    uint64_t other = HOLD(.stream = 1, .to = others);
    uint64_t guilty = HOLD(.deed = ILLEGAL_ADDRESS, .from = read, .to = guiltys);
    release(guilty);
    expect_status(await(guilty)->status, UST_E_FAULT);
    expect_status(await(other)->status, UST_E_FAULT);
    await_generation(2);
    expect_number(read_word(idle), 1);
    expect_status(submit_cue(CUE(.from = read), NEVER), UST_E_SUSPECT);
    expect_status(submit_cue(CUE(.from = guiltys), NEVER), UST_E_SUSPECT);
    expect_status(submit_cue(CUE(.from = others), NEVER), UST_E_SUSPECT);
    expect_status(submit_cue(CUE(.from = on_device), NEVER), UST_E_STALE);
    assert_ok(ust_buffer_restore(device, others));
    expect_number(read_word(others), 4);
}
