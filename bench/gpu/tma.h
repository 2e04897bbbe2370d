/* What the kernel and both sides of gpu-tma agree on. The product is C = A B^T, where all three are
 * square and row-major. A and B are bfloat16, one after the other, and C is float32. The elements
 * are small integers, so C is exact however it is summed. */
#ifndef BENCH_GPU_TMA_H
#define BENCH_GPU_TMA_H

#include <stddef.h>

#include "kernels.h"

enum {
    TMA_SIDE = 4096,
    TMA_TILE = 128, /* a block's part of C is this square; the grid's x counts rows of them */
    TMA_TILES = TMA_SIDE / TMA_TILE,
    TMA_BOX = 64, /* a copy is this square, so its rows are as wide as the swizzle of 128 bytes */
    TMA_BOX_BYTES = TMA_BOX * TMA_BOX * 2,
    TMA_CLUSTER = 2, /* along x */
    TMA_THREADS = 2 * 128 + 32,
    TMA_STAGES = 3,
    TMA_STAGE_BYTES = 4 * TMA_BOX_BYTES,
    TMA_ALIGNMENT = 1024, /* the swizzle's period */
    TMA_SHARED_BYTES = TMA_STAGES * TMA_STAGE_BYTES + TMA_ALIGNMENT,
    TMA_DEPTH = 8, /* products outstanding */
    TMA_SAMPLES = 4 * TMA_TILE * TMA_TILE
};

#define TMA_ELEMENTS ((size_t)TMA_SIDE * TMA_SIDE)
#define TMA_FACTOR_BYTES (TMA_ELEMENTS * sizeof(uint16_t))
#define TMA_PRODUCT_BYTES (TMA_ELEMENTS * sizeof(float))

void tma_fill_factors(uint16_t *factors);

/* How many of TMA_SAMPLES entries are right. If some are not, it says on stderr where they lie, and
 * what the first few hold. */
uint64_t tma_entries_right(const uint16_t *factors, const float *product, const char *whose);

#endif
