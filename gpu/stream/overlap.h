/* The overlap tracker. */
#ifndef GPU_STREAM_OVERLAP_H
#define GPU_STREAM_OVERLAP_H

#include <pthread.h>

#include "base/heap.h"
#include "gpu/ipc/protocol.h"

/* A zeroed one is off. */
struct overlap {
    _Atomic uint32_t stamp; /* what a batch that is sent now is timed with; 0 while it is off */
    pthread_mutex_t lock;   /* for the rest, and for reading spans; only timed batches take it */
    struct timeline *timeline;
    uint32_t last_stamp;
    ust_duration busy[2], both;
    uint64_t expected, compared; /* spans */
};

/* With the lock. `origin` is that of the worker that timed it. */
void overlap_add(struct overlap *overlap, uint64_t origin, const struct wire_span *span);

/* These take it. */
/* The job is done, so it should have had its spans. */
void overlap_expect(struct overlap *overlap, const struct wire_job *job);
ust_status overlap_track(struct overlap *overlap, const struct heap *heap, bool on);
ust_overlap overlap_totals(struct overlap *overlap);

#endif
