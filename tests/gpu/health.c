/* Health, and a device whose contexts cannot be rebuilt. */
#include "gpu/rig/cue.h"
#include "gpu/rig/sabotage.h"

enum { NEWS_TAG = 77 };

static ust_inbox *news;
static struct sabotage *calls;

static ust_address subscribe(void) {
    assert_ok(ust_inbox_open(sys, &news));
    ust_address address = UST_TO(ust_inbox_actor(news), NEWS_TAG);
    assert_ok(ust_device_subscribe(device, address));
    return address;
}

static ust_device_info next_news(void) {
    const ust_message *message = NULL;
    assert_ok(ust_inbox_receive(news, PATIENCE, &message));
    cr_assert(message->type == UST_MSG_DEVICE && message->tag == NEWS_TAG);
    return *(const ust_device_info *)message->data;
}

static void expect_news(ust_health health, uint64_t generation) {
    ust_device_info told = next_news();
    while (told.health == UST_HEALTH_RECOVERING && health != UST_HEALTH_RECOVERING)
        told = next_news(); /* the next generation may begin before the device is ready */
    expect_number(told.health, health);
    expect_number(told.generation, generation);
}

DEVICE_TEST(a_subscriber_hears_each_change_until_it_unsubscribes) {
    OPEN();
    ust_address address = subscribe();
    expect_news(UST_HEALTH_READY, 1);
    PLAY(.deed = ILLEGAL_ADDRESS);
    expect_news(UST_HEALTH_RECOVERING, 1);
    expect_news(UST_HEALTH_READY, 2);
    assert_ok(ust_device_unsubscribe(device, address));
    fail_over();
    const ust_message *message = NULL;
    expect_status(ust_inbox_receive(news, 0, &message), UST_E_TIMEOUT);
    subscribe();
    expect_news(UST_HEALTH_READY, 3);
    assert_ok(ust_stop(sys, ust_device_actor(device), UST_OK));
    expect_news(UST_HEALTH_CLOSED, 3);
}

/* Returns a job that waits for a context which will not come. The worker never has it: one that it
 * had would be judged after the fence, when the device may have been revived. */
static uint64_t break_for_good(void) {
    ust_buffer shared = make_word(UST_MEMORY_HOST, 0);
    uint64_t running = HOLD(.to = shared);
    uint64_t waiting = PLAY(.stream = 1, .from = shared);
    calls[CALL_OPEN].fails_at = EVERY_CALL;
    signal_worker(SIGKILL);
    expect_number(await(running)->outcome, UST_UNKNOWN);
    return waiting;
}

DEVICE_TEST(a_device_backs_off_then_fails_its_queue_and_revives_with_its_data) {
    enum { BUDGET = 3 };
    calls = sabotage_begin();
    OPEN(FAILING_WORKER, .standbys = UST_NONE, .max_restarts = BUDGET);
    ust_buffer sealed = make_word(UST_MEMORY_SEALED, 4);
    subscribe();
    expect_news(UST_HEALTH_READY, 1);
    uint64_t waiting = break_for_good();
    expect_news(UST_HEALTH_FAILED, 1);
    cr_expect_geq(ust_now() - info().lost_at, UST_MS(30), "there was no backoff");
    expect_number(calls[CALL_OPEN].made, 1 + BUDGET + 1);
    expect_number(assert_result(waiting, UST_NOT_STARTED, UST_E_DEVICE_FAILED)->driver_error,
                  SABOTAGE_ERROR);
    ust_buffer buffer;
    expect_status(submit_cue(CUE(), NEVER), UST_E_DEVICE_FAILED);
    expect_status(ust_buffer_alloc(device, UST_MEMORY_HOST, 1, NEVER, &buffer),
                  UST_E_DEVICE_FAILED);
    wait_until(!has_workers());

    assert_ok(ust_device_revive(device));
    expect_news(UST_HEALTH_FAILED, 1);
    calls[CALL_OPEN].fails_at = 0;
    assert_ok(ust_device_revive(device));
    buffer = make_buffer(UST_MEMORY_DEVICE, 4);
    PLAY(.from = sealed, .to = buffer, .digit = 2);
    expect_number(read_word(buffer), 42);
    expect_news(UST_HEALTH_READY, 2);
}

static _Atomic ust_status reported;

static ust_verdict repair(void *context, ust_actor child, ust_status reason) {
    calls[CALL_OPEN].fails_at = 0;
    reported = reason;
    return *(const ust_verdict *)context;
}

static void fail_under_supervisor(const ust_verdict *verdict) {
    calls = sabotage_begin();
    fixture_start();
    ust_actor supervisor;
    assert_ok(ust_supervisor_spawn(
        sys, UST_SUPERVISOR(.decide = repair, .context = (void *)verdict), &supervisor));
    OPEN(FAILING_WORKER, .standbys = UST_NONE, .max_restarts = 1, .supervisor = supervisor);
    assert_result(break_for_good(), UST_NOT_STARTED, UST_E_DEVICE_FAILED);
    wait_until(reported);
    expect_status(reported, UST_E_DEVICE_FAILED);
}

DEVICE_TEST(a_supervisor_hears_that_its_device_has_failed_and_revives_it) {
    static const ust_verdict verdict = UST_VERDICT_RESTART;
    fail_under_supervisor(&verdict);
    await_generation(2);
    assert_done(PLAY());
}

HOST_TEST(a_supervisor_may_close_its_failed_device) {
    static const ust_verdict verdict = UST_VERDICT_STOP;
    fail_under_supervisor(&verdict);
    assert_ok(ust_join(sys, ust_device_actor(device), PATIENCE, NULL));
    expect_number(info().health, UST_HEALTH_CLOSED);
}

HOST_TEST(standbys_that_cannot_start_cost_the_device_nothing) {
    calls = sabotage_begin();
    OPEN(FAILING_WORKER, .max_restarts = UST_NONE);
    await_standbys(1);
    calls[CALL_OPEN].fails_at = EVERY_CALL;
    signal_pid(info().standby_pids[0], SIGKILL);
    wait_until(calls[CALL_OPEN].made >= 6);
    expect_unharmed();
    calls[CALL_OPEN].fails_at = 0;
    await_standbys(1);
}

HOST_TEST(a_module_that_kills_its_loader_is_tried_only_so_often) {
    calls = sabotage_begin();
    open_bare(UST_DEVICE(FAILING_WORKER, .max_attempts = 2, .max_restarts = UST_NONE));
    calls[CALL_MODULE_LOAD].kills = true;
    calls[CALL_MODULE_LOAD].fails_at = EVERY_CALL;
    struct image image = kernels_for(backend);
    assert_ok(ust_module_load(device, image.bytes, image.size, fresh_address(), &module));
    assert_result(latest_tag(), UST_FAILED, UST_E_WORKER_LOST);
    expect_number(calls[CALL_MODULE_LOAD].made, 2);
    calls[CALL_MODULE_LOAD].fails_at = 0;
    equip();
    assert_done(PLAY());
}
