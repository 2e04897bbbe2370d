/* What the parts of the `cuda` backend share. */
#ifndef GPU_BACKEND_CUDA_CONTEXT_H
#define GPU_BACKEND_CUDA_CONTEXT_H

#include "gpu/backend/backend.h"
#include "gpu/backend/cuda_driver.h"

struct backend {
    struct driver cu;
    uint32_t cards;
    bool under_mps;
    CUdevice device;
    CUcontext context;
    CUmemoryPool pool;
    CUmemLocation location;
};

void cuda_compile(const struct compilation *compilation);

extern const struct event_ops cuda_events;
extern const struct graph_ops cuda_graphs;

#endif
