/* Opening, watching and closing the test's device. */
#include "gpu/rig/rig.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gpu/rig/cue.h"
#include "gpu/rig/sabotage.h"
#include "support/ledger.h"

TestSuite(host, .timeout = SUITE_TIMEOUT);
TestSuite(cuda, .timeout = SUITE_TIMEOUT);

ust_backend backend;
ust_device *device;
ust_stream streams[STREAMS];
ust_module module;
ust_kernel play_kernel;

static enum placement placed;
static int card_lock = -1;
static ust_buffer window; /* a word of host memory, through which others are read and written */

void run_test(void (*body)(void), ust_backend kind, enum placement placement) {
    backend = kind;
    placed = placement;
    size_t descriptors = count_descriptors();
    body();
    close_rig();
    sabotage_end();
    if (card_lock >= 0)
        close(card_lock);
    cr_expect_not(has_children(), "a process is left");
    if (kind == UST_BACKEND_HOST || placement != IN_PROCESS) /* the driver keeps its own */
        expect_number(count_descriptors(), descriptors);
}

size_t most_of_memory(void) {
    if (backend == UST_BACKEND_CUDA) {
        card_lock = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
        cr_assert_eq(flock(card_lock, LOCK_EX), 0);
    }
    return info().memory / 8 * 5;
}

void open_bare(const ust_device_options *options) {
    if (!sys)
        fixture_start();
    ust_device_options completed = *options;
    completed.backend = options->backend ? options->backend : backend;
    completed.in_process = placed == IN_PROCESS;
    if (placed == ALONE && !completed.standbys)
        completed.standbys = UST_NONE;
    char why[512];
    ust_status status = ust_device_open(sys, &completed, &device, why, sizeof why);
    if (status == UST_E_NO_DEVICE && backend == UST_BACKEND_CUDA) {
        fixture_stop();
        cr_skip_test("%s", why);
    }
    cr_assert_eq(status, UST_OK, "the device does not open: %s", why);
}

void equip(void) {
    struct image image = kernels_for(info().backend);
    for (size_t i = 0; i < STREAMS; i++)
        assert_ok(ust_stream_create(device, &streams[i]));
    assert_ok(ust_module_load(device, image.bytes, image.size, fresh_address(), &module));
    assert_done(latest_tag());
    play_kernel = find_kernel("play");
    window = make_buffer(UST_MEMORY_HOST, sizeof(uint32_t));
    records_open();
}

void close_rig(void) {
    if (!sys)
        return;
    expect_ok(ust_system_shutdown(sys, PATIENCE));
    records_close();
    settle_results();
    fixture_stop();
    device = NULL;
}

ust_device_info info(void) {
    ust_device_info now = UST_INIT(ust_device_info);
    expect_ok(ust_device_query(device, &now));
    return now;
}

void await_generation(uint64_t generation) {
    wait_until(info().generation >= generation && info().health == UST_HEALTH_READY);
    expect_number(info().generation, generation);
}

void await_standbys(uint32_t count) {
    wait_until(info().standbys_ready == count);
}

void signal_pid(int32_t pid, int number) {
    cr_assert_gt(pid, 0);
    cr_assert_eq(kill(pid, number), 0);
}

void signal_worker(int number) {
    signal_pid(info().worker_pid, number);
}

void fail_over(void) {
    uint64_t generation = info().generation;
    signal_worker(SIGKILL);
    await_generation(generation + 1);
}

static pid_t first_child_of(pid_t parent) {
    char pattern[64];
    glob_t lists;
    pid_t child = 0;
    snprintf(pattern, sizeof pattern, "/proc/%d/task/*/children", parent);
    cr_assert_eq(glob(pattern, 0, NULL, &lists), 0);
    for (size_t i = 0; i < lists.gl_pathc && !child; i++) {
        FILE *list = fopen(lists.gl_pathv[i], "re");
        char word[16];
        if (list && fscanf(list, "%15s", word) == 1)
            child = (pid_t)strtol(word, NULL, 10);
        if (list)
            fclose(list);
    }
    globfree(&lists);
    return child;
}

pid_t spawner_pid(void) {
    return first_child_of(getpid());
}

bool has_workers(void) {
    return first_child_of(spawner_pid());
}

bool has_ended(pid_t pid) {
    char text[256];
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    FILE *file = fopen(text, "re");
    bool ended = !file || !fgets(text, sizeof text, file) || strstr(text, ") Z ");
    if (file)
        fclose(file);
    return ended;
}

bool has_children(void) {
    siginfo_t child;
    return waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0;
}

size_t fail_each_allocation(bool (*works)(size_t number)) {
    for (size_t number = 1;; number++) {
        fixture_start_with(UST_SYSTEM(.threads = 2, LEDGER_HOOKS));
        size_t fail_at = ledger.calls + number;
        ledger.fail_at = fail_at;
        bool worked = works(number);
        close_rig();
        ledger.fail_at = 0;
        expect_number(ledger.live, 0);
        cr_expect(worked || ledger.calls >= fail_at);
        if (ledger.calls < fail_at)
            return number;
    }
}

ust_buffer make_buffer(ust_memory memory, size_t size) {
    ust_buffer buffer = {0};
    assert_ok(ust_buffer_alloc(device, memory, size, fresh_address(), &buffer));
    assert_done(latest_tag());
    return buffer;
}

ust_kernel find_kernel(const char *name) {
    ust_kernel kernel = {0};
    assert_ok(ust_kernel_find(device, module, name, fresh_address(), &kernel));
    assert_done(latest_tag());
    return kernel;
}

void *data_of(ust_buffer buffer) {
    void *data = NULL;
    if (!check_status(SITE("ust_buffer_data"), ust_buffer_data(device, buffer, &data), UST_OK, ""))
        abort();
    return data;
}

ust_buffer make_word(ust_memory memory, uint32_t value) {
    ust_buffer buffer = make_buffer(memory, sizeof value);
    write_word(buffer, value);
    return buffer;
}

static void copy_word(ust_buffer to, ust_buffer from) {
    assert_done(submit(STREAMS - 1, UST_JOB(UST_STEPS(UST_COPY(.to = to, .from = from, .size = 4)),
                                            .idempotent = true)));
}

void write_word(ust_buffer buffer, uint32_t value) {
    *(uint32_t *)data_of(window) = value;
    copy_word(buffer, window);
}

uint32_t read_word(ust_buffer buffer) {
    *(uint32_t *)data_of(window) = UINT32_MAX;
    copy_word(window, buffer);
    return *(uint32_t *)data_of(window);
}

uint64_t submit(size_t stream, const ust_job *job) {
    assert_ok(ust_submit(device, streams[stream], job, fresh_address()));
    return latest_tag();
}
