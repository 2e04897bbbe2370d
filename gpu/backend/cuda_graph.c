/* The `cuda` backend's graphs: instantiated once, and patched in place. */
#include <stdlib.h>

#include "gpu/backend/cuda_context.h"

struct backend_graph {
    CUgraph source; /* kept, since its nodes name those of the instance */
    CUgraphExec instance;
    CUgraphNode nodes[];
};

static CUDA_KERNEL_NODE_PARAMS_v2 parameters_of(const struct backend_launch *launch,
                                                struct ptx_launch *last) {
    return (CUDA_KERNEL_NODE_PARAMS_v2){.func = launch->kernel->function,
                                        .gridDimX = launch->grid.x,
                                        .gridDimY = launch->grid.y,
                                        .gridDimZ = launch->grid.z,
                                        .blockDimX = launch->block.x,
                                        .blockDimY = launch->block.y,
                                        .blockDimZ = launch->block.z,
                                        .sharedMemBytes = launch->shared_bytes,
                                        .kernelParams = cuda_parameters(launch, last)};
}

static void destroy(struct backend *backend, struct backend_graph *graph) {
    if (graph->instance) /* the driver keeps what is still queued */
        backend->cu.GraphExecDestroy(graph->instance);
    if (graph->source)
        backend->cu.GraphDestroy(graph->source);
    free(graph);
}

static int create(struct backend *backend, const struct backend_launch *model, uint32_t length,
                  struct backend_graph **made) {
    const struct driver *cu = &backend->cu;
    struct backend_graph *graph = calloc(1, sizeof *graph + length * sizeof(CUgraphNode));
    if (!graph)
        return CUDA_ERROR_OUT_OF_MEMORY;
    struct ptx_launch last;
    CUDA_KERNEL_NODE_PARAMS_v2 parameters = parameters_of(model, &last);
    CUresult result = cu->GraphCreate(&graph->source, 0);
    for (uint32_t i = 0; i < length && !result; i++)
        result = cu->GraphAddKernelNode(&graph->nodes[i], graph->source,
                                        i ? &graph->nodes[i - 1] : NULL, i ? 1 : 0, &parameters);
    if (!result)
        result = cu->GraphInstantiateWithFlags(&graph->instance, graph->source, 0);
    if (result)
        destroy(backend, graph);
    else
        *made = graph;
    return (int)result;
}

static int set(struct backend *backend, struct backend_graph *graph, uint32_t index,
               const struct backend_launch *given) {
    struct ptx_launch last;
    CUDA_KERNEL_NODE_PARAMS_v2 parameters = parameters_of(given, &last);
    return (int)backend->cu.GraphExecKernelNodeSetParams(graph->instance, graph->nodes[index],
                                                         &parameters);
}

static int launch(struct backend *backend, struct backend_stream *stream,
                  struct backend_graph *graph) {
    return (int)backend->cu.GraphLaunch(graph->instance, (CUstream)stream);
}

const struct graph_ops cuda_graphs = {
    .create = create, .destroy = destroy, .set = set, .launch = launch};
