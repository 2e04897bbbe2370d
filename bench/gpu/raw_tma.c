/* The raw side of gpu-tma: the same cubin, with tensor maps that are made once. */
#include <stdlib.h>

#include "process.h"
#include "raw.h"
#include "tma.h"

struct multiplier {
    CUtensorMap maps[2];
    const struct card *card;
    struct counter counter;
    CUfunction kernel;
    uint16_t *factors; /* the host's copies */
    float *product;
    CUdeviceptr card_product;
};

static void make_map(const struct card *card, CUdeviceptr factor, CUtensorMap *map) {
    const cuuint64_t sizes[] = {TMA_SIDE, TMA_SIDE}, strides[] = {TMA_SIDE * sizeof(uint16_t)};
    const cuuint32_t box[] = {TMA_BOX, TMA_BOX}, every_element[] = {1, 1};
    void *address = (void *)factor; /* NOLINT(performance-no-int-to-ptr): the driver's way */
    CARD_MUST(card, cuTensorMapEncodeTiled(
                        map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 2, address, sizes, strides, box,
                        every_element, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                        CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
}

static void upload(struct multiplier *own) {
    const struct card *card = own->card;
    CUdeviceptr factors = 0;
    tma_fill_factors(own->factors);
    CARD_MUST(card, cuMemAlloc(&factors, 2 * TMA_FACTOR_BYTES));
    CARD_MUST(card,
              cuMemcpyHtoDAsync(factors, own->factors, 2 * TMA_FACTOR_BYTES, card->streams[0]));
    make_map(card, factors, &own->maps[0]);
    make_map(card, factors + TMA_FACTOR_BYTES, &own->maps[1]);
}

static void clear(const struct multiplier *own) {
    const struct card *card = own->card;
    CARD_MUST(card, cuMemsetD8Async(own->card_product, 0, TMA_PRODUCT_BYTES, card->streams[0]));
    card_wait(card);
}

static void issue(void *context, uint64_t number) {
    (void)number;
    struct multiplier *own = context;
    CUlaunchAttribute cluster = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                 .value.clusterDim = {TMA_CLUSTER, 1, 1}};
    CUlaunchConfig config = {.gridDimX = TMA_TILES,
                             .gridDimY = TMA_TILES,
                             .gridDimZ = 1,
                             .blockDimX = TMA_THREADS,
                             .blockDimY = 1,
                             .blockDimZ = 1,
                             .sharedMemBytes = TMA_SHARED_BYTES,
                             .hStream = own->card->streams[0],
                             .attrs = &cluster,
                             .numAttrs = 1};
    void *args[] = {&own->maps[0], &own->maps[1], &own->card_product};
    CARD_MUST(own->card, cuLaunchKernelEx(&config, own->kernel, args, NULL));
}

static double obey(void *context, struct order order) {
    struct multiplier *own = context;
    const struct card *card = own->card;
    if (order.count)
        return counter_run(&own->counter, order.count, TMA_DEPTH, issue, own);
    CARD_MUST(card, cuMemcpyDtoHAsync(own->product, own->card_product, TMA_PRODUCT_BYTES,
                                      card->streams[0]));
    clear(own);
    return (double)tma_entries_right(own->factors, own->product, "the raw product");
}

void raw_tma(const struct card *card) {
    struct multiplier own = {.card = card,
                             .counter = counter_make(card),
                             .factors = bench_allocate(2, TMA_FACTOR_BYTES),
                             .product = bench_allocate(1, TMA_PRODUCT_BYTES)};
    CARD_MUST(card, cuModuleGetFunction(&own.kernel, card_load(card, "tma.cubin"), "multiply"));
    CARD_MUST(card, cuFuncSetAttribute(own.kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                       TMA_SHARED_BYTES));
    CARD_MUST(card, cuMemAlloc(&own.card_product, TMA_PRODUCT_BYTES));
    upload(&own);
    clear(&own);
    raw_serve(obey, &own);
    free(own.factors);
    free(own.product);
}
