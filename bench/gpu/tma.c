/* gpu-tma: a GEMM that uses tensor maps and clusters, before a fault and in the context after it.
 */
#include "tma.h"

#include <string.h>

#include "figure.h"
#include "striker.h"
#include "turns.h"

#define TARGET 1.01

/* As in cuda.h, which this program is built without. */
enum { TYPE_BFLOAT16 = 9, SWIZZLE_128B = 3 };

/* Written by the main thread, while no actor reads it. */
static struct {
    struct rig rig;
    ust_kernel multiply;
    ust_buffer factors, product, download;
    uint16_t *elements; /* as in `factors` */
} own;

static void open_rig(const bench_run *run) {
    const struct rig *rig = &own.rig;
    rig_open(&own.rig, run->device, run->threads, (ust_device_options){0});
    if (rig->opened.major != 9 || rig->opened.minor != 0) {
        rig_close(&own.rig);
        bench_quit(BENCH_SKIPPED,
                   "its kernel needs a card of compute capability 9.0, and this is %s",
                   rig->opened.name);
    }
    own.multiply = rig_find(rig, rig_load(rig, "gpu/tma.cubin"), "multiply");
    ust_buffer staging = rig_allocate(rig, UST_MEMORY_HOST, 2 * TMA_FACTOR_BYTES);
    own.elements = rig_data(rig, staging);
    tma_fill_factors(own.elements);
    own.factors = rig_allocate(rig, UST_MEMORY_SEALED, 2 * TMA_FACTOR_BYTES);
    rig_copy(rig, own.factors, staging, 2 * TMA_FACTOR_BYTES);
    own.download = rig_allocate(rig, UST_MEMORY_HOST, TMA_PRODUCT_BYTES);
}

static const ust_tensor_map boxes =
    UST_INIT(ust_tensor_map, .type = TYPE_BFLOAT16, .rank = 2, .sizes = {TMA_SIDE, TMA_SIDE},
             .box = {TMA_BOX, TMA_BOX}, .swizzle = SWIZZLE_128B);

#define MULTIPLY(product)                                                                      \
    UST_LAUNCH(.kernel = own.multiply, .grid = {TMA_TILES, TMA_TILES}, .block = {TMA_THREADS}, \
               .cluster = {TMA_CLUSTER}, .shared_bytes = TMA_SHARED_BYTES,                     \
               UST_ARGS(UST_IN(own.factors, .tensor_map = &boxes),                             \
                        UST_IN(own.factors, .offset = TMA_FACTOR_BYTES, .tensor_map = &boxes), \
                        UST_OUT(product)))

static void submit_product(const void *context, uint64_t number, ust_address address) {
    (void)context;
    (void)number;
    BENCH_MUST(ust_submit(own.rig.device, own.rig.streams[0],
                          UST_JOB(UST_STEPS(MULTIPLY(own.product)), .idempotent = true), address));
}

static void submit_probe(ust_stream stream, ust_address address) {
    const ust_job *job = UST_JOB(
        UST_STEPS(UST_ZERO(.to = UST_SCRATCH, .size = TMA_PRODUCT_BYTES), MULTIPLY(UST_SCRATCH),
                  UST_COPY(.to = own.download, .from = UST_SCRATCH, .size = TMA_PRODUCT_BYTES)),
        .scratch_size = TMA_PRODUCT_BYTES, .idempotent = true);
    BENCH_MUST(ust_submit(own.rig.device, stream, job, address));
}

static uint64_t check_and_clear(const char *whose) {
    float *product = rig_data(&own.rig, own.download);
    uint64_t right = tma_entries_right(own.elements, product, whose);
    memset(product, 0, TMA_PRODUCT_BYTES);
    return right;
}

static bench_result summarise(const char *name, struct turn_times times, uint64_t right) {
    bench_result result = turns_result(&own.rig, name, times, right, TMA_SAMPLES);
    add_figure(&result, "tflops", 2.0 * TMA_SIDE * TMA_SIDE * TMA_SIDE / result.value / 1e3);
    return result;
}

static void measure(const char *name, uint64_t count) {
    const struct rig *rig = &own.rig;
    rig_settle(rig);
    own.product = rig_allocate(rig, UST_MEMORY_DEVICE, TMA_PRODUCT_BYTES);
    rig_run(rig, UST_JOB(UST_STEPS(UST_ZERO(.to = own.product, .size = TMA_PRODUCT_BYTES))),
            "clearing");
    struct partner partner = partner_start(rig, "tma", count);
    struct turns turns =
        turns_take(&partner, 0, (struct window){rig, count, TMA_DEPTH, submit_product, NULL});
    rig_copy(rig, own.download, own.product, TMA_PRODUCT_BYTES);
    bench_result raw =
        summarise(name, turns.raw, (uint64_t)partner_ask(&partner, (struct order){0}));
    turns_report(&partner, summarise(name, turns.ours, check_and_clear(name)), raw, TARGET);
    partner_finish(&partner);
    BENCH_MUST(ust_buffer_free(rig->device, own.product));
}

static void run_tma(const bench_run *run) {
    open_rig(run);
    striker_start_with(&own.rig, submit_probe);
    measure("gpu-tma", run->size);
    striker_strike(STRIKE_ILLEGAL);
    if (check_and_clear("the first product after the fault") != TMA_SAMPLES)
        bench_quit(BENCH_FAILED, "the first product after the fault is wrong");
    measure("gpu-tma/after-failover", run->size);
    rig_close(&own.rig);
}

static const bench_case cases[] = {{.name = "gpu-tma", .run = run_tma, .size = 500}};
BENCH_SUITE(cases)
