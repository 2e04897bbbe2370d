/* A libcuda.so.1 over the `host` backend, for the errors and the cards that cannot be had at will.
 * Every image loads as the tests' kernels.so. It has the real driver's awkward habits: some calls
 * wait for all streams, functions load lazily, nodes keep their clusters, and printing is late. */
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/compiler.h"
#include "gpu/mock/driver.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(readability-non-const-parameter)

enum { MOST_STREAMS = 64, MOST_PINS = 1024 };

static const char *const kernel_names[] = {"nothing", "play", "echo", "total"};

struct CUmod_st {
    void *library;
    struct CUfunc_st functions[COUNT_OF(kernel_names)];
};

struct backend *host;
struct mock_card *card;
static struct backend_stream *streams[MOST_STREAMS];
static struct span pins[MOST_PINS];
int lines_held;

#define EVENT ((struct backend_event *)event)

static void stall(void) {
    for (size_t i = 0; i < MOST_STREAMS; i++)
        if (streams[i])
            ops->synchronize(host, streams[i]);
}

/* ---- The card ---- */

static bool map_card(void) {
    const char *path = getenv(MOCK_VARIABLE);
    int fd = card || !path ? -1 : open(path, O_RDWR | O_CLOEXEC);
    if (fd >= 0) {
        void *shared = mmap(NULL, sizeof *card, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        card = shared == MAP_FAILED ? NULL : shared;
        close(fd);
    }
    return card;
}

static CUresult Init(unsigned flags) {
    if (!map_card())
        return CUDA_ERROR_NO_DEVICE;
    return result_of(ops->open(&host, 0, &(struct backend_facts){0}, (char[DETAIL_SIZE]){0}));
}

static CUresult DriverGetVersion(int *version) {
    *version = map_card() && card->driver_version ? card->driver_version : CUDA_VERSION;
    return CUDA_SUCCESS;
}

static CUresult GetErrorName(CUresult error, const char **name) {
    static _Thread_local char text[32];
    snprintf(text, sizeof text, "CUDA_ERROR_%d", (int)error);
    *name = text;
    return CUDA_SUCCESS;
}

static CUresult DeviceGetCount(int *count) {
    *count = 1;
    return CUDA_SUCCESS;
}

static CUresult DeviceGetName(char *name, int size, CUdevice device) {
    snprintf(name, (size_t)size, "mock");
    return CUDA_SUCCESS;
}

static CUresult DeviceTotalMem(size_t *size, CUdevice device) {
    *size = (size_t)1 << 30;
    return CUDA_SUCCESS;
}

static CUresult DeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
    if (which == CU_DEVICE_ATTRIBUTE_COMPUTE_MODE)
        *value = card->compute_mode;
    else if (which == CU_DEVICE_ATTRIBUTE_MPS_ENABLED)
        *value = card->under_mps;
    else if (which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
        *value = card->is_before_hopper ? 8 : 9;
    else if (which == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
        *value = MOCK_PROCESSORS;
    else if (which != CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR && (int)which != card->lacks)
        *value = 1024;
    else
        *value = 0;
    return CUDA_SUCCESS;
}

/* A process holds an exclusive card until it has been reaped. */
static CUresult DevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    if (card->compute_mode == CU_COMPUTEMODE_PROHIBITED ||
        (card->compute_mode && card->holder && kill(card->holder, 0) == 0)) {
        card->contexts_refused++;
        return CUDA_ERROR_DEVICE_UNAVAILABLE;
    }
    card->holder = getpid();
    *context = (CUcontext)host;
    return CUDA_SUCCESS;
}

/* ---- Streams and events ---- */

static CUresult StreamCreateWithPriority(CUstream *stream, unsigned flags, int priority) {
    size_t i = 0;
    while (streams[i])
        i++;
    if (priority < card->lowest_priority)
        card->lowest_priority = priority;
    int raw = ops->stream_create(host, 0, &streams[i]);
    *stream = (CUstream)streams[i];
    return result_of(raw);
}

static CUresult StreamQuery(CUstream stream) {
    return result_of(ops->query(host, STREAM));
}

static CUresult StreamSynchronize(CUstream stream) {
    int raw = ops->synchronize(host, STREAM);
    card->lines_printed += lines_held;
    lines_held = 0;
    return result_of(raw);
}

static CUresult StreamWriteValue64(CUstream stream, CUdeviceptr to, cuuint64_t value,
                                   unsigned flags) {
    return result_of(ops->write_counter(host, STREAM, to, value));
}

static CUresult LaunchHostFunc(CUstream stream, CUhostFn function, void *argument) {
    return result_of(ops->events->call(host, STREAM, function, argument));
}

static CUresult EventCreate(CUevent *event, unsigned flags) {
    return result_of(ops->events->create(host, EVENT_TIMED, (struct backend_event **)event));
}

static CUresult EventRecord(CUevent event, CUstream stream) {
    return result_of(ops->events->record(host, STREAM, EVENT));
}

static CUresult EventQuery(CUevent event) {
    bool reached = false;
    int raw = ops->events->query(host, EVENT, &reached);
    return raw || reached ? result_of(raw) : CUDA_ERROR_NOT_READY;
}

static CUresult EventSynchronize(CUevent event) {
    return result_of(ops->events->await(host, EVENT));
}

/* ---- Modules ---- */

static int open_kernels(void) {
    Dl_info own;
    char path[4096];
    dladdr((const void *)&card, &own);
    snprintf(path, sizeof path, "%.*s/../kernels.so",
             (int)(strrchr(own.dli_fname, '/') - own.dli_fname), own.dli_fname);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static size_t size_of_image(const char *image) {
    Elf64_Ehdr header;
    if (strncmp(image, ELFMAG, SELFMAG) != 0)
        return strlen(image);
    memcpy(&header, image, sizeof header);
    return header.e_shoff;
}

/* The image's first mangled symbol that has the name, or else the name. */
static void find_symbol(const char *image, const char *name, CUfunction function) {
    const char *end = image + size_of_image(image);
    for (const char *at = image; (at = memmem(at, (size_t)(end - at), "_Z", 2)); at++)
        if (sscanf(at, "%127[A-Za-z0-9_]", function->symbol) == 1 && strstr(function->symbol, name))
            return;
    snprintf(function->symbol, sizeof function->symbol, "%s", name);
}

static CUresult ModuleLoadDataEx(CUmodule *made, const void *image, unsigned count,
                                 CUjit_option *options, void **values) {
    stall();
    if (card->load_error)
        return (CUresult)card->load_error;
    bool is_guarded = memmem(image, size_of_image(image), "ust$", 4);
    card->texts_loaded += strncmp(image, ".version", 8) == 0 || strncmp(image, "//", 2) == 0;
    if (is_guarded && card->refuses_guards) {
        snprintf(values[0], DETAIL_SIZE, "unsupported .version\n");
        return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    }
    CUmodule module = *made = calloc(1, sizeof *module);
    int fd = open_kernels();
    if (!module ||
        ops->module_load(host, fd, (size_t)lseek(fd, 0, SEEK_END), &module->library, values[0]))
        abort();
    close(fd);
    for (size_t i = 0; i < COUNT_OF(kernel_names); i++) {
        ops->kernel_find(host, module->library, kernel_names[i], &module->functions[i].kernel);
        find_symbol(image, kernel_names[i], &module->functions[i]);
        module->functions[i].is_guarded = is_guarded;
        module->functions[i].lacks_registers =
            is_guarded && card->guards_take_registers && !strstr(image, ".maxnreg  64");
    }
    module->functions[0].is_nothing = true;
    card->modules++;
    return CUDA_SUCCESS;
}

static CUresult ModuleUnload(CUmodule module) {
    stall();
    ops->module_unload(host, module->library);
    free(module);
    card->modules--;
    return CUDA_SUCCESS;
}

static CUresult ModuleGetFunctionCount(unsigned *count, CUmodule module) {
    *count = COUNT_OF(kernel_names);
    return CUDA_SUCCESS;
}

static CUresult ModuleEnumerateFunctions(CUfunction *functions, unsigned count, CUmodule module) {
    for (unsigned i = 0; i < count; i++)
        functions[i] = &module->functions[i];
    return CUDA_SUCCESS;
}

static CUresult ModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    for (size_t i = 0; i < COUNT_OF(kernel_names); i++) {
        *function = &module->functions[i];
        if (strcmp(name, (*function)->symbol) == 0)
            return CUDA_SUCCESS;
    }
    return CUDA_ERROR_NOT_FOUND;
}

static CUresult FuncGetName(const char **name, CUfunction function) {
    *name = function->symbol;
    return CUDA_SUCCESS;
}

static CUresult FuncLoad(CUfunction function) {
    if (!function->loaded)
        stall();
    function->loaded = true;
    return CUDA_SUCCESS;
}

static CUresult FuncGetAttribute(int *value, CUfunction_attribute which, CUfunction function) {
    *value =
        which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 >> function->lacks_registers : 0;
    if (which == CU_FUNC_ATTRIBUTE_NUM_REGS)
        *value = MOCK_REGISTERS + function->is_guarded;
    if (function->is_nothing && which >= CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH &&
        which <= CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)
        *value = which == CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH ? MOCK_CLUSTER : 1;
    return CUDA_SUCCESS;
}

static CUresult FuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *size) {
    if (index >= function->kernel.param_count + function->is_guarded)
        return CUDA_ERROR_INVALID_VALUE;
    *size = function->kernel.param_sizes[index];
    return CUDA_SUCCESS;
}

/* ---- Memory ---- */

static CUresult MemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    return result_of(ops->copy(host, STREAM, to, from, size));
}

static CUresult MemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
    return result_of(ops->zero(host, STREAM, to, size));
}

static CUresult MemAllocFromPoolAsync(CUdeviceptr *address, size_t size, CUmemoryPool pool,
                                      CUstream stream) {
    return result_of(ops->alloc(host, STREAM, size, (uint64_t *)address));
}

static CUresult MemFreeAsync(CUdeviceptr address, CUstream stream) {
    return result_of(ops->free(host, STREAM, address));
}

static struct span *find_pin(const void *memory) {
    struct span *pin = pins;
    while (pin->address != (uintptr_t)memory)
        pin++;
    return pin;
}

static CUresult MemHostRegister(void *memory, size_t size, unsigned flags) {
    if (card->pin_limit && card->pinned + (int64_t)size > card->pin_limit)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *find_pin(NULL) = (struct span){(uintptr_t)memory, size};
    card->pinned += (int64_t)size;
    return CUDA_SUCCESS;
}

static CUresult MemHostUnregister(void *memory) {
    stall();
    card->pinned -= (int64_t)find_pin(memory)->size;
    find_pin(memory)->address = 0;
    return CUDA_SUCCESS;
}

static CUresult MemHostGetDevicePointer(CUdeviceptr *address, void *memory, unsigned flags) {
    *address = (uintptr_t)memory;
    return CUDA_SUCCESS;
}

static CUresult MemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment,
                                  CUdeviceptr wish, unsigned long long flags) {
    *address = wish;
    return result_of(ops->arena_reserve(host, size, (uint64_t *)address));
}

static CUresult MemAddressFree(CUdeviceptr address, size_t size) {
    ops->arena_release(host, address, size);
    return CUDA_SUCCESS;
}

/* A handle is a descriptor. */
static CUresult MemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                          const CUmemAllocationProp *properties, unsigned long long flags) {
    int fd = -1;
    int raw = ops->slab_create(host, size, &fd);
    *handle = (CUmemGenericAllocationHandle)fd;
    return result_of(raw);
}

static CUresult MemRelease(CUmemGenericAllocationHandle handle) {
    close((int)handle);
    return CUDA_SUCCESS;
}

static CUresult MemExportToShareableHandle(void *fd, CUmemGenericAllocationHandle handle,
                                           CUmemAllocationHandleType type,
                                           unsigned long long flags) {
    *(int *)fd = fcntl((int)handle, F_DUPFD_CLOEXEC, 0);
    return CUDA_SUCCESS;
}

static CUresult MemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *fd,
                                             CUmemAllocationHandleType type) {
    *handle = (CUmemGenericAllocationHandle)fcntl((int)(uintptr_t)fd, F_DUPFD_CLOEXEC, 0);
    return CUDA_SUCCESS;
}

static CUresult MemMap(CUdeviceptr address, size_t size, size_t offset,
                       CUmemGenericAllocationHandle handle, unsigned long long flags) {
    return result_of(ops->slab_map(host, (int)handle, address, size));
}

static CUresult MemUnmap(CUdeviceptr address, size_t size) {
    ops->slab_unmap(host, address, size);
    return CUDA_SUCCESS;
}

static CUresult MemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *access,
                             size_t count) {
    struct span slab = {address, size};
    return result_of(
        ops->slab_protect(host, slab, slab, access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
}

/* ---- Finding them ---- */

/* For those whose effect no test sees. */
static CUresult succeed(void) {
    return CUDA_SUCCESS;
}

static void *either(void *one, void *other) {
    return one ? one : other ? other : (void *)succeed;
}

static const struct driver functions = {IS(Init),
                                        IS(DriverGetVersion),
                                        IS(GetErrorName),
                                        IS(DeviceGetCount),
                                        IS(DeviceGetName),
                                        IS(DeviceTotalMem),
                                        IS(DeviceGetAttribute),
                                        IS(DevicePrimaryCtxRetain),
                                        IS(StreamCreateWithPriority),
                                        IS(StreamQuery),
                                        IS(StreamSynchronize),
                                        IS(StreamWriteValue64),
                                        IS(LaunchHostFunc),
                                        IS(EventCreate),
                                        IS(EventRecord),
                                        IS(EventQuery),
                                        IS(EventSynchronize),
                                        IS(ModuleLoadDataEx),
                                        IS(ModuleUnload),
                                        IS(ModuleGetFunctionCount),
                                        IS(ModuleEnumerateFunctions),
                                        IS(ModuleGetFunction),
                                        IS(FuncGetName),
                                        IS(FuncLoad),
                                        IS(FuncGetAttribute),
                                        IS(FuncGetParamInfo),
                                        IS(MemcpyAsync),
                                        IS(MemsetD8Async),
                                        IS(MemAllocFromPoolAsync),
                                        IS(MemFreeAsync),
                                        IS(MemHostRegister),
                                        IS(MemHostUnregister),
                                        IS(MemHostGetDevicePointer),
                                        IS(MemAddressReserve),
                                        IS(MemAddressFree),
                                        IS(MemCreate),
                                        IS(MemRelease),
                                        IS(MemExportToShareableHandle),
                                        IS(MemImportFromShareableHandle),
                                        IS(MemMap),
                                        IS(MemUnmap),
                                        IS(MemSetAccess)};

CUresult cuGetProcAddress_v2(const char *symbol, void **pfn, int cudaVersion, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *symbolStatus) {
    int driver = 0;
    DriverGetVersion(&driver);
    *pfn = NULL;
#define FIND(name, since)                                         \
    if (strcmp(symbol, "cu" #name) == 0 && cudaVersion <= driver) \
        *pfn = either((void *)functions.name, (void *)launch_functions.name);
    DRIVER_FUNCTIONS(FIND)
    return *pfn ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
// NOLINTEND(readability-non-const-parameter)
