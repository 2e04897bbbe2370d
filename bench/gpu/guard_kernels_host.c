/* Four of the kernels of guard_kernels.cu, for the `host` backend. They cover the same grids. */
#include <understudy/host_kernel.h>

#define POINTER sizeof(void *)

UST_HOST_KERNEL(saxpy, POINTER, POINTER, sizeof(int)) {
    const float *x = UST_HOST_ARG(const float *, 0);
    float *y = UST_HOST_ARG(float *, 1);
    for (int i = 0, count = UST_HOST_ARG(int, 2); i < count; i++)
        y[i] = 1.5F * x[i] + y[i];
}

UST_HOST_KERNEL(histogram, POINTER, POINTER, sizeof(int)) {
    const unsigned *samples = UST_HOST_ARG(const unsigned *, 0);
    unsigned *bins = UST_HOST_ARG(unsigned *, 1);
    for (int i = 0, count = UST_HOST_ARG(int, 2); i < count; i++)
        bins[samples[i] / 256 % 256]++;
}

UST_HOST_KERNEL(gemm_naive, POINTER, POINTER, POINTER, sizeof(int)) {
    const float *a = UST_HOST_ARG(const float *, 0), *b = UST_HOST_ARG(const float *, 1);
    float *c = UST_HOST_ARG(float *, 2);
    size_t n = (size_t)UST_HOST_ARG(int, 3);
    for (size_t i = 0; i < n * n; i++) {
        float sum = 0;
        for (size_t k = 0; k < n; k++)
            sum += a[i / n * n + k] * b[k * n + i % n];
        c[i] = sum;
    }
}

UST_HOST_KERNEL(gather, POINTER, POINTER, sizeof(int)) {
    const float *const *table = UST_HOST_ARG(const float *const *, 0);
    float *to = UST_HOST_ARG(float *, 1);
    size_t width = (size_t)UST_HOST_ARG(int, 2), rows = launch->grid.x * launch->block.x / 32;
    for (size_t i = 0; i < rows * width; i++)
        to[i] = table[i / width][i % width];
}
