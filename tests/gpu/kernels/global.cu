/* A module with a variable. */
__device__ int count;

extern "C" __global__ void next(int *to) {
    *to = ++count;
}
