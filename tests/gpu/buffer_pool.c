/* Pools of pinned buffers. The test's thread holds its leases through the inbox `own`. */
#include <pthread.h>
#include <understudy/buffer_pool.h>

#include "gpu/rig/cue.h"
#include "gpu/rig/sabotage.h"
#include "support/ledger.h"
#include "support/puppet.h"

enum { SIZE = 1000 };

static ust_buffer_pool pool;
static ust_inbox *own;

static ust_inbox *open_inbox(void) {
    ust_inbox *opened = NULL;
    expect_ok(ust_inbox_open(sys, &opened));
    return opened;
}

static ust_status create(uint32_t count, size_t size, ust_address address) {
    return ust_buffer_pool_create(device, UST_BUFFER_POOL(.count = count, .size = size), address,
                                  &pool);
}

static void open_pool(uint32_t count) {
    if (!device)
        OPEN();
    own = open_inbox();
    assert_ok(create(count, SIZE, fresh_address()));
    assert_done(latest_tag());
}

static ust_buffer_pool_info query(bool reset) {
    ust_buffer_pool_info now = UST_INIT(ust_buffer_pool_info);
    expect_ok(ust_buffer_pool_query(device, pool, reset, &now));
    return now;
}

static ust_status try_for(ust_inbox *holder) {
    return ust_buffer_pool_try(device, pool, holder, UST_REF(ust_buffer_pool_lease));
}

static ust_buffer_pool_lease take(ust_inbox *holder) {
    ust_buffer_pool_lease lease = UST_INIT(ust_buffer_pool_lease);
    expect_ok(ust_buffer_pool_try(device, pool, holder, &lease));
    return lease;
}

static ust_ticket ask(ust_inbox *holder, ust_duration timeout, uint64_t tag) {
    ust_ticket ticket = {0};
    expect_ok(ust_buffer_pool_acquire(device, pool, holder, timeout, tag, &ticket));
    return ticket;
}

static void give_back(ust_buffer_pool_lease lease) {
    expect_ok(ust_buffer_pool_release(device, lease.buffer));
}

static ust_buffer_pool_lease expect_reply(uint64_t tag, ust_status status) {
    const ust_message *reply = NULL;
    assert_ok(ust_inbox_receive(own, PATIENCE, &reply));
    expect_number(reply->type, UST_MSG_REPLY);
    expect_number(reply->tag, tag);
    assert_status(reply->status, status);
    expect_number(reply->size, status ? 0 : sizeof(ust_buffer_pool_lease));
    return status ? (ust_buffer_pool_lease){0} : *(const ust_buffer_pool_lease *)reply->data;
}

static void expect_no_reply(void) {
    const ust_message *reply = NULL;
    expect_status(ust_inbox_receive(own, 0, &reply), UST_E_TIMEOUT);
}

DEVICE_TEST(pooled_buffers_work_across_a_rebuild_and_wait_for_a_dead_holders_job) {
    open_pool(3);
    ust_inbox *doomed = open_inbox();
    ust_buffer_pool_lease in = take(own);
    ust_buffer_pool_lease out = take(own);
    ust_buffer_pool_lease busy = take(doomed);
    *(uint32_t *)in.data = 4;
    uint64_t running = HOLD(.to = busy.buffer);
    ust_inbox_close(doomed);
    ask(own, UST_FOREVER, 1);
    expect_no_reply();
    int32_t lost = info().worker_pid;
    PLAY(.stream = 1, .deed = ILLEGAL_ADDRESS);
    ust_buffer_pool_lease next = expect_reply(1, UST_OK);
    cr_expect(has_ended(lost), "the buffer came back before the fence");
    expect_number(await(running)->outcome, UST_UNKNOWN);
    cr_expect_eq(next.data, busy.data);
    PLAY(.from = in.buffer, .to = next.buffer, .digit = 2);
    RUN(UST_COPY(.to = out.buffer, .to_offset = SIZE - 4, .from = next.buffer, .size = 4));
    expect_number(((uint32_t *)out.data)[SIZE / 4 - 1], 42);
    expect_number(*(uint32_t *)in.data, 4);
}

HOST_TEST(a_released_buffer_comes_back_when_its_last_job_ends) {
    open_pool(1);
    ust_buffer_pool_lease lease = take(own);
    uint64_t writer = HOLD(.to = lease.buffer, .digit = 7);
    uint64_t reader = PLAY(.stream = 1, .from = lease.buffer, .hold = 1);
    give_back(lease);
    release(writer);
    wait_until(begun(reader));
    expect_status(try_for(own), UST_E_TIMEOUT);
    release(reader);
    assert_done(reader);
    expect_number(*(uint32_t *)take(own).data, 7);
}

HOST_TEST(a_pool_serves_in_order_past_those_that_time_out_or_cancel) {
    open_pool(1);
    ust_buffer_pool_lease lease = take(own);
    ask(own, UST_MS(2), 1);
    ust_ticket waiting = ask(own, UST_FOREVER, 2);
    ust_ticket granted = ask(own, UST_FOREVER, 3);
    for (uint64_t tag = 4; tag < 8; tag++)
        ask(own, tag % 2 ? UST_FOREVER : 2 * PATIENCE, tag);
    ust_duration asked_at = ust_now();
    expect_reply(1, UST_E_TIMEOUT);
    ust_duration six_waited = ust_now() - asked_at;
    ask(own, 0, 8);
    expect_ok(ust_inbox_cancel(own, waiting));
    give_back(lease);
    expect_ok(ust_inbox_cancel(own, granted));
    expect_reply(8, UST_E_TIMEOUT);
    for (uint64_t tag = 4; tag < 8; tag++) {
        lease = expect_reply(tag, UST_OK);
        expect_no_reply();
        expect_number(query(false).waiting, 7 - tag);
        give_back(lease);
        expect_status(try_for(own), tag < 7 ? UST_E_TIMEOUT : UST_OK);
    }
    ust_buffer_pool_info seen = query(true);
    expect_number(seen.waits, 8);
    expect_number(seen.timeouts, 2);
    expect_number(seen.acquires, 7);
    cr_expect_geq(seen.total_wait, UST_MS(2) + 6 * six_waited);
    cr_expect_eq(seen.starvation, 11.0 / 13);
    expect_number(query(false).most_available + query(false).requests, 0);
}

HOST_TEST(a_pool_refuses_ended_leases_and_bad_input) {
    open_pool(1);
    ust_buffer_pool_lease old = take(own);
    give_back(old);
    expect_status(ust_buffer_pool_release(device, old.buffer), UST_E_FREED);
    ust_buffer_pool_lease lease = take(own);
    cr_expect(lease.data == old.data && lease.data == data_of(lease.buffer) && lease.size == SIZE);
    expect_status(ust_buffer_pool_release(device, old.buffer), UST_E_FREED);
    expect_status(ust_buffer_pool_adopt(device, old.buffer, own), UST_E_FREED);
    expect_status(submit_cue(CUE(.to = old.buffer), NEVER), UST_E_FREED);
    expect_status(TRY(UST_STEPS(UST_ZERO(.to = lease.buffer, .size = SIZE + 1))),
                  UST_E_OUT_OF_RANGE);
    expect_refusal(ust_buffer_free(device, lease.buffer), UST_E_INVALID, "pool_release");
    expect_refusal(ust_buffer_pool_release(device, make_buffer(UST_MEMORY_HOST, 1)), UST_E_INVALID,
                   "no pool");
    give_back(lease);
    expect_status(try_for(NULL), UST_E_NOT_IN_ACTOR);
    expect_refusal(ust_buffer_pool_try(device, pool, own, &(ust_buffer_pool_lease){0}),
                   UST_E_INVALID, "struct_size");
    expect_refusal(ust_buffer_pool_acquire(device, pool, own, -1, 0, NULL), UST_E_INVALID,
                   "negative");
    expect_status(ust_buffer_pool_free(device, (ust_buffer_pool){0}), UST_E_NULL_HANDLE);
    expect_refusal(create(0, 1, NEVER), UST_E_INVALID, "count");
    expect_refusal(create(1, 0, NEVER), UST_E_INVALID, "size");
    expect_refusal(create(UST_MAX_BUFFER_POOL_COUNT + 1, 1, NEVER), UST_E_LIMIT, "POOL_COUNT");
    expect_refusal(create(2, SIZE_MAX / 2 + 1, NEVER), UST_E_LIMIT, "POOL_BYTES");
    expect_number(query(false).available, 1);
    expect_ok(create(UST_MAX_BUFFER_POOL_COUNT, 1, UST_NOWHERE));
    take(own);
    expect_number((uintptr_t)take(own).data % 256, 0);
}

/* ---- Actors as holders ---- */

static ust_buffer_pool_lease held;
static ust_ticket pending;
static _Atomic uint32_t grants, available_in_stop, available_in_restart;

/* Cancelling the ticket of the message in hand changes nothing. */
static ust_status keep_grants(ust_system *system, void *state, const ust_message *message) {
    if (message->type != UST_MSG_REPLY)
        return puppet_receive(system, state, message);
    expect_ok(message->status);
    if (message->tag)
        expect_ok(ust_cancel(system, pending));
    held = *(const ust_buffer_pool_lease *)message->data;
    grants++;
    return UST_OK;
}

static void ask_one(void) {
    pending = ask(NULL, UST_FOREVER, grants);
}

static void take_one(void) {
    held = take(NULL);
}

static void adopt_held(void) {
    expect_ok(ust_buffer_pool_adopt(device, held.buffer, NULL));
}

static void note_stop(ust_system *system, void *state, ust_status reason) {
    available_in_stop = query(false).available;
}

static ust_status note_restart(ust_system *system, void *state, ust_status reason) {
    available_in_restart = query(false).available;
    return UST_OK;
}

static void end_actor(ust_actor actor) {
    assert_ok(ust_stop(sys, actor, UST_OK));
    assert_ok(ust_join(sys, actor, PATIENCE, NULL));
}

HOST_TEST(a_restart_returns_pooled_buffers_after_the_stop_hook) {
    open_pool(3);
    ust_actor supervisor;
    assert_ok(ust_supervisor_spawn(sys, NULL, &supervisor));
    ust_actor actor = PUPPET(.receive = keep_grants, .supervisor = supervisor, .stop = note_stop,
                             .restart = note_restart);
    perform(actor, take_one);
    for (uint32_t i = 1; i < 3; i++) {
        perform(actor, ask_one);
        wait_until(grants == i);
    }
    perform(actor, ask_one);
    expect_number(query(false).waiting, 1);
    make_return(actor, UST_E_USER);
    catch_up(actor);
    expect_number(available_in_stop, 0);
    expect_number(available_in_restart, 3);
    expect_number(query(false).acquires, 3);
    expect_status(ust_buffer_pool_release(device, held.buffer), UST_E_FREED);
}

HOST_TEST(a_pools_grant_passes_a_full_mailbox_and_comes_back_unread_from_the_dead) {
    open_pool(1);
    ust_actor actor = PUPPET(.receive = keep_grants, .capacity = 1);
    for (int dies = 0; dies < 2; dies++) {
        ust_buffer_pool_lease lease = take(own);
        perform(actor, ask_one);
        hold(actor);
        assert_ok(ust_send(sys, actor, PUPPET_ECHO, NULL, 0));
        expect_status(ust_send(sys, actor, PUPPET_ECHO, NULL, 0), UST_E_FULL);
        give_back(lease);
        expect_status(try_for(own), UST_E_TIMEOUT);
        if (dies)
            assert_ok(ust_kill(sys, actor));
        let_go();
        wait_until(grants == 1);
        if (!dies)
            give_back(held);
    }
    assert_ok(ust_join(sys, actor, PATIENCE, NULL));
    expect_number(query(false).available, 1);
    expect_number(grants, 1);
}

HOST_TEST(a_pooled_buffer_ends_with_whoever_adopted_it_last) {
    open_pool(1);
    ust_actor first = PUPPET();
    ust_actor second = PUPPET();
    ust_actor third = PUPPET();
    perform(first, take_one);
    perform(second, adopt_held);
    end_actor(first);
    expect_number(query(false).available, 0);
    end_actor(second);
    perform(third, take_one);
    give_back(held);
    take(own);
    end_actor(third);
    expect_number(query(false).available, 0);
}

static ust_buffer hoard[1000];

static void take_all(void) {
    for (size_t i = 0; i < LENGTH(hoard); i++)
        hoard[i] = take(NULL).buffer;
}

/* The death returns them from the first on, and the test adopts them from the last. */
HOST_TEST(pooled_buffers_may_be_adopted_as_their_holder_dies) {
    open_pool(LENGTH(hoard));
    for (int round = 0; round < 10; round++) {
        ust_actor actor = PUPPET();
        perform(actor, take_all);
        assert_ok(ust_stop(sys, actor, UST_OK));
        size_t left = LENGTH(hoard);
        while (left && !ust_buffer_pool_adopt(device, hoard[left - 1], own))
            left--;
        assert_ok(ust_join(sys, actor, PATIENCE, NULL));
        expect_number(query(false).available, left);
        ust_inbox_close(own);
        own = open_inbox();
    }
}

/* ---- Ends and failures ---- */

HOST_TEST(a_freed_pool_ends_its_waits_and_keeps_its_leases) {
    OPEN(.standbys = UST_NONE);
    own = open_inbox();
    size_t descriptors = count_descriptors();
    assert_ok(create(1, SIZE, UST_NOWHERE));
    ust_buffer_pool_lease lease = take(own);
    ask(own, UST_FOREVER, 1);
    assert_ok(ust_buffer_pool_free(device, pool));
    expect_reply(1, UST_E_FREED);
    expect_status(try_for(own), UST_E_FREED);
    expect_status(ust_buffer_pool_free(device, pool), UST_E_FREED);
    assert_done(PLAY(.to = lease.buffer, .digit = 5));
    expect_number(*(uint32_t *)lease.data, 5);
    give_back(lease);
    expect_number(count_descriptors(), descriptors);
}

HOST_TEST(a_pools_waits_end_when_its_device_fails_or_closes) {
    struct sabotage *calls = sabotage_begin();
    OPEN(FAILING_WORKER, .standbys = UST_NONE, .max_restarts = UST_NONE);
    open_pool(1);
    ust_buffer_pool_lease lease = take(own);
    ask(own, UST_FOREVER, 1);
    calls[CALL_OPEN].fails_at = EVERY_CALL;
    signal_worker(SIGKILL);
    expect_reply(1, UST_E_DEVICE_FAILED);
    expect_status(try_for(own), UST_E_DEVICE_FAILED);
    calls[CALL_OPEN].fails_at = 0;
    assert_ok(ust_device_revive(device));
    assert_done(PLAY(.to = lease.buffer, .digit = 5));
    ask(own, UST_FOREVER, 2);
    end_actor(ust_device_actor(device));
    expect_reply(2, UST_E_SHUTDOWN);
    expect_status(try_for(own), UST_E_SHUTDOWN);
    expect_number(*(uint32_t *)lease.data, 5);
    give_back(lease);
    expect_no_reply();
}

HOST_TEST(a_pool_that_cannot_be_pinned_tells_everybody) {
    struct sabotage *calls = sabotage_begin();
    fixture_start_with(UST_SYSTEM(.threads = 1));
    open_bare(UST_DEVICE(FAILING_WORKER, .standbys = UST_NONE));
    assert_ok(ust_stream_create(device, &streams[0]));
    own = open_inbox();
    calls[CALL_PIN].fails_at = 2 * calls[CALL_PIN].made + 1; /* after the next worker's own */
    hold(PUPPET()); /* with no thread to rebuild the context, pinning has to wait */
    signal_worker(SIGKILL);
    wait_until(info().faults);
    assert_ok(create(1, SIZE, fresh_address()));
    uint64_t job = SUBMIT(UST_ZERO(.to = take(own).buffer, .size = SIZE));
    ask(own, UST_FOREVER, 1);
    let_go();
    ust_status status = await(job - 1)->status;
    expect_number(await(job - 1)->driver_error, SABOTAGE_ERROR);
    assert_result(job, UST_NOT_STARTED, status);
    expect_reply(1, status);
    expect_refusal(try_for(own), status, "pinned");
    expect_ok(ust_buffer_pool_free(device, pool));
}

/* Calls again if the first try runs out of memory. */
#define INSIST(call) expect_ok((status = (call)) == UST_E_NO_MEMORY ? (call) : status)

/* Each round leaves a pool, a lease, an unread grant and a wait to the system's destruction. */
HOST_TEST(any_one_allocation_of_a_pool_may_fail_and_nothing_leaks) {
    size_t number = 0;
    for (bool reached = true; reached;) {
        fixture_start_with(UST_SYSTEM(.threads = 2, LEDGER_HOOKS));
        open_bare(UST_DEVICE(.standbys = UST_NONE));
        own = open_inbox();
        ust_buffer_pool_lease lease = UST_INIT(ust_buffer_pool_lease);
        ust_status status = UST_OK;
        ledger.fail_at = ledger.calls + ++number;
        INSIST(create(2, SIZE, UST_TO(ust_inbox_actor(own), 0)));
        INSIST(ust_buffer_pool_try(device, pool, inbox, &lease));
        INSIST(ust_buffer_pool_adopt(device, lease.buffer, own));
        for (int i = 0; i < 2; i++)
            INSIST(ust_buffer_pool_acquire(device, pool, own, PATIENCE, 0, NULL));
        reached = ledger.calls >= ledger.fail_at;
        ledger.fail_at = 0;
        ust_buffer_pool_info seen = query(false);
        cr_expect(seen.requests == 3 && seen.acquires == 2 && seen.waiting == 1);
        close_rig();
        expect_number(ledger.live, 0);
    }
    cr_expect_gt(number, 12);
}

/* ---- Metrics, against what the threads count for themselves ---- */

enum { THREADS = 4, ROUNDS = 600 };

static struct {
    _Atomic uint64_t acquires, misses, timeouts, late, finished;
    _Atomic ust_duration timed_out_for, asked_for;
} counted;
static pthread_barrier_t all_hold;

static bool acquires(ust_inbox *holder, ust_duration timeout, ust_buffer_pool_lease *lease) {
    const ust_message *reply = NULL;
    ust_duration start = ust_now();
    ask(holder, timeout, 0);
    bool late = ust_inbox_receive(holder, 0, &reply) != UST_OK;
    if (late && ust_inbox_receive(holder, PATIENCE, &reply))
        return false;
    counted.asked_for += ust_now() - start;
    counted.late += late || reply->status;
    counted.timeouts += reply->status == UST_E_TIMEOUT;
    counted.timed_out_for += reply->status ? timeout : 0;
    if (!reply->status)
        *lease = *(const ust_buffer_pool_lease *)reply->data;
    return !reply->status;
}

static void *contend(void *meets) {
    ust_inbox *holder = open_inbox();
    for (int round = 0; round < ROUNDS; round++) {
        ust_buffer_pool_lease lease = UST_INIT(ust_buffer_pool_lease);
        bool tries = round % 3 == 0;
        bool has = tries ? !ust_buffer_pool_try(device, pool, holder, &lease)
                         : acquires(holder, round % 5 * UST_US(20), &lease);
        counted.misses += tries && !has;
        if (!has)
            continue;
        counted.acquires++;
        *(void **)lease.data = holder;
        if (meets && round == ROUNDS / 2)
            pthread_barrier_wait(&all_hold);
        sched_yield();
        if (*(void **)lease.data != holder)
            cr_expect_fail("a buffer has two holders");
        give_back(lease);
    }
    ust_inbox_close(holder);
    counted.finished++;
    return NULL;
}

/* Adds up readings taken in the thick of it, and checks what every case has in common. */
static ust_buffer_pool_info run_contenders(void *meets) {
    pthread_t threads[THREADS];
    memset(&counted, 0, sizeof counted);
    query(true);
    for (size_t i = 0; i < THREADS; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, contend, meets), 0);
    ust_buffer_pool_info sum = {.least_available = UINT32_MAX};
    for (bool last = false; !last; sched_yield()) {
        last = counted.finished == THREADS;
        ust_buffer_pool_info part = query(true);
        if (part.available && part.waiting)
            cr_expect_fail("a buffer is available while somebody waits");
        sum.requests += part.requests;
        sum.acquires += part.acquires;
        sum.misses += part.misses;
        sum.waits += part.waits;
        sum.timeouts += part.timeouts;
        sum.total_wait += part.total_wait;
        if (part.least_available < sum.least_available)
            sum.least_available = part.least_available;
        if (part.most_available > sum.most_available)
            sum.most_available = part.most_available;
    }
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    expect_number(sum.requests, THREADS * ROUNDS);
    expect_number(sum.acquires, counted.acquires);
    expect_number(sum.misses, counted.misses);
    expect_number(sum.timeouts, counted.timeouts);
    cr_expect(counted.late <= sum.waits && sum.waits <= THREADS * ROUNDS * 2 / 3);
    cr_expect(counted.timed_out_for <= sum.total_wait && sum.total_wait <= counted.asked_for);
    return sum;
}

/* A thread cannot tell a very short wait from none, except when there is plenty or nothing. */
HOST_TEST(a_pools_metrics_are_exact_under_concurrency) {
    open_pool(THREADS + 2);
    take(own);
    pthread_barrier_init(&all_hold, NULL, THREADS);
    ust_buffer_pool_info plenty = run_contenders(&all_hold);
    expect_number(plenty.least_available, 1);
    expect_number(plenty.most_available, THREADS + 1);
    expect_number(plenty.waits + plenty.total_wait, 0);

    while (query(false).available > 1)
        take(own);
    expect_number(run_contenders(NULL).most_available, 1);

    take(own);
    ust_buffer_pool_info nothing = run_contenders(NULL);
    expect_number(nothing.most_available, 0);
    expect_number(nothing.waits, counted.timeouts);
    expect_number(nothing.total_wait, counted.timed_out_for);
}
