/* Kernels for the `host` backend: C functions in a shared object, which needs no library.
 *
 *     UST_HOST_KERNEL(scale, sizeof(float *), sizeof(uint32_t)) {
 *         float *data = UST_HOST_ARG(float *, 0);
 *         for (uint32_t i = 0; i < UST_HOST_ARG(uint32_t, 1); i++)
 *             data[i] *= 2;
 *     }
 *
 * One call does the work of the whole grid, on its stream's thread in the worker. A crash is a
 * fault of the device. A kernel with no parameters is declared with a single size of 0.
 *
 * It can be guarded if it is given as source, or built with the flags of the pkg-config package
 * understudy-guard. docs/guards.md says what is checked. */
#ifndef UNDERSTUDY_HOST_KERNEL_H
#define UNDERSTUDY_HOST_KERNEL_H

#include "job.h"

typedef struct ust_host_launch {
    size_t struct_size;
    ust_dim3 grid, block;
    void *shared;
    size_t shared_bytes;
    void *const *args; /* a pointer to each argument's value */
} ust_host_launch;

/* What the worker looks up, as the symbol ust_host_kernel_NAME. */
typedef struct ust_host_kernel {
    size_t struct_size;
    void (*run)(const ust_host_launch *launch);
    uint32_t sizes[UST_MAX_ARGS]; /* of the parameters, up to the first 0 */
} ust_host_kernel;

/* Tells the worker that the kernel was compiled with the flags, of which this is one. */
#ifdef UST_HOST_GUARDABLE
#define UST_HOST_MARK(symbol)  \
    UST_API const char symbol; \
    const char symbol = 1;
#else
#define UST_HOST_MARK(symbol)
#endif

#define UST_HOST_KERNEL(name, ...)                               \
    UST_HOST_MARK(ust_host_guardable_##name)                     \
    static void ust_run_##name(const ust_host_launch *launch);   \
    UST_API const ust_host_kernel ust_host_kernel_##name;        \
    const ust_host_kernel ust_host_kernel_##name = {             \
        sizeof(ust_host_kernel), ust_run_##name, {__VA_ARGS__}}; \
    static void ust_run_##name(const ust_host_launch *launch __attribute__((unused)))

#define UST_HOST_ARG(type, index) (*(__typeof__(type) const *)launch->args[index])

#endif
