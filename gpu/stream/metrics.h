/* A device's jobs, counted by the name of their first kernel. Each stream has its own counts, so
 * that streams write nothing in common, and a reader adds them up. */
#ifndef GPU_STREAM_METRICS_H
#define GPU_STREAM_METRICS_H

#include "gpu/resource/types.h"

enum {
    MOST_KERNEL_NAMES = 256,
    /* Series 0 is for jobs with no kernel, and the last for the names past that limit. */
    SERIES = MOST_KERNEL_NAMES + 2,
    OUTCOMES = UST_UNKNOWN + 1,
    TIME_BUCKETS = 15 /* the last has no bound */
};

enum job_time { TIME_QUEUED, TIME_RUN, JOB_TIMES };

static inline ust_duration time_bucket_bound(uint32_t bucket) {
    return UST_US(1) << 2 * bucket;
}

#define TALLY_OF(word)                                     \
    word outcomes[OUTCOMES];                               \
    struct {                                               \
        word buckets[TIME_BUCKETS], sum; /* nanoseconds */ \
    } times[JOB_TIMES]

/* They come in pairs. The first is written under its stream's lock, and the second, for that
 * stream's suspects, under the internal one's. */
struct tally {
    TALLY_OF(_Atomic uint64_t);
};

struct kernel_report {
    const char *name; /* lasts as the report does */
    TALLY_OF(uint64_t);
};

/* A zeroed one is empty. All that it points to is made on first need, and then stays. */
struct metrics {
    _Atomic(void *) names, lanes[LANES]; /* each a struct shelf */
};

/* Finds the pair where a job of this kernel, which may be NULL, is counted. NULL when out of
 * memory. */
struct tally *metrics_tally(struct metrics *metrics, const struct heap *heap, uint32_t lane,
                            struct resource *kernel);
/* These two do nothing with NULL. The second is for a job that the card has got through. */
void tally_outcome(struct tally *tally, ust_outcome outcome);
void tally_times(struct tally *tally, ust_duration queued, ust_duration run);

/* One allocation, for the series that have had jobs. Returns false when out of memory. */
bool metrics_report(const struct metrics *metrics, const struct heap *heap,
                    struct kernel_report **reports, size_t *count);
/* Once nothing else uses them. It leaves them empty. */
void metrics_free(struct metrics *metrics, const struct heap *heap);

#endif
