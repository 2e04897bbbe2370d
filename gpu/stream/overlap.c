/* Copy time, compute time and the time of both. Each kind keeps the union of its recent spans, as
 * sorted intervals, so spans may come in any order and a moment is never counted twice. */
#include "gpu/stream/overlap.h"

#include <string.h>

enum { COPY, COMPUTE, KEPT = 1 << 16 };

struct interval {
    ust_duration start, end;
};

struct intervals {
    size_t count;
    struct interval at[KEPT];
};

struct timeline {
    uint64_t origin;      /* of the worker whose clock it is on */
    ust_duration horizon; /* what came before this is forgotten */
    struct intervals kinds[2];
};

static size_t first_ending_from(const struct intervals *set, ust_duration time) {
    size_t low = 0;
    for (size_t high = set->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (set->at[middle].end < time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A stretch in which `kind` was not known to be busy. */
static void count_stretch(struct overlap *overlap, size_t kind, ust_duration start,
                          ust_duration end) {
    const struct intervals *other = &overlap->timeline->kinds[!kind];
    if (start >= end)
        return;
    overlap->busy[kind] += end - start;
    for (size_t i = first_ending_from(other, start); i < other->count && other->at[i].start < end;
         i++)
        overlap->both += MIN(end, other->at[i].end) - MAX(start, other->at[i].start);
}

static void add(struct overlap *overlap, size_t kind, struct interval span) {
    struct timeline *timeline = overlap->timeline;
    struct intervals *set = &timeline->kinds[kind];
    if (set->count == KEPT) {
        timeline->horizon = MAX(timeline->horizon, set->at[KEPT / 2 - 1].end);
        memcpy(set->at, set->at + KEPT / 2, sizeof set->at / 2);
        set->count = KEPT / 2;
    }
    overlap->compared += span.start >= timeline->horizon;
    span.start = MAX(span.start, timeline->horizon);
    if (span.start >= span.end)
        return;
    size_t first = first_ending_from(set, span.start);
    size_t past = first;
    ust_duration cursor = span.start;
    for (; past < set->count && set->at[past].start <= span.end; past++) {
        count_stretch(overlap, kind, cursor, set->at[past].start);
        cursor = set->at[past].end;
        span.start = MIN(span.start, set->at[past].start);
    }
    count_stretch(overlap, kind, cursor, span.end);
    memmove(&set->at[first + 1], &set->at[past], (set->count - past) * sizeof span);
    set->at[first] = (struct interval){span.start, MAX(span.end, cursor)};
    set->count = set->count + 1 - (past - first);
}

static void restart_timeline(struct timeline *timeline, uint64_t origin) {
    timeline->origin = origin;
    timeline->horizon = 0;
    timeline->kinds[COPY].count = timeline->kinds[COMPUTE].count = 0;
}

void overlap_add(struct overlap *overlap, uint64_t origin, const struct wire_span *span) {
    if (!overlap->timeline || span->stamp != overlap->stamp)
        return;
    if (overlap->timeline->origin != origin)
        restart_timeline(overlap->timeline, origin);
    add(overlap, span->kernel ? COMPUTE : COPY, (struct interval){span->start, span->end});
}

void overlap_expect(struct overlap *overlap, const struct wire_job *job) {
    pthread_mutex_lock(&overlap->lock);
    if (job->timed == overlap->stamp)
        overlap->expected += job->step_count;
    pthread_mutex_unlock(&overlap->lock);
}

ust_status overlap_track(struct overlap *overlap, const struct heap *heap, bool on) {
    struct timeline *timeline = on ? heap_alloc(heap, sizeof *timeline) : NULL;
    if (on && !timeline)
        return UST_E_NO_MEMORY;
    pthread_mutex_lock(&overlap->lock);
    struct timeline *old = overlap->timeline;
    overlap->timeline = timeline;
    if (on) {
        restart_timeline(timeline, 0);
        overlap->busy[COPY] = overlap->busy[COMPUTE] = overlap->both = 0;
        overlap->expected = overlap->compared = 0;
        overlap->last_stamp = overlap->last_stamp % (STAMP_OF_JOB - 1) + 1;
    }
    overlap->stamp = on ? overlap->last_stamp : 0;
    pthread_mutex_unlock(&overlap->lock);
    heap_free(heap, old);
    return UST_OK;
}

ust_overlap overlap_totals(struct overlap *overlap) {
    pthread_mutex_lock(&overlap->lock);
    ust_overlap totals =
        UST_INIT(ust_overlap, .copy = overlap->busy[COPY], .compute = overlap->busy[COMPUTE],
                 .both = overlap->both,
                 .missed = overlap->expected - MIN(overlap->compared, overlap->expected));
    pthread_mutex_unlock(&overlap->lock);
    ust_duration smaller = MIN(totals.copy, totals.compute);
    totals.ratio = smaller ? (double)totals.both / (double)smaller : 0;
    return totals;
}
