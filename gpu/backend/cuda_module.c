/* The `cuda` backend's modules and kernels. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/compiler.h"
#include "gpu/backend/cuda_context.h"
#include "gpu/backend/image.h"
#include "gpu/backend/variables.h"

/* Loading one later would stall every stream again. One that fails does so again when sought. */
static void load_functions(const struct driver *cu, CUmodule module) {
    unsigned count = 0;
    CUfunction *functions = cu->ModuleGetFunctionCount(&count, module) || !count
                                ? NULL
                                : (CUfunction *)calloc(count, sizeof(CUfunction));
    if (functions && !cu->ModuleEnumerateFunctions(functions, count, module))
        for (unsigned i = 0; i < count; i++)
            cu->FuncLoad(functions[i]);
    free((void *)functions);
}

/* PTX and cubins name the toolkit that made them. `image` ends with a zero. */
static void blame_versions(const struct driver *cu, const char *image, size_t size, char *detail) {
    static const char mark[] = "Cuda compilation tools, release ";
    const char *found = memmem(image, size, mark, strlen(mark));
    char *dot = NULL;
    long major = found ? strtol(found + strlen(mark), &dot, 10) : 0;
    long minor = dot && *dot == '.' ? strtol(dot + 1, NULL, 10) : 0;
    int driver = 0;
    if (cu->DriverGetVersion(&driver) || major < driver / 1000 ||
        (major == driver / 1000 && minor <= driver % 1000 / 10))
        return;
    char log[DETAIL_SIZE - 128];
    snprintf(log, sizeof log, "%s", detail);
    snprintf(detail, DETAIL_SIZE,
             "it was compiled by CUDA %ld.%ld, and the driver is for CUDA %d.%d\n%s", major, minor,
             driver / 1000, driver % 1000 / 10, log);
}

/* The grid of a kernel with __block_size__ counts clusters, and no attribute tells such a kernel.
 * These are its marks in PTX and in a cubin. A false yes only leaves grids for the driver to check.
 */
static bool may_count_clusters(int fd, const char *image, size_t size) {
    return memmem(image, size, ".blocksareclusters", strlen(".blocksareclusters")) ||
           memmem(image, size, (const char[]){1, 0x5b, 0, 0}, 4) ||
           variables_of(fd, size) == VARIABLES_UNKNOWN; /* it is compressed */
}

int cuda_image_load(const struct driver *cu, const char *image, size_t size, CUmodule *loaded,
                    char *detail) {
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {detail, as_pointer(DETAIL_SIZE)};
    CUresult result = CUDA_ERROR_INVALID_IMAGE;
    if (image_is_cut_short(image, size))
        snprintf(detail, DETAIL_SIZE, "the image is cut short");
    else
        result = cu->ModuleLoadDataEx(loaded, image, COUNT_OF(options), options, values);
    if (cuda_status_of((int)result) == UST_E_BAD_MODULE)
        blame_versions(cu, image, size, detail);
    if (!result)
        load_functions(cu, *loaded);
    return (int)result;
}

int cuda_module_load(struct backend *backend, int fd, size_t size, void **made, char *detail) {
    struct cuda_module *module = calloc(1, sizeof *module);
    void *image = module ? mmap(NULL, size + 1, PROT_READ, MAP_SHARED, fd, 0) : MAP_FAILED;
    if (image == MAP_FAILED) {
        free(module);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    int result = cuda_names_keep(module, (struct bytes){image, size})
                     ? cuda_image_load(&backend->cu, image, size, &module->loaded, detail)
                     : CUDA_ERROR_OUT_OF_MEMORY;
    if (result) {
        cuda_names_free(module->names);
        free(module);
    } else {
        module->may_count_clusters = may_count_clusters(fd, image, size);
        *made = module;
    }
    munmap(image, size + 1);
    return result;
}

void cuda_module_unload(struct backend *backend, void *module) {
    backend->cu.ModuleUnload(((struct cuda_module *)module)->loaded);
    cuda_guard_free(((struct cuda_module *)module)->guarded);
    cuda_names_free(((struct cuda_module *)module)->names);
    free(module);
}

static uint32_t function_attribute(const struct backend *backend, CUfunction function,
                                   CUfunction_attribute which) {
    int value = 0;
    backend->cu.FuncGetAttribute(&value, which, function);
    return (uint32_t)value;
}

int cuda_kernel_find(struct backend *backend, void *in, const char *name,
                     struct backend_kernel *kernel) {
    const struct driver *cu = &backend->cu;
    const struct cuda_module *module = in;
    CUfunction function = NULL;
    CUresult result = cuda_names_find(cu, module, &name, &function, &kernel->refusal);
    if (result || (result = cu->FuncLoad(function)))
        return (int)result;
#define ITS(which) function_attribute(backend, function, CU_FUNC_ATTRIBUTE_##which)
    *kernel = (struct backend_kernel){.function = function,
                                      .facts = {.registers = ITS(NUM_REGS),
                                                .local_bytes = ITS(LOCAL_SIZE_BYTES),
                                                .shared_bytes = ITS(SHARED_SIZE_BYTES),
                                                .max_threads = ITS(MAX_THREADS_PER_BLOCK)},
                                      .cluster = {ITS(REQUIRED_CLUSTER_WIDTH),
                                                  ITS(REQUIRED_CLUSTER_HEIGHT),
                                                  ITS(REQUIRED_CLUSTER_DEPTH)}};
    kernel->has_clusters = kernel->cluster.x || ITS(CLUSTER_SIZE_MUST_BE_SET);
#undef ITS
    kernel->needs_cluster = kernel->has_clusters && !kernel->cluster.x;
    kernel->facts.max_shared =
        cuda_attribute(backend, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) -
        kernel->facts.shared_bytes;
    int best = 0;
    cu->OccupancyMaxPotentialBlockSize(&(int){0}, &best, function, NULL, 0, 0);
    kernel->facts.best_threads = (uint32_t)best;
    if (backend->from_hopper_on) /* without it, a launch with a large cluster says so */
        cu->FuncSetAttribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
    if (module->may_count_clusters)
        kernel->cluster = (ust_dim3){0};
    size_t offset = 0;
    size_t size = 0;
    for (; cu->FuncGetParamInfo(function, kernel->param_count, &offset, &size) == CUDA_SUCCESS;
         kernel->param_count++)
        if (kernel->param_count < UST_MAX_ARGS)
            kernel->param_sizes[kernel->param_count] = (uint32_t)size;
    if (module->guarded)
        cuda_guard_kernel(module->guarded, name, kernel);
    return (int)cu->FuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                     (int)kernel->facts.max_shared);
}

enum { SYMBOL_SIZE = 3 * UST_MAX_KERNEL_NAME };

/* The symbol of a variable that is in a namespace. */
static const char *mangle(const char *name, char symbol[SYMBOL_SIZE]) {
    int length = snprintf(symbol, SYMBOL_SIZE, "_ZN");
    for (size_t part; (part = strcspn(name, ":")); name += part + strspn(name + part, ":"))
        length += snprintf(symbol + length, SYMBOL_SIZE - (size_t)length, "%zu%.*s", part,
                           (int)part, name);
    snprintf(symbol + length, SYMBOL_SIZE - (size_t)length, "E");
    return symbol;
}

int cuda_variable_find(struct backend *backend, void *in, const char *name, struct span *span) {
    char symbol[SYMBOL_SIZE];
    CUdeviceptr address = 0;
    size_t size = 0;
    name = strstr(name, "::") ? mangle(name, symbol) : name;
    CUresult result = backend->cu.ModuleGetGlobal(&address, &size,
                                                  ((const struct cuda_module *)in)->loaded, name);
    *span = (struct span){address, size};
    return (int)result;
}
