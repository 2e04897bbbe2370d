/* A program that stands still with its workers, as in a frozen cgroup or a paused machine. */
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gpu/rig/cue.h"

#define ALLOWED UST_MS(700)
#define FREEZE "sleep 1"

/* A shell stops and continues this process. $1 is its pid, and $2 and $3 are the workers'. */
static void run_shell(const char *commands) {
    char pids[3][16];
    ust_device_info now = info();
    snprintf(pids[0], sizeof pids[0], "%d", getpid());
    snprintf(pids[1], sizeof pids[1], "%d", now.worker_pid);
    snprintf(pids[2], sizeof pids[2], "%d", now.standby_pids[0]);
    char *arguments[] = {"sh", "-c", (char *)commands, "sh", pids[0], pids[1], pids[2], NULL};
    pid_t shell = 0;
    int status = -1;
    cr_assert_eq(posix_spawnp(&shell, "sh", NULL, NULL, arguments, environ), 0);
    cr_assert_eq(TEMP_FAILURE_RETRY(waitpid(shell, &status, 0)), shell);
    cr_assert_eq(status, 0);
}

#define FREEZE_ALL "kill -STOP $1 $2 $3; " FREEZE "; kill -CONT $2 $3 $1"

static void open_with_standby(void) {
    OPEN(.shutdown_timeout = ALLOWED);
    await_standbys(1);
}

static void expect_job_survives(const char *commands) {
    open_with_standby();
    uint64_t tag = HOLD(.deadline = ALLOWED);
    run_shell(commands);
    assert_done(PLAY(.stream = 1, .lasts = UST_MS(50))); /* the DeviceActor has looked by then */
    release(tag);
    expect_number(assert_done(tag)->attempts, 1);
    expect_unharmed();
    expect_number(info().workers_started, 2);
}

HOST_TEST(time_in_which_all_was_frozen_counts_against_no_job) {
    expect_job_survives(FREEZE_ALL);
}

HOST_TEST(time_in_which_only_the_program_was_frozen_counts_against_no_job) {
    expect_job_survives("kill -STOP $1; " FREEZE "; kill -CONT $1");
}

HOST_TEST(workers_may_be_continued_a_while_after_their_program) {
    expect_job_survives(
        "kill -STOP $1 $2 $3; sleep 1.5; kill -CONT $1; sleep 0.75; kill -CONT $2 $3");
}

HOST_TEST(many_short_freezes_count_against_no_job) {
    expect_job_survives("for i in 1 2 3 4; do kill -STOP $1 $2 $3; sleep 0.25; kill -CONT $2 $3 "
                        "$1; sleep 0.01; done");
}

HOST_TEST(a_worker_that_is_not_continued_with_its_program_is_replaced) {
    open_with_standby();
    uint64_t tag = HOLD(.deadline = ALLOWED, .idempotent = true);
    run_shell("kill -STOP $1 $2; " FREEZE "; kill -CONT $1");
    expect_number(assert_done(tag)->attempts, 2);
    expect_status(info().cause, UST_E_WORKER_LOST);
}

HOST_TEST(a_hung_job_still_misses_its_deadline_after_a_freeze) {
    open_with_standby();
    uint64_t tag = HOLD(.hold = ALWAYS, .deadline = ALLOWED);
    run_shell(FREEZE_ALL);
    assert_result(tag, UST_FAILED, UST_E_DEADLINE);
}

HOST_TEST(a_freeze_does_not_cut_the_drain_short) {
    open_with_standby();
    uint64_t tag = HOLD();
    uint64_t after = PLAY(.lasts = UST_MS(50));
    assert_ok(ust_stop(sys, ust_device_actor(device), UST_OK));
    wait_until(info().health == UST_HEALTH_CLOSED);
    run_shell(FREEZE_ALL);
    release(tag);
    assert_done(after);
}

/* The compiler waits for a header that is a pipe. */
HOST_TEST(a_freeze_does_not_count_against_the_compiler) {
    char folder[] = "/tmp/understudy-test-XXXXXX";
    char path[64];
    char text[96];
    cr_assert(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/gate.h", folder);
    snprintf(text, sizeof text, "#include \"%s\"\nint word;\n", path);
    cr_assert_eq(mkfifo(path, 0600), 0);
    open_with_standby();
    assert_ok(ust_module_compile(device, UST_SOURCE(.text = text, .deadline = UST_SECONDS(4)),
                                 fresh_address(), &(ust_module){0}));
    uint64_t tag = latest_tag();
    int gate = -1;
    wait_until((gate = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC)) >= 0);
    run_shell("kill -STOP $1 $2 $3; sleep 4; kill -CONT $2 $3 $1");
    close(gate);
    unlink(path);
    rmdir(folder);
    assert_done(tag);
}
