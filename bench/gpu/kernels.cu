/* The kernels of kernels.h, for a card. Those that go over no array have one thread in a block. */
#include <assert.h>

#include "kernels.h"

static __device__ void stay_busy(uint64_t nanoseconds) {
    for (uint64_t end = card_clock() + nanoseconds; card_clock() < end;) {
    }
}

extern "C" __global__ void empty() {
}

static __device__ void count_execution(volatile uint64_t *executions) {
    *executions = *executions + 1;
    __threadfence_system(); /* the count must get out even if the rest is cut short */
}

extern "C" __global__ void answer(const uint64_t *sealed, uint64_t words,
                                  const volatile uint64_t *question, uint64_t busy,
                                  volatile uint64_t *result, volatile uint64_t *executions) {
    count_execution(executions);
    if (busy)
        stay_busy(busy);
    uint64_t asked = *question;
    *result = sealed[place_of(asked, words)] ^ asked;
}

extern "C" __global__ void glance(const uint64_t *sealed, uint64_t words, uint64_t question,
                                  volatile uint64_t *result, volatile uint64_t *executions) {
    count_execution(executions);
    *result = sealed[place_of(question, words)] ^ question;
}

extern "C" __global__ void audit(const uint64_t *sealed, uint64_t words,
                                 unsigned long long *right) {
    unsigned long long found = 0;
    uint64_t stride = (uint64_t)gridDim.x * blockDim.x;
    for (uint64_t i = (uint64_t)blockIdx.x * blockDim.x + threadIdx.x; i < words; i += stride)
        found += sealed[i] == sealed_word(i);
    atomicAdd(right, found);
}

extern "C" __global__ void stamp(uint64_t *word, uint64_t first) {
    if (blockIdx.x == gridDim.x - 1)
        *word = stamped(first, gridDim.x);
}

extern "C" __global__ void blend(uint64_t *word, uint64_t first, uint64_t second) {
    if (blockIdx.x == gridDim.x - 1)
        *word = blended(first, second, gridDim.x);
}

extern "C" __global__ void mix(uint64_t *word, uint64_t value) {
    *word = stirred(*word, value);
}

extern "C" __global__ void __launch_bounds__(FOLD_THREADS)
    fold(const uint64_t *__restrict__ from, uint64_t *__restrict__ to, uint64_t words,
         uint64_t busy) {
    __shared__ unsigned long long total;
    uint64_t began_at = card_clock();
    if (threadIdx.x == 0)
        total = 0;
    __syncthreads();
    unsigned long long sum = 0;
    uint64_t stride = (uint64_t)gridDim.x * blockDim.x;
    for (uint64_t i = (uint64_t)blockIdx.x * blockDim.x + threadIdx.x; i < words; i += stride) {
        uint64_t word = from[i];
        sum += folded(word, i);
        if (i >= FOLD_BLOCKS)
            to[i] = ~word;
    }
    for (int distance = warpSize / 2; distance; distance /= 2)
        sum += __shfl_down_sync(0xffffffff, sum, distance);
    if (threadIdx.x % warpSize == 0)
        atomicAdd(&total, sum);
    __syncthreads();
    if (threadIdx.x == 0) {
        to[blockIdx.x] = total;
        while (card_clock() - began_at < busy) {
        }
    }
}

extern "C" __global__ void poke(volatile uint64_t *address) {
    *address = 0;
}

extern "C" __global__ void halt() {
    __trap();
}

extern "C" __global__ void hang() {
    stay_busy(HANG_NANOSECONDS);
}

extern "C" __global__ void insist(uint64_t claim) {
    assert(claim != 0);
}

#define FOR_EACH(i, count)                                                        \
    for (uint64_t i = (uint64_t)blockIdx.x * blockDim.x + threadIdx.x; i < count; \
         i += (uint64_t)gridDim.x * blockDim.x)

extern "C" __global__ void fill(uint64_t *to, uint64_t words, uint64_t keep, uint64_t set) {
    FOR_EACH(i, words) {
        to[i] = (scramble(i) & keep) | set;
    }
}

extern "C" __global__ void point(const char **table, uint64_t rows, const char *first,
                                 uint64_t stride) {
    FOR_EACH(i, rows) {
        table[i] = first + shuffled(i, rows) * stride;
    }
}

extern "C" __global__ void compare(const uint64_t *one, const uint64_t *other, uint64_t words,
                                   unsigned long long *counts) {
    unsigned long long equal = 0, written = 0;
    FOR_EACH(i, words) {
        equal += one[i] == other[i];
        written += one[i] == other[i] && one[i];
    }
    atomicAdd(&counts[0], equal);
    atomicAdd(&counts[1], written);
}
