/* The batcher. A request is a part for the kernel `play`, and a batch is a job with a launch for
 * each. The answer is the part's digit, which is also the request's tag. */
#include <understudy/batcher.h>

#include "gpu/rig/cue.h"
#include "support/ledger.h"

enum { SLOTS = 3, BATCH = 16, REQUESTS = 256, TOO_SMALL = UST_E_USER, NO_ANSWER, UNLUCKY = 255 };

static ust_actor batcher;
static ust_inbox *caller;
static ust_buffer board, outputs[SLOTS];
static volatile struct record *records; /* for each request */
static uint32_t asked;
static struct {
    bool came;
    ust_status status;
} replies[REQUESTS];

/* Shared with the callbacks. */
static _Atomic uint32_t batches, refusals;
static _Atomic ust_status submit_gives;
static ust_kernel kernel;
static bool idempotent = true;
static size_t streams_used = 1;
static ust_duration deadline;

static ust_status check(void *context, const ust_message *request) {
    (void)context;
    return request->size == sizeof(struct part) ? UST_OK : (ust_status)TOO_SMALL;
}

static ust_status submit_batch(void *context, const ust_batch *batch) {
    (void)context;
    ust_step steps[BATCH];
    ust_arg args[BATCH][4];
    const uint64_t null = 0;
    for (uint32_t i = 0; i < batch->count; i++) {
        const struct part *part = batch->requests[i]->data;
        const ust_arg own[] = {UST_IN(board, .offset = part->digit * sizeof(struct record)),
                               UST_VALUE(*part), UST_VALUE(null),
                               UST_OUT(outputs[batch->slot], .offset = i * sizeof(uint32_t))};
        steps[i] = (ust_step)UST_LAUNCH(.kernel = kernel, ONE_THREAD, .arg_count = LENGTH(own),
                                        .args = memcpy(args[i], own, sizeof own));
    }
    ust_status status = submit_gives;
    if (!status)
        status = ust_submit(device, streams[batch->slot % streams_used],
                            UST_JOB(.steps = steps, .step_count = batch->count,
                                    .idempotent = idempotent, .deadline = deadline),
                            batch->address);
    if (status) {
        refusals++;
        return status;
    }
    batches++;
    return UST_OK;
}

static ust_status answer(void *context, const ust_batch *batch, uint32_t index, const void **data,
                         size_t *size) {
    (void)context;
    const uint32_t *word = (uint32_t *)data_of(outputs[batch->slot]) + index;
    if (*word == UNLUCKY)
        return (ust_status)NO_ANSWER;
    *data = word;
    *size = sizeof *word;
    return UST_OK;
}

#define CALLBACKS .check = check, .submit = submit_batch, .answer = answer

static void start_batcher(const ust_batcher_options *options) {
    if (!device)
        OPEN();
    kernel = kernel.device ? kernel : play_kernel;
    board = make_buffer(UST_MEMORY_HOST, REQUESTS * sizeof(struct record));
    records = memset(data_of(board), 0, REQUESTS * sizeof(struct record));
    for (size_t i = 0; i < SLOTS; i++)
        outputs[i] = make_buffer(UST_MEMORY_HOST, BATCH * sizeof(uint32_t));
    assert_ok(ust_inbox_open(sys, &caller));
    assert_ok(ust_batcher_spawn(sys, options, &batcher));
}
#define START(...) start_batcher(UST_BATCHER(CALLBACKS, __VA_ARGS__))
/* Only a full batch goes. */
#define START_FULL(size, ...) START(.max_size = size, .max_wait = UST_FOREVER, __VA_ARGS__)

static ust_duration timeout = UST_FOREVER;
static ust_ticket latest_ticket;

static uint32_t ask(struct part part, size_t size) {
    part.digit = asked++;
    assert_ok(ust_inbox_ask(caller, batcher, 0, &part, size, timeout, part.digit, &latest_ticket));
    return part.digit;
}
#define ASK(...) ask((struct part){__VA_ARGS__}, sizeof(struct part))

static void ask_innocently(uint32_t count) {
    while (count--)
        ASK();
}

static ust_status reply_to(uint32_t tag) {
    while (!replies[tag].came) {
        const ust_message *message = NULL;
        assert_ok(ust_inbox_receive(caller, PATIENCE, &message));
        cr_assert_not(replies[message->tag].came);
        replies[message->tag].came = true;
        replies[message->tag].status = message->status;
        expect_number(message->size, message->status ? 0 : sizeof(uint32_t));
        if (message->size)
            expect_number(*(const uint32_t *)message->data, message->tag);
    }
    return replies[tag].status;
}

static void expect_replies(uint32_t first, uint32_t end, ust_status status) {
    for (uint32_t tag = first; tag < end; tag++)
        expect_status(reply_to(tag), status);
}

/* When this returns, the batcher has handled all that was sent to it. */
static void catch_up(void) {
    expect_status(reply_to(ask((struct part){0}, 1)), (ust_status)TOO_SMALL);
}

HOST_TEST(a_batcher_sends_full_batches_at_once_and_each_caller_gets_its_own_answer) {
    START_FULL(BATCH, .slots = SLOTS);
    ask_innocently(REQUESTS);
    expect_replies(0, UNLUCKY, UST_OK);
    expect_status(reply_to(UNLUCKY), (ust_status)NO_ANSWER);
    expect_number(batches, REQUESTS / BATCH);
}

HOST_TEST(a_batcher_sends_a_partial_batch_at_its_deadline_and_not_before) {
    START(.max_size = BATCH, .max_wait = UST_MS(30));
    for (int i = 0; i < 2; i++) {
        ust_duration began_at = ust_now();
        expect_ok(reply_to(ASK()));
        cr_expect_geq(ust_now() - began_at, UST_MS(30));
    }
}

HOST_TEST(a_batcher_refuses_a_malformed_request_alone) {
    START_FULL(2, .slots = 1);
    uint32_t before = ASK(), malformed = ask((struct part){0}, 0), after = ASK();
    expect_status(reply_to(malformed), (ust_status)TOO_SMALL);
    expect_ok(reply_to(before));
    expect_ok(reply_to(after));
    expect_number(batches, 1);
}

HOST_TEST(a_batcher_bounds_its_batches_in_flight_and_its_waiting_requests) {
    START_FULL(2, .slots = 2, .max_waiting = 4);
    uint32_t held = ASK(.hold = 1);
    ask_innocently(9);
    expect_replies(8, 10, UST_E_FULL);
    expect_number(batches, 2);
    records[held].released = 1;
    expect_replies(0, 8, UST_OK);
}

HOST_TEST(a_batcher_waits_while_the_device_is_full_of_others_jobs) {
    START_FULL(2, .slots = SLOTS);
    submit_gives = UST_E_FULL;
    ask_innocently(6);
    wait_until(refusals >= 3);
    submit_gives = UST_OK;
    expect_replies(0, 6, UST_OK);
    expect_number(batches, 3);
}

HOST_TEST(a_batcher_waits_while_the_device_is_full_of_its_own_jobs) {
    OPEN(.max_pending = 1);
    START_FULL(2, .slots = SLOTS);
    uint32_t held = ASK(.hold = 1);
    ask_innocently(7);
    wait_until(refusals);
    records[held].released = 1;
    expect_replies(0, 8, UST_OK);
}

HOST_TEST(a_batcher_runs_no_request_whose_caller_has_timed_out_or_cancelled) {
    START_FULL(2, .slots = 1);
    uint32_t held = ASK(.hold = 1);
    ASK();
    uint32_t patient = ASK();
    ASK(.deed = ILLEGAL_ADDRESS);
    assert_ok(ust_inbox_cancel(caller, latest_ticket));
    timeout = UST_MS(1);
    expect_status(reply_to(ASK(.deed = ILLEGAL_ADDRESS)), UST_E_TIMEOUT);
    timeout = UST_FOREVER;
    records[held].released = 1;
    expect_ok(reply_to(held));
    catch_up();
    expect_number(batches, 1); /* the one that is left waits for company */
    expect_ok(reply_to(ASK()));
    expect_ok(reply_to(patient));
    expect_number(info().faults, 0);
}

HOST_TEST(abandoned_requests_keep_no_other_out_of_a_batcher) {
    START_FULL(2, .slots = 1, .max_waiting = 4);
    uint32_t held = ASK(.hold = 1);
    ASK();
    for (int i = 0; i < 4; i++) {
        ASK();
        ust_ticket queued = latest_ticket;
        catch_up();
        assert_ok(ust_inbox_cancel(caller, queued));
    }
    uint32_t first = ASK(), second = ASK();
    catch_up();
    records[held].released = 1;
    expect_ok(reply_to(first));
    expect_ok(reply_to(second));
    expect_number(batches, 2);
}

HOST_TEST(a_batcher_is_told_when_a_full_device_has_room_and_does_not_ask_meanwhile) {
    OPEN(.max_pending = 1);
    START_FULL(2, .slots = 1);
    uint64_t other = HOLD();
    ask_innocently(2);
    timeout = UST_MS(20); /* many times what a poll would wait */
    expect_status(reply_to(ASK()), UST_E_TIMEOUT);
    timeout = UST_FOREVER;
    catch_up();
    expect_number(refusals, 1);
    release(other);
    expect_replies(0, 2, UST_OK);
}

static void poison_two_of_a_batch(void) {
    for (uint32_t i = 0; i < BATCH; i++)
        ASK(.deed = i == 1 || i == 14 ? ILLEGAL_ADDRESS : BEHAVE);
    for (uint32_t i = 0; i < BATCH; i++)
        expect_status(reply_to(i), i == 1 || i == 14 ? UST_E_FAULT : UST_OK);
}

DEVICE_TEST(a_batcher_spends_one_worker_on_a_poisoned_batch_and_one_on_each_poison) {
    START_FULL(BATCH, .slots = SLOTS);
    poison_two_of_a_batch();
    expect_number(info().faults, 3);
    expect_number(batches, 1 + BATCH);
}

HOST_TEST(a_batcher_explains_a_failure_if_it_is_asked_to) {
    START_FULL(1, .explain_failures = true);
    ASK(.deed = ILLEGAL_ADDRESS);
    const ust_message *reply = NULL;
    assert_ok(ust_inbox_receive(caller, PATIENCE, &reply));
    expect_status(reply->status, UST_E_FAULT);
    cr_assert_gt(reply->size, sizeof "SIGSEGV");
    const char *detail = (const char *)reply->data + sizeof "SIGSEGV";
    cr_expect_str_eq(reply->data, "SIGSEGV");
    cr_expect(strstr(detail, "kernel play"), "%s", detail);
    expect_number(reply->size, sizeof "SIGSEGV" + strlen(detail) + 1);
}

HOST_TEST(a_batcher_splits_again_until_each_poison_is_alone) {
    START_FULL(BATCH, .slots = 1, .parts = 4);
    poison_two_of_a_batch();
    expect_number(info().faults, 1 + 2 + 2);
    expect_number(batches, 1 + 4 + 2 * 4);
}

HOST_TEST(a_batcher_finds_the_poison_among_batches_that_the_device_will_not_replay) {
    idempotent = false;
    streams_used = SLOTS;
    START_FULL(2, .slots = SLOTS);
    uint32_t bystander = ASK(.hold = 1);
    ASK();
    wait_until(records[bystander].begun);
    uint32_t poison = ASK(.deed = ILLEGAL_ADDRESS), last = ASK();
    expect_replies(0, poison, UST_OK);
    expect_status(reply_to(poison), UST_E_FAULT);
    expect_ok(reply_to(last));
}

HOST_TEST(a_batcher_fails_a_request_that_hangs_and_no_other) {
    deadline = UST_MS(500);
    START_FULL(2, .slots = 1);
    uint32_t hung = ASK(.hold = ALWAYS), innocent = ASK();
    expect_status(reply_to(hung), UST_E_DEADLINE);
    expect_ok(reply_to(innocent));
}

HOST_TEST(a_batcher_retries_an_unknown_outcome_a_bounded_number_of_times) {
    idempotent = false;
    START_FULL(2, .max_attempts = 2);
    for (uint32_t kills = 1; kills <= 2; kills++) {
        uint32_t held = ASK(.hold = kills);
        ASK();
        for (uint32_t i = 1; i <= kills; i++) {
            wait_until(records[held].begun == i);
            fail_over();
        }
        expect_status(reply_to(held), kills == 1 ? UST_OK : UST_E_WORKER_LOST);
        expect_ok(reply_to(held + 1));
        expect_number(records[held].begun, 2);
    }
}

HOST_TEST(a_batcher_gives_up_no_request_for_the_company_of_one_that_kills_workers) {
    enum { ATTEMPTS = 3 };
    idempotent = false;
    START_FULL(BATCH, .slots = SLOTS, .parts = 2, .max_attempts = ATTEMPTS);
    uint32_t killer = ASK(.hold = ALWAYS);
    ask_innocently(BATCH - 1);
    for (uint32_t i = 1; i <= ATTEMPTS; i++) {
        wait_until(records[killer].begun == i);
        fail_over();
    }
    expect_status(reply_to(killer), UST_E_WORKER_LOST);
    expect_replies(killer + 1, asked, UST_OK);
    expect_number(batches, ATTEMPTS - 1 + BATCH);
}

HOST_TEST(a_batcher_does_not_split_for_an_error_that_no_request_causes) {
    OPEN();
    kernel = find_kernel("nothing");
    START_FULL(4, .slots = 1);
    ask_innocently(4);
    expect_replies(0, 4, UST_E_BAD_ARGUMENTS);
    expect_number(batches, 1);
    wait_until(logged("a batch failed: kernel nothing") == 1);

    assert_ok(ust_buffer_free(device, board));
    ask_innocently(4);
    expect_replies(4, 8, UST_E_FREED);
    expect_number(refusals, 1);
}

HOST_TEST(a_restarted_batcher_has_answered_all_and_leaves_a_running_job_its_slot) {
    OPEN();
    ust_actor supervisor;
    assert_ok(ust_supervisor_spawn(sys, NULL, &supervisor));
    START_FULL(2, .slots = 1, .supervisor = supervisor);
    for (int i = 0; i < 2; i++) {
        uint32_t held = ASK(.hold = 1);
        ask_innocently(2);
        catch_up();
        assert_ok(i ? ust_kill(sys, batcher) : ust_stop(sys, batcher, UST_E_FAILED));
        expect_replies(held, held + 3, UST_E_DEAD);

        uint32_t next = ASK();
        ASK();
        catch_up();
        expect_number(batches, 2 * i + 1);
        records[held].released = 1;
        expect_replies(next, next + 2, UST_OK);
    }
}

HOST_TEST(a_batcher_that_is_stopped_answers_running_and_waiting_requests) {
    START_FULL(2, .slots = 1);
    uint32_t held = ASK(.hold = 1);
    ask_innocently(4);
    assert_ok(ust_stop(sys, batcher, UST_OK));
    assert_ok(ust_join(sys, batcher, PATIENCE, NULL));
    expect_replies(0, asked, UST_E_SHUTDOWN);
    records[held].released = 1;
}

HOST_TEST(a_batcher_answers_every_request_at_a_shutdown) {
    OPEN(.shutdown_timeout = UST_MS(1));
    START_FULL(2, .slots = 2);
    ASK(.hold = 1);
    ask_innocently(8);
    catch_up();
    assert_ok(ust_system_shutdown(sys, PATIENCE));
    expect_replies(0, 9, UST_E_SHUTDOWN);
}

static ust_status decline(void *context, const ust_batch *batch) {
    (void)context;
    (void)batch;
    return (ust_status)NO_ANSWER;
}

HOST_TEST(a_batcher_outlives_any_one_failed_allocation) {
    bool reached = true;
    for (size_t number = 1; reached; number++) {
        fixture_start_with(UST_SYSTEM(.threads = 1, LEDGER_HOOKS));
        assert_ok(
            ust_batcher_spawn(sys, UST_BATCHER(.submit = decline, .answer = answer), &batcher));
        ledger.fail_at = ledger.calls + number;
        ust_status status = ust_ask_wait(sys, batcher, 0, NULL, 0, UST_FOREVER, NULL, NULL);
        reached = ledger.calls >= ledger.fail_at;
        ledger.fail_at = 0;
        if (!reached || status != UST_E_NO_MEMORY)
            expect_status(status, (ust_status)NO_ANSWER);
        expect_status(ust_ask_wait(sys, batcher, 0, NULL, 0, PATIENCE, NULL, NULL),
                      (ust_status)NO_ANSWER);
        fixture_stop();
        expect_number(ledger.live, 0);
    }
}

#define expect_refused(status, words, ...) \
    expect_refusal(ust_batcher_spawn(sys, UST_BATCHER(__VA_ARGS__), NULL), status, words)

HOST_TEST(a_batcher_names_the_option_that_is_wrong) {
    fixture_start();
    expect_refused(UST_E_INVALID, "answer", .submit = submit_batch);
    expect_refused(UST_E_LIMIT, "max_size", CALLBACKS, .max_size = UST_MAX_BATCH_SIZE + 1);
    expect_refused(UST_E_LIMIT, "slots", CALLBACKS, .slots = UST_MAX_BATCH_SLOTS + 1);
    expect_refused(UST_E_INVALID, "max_waiting", CALLBACKS, .max_waiting = 1);
    expect_refused(UST_E_INVALID, "max_wait", CALLBACKS, .max_wait = -2);
    expect_refused(UST_E_INVALID, "parts", CALLBACKS, .parts = 1);
    expect_ok(ust_batcher_spawn(sys, UST_BATCHER(CALLBACKS, .name = "one"), NULL));
    expect_refused(UST_E_NAME_TAKEN, "", CALLBACKS, .name = "one");
}
