/* Never inlined, so that every caller pays the same for a round. */
#include "work.h"

__attribute__((noinline)) uint64_t bench_work(uint64_t seed, unsigned rounds) {
    for (unsigned i = 0; i < rounds; i++)
        seed = seed * 6364136223846793005U + 1442695040888963407U;
    return seed;
}
