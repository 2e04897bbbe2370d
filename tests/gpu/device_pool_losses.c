/* A pool whose members are lost, fail, and are revived. */
#include "gpu/rig/crew.h"

enum { QUEUED = 3 * CREW };

/* Holds member 0 in a job, and gives each member its turns of the next QUEUED tags. */
static uint64_t queue_behind_first_member(void) {
    uint64_t held = OFFER(.hold = 1);
    wait_until(pool_record(held)->begun);
    for (size_t i = 0; i < QUEUED; i++)
        OFFER();
    wait_until(info_of(0).pending == 1 + QUEUED / CREW);
    return held;
}

static void expect_moved(uint64_t held) {
    assert_result(held, UST_UNKNOWN, UST_E_WORKER_LOST);
    for (uint64_t tag = held + 1; tag <= held + QUEUED; tag++) {
        cr_expect_neq(doer_of(tag), 0);
        expect_number(pool_record(tag)->begun, 1);
    }
    for (size_t i = 0; i < CREW; i++)
        cr_expect_neq(doer_of(OFFER()), 0);
}

DEVICE_TEST(jobs_leave_a_recovering_member_unless_they_are_tied) {
    open_fragile_pool(UST_UNLIMITED);
    ust_buffer own = own_buffer(0, UST_MEMORY_HOST, 4);
    uint64_t held = queue_behind_first_member();
    uint64_t tied = OFFER(.to = own);
    break_member(0, UST_HEALTH_RECOVERING);
    expect_moved(held);
    cr_expect_not(has_completed(tied));
    repair_member(0);
    expect_number(doer_of(tied), 0);
}

HOST_TEST(jobs_leave_a_failed_member_and_tied_ones_fail) {
    open_fragile_pool(1);
    ust_buffer own = own_buffer(0, UST_MEMORY_HOST, 4);
    uint64_t held = queue_behind_first_member();
    uint64_t tied = OFFER(.to = own);
    break_member(0, UST_HEALTH_FAILED);
    expect_moved(held);
    assert_result(tied, UST_NOT_STARTED, UST_E_DEVICE_FAILED);
    expect_status(offer_cue(CUE(.to = own), NEVER), UST_E_DEVICE_FAILED);
}

HOST_TEST(jobs_leave_a_member_that_is_closed) {
    open_pool(CREW, UST_DEVICE_POOL(.placement = UST_ROUND_ROBIN));
    uint64_t held = queue_behind_first_member();
    assert_ok(ust_kill(sys, ust_device_actor(member(0))));
    for (uint64_t tag = held + 1; tag <= held + QUEUED; tag++)
        cr_expect_neq(doer_of(tag), 0);
    cr_expect_neq(doer_of(OFFER(.from = pool_word(UST_MEMORY_SEALED, 1))), 0);
}

HOST_TEST(a_job_that_has_begun_stays_with_its_member) {
    open_fragile_pool(UST_UNLIMITED);
    uint64_t held = queue_behind_first_member();
    pool_record(held)->released = 1;
    for (size_t i = 1; i < CREW; i++)
        assert_done(OFFER());
    assert_done(after_all());
    uint64_t begun = OFFER(.hold = 1, .idempotent = true);
    wait_until(pool_record(begun)->begun);
    for (size_t i = 0; i < CREW; i++)
        OFFER();
    break_member(0, UST_HEALTH_RECOVERING);
    cr_expect_neq(doer_of(latest_tag()), 0); /* it was behind the other, and came back with it */
    expect_number(pool_record(begun)->begun, 1);
    repair_member(0);
    expect_number(doer_of(begun), 0);
    expect_number(await(begun)->attempts, 2);
}

HOST_TEST(a_member_keeps_count_of_a_jobs_attempts_while_others_are_taken_back) {
    open_fragile_pool_with(UST_DEVICE(.max_restarts = UST_UNLIMITED, .max_attempts = 2));
    uint64_t begun = OFFER(.hold = 2, .idempotent = true);
    wait_until(pool_record(begun)->begun);
    for (size_t i = 0; i < CREW; i++)
        OFFER();
    break_member(0, UST_HEALTH_RECOVERING);
    cr_expect_neq(doer_of(latest_tag()), 0);
    repair_member(0);
    wait_until(pool_record(begun)->begun == 2);
    signal_pid(info_of(0).worker_pid, SIGKILL);
    expect_number(assert_result(begun, UST_UNKNOWN, UST_E_WORKER_LOST)->attempts, 2);
}

HOST_TEST(a_sealed_buffer_is_suspect_from_half_a_copy_until_a_whole_one) {
    enum { SIZE = 5 << 20 };
    open_pool(2, UST_DEVICE_POOL());
    ust_buffer source = own_buffer(0, UST_MEMORY_DEVICE, SIZE);
    ust_buffer sealed = pool_buffer(UST_MEMORY_SEALED, SIZE);
    uint64_t held = OFFER(.from = own_buffer(1, UST_MEMORY_HOST, 4), .hold = 1);
    uint64_t copy = pool_copy(COPY(.to = sealed, .from = source, .size = SIZE));
    uint64_t reader = OFFER(.from = sealed);
    wait_until(info_of(1).pending == 2); /* the first chunk has left the source */
    fail_over();
    pool_record(held)->released = 1;
    assert_result(copy, UST_UNKNOWN, UST_E_STALE);
    assert_result(reader, UST_NOT_STARTED, UST_E_SUSPECT);
    assert_done(
        pool_copy(COPY(.to = sealed, .from = own_buffer(1, UST_MEMORY_HOST, SIZE), .size = SIZE)));
    assert_done(OFFER(.from = sealed));
}

static uint32_t members_with_faults(void) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < CREW; i++)
        count += info_of(i).faults != 0;
    return count;
}

HOST_TEST(poison_among_other_jobs_harms_one_member_and_fails_alone) {
    open_pool(CREW, UST_DEVICE_POOL(.placement = UST_ROUND_ROBIN, .streams = 2));
    uint64_t poison = OFFER(.deed = ILLEGAL_ADDRESS, .hold = 1, .idempotent = true);
    for (size_t i = 1; i < CREW; i++)
        OFFER(.idempotent = true);
    uint64_t beside = OFFER(.hold = 1, .idempotent = true);
    for (size_t i = 0; i < QUEUED; i++)
        OFFER(.idempotent = true);
    wait_until(pool_record(poison)->begun && pool_record(beside)->begun);
    pool_record(poison)->released = 1;
    assert_result(poison, UST_FAILED, UST_E_FAULT);
    for (uint64_t tag = poison + 1; tag <= latest_tag(); tag++)
        assert_done(tag);
    expect_number(members_with_faults(), 1);
}

HOST_TEST(a_warm_up_reaches_every_member_unless_it_is_poison) {
    open_pool(CREW, UST_DEVICE_POOL());
    uint64_t warm_up = OFFER(.warm_up = true);
    assert_done(warm_up);
    expect_number(pool_record(warm_up)->ended, CREW);
    assert_result(OFFER(.warm_up = true, .deed = TRAP), UST_FAILED, UST_E_FAULT);
    expect_number(members_with_faults(), 1);
    wait_until(pool_record(warm_up)->ended == CREW + 1);
}

HOST_TEST(jobs_wait_while_no_member_is_ready) {
    open_fragile_pool(UST_UNLIMITED);
    for (uint32_t i = 0; i < CREW; i++)
        break_member(i, UST_HEALTH_RECOVERING);
    uint64_t tag = OFFER();
    cr_expect_not(has_completed(tag));
    repair_member(2);
    assert_done(tag);
}

HOST_TEST(jobs_fail_when_the_last_member_does_and_run_again_after_a_revival) {
    open_fragile_pool(1);
    ust_buffer word = pool_word(UST_MEMORY_HOST, 0);
    for (uint32_t i = 1; i < CREW; i++)
        break_member(i, UST_HEALTH_FAILED);
    uint64_t held = OFFER(.to = word, .hold = 1);
    uint64_t in_pool = OFFER(.to = word);
    uint64_t on_member = OFFER();
    wait_until(pool_record(held)->begun);
    break_member(0, UST_HEALTH_FAILED);
    assert_result(in_pool, UST_NOT_STARTED, UST_E_DEVICE_FAILED);
    assert_result(on_member, UST_NOT_STARTED, UST_E_DEVICE_FAILED);
    expect_status(offer_cue(CUE(), NEVER), UST_E_DEVICE_FAILED);
    expect_status(ust_device_pool_buffer_alloc(pool, UST_MEMORY_HOST, 4, NEVER, &word),
                  UST_E_DEVICE_FAILED);
    repair_member(3);
    expect_number(doer_of(OFFER()), 3);
}

DEVICE_TEST(a_revived_member_is_given_all_that_it_missed) {
    open_fragile_pool(2);
    ust_buffer own = own_buffer(0, UST_MEMORY_HOST, 4);
    ust_buffer refilled = pool_word(UST_MEMORY_SEALED, 1);
    break_member(0, UST_HEALTH_RECOVERING);
    struct image image = kernels_for(backend);
    ust_buffer source; /* these three are asked of it, and it fails before it can answer */
    assert_ok(ust_device_pool_module_load(pool, image.bytes, image.size, UST_NOWHERE, &module));
    assert_ok(ust_device_pool_kernel_find(pool, module, "play", UST_NOWHERE, &play_kernel));
    assert_ok(ust_device_pool_buffer_alloc(pool, UST_MEMORY_HOST, 4, fresh_address(), &source));
    assert_done(latest_tag());
    expect_number(info_of(0).health, UST_HEALTH_FAILED);
    *words_of(source) = 2;
    assert_done(pool_copy(COPY(.to = refilled, .from = source, .size = 4)));
    ust_buffer inputs[] = {source, refilled, pool_word(UST_MEMORY_SEALED, 2),
                           pool_word(UST_MEMORY_HOST, 2)};
    uint64_t warm_up = OFFER(.from = refilled, .warm_up = true);
    assert_done(warm_up);
    expect_number(pool_record(warm_up)->ended, CREW - 1);
    repair_member(0);
    for (uint32_t i = 0; i < LENGTH(inputs); i++) {
        expect_number(doer_of(OFFER(.from = inputs[i], .to = own, .digit = i)), 0);
        expect_number(*(uint32_t *)data_of(own), 20 + i);
    }
    wait_until(pool_record(warm_up)->ended == CREW);
}

HOST_TEST(a_stale_replica_is_never_read_while_no_good_one_is_in_service) {
    open_fragile_pool(1);
    ust_buffer sealed = pool_word(UST_MEMORY_SEALED, 1);
    ust_buffer word = pool_word(UST_MEMORY_HOST, 2);
    for (uint32_t i = 1; i < CREW; i++)
        break_member(i, UST_HEALTH_FAILED);
    assert_done(pool_copy(COPY(.to = sealed, .from = word, .size = 4)));
    break_member(0, UST_HEALTH_FAILED);
    repair_member(1);
    expect_refusal(offer_cue(CUE(.from = sealed), NEVER), UST_E_DEVICE_FAILED, "all that is named");
    ust_buffer own = own_buffer(1, UST_MEMORY_DEVICE, 4);
    repair_member(0);
    OFFER(.from = sealed, .to = own, .digit = 3);
    assert_done(pool_copy(COPY(.to = word, .from = own, .size = 4)));
    expect_number(*words_of(word), 23);
}

HOST_TEST(deep_queues_and_copies_come_through_a_kill_of_each_member) {
    enum { BURST = 700, WORDS = 8 };
    open_pool(CREW, UST_DEVICE_POOL(.streams = 2));
    ust_buffer sealed = pool_buffer(UST_MEMORY_SEALED, 4);
    ust_buffer own = own_buffer(0, UST_MEMORY_HOST, 4);
    ust_buffer out = pool_buffer(UST_MEMORY_HOST, WORDS * sizeof(uint32_t));
    for (uint32_t victim = 0; victim < CREW; victim++) {
        uint64_t first = latest_tag() + 1;
        *(uint32_t *)data_of(own) = victim + 1;
        for (size_t i = 0; i < BURST; i++)
            OFFER(.idempotent = true, .lasts = i < CREW ? UST_MS(5) : 0);
        pool_copy(COPY(.to = sealed, .from = own, .size = 4));
        for (uint32_t i = 0; i < WORDS; i++)
            OFFER(.from = sealed, .to = out, .word = i, .digit = i, .idempotent = true);
        signal_pid(info_of(victim).worker_pid, SIGKILL);
        assert_done(after_all());
        for (uint64_t tag = first; tag < latest_tag(); tag++)
            assert_done(tag);
        for (uint32_t i = 0; i < WORDS; i++)
            expect_number(words_of(out)[i], 10 * (victim + 1) + i);
    }
}
