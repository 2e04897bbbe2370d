/* CUDA C++ to machine code, with NVRTC. That is loaded here and nowhere else, and declared here, so
 * that neither building nor running needs it. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/compiler.h"
#include "gpu/backend/cuda_context.h"

enum {
    OLDEST_MAJOR = 12,
    NEWEST_MAJOR = 13 /* that is sought by name */,
    FIRST_WITH_CACHE = 1209,
    MOST_ARCHITECTURES = 128
};

/* Stands in for <cub/cub.cuh>, whose device-wide algorithms are host code that NVRTC refuses. */
static const char cub_for_kernels[] = "#pragma once\n"
                                      "#include <cub/block/block_adjacent_difference.cuh>\n"
                                      "#include <cub/block/block_discontinuity.cuh>\n"
                                      "#include <cub/block/block_exchange.cuh>\n"
                                      "#include <cub/block/block_histogram.cuh>\n"
                                      "#include <cub/block/block_load.cuh>\n"
                                      "#include <cub/block/block_merge_sort.cuh>\n"
                                      "#include <cub/block/block_radix_rank.cuh>\n"
                                      "#include <cub/block/block_radix_sort.cuh>\n"
                                      "#include <cub/block/block_reduce.cuh>\n"
                                      "#include <cub/block/block_scan.cuh>\n"
                                      "#include <cub/block/block_store.cuh>\n"
                                      "#include <cub/warp/warp_exchange.cuh>\n"
                                      "#include <cub/warp/warp_load.cuh>\n"
                                      "#include <cub/warp/warp_merge_sort.cuh>\n"
                                      "#include <cub/warp/warp_reduce.cuh>\n"
                                      "#include <cub/warp/warp_scan.cuh>\n"
                                      "#include <cub/warp/warp_store.cuh>\n"
                                      "#include <cub/thread/thread_load.cuh>\n"
                                      "#include <cub/thread/thread_operators.cuh>\n"
                                      "#include <cub/thread/thread_reduce.cuh>\n"
                                      "#include <cub/thread/thread_scan.cuh>\n"
                                      "#include <cub/thread/thread_store.cuh>\n"
                                      "#include <cub/iterator/arg_index_input_iterator.cuh>\n"
                                      "#include <cub/iterator/cache_modified_input_iterator.cuh>\n"
                                      "#include <cub/iterator/cache_modified_output_iterator.cuh>\n"
                                      "#include <cub/grid/grid_even_share.cuh>\n";

struct product {
    int (*size)(void *program, size_t *size);
    int (*get)(void *program, char *into);
};

struct nvrtc {
    int (*version)(int *major, int *minor);
    int (*architecture_count)(int *count);
    int (*architectures)(int *into);
    int (*create)(void **program, const char *source, const char *name, int header_count,
                  const char *const *headers, const char *const *header_names);
    int (*compile)(void *program, int option_count, const char *const *options);
    int (*add_name)(void *program, const char *expression);
    int (*lowered_name)(void *program, const char *expression, const char **symbol);
    struct product log, cubin, ptx;

    int major, minor;
    int architecture; /* the highest that it has and the card runs, or 0 */
    char folder[PATH_MAX];
};

/* Leaves `nvrtc` as it was if there is no such library. */
static bool load(struct nvrtc *nvrtc, const char *path, int card) {
    struct nvrtc its = {0};
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    Dl_info file;
    int count = 0;
    int listed[MOST_ARCHITECTURES];
#define FIND(field, name) (its.field = (__typeof__(its.field))dlsym(library, "nvrtc" name))
    if (!(library && FIND(version, "Version") && FIND(architecture_count, "GetNumSupportedArchs") &&
          FIND(architectures, "GetSupportedArchs") && FIND(create, "CreateProgram") &&
          FIND(compile, "CompileProgram") && FIND(add_name, "AddNameExpression") &&
          FIND(lowered_name, "GetLoweredName") && FIND(log.size, "GetProgramLogSize") &&
          FIND(log.get, "GetProgramLog") && FIND(cubin.size, "GetCUBINSize") &&
          FIND(cubin.get, "GetCUBIN") && FIND(ptx.size, "GetPTXSize") && FIND(ptx.get, "GetPTX")) ||
        its.version(&its.major, &its.minor) || its.architecture_count(&count) ||
        count > MOST_ARCHITECTURES || its.architectures(listed))
        return false;
#undef FIND
    for (int i = 0; i < count; i++)
        if (listed[i] <= card)
            its.architecture = MAX(its.architecture, listed[i]);
    if (dladdr(dlsym(library, "nvrtcVersion"), &file) && realpath(file.dli_fname, its.folder))
        *strrchr(its.folder, '/') = '\0';
    *nvrtc = its;
    return true;
}

/* Whether one of this name suits the card. */
static bool search(struct nvrtc *nvrtc, const char *name, int card) {
    const char *toolkits[] = {"", getenv("CUDA_HOME"), getenv("CUDA_PATH"), "/usr/local/cuda"};
    for (size_t i = 0; i < COUNT_OF(toolkits); i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s%s%s", toolkits[i] ? toolkits[i] : "", i ? "/lib64/" : "",
                 name);
        if (toolkits[i] && load(nvrtc, path, card) && nvrtc->architecture)
            return true;
    }
    return false;
}

/* A driver may refuse the work of a later major version, so those come last. If none suits the
 * card, the last is kept. */
static void choose(struct nvrtc *nvrtc, int card) {
    struct driver driver;
    int version = NEWEST_MAJOR * 1000;
    char name[DETAIL_SIZE];
    if (!driver_load(&driver, name, sizeof name))
        driver.DriverGetVersion(&version);
    int own = version / 1000;
    for (int step = 0; step <= MAX(own, NEWEST_MAJOR) - OLDEST_MAJOR; step++) {
        snprintf(name, sizeof name, "libnvrtc.so.%d",
                 own - step >= OLDEST_MAJOR ? own - step : OLDEST_MAJOR + step);
        if (search(nvrtc, name, card))
            return;
    }
    search(nvrtc, "libnvrtc.so", card);
}

/* NVRTC opens this by its bare name, which finds it only if it is on the library path or loaded. */
static void load_builtins(const struct nvrtc *nvrtc) {
    char path[PATH_MAX + 64];
    snprintf(path, sizeof path, "%s/libnvrtc-builtins.so.%d.%d", nvrtc->folder, nvrtc->major,
             nvrtc->minor);
    (void)dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

/* That of its own toolkit if it is there: as NVIDIA lays it out, or pip, or a distribution. */
static bool find_in_toolkit(const struct nvrtc *nvrtc, const char *file, char path[PATH_MAX]) {
    const char *places[][2] = {{nvrtc->folder, "/.."},
                               {nvrtc->folder, "/../../cuda_runtime"},
                               {nvrtc->folder, "/../../cuda_nvcc"},
                               {nvrtc->folder, "/../.."},
                               {nvrtc->folder, "/../../.."},
                               {getenv("CUDA_HOME"), ""},
                               {getenv("CUDA_PATH"), ""},
                               {"/usr/local/cuda", ""}};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (places[i][0] &&
            snprintf(path, PATH_MAX, "%s%s/%s", places[i][0], places[i][1], file) < PATH_MAX &&
            !access(path, R_OK))
            return true;
    return false;
}

/* Returns whether there was any. Text is written without its final zero. */
static bool write_out(void *program, struct product product, bool is_text, int fd) {
    size_t size = 0;
    char *bytes = product.size(program, &size) || size <= 1 ? NULL : malloc(size);
    bool written = bytes && !product.get(program, bytes) && write(fd, bytes, size - is_text) > 0;
    free(bytes);
    return written;
}

/* The kernels' names follow the text. NULL after the last. */
static const char *next_name(struct bytes source, const char *at) {
    at += strlen(at) + 1;
    return at < source.data + source.size ? at : NULL;
}

static bool append_names(const struct nvrtc *nvrtc, void *program, struct bytes source, int fd) {
    struct bytes names = {0};
    FILE *list = open_memstream(&names.data, &names.size);
    bool known = list;
    for (const char *name = source.data, *symbol; known && (name = next_name(source, name));)
        known = !nvrtc->lowered_name(program, name, &symbol) &&
                fprintf(list, "%s%c%s%c", name, 0, symbol, 0) > 0;
    known = list && !fclose(list) && known && appendix_add(fd, APPENDIX_NAMES, names);
    free(names.data);
    return known;
}

static void run(const struct nvrtc *nvrtc, const struct compilation *compilation, bool to_ptx,
                const char *const *options, int count) {
    struct bytes source = bytes_of_file(compilation->source_fd);
    int fd = compilation->image_fd;
    void *program = NULL;
    bool compiled = source.data && !nvrtc->create(&program, source.data, compilation->name, 1,
                                                  (const char *[]){cub_for_kernels},
                                                  (const char *[]){"cub/cub.cuh"});
    for (const char *name = source.data; compiled && (name = next_name(source, name));)
        compiled = !nvrtc->add_name(program, name);
    compiled = compiled && !nvrtc->compile(program, count, options);
    if (program)
        write_out(program, nvrtc->log, true, STDERR_FILENO);
    if (compiled &&
        ((!to_ptx && write_out(program, nvrtc->cubin, false, fd)) ||
         write_out(program, nvrtc->ptx, true, fd)) &&
        !append_names(nvrtc, program, source, fd)) {
        fputs("cannot keep the names of the kernels\n", stderr);
        (void)!ftruncate(fd, 0);
    }
    free(source.data);
}

static bool has_option(const struct compilation *compilation, const char *brief, const char *full) {
    for (size_t i = 0; i < compilation->option_count; i++)
        if (strncmp(compilation->options[i], brief, strlen(brief)) == 0 ||
            strncmp(compilation->options[i], full, strlen(full)) == 0)
            return true;
    return false;
}

/* For the card, or as PTX if this NVRTC does not know it. The process frees what this leaves. */
static struct nvrtc compile(const struct compilation *compilation, bool to_ptx) {
    struct nvrtc nvrtc = {0};
    int card = (int)strtol(compilation->capability, NULL, 10);
    choose(&nvrtc, card);
    if (!nvrtc.compile) {
        fputs("NVRTC is not installed: there is no libnvrtc.so on the library path, or in lib64 of "
              "$CUDA_HOME, $CUDA_PATH or /usr/local/cuda\n",
              stderr);
        return nvrtc;
    }
    if (!nvrtc.architecture) {
        fprintf(stderr, "the card, of compute capability %d.%d, is too old for NVRTC %d.%d\n",
                card / 10, card % 10, nvrtc.major, nvrtc.minor);
        return nvrtc;
    }
    load_builtins(&nvrtc);

    char headers[PATH_MAX];
    char own[3][PATH_MAX + 16];
    const char *options[UST_MAX_SOURCE_OPTIONS + COUNT_OF(own) + 2];
    int count = (int)compilation->option_count;
    memcpy(options, compilation->options, compilation->option_count * sizeof(char *));
    if (!has_option(compilation, "-arch", "--gpu-architecture")) {
        snprintf(own[0], sizeof own[0], "-arch=%s_%d",
                 nvrtc.architecture == card && !to_ptx ? "sm" : "compute", nvrtc.architecture);
        options[count++] = own[0];
    }
    if (find_in_toolkit(&nvrtc, "include/cuda_fp16.h", headers)) {
        *strrchr(headers, '/') = '\0';
        snprintf(own[1], sizeof own[1], "-I%s", headers);
        snprintf(own[2], sizeof own[2], "-I%s/cccl", headers);
        options[count++] = own[1];
        options[count++] = own[2];
    }
    if (to_ptx && !has_option(compilation, "-lineinfo", "--generate-line-info") &&
        !has_option(compilation, "-G", "--device-debug"))
        options[count++] = "-lineinfo";
    /* Its cache starts the driver, which takes longer than most sources do. */
    if (nvrtc.major * 100 + nvrtc.minor >= FIRST_WITH_CACHE &&
        !has_option(compilation, "-no-cache", "--no-cache"))
        options[count++] = "-no-cache";
    run(&nvrtc, compilation, to_ptx, options, count);
    return nvrtc;
}

void cuda_compile(const struct compilation *compilation) {
    compile(compilation, false);
}

char *cuda_compile_ptx(const struct compilation *compilation) {
    struct nvrtc nvrtc = compile(compilation, true);
    char path[PATH_MAX];
    return nvrtc.compile && find_in_toolkit(&nvrtc, "bin/ptxas", path) ? strdup(path) : NULL;
}
