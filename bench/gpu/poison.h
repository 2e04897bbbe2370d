/* Jobs that really break the device, unless it has guards. */
#ifndef BENCH_GPU_POISON_H
#define BENCH_GPU_POISON_H

#include "rig.h"

enum poison {
    POISON_ILLEGAL,
    POISON_TRAP,
    POISON_HANG,
    POISON_MISALIGNED,
    POISON_SEALED_WRITE,
    POISON_ASSERT,
    /* These fault nothing, so only a guard sees them. */
    POISON_OVERRUN,
    POISON_READ_ONLY_WRITE,
    POISONS
};

struct dose {
    enum poison poison;
    bool idempotent;
    bool in_burst; /* it may share a graph with jobs of the same deadline */
    ust_address address;
};

/* Any thread. */
void poison_submit(const struct rig *rig, struct dose dose, size_t stream);

/* 0 stands for the device's. */
ust_duration poison_deadline(struct dose dose);

/* Whether the completion says that the job failed, of what this poison does, in its kernel; and on
 * a guarded rig, that a guard caught it. */
bool poison_was_blamed(const struct rig *rig, enum poison poison, const ust_completion *completion);
/* Says on stderr how the job ended instead. */
void poison_complain(enum poison poison, const ust_completion *completion);

#endif
