/* A card through the bare driver, for the raw subjects. Failures end the process. */
#ifndef BENCH_GPU_CARD_H
#define BENCH_GPU_CARD_H

#include <cuda.h>
#include <stdbool.h>

#include "kernels.h"

/* cuda.h turns some of these names into versioned ones, here and where they are looked up. */
#define CARD_CALLS(X)                 \
    X(cuGetErrorName)                 \
    X(cuInit)                         \
    X(cuDeviceGet)                    \
    X(cuDevicePrimaryCtxRetain)       \
    X(cuDevicePrimaryCtxRelease)      \
    X(cuCtxSetCurrent)                \
    X(cuModuleLoadData)               \
    X(cuModuleGetFunction)            \
    X(cuFuncLoad)                     \
    X(cuFuncSetAttribute)             \
    X(cuStreamCreate)                 \
    X(cuStreamSynchronize)            \
    X(cuLaunchKernel)                 \
    X(cuLaunchKernelEx)               \
    X(cuTensorMapEncodeTiled)         \
    X(cuStreamWaitEvent)              \
    X(cuStreamQuery)                  \
    X(cuStreamWriteValue64)           \
    X(cuLaunchHostFunc)               \
    X(cuEventCreate)                  \
    X(cuEventRecord)                  \
    X(cuEventQuery)                   \
    X(cuEventSynchronize)             \
    X(cuGraphCreate)                  \
    X(cuGraphAddKernelNode)           \
    X(cuGraphInstantiate)             \
    X(cuGraphExecKernelNodeSetParams) \
    X(cuGraphLaunch)                  \
    X(cuGraphExecDestroy)             \
    X(cuGraphDestroy)                 \
    X(cuMemAlloc)                     \
    X(cuMemcpyHtoDAsync)              \
    X(cuMemcpyDtoHAsync)              \
    X(cuMemsetD8Async)                \
    X(cuMemHostAlloc)                 \
    X(cuMemHostRegister)              \
    X(cuMemHostGetDevicePointer)      \
    X(cuMemCreate)                    \
    X(cuMemRelease)                   \
    X(cuMemExportToShareableHandle)   \
    X(cuMemImportFromShareableHandle) \
    X(cuMemAddressReserve)            \
    X(cuMemMap)                       \
    X(cuMemUnmap)                     \
    X(cuMemSetAccess)

struct card {
#define CARD_POINTER(call) __typeof__(call) *call;
    CARD_CALLS(CARD_POINTER)
#undef CARD_POINTER
    CUdevice device;
    CUfunction kernels[KERNELS];
    CUstream streams[STREAMS];
};

/* Loads the driver and the kernels, and makes the first card's primary context current. */
void card_open(struct card *card);

/* CARD_MUST(card, cuInit(0)) */
#define CARD_MUST(card, call) card_must((card), (card)->call, #call)
void card_must(const struct card *card, CUresult result, const char *call);

/* The same for the answer to a query, which may be that the work is not ready. */
bool card_is_ready(const struct card *card, CUresult answer, const char *call);

/* The file is beside the program. */
CUmodule card_load(const struct card *card, const char *file);

/* Maps a memfd, and registers the mapping with the driver. */
void *card_map_pinned(const struct card *card, int fd, size_t size);

/* One thread of the kernel, on the first stream. */
static inline void card_launch(const struct card *card, enum kernel kernel, void **args) {
    CARD_MUST(card, cuLaunchKernel(card->kernels[kernel], 1, 1, 1, 1, 1, 1, 0, card->streams[0],
                                   args, NULL));
}

static inline void card_wait(const struct card *card) {
    CARD_MUST(card, cuStreamSynchronize(card->streams[0]));
}

#endif
