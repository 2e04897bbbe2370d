/* Closing a device, and the end of the program that has one. */
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gpu/rig/cue.h"

static void await_closed(void) {
    assert_ok(ust_join(sys, ust_device_actor(device), PATIENCE, NULL));
    cr_expect_not(has_children());
    ust_device_info now = info();
    expect_number(now.health, UST_HEALTH_CLOSED);
    expect_number(now.pending + now.memory_used + (uint64_t)now.worker_pid, 0);
}

CALM_TEST(a_stopped_device_refuses_new_work_and_finishes_the_rest) {
    OPEN();
    ust_buffer sealed = make_word(UST_MEMORY_SEALED, 1);
    ust_buffer out = make_word(UST_MEMORY_HOST, 0);
    uint64_t running = HOLD(.from = sealed, .to = out, .digit = 2);
    uint64_t waiting = PLAY(.stream = 1, .from = out, .to = out, .digit = 3);
    assert_ok(ust_stop(sys, ust_device_actor(device), UST_OK));
    wait_until(info().health == UST_HEALTH_CLOSED);
    ust_buffer buffer;
    expect_status(submit_cue(CUE(), NEVER), UST_E_SHUTDOWN);
    expect_status(ust_buffer_alloc(device, UST_MEMORY_HOST, 1, NEVER, &buffer), UST_E_SHUTDOWN);
    expect_status(ust_stream_create(device, &streams[2]), UST_E_SHUTDOWN);
    expect_status(ust_device_revive(device), UST_E_SHUTDOWN);
    release(running);
    assert_done(waiting);
    await_closed();
    expect_number(*(uint32_t *)data_of(out), 123);
    expect_ok(ust_buffer_free(device, sealed));
    expect_ok(ust_module_free(device, module));
}

static void expect_cut_short(ust_status (*end)(void)) {
    uint64_t running = HOLD(.idempotent = true);
    uint64_t behind = PLAY();
    assert_ok(end());
    assert_result(running, UST_UNKNOWN, UST_E_SHUTDOWN);
    assert_result(behind, UST_NOT_STARTED, UST_E_SHUTDOWN);
    await_closed();
    expect_number(info().faults, 0);
}

static ust_status stop_device(void) {
    return ust_stop(sys, ust_device_actor(device), UST_OK);
}

static ust_status kill_device(void) {
    return ust_kill(sys, ust_device_actor(device));
}

DEVICE_TEST(a_stopped_device_fails_what_outlasts_its_timeout) {
    OPEN(.shutdown_timeout = UST_MS(30));
    expect_cut_short(stop_device);
}

HOST_TEST(a_killed_device_does_not_wait_for_its_jobs) {
    OPEN(.shutdown_timeout = UST_FOREVER);
    expect_cut_short(kill_device);
}

DEVICE_TEST(a_closing_device_still_fails_over_to_finish_its_jobs) {
    OPEN(.shutdown_timeout = PATIENCE);
    uint64_t tag = HOLD(.idempotent = true);
    assert_ok(stop_device());
    wait_until(info().health == UST_HEALTH_CLOSED);
    signal_worker(SIGKILL);
    assert_done(tag);
    await_closed();
}

CALM_TEST(a_systems_shutdown_drains_its_device) {
    OPEN();
    uint64_t first = PLAY(.lasts = UST_MS(30));
    for (size_t i = 0; i < 20; i++)
        PLAY(.stream = i % STREAMS);
    assert_ok(ust_system_shutdown(sys, PATIENCE));
    for (uint64_t tag = first; tag <= latest_tag(); tag++)
        assert_done(tag);
    cr_expect_not(has_children());
}

/* See programs/owner.c. It leads a process group of its own, and its orphans come to this test. */
struct owner {
    pid_t pid;
    int orders, reports;
    ust_device_info info;
};

static bool ask_owner(struct owner *owner) {
    return write(owner->orders, "", 1) == 1 &&
           read(owner->reports, &owner->info, sizeof owner->info) == sizeof owner->info;
}

static struct owner start_owner(void) {
    int orders[2];
    int reports[2];
    signal(SIGPIPE, SIG_IGN);
    cr_assert_eq(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    cr_assert(pipe2(orders, O_CLOEXEC) == 0 && pipe2(reports, O_CLOEXEC) == 0);
    struct owner owner = {.orders = orders[1], .reports = reports[0]};
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, orders[0], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, reports[1], STDOUT_FILENO);
    char *arguments[] = {"owner", backend == UST_BACKEND_CUDA ? "cuda" : "host", NULL};
    cr_assert_eq(
        posix_spawn(&owner.pid, path_beside("owner"), &actions, &attributes, arguments, environ),
        0);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    close(orders[0]);
    close(reports[1]);
    if (ask_owner(&owner))
        return owner;
    int status = 0;
    waitpid(owner.pid, &status, 0);
    if (WIFEXITED(status) && WEXITSTATUS(status) == UST_E_NO_DEVICE && backend == UST_BACKEND_CUDA)
        cr_skip_test("there is no card");
    cr_assert_fail("the program has ended with %#x", status);
    return owner;
}

static void expect_nothing_left(const struct owner *owner) {
    close(owner->orders);
    close(owner->reports);
    cr_assert_eq(waitpid(owner->pid, NULL, 0), owner->pid);
    pid_t workers[] = {owner->info.worker_pid, owner->info.standby_pids[0]};
    wait_until(waitpid(-1, NULL, WNOHANG) < 0); /* its spawner has come to us, and has ended */
    for (size_t i = 0; i < LENGTH(workers); i++)
        cr_expect(has_ended(workers[i]));
}

DEVICE_TEST(no_worker_outlives_a_program_that_is_killed) {
    struct owner owner = start_owner();
    signal_pid(owner.pid, SIGKILL);
    expect_nothing_left(&owner);
}

HOST_TEST(no_worker_outlives_a_program_that_has_dropped_its_privileges) {
    if (geteuid())
        cr_skip_test("it takes root");
    setenv("OWNER_BECOMES_NOBODY", "1", 1);
    struct owner owner = start_owner();
    signal_pid(owner.pid, SIGKILL);
    expect_nothing_left(&owner);
}

DEVICE_TEST(no_stopped_worker_outlives_a_program_that_is_killed) {
    struct owner owner = start_owner();
    signal_pid(owner.pid, SIGSTOP); /* so that it cannot see to them itself */
    cr_assert_eq(waitpid(owner.pid, NULL, WUNTRACED), owner.pid);
    signal_pid(owner.info.worker_pid, SIGSTOP);
    signal_pid(owner.info.standby_pids[0], SIGSTOP);
    signal_pid(owner.pid, SIGKILL);
    expect_nothing_left(&owner);
}

DEVICE_TEST(workers_ignore_an_interrupt_and_end_when_their_program_exits) {
    struct owner owner = start_owner();
    cr_assert_eq(killpg(owner.pid, SIGINT), 0);
    signal_pid(owner.info.worker_pid, SIGTERM); /* as a service manager sends it to everybody */
    cr_assert(ask_owner(&owner));
    expect_number(owner.info.generation, 1);
    expect_number(owner.info.workers_started, 2);
    expect_nothing_left(&owner);
}
