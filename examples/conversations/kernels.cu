/* The kernel for a GPU: one block of WIDTH threads. */
#include "model.h"

/* Caches the tokens from `cached` up to `length`, and replies. It trusts them: that is the bug. */
extern "C" __global__ void reply(const vector *embeddings, const uint32_t *tokens, uint32_t cached,
                                 uint32_t length, vector *cache, vector *answer) {
    for (uint32_t i = cached; i < length; i++)
        cache[i].at[threadIdx.x] = embeddings[tokens[i]].at[threadIdx.x];
    uint32_t sum = 0;
    for (uint32_t i = 0; i < length; i++)
        sum = attend(sum, cache[i].at[threadIdx.x]);
    answer->at[threadIdx.x] = sum;
}
