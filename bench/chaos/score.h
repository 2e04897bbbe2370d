/* The run's result. It is printed however the run ends: also by bench_quit, which is defined here,
 * and by a watchdog if the main thread gets stuck. */
#ifndef BENCH_CHAOS_SCORE_H
#define BENCH_CHAOS_SCORE_H

#include <stdatomic.h>

#include "suite.h"

/* Written by the main thread. The clients' jobs are counted by the crowd, and added to these. */
struct score {
    _Atomic int64_t faults, mid_recovery, in_bursts, workers_started, coalesced;
    _Atomic int64_t submitted, completed, duplicated, wrong, poison_missed;
    _Atomic int64_t leaked_fds, leaked_processes, leaked_mappings, leaked_device_bytes;
    _Atomic int64_t memory_growth, worker_growth, contained, generation;
};
extern struct score score;

/* From here on there is a result. Starts the watchdog, which wants `faults` to keep growing. */
void score_open(const char *device, uint64_t seed, bool guarded, bool json);

/* Prints the result, and says whether it is clean. */
bench_exit score_close(void);

#endif
