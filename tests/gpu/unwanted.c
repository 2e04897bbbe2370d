/* Work that is no longer wanted, or would come too late, in a batcher, a pool and a device. */
#include <stdlib.h>

#include <understudy/batcher.h>
#include <understudy/snapshot.h>

#include "gpu/rig/crew.h"

#define CANCEL(tag) ust_device_pool_cancel(pool, address_of(tag), UST_CANCEL_WAITING)
#define assert_cancelled(tag) assert_result(tag, UST_NOT_STARTED, UST_E_CANCELLED)

HOST_TEST(a_pool_cancels_a_job_that_waits_for_another_or_for_room_and_lets_later_ones_go) {
    open_pool(2, UST_DEVICE_POOL(.device = UST_DEVICE(.max_pending = 3)));
    ust_buffer word = pool_word(UST_MEMORY_HOST, 0);
    uint64_t held = OFFER(.hold = 1, .to = word, .digit = 1);
    wait_until(pool_record(held)->begun);
    uint64_t blocked = OFFER(.from = word, .to = word, .digit = 2);
    uint64_t last = OFFER(.from = word, .to = word, .digit = 3);
    expect_status(CANCEL(held), UST_E_NOT_FOUND);
    expect_ok(CANCEL(blocked));
    assert_cancelled(blocked);
    expect_status(CANCEL(blocked), UST_E_NOT_FOUND);
    pool_record(held)->released = 1;
    assert_done(last);
    expect_number(*words_of(word), 13);

    ust_buffer own = own_buffer(0, UST_MEMORY_HOST, sizeof(uint32_t));
    uint64_t tied[4];
    for (size_t i = 0; i < LENGTH(tied); i++)
        tied[i] = OFFER(.hold = !i, .from = own);
    expect_ok(CANCEL(tied[3]));
    assert_cancelled(tied[3]);
    pool_record(tied[0])->released = 1;
    assert_done(tied[2]);
    expect_number(pool_record(tied[3])->begun, 0);
    expect_refusal(ust_device_pool_cancel(pool, NEVER, 9), UST_E_INVALID, "mode");
    expect_status(ust_device_pool_cancel(pool, UST_NOWHERE, 0), UST_E_NULL_HANDLE);
}

HOST_TEST(a_job_that_a_pool_cancels_on_a_member_goes_to_no_other) {
    open_pool(2, UST_DEVICE_POOL());
    uint64_t held = OFFER(.hold = ALWAYS, .idempotent = true);
    wait_until(pool_record(held)->begun);
    expect_ok(ust_device_pool_cancel(pool, address_of(held), UST_CANCEL_RUNNING));
    expect_status(await(held)->status, UST_E_CANCELLED);
    assert_done(after_all());
    expect_number(pool_record(held)->begun, 1);
}

HOST_TEST(the_members_of_pools_have_distinct_names) {
    static const char *const names[] = {"pool1/0", "pool1/1", "pool2/0", "cards/0"};
    const ust_device_options *each = UST_DEVICE(.backend = backend, .in_process = true);
    ust_device_pool *other = NULL;
    ust_actor found;
    open_pool(2, UST_DEVICE_POOL());
    assert_ok(ust_device_pool_open(sys, 1, UST_DEVICE_POOL(.device = each), &other, NULL, 0));
    for (int i = 0; i < 2; i++)
        expect_status(ust_device_pool_open(sys, 1, UST_DEVICE_POOL(.device = each, .name = "cards"),
                                           &other, NULL, 0),
                      i ? UST_E_NAME_TAKEN : UST_OK);
    for (size_t i = 0; i < LENGTH(names); i++)
        expect_ok(ust_lookup(sys, names[i], &found));
    cr_expect(ust_actor_equal(found, ust_device_actor(ust_device_pool_member(other, 0))));
    expect_refusal(ust_device_pool_open(sys, 1, UST_DEVICE_POOL(.name = ""), &other, NULL, 0),
                   UST_E_INVALID, "name");
}

/* ---- A batcher, whose every batch is this cue. Its tags are those of its slots. ---- */

static struct cue cue;
static ust_actor batcher;
static ust_inbox *caller;

static ust_status submit_batch(void *context, const ust_batch *batch) {
    return pool ? offer_cue(&cue, batch->address) : submit_cue(&cue, batch->address);
}

static ust_status answer(void *context, const ust_batch *batch, uint32_t index, const void **data,
                         size_t *size) {
    return UST_OK;
}

static void start_batcher(uint32_t max_waiting) {
    assert_ok(ust_inbox_open(sys, &caller));
    assert_ok(ust_batcher_spawn(sys,
                                UST_BATCHER(.submit = submit_batch, .answer = answer, .max_size = 1,
                                            .slots = 1, .max_waiting = max_waiting),
                                &batcher));
}

static ust_ticket ask(ust_duration timeout) {
    ust_ticket ticket;
    assert_ok(ust_inbox_ask(caller, batcher, 0, NULL, 0, timeout, 0, &ticket));
    return ticket;
}

static ust_status next_status(void) {
    const ust_message *reply = NULL;
    assert_ok(ust_inbox_receive(caller, PATIENCE, &reply));
    return reply->status;
}

/* The number that follows these words in a snapshot's JSON. */
static uint64_t figure(const char *words) {
    ust_snapshot *snapshot = NULL;
    const char *text = NULL;
    assert_ok(ust_snapshot_take(sys, &snapshot));
    assert_ok(ust_snapshot_format(snapshot, UST_FORMAT_JSON, &text, NULL));
    const char *found = strstr(strstr(text, "\"batchers\""), words);
    cr_assert(found, "%s", text);
    uint64_t value = strtoull(found + strlen(words) + strlen("\":"), NULL, 10);
    ust_snapshot_free(snapshot);
    return value;
}

/* The cue waits for a job that is held. */
static void abandon_a_batch_and_a_request(void) {
    start_batcher(1);
    ust_ticket tickets[] = {ask(UST_FOREVER), ask(UST_FOREVER)};
    ask(UST_FOREVER);
    expect_status(next_status(), UST_E_FULL);
    wait_until(figure("running_batches") == 1 && figure("waiting_requests") == 1);
    for (size_t i = LENGTH(tickets); i--;)
        assert_ok(ust_inbox_cancel(caller, tickets[i]));
    wait_until(!figure("running_batches") && !figure("waiting_requests"));
    cr_expect(figure("abandoned") == 2 && figure("refused_full") == 1 && figure("\"requests") == 3);
    cr_expect(figure("count") == 1 && figure("sum") == 1 && !logged("a batch failed"));
}

HOST_TEST(a_batch_whose_callers_have_gone_is_taken_back_from_a_pool) {
    open_pool(1, UST_DEVICE_POOL());
    cue = (struct cue){.from = pool_word(UST_MEMORY_HOST, 0), .idempotent = true};
    uint64_t held = OFFER(.hold = 1, .to = cue.from);
    abandon_a_batch_and_a_request();
    pool_record(held)->released = 1;
    assert_done(after_all());
    expect_number(pool_record(0)->begun, 0);
}

HOST_TEST(a_batch_whose_callers_have_gone_is_taken_back_from_a_device_if_it_is_idempotent) {
    OPEN();
    cue = (struct cue){.from = make_word(UST_MEMORY_HOST, 0), .idempotent = true};
    uint64_t held = HOLD(.stream = 1, .to = cue.from);
    abandon_a_batch_and_a_request();

    cue.idempotent = false;
    ust_ticket running = ask(UST_FOREVER), waiting = ask(UST_FOREVER);
    wait_until(figure("waiting_requests") == 1);
    assert_ok(ust_inbox_cancel(caller, running));
    assert_ok(ust_inbox_cancel(caller, waiting));
    wait_until(!figure("waiting_requests"));
    release(held);
    wait_until(!figure("running_batches"));
    expect_number(begun(0), 1);
}

/* Each answer brings three more requests. */
HOST_TEST(a_batcher_refuses_what_would_miss_its_deadline_in_its_queue) {
    OPEN();
    cue = (struct cue){.lasts = UST_MS(5), .idempotent = true};
    start_batcher(UST_UNLIMITED);
    ask(UST_MS(400));
    ust_duration until = ust_now() + PATIENCE;
    for (ust_status status; (status = next_status()) != UST_E_OVERLOADED;) {
        cr_assert((!status || status == UST_E_TIMEOUT) && ust_now() < until);
        for (int i = 0; i < (status ? 1 : 3); i++)
            ask(UST_MS(400));
    }
    cr_expect(figure("refused_shed"));
}
