/* The computing that a handler does for its message. */
#ifndef BENCH_WORK_H
#define BENCH_WORK_H

#include <stdint.h>

enum { ROUNDS_PER_100_NS = 80 }; /* at 4 cycles a round and 3.2 GHz */

/* Puts `seed` through `rounds` multiply-adds, each of which needs the one before. The result is
 * a * seed + b modulo 2^64, where a and b depend on `rounds` alone. Any thread. */
uint64_t bench_work(uint64_t seed, unsigned rounds);

/* The sum of bench_work over `count` seeds, from the sum of those seeds. */
static inline uint64_t sum_of_work(uint64_t sum_of_seeds, uint64_t count, unsigned rounds) {
    return bench_work(sum_of_seeds, rounds) + (count - 1) * bench_work(0, rounds);
}

#endif
