/* A pool whose members are well: opening, placement, order, replicas, copies and closing. */
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include <understudy/batcher.h>

#include "gpu/kernels/operations.h"
#include "gpu/rig/crew.h"
#include "support/ledger.h"

#define IN_TURN UST_DEVICE_POOL(.placement = UST_ROUND_ROBIN)

static void expect_no_pool(uint32_t count, const ust_device_pool_options *options,
                           ust_status status, const char *words) {
    char why[256] = "";
    ust_device_pool *none = NULL;
    expect_status(ust_device_pool_open(sys, count, options, &none, why, sizeof why), status);
    expect_words(why, words);
}

HOST_TEST(a_pool_refuses_bad_counts_and_options_and_leaves_nothing_open) {
    fixture_start();
    const ust_device_pool_options *on_host =
        UST_DEVICE_POOL(.device = UST_DEVICE(.backend = UST_BACKEND_HOST));
    expect_no_pool(0, on_host, UST_E_INVALID, "0 devices were asked for, and a pool has 1 to 64");
    expect_no_pool(65, on_host, UST_E_LIMIT, "65 devices were asked for, and a pool has 1 to 64");
    expect_no_pool(2, UST_DEVICE_POOL(.streams = 33), UST_E_LIMIT, "streams");
    expect_no_pool(2, UST_DEVICE_POOL(.device = UST_DEVICE(.name = "a")), UST_E_INVALID, "name");
    expect_no_pool(UST_ALL_DEVICES, UST_DEVICE_POOL(.ordinals = (uint32_t[]){0}), UST_E_INVALID,
                   "ordinals");
    expect_no_pool(2, UST_DEVICE_POOL(.device = UST_DEVICE(.worker_path = "/nowhere")),
                   UST_E_NO_WORKER, "member 0");
    cr_expect_not(has_children());
    assert_ok(ust_device_pool_open(sys, UST_ALL_DEVICES, on_host, &pool, NULL, 0));
    expect_number(ust_device_pool_size(pool), 1);
    cr_expect_null(member(1));
}

HOST_TEST(a_pool_with_no_card_says_once_that_it_uses_the_host) {
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    fixture_start();
    assert_ok(ust_device_pool_open(
        sys, CREW, UST_DEVICE_POOL(.device = UST_DEVICE(.standbys = UST_NONE)), &pool, NULL, 0));
    expect_number(logged("using the host backend"), 1);
    for (uint32_t i = 0; i < CREW; i++)
        expect_number(info_of(i).backend, UST_BACKEND_HOST);
}

HOST_TEST(a_pool_names_both_numbers_when_no_card_is_visible) {
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    fixture_start();
    expect_no_pool(2, UST_DEVICE_POOL(.device = UST_DEVICE(.backend = UST_BACKEND_CUDA)),
                   UST_E_NO_DEVICE, "2 devices were asked for, and there are 0");
}

HOST_TEST(members_take_turns_and_each_reads_its_replica) {
    open_pool(CREW, UST_DEVICE_POOL(.placement = UST_ROUND_ROBIN, .streams = 2));
    ust_buffer sealed = pool_word(UST_MEMORY_SEALED, 4);
    ust_buffer out = pool_word(UST_MEMORY_HOST, 0);
    for (uint32_t i = 0; i < 2 * CREW; i++) {
        expect_number(doer_of(OFFER(.from = sealed, .to = out, .digit = i)), i % CREW);
        expect_number(*words_of(out), 40 + i);
    }
    assert_ok(ust_device_pool_buffer_free(pool, sealed));
    for (uint32_t i = 0; i < CREW; i++)
        expect_number(info_of(i).memory_used, 0);
}

HOST_TEST(the_least_loaded_member_gets_the_job_and_after_all_waits_for_the_slowest) {
    open_pool(CREW, UST_DEVICE_POOL());
    uint64_t held[CREW - 1];
    for (size_t i = 0; i < LENGTH(held); i++)
        held[i] = OFFER(.hold = 1);
    uint64_t marker = after_all();
    for (size_t i = 0; i < CREW; i++)
        expect_number(doer_of(OFFER()), CREW - 1);
    for (uint32_t i = 0; i < LENGTH(held); i++) {
        cr_expect_not(has_completed(marker));
        pool_record(held[i])->released = 1;
        expect_number(doer_of(held[i]), i);
    }
    cr_expect_gt(assert_done(marker)->place, await(held[CREW - 2])->place);
    assert_done(after_all());
}

HOST_TEST(jobs_that_share_a_written_buffer_keep_their_order_across_members) {
    open_pool(CREW, IN_TURN);
    ust_buffer words[] = {pool_word(UST_MEMORY_HOST, 0), own_buffer(2, UST_MEMORY_DEVICE, 4),
                          pool_word(UST_MEMORY_HOST, 0)};
    uint64_t first = OFFER(.to = words[0], .digit = 1, .hold = 1);
    for (uint32_t i = 1; i <= 8; i++)
        OFFER(.from = words[(i - 1) % 3], .to = words[i % 3], .digit = i + 1);
    assert_done(OFFER());
    expect_number(pool_record(first + 1)->begun, 0);
    pool_record(first)->released = 1;
    assert_done(after_all());
    expect_number(*words_of(words[2]), 123456789);
    expect_number(doer_of(first + 1), 2);
}

HOST_TEST(a_full_pool_refuses_and_jobs_wait_for_room_on_a_member) {
    enum { EACH = 2 };
    open_pool(CREW, UST_DEVICE_POOL(.device = UST_DEVICE(.max_pending = EACH)));
    ust_buffer own = own_buffer(1, UST_MEMORY_HOST, 4);
    uint64_t first = OFFER(.from = own, .hold = 1);
    for (size_t i = 1; i < (size_t)CREW * EACH; i++)
        OFFER(.from = own);
    expect_status(offer_cue(CUE(), NEVER), UST_E_FULL);
    pool_record(first)->released = 1;
    for (uint64_t tag = first; tag <= latest_tag(); tag++)
        expect_number(doer_of(tag), 1);
    while (latest_tag() < 2000) {
        if (offer_cue(CUE(.idempotent = true), fresh_address()) == UST_OK)
            continue;
        withdraw_tag();
        assert_done(latest_tag());
    }
    assert_done(after_all());
    for (uint64_t tag = first; tag < latest_tag(); tag++)
        expect_number(pool_record(tag)->ended, 1);
}

HOST_TEST(jobs_that_wait_for_one_members_room_hold_up_no_others) {
    enum { EACH = 4 };
    open_pool(CREW, UST_DEVICE_POOL(.device = UST_DEVICE(.max_pending = EACH)));
    ust_buffer own = own_buffer(0, UST_MEMORY_HOST, 4);
    uint64_t held = OFFER(.from = own, .hold = 1);
    for (size_t i = 0; i < 2 * (size_t)EACH; i++)
        OFFER(.from = own);
    cr_expect_neq(doer_of(OFFER()), 0);
    pool_record(held)->released = 1;
    assert_done(after_all());
}

HOST_TEST(a_pool_waits_for_room_on_a_member_that_is_full_of_others_jobs) {
    open_pool(1, UST_DEVICE_POOL(.device = UST_DEVICE(.max_pending = 1)));
    ust_kernel pooled = play_kernel;
    equip();
    uint64_t other = HOLD();
    play_kernel = pooled;
    uint64_t waiting = OFFER();
    release(other);
    assert_done(waiting);
}

HOST_TEST(a_pool_refuses_requests_for_a_receiver_that_reads_no_completions) {
    fixture_start_with(UST_SYSTEM(.threads = 2, .max_queued_bytes = 1 << 20));
    open_pool(1, UST_DEVICE_POOL());
    ust_inbox *deaf = NULL;
    assert_ok(ust_inbox_open(sys, &deaf));
    ust_status status = UST_OK;
    for (ust_duration until = ust_now() + PATIENCE; !status && ust_now() < until;)
        status = ust_device_pool_after_all(pool, UST_TO(ust_inbox_actor(deaf), 0));
    expect_status(status, UST_E_OVERLOADED);
    assert_done(OFFER());
}

static _Atomic uint32_t offers;

static ust_status offer_batch(void *context, const ust_batch *batch) {
    (void)context;
    ust_status status = ust_device_pool_submit(pool, UST_JOB(), batch->address);
    offers++;
    return status;
}

static ust_status answer_nothing(void *context, const ust_batch *batch, uint32_t index,
                                 const void **data, size_t *size) {
    (void)context, (void)batch, (void)index, (void)data;
    *size = 0;
    return UST_OK;
}

HOST_TEST(a_full_pool_tells_a_batcher_when_it_has_room) {
    open_pool(1, UST_DEVICE_POOL(.device = UST_DEVICE(.max_pending = 1)));
    uint64_t held = OFFER(.hold = 1);
    ust_actor batcher;
    assert_ok(ust_batcher_spawn(
        sys, UST_BATCHER(.submit = offer_batch, .answer = answer_nothing, .max_size = 1),
        &batcher));
    ust_inbox *caller = NULL;
    const ust_message *reply = NULL;
    assert_ok(ust_inbox_open(sys, &caller));
    assert_ok(ust_inbox_ask(caller, batcher, 0, NULL, 0, UST_FOREVER, 0, NULL));
    wait_until(offers);
    expect_status(ust_inbox_receive(caller, UST_MS(20), &reply), UST_E_TIMEOUT);
    expect_number(offers, 1);
    pool_record(held)->released = 1;
    assert_ok(ust_inbox_receive(caller, PATIENCE, &reply));
    expect_ok(reply->status);
}

enum { SUBMITTERS = 4, TURNS = 100 };

/* Passes a word through a sealed buffer of its own, again and again. */
static void *pass_words(void *argument) {
    const ust_buffer *words = argument;
    for (size_t i = 0; i < TURNS; i++) {
        ust_buffer sealed = {0};
        expect_ok(ust_device_pool_buffer_alloc(pool, UST_MEMORY_SEALED, 4, UST_NOWHERE, &sealed));
        const ust_step steps[] = {
            UST_COPY(.to = sealed, .from = *words, .from_offset = 4 * i, .size = 4),
            UST_COPY(.to = *words, .from = sealed, .to_offset = 4 * (i + 1), .size = 4)};
        for (size_t k = 0; k < LENGTH(steps); k++)
            expect_ok(ust_device_pool_copy(pool, &steps[k], UST_NOWHERE));
        expect_ok(ust_device_pool_buffer_free(pool, sealed));
        expect_ok(ust_device_pool_submit(pool, UST_JOB(), UST_NOWHERE));
    }
    return NULL;
}

HOST_TEST(threads_may_use_a_pool_side_by_side) {
    open_pool(2, IN_TURN);
    ust_buffer words[SUBMITTERS];
    pthread_t threads[SUBMITTERS];
    for (uint32_t i = 0; i < SUBMITTERS; i++) {
        words[i] = pool_buffer(UST_MEMORY_HOST, (TURNS + 1) * sizeof(uint32_t));
        *words_of(words[i]) = i + 1;
        cr_assert_eq(pthread_create(&threads[i], NULL, pass_words, &words[i]), 0);
    }
    for (uint32_t i = 0; i < SUBMITTERS; i++)
        pthread_join(threads[i], NULL);
    assert_done(after_all());
    for (uint32_t i = 0; i < SUBMITTERS; i++)
        expect_number(words_of(words[i])[TURNS], i + 1);
}

#define OFFER_JOB(...) ust_device_pool_submit(pool, UST_JOB(__VA_ARGS__), NEVER)

HOST_TEST(a_pool_refuses_bad_requests_and_names_the_cause) {
    open_pool(2, IN_TURN);
    ust_buffer host = pool_word(UST_MEMORY_HOST, 0);
    ust_buffer sealed = pool_word(UST_MEMORY_SEALED, 0);
    ust_buffer own[] = {own_buffer(0, UST_MEMORY_DEVICE, 4), own_buffer(1, UST_MEMORY_DEVICE, 4)};
    ust_buffer none;
    expect_refusal(offer_cue(CUE(.from = own[0], .to = own[1]), NEVER), UST_E_FOREIGN, "two");
    expect_status(offer_cue(CUE(.to = sealed), NEVER), UST_E_SEALED);
    expect_status(offer_cue(CUE(.to = host, .word = 1), NEVER), UST_E_OUT_OF_RANGE);
    expect_refusal(OFFER_JOB(UST_STEPS(UST_COPY(.to = sealed, .from = own[0], .size = 4))),
                   UST_E_INVALID, "every member");
    expect_refusal(OFFER_JOB(UST_STEPS(UST_ZERO(.to = sealed), UST_ZERO(.to = host))),
                   UST_E_INVALID, "every member");
    expect_status(OFFER_JOB(UST_STEPS(UST_LAUNCH(ONE_THREAD))), UST_E_NULL_HANDLE);
    expect_refusal(OFFER_JOB(.step_count = 1), UST_E_INVALID, "steps");
    expect_refusal(OFFER_JOB(UST_STEPS(UST_LAUNCH(.arg_count = 1))), UST_E_INVALID, "args");
    expect_status(ust_device_pool_submit(NULL, UST_JOB(), NEVER), UST_E_INVALID);
    expect_refusal(ust_device_pool_copy(pool, NULL, NEVER), UST_E_INVALID, "UST_COPY");
    expect_refusal(OFFER_JOB(UST_STEPS(UST_ZERO(.to = UST_SCRATCH))), UST_E_OUT_OF_RANGE,
                   "scratch");
    const ust_step *endless = COPY(.to = own[1], .from = own[0], .to_offset = 1, .size = SIZE_MAX);
    expect_refusal(ust_device_pool_copy(pool, endless, NEVER), UST_E_OUT_OF_RANGE, "outside");
    expect_refusal(ust_device_pool_buffer_alloc(pool, UST_MEMORY_DEVICE, 4, NEVER, &none),
                   UST_E_INVALID, "UST_MEMORY_SEALED");
    expect_status(ust_device_pool_buffer_alloc(pool, UST_MEMORY_SEALED, SIZE_MAX, NEVER, &none),
                  UST_E_DEVICE_MEMORY);
    expect_status(ust_device_pool_buffer_free(pool, own[0]), UST_E_FOREIGN);
    expect_status(ust_buffer_free(device, host), UST_E_FOREIGN);
    expect_refusal(ust_buffer_share(member(1), device, own[0], NEVER, &none), UST_E_INVALID,
                   "host");

    uint64_t held = OFFER(.to = host, .hold = 1);
    uint64_t late = OFFER(.to = host, .word = 1);
    uint64_t sound = OFFER(.to = host, .digit = 7);
    assert_ok(ust_device_pool_buffer_free(pool, host));
    assert_ok(ust_device_pool_module_free(pool, module));
    expect_status(ust_device_pool_buffer_free(pool, host), UST_E_FREED);
    expect_status(offer_cue(CUE(), NEVER), UST_E_FREED);
    pool_record(held)->released = 1;
    assert_result(late, UST_NOT_STARTED, UST_E_OUT_OF_RANGE);
    assert_done(sound);
}

HOST_TEST(a_pool_reads_steps_of_a_later_release_unless_they_set_what_it_lacks) {
    open_pool(2, IN_TURN);
    ust_buffer from = pool_word(UST_MEMORY_HOST, 7), to = pool_word(UST_MEMORY_HOST, 0);
    struct {
        ust_step step;
        uint64_t later;
    } steps[] = {{.step = UST_COPY(.to = to, .from = from, .size = 4)},
                 {.step = UST_ZERO(.to = from, .size = 4), .later = 1}};
    steps[0].step.struct_size = steps[1].step.struct_size = sizeof steps[0];
    const ust_job *job = UST_JOB(.steps = &steps[0].step, .step_count = LENGTH(steps));
    expect_refusal(ust_device_pool_submit(pool, job, NEVER), UST_E_INVALID, "this release");
    steps[1].later = 0;
    assert_ok(ust_device_pool_submit(pool, job, fresh_address()));
    assert_done(latest_tag());
    expect_number(*words_of(to), 7);
    expect_number(*words_of(from), 0);
}

HOST_TEST(sources_and_native_modules_reach_every_member_and_so_do_their_errors) {
    static const char text[] =
        "static void run(void *launch) { (void)launch; }\n"
        "struct { unsigned long size; void *run; unsigned sizes[64]; } NAME = {272, run};\n";
    char path[64];
    int diary = memfd_create("diary", MFD_CLOEXEC);
    cr_assert_eq(ftruncate(diary, sizeof(struct diary)), 0);
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), diary);
    setenv(DIARY_VARIABLE, path, 1);
    open_pool(2, IN_TURN);
    ust_module made;
    ust_kernel kernels[3];
    assert_ok(ust_device_pool_module_compile(pool, UST_SOURCE(.text = "no C", .name = "prose"),
                                             fresh_address(), &made));
    expect_words(assert_result(latest_tag(), UST_FAILED, UST_E_COMPILE)->detail, "prose");
    assert_ok(ust_device_pool_module_compile(
        pool,
        UST_SOURCE(.text = text, .options = (const char *[]){"-DNAME=ust_host_kernel_k", NULL}),
        UST_NOWHERE, &made));
    assert_ok(ust_device_pool_kernel_find(pool, made, "k", UST_NOWHERE, &kernels[0]));
    assert_ok(ust_device_pool_kernel_find(pool, made, "absent", fresh_address(), &kernels[1]));
    assert_result(latest_tag(), UST_FAILED, UST_E_NOT_FOUND);
    assert_ok(ust_device_pool_kernel_find(pool, module, "play", fresh_address(), &kernels[1]));
    expect_number(kernels[1].id, play_kernel.id);
    struct image image = image_beside("operations.so");
    assert_ok(ust_device_pool_module_load(pool, image.bytes, image.size, UST_NOWHERE, &made));
    assert_ok(ust_device_pool_kernel_find(pool, made, "act", UST_NOWHERE, &kernels[2]));
    uint32_t conduct = RETURN;
    for (uint32_t i = 0; i < 2; i++) {
        assert_ok(ust_device_pool_submit(
            pool,
            UST_JOB(UST_STEPS(UST_LAUNCH(.kernel = kernels[0], ONE_THREAD),
                              UST_CALL(.kernel = kernels[2], UST_ARGS(UST_VALUE(conduct))))),
            fresh_address()));
        expect_number(doer_of(latest_tag()), i);
    }
    close(diary);
}

/* Through both members' memory and a replicated buffer, with no wait in between. */
static void copy_around(size_t count) {
    enum { SHIFT = 12 };
    size_t size = count * sizeof(uint32_t);
    ust_buffer in = pool_buffer(UST_MEMORY_HOST, size);
    ust_buffer out = pool_buffer(UST_MEMORY_HOST, size);
    ust_buffer sealed = pool_buffer(UST_MEMORY_SEALED, size);
    ust_buffer near = own_buffer(0, UST_MEMORY_DEVICE, size);
    ust_buffer far = own_buffer(1, UST_MEMORY_DURABLE, size + SHIFT);
    uint32_t *words = words_of(in);
    for (size_t i = 0; i < count; i++)
        words[i] = (uint32_t)i + 1;
    uint64_t first = pool_copy(COPY(.to = near, .from = in, .size = size));
    pool_copy(COPY(.to = far, .to_offset = SHIFT, .from = near, .size = size));
    uint64_t too_long =
        pool_copy(COPY(.to = far, .to_offset = SHIFT + 1, .from = near, .size = size));
    pool_copy(COPY(.to = sealed, .from = far, .from_offset = SHIFT, .size = size));
    assert_result(too_long, UST_NOT_STARTED, UST_E_OUT_OF_RANGE);
    for (size_t i = 0; i < 2; i++) {
        memset(words_of(out), 0, size);
        assert_done(pool_copy(COPY(.to = out, .from = sealed, .size = size)));
        cr_expect_eq(memcmp(words_of(out), words, size), 0);
    }
    assert_done(first + 1);
}

HOST_TEST(a_copy_between_members_may_have_any_size) {
    open_pool(2, IN_TURN);
    copy_around(0);
    copy_around(1);
    copy_around((3 << 20) + 5);
}

HOST_TEST(a_copy_between_idle_members_does_not_wait_for_one_from_or_to_a_busy_member) {
    open_pool(CREW, IN_TURN);
    ust_buffer own[CREW];
    for (uint32_t i = 0; i < CREW; i++)
        own[i] = own_buffer(i, UST_MEMORY_DEVICE, 4);
    ust_buffer spare = own_buffer(1, UST_MEMORY_DEVICE, 4);
    uint64_t held = OFFER(.from = own_buffer(0, UST_MEMORY_HOST, 4), .hold = 1);
    pool_copy(COPY(.to = own_buffer(0, UST_MEMORY_DEVICE, 4), .from = spare, .size = 4));
    pool_copy(COPY(.to = own[1], .from = own[0], .size = 4));
    for (size_t i = 0; i < 3; i++)
        assert_done(pool_copy(COPY(.to = own[3], .from = own[2], .size = 4)));
    pool_record(held)->released = 1;
    assert_done(after_all());
}

HOST_TEST(every_search_for_a_kernel_gives_the_same_handle_even_if_it_is_missing) {
    open_pool(2, IN_TURN);
    ust_kernel kernels[3];
    uint64_t first = latest_tag() + 1;
    for (size_t i = 0; i < LENGTH(kernels); i++)
        assert_ok(
            ust_device_pool_kernel_find(pool, module, "absent", fresh_address(), &kernels[i]));
    for (size_t i = 0; i < LENGTH(kernels); i++) {
        expect_words(assert_result(first + i, UST_FAILED, UST_E_NOT_FOUND)->detail, "absent");
        expect_number(kernels[i].id, kernels[0].id);
    }
}

static ust_status give_up_once(ust_system *system, void *state, const ust_message *message) {
    if (message->type == UST_MSG_COMPLETION) {
        cr_expect_fail("a later incarnation got the completion");
        return UST_OK;
    }
    expect_ok(offer_cue(CUE(.hold = 1), UST_TO(ust_self(system), TAGS - 1)));
    *(_Atomic bool *)state = true;
    return UST_E_USER;
}

HOST_TEST(a_pools_completion_reaches_only_the_incarnation_that_asked) {
    open_pool(2, IN_TURN);
    static _Atomic bool asked;
    ust_actor supervisor;
    ust_actor actor;
    assert_ok(ust_supervisor_spawn(sys, NULL, &supervisor));
    assert_ok(ust_spawn(
        sys, UST_ACTOR(.receive = give_up_once, .state = &asked, .supervisor = supervisor),
        &actor));
    assert_ok(ust_send(sys, actor, 1, NULL, 0));
    wait_until(asked);
    pool_record(TAGS - 1)->released = 1;
    expect_number(dead_letter_at(0).tag, TAGS - 1);
}

static _Atomic bool in_hook, hook_may_return;

static void block_in_hook(void *context, ust_actor to, const ust_message *message) {
    (void)context, (void)to, (void)message;
    in_hook = true;
    block_until(hook_may_return);
}

HOST_TEST(a_hook_that_blocks_on_a_pools_completion_stops_no_submit) {
    fixture_start_with(UST_SYSTEM(.threads = 4, .dead_letter = block_in_hook));
    open_pool(2, IN_TURN);
    ust_inbox *leaver = NULL;
    assert_ok(ust_inbox_open(sys, &leaver));
    assert_ok(offer_cue(CUE(.hold = 1), UST_TO(ust_inbox_actor(leaver), TAGS - 1)));
    ust_inbox_close(leaver);
    pool_record(TAGS - 1)->released = 1;
    wait_until(in_hook);
    uint64_t later = OFFER();
    wait_until(pool_record(later)->ended);
    hook_may_return = true;
    assert_done(later);
}

/* One job runs, and the one with the next tag waits for it in the pool. */
static uint64_t leave_work_pending(void) {
    ust_buffer word = pool_word(UST_MEMORY_HOST, 0);
    uint64_t held = OFFER(.to = word, .hold = 1);
    OFFER(.to = word);
    after_all();
    wait_until(pool_record(held)->begun);
    return held;
}

static void expect_closed(void) {
    assert_ok(ust_join(sys, ust_device_pool_actor(pool), PATIENCE, NULL));
    expect_status(offer_cue(CUE(), NEVER), UST_E_SHUTDOWN);
    expect_ok(ust_device_pool_module_free(pool, module));
    cr_expect_not(has_children());
}

HOST_TEST(a_stopped_pool_finishes_its_work_and_closes_its_supervised_members) {
    fixture_start();
    ust_actor supervisor;
    assert_ok(ust_supervisor_spawn(sys, NULL, &supervisor));
    open_pool(CREW, UST_DEVICE_POOL(.device = UST_DEVICE(.supervisor = supervisor)));
    uint64_t held = leave_work_pending();
    assert_ok(ust_stop(sys, ust_device_pool_actor(pool), UST_OK));
    wait_until(ust_device_pool_after_all(pool, UST_NOWHERE) == UST_E_SHUTDOWN);
    pool_record(held)->released = 1;
    assert_done(held + 1);
    expect_closed();
}

static void end_with_work_pending(bool kills) {
    open_pool(2, UST_DEVICE_POOL(.device = UST_DEVICE(.shutdown_timeout =
                                                          kills ? UST_FOREVER : UST_MS(20))));
    uint64_t held = leave_work_pending();
    ust_actor actor = ust_device_pool_actor(pool);
    assert_ok(kills ? ust_kill(sys, actor) : ust_stop(sys, actor, UST_OK));
    assert_result(held, UST_UNKNOWN, UST_E_SHUTDOWN);
    assert_result(held + 1, UST_NOT_STARTED, UST_E_SHUTDOWN);
    expect_closed();
    close_rig();
}

HOST_TEST(a_pool_that_is_killed_or_out_of_time_fails_its_work) {
    end_with_work_pending(true);
    end_with_work_pending(false);
}

HOST_TEST(a_killed_pool_does_not_wait_for_work_that_went_to_a_member_directly) {
    open_pool(2, UST_DEVICE_POOL(.device = UST_DEVICE(.shutdown_timeout = UST_FOREVER)));
    ust_module pooled = module;
    equip();
    uint64_t held = HOLD();
    assert_ok(ust_kill(sys, ust_device_pool_actor(pool)));
    assert_result(held, UST_UNKNOWN, UST_E_SHUTDOWN);
    module = pooled;
    expect_closed();
}

HOST_TEST(a_system_shutdown_completes_all_that_a_pool_has_accepted) {
    open_pool(CREW, UST_DEVICE_POOL(.device = UST_DEVICE(.shutdown_timeout = UST_MS(20))));
    uint64_t held = leave_work_pending();
    assert_ok(ust_system_shutdown(sys, PATIENCE));
    assert_result(held, UST_UNKNOWN, UST_E_SHUTDOWN);
    assert_result(held + 1, UST_NOT_STARTED, UST_E_SHUTDOWN);
}

HOST_TEST(a_closed_pool_keeps_no_copy_of_its_modules_and_its_host_buffers_stay_valid) {
    enum { PADDING = 4 << 20 };
    fixture_start_with(UST_SYSTEM(.threads = 2, LEDGER_HOOKS));
    open_pool(2, IN_TURN);
    ust_buffer word = pool_word(UST_MEMORY_HOST, 7);
    struct image image = kernels_for(backend);
    void *padded = memcpy(calloc(1, image.size + PADDING), image.bytes, image.size);
    size_t before = ledger.live_bytes;
    assert_ok(
        ust_device_pool_module_load(pool, padded, image.size + PADDING, fresh_address(), &module));
    free(padded);
    assert_done(latest_tag());
    cr_expect_gt(ledger.live_bytes, before + PADDING / 2);
    assert_ok(ust_stop(sys, ust_device_pool_actor(pool), UST_OK));
    assert_ok(ust_join(sys, ust_device_pool_actor(pool), PATIENCE, NULL));
    cr_expect_lt(ledger.live_bytes, before + PADDING / 2);
    expect_number(*words_of(word), 7);
    expect_closed();
}

/* For a call that was given fresh_address(). */
static bool works(ust_status accepted) {
    if (accepted)
        withdraw_tag();
    return !accepted && await(latest_tag())->outcome == UST_DONE;
}

/* Sends a word from one member to every replica, and has a warm-up and a job read it. */
static bool runs_errand(void) {
    struct image image = kernels_for(backend);
    ust_kernel reverse;
    ust_buffer host;
    ust_buffer sealed;
    ust_buffer own;
    uint32_t one = 1;
    if (!works(
            ust_device_pool_module_load(pool, image.bytes, image.size, fresh_address(), &module)) ||
        !works(ust_device_pool_kernel_find(pool, module, "reverse", fresh_address(), &reverse)) ||
        !works(ust_device_pool_buffer_alloc(pool, UST_MEMORY_HOST, 4, fresh_address(), &host)) ||
        !works(
            ust_device_pool_buffer_alloc(pool, UST_MEMORY_SEALED, 4, fresh_address(), &sealed)) ||
        !works(ust_buffer_alloc(member(1), UST_MEMORY_DEVICE, 4, fresh_address(), &own)))
        return false;
    *words_of(host) = 42;
    if (!works(ust_device_pool_copy(pool, COPY(.to = own, .from = host, .size = 4),
                                    fresh_address())) ||
        !works(ust_device_pool_copy(pool, COPY(.to = sealed, .from = own, .size = 4),
                                    fresh_address())))
        return false;
    for (int i = 0; i < 3; i++) {
        *words_of(host) = 0;
        if (!works(ust_device_pool_submit(
                pool,
                UST_JOB(
                    UST_STEPS(UST_LAUNCH(.kernel = reverse, ONE_THREAD, .shared_bytes = 4,
                                         UST_ARGS(UST_IN(sealed), UST_OUT(i ? host : UST_SCRATCH),
                                                  UST_VALUE(one)))),
                    .scratch_size = 4, .warm_up = !i),
                fresh_address())))
            return false;
        expect_number(*words_of(host), i ? 42 : 0);
    }
    return works(ust_device_pool_after_all(pool, fresh_address()));
}

static bool opens_and_works(size_t number) {
    bool open = !ust_device_pool_open(
        sys, 2, UST_DEVICE_POOL(.device = UST_DEVICE(.backend = backend, .in_process = true)),
        &pool, NULL, 0);
    bool worked = open && runs_errand();
    if (open && !worked && !runs_errand())
        cr_expect_fail("no recovery from failing allocation %zu", number);
    return worked;
}

HOST_TEST(any_one_allocation_of_a_device_pool_may_fail) {
    size_t number = fail_each_allocation(opens_and_works);
    cr_expect_gt(number, 80);
}

static void use_two_logical_devices(void) {
    open_pool(2, UST_DEVICE_POOL(.ordinals = (uint32_t[]){0, 0}, .placement = UST_ROUND_ROBIN));
    copy_around((1 << 20) + 5);
    ust_buffer sealed = pool_word(UST_MEMORY_SEALED, 4);
    ust_buffer out = pool_word(UST_MEMORY_HOST, 0);
    assert_result(OFFER(.deed = ILLEGAL_ADDRESS, .idempotent = true), UST_FAILED, UST_E_FAULT);
    wait_until(info_of(0).generation + info_of(1).generation == 3 &&
               info_of(0).health == UST_HEALTH_READY && info_of(1).health == UST_HEALTH_READY);
    uint32_t doers = 0;
    for (uint32_t i = 0; i < 2; i++) {
        doers |= 1U << doer_of(OFFER(.from = sealed, .to = out, .digit = i));
        expect_number(*words_of(out), 40 + i);
    }
    expect_number(doers, 3);
}

ON_BOTH(two_logical_devices_share_a_card_and_outlast_a_fault, use_two_logical_devices, ALONE)

CUDA_TEST(a_pool_takes_all_cards_and_names_both_numbers_when_asked_for_more) {
    open_pool(UST_ALL_DEVICES, IN_TURN);
    uint32_t cards = info().cards;
    expect_number(ust_device_pool_size(pool), cards);
    for (uint32_t i = 0; i < cards; i++) {
        ust_device_info card = info_of(i);
        expect_number(card.ordinal, i);
        cr_expect(card.name[0] && card.memory && card.major);
    }
    expect_no_pool(0, NULL, UST_E_INVALID, "0 devices were asked for, and there are ");
    char words[64];
    snprintf(words, sizeof words, "%u devices were asked for, and there are %u", cards + 1, cards);
    expect_no_pool(cards + 1, UST_DEVICE_POOL(.device = UST_DEVICE(.standbys = UST_NONE)),
                   UST_E_NO_DEVICE, words);
    snprintf(words, sizeof words, "card %u was asked for, and there are %u", cards, cards);
    expect_no_pool(2, UST_DEVICE_POOL(.ordinals = (uint32_t[]){0, cards}), UST_E_NO_DEVICE, words);
}
