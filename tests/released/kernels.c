/* A module of `host` kernels, built with the headers of release 0.1.0. */
#include <understudy/host_kernel.h>

/* Multiplies a word for each thread of the grid. */
UST_HOST_KERNEL(scale, sizeof(uint32_t *), sizeof(uint32_t *), sizeof(uint32_t)) {
    for (uint32_t i = 0; i < launch->grid.x * launch->block.x; i++)
        UST_HOST_ARG(uint32_t *, 1)[i] = UST_HOST_ARG(uint32_t *, 0)[i] * UST_HOST_ARG(uint32_t, 2);
}

UST_HOST_KERNEL(trap, 0) {
    __builtin_trap();
}
