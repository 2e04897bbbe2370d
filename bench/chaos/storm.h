/* Injecting kernel faults that guards must contain, many at a time. */
#ifndef BENCH_CHAOS_STORM_H
#define BENCH_CHAOS_STORM_H

#include "gpu/rig.h"

/* The rig is guarded. The seed fixes the faults and their order. */
void storm_open(const struct rig *rig, uint64_t seed);

/* Injects from 1 to `most` faults. Returns when the bad jobs have ended. */
void storm_fire(uint64_t most);

/* Looks for completions of bad jobs beyond their first, and for writes that got past the guards. */
void storm_close(void);

#endif
