/* The run's result, and the watchdog. */
#include "score.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "gpu/crowd.h"

/* Allocators keep some freed memory, and a sanitizer's keeps most of it. */
#ifdef SANITIZED
#define MEMORY_ALLOWANCE ((int64_t)(1024 * MIB))
#else
#define MEMORY_ALLOWANCE ((int64_t)(8 * MIB))
#endif

struct score score;

/* Written by score_open, before `unprinted`. */
static struct {
    const char *device;
    uint64_t seed;
    bool guarded, json;
    ust_duration opened_at;
    atomic_bool unprinted;
} run;

struct line {
    const char *name;
    int64_t value;
    int64_t least, most; /* that a clean run may have */
};

static bool is_miss(const struct line *line) {
    return line->value < line->least || line->value > line->most;
}

static void print(const struct line *lines, size_t count, bool passed) {
    if (run.json) {
        printf("{\"device\":\"%s\",\"seed\":%" PRIu64, run.device, run.seed);
        for (size_t i = 0; i < count; i++)
            printf(",\"%s\":%" PRId64, lines[i].name, lines[i].value);
        printf(",\"passed\":%s}\n", passed ? "true" : "false");
        return;
    }
    for (size_t i = 0; i < count; i++)
        printf("%-20s %10" PRId64 "%s\n", lines[i].name, lines[i].value,
               is_miss(&lines[i]) ? "  MISS" : "");
    printf("%s on %s, with seed %" PRIu64 "\n", passed ? "passed" : "FAILED", run.device, run.seed);
}

static bench_exit conclude(bool finished) {
    if (!atomic_exchange(&run.unprinted, false))
        return BENCH_FAILED;
    struct crowd_counts crowd = crowd_counts();
    int64_t submitted = score.submitted + (int64_t)crowd.submitted;
    int64_t completed = score.completed + (int64_t)crowd.completed;
    int64_t contained = run.guarded ? score.faults : 0;
    int64_t most_cut_short = run.guarded ? 0 : INT64_MAX;
    const struct line lines[] = {
        {"faults", score.faults, 0, INT64_MAX},
        {"mid_recovery", score.mid_recovery, 0, INT64_MAX},
        {"in_bursts", score.in_bursts, 0, INT64_MAX},
        {"workers_started", score.workers_started, 0, INT64_MAX},
        {"seconds", (ust_now() - run.opened_at) / UST_SECONDS(1), 0, INT64_MAX},
        {"submitted", submitted, 0, INT64_MAX},
        {"completed", completed, 0, INT64_MAX},
        {"coalesced", score.coalesced, 1, INT64_MAX},
        {"replayed", (int64_t)crowd.replayed, 0, most_cut_short},
        {"unknown", (int64_t)crowd.unknown, 0, most_cut_short},
        {"lost", submitted - completed, 0, 0},
        {"duplicated", score.duplicated + (int64_t)crowd.duplicated, 0, 0},
        {"wrong", score.wrong + (int64_t)crowd.wrong, 0, 0},
        {"innocent_failed", (int64_t)crowd.innocent_failed, 0, 0},
        {"poison_missed", score.poison_missed, 0, 0},
        {"leaked_fds", score.leaked_fds, INT64_MIN, 0},
        {"leaked_processes", score.leaked_processes, INT64_MIN, 0},
        {"leaked_mappings", score.leaked_mappings, INT64_MIN, 0},
        {"leaked_device_bytes", score.leaked_device_bytes, INT64_MIN, 0},
        {"memory_growth", score.memory_growth, INT64_MIN, MEMORY_ALLOWANCE},
        {"worker_growth", score.worker_growth, INT64_MIN, MEMORY_ALLOWANCE},
        {"contained", score.contained, contained, contained},
        {"generation", score.generation, 1, run.guarded ? 1 : INT64_MAX},
    };
    bool passed = finished;
    for (size_t i = 0; i < BENCH_COUNT(lines); i++)
        passed &= !is_miss(&lines[i]);
    print(lines, BENCH_COUNT(lines), passed);
    return fflush(stdout) == 0 && passed ? BENCH_PASSED : BENCH_FAILED;
}

bench_exit score_close(void) {
    return conclude(true);
}

void bench_quit(bench_exit status, const char *format, ...) {
    static pthread_mutex_t quitting = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&quitting); /* for good: a second thread in trouble waits for the exit */
    va_list arguments;
    va_start(arguments, format);
    (void)dprintf(STDERR_FILENO, "chaos: ");
    (void)vdprintf(STDERR_FILENO, format, arguments);
    (void)dprintf(STDERR_FILENO, "\n");
    va_end(arguments);
    conclude(false);
    _exit((int)status);
}

static void *watch(void *unused) {
    for (int64_t seen = -1; seen != score.faults; bench_sleep(3 * PATIENCE))
        seen = score.faults;
    bench_quit(BENCH_FAILED, "the main thread is stuck");
    return unused;
}

void score_open(const char *device, uint64_t seed, bool guarded, bool json) {
    run.device = device;
    run.seed = seed;
    run.guarded = guarded;
    run.json = json;
    run.opened_at = ust_now();
    run.unprinted = true;
    pthread_t watchdog;
    if (pthread_create(&watchdog, NULL, watch, NULL) != 0 || pthread_detach(watchdog) != 0)
        bench_quit(BENCH_FAILED, "cannot start the watchdog");
}
