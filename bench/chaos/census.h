/* What this process holds, for finding leaks. */
#ifndef BENCH_CHAOS_CENSUS_H
#define BENCH_CHAOS_CENSUS_H

#include <stdint.h>

struct census {
    int64_t fds;
    int64_t processes;
    int64_t mappings; /* of shared memory */
    int64_t bytes;    /* resident and private */
};

struct census census_take(void);

/* As `fds` and `bytes`, of any process. */
int64_t census_fds_of(int32_t pid);
int64_t census_bytes_of(int32_t pid);

#endif
