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

static int begin(struct backend *backend, uint32_t length, struct backend_graph **made) {
    struct backend_graph *graph = calloc(1, sizeof *graph + length * sizeof(CUgraphNode));
    CUresult result = graph ? backend->cu.GraphCreate(&graph->source, 0) : CUDA_ERROR_OUT_OF_MEMORY;
    if (result)
        free(graph);
    else
        *made = graph;
    return (int)result;
}

static int add(struct backend *backend, struct backend_graph *graph, uint32_t index,
               const struct backend_launch *given) {
    const struct driver *cu = &backend->cu;
    struct ptx_launch last;
    CUDA_KERNEL_NODE_PARAMS_v2 parameters = parameters_of(given, &last);
    CUgraphNode *node = &graph->nodes[index];
    bool overlaps = index && given->programmatic && backend->from_hopper_on;
    bool follows = index && !overlaps;
    CUresult result = cu->GraphAddKernelNode(node, graph->source, follows ? node - 1 : NULL,
                                             follows, &parameters);
    CUlaunchAttribute attributes[MOST_ATTRIBUTES];
    for (uint32_t left = cuda_attributes_of(given, attributes); left-- && !result;)
        result =
            cu->GraphKernelNodeSetAttribute(*node, attributes[left].id, &attributes[left].value);
    if (overlaps && !result)
        result = cu->GraphAddDependencies(
            graph->source, node - 1, node,
            &(CUgraphEdgeData){.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                               .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC},
            1);
    return (int)result;
}

static int instantiate(struct backend *backend, struct backend_graph *graph) {
    return (int)backend->cu.GraphInstantiateWithFlags(&graph->instance, graph->source, 0);
}

/* Otherwise its first launch would upload it. */
static int end(struct backend *backend, struct backend_stream *stream,
               struct backend_graph *graph) {
    int raw = instantiate(backend, graph);
    return raw ? raw : (int)backend->cu.GraphUpload(graph->instance, (CUstream)stream);
}

static int create(struct backend *backend, const struct backend_launch *model, uint32_t length,
                  struct backend_graph **made) {
    struct backend_graph *graph = NULL;
    int raw = begin(backend, length, &graph);
    for (uint32_t i = 0; i < length && !raw; i++)
        raw = add(backend, graph, i, model);
    if (!raw && !(raw = instantiate(backend, graph)))
        *made = graph;
    else if (graph)
        destroy(backend, graph);
    return raw;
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

const struct graph_ops cuda_graphs = {.create = create,
                                      .destroy = destroy,
                                      .set = set,
                                      .launch = launch,
                                      .begin = begin,
                                      .add = add,
                                      .end = end};
