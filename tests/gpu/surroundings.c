/* What the program or the machine changes after the open costs a device nothing. */
#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "gpu/rig/cue.h"

enum { NOBODY = 65534, TEXT_SIZE = 1 << 16 };

/* Each needs a new worker, and no signal from the test. */
static void survive_faults(void) {
    for (int i = 0; i < 4; i++) {
        await_standbys(1);
        assert_result(PLAY(.deed = TRAP), UST_FAILED, UST_E_FAULT);
        assert_done(PLAY());
    }
    await_standbys(1);
}

/* Returns the former one. */
static rlim_t set_limit(int resource, rlim_t soft) {
    struct rlimit limit;
    cr_assert_eq(getrlimit(resource, &limit), 0);
    cr_assert_eq(setrlimit(resource, &(struct rlimit){soft, limit.rlim_max}), 0);
    return limit.rlim_cur;
}

static void shell(const char *command) {
    /* NOLINTNEXTLINE(cert-env33-c): the commands are our own */
    cr_assert_eq(system(command), 0, "%s", command);
}

/* Into `text`, all that a process inherits. */
static void describe(pid_t pid, char *text) {
    char command[512];
    snprintf(command, sizeof command,
             "cd /proc/%d && grep -E '^(Umask|Uid|Gid|Groups|SigIgn|Cpus_allowed):' status && "
             "cat limits && cut -d' ' -f19 stat && readlink cwd root fd/[012] && cksum <environ",
             pid);
    /* NOLINTNEXTLINE(cert-env33-c): the command is our own */
    FILE *output = popen(command, "re");
    text[fread(text, 1, TEXT_SIZE - 1, output)] = '\0';
    cr_assert_eq(pclose(output), 0);
}

static void slow_every_thread(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    DIR *threads = opendir("/proc/self/task");
    for (const struct dirent *entry; (entry = readdir(threads));) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        sched_setaffinity(thread, sizeof one, &one);
        setpriority(PRIO_PROCESS, (id_t)thread, getpriority(PRIO_PROCESS, (id_t)thread) + 1);
    }
    closedir(threads);
}

DEVICE_TEST(a_later_worker_inherits_what_the_first_did) {
    static char first[TEXT_SIZE];
    static char later[TEXT_SIZE];
    OPEN();
    describe(info().worker_pid, first);
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    umask(umask(0) ^ 077);
    cr_assert_eq(chdir("/proc"), 0);
    signal(SIGWINCH, SIG_IGN);
    set_limit(RLIMIT_NOFILE, 200);
    slow_every_thread();
    survive_faults();
    describe(info().worker_pid, later);
    cr_expect_str_eq(later, first);
}

HOST_TEST(a_program_that_has_dropped_its_privileges_fails_over_and_shuts_down) {
    if (geteuid())
        cr_skip_test("it takes root");
    OPEN(.shutdown_timeout = UST_NONE);
    cr_assert_eq(setresuid(NOBODY, NOBODY, 0), 0);
    cr_assert_neq(kill(info().worker_pid, 0), 0);
    survive_faults();
    assert_result(HOLD(.deadline = UST_MS(200)), UST_FAILED, UST_E_DEADLINE);
    uint64_t running = HOLD();
    assert_ok(ust_system_shutdown(sys, PATIENCE));
    assert_result(running, UST_UNKNOWN, UST_E_SHUTDOWN);
    cr_assert_eq(setresuid(0, 0, 0), 0);
}

HOST_TEST(a_program_that_has_changed_its_root_fails_over) {
    char empty[] = "/tmp/understudy-test-XXXXXX";
    OPEN();
    cr_assert(mkdtemp(empty) && chdir("/") == 0);
    bool confined = chroot(empty) == 0;
    if (confined)
        survive_faults();
    cr_assert((!confined || chroot(".") == 0) && rmdir(empty) == 0);
    if (!confined)
        cr_skip_test("it takes root");
}

DEVICE_TEST(a_failover_needs_no_descriptor) {
    OPEN();
    make_word(UST_MEMORY_SEALED, 1);
    rlim_t before = set_limit(RLIMIT_NOFILE, 1); /* so even one that is closed is not free */
    survive_faults();
    assert_ok(ust_buffer_alloc(device, UST_MEMORY_DURABLE, 1, fresh_address(), &(ust_buffer){0}));
    expect_words(assert_result(latest_tag(), UST_FAILED, UST_E_OS)->detail, "descriptors");
    set_limit(RLIMIT_NOFILE, before);
}

HOST_TEST(what_is_over_the_limit_on_files_is_refused_and_a_failover_is_not) {
    static char large[1 << 20];
    OPEN();
    memset(large, ' ', sizeof large - 1);
    rlim_t before = set_limit(RLIMIT_FSIZE, sizeof large / 2);
    ust_module refused;
    char why[256];
    expect_refusal(ust_buffer_alloc(device, UST_MEMORY_HOST, sizeof large, NEVER, &(ust_buffer){0}),
                   UST_E_LIMIT, "ulimit -f");
    expect_refusal(ust_module_load(device, large, sizeof large, NEVER, &refused), UST_E_LIMIT,
                   "ulimit -f");
    expect_refusal(ust_module_compile(device, UST_SOURCE(.text = large), NEVER, &refused),
                   UST_E_LIMIT, "ulimit -f");
    expect_status(ust_device_open(sys, NULL, &(ust_device *){NULL}, why, sizeof why), UST_E_LIMIT);
    expect_words(why, "ulimit -f");
    survive_faults();
    set_limit(RLIMIT_FSIZE, before);
}

HOST_TEST(a_device_works_with_few_addresses) {
    if (UNDER_ASAN || UNDER_TSAN)
        cr_skip_test("a sanitizer takes terabytes of them");
    set_limit(RLIMIT_AS, (rlim_t)2 << 30);
    OPEN();
    ust_buffer sealed = make_word(UST_MEMORY_SEALED, 7);
    survive_faults();
    expect_number(read_word(sealed), 7);
}

HOST_TEST(no_descriptor_of_ours_takes_the_number_of_a_closed_standard_one) {
    int kept[STDERR_FILENO + 1];
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        kept[fd] = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    bool harmless = true;
    for (int round = 0; round < 3; round++) {
        for (int fd = 0; fd <= STDERR_FILENO; fd++)
            close(fd);
        if (round)
            make_buffer(round == 1 ? UST_MEMORY_HOST : UST_MEMORY_DURABLE, 4);
        else
            OPEN();
        struct stat file;
        for (int fd = 0; fd <= STDERR_FILENO; fd++)
            harmless &= fstat(fd, &file) || S_ISCHR(file.st_mode);
    }
    survive_faults();
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        cr_assert(dup2(kept[fd], fd) == fd && close(kept[fd]) == 0);
    cr_expect(harmless);
}

/* Goes into a new folder that has a copy of the worker, and a wrapper that notes each start. */
static void install_worker(void) {
    char folder[] = "/tmp/understudy-test-XXXXXX";
    setenv("BUILT", path_beside("../../understudy-worker"), 1);
    cr_assert(mkdtemp(folder) && chdir(folder) == 0);
    shell("cp \"$BUILT\" worker && printf '#!/bin/sh\\necho >>starts\\nexec ./worker \"$@\"\\n' "
          ">wrapper && chmod +x wrapper");
}

static void remove_installation(void) {
    shell("rm -f worker wrapper starts && rmdir \"$PWD\"");
}

DEVICE_TEST(an_upgrade_of_the_worker_on_disk_changes_nothing) {
    install_worker();
    OPEN(.worker_path = "worker");
    shell("rm worker && cp /bin/true worker");
    survive_faults();
    uint64_t generation = info().generation;
    signal_pid(spawner_pid(), SIGKILL);
    wait_until(info().generation > generation && info().health == UST_HEALTH_READY);
    assert_done(PLAY(.idempotent = true));
    survive_faults();
    remove_installation();
}

HOST_TEST(a_wrapper_runs_for_each_worker_until_it_is_removed) {
    install_worker();
    OPEN(.worker_path = "wrapper");
    survive_faults();
    struct stat starts;
    cr_assert_eq(stat("starts", &starts), 0);
    expect_number((uint64_t)starts.st_size, 1 + info().workers_started);
    remove_installation();
    survive_faults();
}

HOST_TEST(a_launcher_gets_its_arguments_and_runs_only_for_the_spawner) {
    install_worker();
    char command[] = "echo >>\"$0\" && exec ./worker";
    OPEN(.worker_path = "/bin/sh",
         .worker_arguments = (const char *[]){"sh", "-c", command, "starts", NULL});
    memset(command, 0, sizeof command);
    survive_faults();
    uint64_t generation = info().generation;
    signal_pid(spawner_pid(), SIGKILL);
    wait_until(info().generation > generation && info().health == UST_HEALTH_READY);
    survive_faults();
    struct stat starts;
    cr_assert_eq(stat("starts", &starts), 0);
    expect_number((uint64_t)starts.st_size, 2);
    remove_installation();
}

HOST_TEST(a_spawner_that_is_stopped_or_killed_costs_no_idempotent_job) {
    OPEN();
    signal_pid(spawner_pid(), SIGSTOP);
    survive_faults();
    uint64_t running = HOLD(.idempotent = true);
    signal_pid(spawner_pid(), SIGKILL);
    assert_done(running);
    survive_faults();
}

HOST_TEST(the_log_says_how_a_worker_has_ended) {
    OPEN();
    signal_worker(SIGALRM);
    wait_until(logged("has ended with signal 14"));
    assert_done(PLAY());
}

/* Its code is the pid of a daemon: an orphan in a session of its own, with the worker's files. */
static const char daemon_source[] = "#include <unistd.h>\n"
                                    "#include <understudy/native.h>\n"
                                    "UST_NATIVE_MODULE(0, 0, 0);\n"
                                    "UST_NATIVE_OPERATION(start, 0) {\n"
                                    "    int ends[2], pid = 0;\n"
                                    "    if (!pipe(ends) && !fork()) {\n"
                                    "        setsid();\n"
                                    "        if (!(pid = fork())) sleep(100);\n"
                                    "        _exit(write(ends[1], &pid, sizeof pid) < 0);\n"
                                    "    }\n"
                                    "    return read(ends[0], &pid, sizeof pid) > 0 ? pid : -1;\n"
                                    "}\n";

static ust_kernel find_daemon_starter(void) {
    ust_module native;
    ust_kernel start;
    assert_ok(ust_module_compile(device, UST_SOURCE(.text = daemon_source), UST_NOWHERE, &native));
    assert_ok(ust_kernel_find(device, native, "start", UST_NOWHERE, &start));
    return start;
}

static pid_t start_daemon(ust_kernel start) {
    pid_t pid = await(SUBMIT(UST_CALL(.kernel = start)))->driver_error;
    cr_assert_gt(pid, 0);
    return pid;
}

HOST_TEST(what_a_worker_has_started_ends_with_it_and_no_sooner) {
    OPEN();
    ust_kernel start = find_daemon_starter();
    pid_t pid = start_daemon(start);
    await_standbys(1);
    signal_pid(info().standby_pids[0], SIGKILL);
    wait_until(info().workers_started == 3 && info().standbys_ready);
    cr_expect_not(has_ended(pid));
    fail_over();
    wait_until(has_ended(pid));
    pid = start_daemon(start);
    close_rig();
    cr_expect(has_ended(pid));
}

HOST_TEST(a_daemon_that_outlives_the_spawner_holds_up_no_job) {
    OPEN();
    pid_t pid = start_daemon(find_daemon_starter());
    uint64_t running = HOLD(.idempotent = true);
    signal_pid(spawner_pid(), SIGKILL);
    assert_done(running);
    signal_pid(pid, SIGKILL);
}
