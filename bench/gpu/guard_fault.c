/* guard-fault and guard-outage: what an illegal address costs its own job, and the others. The raw
 * subject is the same work on a device with no guards, where each fault ends a context. */
#include <stdlib.h>

#include "crowd.h"
#include "figure.h"

#define FAULT_TARGET 50e3
#define OUTAGE_TARGET 1e6
#define OUTAGE_PER_RAW_TARGET 0.01
#define SEALED_BYTES (4 * MIB)

enum { FAULTS = 3000, OUTAGES = 300, RAW_FAULTS = 3 };

/* The times of `count` faults, and of as many trials with none. */
struct series {
    struct rig rig;
    uint64_t count, blamed;
    double *faulty, *clean;
    ust_duration left_at; /* of the job in flight */
};

static void strike(const struct rig *rig, ust_address address) {
    poison_submit(
        rig, (struct dose){.poison = POISON_ILLEGAL, .idempotent = true, .address = address}, 0);
}

static void judge(struct series *series, const ust_message *message) {
    if (!poison_was_blamed(&series->rig, POISON_ILLEGAL, message->data)) {
        poison_complain(POISON_ILLEGAL, message->data);
        bench_quit(BENCH_FAILED, "a bad job did not fail as it should");
    }
    series->blamed++;
}

/* Jobs of an empty kernel have the even tags, and bad jobs the odd ones. */
static void set_out(ust_system *system, struct series *series, uint64_t tag) {
    const struct rig *rig = &series->rig;
    ust_address address = UST_TO(ust_self(system), tag);
    series->left_at = ust_now();
    if (tag % 2)
        strike(rig, address);
    else
        BENCH_MUST(ust_submit(rig->device, rig->streams[0],
                              UST_JOB(UST_STEPS(UST_LAUNCH(.kernel = rig->kernels[KERNEL_EMPTY],
                                                           .grid = {1}, .block = {1}))),
                              address));
}

static ust_status receive(ust_system *system, void *state, const ust_message *message) {
    struct series *series = state;
    double waited = (double)(ust_now() - series->left_at);
    if (message->type != UST_MSG_COMPLETION) {
        set_out(system, series, 2 * series->blamed);
    } else if (message->tag % 2 == 0) {
        must_be_done(message, "the empty kernel");
        series->clean[message->tag / 2] = waited;
        set_out(system, series, message->tag + 1);
    } else {
        judge(series, message);
        series->faulty[message->tag / 2] = waited;
        if (series->rig.guarded && series->blamed < series->count)
            set_out(system, series, message->tag + 1);
        else
            BENCH_MUST(ust_send(system, ust_inbox_actor(series->rig.inbox), 0, NULL, 0));
    }
    return UST_OK;
}

/* With guards, the actor makes all the faults in a row. With none, the device settles after each.
 */
static void time_bad_jobs(struct series *series) {
    const struct rig *rig = &series->rig;
    ust_actor actor;
    BENCH_MUST(ust_spawn(rig->system, UST_ACTOR(.receive = receive, .state = series), &actor));
    while (series->blamed < series->count) {
        rig_settle(rig);
        BENCH_MUST(ust_send(rig->system, actor, 0, NULL, 0));
        await_message(rig->inbox, "the bad jobs");
    }
}

/* Of every job that was in flight at any time since the lap began. */
static double longest_wait(void) {
    crowd_extend_lap();
    return (double)crowd_await_lap().longest_wait;
}

static void time_innocent_jobs(struct series *series) {
    struct rig *rig = &series->rig;
    rig_seal(rig, SEALED_BYTES);
    crowd_start(rig, 0);
    rig_settle(rig);
    for (uint64_t i = 0; i < series->count; i++) {
        longest_wait(); /* so that no job is left from before */
        crowd_begin_lap(0);
        series->clean[i] = longest_wait();
        crowd_begin_lap(0);
        strike(rig, to_inbox(rig->inbox, 0));
        judge(series, await_message(rig->inbox, "the bad job to end"));
        series->faulty[i] = longest_wait();
        if (!rig->guarded)
            rig_settle(rig);
    }
    crowd_dismiss();
}

static bench_result measure(const bench_run *run, void (*take)(struct series *), ust_guard guard,
                            uint64_t count) {
    static struct series series;
    series = (struct series){.count = count,
                             .faulty = bench_allocate(count, sizeof(double)),
                             .clean = bench_allocate(count, sizeof(double))};
    rig_open(&series.rig, run->device, run->threads, (ust_device_options){.guard = guard});
    take(&series);
    ust_device_info info = rig_info(&series.rig);
    rig_close(&series.rig);
    if (series.rig.guarded && info.generation != 1)
        bench_quit(BENCH_FAILED, "a context was lost, in spite of the guards");
    bench_result result = {.subject = series.rig.guarded ? NULL : "raw",
                           .value = bench_quantile(series.faulty, count, 0.5),
                           .checksum = series.rig.guarded ? info.contained : series.blamed,
                           .expected = count,
                           .figures = {{.name = "device", .text = series.rig.opened.name}}};
    add_figure(&result, "p99", bench_quantile(series.faulty, count, 0.99));
    add_greatest(&result, "worst", bench_quantile(series.faulty, count, 1));
    add_figure(&result, "clean", bench_quantile(series.clean, count, 0.5));
    free(series.faulty);
    free(series.clean);
    return result;
}

struct variant {
    void (*take)(struct series *series);
    uint64_t size;
    double target, target_per_raw; /* p50 is to be within both; the second may be 0, for none */
};

static void run_both(const bench_run *run) {
    const struct variant *variant = run->variant;
    uint64_t raw_faults = (RAW_FAULTS * run->size + variant->size - 1) / variant->size;
    bench_result ours = measure(run, variant->take, UST_GUARD_ALWAYS, run->size);
    bench_result raw = measure(run, variant->take, UST_GUARD_OFF, raw_faults);
    double target = variant->target;
    if (variant->target_per_raw && variant->target_per_raw * raw.value < target)
        target = variant->target_per_raw * raw.value;
    add_figure(&ours, "ratio", ours.value / raw.value);
    add_figure(&ours, "of_target", ours.value / target);
    bench_report(&raw);
    bench_report(&ours);
}

static const struct variant fault = {time_bad_jobs, FAULTS, FAULT_TARGET, 0};
static const struct variant outage = {time_innocent_jobs, OUTAGES, OUTAGE_TARGET,
                                      OUTAGE_PER_RAW_TARGET};

static const bench_case cases[] = {
    {.name = "guard-fault", .run = run_both, .size = FAULTS, .variant = &fault},
    {.name = "guard-outage", .run = run_both, .size = OUTAGES, .variant = &outage},
};
BENCH_SUITE(cases)
