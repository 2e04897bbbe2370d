/* The mock driver's launches and graphs. */
#include <stdlib.h>
#include <string.h>

#include "gpu/mock/driver.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(readability-non-const-parameter)

struct CUgraphNode_st {
    CUgraphNode next;
    bool has_clusters;
    struct backend_graph *host; /* of one launch */
};

struct CUgraph_st {
    CUgraphNode first, last;
};

/* ---- Launches ---- */

static void end_context(void *unused) {
    atomic_store(&host->fault, card->error);
}

static CUresult LaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz,
                             unsigned bx, unsigned by, unsigned bz, unsigned shared,
                             CUstream stream, void **args, void **extra) {
    if (card->errors_left) {
        card->errors_left--;
        return result_of(ops->events->call(host, STREAM, end_context, NULL));
    }
    card->launches++;
    lines_held += function->is_nothing;
    return result_of(ops->launch(host, STREAM,
                                 &(struct backend_launch){.kernel = &function->kernel,
                                                          .grid = {gx, gy, gz},
                                                          .block = {bx, by, bz},
                                                          .shared_bytes = shared,
                                                          .args = args}));
}

static CUresult GraphKernelNodeSetAttribute(CUgraphNode node, CUkernelNodeAttrID which,
                                            const CUkernelNodeAttrValue *value) {
    if (which == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
        card->cluster_blocks +=
            (int)(value->clusterDim.x * value->clusterDim.y * value->clusterDim.z);
    else if (which == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
        card->cooperative += value->cooperative;
    else if (which == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION && !node)
        card->programmatic += value->programmaticStreamSerializationAllowed;
    else
        return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

static CUresult LaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **args,
                               void **extra) {
    for (unsigned i = 0; i < config->numAttrs; i++)
        if (GraphKernelNodeSetAttribute(NULL, config->attrs[i].id, &config->attrs[i].value))
            return CUDA_ERROR_INVALID_VALUE;
    return LaunchKernel(function, config->gridDimX, config->gridDimY, config->gridDimZ,
                        config->blockDimX, config->blockDimY, config->blockDimZ,
                        config->sharedMemBytes, config->hStream, args, extra);
}

static CUresult OccupancyMaxActiveBlocksPerMultiprocessor(int *count, CUfunction function,
                                                          int threads, size_t shared) {
    *count = MOCK_BLOCKS_EACH;
    return CUDA_SUCCESS;
}

static CUresult OccupancyMaxActiveClusters(int *count, CUfunction function,
                                           const CUlaunchConfig *config) {
    *count = MOCK_PROCESSORS * MOCK_BLOCKS_EACH / (int)config->attrs->value.clusterDim.x;
    return CUDA_SUCCESS;
}

static CUresult OccupancyMaxPotentialBlockSize(int *grid, int *threads, CUfunction function,
                                               CUoccupancyB2DSize shared_of, size_t shared,
                                               int limit) {
    *threads = MOCK_BEST_THREADS;
    return CUDA_SUCCESS;
}

static CUresult TensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank,
                                     void *address, const cuuint64_t *sizes,
                                     const cuuint64_t *strides, const cuuint32_t *box,
                                     const cuuint32_t *steps, CUtensorMapInterleave interleave,
                                     CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                                     CUtensorMapFloatOOBfill fill) {
    struct mock_map words = {*(const uint32_t *)address,
                             type,
                             {(uint32_t)sizes[0], (uint32_t)sizes[1]},
                             (uint32_t)strides[0],
                             {box[0], box[1]},
                             swizzle};
    memcpy(map, &words, sizeof words);
    return (uintptr_t)map % 64 || rank != 2 ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

/* ---- Graphs. An instance is its graph. ---- */

static CUresult GraphCreate(CUgraph *graph, unsigned flags) {
    return (*graph = calloc(1, sizeof **graph)) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult set_node(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS_v2 *given) {
    return result_of(ops->graphs->set(
        host, node->host, 0,
        &(struct backend_launch){.kernel = &given->func->kernel,
                                 .grid = {given->gridDimX, given->gridDimY, given->gridDimZ},
                                 .block = {given->blockDimX, given->blockDimY, given->blockDimZ},
                                 .shared_bytes = given->sharedMemBytes,
                                 .args = given->kernelParams}));
}

static CUresult GraphAddKernelNode(CUgraphNode *made, CUgraph graph, const CUgraphNode *after,
                                   size_t count, const CUDA_KERNEL_NODE_PARAMS_v2 *given) {
    CUgraphNode node = *made = calloc(1, sizeof *node);
    if (!node || ops->graphs->begin(host, 1, &node->host) || (count && *after != graph->last))
        abort();
    *(graph->last ? &graph->last->next : &graph->first) = node;
    graph->last = node;
    node->has_clusters = given->func->is_nothing;
    return set_node(node, given);
}

static CUresult GraphAddDependencies(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                                     const CUgraphEdgeData *edge, size_t count) {
    card->programmatic += edge->type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
    return (*from)->next == *to ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult GraphInstantiateWithFlags(CUgraphExec *instance, CUgraph graph,
                                          unsigned long long flags) {
    *instance = (CUgraphExec)graph;
    return CUDA_SUCCESS;
}

static CUresult GraphUpload(CUgraphExec instance, CUstream stream) {
    card->graphs_uploaded++;
    return CUDA_SUCCESS;
}

static CUresult GraphExecKernelNodeSetParams(CUgraphExec instance, CUgraphNode node,
                                             const CUDA_KERNEL_NODE_PARAMS_v2 *given) {
    card->wrong_clusters += node->has_clusters != given->func->is_nothing;
    card->nodes_set++;
    return set_node(node, given);
}

static CUresult GraphLaunch(CUgraphExec instance, CUstream stream) {
    int raw = 0;
    card->graph_launches++;
    for (CUgraphNode node = ((CUgraph)instance)->first; node && !raw; node = node->next)
        raw = ops->graphs->launch(host, STREAM, node->host);
    return result_of(raw);
}

static CUresult GraphDestroy(CUgraph graph) {
    for (CUgraphNode node; (node = graph->first); free(node)) {
        graph->first = node->next;
        ops->graphs->destroy(host, node->host);
    }
    free(graph);
    return CUDA_SUCCESS;
}

const struct driver launch_functions = {IS(LaunchKernel),
                                        IS(GraphKernelNodeSetAttribute),
                                        IS(LaunchKernelEx),
                                        IS(OccupancyMaxActiveBlocksPerMultiprocessor),
                                        IS(OccupancyMaxActiveClusters),
                                        IS(OccupancyMaxPotentialBlockSize),
                                        IS(TensorMapEncodeTiled),
                                        IS(GraphCreate),
                                        IS(GraphAddKernelNode),
                                        IS(GraphAddDependencies),
                                        IS(GraphInstantiateWithFlags),
                                        IS(GraphUpload),
                                        IS(GraphExecKernelNodeSetParams),
                                        IS(GraphLaunch),
                                        IS(GraphDestroy)};
// NOLINTEND(readability-non-const-parameter)
