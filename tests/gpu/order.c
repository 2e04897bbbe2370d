/* Which jobs wait for which, what may be freed under them, and where their completions go. */
#include <pthread.h>

#include "gpu/rig/cue.h"
#include "support/puppet.h"

CALM_TEST(a_stream_runs_and_completes_its_jobs_in_order) {
    enum { JOBS = 700 }; /* more than a worker is given at once */
    OPEN();
    uint64_t first = HOLD();
    for (size_t i = 0; i < JOBS; i++)
        PLAY();
    uint64_t barrier = submit(0, UST_JOB(.step_count = 0));
    assert_done(PLAY(.stream = 1));
    expect_number(begun(first + 1), 0);
    expect_number(info().pending, JOBS + 2);
    release(first);
    for (uint64_t tag = first; tag < barrier; tag++) {
        cr_assert_lt(assert_done(tag)->place, assert_done(tag + 1)->place);
        expect_number(ended(tag), 1);
    }
    expect_number(info().pending, 0);
}

CALM_TEST(streams_wait_for_each_other_only_where_one_of_them_writes) {
    OPEN();
    ust_buffer shared = make_word(UST_MEMORY_DEVICE, 1);
    ust_buffer early = make_word(UST_MEMORY_DEVICE, 0);
    ust_buffer late = make_word(UST_MEMORY_DEVICE, 0);
    uint64_t reader = HOLD(.stream = 0, .from = shared, .to = early);
    assert_done(PLAY(.stream = 1, .from = shared));
    uint64_t writer = PLAY(.stream = 1, .from = shared, .to = shared, .digit = 2, .hold = 1);
    uint64_t next = PLAY(.stream = 2, .from = shared, .to = shared, .digit = 3);
    PLAY(.stream = 0, .from = shared, .to = late, .digit = 4);
    assert_done(PLAY(.stream = 3));
    expect_number(begun(writer), 0);
    release(reader);
    wait_until(begun(writer));
    assert_done(PLAY(.stream = 3));
    expect_number(begun(next), 0);
    release(writer);
    expect_number(read_word(early), 10);
    expect_number(read_word(late), 1234);
}

enum { SUBMITS = 200 };

static ust_buffer counter;
static ust_kernel total;

static void *count_on(void *stream) {
    struct bulk one = {{1}};
    for (size_t i = 0; i < SUBMITS; i++)
        expect_ok(
            ust_submit(device, *(ust_stream *)stream,
                       UST_JOB(UST_STEPS(UST_LAUNCH(.kernel = total, ONE_THREAD,
                                                    UST_ARGS(UST_INOUT(counter), UST_VALUE(one))))),
                       UST_NOWHERE));
    return NULL;
}

CALM_TEST(writers_from_many_threads_on_many_streams_lose_no_update) {
    OPEN();
    total = find_kernel("total");
    counter = make_word(UST_MEMORY_DEVICE, 0);
    pthread_t threads[STREAMS];
    for (size_t i = 0; i < STREAMS; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, count_on, &streams[i]), 0);
    for (size_t i = 0; i < STREAMS; i++)
        pthread_join(threads[i], NULL);
    expect_number(read_word(counter), STREAMS * SUBMITS);
}

CALM_TEST(what_is_freed_while_jobs_use_it_lasts_until_they_end) {
    OPEN();
    ust_buffer out = make_word(UST_MEMORY_HOST, 0);
    uint64_t unused = info().memory_used;
    ust_buffer chain[] = {make_word(UST_MEMORY_SEALED, 1), make_word(UST_MEMORY_DEVICE, 0),
                          make_word(UST_MEMORY_HOST, 0), make_word(UST_MEMORY_DURABLE, 0), out};
    uint64_t used = info().memory_used;
    uint64_t first = HOLD(.from = chain[0], .to = chain[1], .digit = 2);
    for (uint32_t i = 1; i < 4; i++)
        PLAY(.stream = i % 3, .from = chain[i], .to = chain[i + 1], .digit = i + 2);
    for (size_t i = 0; i < 4; i++)
        assert_ok(ust_buffer_free(device, chain[i]));
    assert_ok(ust_module_free(device, module));
    assert_ok(ust_stream_free(device, streams[1]));
    expect_number(info().memory_used, used);
    release(first);
    expect_number(read_word(out), 12345);
    expect_number(info().memory_used, unused);
}

CALM_TEST(a_full_queue_refuses_jobs_until_one_ends) {
    OPEN(.max_pending = 3);
    uint64_t first = HOLD();
    uint64_t second = PLAY(.hold = 1);
    PLAY();
    expect_status(submit_cue(CUE(.stream = 1), NEVER), UST_E_FULL);
    release(first);
    assert_done(first);
    uint64_t last = PLAY();
    expect_status(submit_cue(CUE(.stream = 1), NEVER), UST_E_FULL);
    release(second);
    assert_done(last);
}

enum { OWN_TAG = TAGS - 2 };

static void submit_held(void) {
    expect_ok(submit_cue(CUE(.hold = 1), UST_TO(ust_self(sys), OWN_TAG)));
}

static void submit_plain(void) {
    expect_ok(submit_cue(CUE(), UST_TO(ust_self(sys), OWN_TAG + 1)));
}

CALM_TEST(a_completion_for_an_earlier_incarnation_is_a_dead_letter) {
    OPEN();
    ust_actor supervisor;
    assert_ok(ust_supervisor_spawn(sys, NULL, &supervisor));
    ust_actor client = PUPPET(.supervisor = supervisor);
    perform(client, submit_held);
    make_return(client, UST_E_FAILED);
    perform(client, submit_plain);
    release(OWN_TAG);
    expect_notice(UST_MSG_COMPLETION, OWN_TAG + 1, UST_OK);
    struct dead_letter letter = dead_letter_at(0);
    expect_number(letter.type, UST_MSG_COMPLETION);
    expect_number(letter.tag, OWN_TAG);
    expect_number(dead_letter_count(), 1);
}

HOST_TEST(a_full_mailbox_does_not_refuse_a_completion) {
    OPEN();
    ust_actor client = PUPPET(.capacity = 1);
    hold(client);
    say(client, 1);
    assert_status(ust_send(sys, client, NUMBER, NULL, 0), UST_E_FULL);
    assert_ok(submit_cue(CUE(), UST_TO(client, OWN_TAG)));
    wait_until(info().pending == 0);
    let_go();
    expect_numbers(1, 1);
    expect_notice(UST_MSG_COMPLETION, OWN_TAG, UST_OK);
}

DEVICE_TEST(a_job_that_runs_alone_is_blamed_for_its_fault_and_harms_no_other) {
    OPEN();
    uint64_t before = HOLD();
    uint64_t guilty = PLAY(.stream = 1, .alone = true, .hold = 1, .deed = ILLEGAL_ADDRESS);
    release(before);
    wait_until(begun(guilty));
    expect_number(ended(before), 1);
    uint64_t after = PLAY(.stream = 2, .hold = 1);
    release(guilty);
    assert_result(guilty, UST_FAILED, UST_E_FAULT);
    release(after);
    expect_number(assert_done(before)->generation, 1);
    expect_number(assert_done(after)->generation, 2);
    expect_number(begun(after), 1);
}

HOST_TEST(jobs_that_run_alone_one_after_another_let_an_older_job_in) {
    OPEN();
    uint64_t first = HOLD(.alone = true, .lasts = UST_MS(20));
    uint64_t older = PLAY(.stream = 1);
    uint64_t second = PLAY(.alone = true, .hold = ALWAYS);
    release(first);
    assert_done(older);
    release(second);
    assert_done(second);
}

HOST_TEST(jobs_that_run_alone_one_after_another_let_a_suspect_in) {
    OPEN(.standbys = UST_NONE);
    uint64_t innocent = HOLD(.idempotent = true);
    uint64_t guilty = HOLD(.stream = 1, .idempotent = true, .deed = ILLEGAL_ADDRESS);
    uint64_t first = PLAY(.stream = 2, .alone = true, .hold = ALWAYS);
    uint64_t second = PLAY(.stream = 2, .alone = true, .hold = ALWAYS);
    release(guilty);
    /* The DeviceActor logs the loss in the step that makes the suspects, and answers after it. */
    wait_until(logged("is lost") && info().generation >= 2);
    cr_assert_neq(
        ust_ask_wait(sys, ust_device_actor(device), NUMBER, NULL, 0, PATIENCE, NULL, NULL),
        UST_E_TIMEOUT);
    release(first);
    assert_done(innocent);
    assert_result(guilty, UST_FAILED, UST_E_FAULT);
    release(second);
    assert_done(second);
}

/* For ThreadSanitizer: the stream's actor is woken for the job as its place gets a new owner. */
HOST_TEST(a_stream_is_freed_and_made_again_while_its_actor_wakes) {
    OPEN();
    for (int round = 0; round < 200; round++) {
        uint64_t tag = PLAY();
        bool cancelled = ust_job_cancel(device, address_of(tag), UST_CANCEL_WAITING) == UST_OK;
        assert_ok(ust_stream_free(device, streams[0]));
        assert_ok(ust_stream_create(device, &streams[0]));
        expect_status(await(tag)->status, cancelled ? UST_E_CANCELLED : UST_OK);
    }
    expect_unharmed();
}
