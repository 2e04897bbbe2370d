#include "gpu/stream/metrics.h"

#include <string.h>

enum { NO_KERNEL = 0, OTHER_KERNELS = SERIES - 1 };

/* A name or a tally for each series. */
struct shelf {
    _Atomic(void *) at[SERIES];
};

/* Puts `made` there, unless another thread has been first. Returns what is there, if anything. */
static void *install(_Atomic(void *) *place, const struct heap *heap, void *made) {
    if (made && !atomic_compare_exchange_strong(place, &(void *){NULL}, made))
        heap_free(heap, made);
    return *place;
}

static void *get_or_make(_Atomic(void *) *place, const struct heap *heap, size_t size) {
    void *there = *place;
    return there ? there
                 : install(place, heap, heap_zalloc_aligned(heap, round_up(size, CACHE_LINE)));
}

/* 0 when out of memory. */
static uint32_t series_of(struct metrics *metrics, const struct heap *heap, const char *name) {
    struct shelf *names = get_or_make(&metrics->names, heap, sizeof *names);
    size_t size = strlen(name) + 1;
    for (uint32_t series = 1; names; series++) {
        if (series == OTHER_KERNELS)
            return series;
        const char *known = names->at[series];
        char *copy = known ? NULL : heap_alloc(heap, size);
        if (!known &&
            !(known = install(&names->at[series], heap, copy ? memcpy(copy, name, size) : NULL)))
            break;
        if (strcmp(known, name) == 0)
            return series;
    }
    return 0;
}

struct tally *metrics_tally(struct metrics *metrics, const struct heap *heap, uint32_t lane,
                            struct resource *kernel) {
    uint32_t series = kernel ? kernel->kernel.series : NO_KERNEL;
    if (kernel && !series) {
        if (!(series = series_of(metrics, heap, kernel->name)))
            return NULL;
        kernel->kernel.series = series;
    }
    struct shelf *tallies = get_or_make(&metrics->lanes[lane], heap, sizeof *tallies);
    return tallies ? get_or_make(&tallies->at[series], heap, 2 * sizeof(struct tally)) : NULL;
}

static void add(_Atomic uint64_t *count, uint64_t more) {
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + more,
                          memory_order_relaxed);
}

void tally_outcome(struct tally *tally, ust_outcome outcome) {
    if (tally)
        add(&tally->outcomes[outcome], 1);
}

void tally_times(struct tally *tally, ust_duration queued, ust_duration run) {
    ust_duration times[] = {[TIME_QUEUED] = MAX(queued, 0), [TIME_RUN] = run};
    for (size_t i = 0; tally && i < JOB_TIMES; i++) {
        uint64_t whole = (uint64_t)MAX(times[i] - 1, 0) / UST_US(1);
        uint32_t bucket = whole ? (uint32_t)(65 - __builtin_clzll(whole)) / 2 : 0;
        add(&tally->times[i].buckets[MIN(bucket, TIME_BUCKETS - 1)], 1);
        add(&tally->times[i].sum, (uint64_t)times[i]);
    }
}

/* ---- Reading ---- */

static void *item_of(const struct shelf *shelf, uint32_t series) {
    return shelf ? shelf->at[series] : NULL;
}

/* NULL if the series has had no job. */
static const char *name_of(const struct metrics *metrics, uint32_t series) {
    for (size_t lane = 0; lane < LANES; lane++) {
        if (!item_of(metrics->lanes[lane], series))
            continue;
        if (series == NO_KERNEL || series == OTHER_KERNELS)
            return series == NO_KERNEL ? "" : "(others)";
        return item_of(metrics->names, series);
    }
    return NULL;
}

static void add_up(struct kernel_report *report, const struct tally *tally) {
    for (size_t i = 0; i < OUTCOMES; i++)
        report->outcomes[i] += tally->outcomes[i];
    for (size_t i = 0; i < JOB_TIMES; i++) {
        for (size_t k = 0; k < TIME_BUCKETS; k++)
            report->times[i].buckets[k] += tally->times[i].buckets[k];
        report->times[i].sum += tally->times[i].sum;
    }
}

bool metrics_report(const struct metrics *metrics, const struct heap *heap,
                    struct kernel_report **reports, size_t *count) {
    const char *names[SERIES];
    size_t room = 0, text_size = 0;
    for (uint32_t series = 0; series < SERIES; series++) {
        names[series] = name_of(metrics, series);
        room += names[series] != NULL;
        text_size += names[series] ? strlen(names[series]) + 1 : 0;
    }
    *count = 0;
    if (!(*reports = room ? heap_zalloc(heap, room * sizeof **reports + text_size) : NULL))
        return !room;
    char *text = (char *)(*reports + room);
    for (uint32_t series = 0; series < SERIES; series++) {
        if (!names[series])
            continue;
        struct kernel_report *report = &(*reports)[(*count)++];
        report->name = text;
        text = stpcpy(text, names[series]) + 1;
        for (size_t lane = 0; lane < LANES; lane++) {
            const struct tally *pair = item_of(metrics->lanes[lane], series);
            for (size_t i = 0; pair && i < 2; i++)
                add_up(report, &pair[i]);
        }
    }
    return true;
}

static void free_shelf(_Atomic(void *) *place, const struct heap *heap) {
    struct shelf *shelf = atomic_exchange(place, NULL);
    for (uint32_t series = 0; series < SERIES; series++)
        heap_free(heap, item_of(shelf, series));
    heap_free(heap, shelf);
}

void metrics_free(struct metrics *metrics, const struct heap *heap) {
    free_shelf(&metrics->names, heap);
    for (size_t lane = 0; lane < LANES; lane++)
        free_shelf(&metrics->lanes[lane], heap);
}
