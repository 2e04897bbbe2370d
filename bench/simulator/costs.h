/* What things cost, in picoseconds. They were measured on the machine of docs/performance.md, but
 * for the first two, which are fitted to the benchmarks on one thread. */
#ifndef SIMULATOR_COSTS_H
#define SIMULATOR_COSTS_H

#include <stdint.h>

typedef int64_t picoseconds;
#define NS(n) ((picoseconds)1000 * (n))
#define NEVER INT64_MAX
#define LONG_PAUSE NS(1000) /* see sim_options */

enum {
    COST_ACCESS = 170, /* with the instructions around it */
    COST_CALL = 400,
    COST_ATOMIC = 5600, /* a locked instruction or a fence */
    COST_PAUSE = 28000,
    COST_CLOCK = 25000,
    COST_COARSE_CLOCK = 3500,
    COST_ALLOCATION = 6000,
    COST_FRESH_LINE = 3000, /* the kernel clears it, in a huge page */
    COST_WORK_ROUND = 1250, /* of bench_work */

    COST_TRANSFER = 110000, /* between cores that share no cache; 21 ns if they do */
    STREAM_OVERLAP = 10,    /* transfers under way at once, when lines are read in order */
    STORE_OVERLAP = 32,     /* and when they are written or prefetched */

    COST_SYSTEM_CALL = 200000,
    COST_YIELD = 490000,
    COST_WAKE = 10000000,       /* to the waker of a sleeping core */
    WAKE_LATENCY = 25000000,    /* until the woken thread runs */
    TIMER_LATENCY = 75000000,   /* by which a sleep overruns */
    COST_MEMBARRIER = 13000000, /* to the caller, if another thread is running */
    COST_INTERRUPT = 3800000,   /* to each of those */
};

#endif
