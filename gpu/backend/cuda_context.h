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

ust_status cuda_status_of(int error);
uint32_t cuda_attribute(const struct backend *backend, CUdevice_attribute which);

int cuda_module_load(struct backend *backend, int fd, size_t size, void **made, char *detail);
void cuda_module_unload(struct backend *backend, void *module);
int cuda_kernel_find(struct backend *backend, void *in, const char *name,
                     struct backend_kernel *kernel);
void cuda_compile(const struct compilation *compilation);

extern const struct event_ops cuda_events;
extern const struct graph_ops cuda_graphs;

#endif
