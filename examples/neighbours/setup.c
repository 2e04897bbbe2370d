/* Putting the kernels and the index on the pool. The main thread does it, so its completions go to
 * an inbox. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/console.h"
#include "common/file.h"
#include "neighbours.h"

#define STAGING_SIZE ((size_t)32 << 20)
#define STANDBY_PATIENCE UST_SECONDS(10)

struct setup {
    struct service *service;
    ust_device_pool *pool;
    ust_inbox *inbox;
    ust_address here;
};

/* Waits for the request whose call returned `accepted`. */
static void await(const struct setup *setup, ust_status accepted) {
    const ust_message *message = NULL;
    if (!accepted)
        must(ust_inbox_receive(setup->inbox, UST_FOREVER, &message));
    ust_status status = message ? message->status : accepted;
    if (status == UST_E_DEVICE_MEMORY)
        quit(EXIT_BAD_INPUT, "the index is too large for the device's free memory");
    if (status)
        quit(EXIT_FAILURE, "%s",
             message ? ((const ust_completion *)message->data)->detail : ust_explain(status));
}

static ust_kernel find(const struct setup *setup, ust_module module, const char *name) {
    ust_kernel kernel;
    await(setup, ust_device_pool_kernel_find(setup->pool, module, name, setup->here, &kernel));
    return kernel;
}

static void load_scoring(const struct setup *setup, const char *file) {
    struct bytes image = file_map_installed(file);
    ust_module module;
    await(setup,
          ust_device_pool_module_load(setup->pool, image.data, image.size, setup->here, &module));
    file_unmap(image);
    setup->service->score = find(setup, module, "score");
}

static void compile_top_k(const struct setup *setup, const char *file) {
    struct bytes source = file_map_installed(file);
    char *text = memcpy(reallocate(NULL, source.size + 1), source.data, source.size);
    text[source.size] = '\0';
    char define_k[32];
    snprintf(define_k, sizeof define_k, "-DK=%u", setup->service->k);
    ust_module module;
    await(setup,
          ust_device_pool_module_compile(
              setup->pool,
              UST_SOURCE(.text = text, .name = file, .options = (const char *[]){define_k, NULL}),
              setup->here, &module));
    free(text);
    file_unmap(source);
    setup->service->select = find(setup, module, "select_nearest");
    setup->service->merge = find(setup, module, "merge_nearest");
}

static struct tray make_tray(const struct setup *setup, size_t size) {
    struct tray tray;
    await(setup, ust_device_pool_buffer_alloc(setup->pool, UST_MEMORY_HOST, size, setup->here,
                                              &tray.buffer));
    must(ust_device_pool_buffer_data(setup->pool, tray.buffer, &tray.data));
    return tray;
}

static ust_buffer make_sealed(const struct setup *setup, size_t size) {
    ust_buffer sealed;
    await(setup,
          ust_device_pool_buffer_alloc(setup->pool, UST_MEMORY_SEALED, size, setup->here, &sealed));
    return sealed;
}

/* Pinned memory is scarce, so the index goes through it a piece at a time: vectors, then norms. */
static void seal_index(const struct setup *setup, const struct vectors *index) {
    struct service *service = setup->service;
    size_t row_bytes = index->dimension * sizeof(float);
    size_t piece = MIN(index->count, STAGING_SIZE / (row_bytes + sizeof(float)));
    service->vectors = make_sealed(setup, index->count * row_bytes);
    service->norms = make_sealed(setup, index->count * sizeof(float));
    struct tray staging = make_tray(setup, piece * (row_bytes + sizeof(float)));
    float *vectors = staging.data, *norms = vectors + piece * index->dimension;
    for (size_t first = 0; first < index->count; first += piece) {
        size_t rows = MIN(piece, index->count - first);
        for (size_t i = 0; i < rows; i++)
            norms[i] = (float)frame_place(service->frame, vector_at(index, first + i),
                                          vectors + i * index->dimension);
        const ust_step copies[] = {
            UST_COPY(.to = service->vectors, .to_offset = first * row_bytes, .from = staging.buffer,
                     .size = rows * row_bytes),
            UST_COPY(.to = service->norms, .to_offset = first * sizeof(float),
                     .from = staging.buffer, .from_offset = piece * row_bytes,
                     .size = rows * sizeof(float))};
        await(setup, ust_device_pool_submit(
                         setup->pool, UST_JOB(.steps = copies, .step_count = 2, .idempotent = true),
                         setup->here));
    }
    must(ust_device_pool_buffer_free(setup->pool, staging.buffer));
}

ust_device_info member_info(const struct service *service, uint32_t member) {
    ust_device_info info = {.struct_size = sizeof info};
    must(ust_device_query(ust_device_pool_member(service->pool, member), &info));
    return info;
}

/* Without a standby a fault costs a cold start. This run is over too soon to leave that to luck. */
static void await_standbys(const struct service *service) {
    ust_duration end = ust_now() + STANDBY_PATIENCE;
    for (uint32_t i = 0; i < ust_device_pool_size(service->pool); i++)
        while (!member_info(service, i).standbys_ready && ust_now() < end)
            usleep(1000);
}

static ust_device_pool *open_pool(ust_system *system, const struct options *options) {
    ust_device_pool *pool;
    char why[512];
    ust_status status = ust_device_pool_open(
        system, options->devices,
        UST_DEVICE_POOL(.ordinals = options->has_ordinals ? options->ordinals : NULL,
                        .device = UST_DEVICE(.backend = options->backend)),
        &pool, why, sizeof why);
    if (status)
        quit(status == UST_E_NO_DEVICE ? EXIT_BAD_INPUT : EXIT_FAILURE, "%s", why);
    return pool;
}

void setup_service(struct service *service, ust_system *system, const struct options *options,
                   const struct vectors *index, const struct frame *frame) {
    *service = (struct service){.pool = open_pool(system, options),
                                .frame = frame,
                                .count = index->count,
                                .dimension = index->dimension,
                                .k = options->k,
                                .slots = options->devices * SLOTS_PER_DEVICE};
    struct setup setup = {.service = service, .pool = service->pool};
    must(ust_inbox_open(system, &setup.inbox));
    setup.here = UST_TO(ust_inbox_actor(setup.inbox), 0);
    ust_device_info first = member_info(service, 0);
    say("the pool is open: %u x %s", options->devices, first.name);

    bool on_gpu = first.backend == UST_BACKEND_CUDA;
    load_scoring(&setup, on_gpu ? "score_cublas.so" : "score_host.so");
    compile_top_k(&setup, on_gpu ? "top_k.cu" : "top_k_host.i");
    say("the top-k kernels are compiled for k = %u", options->k);
    seal_index(&setup, index);
    say("the index is in sealed memory: %u vectors of %u", index->count, index->dimension);
    for (uint32_t i = 0; i < service->slots; i++) {
        service->questions[i] = make_tray(&setup, question_bytes(service));
        service->answers[i] = make_tray(&setup, answer_bytes(service));
    }
    /* cuBLAS picks a kernel by shape, and a fault is followed by batches of one. */
    await(&setup, service_warm_up(service, BATCH, setup.here));
    await(&setup, service_warm_up(service, 1, setup.here));
    await_standbys(service);
    say("the workers are warm");
    ust_inbox_close(setup.inbox);
}
