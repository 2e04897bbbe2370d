/* guard-cost: the time of each kernel of guard_kernels.cu with guards, and without. One device has
 * the module twice, and the two take turns on the same data. */
#include <math.h>
#include <stdio.h>

#include "figure.h"
#include "rig.h"

#define MEAN_TARGET 1.10
#define WORST_TARGET 1.5

enum { SIDE_ON_CARD = 8192, SIDE_ON_HOST = 512, ROW = 256, PIECES = 16 };
enum { TURNS = 7, LAUNCHES_PER_TURN = 24, BLOCKS = 1056, THREADS = 256 };
enum subject { RAW, GUARDED, SUBJECTS };

/* Each has the bytes of a square of floats, but TABLE, which points to the rows of FLOATS. */
enum array { NO_ARRAY, FLOATS, HALVES, INDICES, TABLE, OUTPUT, RAW_OUTPUT, ARRAYS };

/* A kernel takes its arrays, and then a number. */
struct trial {
    const char *name;
    enum { CARD, BOTH } backends;
    uint32_t grid[2], block[2];
    enum array arrays[4];
    uint32_t number;
};

struct bed {
    struct rig rig;
    uint64_t launches, words;
    ust_module modules[SUBJECTS];
    ust_buffer arrays[ARRAYS];
    /* Over the kernels so far. */
    uint64_t kernels, equal_words;
    double log_times[SUBJECTS], worst_ratio;
};

#define OVER_ARRAY(bed, which, ...)                                                       \
    UST_LAUNCH(.kernel = (bed)->rig.kernels[which], .grid = {BLOCKS}, .block = {THREADS}, \
               UST_ARGS(__VA_ARGS__))

/* Each 32 bits are random within `keep`, and have all of `set`. */
static void fill(const struct bed *bed, enum array array, uint64_t keep, uint64_t set) {
    keep |= keep << 32;
    set |= set << 32;
    rig_run(&bed->rig,
            UST_JOB(UST_STEPS(OVER_ARRAY(bed, KERNEL_FILL, UST_OUT(bed->arrays[array]),
                                         UST_VALUE(bed->words), UST_VALUE(keep), UST_VALUE(set)))),
            "filling an array");
}

static void make_arrays(struct bed *bed) {
    uint64_t bytes = bed->words * WORD, stride = ROW * sizeof(float), rows = bytes / stride;
    for (enum array array = FLOATS; array < ARRAYS; array++)
        bed->arrays[array] =
            rig_allocate(&bed->rig, UST_MEMORY_DEVICE, array == TABLE ? rows * WORD : bytes);
    fill(bed, FLOATS, 0x807fffff, 0x3f000000); /* from 0.5 to 1, of either sign */
    fill(bed, HALVES, 0x83ff83ff, 0x38003800); /* the same */
    fill(bed, INDICES, (1 << 20) - 1, 0);
    rig_run(&bed->rig,
            UST_JOB(UST_STEPS(OVER_ARRAY(bed, KERNEL_POINT, UST_OUT(bed->arrays[TABLE]),
                                         UST_VALUE(rows), UST_IN(bed->arrays[FLOATS]),
                                         UST_VALUE(stride)))),
            "filling the table");
}

/* Returns the time of each launch. */
static double launch(const struct bed *bed, const struct trial *trial, ust_kernel kernel,
                     uint64_t launches) {
    const struct rig *rig = &bed->rig;
    ust_arg args[BENCH_COUNT(trial->arrays) + 1], pieces[PIECES];
    size_t count = 0, piece = bed->words * WORD / PIECES;
    for (; count < BENCH_COUNT(trial->arrays) && trial->arrays[count]; count++)
        args[count] = (ust_arg)UST_INIT(
            ust_arg, .access = trial->arrays[count] == OUTPUT ? UST_READ_WRITE : UST_READ,
            .buffer = bed->arrays[trial->arrays[count]]);
    args[count++] = (ust_arg)UST_VALUE(trial->number);
    for (size_t i = 0; i < PIECES; i++)
        pieces[i] = (ust_arg)UST_IN(bed->arrays[FLOATS], .offset = i * piece, .size = piece);
    const ust_step step =
        UST_LAUNCH(.kernel = kernel, .grid = {trial->grid[0], trial->grid[1], 1},
                   .block = {trial->block[0], trial->block[1], 1}, .args = args, .arg_count = count,
                   .further = pieces, .further_count = trial->arrays[0] == TABLE ? PIECES : 0);
    const ust_job *job = UST_JOB(.steps = &step, .step_count = 1);
    ust_duration began_at = ust_now();
    for (uint64_t i = 0; i < launches; i++)
        BENCH_MUST(ust_submit(rig->device, rig->streams[0], job, to_inbox(rig->inbox, 0)));
    for (uint64_t i = 0; i < launches; i++)
        must_be_done(await_message(rig->inbox, trial->name), trial->name);
    return (double)(ust_now() - began_at) / (double)launches;
}

/* Runs each subject once on an output of zeros, and returns how many words are the same. */
static uint64_t compare(const struct bed *bed, const struct trial *trial,
                        const ust_kernel kernels[SUBJECTS]) {
    const struct rig *rig = &bed->rig;
    ust_buffer output = bed->arrays[OUTPUT], raw = bed->arrays[RAW_OUTPUT];
    for (enum subject subject = RAW; subject < SUBJECTS; subject++) {
        fill(bed, OUTPUT, 0, 0);
        launch(bed, trial, kernels[subject], 1);
        if (subject == RAW)
            rig_copy(rig, raw, output, bed->words * WORD);
    }
    const uint64_t *counts = rig_data(rig, rig->desk.buffer);
    rig_run(
        rig,
        UST_JOB(UST_STEPS(UST_ZERO(.to = UST_SCRATCH, .size = 2 * WORD),
                          OVER_ARRAY(bed, KERNEL_COMPARE, UST_IN(output), UST_IN(raw),
                                     UST_VALUE(bed->words), UST_INOUT(UST_SCRATCH)),
                          UST_COPY(.to = rig->desk.buffer, .from = UST_SCRATCH, .size = 2 * WORD)),
                .scratch_size = 2 * WORD),
        "comparing the outputs");
    if (counts[0] != bed->words)
        bench_quit(BENCH_FAILED, "guards change the output of '%s'", trial->name);
    if (!counts[1])
        bench_quit(BENCH_FAILED, "'%s' wrote nothing", trial->name);
    return counts[0];
}

/* Reports the raw subject, and returns the guarded one's result. */
static bench_result pair_up(const struct bed *bed, const char *name, const double times[SUBJECTS],
                            uint64_t equal_words, uint64_t kernels) {
    bench_result result = {.name = name,
                           .subject = "raw",
                           .value = times[RAW],
                           .checksum = equal_words,
                           .expected = kernels * bed->words,
                           .figures = {{.name = "device", .text = bed->rig.opened.name}}};
    bench_report(&result);
    result.subject = NULL;
    result.value = times[GUARDED];
    add_figure(&result, "ratio", times[GUARDED] / times[RAW]);
    return result;
}

static void measure(struct bed *bed, const struct trial *trial) {
    ust_kernel kernels[SUBJECTS];
    for (enum subject subject = RAW; subject < SUBJECTS; subject++) {
        kernels[subject] = rig_find(&bed->rig, bed->modules[subject], trial->name);
        if (rig_is_guarded(&bed->rig, kernels[subject]) != (subject == GUARDED))
            bench_quit(BENCH_FAILED, "'%s' is not guarded as was asked", trial->name);
    }
    uint64_t equal_words = compare(bed, trial, kernels);
    double turns[SUBJECTS][TURNS], times[SUBJECTS];
    for (size_t turn = 0; turn < TURNS; turn++)
        for (enum subject subject = RAW; subject < SUBJECTS; subject++)
            turns[subject][turn] = launch(bed, trial, kernels[subject], bed->launches);
    for (enum subject subject = RAW; subject < SUBJECTS; subject++) {
        times[subject] = bench_quantile(turns[subject], TURNS, 0.5);
        bed->log_times[subject] += log(times[subject]);
    }
    bed->kernels++;
    bed->equal_words += equal_words;
    bed->worst_ratio = fmax(bed->worst_ratio, times[GUARDED] / times[RAW]);
    char name[BENCH_MAX_TEXT];
    (void)snprintf(name, sizeof name, "guard-cost/%s", trial->name);
    bench_result result = pair_up(bed, name, times, equal_words, 1);
    bench_report(&result);
}

static void measure_all(struct bed *bed, uint32_t n) {
    const uint32_t all = n * n, large = n / 2, small = n / 4, tiles = large / 128;
    const uint32_t warps = THREADS / 32;
    const struct trial trials[] = {
        {"saxpy", BOTH, {all / THREADS, 1}, {THREADS, 1}, {FLOATS, OUTPUT}, all},
        {"reduce", CARD, {BLOCKS, 1}, {THREADS, 1}, {FLOATS, OUTPUT}, all},
        {"stencil", CARD, {n / THREADS, n}, {THREADS, 1}, {FLOATS, OUTPUT}, n},
        {"transpose", CARD, {n / 32, n / 32}, {32, 8}, {FLOATS, OUTPUT}, n},
        {"histogram", BOTH, {BLOCKS, 1}, {THREADS, 1}, {INDICES, OUTPUT}, all},
        {"spmv", CARD, {all / 128 / warps, 1}, {256, 1}, {INDICES, FLOATS, FLOATS, OUTPUT}, 128},
        {"gemv", CARD, {n / warps, 1}, {THREADS, 1}, {FLOATS, FLOATS, OUTPUT}, n},
        {"softmax", CARD, {all / 1024 / warps, 1}, {THREADS, 1}, {FLOATS, OUTPUT}, 1024},
        {"gemm_naive", BOTH, {small / 32, small / 8}, {32, 8}, {FLOATS, FLOATS, OUTPUT}, small},
        {"gemm_tiled", CARD, {small / 32, small / 32}, {32, 32}, {FLOATS, FLOATS, OUTPUT}, small},
        {"gemm_blocked", CARD, {tiles, tiles}, {THREADS, 1}, {FLOATS, FLOATS, OUTPUT}, large},
        {"gemm_tensor", CARD, {tiles, tiles}, {THREADS, 1}, {HALVES, HALVES, OUTPUT}, large},
        {"attention", CARD, {small / 128, 66}, {128, 1}, {FLOATS, FLOATS, FLOATS, OUTPUT}, small},
        {"gather", BOTH, {all / ROW / warps, 1}, {THREADS, 1}, {TABLE, OUTPUT}, ROW},
    };
    for (size_t i = 0; i < BENCH_COUNT(trials); i++)
        if (trials[i].backends == BOTH || rig_has_card(&bed->rig))
            measure(bed, &trials[i]);
}

static void report_mean(const struct bed *bed) {
    double means[SUBJECTS], kernels = (double)bed->kernels;
    for (enum subject subject = RAW; subject < SUBJECTS; subject++)
        means[subject] = exp(bed->log_times[subject] / kernels);
    bench_result result = pair_up(bed, "guard-cost", means, bed->equal_words, bed->kernels);
    add_figure(&result, "kernels", kernels);
    add_greatest(&result, "worst_ratio", bed->worst_ratio);
    if (rig_has_card(&bed->rig)) {
        add_figure(&result, "of_target", means[GUARDED] / means[RAW] / MEAN_TARGET);
        add_greatest(&result, "worst_of_target", bed->worst_ratio / WORST_TARGET);
    }
    bench_report(&result);
}

static void run_cost(const bench_run *run) {
    static struct bed bed;
    rig_open(&bed.rig, run->device, run->threads, (ust_device_options){.standbys = UST_NONE});
    uint32_t side = rig_has_card(&bed.rig) ? SIDE_ON_CARD : SIDE_ON_HOST;
    bed.launches = run->size;
    bed.words = (uint64_t)side * side * sizeof(float) / WORD;
    bed.modules[RAW] = rig_load_kernels(&bed.rig, "guard_kernels", UST_GUARD_OFF);
    bed.modules[GUARDED] = rig_load_kernels(&bed.rig, "guard_kernels", UST_GUARD_ALWAYS);
    make_arrays(&bed);
    measure_all(&bed, side);
    rig_close(&bed.rig);
    report_mean(&bed);
}

static const bench_case cases[] = {
    {.name = "guard-cost", .run = run_cost, .size = LAUNCHES_PER_TURN}};
BENCH_SUITE(cases)
