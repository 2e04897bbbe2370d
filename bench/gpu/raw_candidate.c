/* The raw subject of `evaluate`: a process for one candidate, on NVRTC and the bare driver.
 * `raw-candidate FOLDER SOURCE` compiles it, checks it, times it, and exits with its verdict. */
#include <cuda.h>
#include <dlfcn.h>
#include <err.h>
#include <math.h>
#include <nvrtc.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "evaluate.h"

/* cuda.h turns some names into versioned ones. */
#define SPELLED(name) #name
#define CALL(name, ...) ((__typeof__(name) *)find(SPELLED(name)))(__VA_ARGS__)
#define MUST(name, ...) must(CALL(name, __VA_ARGS__), #name)

enum { A, B, C, MATRICES };
enum { ELEMENTS = CARD_SIDE * CARD_SIDE, BYTES = ELEMENTS * sizeof(float) };

static void *find(const char *name) {
    static void *driver;
    driver = driver ? driver : dlopen("libcuda.so.1", RTLD_NOW);
    void *call = driver ? dlsym(driver, name) : NULL;
    if (!call)
        errx(EXIT_FAILURE, "no CUDA driver with %s", name);
    return call;
}

static void must(CUresult result, const char *call) {
    if (result)
        errx(EXIT_FAILURE, "%s gave error %d", call, (int)result);
}

static void *read_file(const char *name) {
    struct stat facts;
    FILE *file = fopen(name, "re");
    void *bytes =
        file && !fstat(fileno(file), &facts) ? calloc(1, (size_t)facts.st_size + 1) : NULL;
    if (!bytes || fread(bytes, (size_t)facts.st_size, 1, file) != 1)
        err(EXIT_FAILURE, "cannot read %s", name);
    fclose(file);
    return bytes;
}

/* Without NVRTC's cache, which would know each candidate from an earlier run. */
static char *compile(const char *name, CUdevice device) {
    int major = 0, minor = 0;
    char architecture[32];
    MUST(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    MUST(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
    snprintf(architecture, sizeof architecture, "-arch=sm_%d%d", major, minor);
    char *text = read_file(name), *cubin = NULL;
    nvrtcProgram program = NULL;
    size_t size = 0;
    nvrtcResult result = nvrtcCreateProgram(&program, text, name, 0, NULL, NULL);
    if (!result)
        result = nvrtcCompileProgram(program, CUDA_VERSION >= 12090 ? 2 : 1,
                                     (const char *[]){architecture, "-no-cache"});
    if (result == NVRTC_ERROR_COMPILATION)
        _exit(DOES_NOT_COMPILE);
    if (result || nvrtcGetCUBINSize(program, &size) || !(cubin = malloc(size)) ||
        nvrtcGetCUBIN(program, cubin))
        errx(EXIT_FAILURE, "NVRTC has failed: %s", nvrtcGetErrorString(result));
    free(text);
    return cubin;
}

static double milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* Returns its time in milliseconds. */
static float launch(CUfunction kernel, CUdeviceptr *matrices, CUevent start, CUevent end) {
    int side = CARD_SIDE;
    void *args[] = {&matrices[A], &matrices[B], &matrices[C], &side};
    MUST(cuMemsetD8, matrices[C], 0xff, BYTES);
    MUST(cuEventRecord, start, NULL);
    MUST(cuLaunchKernel, kernel, CARD_SIDE / TILE, CARD_SIDE / TILE, 1, TILE, TILE, 1, 0, NULL,
         args, NULL);
    CUresult result = CALL(cuEventRecord, end, NULL);
    double due = milliseconds() + CARD_DEADLINE_MS + GRACE_MS;
    while ((!result || result == CUDA_ERROR_NOT_READY) && (result = CALL(cuEventQuery, end)))
        if (result == CUDA_ERROR_NOT_READY && milliseconds() > due)
            _exit(TIMEOUT);
    if (result)
        _exit(FAULT);
    float time = 0;
    MUST(cuEventElapsedTime, &time, start, end);
    return time;
}

static bool is_right(CUdeviceptr product, const float *wanted) {
    static float got[ELEMENTS];
    MUST(cuMemcpyDtoH, got, product, BYTES);
    for (size_t i = 0; i < ELEMENTS; i++)
        if (!(fabsf(got[i] - wanted[i]) <= TOLERANCE * (1 + fabsf(wanted[i]))))
            return false;
    return true;
}

int main(int argc, char **argv) {
    if (argc != 3 || chdir(argv[1]))
        errx(EXIT_FAILURE, "usage: raw-candidate FOLDER SOURCE");
    CUdevice device = 0;
    MUST(cuInit, 0);
    MUST(cuDeviceGet, &device, 0);
    char *cubin = compile(argv[2], device);

    CUcontext context = NULL;
    CUmodule module = NULL;
    CUfunction kernel = NULL;
    CUevent start = NULL, end = NULL;
    MUST(cuDevicePrimaryCtxRetain, &context, device);
    MUST(cuCtxSetCurrent, context);
    MUST(cuModuleLoadData, &module, cubin);
    MUST(cuModuleGetFunction, &kernel, module, "gemm");
    MUST(cuEventCreate, &start, CU_EVENT_DEFAULT);
    MUST(cuEventCreate, &end, CU_EVENT_DEFAULT);

    static const char *const files[MATRICES] = MATRIX_FILES;
    CUdeviceptr matrices[MATRICES] = {0};
    float *data[MATRICES];
    for (size_t i = 0; i < MATRICES; i++) {
        data[i] = read_file(files[i]);
        MUST(cuMemAlloc, &matrices[i], BYTES);
        if (i != C)
            MUST(cuMemcpyHtoD, matrices[i], data[i], BYTES);
    }
    launch(kernel, matrices, start, end);
    if (!is_right(matrices[C], data[C]))
        _exit(WRONG);
    float least = INFINITY;
    for (int i = 0; i < TIMED_RUNS; i++)
        least = fminf(least, launch(kernel, matrices, start, end));
    _exit(least > 0 ? RIGHT : EXIT_FAILURE);
}
