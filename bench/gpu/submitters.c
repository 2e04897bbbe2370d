/* gpu-submitters: the rate of small launches when several plain threads submit them, each to a
 * stream of its own, and how long a submission takes meanwhile. */
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "baseline.h"
#include "figure.h"
#include "launch.h"
#include "rig.h"

enum { IN_FLIGHT = 128, MOST_SUBMITTERS = 16, LAUNCHES = 400000 };

struct submitter {
    const struct rig *rig;
    ust_stream stream;
    ust_inbox *inbox;
    pthread_t thread;
    uint64_t count;

    /* The thread's, until it is joined. */
    double *submits; /* the time of each call */
    uint64_t done;
};

static void submit(const struct submitter *submitter, uint64_t number) {
    const struct rig *rig = submitter->rig;
    const ust_step step =
        UST_LAUNCH(.kernel = rig->kernels[KERNEL_EMPTY], .grid = {1}, .block = {1});
    const ust_job *job = UST_JOB(.steps = &step, .step_count = 1, .idempotent = true);
    ust_address address = to_inbox(submitter->inbox, number);
    ust_duration began_at = ust_now();
    BENCH_MUST(ust_submit(rig->device, submitter->stream, job, address));
    submitter->submits[number] = (double)(ust_now() - began_at);
}

static void *keep_in_flight(void *argument) {
    struct submitter *submitter = argument;
    uint64_t submitted = 0, done = 0;
    for (; done < submitter->count; done++) {
        while (submitted < submitter->count && submitted - done < IN_FLIGHT)
            submit(submitter, submitted++);
        const ust_message *message = await_message(submitter->inbox, "a launch");
        must_be_done(message, "a launch");
        if (message->tag != done)
            bench_quit(BENCH_FAILED, "job %" PRIu64 " completed in the place of job %" PRIu64,
                       message->tag, done);
    }
    submitter->done = done;
    return NULL;
}

/* Shares `count` launches among the threads, and gives the time for each. */
static bench_result measure(struct submitter *submitters, size_t threads, uint64_t count,
                            double *submits) {
    const struct rig *rig = submitters->rig;
    bench_result result = {.expected = count,
                           .figures = {{.name = "device", .text = rig->opened.name}}};
    uint64_t coalesced = rig_info(rig).jobs_coalesced;
    ust_duration began_at = ust_now();
    for (size_t i = 0; i < threads; i++) {
        submitters[i].submits = submits + count * i / threads;
        submitters[i].count = count * (i + 1) / threads - count * i / threads;
        if (pthread_create(&submitters[i].thread, NULL, keep_in_flight, &submitters[i]))
            bench_quit(BENCH_FAILED, "cannot start a thread");
    }
    for (size_t i = 0; i < threads; i++) {
        pthread_join(submitters[i].thread, NULL);
        result.checksum += submitters[i].done;
    }
    result.value = (double)(ust_now() - began_at) / (double)count;
    add_figure(&result, "per_second", 1e9 / result.value);
    add_figure(&result, "coalesced",
               (double)(rig_info(rig).jobs_coalesced - coalesced) / (double)count);
    return result;
}

static void compare_with_raw(bench_result *ours) {
    bench_result raw = {.subject = "raw", .figures = {ours->figures[0]}};
    baseline_run("loop", ours->expected, 0, &raw.value, 1);
    add_figure(&raw, "per_second", 1e9 / raw.value);
    bench_report(&raw);
    add_figure(ours, "ratio", ours->value / raw.value);
    add_figure(ours, "speedup", raw.value / ours->value);
}

static void report_submits(const bench_result *rate, size_t threads, double *submits) {
    char name[BENCH_MAX_TEXT];
    (void)snprintf(name, sizeof name, "gpu-submitters/%zu/submit-p99", threads);
    bench_result result = {.name = name,
                           .value = bench_quantile(submits, rate->expected, 0.99),
                           .checksum = rate->checksum,
                           .expected = rate->expected,
                           .figures = {rate->figures[0]}};
    add_figure(&result, "p50", bench_quantile(submits, rate->expected, 0.5));
    add_greatest(&result, "worst", bench_quantile(submits, rate->expected, 1));
    bench_report(&result);
}

static void run_submitters(const bench_run *run) {
    static struct rig rig;
    struct submitter submitters[MOST_SUBMITTERS] = {0};
    size_t threads = *(const size_t *)run->variant;
    double *submits = bench_allocate(run->size, sizeof *submits);
    rig_open(&rig, run->device, run->threads, (ust_device_options){0});
    for (size_t i = 0; i < threads; i++) {
        submitters[i].rig = &rig;
        BENCH_MUST(ust_stream_create(rig.device, &submitters[i].stream));
        BENCH_MUST(ust_inbox_open(rig.system, &submitters[i].inbox));
    }
    rig_settle(&rig);
    measure(submitters, threads, warming_launches(run->size), submits);
    bench_result rate = measure(submitters, threads, run->size, submits);
    rig_close(&rig);
    if (rig_has_card(&rig))
        compare_with_raw(&rate);
    bench_report(&rate);
    report_submits(&rate, threads, submits);
    free(submits);
}

static const size_t one = 1, few = 4, many = MOST_SUBMITTERS;
static const bench_case cases[] = {
    {.name = "gpu-submitters/1", .run = run_submitters, .size = LAUNCHES, .variant = &one},
    {.name = "gpu-submitters/4", .run = run_submitters, .size = LAUNCHES, .variant = &few},
    {.name = "gpu-submitters/16", .run = run_submitters, .size = LAUNCHES, .variant = &many},
};
BENCH_SUITE(cases)
