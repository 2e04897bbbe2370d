/* The kernels of kernels.h, for the `host` backend. */
#include <assert.h>
#include <time.h>

#include <understudy/host_kernel.h>

#include "kernels.h"

/* Asleep, since a busy card takes no CPU from the program either. */
static void stay_busy(uint64_t nanoseconds) {
    struct timespec left = {(time_t)(nanoseconds / 1000000000), (long)(nanoseconds % 1000000000)};
    while (nanosleep(&left, &left) != 0) {
    }
}

UST_HOST_KERNEL(empty, 0) {
}

UST_HOST_KERNEL(answer, WORD, WORD, WORD, WORD, WORD, WORD) {
    const uint64_t *sealed = UST_HOST_ARG(const uint64_t *, 0);
    uint64_t busy = UST_HOST_ARG(uint64_t, 3);
    ++*UST_HOST_ARG(volatile uint64_t *, 5);
    if (busy)
        stay_busy(busy);
    uint64_t asked = *UST_HOST_ARG(const uint64_t *, 2);
    *UST_HOST_ARG(uint64_t *, 4) = sealed[place_of(asked, UST_HOST_ARG(uint64_t, 1))] ^ asked;
}

UST_HOST_KERNEL(glance, WORD, WORD, WORD, WORD, WORD) {
    const uint64_t *sealed = UST_HOST_ARG(const uint64_t *, 0);
    uint64_t asked = UST_HOST_ARG(uint64_t, 2);
    ++*UST_HOST_ARG(volatile uint64_t *, 4);
    *UST_HOST_ARG(uint64_t *, 3) = sealed[place_of(asked, UST_HOST_ARG(uint64_t, 1))] ^ asked;
}

UST_HOST_KERNEL(audit, WORD, WORD, WORD) {
    const uint64_t *sealed = UST_HOST_ARG(const uint64_t *, 0);
    uint64_t found = 0;
    for (uint64_t i = 0; i < UST_HOST_ARG(uint64_t, 1); i++)
        found += sealed[i] == sealed_word(i);
    *UST_HOST_ARG(uint64_t *, 2) += found;
}

UST_HOST_KERNEL(stamp, WORD, WORD) {
    *UST_HOST_ARG(uint64_t *, 0) = stamped(UST_HOST_ARG(uint64_t, 1), launch->grid.x);
}

UST_HOST_KERNEL(blend, WORD, WORD, WORD) {
    *UST_HOST_ARG(uint64_t *, 0) =
        blended(UST_HOST_ARG(uint64_t, 1), UST_HOST_ARG(uint64_t, 2), launch->grid.x);
}

UST_HOST_KERNEL(mix, WORD, WORD) {
    uint64_t *word = UST_HOST_ARG(uint64_t *, 0);
    *word = stirred(*word, UST_HOST_ARG(uint64_t, 1));
}

static uint64_t host_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)(UST_SECONDS(now.tv_sec) + now.tv_nsec);
}

UST_HOST_KERNEL(fold, WORD, WORD, WORD, WORD) {
    const uint64_t *from = UST_HOST_ARG(const uint64_t *, 0);
    uint64_t *to = UST_HOST_ARG(uint64_t *, 1);
    uint64_t words = UST_HOST_ARG(uint64_t, 2), busy = UST_HOST_ARG(uint64_t, 3);
    uint64_t began_at = host_clock(), sum = 0;
    for (uint64_t i = 0; i < words; i++) {
        sum += folded(from[i], i);
        to[i] = i < FOLD_BLOCKS ? 0 : ~from[i];
    }
    to[0] = sum;
    uint64_t spent = host_clock() - began_at;
    if (spent < busy)
        stay_busy(busy - spent);
}

/* Once in C, where a guard sees it, and again with an instruction that the processor refuses at a
 * misaligned address. */
UST_HOST_KERNEL(poke, WORD) {
    *UST_HOST_ARG(volatile uint64_t *, 0) = 0;
#ifdef __x86_64__
    __asm__ volatile("xorps %%xmm0, %%xmm0; movaps %%xmm0, (%0)"
                     :
                     : "r"(UST_HOST_ARG(void *, 0))
                     : "xmm0", "memory");
#else
    (void)__atomic_exchange_n(UST_HOST_ARG(volatile uint64_t *, 0), 0, __ATOMIC_SEQ_CST);
#endif
}

UST_HOST_KERNEL(halt, 0) {
    __builtin_trap();
}

/* In short sleeps, between which a guard can stop it. */
UST_HOST_KERNEL(hang, 0) {
    for (uint64_t end = host_clock() + HANG_NANOSECONDS; host_clock() < end;)
        stay_busy(UST_MS(1));
}

UST_HOST_KERNEL(insist, WORD) {
    assert(UST_HOST_ARG(uint64_t, 0) != 0);
}

UST_HOST_KERNEL(fill, WORD, WORD, WORD, WORD) {
    uint64_t keep = UST_HOST_ARG(uint64_t, 2), set = UST_HOST_ARG(uint64_t, 3);
    for (uint64_t i = 0; i < UST_HOST_ARG(uint64_t, 1); i++)
        UST_HOST_ARG(uint64_t *, 0)[i] = (scramble(i) & keep) | set;
}

UST_HOST_KERNEL(point, WORD, WORD, WORD, WORD) {
    const char **table = UST_HOST_ARG(const char **, 0), *first = UST_HOST_ARG(const char *, 2);
    uint64_t rows = UST_HOST_ARG(uint64_t, 1), stride = UST_HOST_ARG(uint64_t, 3);
    for (uint64_t i = 0; i < rows; i++)
        table[i] = first + shuffled(i, rows) * stride;
}

UST_HOST_KERNEL(compare, WORD, WORD, WORD, WORD) {
    const uint64_t *one = UST_HOST_ARG(const uint64_t *, 0);
    const uint64_t *other = UST_HOST_ARG(const uint64_t *, 1);
    uint64_t *counts = UST_HOST_ARG(uint64_t *, 3);
    for (uint64_t i = 0; i < UST_HOST_ARG(uint64_t, 2); i++) {
        counts[0] += one[i] == other[i];
        counts[1] += one[i] == other[i] && one[i];
    }
}
