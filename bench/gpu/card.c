/* Opening a card through the bare driver, which is loaded at run time. */
#include "card.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "process.h"

#define SPELLED(name) #name

void card_must(const struct card *card, CUresult result, const char *call) {
    if (result == CUDA_SUCCESS)
        return;
    const char *name = NULL;
    card->cuGetErrorName(result, &name);
    bench_quit(BENCH_FAILED, "%s: %s (%d)", call, name ? name : "an unknown error", (int)result);
}

bool card_is_ready(const struct card *card, CUresult answer, const char *call) {
    if (answer != CUDA_ERROR_NOT_READY)
        card_must(card, answer, call);
    return answer == CUDA_SUCCESS;
}

static void *find(void *driver, const char *name) {
    void *call = dlsym(driver, name);
    if (!call)
        bench_quit(BENCH_FAILED, "the CUDA driver has no %s", name);
    return call;
}

CUmodule card_load(const struct card *card, const char *file) {
    size_t size = 0;
    void *image = read_beside_program(file, &size);
    CUmodule module = NULL;
    CARD_MUST(card, cuModuleLoadData(&module, image));
    free(image);
    return module;
}

static void load_kernels(struct card *card) {
    static const char *const names[KERNELS] = KERNEL_NAMES;
    CUmodule module = card_load(card, "kernels.fatbin");
    for (size_t i = 0; i < KERNELS; i++) {
        CARD_MUST(card, cuModuleGetFunction(&card->kernels[i], module, names[i]));
        CARD_MUST(card, cuFuncLoad(card->kernels[i]));
    }
}

void card_open(struct card *card) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver)
        bench_quit(BENCH_FAILED, "no CUDA driver: %s", dlerror());
#define FIND(call) card->call = (__typeof__(card->call))find(driver, SPELLED(call));
    CARD_CALLS(FIND)
#undef FIND
    CUcontext context = NULL;
    CARD_MUST(card, cuInit(0));
    CARD_MUST(card, cuDeviceGet(&card->device, 0));
    CARD_MUST(card, cuDevicePrimaryCtxRetain(&context, card->device));
    CARD_MUST(card, cuCtxSetCurrent(context));
    load_kernels(card);
    for (size_t i = 0; i < STREAMS; i++)
        CARD_MUST(card, cuStreamCreate(&card->streams[i], CU_STREAM_NON_BLOCKING));
}

void *card_map_pinned(const struct card *card, int fd, size_t size) {
    void *memory = map_shared(fd, size);
    CARD_MUST(card, cuMemHostRegister(memory, size, CU_MEMHOSTREGISTER_DEVICEMAP));
    return memory;
}
