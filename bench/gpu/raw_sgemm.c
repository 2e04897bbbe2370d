/* The raw side of gpu-sgemm: cuBLAS, on the orders that come over INHERITED_FD. An event behind
 * each product holds the queue to its depth. */
#include <cublas_v2.h>
#include <dlfcn.h>
#include <stdlib.h>

#include "process.h"
#include "raw.h"
#include "sgemm.h"

struct multiplier {
    const struct card *card;
    __typeof__(cublasCreate_v2) *create;
    __typeof__(cublasSetStream_v2) *set_stream;
    __typeof__(cublasSgemm_v2) *sgemm;
    cublasHandle_t blas;
    uint64_t largest_side;
    float *factors, *product; /* the host's copies */
    CUdeviceptr card_factors, card_product;
    CUevent events[SGEMM_DEPTH];
};

static void blas_must(cublasStatus_t status, const char *call) {
    if (status != CUBLAS_STATUS_SUCCESS)
        bench_quit(BENCH_FAILED, "%s: status %d", call, (int)status);
}

/* By way of the native module, so that both subjects have the same library. Linking it would slow
 * the start of this program, which `failover` times. */
static void load_cublas(struct multiplier *own) {
    char path[PATH_MAX];
    path_beside_program(path, "sgemm_cublas.so");
    void *module = dlopen(path, RTLD_NOW);
    if (!module || !(own->create = (__typeof__(own->create))dlsym(module, "cublasCreate_v2")) ||
        !(own->set_stream = (__typeof__(own->set_stream))dlsym(module, "cublasSetStream_v2")) ||
        !(own->sgemm = (__typeof__(own->sgemm))dlsym(module, "cublasSgemm_v2")))
        bench_quit(BENCH_FAILED, "no cuBLAS: %s", dlerror());
}

static void upload(struct multiplier *own, uint64_t side) {
    const struct card *card = own->card;
    size_t bytes = matrix_bytes(side);
    own->factors = bench_allocate(2, bytes);
    own->product = bench_allocate(1, bytes);
    sgemm_fill_factors(own->factors, side);
    CARD_MUST(card, cuMemAlloc(&own->card_factors, 2 * bytes));
    CARD_MUST(card, cuMemAlloc(&own->card_product, bytes));
    CARD_MUST(card,
              cuMemcpyHtoDAsync(own->card_factors, own->factors, 2 * bytes, card->streams[0]));
    card_wait(card);
}

static float *as_floats(CUdeviceptr address) {
    return (float *)address; /* NOLINT(performance-no-int-to-ptr): the driver's way */
}

static double run_products(const struct multiplier *own, struct order order) {
    const struct card *card = own->card;
    const float one = 1, zero = 0, *a = as_floats(own->card_factors);
    int side = (int)order.variant;
    ust_duration began_at = ust_now();
    for (uint64_t i = 0; i < order.count; i++) {
        if (i >= SGEMM_DEPTH)
            CARD_MUST(card, cuEventSynchronize(own->events[i % SGEMM_DEPTH]));
        blas_must(own->sgemm(own->blas, CUBLAS_OP_N, CUBLAS_OP_N, side, side, side, &one, a, side,
                             a + order.variant * order.variant, side, &zero,
                             as_floats(own->card_product), side),
                  "cublasSgemm");
        CARD_MUST(card, cuEventRecord(own->events[i % SGEMM_DEPTH], card->streams[0]));
    }
    card_wait(card);
    return (double)(ust_now() - began_at) / (double)order.count;
}

static double check_and_clear(const struct multiplier *own, uint64_t side) {
    const struct card *card = own->card;
    size_t bytes = matrix_bytes(side);
    CARD_MUST(card, cuMemcpyDtoHAsync(own->product, own->card_product, bytes, card->streams[0]));
    CARD_MUST(card, cuMemsetD8Async(own->card_product, 0, bytes, card->streams[0]));
    card_wait(card);
    return (double)sgemm_rows_right(own->factors, side, own->product, side);
}

static double obey(void *context, struct order order) {
    const struct multiplier *own = context;
    if (order.variant > own->largest_side)
        bench_quit(BENCH_BAD_INPUT, "an order's side is larger than SIZE");
    return order.count ? run_products(own, order) : check_and_clear(own, order.variant);
}

double raw_sgemm(const struct card *card, uint64_t largest_side) {
    struct multiplier own = {.card = card, .largest_side = largest_side};
    upload(&own, largest_side);
    for (size_t i = 0; i < SGEMM_DEPTH; i++)
        CARD_MUST(card, cuEventCreate(&own.events[i], CU_EVENT_DISABLE_TIMING));
    ust_duration began_at = ust_now();
    load_cublas(&own);
    blas_must(own.create(&own.blas), "cublasCreate");
    blas_must(own.set_stream(own.blas, card->streams[0]), "cublasSetStream");
    ust_duration set_up = ust_now() - began_at;

    raw_serve(obey, &own);
    free(own.factors);
    free(own.product);
    return (double)set_up;
}
