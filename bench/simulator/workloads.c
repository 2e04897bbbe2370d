/* What a workload calls in the harness, in virtual time. */
#include "workloads.h"

#include <stdlib.h>
#include <string.h>

#include "cores.h"
#include "harness/child.h"
#include "workloads/work.h"

#pragma GCC diagnostic ignored "-Wmissing-prototypes" /* prelude.h renames the harness's */

/* Written before the fork, for the child. */
static struct {
    const bench_case *chosen;
    const struct sim_options *options;
    ust_duration began;
    bench_run run;
} current;

void *sim_bench_allocate(size_t count, size_t size) {
    return sim_calloc(count, size);
}

void sim_bench_sleep(ust_duration duration) {
    sim_sleep(duration);
}

uint64_t sim_bench_work(uint64_t seed, unsigned rounds) {
    if (machine.current)
        core_spend((picoseconds)rounds * COST_WORK_ROUND);
    return bench_work(seed, rounds);
}

void sim_bench_report(const bench_result *result) {
    bench_result report = *result;
    double operations = (double)current.run.size;
    size_t count = 0;
    for (; count < BENCH_MAX_FIGURES && report.figures[count].name; count++)
        if (strcmp(report.figures[count].name, "ops") == 0)
            operations = report.figures[count].value;
    struct sim_counts counts = sim_counts();
    double elapsed = (double)(sim_now() - current.began);
    const bench_figure added[] = {
        {.name = "transfers", .value = (double)counts.transfers / operations},
        {.name = "stall_ns", .value = counts.stalled_ns / operations},
        {.name = "awake", .value = counts.awake_ns / elapsed},
        {.name = "membarriers", .value = (double)counts.membarriers},
        {.name = "ms", .value = elapsed / 1e6},
    };
    for (size_t i = 0; i < BENCH_COUNT(added) && count < BENCH_MAX_FIGURES; i++)
        report.figures[count++] = added[i];
    report.subject = SIMULATED_SUBJECT;
    bench_report(&report);
    if (current.options->profile) {
        sim_print_profile(operations);
        machine.options.profile = false;
    }
}

static void *run_workload(void *run) {
    current.began = sim_now();
    current.chosen->run(run);
    return NULL;
}

static void run_simulated(const bench_run *run) {
    (void)run;
    sim_run(current.options, run_workload, &current.run);
}

bench_exit workload_simulate(const bench_case *chosen, const bench_run *run,
                             const struct sim_options *options, tally *results) {
    current.chosen = chosen;
    current.options = options;
    current.run = *run;
    return child_run(&(bench_case){.name = chosen->name, .run = run_simulated}, run, results);
}
