/* gpu-sgemm: matrix products by a native operation, in a steady stream and first after a fault. */
#include "sgemm.h"

#include <stdlib.h>
#include <string.h>

#include "figure.h"
#include "striker.h"
#include "turns.h"

#define FAILOVER_TARGET 2e6

enum { HOST_DIVISOR = 32, DOWNLOADED_COLUMNS = 16 };

/* Written by the main thread, while no actor reads it. */
static struct {
    struct rig rig;
    ust_kernel multiply;
    ust_buffer factors, product, download;
    float *elements; /* as in `factors` */
    int side;
    struct partner partner;
} own;

static uint64_t side_here(uint64_t side) {
    return rig_has_card(&own.rig) ? side : side / HOST_DIVISOR;
}

static void open_rig(const bench_run *run, uint64_t largest_side) {
    const struct rig *rig = &own.rig;
    rig_open(&own.rig, run->device, run->threads, (ust_device_options){0});
    if (rig_has_card(rig) && !HAVE_CUBLAS)
        bench_quit(BENCH_SKIPPED, "this was built without cuBLAS");
    ust_module module =
        rig_load(rig, rig_has_card(rig) ? "gpu/sgemm_cublas.so" : "gpu/sgemm_host.so");
    own.multiply = rig_find(rig, module, "multiply");
    own.side = (int)side_here(largest_side);
    size_t bytes = 2 * matrix_bytes(side_here(largest_side));
    ust_buffer staging = rig_allocate(rig, UST_MEMORY_HOST, bytes);
    own.elements = rig_data(rig, staging);
    sgemm_fill_factors(own.elements, side_here(largest_side));
    own.factors = rig_allocate(rig, UST_MEMORY_SEALED, bytes);
    rig_copy(rig, own.factors, staging, bytes);
}

#define MULTIPLY(product)            \
    UST_CALL(.kernel = own.multiply, \
             UST_ARGS(UST_IN(own.factors), UST_OUT(product), UST_VALUE(own.side)))

static bench_result summarise(double value, uint64_t right, uint64_t expected) {
    return (bench_result){.value = value,
                          .checksum = right,
                          .expected = expected,
                          .figures = {{.name = "device", .text = own.rig.opened.name},
                                      {.name = "side", .value = own.side}}};
}

static void start_raw(void) {
    own.partner = partner_start(&own.rig, "sgemm", (uint64_t)own.side);
}

static double ask_raw(uint64_t count) {
    return partner_ask(&own.partner, (struct order){(uint64_t)own.side, count});
}

/* ---- A steady stream ---- */

static void submit_product(const void *context, uint64_t number, ust_address address) {
    (void)context;
    (void)number;
    BENCH_MUST(ust_submit(own.rig.device, own.rig.streams[0],
                          UST_JOB(UST_STEPS(MULTIPLY(own.product)), .idempotent = true), address));
}

static bench_result summarise_turns(const char *name, struct turn_times times, uint64_t right) {
    double side = own.side;
    bench_result result = turns_result(&own.rig, name, times, right, (uint64_t)own.side);
    add_figure(&result, "side", side);
    add_figure(&result, "tflops", 2 * side * side * side / result.value / 1e3);
    return result;
}

static void measure_stream(const char *name, uint64_t side, uint64_t count, double target) {
    const struct rig *rig = &own.rig;
    size_t bytes = matrix_bytes(side);
    own.side = (int)side;
    rig_run(rig, UST_JOB(UST_STEPS(UST_ZERO(.to = own.product, .size = bytes))), "clearing");
    struct turns turns = turns_take(&own.partner, side,
                                    (struct window){rig, count, SGEMM_DEPTH, submit_product, NULL});
    rig_copy(rig, own.download, own.product, bytes);
    uint64_t right = sgemm_rows_right(own.elements, side, rig_data(rig, own.download), side);
    turns_report(&own.partner, summarise_turns(name, turns.ours, right),
                 summarise_turns(name, turns.raw, (uint64_t)ask_raw(0)), target);
}

static void run_streams(const bench_run *run) {
    const struct rig *rig = &own.rig;
    const uint64_t smaller_by = LARGE_SIDE / SMALL_SIDE;
    open_rig(run, LARGE_SIDE);
    own.product = rig_allocate(rig, UST_MEMORY_DEVICE, matrix_bytes((uint64_t)own.side));
    own.download = rig_allocate(rig, UST_MEMORY_HOST, matrix_bytes((uint64_t)own.side));
    rig_settle(rig);
    start_raw();
    measure_stream("gpu-sgemm", side_here(LARGE_SIDE), run->size, 1.01);
    measure_stream("gpu-sgemm/2048", side_here(SMALL_SIDE),
                   run->size * smaller_by * smaller_by * smaller_by, 1.03);
    partner_finish(&own.partner);
    rig_close(&own.rig);
}

/* ---- The first after a fault ---- */

static size_t download_bytes(void) {
    return DOWNLOADED_COLUMNS * (size_t)own.side * sizeof(float);
}

/* It writes only to scratch and to a host buffer of its own, so it does not wait for the fence. */
static void submit_probe(ust_stream stream, ust_address address) {
    size_t bytes = matrix_bytes((uint64_t)own.side);
    const ust_job *job =
        UST_JOB(UST_STEPS(MULTIPLY(UST_SCRATCH), UST_COPY(.to = own.download, .from = UST_SCRATCH,
                                                          .from_offset = bytes - download_bytes(),
                                                          .size = download_bytes())),
                .scratch_size = bytes, .idempotent = true);
    BENCH_MUST(ust_submit(own.rig.device, stream, job, address));
}

static void compare_with_cold_call(bench_result *ours) {
    start_raw();
    double first = ask_raw(1);
    bench_result raw = summarise(first, (uint64_t)ask_raw(0), (uint64_t)own.side);
    raw.subject = "raw";
    add_figure(&raw, "second", ask_raw(1));
    add_figure(&raw, "set_up", partner_finish(&own.partner));
    bench_report(&raw);
    add_figure(ours, "ratio", ours->value / first);
    add_figure(ours, "of_target", ours->value / FAILOVER_TARGET);
}

static void run_after_failover(const bench_run *run) {
    const struct rig *rig = &own.rig;
    open_rig(run, SMALL_SIDE);
    uint64_t side = (uint64_t)own.side, right = 0;
    own.download = rig_allocate(rig, UST_MEMORY_HOST, download_bytes());
    float *columns = rig_data(rig, own.download);
    rig_run(rig,
            UST_JOB(UST_STEPS(MULTIPLY(UST_SCRATCH)), .scratch_size = matrix_bytes(side),
                    .warm_up = true),
            "the warm-up, which grows the pool of scratch");
    striker_start_with(rig, submit_probe);

    double *times = bench_allocate(run->size, sizeof *times);
    for (size_t i = 0; i < run->size; i++) {
        memset(columns, 0, download_bytes());
        rig_settle(rig);
        struct strike_times strike = striker_strike(STRIKE_ILLEGAL);
        times[i] = (double)(strike.answered_at - strike.lost_at);
        right += sgemm_rows_right(own.elements, side, columns, DOWNLOADED_COLUMNS);
    }
    rig_close(&own.rig);

    bench_result result = summarise(bench_quantile(times, run->size, 0.5), right, side * run->size);
    add_greatest(&result, "worst", bench_quantile(times, run->size, 1));
    add_figure(&result, "faults_per_run", (double)run->size);
    if (rig_has_card(rig))
        compare_with_cold_call(&result);
    bench_report(&result);
    free(times);
}

/* The first reports as plain `gpu-sgemm`, a name that selects both. */
static const bench_case cases[] = {
    {.name = "gpu-sgemm/steady", .run = run_streams, .size = 32},
    {.name = "gpu-sgemm/after-failover", .run = run_after_failover, .size = 3},
};
BENCH_SUITE(cases)
