/* The kernels of kernels.cu, for the host backend. One call does the work of a whole grid. */
#include <string.h>
#include <unistd.h>

#include <understudy/host_kernel.h>

#include "input.h"

/* With `matched` bytes of the pattern seen, how many are seen after `next`. */
static uint32_t advance(const unsigned char *pattern, const uint32_t *fallback, uint32_t matched,
                        unsigned char next) {
    while (matched && next != pattern[matched])
        matched = fallback[matched];
    return matched + (next == pattern[matched]);
}

/* By Knuth, Morris and Pratt's method, which is linear whatever the pattern. */
UST_HOST_KERNEL(count, sizeof(void *), sizeof(uint64_t), sizeof(void *), sizeof(uint32_t),
                sizeof(void *)) {
    const unsigned char *text = UST_HOST_ARG(const unsigned char *, 0);
    const unsigned char *end = text + UST_HOST_ARG(uint64_t, 1);
    const unsigned char *pattern = UST_HOST_ARG(const unsigned char *, 2);
    uint32_t length = UST_HOST_ARG(uint32_t, 3);

    uint32_t fallback[MAX_PATTERN + 1];
    memset(fallback, 0, (length + 1) * sizeof *fallback);
    for (uint32_t i = 1; i < length; i++)
        fallback[i + 1] = advance(pattern, fallback, fallback[i], pattern[i]);

    uint64_t found = 0;
    for (uint32_t matched = 0; text < end; text++) {
        if (!matched && *text != *pattern && !(text = memchr(text, *pattern, (size_t)(end - text))))
            break;
        matched = advance(pattern, fallback, matched, *text);
        if (matched == length) {
            found++;
            matched = fallback[matched];
        }
    }
    *UST_HOST_ARG(uint64_t *, 4) += found;
}

UST_HOST_KERNEL(illegal, sizeof(void *)) {
    *UST_HOST_ARG(volatile int *, 0) = 1;
}

UST_HOST_KERNEL(trap, sizeof(void *)) {
    __builtin_trap();
}

/* For ten seconds, in short sleeps, between which a guard can stop it. */
UST_HOST_KERNEL(hang, sizeof(void *)) {
    for (int i = 0; i < 10000; i++)
        usleep(1000);
}
