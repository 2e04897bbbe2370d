/* What a closed device keeps. */
#include "gpu/rig/cue.h"
#include "support/ledger.h"

enum { DEVICES = 12, LARGEST_STUB = 16 << 10, FOR_EACH_STREAM = 1 << 10 };

static void close_device(void) {
    assert_ok(ust_stop(sys, ust_device_actor(device), UST_OK));
    assert_ok(ust_join(sys, ust_device_actor(device), PATIENCE, NULL));
}

/* Pools of messages grow by blocks, so a few devices may seem to cost more. */
static void expect_stubs(void (*use)(void), size_t streams_used) {
    fixture_start_with(UST_SYSTEM(.threads = 2, LEDGER_HOOKS));
    size_t descriptors = count_descriptors();
    size_t cheap = 0;
    for (size_t i = 0; i < DEVICES; i++) {
        size_t before = ledger.live_bytes;
        open_bare(UST_DEVICE(.standbys = UST_NONE));
        use();
        close_device();
        cheap += ledger.live_bytes < before + LARGEST_STUB + streams_used * FOR_EACH_STREAM;
        descriptors = i ? descriptors : count_descriptors();
    }
    cr_expect_gt(cheap, DEVICES / 2);
    expect_number(count_descriptors(), descriptors);
}

static void do_nothing(void) {
}

/* It frees all but its streams. */
static void work_hard(void) {
    enum { BUFFERS = 2000 };
    static ust_buffer buffers[BUFFERS];
    for (size_t i = 0; i < UST_MAX_STREAMS; i++)
        assert_ok(ust_stream_create(device, &streams[0]));
    for (size_t i = 0; i < BUFFERS; i++)
        assert_ok(ust_buffer_alloc(device, UST_MEMORY_DURABLE, 4, UST_NOWHERE, &buffers[i]));
    RUN(UST_ZERO(.to = buffers[BUFFERS - 1], .size = 4));
    fail_over();
    for (size_t i = 0; i < BUFFERS; i++)
        assert_ok(ust_buffer_free(device, buffers[i]));
}

HOST_TEST(a_closed_device_keeps_only_a_stub) {
    expect_stubs(do_nothing, 0);
}

HOST_TEST(a_closed_device_keeps_only_a_stub_however_much_it_had) {
    expect_stubs(work_hard, UST_MAX_STREAMS);
}

HOST_TEST(a_stub_answers_every_call_and_keeps_the_host_buffers) {
    OPEN();
    ust_buffer host = make_word(UST_MEMORY_HOST, 7);
    ust_buffer others[] = {make_word(UST_MEMORY_DEVICE, 0), make_word(UST_MEMORY_DURABLE, 0)};
    fail_over();
    close_device();
    expect_number(info().health, UST_HEALTH_CLOSED);
    expect_number(info().generation, 2);
    expect_number(info().memory_used, 0);
    expect_status(submit_cue(CUE(), NEVER), UST_E_SHUTDOWN);
    expect_status(ust_stream_create(device, &(ust_stream){0}), UST_E_SHUTDOWN);
    expect_status(ust_kernel_find(device, module, "play", NEVER, &(ust_kernel){0}), UST_E_SHUTDOWN);
    expect_status(ust_job_cancel(device, address_of(1), UST_CANCEL_RUNNING), UST_E_NOT_FOUND);
    expect_status(ust_device_revive(device), UST_E_SHUTDOWN);
    expect_number(*(uint32_t *)data_of(host), 7);
    expect_ok(ust_buffer_free(device, host));
    expect_status(ust_buffer_free(device, host), UST_E_FREED);
    for (size_t i = 0; i < LENGTH(others); i++)
        expect_ok(ust_buffer_free(device, others[i]));
    expect_ok(ust_module_free(device, module));
    expect_ok(ust_stream_free(device, streams[0]));
}
