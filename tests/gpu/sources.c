/* Modules that are compiled from source. */
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/machine.h"
#include "gpu/rig/crew.h"

/* For either compiler. On `host` it spells out what host_kernel.h would, and so needs no path. */
static const char text[] = "#ifdef __CUDACC__\n"
                           "extern \"C\" __global__ void put(unsigned *to) { *to = VALUE; }\n"
                           "#else\n"
                           "struct launch { unsigned long size; unsigned shape[6]; void *shared;\n"
                           "                unsigned long shared_bytes; unsigned ***args; };\n"
                           "static void run(struct launch *launch) { **launch->args[0] = VALUE; }\n"
                           "struct { unsigned long size; void *run; unsigned sizes[64]; }\n"
                           "    ust_host_kernel_put = {272, run, {8}};\n"
                           "#endif\n";
#define OPTIONS(...)                   \
    .options = (const char *const[]) { \
        __VA_ARGS__, NULL              \
    }

static ust_module compiled;
static ust_kernel put;

/* Returns the module's tag. The next is its kernel's. */
static uint64_t compile(const ust_source *source) {
    assert_ok(ust_module_compile(device, source, fresh_address(), &compiled));
    assert_ok(ust_kernel_find(device, compiled, "put", fresh_address(), &put));
    return latest_tag() - 1;
}

static uint64_t put_into(ust_buffer word) {
    return SUBMIT(UST_LAUNCH(.kernel = put, ONE_THREAD, UST_ARGS(UST_OUT(word))));
}

/* A header that the compiler waits for until it is written to. */
struct gate {
    char folder[32], path[64], source[128];
};

static struct gate make_gate(void) {
    struct gate gate = {.folder = "/tmp/understudy-test-XXXXXX"};
    cr_assert(mkdtemp(gate.folder));
    snprintf(gate.path, sizeof gate.path, "%s/gate.h", gate.folder);
    snprintf(gate.source, sizeof gate.source, "#include \"%s\"\n", gate.path);
    cr_assert_eq(mkfifo(gate.path, 0600), 0);
    return gate;
}

/* Returns once the compiler has opened it. */
static int hold_gate(const struct gate *gate) {
    int fd = -1;
    wait_until((fd = open(gate->path, O_WRONLY | O_NONBLOCK | O_CLOEXEC)) >= 0);
    return fd;
}

/* Returns once no child of the compiler reads it any more. */
static void await_no_reader(int fd) {
    signal(SIGPIPE, SIG_IGN);
    wait_until(write(fd, "\n", 1) < 0);
    close(fd);
}

static void remove_gate(const struct gate *gate) {
    cr_expect(unlink(gate->path) == 0 && rmdir(gate->folder) == 0);
}

DEVICE_TEST(a_source_is_compiled_with_its_options_and_its_errors_harm_nothing) {
    OPEN();
    ust_buffer word = make_word(UST_MEMORY_HOST, 0);
    uint64_t tag = compile(UST_SOURCE(.text = text, .name = "my put.cu"));
    uint64_t job = put_into(word);
    const struct result *result = assert_result(tag, UST_FAILED, UST_E_COMPILE);
    expect_words(result->detail, "my put.cu");
    expect_words(result->detail, "VALUE");
    assert_result(tag + 1, UST_FAILED, UST_E_COMPILE);
    assert_result(job, UST_NOT_STARTED, UST_E_COMPILE);
    tag = compile(UST_SOURCE(.text = text, OPTIONS("--no-such-option")));
    expect_words(assert_result(tag, UST_FAILED, UST_E_COMPILE)->detail, "no-such-option");
    expect_unharmed();

    compile(UST_SOURCE(.text = text, OPTIONS("-DVALUE=7")));
    assert_done(put_into(word));
    expect_number(read_word(word), 7);
    fail_over();
    write_word(word, 0);
    assert_done(put_into(word));
    expect_number(read_word(word), 7);
}

DEVICE_TEST(a_source_may_begin_with_a_byte_order_mark) {
    OPEN();
    char marked[sizeof text + 32];
    snprintf(marked, sizeof marked, "\xEF\xBB\xBF#define VALUE 1\r\n%s", text);
    assert_done(compile(UST_SOURCE(.text = marked)) + 1);
}

IN_PROCESS_TEST(a_device_in_this_process_compiles_too) {
    OPEN();
    assert_done(compile(UST_SOURCE(.text = text, OPTIONS("-DVALUE=1"))) + 1);
}

HOST_TEST(a_compiler_holds_up_nothing_else_and_runs_once_for_every_worker) {
    OPEN();
    struct gate gate = make_gate();
    uint64_t tag = compile(UST_SOURCE(.text = gate.source));
    int fd = hold_gate(&gate);
    ust_buffer word = make_word(UST_MEMORY_HOST, 0);
    fail_over();
    await_standbys(1);
    assert_done(PLAY());
    cr_expect_not(has_completed(tag));
    dprintf(fd, "#define VALUE 9\n%s", text);
    close(fd);
    assert_done(tag);
    remove_gate(&gate); /* so a second compilation would fail */
    for (size_t i = 0; i < 2; i++)
        fail_over();
    assert_done(put_into(word));
    expect_number(read_word(word), 9);
}

HOST_TEST(a_compiler_that_waits_holds_up_no_other) {
    if (machine_cpus() < 2 || machine_memory() >> 30 < 2)
        cr_skip_test("the machine has room for one compiler");
    OPEN();
    struct gate gate = make_gate();
    uint64_t first = compile(UST_SOURCE(.text = gate.source));
    int fd = hold_gate(&gate);
    assert_done(compile(UST_SOURCE(.text = text, OPTIONS("-DVALUE=1"))) + 1);
    cr_expect_not(has_completed(first));
    close(fd);
    assert_done(first);
    remove_gate(&gate);
}

static void write_in(const struct gate *gate, const char *name, const char *content) {
    char path[64];
    snprintf(path, sizeof path, "%s/%s", gate->folder, name);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0700);
    cr_assert_geq(dprintf(fd, "%s", content), 0);
    close(fd);
}

/* Its kernel gives VALUE, and then one more each time. */
static void compile_counter(const char *first_line, const char *option) {
    char source[256];
    snprintf(source, sizeof source,
             "%s\n#include <understudy/host_kernel.h>\nstatic int next = VALUE;\n"
             "UST_HOST_KERNEL(put, 8) { *UST_HOST_ARG(int *, 0) = next++; }",
             first_line);
    compile(UST_SOURCE(.text = source, OPTIONS(option)));
}

static uint32_t next_of(ust_kernel kernel, ust_buffer word) {
    RUN(UST_LAUNCH(.kernel = kernel, ONE_THREAD, UST_ARGS(UST_OUT(word))));
    return read_word(word);
}

HOST_TEST(a_source_is_compiled_once_unless_its_files_may_have_changed) {
    struct gate gate = make_gate();
    char line[4096], runs[64];
    write_in(&gate, "cc", "#!/bin/sh\necho >>\"$0.runs\"\nPATH=${PATH#*:} exec cc \"$@\"\n");
    snprintf(line, sizeof line, "%s:%s", gate.folder, getenv("PATH"));
    setenv("PATH", line, 1);
    snprintf(runs, sizeof runs, "%s/cc.runs", gate.folder);
    OPEN();
    ust_buffer word = make_word(UST_MEMORY_HOST, 0);
    compile_counter("", "-DVALUE=10");
    ust_module freed = compiled;
    ust_kernel kernels[3];
    for (size_t i = 0; i < 3; i++) {
        compile_counter("", "-DVALUE=10");
        kernels[i] = put;
        if (i == 0)
            assert_ok(ust_module_free(device, freed));
        if (i == 1)
            assert_done(latest_tag()); /* so the last comes after the compiler's end */
    }
    for (size_t i = 0; i < 6; i++)
        expect_number(next_of(kernels[i % 3], word), 10 + i / 3);
    struct stat file;
    cr_assert_eq(stat(runs, &file), 0);
    expect_number(file.st_size, 1);
    compile_counter("", "-DVALUE=20");
    expect_number(next_of(put, word), 20);

    char include[96], folder[64];
    snprintf(include, sizeof include, " # include \"%s/value.h\"", gate.folder);
    snprintf(folder, sizeof folder, "-I%s", gate.folder);
    for (uint32_t i = 0; i < 4; i++) {
        write_in(&gate, "value.h", i % 2 ? "#define VALUE 31" : "#define VALUE 30");
        compile_counter(i < 2 ? include : "#include <value.h>", i < 2 ? "-O1" : folder);
        expect_number(next_of(put, word), 30 + i % 2);
    }
    int inside = open(gate.folder, O_DIRECTORY | O_CLOEXEC);
    cr_expect(!unlinkat(inside, "cc", 0) && !unlink(runs) && !unlinkat(inside, "value.h", 0));
    close(inside);
    remove_gate(&gate);
}

HOST_TEST(a_header_on_the_environments_path_may_change_too) {
    struct gate gate = make_gate();
    setenv("CPATH", gate.folder, 1);
    OPEN();
    ust_buffer word = make_word(UST_MEMORY_HOST, 0);
    for (uint32_t i = 0; i < 2; i++) {
        write_in(&gate, "value.h", i ? "#define VALUE 1" : "#define VALUE 0");
        compile_counter("#include <value.h>", NULL);
        expect_number(next_of(put, word), i);
    }
    int inside = open(gate.folder, O_DIRECTORY | O_CLOEXEC);
    cr_expect_not(unlinkat(inside, "value.h", 0));
    close(inside);
    remove_gate(&gate);
}

HOST_TEST(a_compiler_that_hangs_is_ended_by_its_deadline_or_by_the_devices_end) {
    OPEN(.shutdown_timeout = UST_NONE);
    struct gate gate = make_gate();
    uint64_t late = compile(UST_SOURCE(.text = gate.source, .deadline = UST_MS(200)));
    uint64_t running = compile(UST_SOURCE(.text = gate.source));
    uint64_t waiting = compile(UST_SOURCE(.text = gate.source));
    expect_words(assert_result(late, UST_FAILED, UST_E_TIMEOUT)->detail, "200 ms");
    int fd = hold_gate(&gate);
    assert_ok(ust_stop(sys, ust_device_actor(device), UST_OK));
    assert_result(running, UST_NOT_STARTED, UST_E_SHUTDOWN);
    assert_result(waiting + 1, UST_NOT_STARTED, UST_E_SHUTDOWN);
    close_rig();
    await_no_reader(fd);
    remove_gate(&gate);
}

HOST_TEST(freeing_a_module_ends_its_compiler_unless_a_job_needs_it) {
    OPEN();
    struct gate gate = make_gate();
    ust_buffer word = make_word(UST_MEMORY_HOST, 0);
    uint64_t abandoned = compile(UST_SOURCE(.text = gate.source));
    int fd = hold_gate(&gate);
    assert_ok(ust_module_free(device, compiled));
    assert_result(abandoned, UST_FAILED, UST_E_CANCELLED);
    assert_result(abandoned + 1, UST_FAILED, UST_E_CANCELLED);
    await_no_reader(fd);
    remove_gate(&gate);

    compile(UST_SOURCE(.text = text, OPTIONS("-DVALUE=5")));
    uint64_t job = put_into(word);
    assert_ok(ust_module_free(device, compiled));
    assert_done(job);
    expect_number(read_word(word), 5);
}

DEVICE_TEST(errors_are_shown_however_many_warnings_surround_them) {
    enum { WARNINGS = 100 };
    static char noisy[2 * WARNINGS * 64];
    const char *kind = backend == UST_BACKEND_CUDA ? "__device__" : "";
    char *end = noisy;
    for (int i = 1; i <= 2 * WARNINGS; i++)
        end += i % WARNINGS
                   ? sprintf(end, "%s int f%d(int x) { return x << 40; }\n", kind, i)
                   : sprintf(end, "%s int f%d(int x) { return misspelt%d; }\n", kind, i, i);
    OPEN();
    uint64_t tag = compile(UST_SOURCE(.text = noisy));
    const char *detail = assert_result(tag, UST_FAILED, UST_E_COMPILE)->detail;
    expect_words(detail, "misspelt100");
    expect_words(detail, "misspelt200");
    expect_words(detail, "warnings are left out");
}

DEVICE_TEST(an_error_is_shown_behind_any_number_of_messages) {
    enum { MESSAGES = 200 };
    static char noisy[(MESSAGES + 1) * 32];
    char *end = noisy;
    for (int i = 0; i < MESSAGES; i++)
        end += sprintf(end, "#pragma message \"part %d\"\n", i);
    stpcpy(end, "#error misspelt\n");
    OPEN();
    uint64_t tag = compile(UST_SOURCE(.text = noisy));
    expect_words(assert_result(tag, UST_FAILED, UST_E_COMPILE)->detail, "misspelt");
}

HOST_TEST(no_compiler_outlives_a_program_that_is_killed) {
    struct gate gate = make_gate();
    int orders[2];
    cr_assert_eq(pipe2(orders, O_CLOEXEC), 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, orders[0], STDIN_FILENO);
    char *arguments[] = {"owner", "host", gate.source, NULL};
    pid_t owner = 0;
    cr_assert_eq(posix_spawn(&owner, path_beside("owner"), &actions, NULL, arguments, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    int fd = hold_gate(&gate);
    signal_pid(owner, SIGKILL);
    cr_assert_eq(waitpid(owner, NULL, 0), owner);
    await_no_reader(fd);
    close(orders[0]);
    close(orders[1]);
    remove_gate(&gate);
}

HOST_TEST(a_source_that_is_missing_or_has_too_many_options_is_refused) {
    OPEN();
    const char *options[UST_MAX_SOURCE_OPTIONS + 2] = {0};
    for (size_t i = 0; i <= UST_MAX_SOURCE_OPTIONS; i++)
        options[i] = "-DVALUE=1";
    expect_refusal(ust_module_compile(device, UST_SOURCE(.name = "x"), NEVER, &compiled),
                   UST_E_INVALID, "text");
    expect_refusal(
        ust_module_compile(device, UST_SOURCE(.text = text, .options = options), NEVER, &compiled),
        UST_E_LIMIT, "UST_MAX_SOURCE_OPTIONS");
    static const char *kernels[UST_MAX_SOURCE_KERNELS + 2];
    for (size_t i = 0; i <= UST_MAX_SOURCE_KERNELS; i++)
        kernels[i] = "put";
    expect_refusal(
        ust_module_compile(device, UST_SOURCE(.text = text, .kernels = kernels), NEVER, &compiled),
        UST_E_LIMIT, "UST_MAX_SOURCE_KERNELS");
    assert_done(compile(UST_SOURCE(.text = text, .options = options + 1, .kernels = kernels + 1)));
}

HOST_TEST(a_pool_passes_on_each_of_the_kernels_names) {
    open_pool(1, UST_DEVICE_POOL(.ordinals = (uint32_t[]){0}));
    const char *kernels[] = {"put", "", NULL};
    expect_refusal(ust_device_pool_module_compile(
                       pool, UST_SOURCE(.text = text, OPTIONS("-DVALUE=1"), .kernels = kernels),
                       NEVER, &compiled),
                   UST_E_INVALID, "`kernels` is empty");
}
