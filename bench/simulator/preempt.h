/* Stops threads at random, for between nanoseconds and milliseconds. */
#ifndef SIMULATOR_PREEMPT_H
#define SIMULATOR_PREEMPT_H

#include "cores.h"

void preempt_perhaps(const void *site, unsigned rarity);

/* Races lie mostly next to atomics, so other accesses are far rarer places to stop. */
static inline void preempt_at_atomic(const void *site) {
    if (machine.options.disturb)
        preempt_perhaps(site, 1);
}

static inline void preempt_at_access(const void *site) {
    if (machine.options.disturb && machine.counts.accesses % 7 == 0)
        preempt_perhaps(site, 4);
}

#endif
