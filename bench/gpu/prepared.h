/* What both sides of gpu-prepared agree on. A job is a chain of kernels on one word: `stamp` sets
 * it from the job's value, and each `mix` stirs in that value again, or else its own place. Then
 * the word is copied to the job's place in host memory. */
#ifndef BENCH_GPU_PREPARED_H
#define BENCH_GPU_PREPARED_H

#include <stdbool.h>

#include "kernels.h"

enum { CHAIN_LENGTH = 400 };

enum chain_variant { CHAIN_ONE, CHAIN_ALL, CHAIN_QUEUED };

static inline bool chain_takes_value(enum chain_variant variant, uint64_t place) {
    return place == 0 || variant == CHAIN_ALL;
}

/* Jobs outstanding. */
static inline uint64_t chain_depth(enum chain_variant variant) {
    return variant == CHAIN_QUEUED ? 4 : 1;
}

/* No two jobs in a row have the same, even from one turn to the next. */
static inline uint64_t chain_value(uint64_t jobs_before) {
    return scramble(jobs_before);
}

/* How many are right of the results of the last `count` of so many `jobs`. */
static inline uint64_t chains_right(enum chain_variant variant, const uint64_t *results,
                                    uint64_t count, uint64_t jobs) {
    uint64_t right = 0;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t value = chain_value(jobs - count + i), word = stamped(value, 1);
        for (uint64_t place = 1; place < CHAIN_LENGTH; place++)
            word = stirred(word, chain_takes_value(variant, place) ? value : place);
        right += results[i] == word;
    }
    return right;
}

#endif
