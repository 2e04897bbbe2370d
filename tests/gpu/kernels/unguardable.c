/* A kernel that cannot be guarded, in a module whose others can. On `host` this file is compiled
 * without the flags. */
#ifdef __CUDACC__
static __device__ __noinline__ unsigned fibonacci(unsigned n) {
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

extern "C" __global__ void unguardable(unsigned *word) {
    *word = fibonacci(*word) + 1;
}
#else
#include <understudy/host_kernel.h>

UST_HOST_KERNEL(unguardable, sizeof(void *)) {
    *UST_HOST_ARG(unsigned *, 0) += 1;
}
#endif
