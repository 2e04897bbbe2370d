/* Lets each built-in candidate run on both backends. Your own need nothing like it. */
#define PARAMETERS const float *matrix, float *sums, int rows, int columns

#ifdef __CUDACC__

#define ROW_SUMS __global__ void row_sums(PARAMETERS)
#define THREAD ((int)(blockIdx.x * blockDim.x + threadIdx.x))
#define SECONDS (clock64() >> 31) /* roughly */

#else

#include <assert.h>
#include <time.h>
#include <understudy/host_kernel.h>
#include <unistd.h>

#define ROW_SUMS static void one_thread(PARAMETERS, int THREAD)
#define SECONDS (usleep(1000), time(NULL))

ROW_SUMS;

UST_HOST_KERNEL(row_sums, sizeof(float *), sizeof(float *), sizeof(int), sizeof(int)) {
    for (int i = 0; i < (int)(launch->grid.x * launch->block.x); i++)
        one_thread(UST_HOST_ARG(float *, 0), UST_HOST_ARG(float *, 1), UST_HOST_ARG(int, 2),
                   UST_HOST_ARG(int, 3), i);
}

#endif
