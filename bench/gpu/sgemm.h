/* What both sides of gpu-sgemm agree on. The factors are square, column-major, and one after the
 * other at the start of one run of elements. Those are small integers, so a product is exact in
 * float32 however it is summed. An order's variant is the side, and its results are rows. */
#ifndef BENCH_GPU_SGEMM_H
#define BENCH_GPU_SGEMM_H

#include <stddef.h>

#include "kernels.h"

enum { LARGE_SIDE = 4096, SMALL_SIDE = 2048, SGEMM_DEPTH = 4 /* outstanding */ };

static inline size_t matrix_bytes(uint64_t side) {
    return side * side * sizeof(float);
}

void sgemm_fill_factors(float *elements, uint64_t side);

/* How many rows are right in the product's last `width` columns, which are at `columns`. */
uint64_t sgemm_rows_right(const float *factors, uint64_t side, const float *columns,
                          uint64_t width);

#endif
