/* A pool in which something goes wrong while a revived member is given what it has missed. */
#include "gpu/rig/crew.h"

/* Unlike repair_member, it leaves the next openings as they are, and does not wait. */
static void revive(uint32_t index) {
    assert_ok(ust_device_revive(member(index)));
}

HOST_TEST(a_replica_is_copied_from_another_member_when_its_source_fails) {
    open_fragile_pool(UST_NONE);
    ust_buffer own = own_buffer(0, UST_MEMORY_HOST, 4);
    break_member(0, UST_HEALTH_FAILED);
    ust_buffer sealed = pool_word(UST_MEMORY_SEALED, 4);
    spoil_call(CALL_COPY, 1, true);
    spoil_call(CALL_OPEN, 2, false);
    revive(0);
    expect_number(doer_of(OFFER(.from = sealed, .to = own, .digit = 2)), 0);
    expect_number(*(uint32_t *)data_of(own), 42);
    uint32_t failed = 0;
    for (uint32_t i = 1; i < CREW; i++)
        failed += info_of(i).health == UST_HEALTH_FAILED;
    expect_number(failed, 1);
}

HOST_TEST(what_kills_a_revived_members_workers_is_not_asked_of_it_for_ever) {
    enum { ATTEMPTS = 2 };
    open_fragile_pool_with(UST_DEVICE(.max_restarts = 1, .max_attempts = ATTEMPTS));
    ust_buffer own = own_buffer(0, UST_MEMORY_HOST, 4);
    break_member(0, UST_HEALTH_FAILED);
    ust_buffer sealed = pool_buffer(UST_MEMORY_SEALED, 4);
    uint32_t before = calls_made(CALL_SLAB_CREATE);
    spoil_call(CALL_SLAB_CREATE, EVERY_CALL, true);
    spoil_call(CALL_OPEN, 0, false);
    revive(0);
    wait_until(offer_cue(CUE(.from = sealed, .to = own), UST_NOWHERE) == UST_E_DEVICE_FAILED);
    expect_number(doer_of(OFFER(.to = own)), 0);
    expect_number(calls_made(CALL_SLAB_CREATE) - before, ATTEMPTS);

    break_member(0, UST_HEALTH_FAILED);
    spoil_call(CALL_SLAB_CREATE, 0, false);
    repair_member(0);
    expect_number(doer_of(OFFER(.from = sealed, .to = own)), 0);
}

HOST_TEST(no_job_goes_to_a_revived_member_that_may_yet_refuse_its_kernel) {
    enum { ROOM = 2 };
    open_fragile_pool_with(UST_DEVICE(.max_restarts = 1, .max_pending = ROOM));
    break_member(0, UST_HEALTH_FAILED);
    struct image image = kernels_for(backend);
    assert_ok(ust_device_pool_module_load(pool, image.bytes, image.size, UST_NOWHERE, &module));
    assert_ok(ust_device_pool_kernel_find(pool, module, "play", fresh_address(), &play_kernel));
    assert_done(latest_tag());
    uint64_t first_held = latest_tag() + 1;
    for (size_t i = 0; i < (size_t)ROOM * (CREW - 1); i++)
        OFFER(.hold = 1);
    uint64_t waiting = OFFER();
    uint32_t before = calls_made(CALL_KERNEL_FIND);
    spoil_call(CALL_KERNEL_FIND, 2, false); /* the first is for the kernel that it had */
    repair_member(0);
    wait_until(calls_made(CALL_KERNEL_FIND) == before + 2);
    for (uint64_t tag = first_held; tag < waiting; tag++)
        pool_record(tag)->released = 1;
    cr_expect_neq(doer_of(waiting), 0);
}

/* Leaves member 0 alone in service, with a replica of two words that has missed a fill. */
static ust_buffer strand_stale_replica(void) {
    ust_buffer sealed = pool_buffer(UST_MEMORY_SEALED, 8);
    break_member(0, UST_HEALTH_FAILED);
    assert_done(pool_copy(COPY(.to = sealed, .from = pool_word(UST_MEMORY_HOST, 1), .size = 4)));
    for (uint32_t i = 1; i < CREW; i++)
        break_member(i, UST_HEALTH_FAILED);
    repair_member(0);
    return sealed;
}

static void expect_replica(uint32_t index, ust_buffer sealed, uint32_t word) {
    device = member(index);
    ust_buffer own = own_buffer(index, UST_MEMORY_HOST, 4);
    assert_done(pool_copy(COPY(.to = own, .from = sealed, .size = 4)));
    expect_number(*(uint32_t *)data_of(own), word);
}

HOST_TEST(a_job_that_fills_a_whole_buffer_needs_no_good_replica_and_a_partial_one_does) {
    open_fragile_pool(UST_NONE);
    ust_buffer word = pool_word(UST_MEMORY_HOST, 2);
    ust_buffer sealed = strand_stale_replica();
    const ust_step steps[] = {UST_COPY(.to = sealed, .from = word, .size = 4),
                              UST_ZERO(.to = sealed, .to_offset = 4, .size = 4),
                              UST_COPY(.to = sealed, .from = sealed, .to_offset = 4, .size = 4)};
    expect_status(ust_device_pool_copy(pool, &steps[0], NEVER), UST_E_DEVICE_FAILED);
    expect_status(
        ust_device_pool_submit(pool, UST_JOB(UST_STEPS(steps[2], steps[0], steps[1])), NEVER),
        UST_E_DEVICE_FAILED);
    assert_ok(
        ust_device_pool_submit(pool, UST_JOB(.steps = steps, .step_count = 2), fresh_address()));
    assert_done(latest_tag());
    expect_replica(0, sealed, 2);
    repair_member(1);
    expect_replica(1, sealed, 2);
}

HOST_TEST(a_copy_from_a_member_that_fills_a_whole_buffer_needs_no_good_replica) {
    open_fragile_pool(UST_NONE);
    ust_buffer sealed = strand_stale_replica();
    ust_buffer own = own_buffer(0, UST_MEMORY_HOST, 8);
    *(uint32_t *)data_of(own) = 3;
    assert_result(pool_copy(COPY(.to = sealed, .from = own, .size = 4)), UST_NOT_STARTED,
                  UST_E_DEVICE_FAILED);
    assert_done(pool_copy(COPY(.to = sealed, .from = own, .size = 8)));
    expect_replica(0, sealed, 3);
    repair_member(1);
    expect_replica(1, sealed, 3);
}

HOST_TEST(a_kernel_is_found_on_a_revived_member_that_has_yet_to_get_its_module) {
    open_fragile_pool(UST_NONE);
    break_member(0, UST_HEALTH_FAILED);
    struct image image = kernels_for(backend);
    assert_ok(ust_device_pool_module_load(pool, image.bytes, image.size, fresh_address(), &module));
    assert_done(latest_tag());
    for (uint32_t i = 1; i < CREW; i++)
        break_member(i, UST_HEALTH_FAILED);
    spoil_call(CALL_OPEN, 0, false);
    revive(0);
    assert_ok(ust_device_pool_kernel_find(pool, module, "play", UST_NOWHERE, &play_kernel));
    expect_number(doer_of(OFFER()), 0);
}

HOST_TEST(jobs_wait_each_for_their_own_buffer_while_a_member_is_given_many) {
    enum { BUFFERS = 300 };
    open_fragile_pool(UST_NONE);
    ust_buffer own = own_buffer(0, UST_MEMORY_HOST, BUFFERS * sizeof(uint32_t));
    break_member(0, UST_HEALTH_FAILED);
    ust_buffer sealed[BUFFERS];
    for (uint32_t i = 0; i < BUFFERS; i++)
        sealed[i] = pool_word(UST_MEMORY_SEALED, i);
    spoil_call(CALL_OPEN, 0, false);
    revive(0);
    for (uint32_t i = BUFFERS; i--;)
        OFFER(.from = sealed[i], .to = own, .word = i);
    assert_done(after_all());
    for (uint32_t i = 0; i < BUFFERS; i++)
        expect_number(((uint32_t *)data_of(own))[i], 10 * i);
}
