/* The kernels for each kind of launch, for `cuda`. */
#include <cooperative_groups.h>
#include <cuda.h>

#include "kinds.h"

__constant__ uint32_t table[TABLE_WORDS] = {FIRST_IN_TABLE};
namespace counts {
__device__ uint32_t calls;
}

/* Its first block alone does anything. It lets the next one begin at once. */
extern "C" __global__ void mix(uint32_t *words, struct mix given) {
    cudaTriggerProgrammaticLaunchCompletion();
    cudaGridDependencySynchronize();
    if (!blockIdx.x && !threadIdx.x)
        words[given.index] = MIXED(words[given.index], given.digit);
}

extern "C" __global__ void add(sum given) {
    *given.to = *given.from + given.more;
}

extern "C" __global__ void add_up(uint32_t *to, const __grid_constant__ wide given) {
    uint32_t total = 0;
    for (uint32_t word : given.words)
        total += word;
    *to = total;
}

extern "C" __global__ void look_up(uint32_t *to) {
    for (int i = 0; i < TABLE_WORDS; i++)
        to[i] = table[i];
    counts::calls++;
}

/* Each block gives the index of the next in its cluster, which it reads from that one's memory. */
extern "C" __global__ void ask_neighbour(uint32_t *to) {
    __shared__ uint32_t own;
    cooperative_groups::cluster_group cluster = cooperative_groups::this_cluster();
    own = blockIdx.x;
    cluster.sync();
    to[blockIdx.x] =
        *cluster.map_shared_rank(&own, (cluster.block_rank() + 1) % cluster.num_blocks());
    cluster.sync();
}

/* Each block adds 1 to the first word, and the second gets what the last block then sees. */
extern "C" __global__ void roll_call(uint32_t *words) {
    if (!threadIdx.x)
        atomicAdd(words, 1);
    cooperative_groups::this_grid().sync();
    if (!threadIdx.x && blockIdx.x == gridDim.x - 1)
        words[1] = atomicAdd(words, 0);
}

/* One thread. */
extern "C" __global__ void tile(const __grid_constant__ CUtensorMap map, uint32_t *to, int x,
                                int y) {
    __shared__ alignas(128) uint32_t box[TILE_HEIGHT * TILE_WIDTH];
    __shared__ alignas(8) uint64_t barrier;
    uint32_t at = (uint32_t)__cvta_generic_to_shared(&barrier);
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(at) : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(at),
                 "r"((uint32_t)sizeof box)
                 : "memory");
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3}], [%4];" ::"r"((uint32_t)__cvta_generic_to_shared(box)),
                 "l"(&map), "r"(x), "r"(y), "r"(at)
                 : "memory");
    uint32_t arrived = 0;
    for (long long began = clock64(); !arrived && clock64() - began < 4000000000;)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0;"
                     " selp.u32 %0, 1, 0, p; }"
                     : "=r"(arrived)
                     : "r"(at)
                     : "memory");
    for (int i = 0; i < TILE_HEIGHT * TILE_WIDTH; i++)
        to[i] = box[i];
}
