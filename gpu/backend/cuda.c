/* The `cuda` backend: the driver API on the device's primary context. Raw errors are CUresults. */
#include <stdio.h>
#include <stdlib.h>

#include "base/compiler.h"
#include "gpu/backend/cuda_context.h"

#define POOL_KEEPS ((cuuint64_t)256 << 20) /* bytes of freed memory, for the next scratch */

/* Sticky too, and by number since older toolkits lack their names. */
enum { CONTAINED = 226, TENSOR_MEMORY_LEAK = 721 };

/* Under MPS every client of the card gets the error of one. */
static enum blame blame_of(const struct backend *backend, int error) {
    switch (error) {
    case CUDA_ERROR_ECC_UNCORRECTABLE:
        return BLAME_MEMORY;
    case CUDA_ERROR_EXTERNAL_DEVICE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_MPS_RPC_FAILURE:
        return BLAME_DEVICE;
    default:
        return error == CONTAINED || (backend && backend->under_mps) ? BLAME_UNSURE : BLAME_KERNEL;
    }
}

ust_status cuda_status_of(int error) {
    switch (error) {
    case CONTAINED:
    case TENSOR_MEMORY_LEAK:
    case CUDA_ERROR_EXTERNAL_DEVICE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_ECC_UNCORRECTABLE:
        return UST_E_FAULT;
    case CUDA_ERROR_OUT_OF_MEMORY:
        return UST_E_DEVICE_MEMORY;
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_INVALID_PTX:
    case CUDA_ERROR_INVALID_SOURCE:
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
        return UST_E_BAD_MODULE;
    case CUDA_ERROR_NOT_FOUND:
        return UST_E_NOT_FOUND;
    case CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
    case CUDA_ERROR_INVALID_CLUSTER_SIZE:
    case CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE:
        return UST_E_BAD_SHAPE;
    case CUDA_ERROR_NO_DEVICE:
    case CUDA_ERROR_INVALID_DEVICE:
    case CUDA_ERROR_STUB_LIBRARY:
        return UST_E_NO_DEVICE;
    default: /* if it is sticky after all, the next query says so */
        return UST_E_DRIVER;
    }
}

static struct backend_error explain(const struct backend *backend, int error) {
    const char *name = NULL;
    if (backend && backend->cu.GetErrorName)
        backend->cu.GetErrorName((CUresult)error, &name);
    return (struct backend_error){cuda_status_of(error), name ? name : "",
                                  blame_of(backend, error)};
}

uint32_t cuda_attribute(const struct backend *backend, CUdevice_attribute which) {
    int value = 0;
    backend->cu.DeviceGetAttribute(&value, which, backend->device);
    return (uint32_t)value;
}

static CUresult describe(const struct backend *backend, struct backend_facts *facts) {
    size_t memory = 0;
    CUresult result = backend->cu.DeviceTotalMem(&memory, backend->device);
    *facts = (struct backend_facts){
        .memory = memory,
        .cards = backend->cards,
        .major = cuda_attribute(backend, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
        .minor = cuda_attribute(backend, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
        .max_grid = {cuda_attribute(backend, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X),
                     cuda_attribute(backend, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y),
                     cuda_attribute(backend, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)},
        .max_block = {cuda_attribute(backend, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X),
                      cuda_attribute(backend, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y),
                      cuda_attribute(backend, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)}};
    return result ? result
                  : backend->cu.DeviceGetName(facts->name, sizeof facts->name, backend->device);
}

/* A pool of our own, which may not make one stream wait for another in order to reuse memory. */
static CUresult create_pool(struct backend *backend) {
    const struct driver *cu = &backend->cu;
    CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = backend->location};
    CUresult result = cu->MemPoolCreate(&backend->pool, &properties);
    if (!result)
        result = cu->MemPoolSetAttribute(backend->pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                                         &(cuuint64_t){POOL_KEEPS});
    if (!result)
        result = cu->MemPoolSetAttribute(
            backend->pool, CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, &(int){0});
    return result;
}

static CUresult find_device(struct backend *backend, uint32_t ordinal, char *detail) {
    int count = 0;
    CUresult result = driver_load(&backend->cu, detail, DETAIL_SIZE);
    if (result)
        return result;
    if ((result = backend->cu.Init(0)) || (result = backend->cu.DeviceGetCount(&count))) {
        snprintf(detail, DETAIL_SIZE, "the CUDA driver finds no usable card");
        return result;
    }
    if (ordinal >= (uint32_t)count) {
        snprintf(detail, DETAIL_SIZE, "card %u was asked for, and there are %d", ordinal, count);
        return CUDA_ERROR_INVALID_DEVICE;
    }
    backend->cards = (uint32_t)count;
    backend->location = (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = (int)ordinal};
    return backend->cu.DeviceGet(&backend->device, (int)ordinal);
}

static CUresult check_features(const struct backend *backend, char *detail) {
    static const struct {
        CUdevice_attribute attribute;
        const char *name;
    } needed[] = {
        {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, "memory pools"},
        {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, "virtual memory management"},
        {CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED,
         "memory exported as a file descriptor"},
        {CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS, "64-bit stream writes"}};
    int length = 0;
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        if (!cuda_attribute(backend, needed[i].attribute))
            length +=
                snprintf(detail + length, DETAIL_SIZE - (size_t)length, "%s%s",
                         length ? ", " : "the card or its vGPU profile lacks ", needed[i].name);
    return length ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

/* The words also explain a context that cannot be made. */
static bool is_exclusive(struct backend *backend, char *detail) {
    uint32_t mode = cuda_attribute(backend, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE);
    const char *why = NULL;
    if ((backend->under_mps = cuda_attribute(backend, CU_DEVICE_ATTRIBUTE_MPS_ENABLED)))
        why = "the card is shared through MPS, where a fault or a kill reaches every client, so "
              "there is no standby, and other programs can harm this one and be harmed by it";
    else if (mode == CU_COMPUTEMODE_EXCLUSIVE_PROCESS)
        why = "the card is in exclusive-process mode and serves one process at a time, so there is "
              "no standby";
    else if (mode == CU_COMPUTEMODE_PROHIBITED)
        why = "the card's compute mode is \"prohibited\"";
    if (why)
        snprintf(detail, DETAIL_SIZE, "%s", why);
    return why;
}

static int open_cuda(struct backend **opened, uint32_t ordinal, struct backend_facts *facts,
                     char *detail) {
    struct backend *backend = *opened = calloc(1, sizeof *backend);
    if (!backend)
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = find_device(backend, ordinal, detail);
    if (result || (result = check_features(backend, detail)) || (result = describe(backend, facts)))
        return (int)result;
    facts->has_clusters = facts->has_tensor_maps = backend->from_hopper_on = facts->major >= 9;
    facts->exclusive = is_exclusive(backend, detail);
    return 0;
}

static int make_context(struct backend *backend) {
    CUresult result = backend->cu.DevicePrimaryCtxRetain(&backend->context, backend->device);
    if (!result)
        result = backend->cu.CtxSetCurrent(backend->context);
    if (!result) /* this thread goes on while a blocking operation captures a graph on another */
        result = backend->cu.ThreadExchangeStreamCaptureMode(
            &(CUstreamCaptureMode){CU_STREAM_CAPTURE_MODE_RELAXED});
    return (int)(result ? result : create_pool(backend));
}

static void close_cuda(struct backend *backend) {
    if (backend->pool)
        backend->cu.MemPoolDestroy(backend->pool);
    if (backend->context)
        backend->cu.DevicePrimaryCtxRelease(backend->device);
    free(backend);
}

/* ---- Streams ---- */

/* The driver counts priorities downwards, and keeps them within what the card has. */
static int stream_create(struct backend *backend, uint32_t priority,
                         struct backend_stream **stream) {
    CUstream made = NULL;
    CUresult result =
        backend->cu.StreamCreateWithPriority(&made, CU_STREAM_NON_BLOCKING, -(int)priority);
    *stream = (struct backend_stream *)made;
    return (int)result;
}

static void stream_destroy(struct backend *backend, struct backend_stream *stream) {
    backend->cu.StreamSynchronize((CUstream)stream);
    backend->cu.StreamDestroy((CUstream)stream);
}

static int query(struct backend *backend, struct backend_stream *stream) {
    CUresult result = backend->cu.StreamQuery((CUstream)stream);
    return result == CUDA_ERROR_NOT_READY ? 0 : (int)result;
}

static int synchronize(struct backend *backend, struct backend_stream *stream) {
    return (int)backend->cu.StreamSynchronize((CUstream)stream);
}

static int lend(struct backend *backend, struct backend_stream *stream, void **native) {
    *native = stream;
    return (int)backend->cu.CtxSetCurrent(backend->context);
}

static int copy(struct backend *backend, struct backend_stream *stream, uint64_t to, uint64_t from,
                size_t size) {
    return (int)backend->cu.MemcpyAsync(to, from, size, (CUstream)stream);
}

static int zero(struct backend *backend, struct backend_stream *stream, uint64_t to, size_t size) {
    return (int)backend->cu.MemsetD8Async(to, 0, size, (CUstream)stream);
}

static int write_counter(struct backend *backend, struct backend_stream *stream, uint64_t counter,
                         uint64_t value) {
    return (int)backend->cu.StreamWriteValue64((CUstream)stream, counter, value,
                                               CU_STREAM_WRITE_VALUE_DEFAULT);
}

/* Stream-ordered, because cuMemFree would wait for every kernel on the card. */
static int alloc(struct backend *backend, struct backend_stream *stream, size_t size,
                 uint64_t *address) {
    CUdeviceptr memory = 0;
    CUresult result =
        backend->cu.MemAllocFromPoolAsync(&memory, size, backend->pool, (CUstream)stream);
    *address = memory;
    return (int)result;
}

static int free_on(struct backend *backend, struct backend_stream *stream, uint64_t address) {
    return (int)backend->cu.MemFreeAsync(address, (CUstream)stream);
}

/* ---- Memory that outlives the worker ---- */

static int pin(struct backend *backend, void *memory, size_t size, uint64_t *address) {
    CUdeviceptr mapped = 0;
    CUresult result = backend->cu.MemHostRegister(memory, size, CU_MEMHOSTREGISTER_DEVICEMAP);
    if (!result && (result = backend->cu.MemHostGetDevicePointer(&mapped, memory, 0)))
        backend->cu.MemHostUnregister(memory);
    *address = mapped;
    return (int)result;
}

static void unpin(struct backend *backend, void *memory) {
    backend->cu.MemHostUnregister(memory);
}

static int arena_reserve(struct backend *backend, size_t size, uint64_t *address) {
    CUdeviceptr arena = 0;
    CUresult result = backend->cu.MemAddressReserve(&arena, size, SLAB_GRAIN, *address, 0);
    *address = arena;
    return (int)result;
}

static void arena_release(struct backend *backend, uint64_t address, size_t size) {
    backend->cu.MemAddressFree(address, size);
}

static int slab_create(struct backend *backend, size_t size, int *fd) {
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .requestedHandleTypes =
                                          CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                      .location = backend->location};
    CUmemGenericAllocationHandle handle = 0;
    CUresult result = backend->cu.MemCreate(&handle, size, &properties, 0);
    if (result)
        return (int)result;
    result = backend->cu.MemExportToShareableHandle(fd, handle,
                                                    CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    backend->cu.MemRelease(handle);
    return (int)result;
}

static int slab_map(struct backend *backend, int fd, uint64_t address, size_t size) {
    CUmemGenericAllocationHandle handle = 0;
    CUresult result = backend->cu.MemImportFromShareableHandle(
        &handle, as_pointer((uint64_t)fd), CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    if (result)
        return (int)result;
    result = backend->cu.MemMap(address, size, 0, handle, 0);
    backend->cu.MemRelease(handle); /* the mapping keeps it */
    return (int)result;
}

static int slab_protect(struct backend *backend, struct span slab, struct span part,
                        bool writable) {
    (void)part;
    CUmemAccessDesc access = {.location = backend->location,
                              .flags = writable ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
                                                : CU_MEM_ACCESS_FLAGS_PROT_READ};
    return (int)backend->cu.MemSetAccess(slab.address, slab.size, &access, 1);
}

static void slab_unmap(struct backend *backend, uint64_t address, size_t size) {
    backend->cu.MemUnmap(address, size);
}

const struct backend_ops cuda_backend = {
    .kind = UST_BACKEND_CUDA,
    .stalls = true,
    .events = &cuda_events,
    .graphs = &cuda_graphs,
    .guards = &cuda_guards,
    .explain = explain,
    .compile = cuda_compile,
    .open = open_cuda,
    .make_context = make_context,
    .close = close_cuda,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .query = query,
    .synchronize = synchronize,
    .lend = lend,
    .launch = cuda_launch,
    .copy = copy,
    .zero = zero,
    .write_counter = write_counter,
    .alloc = alloc,
    .free = free_on,
    .module_load = cuda_module_load,
    .module_unload = cuda_module_unload,
    .kernel_find = cuda_kernel_find,
    .variable_find = cuda_variable_find,
    .count_resident = cuda_count_resident,
    .encode_map = cuda_encode_map,
    .pin = pin,
    .unpin = unpin,
    .arena_reserve = arena_reserve,
    .arena_release = arena_release,
    .slab_create = slab_create,
    .slab_map = slab_map,
    .slab_protect = slab_protect,
    .slab_unmap = slab_unmap,
};
