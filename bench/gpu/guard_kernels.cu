/* Fourteen ordinary kernels, to time with and without guards. Matrices are square and by rows, and
 * their side `n` is a multiple of 128. Each comment gives the grid and the block. */
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

#define KERNEL extern "C" __global__ void

static __device__ int thread_index() {
    return blockIdx.x * blockDim.x + threadIdx.x;
}

static __device__ float warp_sum(float value) {
    for (int distance = 16; distance > 0; distance >>= 1)
        value += __shfl_xor_sync(~0U, value, distance);
    return value;
}

static __device__ float warp_max(float value) {
    for (int distance = 16; distance > 0; distance >>= 1)
        value = fmaxf(value, __shfl_xor_sync(~0U, value, distance));
    return value;
}

/* A thread for each element. */
KERNEL saxpy(const float *x, float *y, int count) {
    int i = thread_index();
    if (i < count)
        y[i] = 1.5F * x[i] + y[i];
}

/* Any grid, which gives one sum for each block. */
KERNEL reduce(const float *values, float *sums, int count) {
    __shared__ float of_warp[32];
    float sum = 0;
    for (int i = thread_index(); i < count; i += gridDim.x * blockDim.x)
        sum += values[i];
    sum = warp_sum(sum);
    if (threadIdx.x % 32 == 0)
        of_warp[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x < 32) {
        sum = warp_sum(threadIdx.x < blockDim.x / 32 ? of_warp[threadIdx.x] : 0);
        if (threadIdx.x == 0)
            sums[blockIdx.x] = sum;
    }
}

/* (n / 256, n) of 256. */
KERNEL stencil(const float *from, float *to, int n) {
    int column = thread_index(), row = blockIdx.y;
    if (column == 0 || row == 0 || column >= n - 1 || row >= n - 1)
        return;
    size_t i = (size_t)row * n + column;
    to[i] = 0.5F * from[i] + 0.125F * (from[i - 1] + from[i + 1] + from[i - n] + from[i + n]);
}

/* (n / 32, n / 32) of (32, 8). */
KERNEL transpose(const float *from, float *to, int n) {
    __shared__ float tile[32][33];
    int left = blockIdx.x * 32, top = blockIdx.y * 32;
    for (int part = 0; part < 4; part++) {
        int row = part * 8 + threadIdx.y;
        tile[row][threadIdx.x] = from[(top + row) * n + left + threadIdx.x];
    }
    __syncthreads();
    for (int part = 0; part < 4; part++) {
        int row = part * 8 + threadIdx.y;
        to[(left + row) * n + top + threadIdx.x] = tile[threadIdx.x][row];
    }
}

/* Any grid, of 256. */
KERNEL histogram(const unsigned *samples, unsigned *bins, int count) {
    __shared__ unsigned own[256];
    own[threadIdx.x] = 0;
    __syncthreads();
    for (int i = thread_index(); i < count; i += gridDim.x * blockDim.x)
        atomicAdd(&own[samples[i] / 256 % 256], 1);
    __syncthreads();
    atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}

/* A warp for each row, which has `width` entries. */
KERNEL spmv(const int *columns, const float *entries, const float *x, float *y, int width) {
    int row = thread_index() / 32, end = (row + 1) * width;
    float sum = 0;
    for (int i = row * width + threadIdx.x % 32; i < end; i += 32)
        sum += entries[i] * x[columns[i]];
    sum = warp_sum(sum);
    if (threadIdx.x % 32 == 0)
        y[row] = sum;
}

/* A warp for each row. */
KERNEL gemv(const float4 *matrix, const float4 *x, float *y, int n) {
    int row = thread_index() / 32;
    const float4 *weights = matrix + (size_t)row * (n / 4);
    float sum = 0;
    for (int i = threadIdx.x % 32; i < n / 4; i += 32) {
        float4 w = weights[i], v = x[i];
        sum += w.x * v.x + w.y * v.y + w.z * v.z + w.w * v.w;
    }
    sum = warp_sum(sum);
    if (threadIdx.x % 32 == 0)
        y[row] = sum;
}

/* A warp for each row of `width`. */
KERNEL softmax(const float *from, float *to, int width) {
    size_t start = (size_t)(thread_index() / 32) * width;
    int lane = threadIdx.x % 32;
    float largest = -INFINITY, sum = 0;
    for (int i = lane; i < width; i += 32)
        largest = fmaxf(largest, from[start + i]);
    largest = warp_max(largest);
    for (int i = lane; i < width; i += 32)
        sum += __expf(from[start + i] - largest);
    sum = warp_sum(sum);
    for (int i = lane; i < width; i += 32)
        to[start + i] = __expf(from[start + i] - largest) / sum;
}

/* (n / 32, n / 8) of (32, 8). */
KERNEL gemm_naive(const float *a, const float *b, float *c, int n) {
    int column = thread_index(), row = blockIdx.y * blockDim.y + threadIdx.y;
    float sum = 0;
    for (int k = 0; k < n; k++)
        sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
}

/* (n / 32, n / 32) of (32, 32). */
KERNEL gemm_tiled(const float *a, const float *b, float *c, int n) {
    __shared__ float of_a[32][32], of_b[32][32];
    int x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * 32 + x, row = blockIdx.y * 32 + y;
    float sum = 0;
    for (int start = 0; start < n; start += 32) {
        of_a[y][x] = a[row * n + start + x];
        of_b[y][x] = b[(start + y) * n + column];
        __syncthreads();
        for (int k = 0; k < 32; k++)
            sum += of_a[y][k] * of_b[k][x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}

/* (n / 128, n / 128) of 256. Each thread keeps 8 by 8 sums in registers. */
KERNEL __launch_bounds__(256, 2) gemm_blocked(const float *a, const float *b, float *c, int n) {
    __shared__ __align__(16) float of_a[8][128], of_b[8][128];
    int t = threadIdx.x, left = t % 16 * 8, top = t / 16 * 8;
    const float *next_a = a + (blockIdx.y * 128 + t / 2) * n + t % 2 * 4;
    const float *next_b = b + t / 32 * n + blockIdx.x * 128 + t % 32 * 4;
    float sums[8][8] = {};
    for (int start = 0; start < n; start += 8, next_a += 8, next_b += 8 * n) {
        float4 quad = *(const float4 *)next_a;
        of_a[t % 2 * 4][t / 2] = quad.x;
        of_a[t % 2 * 4 + 1][t / 2] = quad.y;
        of_a[t % 2 * 4 + 2][t / 2] = quad.z;
        of_a[t % 2 * 4 + 3][t / 2] = quad.w;
        *(float4 *)&of_b[t / 32][t % 32 * 4] = *(const float4 *)next_b;
        __syncthreads();
#pragma unroll
        for (int k = 0; k < 8; k++)
#pragma unroll
            for (int i = 0; i < 64; i++)
                sums[i / 8][i % 8] += of_a[k][top + i / 8] * of_b[k][left + i % 8];
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < 64; i++)
        c[(blockIdx.y * 128 + top + i / 8) * n + blockIdx.x * 128 + left + i % 8] =
            sums[i / 8][i % 8];
}

namespace wmma = nvcuda::wmma;
template <typename Use, typename Layout> using Half = wmma::fragment<Use, 16, 16, 16, half, Layout>;
using Sums = wmma::fragment<wmma::accumulator, 16, 16, 16, float>;

/* (n / 128, n / 128) of 256. `b` is by columns. The next tiles arrive while these are multiplied.
 */
KERNEL __launch_bounds__(256, 2) gemm_tensor(const half *a, const half *b, float *c, int n) {
    enum { DEPTH = 32, PITCH = DEPTH + 8 };
    __shared__ __align__(32) half of_a[2][128][PITCH], of_b[2][128][PITCH];
    int t = threadIdx.x, top = t / 128 * 64, left = t / 32 % 4 * 32;
    auto fetch = [&](int start) {
        for (int part = 0; part < 2; part++) {
            int stage = start / DEPTH & 1, row = part * 64 + t / 4, k = t % 4 * 8;
            __pipeline_memcpy_async(&of_a[stage][row][k],
                                    a + (blockIdx.y * 128 + row) * n + start + k, 16);
            __pipeline_memcpy_async(&of_b[stage][row][k],
                                    b + (blockIdx.x * 128 + row) * n + start + k, 16);
        }
        __pipeline_commit();
    };
    Sums sums[4][2];
#pragma unroll
    for (int i = 0; i < 8; i++)
        wmma::fill_fragment(sums[i / 2][i % 2], 0);
    fetch(0);
    for (int start = 0; start < n; start += DEPTH) {
        __pipeline_wait_prior(0);
        __syncthreads();
        if (start + DEPTH < n)
            fetch(start + DEPTH);
#pragma unroll
        for (int k = 0; k < DEPTH; k += 16) {
            int stage = start / DEPTH & 1;
            Half<wmma::matrix_b, wmma::col_major> columns[2];
#pragma unroll
            for (int x = 0; x < 2; x++)
                wmma::load_matrix_sync(columns[x], &of_b[stage][left + 16 * x][k], PITCH);
#pragma unroll
            for (int y = 0; y < 4; y++) {
                Half<wmma::matrix_a, wmma::row_major> rows;
                wmma::load_matrix_sync(rows, &of_a[stage][top + 16 * y][k], PITCH);
#pragma unroll
                for (int x = 0; x < 2; x++)
                    wmma::mma_sync(sums[y][x], rows, columns[x], sums[y][x]);
            }
        }
    }
#pragma unroll
    for (int i = 0; i < 8; i++)
        wmma::store_matrix_sync(c + (blockIdx.y * 128 + top + i / 2 * 16) * n + blockIdx.x * 128 +
                                    left + i % 2 * 16,
                                sums[i / 2][i % 2], n, wmma::mem_row_major);
}

/* (length / 128, heads) of 128, with heads of 32. A thread for each query takes the keys and values
 * in tiles, and keeps a running softmax, so that no scores reach memory. */
KERNEL attention(const float4 *queries, const float4 *keys, const float4 *values, float4 *out,
                 int length) {
    enum { QUADS = 8, TILE = 64 };
    __shared__ float4 of_keys[TILE * QUADS], of_values[TILE * QUADS];
    size_t head = (size_t)blockIdx.y * length * QUADS, own = head + thread_index() * QUADS;
    float4 query[QUADS], sums[QUADS] = {};
    for (int d = 0; d < QUADS; d++)
        query[d] = queries[own + d];
    float largest = -INFINITY, total = 0;
    for (int start = 0; start < length; start += TILE) {
        for (int i = threadIdx.x; i < TILE * QUADS; i += blockDim.x) {
            of_keys[i] = keys[head + start * QUADS + i];
            of_values[i] = values[head + start * QUADS + i];
        }
        __syncthreads();
        for (int j = 0; j < TILE; j++) {
            float score = 0;
            for (int d = 0; d < QUADS; d++) {
                float4 q = query[d], k = of_keys[j * QUADS + d];
                score += q.x * k.x + q.y * k.y + q.z * k.z + q.w * k.w;
            }
            score *= 0.1767767F;
            float next = fmaxf(largest, score);
            float decay = __expf(largest - next), weight = __expf(score - next);
            largest = next;
            total = total * decay + weight;
            for (int d = 0; d < QUADS; d++) {
                float4 s = sums[d], v = of_values[j * QUADS + d];
                sums[d] = {s.x * decay + weight * v.x, s.y * decay + weight * v.y,
                           s.z * decay + weight * v.z, s.w * decay + weight * v.w};
            }
        }
        __syncthreads();
    }
    for (int d = 0; d < QUADS; d++)
        out[own + d] = {sums[d].x / total, sums[d].y / total, sums[d].z / total, sums[d].w / total};
}

/* A warp for each row of `width`, which it copies from where the table points. */
KERNEL gather(const float *const *table, float *to, int width) {
    int row = thread_index() / 32;
    const float *from = table[row];
    for (int i = threadIdx.x % 32; i < width; i += 32)
        to[(size_t)row * width + i] = from[i];
}
