/* Modules that are compiled from source. */
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gpu/rig/cue.h"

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
    assert_done(compile(UST_SOURCE(.text = text, .options = options + 1)));
}
