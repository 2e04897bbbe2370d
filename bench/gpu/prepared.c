/* gpu-prepared: a long chain of small kernels as a prepared job, with a new value each time, in the
 * steady state and first after a fault. */
#include "prepared.h"

#include <stdlib.h>
#include <string.h>

#include "figure.h"
#include "striker.h"
#include "turns.h"

#define TARGET 1.05
#define FAILOVER_TARGET 2.0
#define LONG_SPIN UST_MS(5)

enum { WARM_JOBS = 15 }; /* after each fault */

/* Written by the main thread, or by the one actor that it is waiting for. */
static struct {
    struct rig rig;
    ust_buffer results; /* a word for each job of a turn */
    uint64_t *words;    /* its bytes */
    enum chain_variant variant;
    ust_prepared chain;
    uint64_t jobs; /* submitted so far */
    ust_duration probed_at;
} own;

static void open_rig(const bench_run *run, uint64_t results, ust_duration spin) {
    rig_open(&own.rig, run->device, run->threads, (ust_device_options){.spin = spin});
    own.results = rig_allocate(&own.rig, UST_MEMORY_HOST, results * WORD);
    own.words = rig_data(&own.rig, own.results);
}

static void prepare(enum chain_variant variant) {
    const struct rig *rig = &own.rig;
    uint64_t value = 0, places[CHAIN_LENGTH];
    ust_arg args[CHAIN_LENGTH][2];
    ust_step steps[CHAIN_LENGTH + 1];
    for (uint64_t i = 0; i < CHAIN_LENGTH; i++) {
        places[i] = i;
        args[i][0] = (ust_arg)UST_INOUT(UST_SCRATCH);
        args[i][1] = (ust_arg)UST_VALUE(*(chain_takes_value(variant, i) ? &value : &places[i]));
        steps[i] = (ust_step)UST_LAUNCH(.kernel = rig->kernels[i ? KERNEL_MIX : KERNEL_STAMP],
                                        .grid = {1}, .block = {1}, .args = args[i], .arg_count = 2);
    }
    steps[CHAIN_LENGTH] = (ust_step)UST_COPY(.to = own.results, .from = UST_SCRATCH, .size = WORD);
    const ust_job *job =
        UST_JOB(.steps = steps, .step_count = BENCH_COUNT(steps), .scratch_size = WORD,
                .idempotent = true, UST_ARGS(UST_VALUE(value), UST_OUT(own.results)));
    BENCH_MUST(ust_job_prepare(rig->device, job, to_inbox(rig->inbox, 0), &own.chain));
    must_be_done(await_message(rig->inbox, "the chain to be prepared"), "preparing the chain");
    own.variant = variant;
}

static void submit_on(ust_stream stream, uint64_t place, ust_address address) {
    uint64_t value = chain_value(own.jobs++);
    const ust_job *job =
        UST_JOB(.prepared = own.chain,
                UST_ARGS(UST_VALUE(value), UST_OUT(own.results, .offset = place * WORD)));
    BENCH_MUST(ust_submit(own.rig.device, stream, job, address));
}

static void submit(const void *context, uint64_t number, ust_address address) {
    (void)context;
    submit_on(own.rig.streams[0], number, address);
}

static struct window window_of(uint64_t count) {
    return (struct window){&own.rig, count, chain_depth(own.variant), submit, NULL};
}

static uint64_t check_and_clear(uint64_t count) {
    uint64_t right = chains_right(own.variant, own.words, count, own.jobs);
    memset(own.words, 0, count * WORD);
    return right;
}

/* ---- The steady state ---- */

static void measure(const char *name, enum chain_variant variant, uint64_t count) {
    const struct rig *rig = &own.rig;
    prepare(variant);
    rig_settle(rig);
    struct partner partner = partner_start(rig, "prepared", count);
    struct turns turns = turns_take(&partner, variant, window_of(count));
    uint64_t raw_right = (uint64_t)partner_ask(&partner, (struct order){variant, 0});
    turns_report(&partner, turns_result(rig, name, turns.ours, check_and_clear(count), count),
                 turns_result(rig, name, turns.raw, raw_right, count), TARGET);
    partner_finish(&partner);
    BENCH_MUST(ust_prepared_free(rig->device, own.chain));
}

static void run_steady(const bench_run *run) {
    open_rig(run, run->size, 0);
    measure("gpu-prepared", CHAIN_ONE, run->size);
    measure("gpu-prepared/all", CHAIN_ALL, run->size);
    measure("gpu-prepared/queued", CHAIN_QUEUED, run->size);
    rig_close(&own.rig);
}

static void run_spinning(const bench_run *run) {
    open_rig(run, run->size, LONG_SPIN);
    measure("gpu-prepared/spinning", CHAIN_ONE, run->size);
    measure("gpu-prepared/spinning/all", CHAIN_ALL, run->size);
    rig_close(&own.rig);
}

/* ---- The first after a fault ---- */

enum measure { FIRST, SINCE_LOSS, SECOND, WARM, MEASURES };

/* It writes only to scratch, and by a copy to a host buffer of its own, so it needs no fence. */
static void submit_probe(ust_stream stream, ust_address address) {
    own.probed_at = ust_now();
    submit_on(stream, 0, address);
}

/* Returns how many jobs were right. */
static uint64_t take_fault(double *const *samples, size_t fault) {
    struct strike_times strike = striker_strike(STRIKE_ILLEGAL);
    samples[FIRST][fault] = (double)(strike.answered_at - own.probed_at);
    samples[SINCE_LOSS][fault] = (double)(strike.answered_at - strike.lost_at);
    uint64_t right = check_and_clear(1);
    samples[SECOND][fault] = window_run(window_of(1)).mean;
    right += check_and_clear(1);
    rig_settle(&own.rig);
    window_run(window_of(WARM_JOBS));
    samples[WARM][fault] = window_run(window_of(WARM_JOBS)).mean;
    return right + check_and_clear(WARM_JOBS);
}

static void run_after_failover(const bench_run *run) {
    const struct rig *rig = &own.rig;
    open_rig(run, WARM_JOBS, 0);
    prepare(CHAIN_ONE);
    striker_start_with(rig, submit_probe);
    rig_settle(rig);

    double *samples[MEASURES], p50[MEASURES];
    bench_result result = {.expected = (2 + WARM_JOBS) * run->size,
                           .figures = {{.name = "device", .text = rig->opened.name}}};
    for (size_t i = 0; i < MEASURES; i++)
        samples[i] = bench_allocate(run->size, sizeof(double));
    for (size_t fault = 0; fault < run->size; fault++)
        result.checksum += take_fault(samples, fault);
    rig_close(&own.rig);

    add_greatest(&result, "worst", bench_quantile(samples[FIRST], run->size, 1));
    for (size_t i = 0; i < MEASURES; i++) {
        p50[i] = bench_quantile(samples[i], run->size, 0.5);
        free(samples[i]);
    }
    result.value = p50[FIRST];
    add_figure(&result, "faults_per_run", (double)run->size);
    add_figure(&result, "since_loss", p50[SINCE_LOSS]);
    add_figure(&result, "second", p50[SECOND]);
    add_figure(&result, "warm", p50[WARM]);
    add_figure(&result, "of_warm", p50[FIRST] / p50[WARM]);
    if (rig_has_card(rig))
        add_figure(&result, "of_target", p50[FIRST] / p50[WARM] / FAILOVER_TARGET);
    bench_report(&result);
}

/* The first reports as plain `gpu-prepared`, a name that selects them all. */
static const bench_case cases[] = {
    {.name = "gpu-prepared/steady", .run = run_steady, .size = 100},
    {.name = "gpu-prepared/spinning", .run = run_spinning, .size = 100},
    {.name = "gpu-prepared/after-failover", .run = run_after_failover, .size = 5},
};
BENCH_SUITE(cases)
