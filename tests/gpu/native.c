/* Native operations and their modules' hooks. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "gpu/kernels/operations.h"
#include "gpu/rig/cue.h"

static struct diary *diary;
static int diary_fd;
static ust_module native;
static ust_kernel act;

/* Before any system starts, since it sets the environment. */
static void open_diary(void) {
    char path[64];
    diary_fd = memfd_create("diary", MFD_CLOEXEC);
    cr_assert_eq(ftruncate(diary_fd, sizeof *diary), 0);
    diary = mmap(NULL, sizeof *diary, PROT_READ | PROT_WRITE, MAP_SHARED, diary_fd, 0);
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), diary_fd);
    setenv(DIARY_VARIABLE, path, 1);
}

static void close_all(void) {
    close_rig();
    close(diary_fd);
}

static uint64_t load(const char *file) {
    struct image image = image_beside(file);
    assert_ok(ust_module_load(device, image.bytes, image.size, fresh_address(), &native));
    return latest_tag();
}

static ust_kernel find_operation(const char *name) {
    ust_kernel found = {0};
    assert_ok(ust_kernel_find(device, native, name, fresh_address(), &found));
    assert_done(latest_tag());
    return found;
}

static void load_operations(void) {
    assert_done(load("operations.so"));
    act = find_operation("act");
}

static uint64_t call(size_t stream, uint32_t conduct, ust_duration deadline) {
    return submit(stream, UST_JOB(UST_STEPS(UST_CALL(.kernel = act, UST_ARGS(UST_VALUE(conduct)))),
                                  .idempotent = true, .deadline = deadline,
                                  .coalesce = UST_COALESCE_ALWAYS));
}

DEVICE_TEST(hooks_run_in_each_worker_and_a_standby_is_warm_on_each_stream) {
    open_diary();
    OPEN();
    await_standbys(1);
    load_operations();
    await_standbys(1);
    expect_number(diary->set_ups, 2);
    cr_expect_geq(diary->warm_ups, 2 + STREAMS);
    fail_over();
    assert_done(call(0, RETURN, 0));
    await_standbys(1);
    expect_number(diary->set_ups, 3);
    expect_number(diary->tear_downs, 0);
    assert_ok(ust_module_free(device, native));
    wait_until(diary->tear_downs == 2);
    close_all();
}

CALM_TEST(an_error_of_native_code_fails_one_request) {
    open_diary();
    OPEN();
    diary->in_set_up = REFUSE;
    expect_words(assert_result(load("operations.so"), UST_FAILED, UST_E_OPERATION)->detail,
                 "told to");
    expect_number(diary->tear_downs, 0);
    diary->in_set_up = RETURN;
    diary->in_warm_up = REFUSE;
    expect_number(assert_result(load("operations.so"), UST_FAILED, UST_E_OPERATION)->driver_error,
                  REFUSAL);
    expect_number(diary->tear_downs, 1);
    diary->in_warm_up = RETURN;
    load_operations();

    const struct result *refused = assert_result(call(0, REFUSE, 0), UST_FAILED, UST_E_OPERATION);
    expect_number(refused->driver_error, REFUSAL);
    expect_words(refused->detail, "operation act: ");
    expect_words(refused->detail, "it was told to");
    assert_result(SUBMIT(UST_CALL(.kernel = act)), UST_FAILED, UST_E_BAD_ARGUMENTS);
    ust_kernel missing;
    assert_ok(ust_kernel_find(device, native, "missing", fresh_address(), &missing));
    assert_result(latest_tag(), UST_FAILED, UST_E_NOT_FOUND);
    struct image image = image_beside("operations.so");
    assert_ok(ust_module_load(device, image.bytes, image.size / 2, fresh_address(), &native));
    assert_result(latest_tag(), UST_FAILED, UST_E_BAD_MODULE);
    for (size_t i = 0; i < 32; i++)
        call(0, RETURN, 0);
    assert_done(latest_tag());
    expect_number(diary->calls, 1 + 32);
    expect_number(info().jobs_coalesced, 0);
    expect_unharmed();
    close_all();
}

HOST_TEST(an_operations_arguments_are_aligned_for_their_types) {
    open_diary();
    OPEN();
    load_operations();
    ust_kernel check = find_operation("check_alignment");
    const char byte = 0, pair[16] = {0}, map[128] = {0};
    RUN(UST_CALL(.kernel = check, UST_ARGS(UST_VALUE(byte), UST_VALUE(pair), UST_VALUE(byte),
                                           UST_VALUE(pair), UST_VALUE(byte), UST_VALUE(map))));
    close_all();
}

HOST_TEST(operations_with_no_module_entry_are_told_what_they_lack) {
    OPEN();
    assert_ok(ust_module_compile(device,
                                 UST_SOURCE(.text = "#include <understudy/native.h>\n"
                                                    "UST_NATIVE_OPERATION(idle, 0) { return 0; }"),
                                 fresh_address(), &native));
    expect_words(assert_result(latest_tag(), UST_FAILED, UST_E_BAD_MODULE)->detail,
                 "UST_NATIVE_MODULE");
}

HOST_TEST(an_operation_runs_in_order_with_the_steps_around_it) {
    open_diary();
    OPEN();
    load_operations();
    ust_kernel append = find_operation("append_digit");
    ust_buffer word = make_word(UST_MEMORY_DEVICE, 1);
    uint32_t digit = 3;
    PLAY(.lasts = UST_MS(20), .from = word, .to = word, .digit = 2);
    submit(0,
           UST_JOB(UST_STEPS(UST_CALL(.kernel = append, UST_ARGS(UST_IN(word), UST_OUT(UST_SCRATCH),
                                                                 UST_VALUE(digit))),
                             UST_COPY(.to = word, .from = UST_SCRATCH, .size = 4)),
                   .scratch_size = 4));
    expect_number(read_word(word), 123);
    close_all();
}

DEVICE_TEST(a_crash_in_an_operation_fails_its_job_and_no_other) {
    static const char *const names[] = {
        [SEGFAULT] = "SIGSEGV", [ABORT] = "SIGABRT", [EXIT] = "exit", [OVERFLOW] = "SIGSEGV"};
    open_diary();
    OPEN(.max_restarts = UST_NONE);
    load_operations();
    bool on_card = backend == UST_BACKEND_CUDA;
    for (uint32_t conduct = SEGFAULT; conduct <= (on_card ? SEGFAULT : OVERFLOW); conduct++) {
        uint32_t calls = diary->calls;
        uint64_t beside = HOLD(.stream = 1, .idempotent = true);
        uint64_t ahead = on_card ? HOLD(.idempotent = true) : PLAY(.idempotent = true);
        uint64_t bad = call(0, conduct, 0);
        uint64_t behind = PLAY();
        const struct result *result = assert_result(bad, UST_FAILED, UST_E_FAULT);
        cr_expect_str_eq(result->driver_name, names[conduct]);
        expect_words(result->detail, "operation act: native code crashed");
        expect_number(assert_done(beside)->attempts, 2);
        assert_done(ahead);
        expect_number(assert_done(behind)->attempts, 1);
        expect_number(diary->calls, calls + 1);
        expect_number(info().faults, conduct - SEGFAULT + 1);
    }
    close_all();
}

DEVICE_TEST(an_operation_that_never_returns_misses_its_deadline) {
    open_diary();
    OPEN(.notify = UST_NOTIFY_EVENT); /* so the worker that is stuck owes a report */
    load_operations();
    uint64_t ahead = PLAY(.lasts = UST_MS(20));
    uint64_t bad = call(0, LOOP, UST_MS(300));
    expect_number(assert_result(bad, UST_FAILED, UST_E_DEADLINE)->attempts, 1);
    assert_done(ahead);

    await_standbys(1);
    uint32_t calls = diary->calls;
    bad = call(0, LOOP, UST_MS(300));
    wait_until(diary->calls > calls);
    uint64_t beside = PLAY(.stream = 1, .deadline = UST_MS(200));
    assert_result(bad, UST_FAILED, UST_E_DEADLINE);
    expect_number(assert_done(beside)->attempts, 1);
    close_all();
}

HOST_TEST(a_hook_that_crashes_fails_its_module_at_once_and_blames_no_job) {
    open_diary();
    OPEN();
    uint64_t running = HOLD(.idempotent = true);
    diary->in_set_up = SEGFAULT;
    expect_words(assert_result(load("operations.so"), UST_FAILED, UST_E_FAULT)->detail, "SIGSEGV");
    assert_done(running);
    expect_number(diary->set_ups, 1);
    expect_number(info().faults, 1);
    close_all();
}

HOST_TEST(a_warm_up_that_crashes_when_repeated_costs_one_standby) {
    open_diary();
    OPEN();
    await_standbys(1);
    diary->in_later_warm_up = SEGFAULT;
    load_operations();
    wait_until(info().workers_started > 2);
    await_standbys(1);
    expect_number(info().workers_started, 3);
    wait_until(logged("warm-up hook") == 1);
    expect_unharmed();

    diary->in_later_warm_up = RETURN;
    assert_ok(ust_module_free(device, native));
    uint32_t before = diary->warm_ups;
    load_operations();
    wait_until(diary->warm_ups >= before + 2 + STREAMS);
    close_all();
}

static void check_vendors(const ust_kernel *operations, ust_buffer sealed, ust_buffer out) {
    int side = 2;
    float amount = 10;
    float *got = memset(data_of(out), 0, 64 * sizeof(float));
    assert_done(submit(
        1,
        UST_JOB(UST_STEPS(UST_CALL(.kernel = operations[0],
                                   UST_ARGS(UST_IN(sealed), UST_OUT(UST_SCRATCH), UST_VALUE(side))),
                          UST_CALL(.kernel = operations[2],
                                   UST_ARGS(UST_IN(sealed), UST_OUT(UST_SCRATCH, .offset = 64),
                                            UST_VALUE(amount))),
                          UST_CALL(.kernel = operations[1],
                                   UST_ARGS(UST_IN(UST_SCRATCH, .offset = 64),
                                            UST_OUT(UST_SCRATCH, .offset = 128))),
                          UST_COPY(.to = out, .from = UST_SCRATCH, .size = 256)),
                .scratch_size = 256, .idempotent = true)));
    cr_expect(got[0] == 7 && got[1] == 10 && got[2] == 15 && got[3] == 22);
    cr_expect(fabsf(got[32] - 116) < 1e-3F && fabsf(got[40] + 4) < 1e-3F); /* frequencies 0 and 4 */
}

CUDA_TEST(cublas_cufft_and_the_runtime_work_across_a_failover) {
    OPEN(.standbys = 1);
    if (!image_beside("vendor.so").bytes) {
        close_rig();
        cr_skip_test("built without cuBLAS and cuFFT");
    }
    assert_done(load("vendor.so"));
    ust_kernel operations[] = {find_operation("square"), find_operation("transform"),
                               find_operation("add")};
    ust_buffer out = make_buffer(UST_MEMORY_HOST, 64 * sizeof(float));
    ust_buffer sealed = make_buffer(UST_MEMORY_SEALED, 8 * sizeof(float));
    memcpy(data_of(out), (float[]){1, 2, 3, 4, 5, 6, 7, 8}, 8 * sizeof(float));
    RUN(UST_COPY(.to = sealed, .from = out, .size = 8 * sizeof(float)));
    check_vendors(operations, sealed, out);
    await_standbys(1);

    uint64_t nowhere = 256;
    float amount = 1;
    assert_result(SUBMIT(UST_CALL(.kernel = operations[2],
                                  UST_ARGS(UST_IN(sealed), UST_VALUE(nowhere), UST_VALUE(amount)))),
                  UST_FAILED, UST_E_FAULT);
    check_vendors(operations, sealed, out);
    expect_number(info().generation, 2);
    assert_ok(ust_module_free(device, native));
    make_buffer(UST_MEMORY_DEVICE, 1); /* behind the unloading */
    expect_number(info().faults, 1);
}
