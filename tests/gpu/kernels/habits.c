/* What ordinary `host` kernels do, and guards must let them. */
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <understudy/host_kernel.h>

enum { WORDS = 64 };

struct __attribute__((packed)) odd {
    uint8_t tag;
    uint32_t word;
};

struct row {
    uint32_t words[WORDS];
};

static const char *const names[] = {"zero", "one", "two"};
static uint32_t launches, *made_at_load, *kept;
static _Thread_local uint32_t of_thread[2];
static _Atomic uint64_t total;

__attribute__((constructor)) static void load(void) {
    made_at_load = calloc(WORDS, sizeof *made_at_load);
}

__attribute__((destructor)) static void unload(void) {
    free(made_at_load);
    free(kept);
}

static int ascending(const void *left, const void *right) {
    return (*(const uint32_t *)left > *(const uint32_t *)right) -
           (*(const uint32_t *)left < *(const uint32_t *)right);
}

static uint32_t on_stack(const uint32_t *in, uint32_t count) {
    uint32_t sorted[count];
    struct row row = *(const struct row *)in;
    memcpy(sorted, row.words, sizeof sorted);
    qsort(sorted, count, sizeof *sorted, ascending);
    memmove(sorted + 1, sorted, sizeof sorted - sizeof *sorted);
    return sorted[count / 2] + ((const struct odd *)in)[1].word;
}

static uint32_t in_variables(const uint32_t *in) {
    volatile uint32_t *own = &of_thread[*in % 2];
    *own += ++launches;
    made_at_load[*in % WORDS] += (uint32_t)names[*in % 3][1];
    return *own + made_at_load[*in % WORDS];
}

static uint32_t on_heap(const uint32_t *in) {
    uint32_t *grown = NULL, sum = 0;
    for (uint32_t i = 0; i < WORDS; i++) {
        grown =
            realloc(grown, (i + 1) * sizeof *grown); // NOLINT(bugprone-suspicious-realloc-usage)
        grown[i] = in[i] + (kept ? kept[i] : 0);
        sum += grown[i / 2];
    }
    free(kept);
    kept = grown;
    void *aligned = NULL;
    char *blocks[] = {aligned_alloc(WORDS, WORDS), strdup(names[*in % 3]),
                      posix_memalign(&aligned, WORDS, WORDS) ? NULL : aligned};
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) {
        sum += *(volatile char *)blocks[i] = (char)i;
        free(blocks[i]);
    }
    return sum;
}

static uint32_t with_atomics(const uint32_t *in, uint32_t *out) {
    uint32_t expected = 1;
    __atomic_store_n(out, *in, __ATOMIC_RELEASE);
    __atomic_fetch_xor(out, 0x55, __ATOMIC_RELAXED);
    __atomic_fetch_sub((uint8_t *)out, 3, __ATOMIC_RELAXED);
    __atomic_fetch_or((uint16_t *)out, 0x100, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(out, &expected, expected * 3, true, __ATOMIC_SEQ_CST,
                                        __ATOMIC_SEQ_CST))
        continue;
    total += __sync_val_compare_and_swap(out, expected * 3, expected + 7);
    return __atomic_exchange_n(out, 0, __ATOMIC_ACQ_REL) + (uint32_t)total;
}

static uint32_t with_libc(const uint32_t *in) {
    char text[32];
    snprintf(text, sizeof text, "%ux", *in);
    errno = 0;
    uint32_t sum = (uint32_t)strtoul("99999999999999999999", NULL, 10);
    for (const char *at = text; *at; at++)
        sum += isdigit(*at) ? 1 : (uint32_t)toupper(*at);
    printf("%.*s", (int)(*in / UINT32_MAX), text);
    fflush(stdout);
    return sum + (uint32_t)errno + (uint32_t)sqrt(*in);
}

/* WORDS in, and six out. */
UST_HOST_KERNEL(habits, sizeof(void *), sizeof(void *)) {
    const uint32_t *in = UST_HOST_ARG(uint32_t *, 0);
    uint32_t *out = UST_HOST_ARG(uint32_t *, 1);
    const uint32_t *shared = memcpy(launch->shared, in, launch->shared_bytes);
    out[0] = on_stack(in, launch->block.x);
    out[1] = in_variables(in);
    out[2] = on_heap(in);
    out[3] = with_atomics(in, &out[3]);
    out[4] = with_libc(in);
    out[5] = shared[launch->shared_bytes / sizeof *shared - 1];
}

/* Leaves a block in a variable, and then faults. */
UST_HOST_KERNEL(keep_and_trap, 0) {
    free(kept);
    kept = calloc(WORDS, sizeof *kept);
    __builtin_trap();
}
