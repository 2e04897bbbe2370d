/* A module with a variable, and a kernel that has a C++ name. */
__device__ int count;

extern "C" __global__ void next(int *to) {
    *to = ++count;
}

namespace ns {
template <class T, int N> __global__ void put(T *to) {
    *to = N;
}
template __global__ void put<unsigned, 7>(unsigned *);
} // namespace ns
