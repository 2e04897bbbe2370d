/* What the programs and both builds of the kernels agree on.
 *
 *     empty()
 *     answer(sealed, words, question*, busy, answer*, executions*)  counts itself, then looks up
 *     glance(sealed, words, question, answer*, executions*)  the same, and always short
 *     audit(sealed, words, right*)   adds the number of words that are as they should be
 *     stamp(word*, first)            stores a function of its argument and its grid
 *     blend(word*, first, second)    stores another
 *     mix(word*, value)              stirs the value into the word
 *     fold(from*, to*, words, busy)  inverts the words, but the first FOLD_BLOCKS add up to the sum
 *                                    of all, each `folded`; then idles until `busy` has passed
 *     poke(address)                  stores there
 *     halt()                         traps
 *     hang()                         for HANG_NANOSECONDS, so that nothing holds a card for good
 *     insist(claim)                  asserts that it is not 0
 *     fill(to*, words, keep, set)    random words, with only the bits of `keep`, and all of `set`
 *     point(table*, rows, first*, stride)  the addresses of a power of two of rows, out of order
 *     compare(one*, other*, words, counts*)  adds the number of equal words, and of those not 0 */
#ifndef BENCH_GPU_KERNELS_H
#define BENCH_GPU_KERNELS_H

#include <stdint.h>

#ifdef __CUDACC__
#define ON_BOTH_SIDES static inline __host__ __device__

static inline __device__ uint64_t card_clock() {
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}
#else
#define ON_BOTH_SIDES static inline
#endif

#define KERNEL_NAMES                                                                           \
    {                                                                                          \
        "empty", "answer", "glance", "audit", "stamp", "blend", "mix", "fold", "poke", "halt", \
            "hang", "insist", "fill", "point", "compare"                                       \
    }
enum kernel {
    KERNEL_EMPTY,
    KERNEL_ANSWER,
    KERNEL_GLANCE,
    KERNEL_AUDIT,
    KERNEL_STAMP,
    KERNEL_BLEND,
    KERNEL_MIX,
    KERNEL_FOLD,
    KERNEL_POKE,
    KERNEL_HALT,
    KERNEL_HANG,
    KERNEL_INSIST,
    KERNEL_FILL,
    KERNEL_POINT,
    KERNEL_COMPARE,
    KERNELS
};

#define HANG_NANOSECONDS 5000000000ULL
#define WORD sizeof(uint64_t)
#define CHUNK_WORDS ((uint64_t)1 << 21)

/* One job's place in host memory. A desk is a host buffer of DESK_SLOTS of them. */
struct slot {
    uint64_t question; /* written by the program */
    uint64_t answer, executions;
};
enum { DESK_SLOTS = 128, STREAMS = 4 };

ON_BOTH_SIDES uint64_t scramble(uint64_t number) {
    number = (number + 1) * 0x9e3779b97f4a7c15ULL;
    number = (number ^ number >> 31) * 0xd6e8feb86659fd93ULL;
    return number ^ number >> 32;
}

ON_BOTH_SIDES uint64_t stamped(uint64_t first, uint32_t blocks) {
    return first + blocks;
}

ON_BOTH_SIDES uint64_t blended(uint64_t first, uint64_t second, uint32_t blocks) {
    return ~first + second * blocks;
}

ON_BOTH_SIDES uint64_t stirred(uint64_t word, uint64_t value) {
    return scramble(word) + value;
}

enum { FOLD_BLOCKS = 64, FOLD_THREADS = 1024 };

ON_BOTH_SIDES uint64_t folded(uint64_t word, uint64_t place) {
    return word * (2 * place + 1);
}

/* Word N of the staging buffer is scramble(N), and chunk K of the sealed memory is copied from its
 * word K onwards. So all chunks differ, and the CPU writes only one. */
ON_BOTH_SIDES uint64_t sealed_word(uint64_t index) {
    return scramble(index % CHUNK_WORDS + index / CHUNK_WORDS);
}

ON_BOTH_SIDES uint64_t staging_words(uint64_t sealed_words) {
    return CHUNK_WORDS + sealed_words / CHUNK_WORDS;
}

ON_BOTH_SIDES uint64_t chunk_words(uint64_t sealed_words, uint64_t chunk) {
    uint64_t left = sealed_words - chunk * CHUNK_WORDS;
    return left < CHUNK_WORDS ? left : CHUNK_WORDS;
}

ON_BOTH_SIDES uint64_t place_of(uint64_t question, uint64_t sealed_words) {
    return scramble(question) % sealed_words;
}

ON_BOTH_SIDES uint64_t shuffled(uint64_t row, uint64_t rows) {
    return row * 0x9e3779b1 % rows;
}

ON_BOTH_SIDES uint64_t right_answer(uint64_t question, uint64_t sealed_words) {
    return sealed_word(place_of(question, sealed_words)) ^ question;
}

#endif
