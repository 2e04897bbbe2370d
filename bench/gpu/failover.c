/* failover: how long a real fault keeps answers from coming, with a standby, without one, under
 * load, and with many buffers. A run makes `size` faults of each kind, each on a settled device. */
#include <stdlib.h>

#include "baseline.h"
#include "crowd.h"
#include "figure.h"
#include "striker.h"

#define SEALED_ON_CARD (16384 * MIB)
#define SEALED_ON_HOST (32 * MIB)
#define WORST_TARGET 5e6
#define REST UST_MS(5) /* before a fault, so that nothing still polls after the audit */

enum { FAULTS_PER_RUN = 4, RAW_STARTS = 3 };
enum { FEW_BUFFERS = 100, MANY_BUFFERS = 100000, BUFFER_BYTES = 256 };

struct variant {
    const char *name;
    int32_t standbys;
    bool loaded;
    const char *raw_mode;
    double target, target_per_raw; /* p50 is to be within target + target_per_raw * raw */
};

enum measure { RECOVERY, INCARNATIONS, OUTAGE, FIRST_ANSWER, LONGEST_WAIT, SILENCE, MEASURES };

struct series {
    const struct rig *rig;
    size_t per_kind;
    double (*faults)[MEASURES]; /* by kind, and then in order */
    uint64_t right_words;       /* over the audits, one after each fault */
};

/* Some of a series' faults. */
struct span {
    const struct series *series;
    size_t first, count;
};

static double quantile(struct span span, enum measure measure, double rank) {
    double *samples = bench_allocate(span.count, sizeof *samples);
    for (size_t i = 0; i < span.count; i++)
        samples[i] = span.series->faults[span.first + i][measure];
    double value = bench_quantile(samples, span.count, rank);
    free(samples);
    return value;
}

static bench_result summarise(struct span span, const char *name, enum measure measure) {
    const struct series *series = span.series;
    bench_result result = {.name = name,
                           .value = quantile(span, measure, 0.5),
                           .checksum = series->right_words,
                           .expected = series->rig->words * series->per_kind * STRIKES,
                           .figures = {{.name = "device", .text = series->rig->opened.name}}};
    add_greatest(&result, "worst", quantile(span, measure, 1));
    add_figure(&result, "faults_per_run", (double)span.count);
    if (measure == OUTAGE) {
        add_figure(&result, "first_answer", quantile(span, FIRST_ANSWER, 0.5));
        add_figure(&result, "longest_wait", quantile(span, LONGEST_WAIT, 0.5));
        add_figure(&result, "silence", quantile(span, SILENCE, 0.5));
    } else {
        add_figure(&result, "incarnations", quantile(span, INCARNATIONS, 0.5));
        add_greatest(&result, "most_incarnations", quantile(span, INCARNATIONS, 1));
    }
    return result;
}

static void report_kinds(const struct series *series, const char *name, enum measure measure) {
    static const char *const kinds[STRIKES] = {[STRIKE_ILLEGAL] = "illegal",
                                               [STRIKE_TRAP] = "trap",
                                               [STRIKE_HANG] = "hang",
                                               [STRIKE_KILL] = "kill"};
    for (size_t kind = 0; kind < STRIKES; kind++) {
        char full[BENCH_MAX_TEXT];
        (void)snprintf(full, sizeof full, "%s/%s", name, kinds[kind]);
        struct span span = {series, kind * series->per_kind, series->per_kind};
        bench_result result = summarise(span, full, measure);
        bench_report(&result);
    }
}

/* Reports the raw subject, and returns its p50. */
static double measure_raw(const struct rig *rig, const struct variant *variant) {
    double samples[RAW_STARTS];
    baseline_run(variant->raw_mode, rig->words, variant->loaded ? 1 + CLIENTS : 1, samples,
                 RAW_STARTS);
    bench_result raw = {.name = variant->name,
                        .subject = "raw",
                        .value = bench_quantile(samples, RAW_STARTS, 0.5),
                        .figures = {{.name = "device", .text = rig->opened.name},
                                    {.name = "does", .text = variant->raw_mode}}};
    add_greatest(&raw, "worst", bench_quantile(samples, RAW_STARTS, 1));
    bench_report(&raw);
    return raw.value;
}

static void report(const struct series *series, const struct variant *variant) {
    struct span all = {series, 0, series->per_kind * STRIKES};
    bench_result result = summarise(all, variant->name, RECOVERY);
    add_figure(&result, "sealed_bytes", (double)(series->rig->words * WORD));
    if (rig_has_card(series->rig)) {
        double raw = measure_raw(series->rig, variant);
        add_figure(&result, "ratio", result.value / raw);
        add_figure(&result, "of_target",
                   result.value / (variant->target + variant->target_per_raw * raw));
        if (variant->target_per_raw == 0)
            add_greatest(&result, "worst_of_target", quantile(all, RECOVERY, 1) / WORST_TARGET);
    }
    bench_report(&result);
    report_kinds(series, variant->name, RECOVERY);
    if (variant->loaded) {
        result = summarise(all, "failover/outage", OUTAGE);
        bench_report(&result);
        report_kinds(series, result.name, OUTAGE);
    }
}

/* Each client has one job in flight at the loss: its first that is done in a later generation. */
static void strike_crowd(const struct rig *rig, enum strike strike, uint64_t generation,
                         double *measures) {
    crowd_begin_lap(generation);
    struct strike_times times = striker_strike(strike);
    struct crowd_lap lap = crowd_await_lap();
    measures[RECOVERY] = (double)(lap.last_served_at - times.lost_at);
    measures[OUTAGE] = (double)(lap.last_served_at - times.struck_at);
    measures[FIRST_ANSWER] = (double)(lap.first_served_at - times.struck_at);
    rig_settle(rig); /* the jobs also pause while the new standby makes its context */
    lap = crowd_await_lap();
    measures[LONGEST_WAIT] = (double)lap.longest_wait;
    measures[SILENCE] = (double)lap.longest_silence;
}

static void take_fault(const struct rig *rig, bool loaded, enum strike strike, double *measures) {
    bench_sleep(REST);
    ust_device_info before = rig_info(rig);
    if (loaded) {
        strike_crowd(rig, strike, before.generation, measures);
    } else {
        struct strike_times times = striker_strike(strike);
        measures[RECOVERY] = (double)(times.answered_at - times.lost_at);
    }
    rig_settle(rig);
    measures[INCARNATIONS] = (double)(rig_info(rig).workers_started - before.workers_started);
}

/* The caller frees its `faults`. */
static struct series take_series(const struct rig *rig, bool loaded, size_t per_kind) {
    struct series series = {.rig = rig, .per_kind = per_kind};
    series.faults = bench_allocate(per_kind * STRIKES, sizeof *series.faults);
    for (size_t i = 0; i < per_kind * STRIKES; i++) {
        enum strike strike = (enum strike)(i % STRIKES);
        take_fault(rig, loaded, strike, series.faults[strike * per_kind + i / STRIKES]);
        series.right_words += rig_audit(rig);
    }
    return series;
}

static void run_failover(const bench_run *run) {
    static struct rig rig;
    const struct variant *variant = run->variant;
    rig_open(&rig, run->device, run->threads, (ust_device_options){.standbys = variant->standbys});
    rig_seal(&rig, rig_has_card(&rig) ? SEALED_ON_CARD : SEALED_ON_HOST);
    striker_start(&rig);
    if (variant->loaded)
        crowd_start(&rig, 0);
    rig_settle(&rig);

    struct series series = take_series(&rig, variant->loaded, run->size);
    if (variant->loaded)
        crowd_dismiss();
    rig_close(&rig);
    report(&series, variant);
    free(series.faults);
}

static bench_result measure_with_more(const struct rig *rig, size_t buffers, size_t per_kind,
                                      const char *name) {
    for (size_t i = 0; i < buffers; i++)
        rig_allocate(rig, UST_MEMORY_DURABLE, BUFFER_BYTES);
    rig_settle(rig);
    struct series series = take_series(rig, false, per_kind);
    bench_result result = summarise((struct span){&series, 0, per_kind * STRIKES}, name, RECOVERY);
    free(series.faults);
    return result;
}

static void run_buffers(const bench_run *run) {
    static struct rig rig;
    rig_open(&rig, run->device, run->threads, (ust_device_options){0});
    rig_seal(&rig, SEALED_ON_HOST);
    striker_start(&rig);
    bench_result few = measure_with_more(&rig, FEW_BUFFERS, run->size, "failover/buffers/100");
    bench_result many =
        measure_with_more(&rig, MANY_BUFFERS - FEW_BUFFERS, run->size, "failover/buffers/100000");
    rig_close(&rig);
    add_figure(&many, "of_few", many.value / few.value);
    bench_report(&few);
    bench_report(&many);
}

static const struct variant warm = {.name = "failover", .raw_mode = "upload", .target = 1e6};
static const struct variant cold = {
    .name = "failover/cold", .standbys = UST_NONE, .raw_mode = "import", .target_per_raw = 1.2};
static const struct variant loaded = {.name = "failover/loaded",
                                      .loaded = true,
                                      .raw_mode = "import",
                                      .target = 100e6,
                                      .target_per_raw = 1.2};

/* The first reports as plain `failover`, a name that selects them all. */
static const bench_case cases[] = {
    {.name = "failover/warm", .run = run_failover, .size = FAULTS_PER_RUN, .variant = &warm},
    {.name = "failover/cold", .run = run_failover, .size = FAULTS_PER_RUN, .variant = &cold},
    {.name = "failover/loaded", .run = run_failover, .size = FAULTS_PER_RUN, .variant = &loaded},
    {.name = "failover/buffers", .run = run_buffers, .size = FAULTS_PER_RUN},
};
BENCH_SUITE(cases)
