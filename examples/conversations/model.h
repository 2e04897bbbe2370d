/* A toy of a language model, which the program and both builds of the kernel agree on. A token's
 * embedding goes into the conversation's cache, and a reply depends on all that is cached. */
#ifndef CONVERSATIONS_MODEL_H
#define CONVERSATIONS_MODEL_H

#include <stdint.h>

enum { VOCABULARY = 1000, WIDTH = 32 };

typedef struct vector {
    uint32_t at[WIDTH];
} vector;

#ifdef __CUDACC__
__host__ __device__
#endif
    static inline uint32_t
    attend(uint32_t so_far, uint32_t cached) {
    return (so_far ^ cached) * 0x01000193U;
}

#endif
