/* The `cuda` backend's launches, with their attributes and their tensor maps. */
#include <string.h>

#include "gpu/backend/cuda_context.h"

static CUlaunchAttribute cluster_of(ust_dim3 size) {
    return (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                               .value.clusterDim = {size.x, size.y, size.z}};
}

uint32_t cuda_attributes_of(const struct backend_launch *launch, CUlaunchAttribute *attributes) {
    uint32_t count = 0;
    if (launch->cluster.x)
        attributes[count++] = cluster_of(launch->cluster);
    if (launch->cooperative)
        attributes[count++] =
            (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1};
    return count;
}

static CUlaunchConfig shape_of(const struct backend_launch *launch) {
    return (CUlaunchConfig){.gridDimX = launch->grid.x,
                            .gridDimY = launch->grid.y,
                            .gridDimZ = launch->grid.z,
                            .blockDimX = launch->block.x,
                            .blockDimY = launch->block.y,
                            .blockDimZ = launch->block.z,
                            .sharedMemBytes = launch->shared_bytes};
}

int cuda_launch(struct backend *backend, struct backend_stream *stream,
                const struct backend_launch *launch) {
    struct ptx_launch last;
    CUlaunchAttribute attributes[MOST_ATTRIBUTES];
    CUlaunchConfig config = shape_of(launch);
    CUfunction function = launch->kernel->function;
    void **parameters = cuda_parameters(launch, &last);
    config.hStream = (CUstream)stream;
    config.attrs = attributes;
    config.numAttrs = cuda_attributes_of(launch, attributes);
    if (launch->programmatic && backend->from_hopper_on)
        attributes[config.numAttrs++] =
            (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                .value.programmaticStreamSerializationAllowed = 1};
    if (config.numAttrs)
        return (int)backend->cu.LaunchKernelEx(&config, function, parameters, NULL);
    return (int)backend->cu.LaunchKernel(function, config.gridDimX, config.gridDimY,
                                         config.gridDimZ, config.blockDimX, config.blockDimY,
                                         config.blockDimZ, config.sharedMemBytes, config.hStream,
                                         parameters, NULL);
}

int cuda_count_resident(struct backend *backend, const struct backend_launch *launch,
                        uint64_t *blocks) {
    const struct backend_kernel *kernel = launch->kernel;
    ust_dim3 cluster = launch->cluster.x ? launch->cluster : kernel->cluster;
    int count = 0;
    CUresult result;
    if (cluster.x) {
        CUlaunchAttribute attribute = cluster_of(cluster);
        CUlaunchConfig config = shape_of(launch);
        config.attrs = &attribute;
        config.numAttrs = 1;
        result = backend->cu.OccupancyMaxActiveClusters(&count, kernel->function, &config);
        *blocks = (uint64_t)count * cluster.x * cluster.y * cluster.z;
    } else {
        result = backend->cu.OccupancyMaxActiveBlocksPerMultiprocessor(
            &count, kernel->function, (int)(launch->block.x * launch->block.y * launch->block.z),
            launch->shared_bytes);
        *blocks =
            (uint64_t)count * cuda_attribute(backend, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    }
    return result == CUDA_ERROR_INVALID_CLUSTER_SIZE ? 0 : (int)result;
}

int cuda_encode_map(struct backend *backend, const ust_tensor_map *map, uint64_t address,
                    void *into) {
    static const cuuint32_t every_element[] = {1, 1, 1, 1, 1};
    _Static_assert(sizeof(CUtensorMap) == TENSOR_MAP_SIZE, "as a kernel gets it");
    _Alignas(TENSOR_MAP_SIZE) CUtensorMap made = {0};
    CUresult result = backend->cu.TensorMapEncodeTiled(
        &made, (CUtensorMapDataType)map->type, map->rank, as_pointer(address), map->sizes,
        map->strides, map->box, every_element, CU_TENSOR_MAP_INTERLEAVE_NONE,
        (CUtensorMapSwizzle)map->swizzle, (CUtensorMapL2promotion)map->l2_promotion,
        (CUtensorMapFloatOOBfill)map->fill);
    memcpy(into, &made, sizeof made);
    return (int)result;
}
