/* The kernel of kernels.cu, for the host backend. */
#include <understudy/host_kernel.h>

#include "model.h"

UST_HOST_KERNEL(reply, sizeof(void *), sizeof(void *), sizeof(uint32_t), sizeof(uint32_t),
                sizeof(void *), sizeof(void *)) {
    const vector *embeddings = UST_HOST_ARG(const vector *, 0);
    const uint32_t *tokens = UST_HOST_ARG(const uint32_t *, 1);
    uint32_t cached = UST_HOST_ARG(uint32_t, 2), length = UST_HOST_ARG(uint32_t, 3);
    vector *cache = UST_HOST_ARG(vector *, 4), *answer = UST_HOST_ARG(vector *, 5);
    for (uint32_t thread = 0; thread < WIDTH; thread++) {
        for (uint32_t i = cached; i < length; i++)
            cache[i].at[thread] = embeddings[tokens[i]].at[thread];
        uint32_t sum = 0;
        for (uint32_t i = 0; i < length; i++)
            sum = attend(sum, cache[i].at[thread]);
        answer->at[thread] = sum;
    }
}
