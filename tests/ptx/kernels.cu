/* A kernel for each thing that guards must cope with. Each takes 3 or 4 blocks of 128 threads, and
 * buffers of `n` words. It is right while `bad` is 0, and otherwise makes the fault in its name.
 */
#include <assert.h>
#include <cooperative_groups.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>
#include <stdio.h>

#define KERNEL(name) extern "C" __global__ void name(const int *in, int *out, int n, int bad)
#define THREAD (int)(blockIdx.x * blockDim.x + threadIdx.x)
#define CULPRIT (THREAD == 300 ? bad : 0)

static __device__ unsigned shared_address(const void *pointer) {
    return (unsigned)__cvta_generic_to_shared(pointer);
}

/* No hang here outlasts a few seconds. */
static __device__ bool in_time(long long began) {
    return clock64() - began < 4000000000LL;
}

KERNEL(bounds_wild) {
    out[THREAD + ((long long)bad << 38)] = 1;
}

KERNEL(bounds_one_past) {
    for (int i = THREAD; i < n + bad; i += 512)
        out[i] = in[i % n];
}

KERNEL(bounds_before) {
    int sum = 0;
    for (int i = n - 1 - THREAD; i >= -bad; i -= 512)
        sum += in[i];
    out[THREAD] = sum;
}

KERNEL(bounds_after_early_exit) {
    int i = THREAD;
    for (; i < 2 * n; i++)
        if (in[i] == (bad ? -1 : in[n - 1]))
            break;
    out[THREAD] = i;
}

KERNEL(bounds_nested) {
    int sum = 0;
#pragma unroll 1
    for (int row = 0; row < n / 256; row++)
#pragma unroll 1
        for (int column = 0; column < 129; column++)
            sum += in[row * 256 + column + threadIdx.x + CULPRIT * 100];
    out[THREAD] = sum;
}

KERNEL(bounds_indirect) {
    out[THREAD] = in[in[THREAD] % n + CULPRIT * n] + in[in[THREAD + 512] % n];
}

KERNEL(misaligned_vector) {
    *(int4 *)(out + 4 * threadIdx.x + CULPRIT) = *(const int4 *)(in + 4 * threadIdx.x);
}

KERNEL(misaligned_stride) {
    long long sum = 0;
    for (int i = 0; i < n / 8; i++)
        sum += *(const long long *)(in + i * (2 + bad));
    out[THREAD] = (int)sum;
}

KERNEL(read_only_argument) {
    if (CULPRIT)
        atomicAdd((int *)in + 7, 1);
    out[THREAD] = 1;
}

KERNEL(bounds_shared) {
    __shared__ int tile[128];
    tile[threadIdx.x + CULPRIT * 84] = in[THREAD];
    __syncthreads();
    out[THREAD] = __shfl_xor_sync(~0U, tile[127 - threadIdx.x], 1);
}

/* With 512 bytes of it. */
KERNEL(bounds_dynamic_shared) {
    extern __shared__ int dynamic[];
    dynamic[threadIdx.x + bad] = in[THREAD];
    __syncthreads();
    out[THREAD] = dynamic[127 - threadIdx.x];
}

/* nvcc reads the three words with one load of four. */
KERNEL(bounds_widened_load) {
    __shared__ __align__(16) int three[3];
    if (threadIdx.x < 3)
        three[threadIdx.x] = in[THREAD];
    __syncthreads();
    const int *at = (const int *)__builtin_assume_aligned(in + 4 * threadIdx.x + CULPRIT * n, 16);
    out[THREAD] = three[0] + three[1] + three[2] + at[0] + at[1] + at[2];
}

KERNEL(bounds_cooperative_groups) {
    using cooperative_groups::thread_block;
    __shared__ int tile[128];
    int sum = 0;
    for (int i = 0; i < n / 512; i++) {
        tile[threadIdx.x] = in[512 * i + THREAD + CULPRIT * n];
        thread_block::sync();
        sum += __shfl_xor_sync(~0U, tile[127 - thread_block::thread_rank()], 1) % 1000;
        thread_block::sync();
    }
    out[THREAD] = sum;
}

/* Lane 0 meets the others from another instruction, in a loop. */
KERNEL(bounds_unaligned_barrier) {
    if (threadIdx.x % 32) {
        asm volatile("barrier.sync 0; barrier.sync 0; barrier.sync 0; barrier.sync 0;" ::
                         : "memory");
        return;
    }
#pragma unroll 1
    for (int i = 0; i < min(n, 4); i++) {
        out[THREAD + i + bad * n] = i + 1;
        asm volatile("barrier.sync 0;" ::: "memory");
    }
}

KERNEL(bounds_local) {
    int own[24];
    for (int i = 0; i < 24; i++)
        own[i] = in[THREAD + i];
    out[THREAD] = own[in[THREAD] % 24 + CULPRIT * 1000];
}

__constant__ int constants[4] = {2, 3, 5, 7};
__device__ int variables[4] = {11, 13, 17, 19};
__device__ int *pointers[2] = {variables, variables + 2};

KERNEL(bounds_constant) {
    out[THREAD] = constants[THREAD % 4 + CULPRIT * 4];
}

KERNEL(bounds_loaded_pointer) {
    out[THREAD] = pointers[THREAD % 2][1 + CULPRIT * (1 << 28)];
}

static __device__ __noinline__ int element(const int *array, int index) {
    return array[index];
}

static __device__ __noinline__ int through_frame(const int *array, int index) {
    int copy[4] = {array[0], array[1], array[2], array[3]};
    return element(copy, index);
}

KERNEL(bounds_in_function) {
    __shared__ int tile[128];
    int own[4] = {n, 2 * n, 3 * n, THREAD};
    tile[threadIdx.x] = THREAD;
    __syncthreads();
    out[THREAD] = element(in, THREAD) + element(tile, 127 - threadIdx.x) +
                  element(constants, THREAD % 4) + through_frame(own, THREAD % 4 + CULPRIT * 999);
}

KERNEL(bounds_either_shared) {
    __shared__ int even[128], odd[128];
    even[threadIdx.x] = 1, odd[threadIdx.x] = 2;
    __syncthreads();
    int *volatile chosen = THREAD % 2 ? odd : even;
    out[THREAD] = chosen[threadIdx.x + CULPRIT * 400];
}

KERNEL(bounds_across_arguments) {
    volatile long long distance = out - in;
    ((int *)in)[distance + THREAD + CULPRIT * (1LL << 30)] = 1;
}

static __device__ __noinline__ int twice(int value) {
    return 2 * value;
}

static __device__ __noinline__ int look_up(int value) {
    return variables[value % 4];
}

__device__ int (*operations[2])(int) = {twice, look_up};

KERNEL(jump_through_pointer) {
    out[THREAD] = ((int (*)(int))((char *)operations[THREAD % 2] + CULPRIT * 4004))(THREAD);
}

KERNEL(jump_through_table) {
    int result;
    asm("{ list: .branchtargets one, two; brx.idx %1, list;\n"
        "one: mov.s32 %0, 1; bra end; two: mov.s32 %0, 2; end: }"
        : "=r"(result)
        : "r"(THREAD % 2 + CULPRIT * 2));
    out[THREAD] = result;
}

KERNEL(trap_before_barrier) {
    if (CULPRIT)
        __trap();
    __syncthreads();
    out[THREAD] = 1;
}

KERNEL(assert_before_barrier) {
    assert(CULPRIT == 0);
    __syncthreads();
    out[THREAD] = 1;
}

KERNEL(bounds_in_printf) {
    if (THREAD == 300)
        printf("%d%% %*lld %.1f %s\n", n, 3, 7LL, 0.5,
               bad ? (const char *)in - (1LL << 38) : "text");
}

KERNEL(trap_before_named_barrier) {
    __shared__ int handed[64];
    for (int round = 0; round < 3; round++) {
        if (threadIdx.x < 64) {
            if (bad && blockIdx.x == 2)
                __trap();
            handed[threadIdx.x] = in[THREAD + round];
            asm volatile("bar.arrive 1, 128; bar.sync 2, 128;" ::: "memory");
        } else {
            asm volatile("bar.sync 1, 128;" ::: "memory");
            out[THREAD + 512 * round] = handed[127 - threadIdx.x];
            asm volatile("bar.arrive 2, 128;" ::: "memory");
        }
    }
}

KERNEL(trap_before_mbarrier) {
    __shared__ unsigned long long barrier;
    unsigned at = shared_address(&barrier), open = 0;
    if (threadIdx.x == 0)
        asm volatile("mbarrier.init.shared.b64 [%0], 128;" ::"r"(at) : "memory");
    __syncthreads();
    if (CULPRIT)
        __trap();
    unsigned long long state;
    asm volatile("mbarrier.arrive.shared.b64 %0, [%1];" : "=l"(state) : "r"(at) : "memory");
    for (long long began = clock64(); !open && in_time(began);)
        asm volatile("{ .reg .pred p; mbarrier.test_wait.shared.b64 p, [%1], %2;\n"
                     "selp.u32 %0, 1, 0, p; }"
                     : "=r"(open)
                     : "r"(at), "l"(state)
                     : "memory");
    out[THREAD] = (int)open;
}

/* `out` begins as zeroes. */
KERNEL(bounds_under_lock) {
    long long began = clock64();
    if (threadIdx.x % 32)
        return;
    while (atomicCAS(out, 0, 1) && in_time(began)) {
    }
    atomicAdd(&out[1 + (blockIdx.x == 2 ? bad * n : 0)], 1);
    __threadfence();
    atomicExch(out, 0);
}

KERNEL(bounds_async_copy) {
    __shared__ int4 tile[128];
    int first = n - 4 * 100 + 4 * threadIdx.x, bytes = first < n + bad ? 16 : 0;
    asm volatile(
        "cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(&tile[threadIdx.x])),
        "l"(in + first), "r"(bytes)
        : "memory");
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    out[THREAD] = tile[127 - threadIdx.x].y;
}

/* Only the first eight lanes give an address. */
KERNEL(bounds_matrix_load) {
    __shared__ int4 tile[128];
    tile[threadIdx.x] = ((const int4 *)in)[THREAD];
    __syncthreads();
    unsigned lane = threadIdx.x % 32, row = lane < 8 ? lane + (THREAD == 291) * bad * 99999 : 200;
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];"
                 : "=r"(out[THREAD])
                 : "r"(shared_address(tile) + 16 * row));
}

KERNEL(bounds_wmma) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, half, row_major> a;
    fragment<matrix_b, 16, 16, 16, half, col_major> b;
    fragment<accumulator, 16, 16, 16, float> c;
    fill_fragment(c, 0);
    load_matrix_sync(a, (const half *)in, 16);
    load_matrix_sync(b, (const half *)in + n / 8 - 16 + bad * 16, n / 8);
    mma_sync(c, a, b, c);
    store_matrix_sync((float *)out + THREAD / 32 * 256, c, 16, mem_row_major);
}

KERNEL(stopped_spin) {
    for (long long began = clock64(); bad && !*(volatile int *)out && in_time(began);) {
    }
}

KERNEL(stopped_with_barriers) {
    long long began = clock64();
    while (__syncthreads_and(bad && in_time(began)))
        out[THREAD]++;
}

KERNEL(stopped_counted) {
    float x = (float)THREAD;
    for (int i = 0; i < (bad ? 4000 : 4); i++)
        for (int k = 0; k < n; k++)
            x = x * 0.5F + (float)i;
    out[THREAD] = (int)x;
}

static __device__ __noinline__ int fibonacci(int n) {
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

KERNEL(refused_recursion) {
    out[THREAD] = fibonacci(THREAD % 8);
}

KERNEL(refused_texture) {
    if (bad)
        out[THREAD] = tex1Dfetch<int>(*(const cudaTextureObject_t *)in, THREAD);
}
