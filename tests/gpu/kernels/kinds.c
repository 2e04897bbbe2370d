/* The kernels for each kind of launch, for `host`. */
#include "kinds.h"

#include <understudy/host_kernel.h>

uint32_t table[TABLE_WORDS] = {FIRST_IN_TABLE}, counts_calls;
const uint32_t fixed = 1;

UST_HOST_KERNEL(mix, sizeof(void *), sizeof(struct mix)) {
    struct mix given = UST_HOST_ARG(struct mix, 1);
    uint32_t *word = UST_HOST_ARG(uint32_t *, 0) + given.index;
    *word = MIXED(*word, given.digit);
}

UST_HOST_KERNEL(add, sizeof(struct sum)) {
    struct sum given = UST_HOST_ARG(struct sum, 0);
    *given.to = *given.from + given.more;
}

UST_HOST_KERNEL(add_up, sizeof(void *), sizeof(struct wide)) {
    const struct wide *given = &UST_HOST_ARG(struct wide, 1);
    uint32_t sum = 0;
    for (size_t i = 0; i < sizeof given->words / sizeof given->words[0]; i++)
        sum += given->words[i];
    *UST_HOST_ARG(uint32_t *, 0) = sum;
}

UST_HOST_KERNEL(look_up, sizeof(void *)) {
    for (size_t i = 0; i < TABLE_WORDS; i++)
        UST_HOST_ARG(uint32_t *, 0)[i] = table[i];
    counts_calls++;
}

UST_HOST_KERNEL(tile, 128, sizeof(void *), sizeof(int32_t), sizeof(int32_t)) {
}
