/* The GEMM of tma.h, for sm_90a. In each block one thread copies and two warpgroups multiply, and a
 * ring of stages in shared memory lies between them. A stage is four boxes: the block's rows of A
 * for each warpgroup, and then the two halves of its rows of B. The two blocks of a cluster need
 * the same rows of B, so each copies one half to both.
 *
 * A stage's `full` barrier waits for its block's copier and for the bytes of all four boxes. Its
 * `empty` barrier waits for each multiplying warp of both blocks, since the copier writes to both.
 */
#include <cuda.h>

#include "tma.h"

enum { WARP = 32, WARPGROUP = 128, MULTIPLIERS = 2 * WARPGROUP, SUMS = 64 /* in a thread */ };
enum { ROUNDS = TMA_SIDE / TMA_BOX, PLACE_OF_B = 2 * TMA_BOX_BYTES };

#define PATIENCE_NANOSECONDS 4000000000ULL

/* Addresses in shared memory. */
struct stage {
    uint32_t boxes, full, empty;
};

static __device__ stage stage_of(uint32_t round) {
    extern __shared__ char room[];
    __shared__ uint64_t barriers[TMA_STAGES][2];
    uint32_t index = round % TMA_STAGES;
    uint32_t start = (uint32_t)__cvta_generic_to_shared(room);
    uint32_t ring = (start + TMA_ALIGNMENT - 1) / TMA_ALIGNMENT * TMA_ALIGNMENT;
    uint32_t full = (uint32_t)__cvta_generic_to_shared(barriers[index]);
    return {ring + index * TMA_STAGE_BYTES, full, full + (uint32_t)sizeof(uint64_t)};
}

/* ---- Barriers ---- */

static __device__ void make_barrier(uint32_t barrier, uint32_t arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals)
                 : "memory");
}

static __device__ bool has_ended(uint32_t barrier, uint32_t phase) {
    uint32_t ended;
    asm volatile("{ .reg .pred ended;\n"
                 "  mbarrier.try_wait.parity.shared::cta.b64 ended, [%1], %2;\n"
                 "  selp.u32 %0, 1, 0, ended; }"
                 : "=r"(ended)
                 : "r"(barrier), "r"(phase % 2)
                 : "memory");
    return ended;
}

/* A mistake ends in a trap, and not in a card that hangs. */
static __device__ void await_phase(uint32_t barrier, uint32_t phase) {
    if (has_ended(barrier, phase))
        return;
    for (uint64_t end = card_clock() + PATIENCE_NANOSECONDS; !has_ended(barrier, phase);)
        if (card_clock() > end)
            __trap();
}

static __device__ void arrive_in(uint32_t rank, uint32_t barrier) {
    asm volatile("{ .reg .b32 there;\n"
                 "  mapa.shared::cluster.u32 there, %0, %1;\n"
                 "  mbarrier.arrive.shared::cluster.b64 _, [there]; }" ::"r"(barrier),
                 "r"(rank)
                 : "memory");
}

/* Every thread either comes here or traps. */
static __device__ void meet_cluster() {
    __syncwarp();
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

/* ---- Copying ---- */

#define COPY_BOX "cp.async.bulk.tensor.2d.shared::cluster.global.tile.mbarrier::complete_tx::bytes"

static __device__ void copy_box(uint32_t to, const CUtensorMap *map, uint32_t column, uint32_t row,
                                uint32_t barrier) {
    asm volatile(COPY_BOX " [%0], [%1, {%2, %3}], [%4];" ::"r"(to), "l"(map), "r"(column), "r"(row),
                 "r"(barrier)
                 : "memory");
}

/* The box and its count of bytes go to the same places in each block. */
static __device__ void copy_box_to_all(uint32_t to, const CUtensorMap *map, uint32_t column,
                                       uint32_t row, uint32_t barrier) {
    asm volatile(COPY_BOX ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(to), "l"(map),
                 "r"(column), "r"(row), "r"(barrier), "h"((uint16_t)((1 << TMA_CLUSTER) - 1))
                 : "memory");
}

/* The other block's bytes may come before they are expected. The phase cannot end on that account,
 * since it also needs this thread's arrival. */
static __device__ void copy_all(const CUtensorMap *a, const CUtensorMap *b) {
    uint32_t rank = __clusterRelativeBlockRank();
    for (uint32_t round = 0; round < ROUNDS; round++) {
        stage next = stage_of(round);
        if (round >= TMA_STAGES)
            await_phase(next.empty, round / TMA_STAGES - 1);
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(next.full),
                     "r"((uint32_t)TMA_STAGE_BYTES)
                     : "memory");
        for (uint32_t half = 0; half < 2; half++)
            copy_box(next.boxes + half * TMA_BOX_BYTES, a, round * TMA_BOX,
                     blockIdx.x * TMA_TILE + half * TMA_BOX, next.full);
        copy_box_to_all(next.boxes + PLACE_OF_B + rank * TMA_BOX_BYTES, b, round * TMA_BOX,
                        blockIdx.y * TMA_TILE + rank * TMA_BOX, next.full);
    }
}

/* ---- Multiplying ---- */

/* Of K-major rows of 128 bytes. The fields count in 16 bytes: the address; the leading offset,
 * which a swizzled layout does not use; and the stride from each 8 rows to the next. The mode is
 * last. */
static __device__ uint64_t describe(uint32_t address) {
    const uint64_t leading = 1, stride = TMA_ALIGNMENT / 16, swizzle_128 = 1;
    return (address & 0x3ffff) / 16 | leading << 16 | stride << 32 | swizzle_128 << 62;
}

#define FOUR(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SIXTEEN(i) FOUR(i), FOUR(i + 4), FOUR(i + 8), FOUR(i + 12)
#define TEN(tens)                                                                                 \
    "%" #tens "0, %" #tens "1, %" #tens "2, %" #tens "3, %" #tens "4, %" #tens "5, %" #tens "6, " \
    "%" #tens "7, %" #tens "8, %" #tens "9, "
#define ALL_SUMS "{" TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) "%60, %61, %62, %63}"
/* The last five: add to the sums, negate neither factor, and transpose neither. */
#define WGMMA(a, b)                                                                 \
    "wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16 " ALL_SUMS ", " a ", " b \
    ", 1, 1, 1, 0, 0;\n"

/* Each instruction takes 32 bytes of every row. They are one statement with their wait, so that the
 * compiler cannot touch the sums in between. */
static __device__ void add_product(float (&sums)[SUMS], uint32_t a, uint32_t b) {
    __syncwarp();
    asm volatile("wgmma.fence.sync.aligned;\n"                                                   //
                 WGMMA("%64", "%65") WGMMA("%66", "%67") WGMMA("%68", "%69") WGMMA("%70", "%71") //
                 "wgmma.commit_group.sync.aligned;\n"
                 "wgmma.wait_group.sync.aligned 0;"
                 : SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48)
                 : "l"(describe(a)), "l"(describe(b)), "l"(describe(a + 32)), "l"(describe(b + 32)),
                   "l"(describe(a + 64)), "l"(describe(b + 64)), "l"(describe(a + 96)),
                   "l"(describe(b + 96))
                 : "memory");
}

/* A warp has 16 rows. Of each 8 columns, a thread has two, in one row and in the 8th below it. */
static __device__ void store(const float (&sums)[SUMS], float *product) {
    uint32_t lane = threadIdx.x % WARP;
    size_t row = blockIdx.x * TMA_TILE + threadIdx.x / WARP * 16 + lane / 4;
    float *first = product + row * TMA_SIDE + blockIdx.y * TMA_TILE + lane % 4 * 2;
#pragma unroll
    for (uint32_t i = 0; i < SUMS; i += 2)
        *(float2 *)(first + i / 2 % 2 * 8 * TMA_SIDE + i / 4 * 8) = {sums[i], sums[i + 1]};
}

static __device__ void multiply_all(float *product) {
    float sums[SUMS] = {};
#pragma unroll 1
    for (uint32_t round = 0; round < ROUNDS; round++) {
        stage next = stage_of(round);
        await_phase(next.full, round / TMA_STAGES);
        add_product(sums, next.boxes + threadIdx.x / WARPGROUP * TMA_BOX_BYTES,
                    next.boxes + PLACE_OF_B);
        if (threadIdx.x % WARP < TMA_CLUSTER)
            arrive_in(threadIdx.x % WARP, next.empty);
    }
    store(sums, product);
}

/* The launch gives the cluster. */
extern "C" __global__ void __launch_bounds__(TMA_THREADS, 2)
    multiply(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
             float *product) {
    if (__clusterDim().x != TMA_CLUSTER || __clusterSizeInBlocks() != TMA_CLUSTER)
        __trap();
    if (threadIdx.x == 0) {
        for (uint32_t i = 0; i < TMA_STAGES; i++) {
            make_barrier(stage_of(i).full, 1);
            make_barrier(stage_of(i).empty, TMA_CLUSTER * MULTIPLIERS / WARP);
        }
        asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async;" ::: "memory");
    }
    meet_cluster();
    if (threadIdx.x < MULTIPLIERS)
        multiply_all(product);
    else if (threadIdx.x == MULTIPLIERS)
        copy_all(&a, &b);
    meet_cluster(); /* the other block may still be arriving at this one's barriers */
}
