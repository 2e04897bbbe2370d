/* The kernels of top_k.cu on `host`, a thread at a time. The build only expands the includes, and
 * leaves K to the compiler at run time. */
#include <understudy/host_kernel.h>

#ifndef K
#define K 1 /* for tools that read this file alone */
#endif

static _Thread_local unsigned current_thread;
#define KERNEL static
#define HELPER static inline
#define THREAD current_thread
#include "top_k.cu"

#define POINTER(index) UST_HOST_ARG(void *, index)
#define NUMBER(index) UST_HOST_ARG(unsigned, index)
enum { P = sizeof(void *), N = sizeof(unsigned) };

UST_HOST_KERNEL(select_nearest, P, P, P, P, N, N, N, N, P, P, N) {
    for (THREAD = 0; THREAD < launch->grid.x * launch->block.x; THREAD++)
        select_nearest(POINTER(0), POINTER(1), POINTER(2), POINTER(3), NUMBER(4), NUMBER(5),
                       NUMBER(6), NUMBER(7), POINTER(8), POINTER(9), NUMBER(10));
}

UST_HOST_KERNEL(merge_nearest, P, P, N, N, N) {
    for (THREAD = 0; THREAD < launch->grid.x * launch->block.x; THREAD++)
        merge_nearest(POINTER(0), POINTER(1), NUMBER(2), NUMBER(3), NUMBER(4));
}
