/* Putting the kernels and the text on the device. The main thread does it, so its completions go to
 * an inbox. A request that is given up because workers keep dying is simply made again. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/console.h"
#include "search.h"

enum { STAGING_SIZE = 16 << 20 };
#define STANDBY_PATIENCE UST_SECONDS(3)

static ust_address address_of(const ust_inbox *inbox) {
    return UST_TO(ust_inbox_actor(inbox), 0);
}

/* Waits for the request whose call returned `accepted`, and returns how it ended. */
static ust_status await(ust_inbox *inbox, ust_status accepted) {
    if (accepted)
        return accepted;
    const ust_message *message;
    must(ust_inbox_receive(inbox, UST_FOREVER, &message));
    const ust_completion *done = message->data;
    if (done->status && done->status != UST_E_WORKER_LOST && done->status != UST_E_DEVICE_MEMORY)
        quit(EXIT_FAILURE, "%s", done->detail);
    return done->status;
}

static ust_status allocate(ust_device *device, ust_inbox *inbox, ust_memory memory, size_t size,
                           ust_buffer *buffer) {
    ust_status status;
    while ((status = await(inbox, ust_buffer_alloc(device, memory, size, address_of(inbox),
                                                   buffer))) == UST_E_WORKER_LOST)
        must(ust_buffer_free(device, *buffer));
    return status;
}

static ust_status find(ust_device *device, ust_inbox *inbox, ust_module module, const char *name,
                       ust_kernel *kernel) {
    return await(inbox, ust_kernel_find(device, module, name, address_of(inbox), kernel));
}

static void load_kernels(struct setup *setup, ust_inbox *inbox, const char *file,
                         enum fault fault) {
    ust_device *device = setup->device;
    struct bytes image = file_map_installed(file);
    for (;;) {
        ust_module module;
        ust_status status = await(
            inbox, ust_module_load(device, image.data, image.size, address_of(inbox), &module));
        if (!status)
            status = find(device, inbox, module, "count", &setup->count);
        if (!status && fault != FAULT_KILL && fault != FAULT_NONE)
            status = find(device, inbox, module, fault_names[fault], &setup->fault);
        if (status != UST_E_WORKER_LOST) {
            must(status);
            break;
        }
        must(ust_module_free(device, module));
    }
    file_unmap(image);
}

static ust_status copy_piece(const struct setup *setup, ust_inbox *inbox, ust_buffer staging,
                             size_t offset, size_t size) {
    return await(inbox,
                 ust_submit(setup->device, setup->streams[0],
                            UST_JOB(UST_STEPS(UST_COPY(.to = setup->text, .to_offset = offset,
                                                       .from = staging, .size = size)),
                                    .idempotent = true),
                            address_of(inbox)));
}

/* Pinned memory is scarce, so the text goes through it a piece at a time. */
static void upload(struct setup *setup, ust_inbox *inbox, struct bytes text) {
    ust_buffer staging;
    void *piece;
    size_t room = text.size < STAGING_SIZE ? text.size : STAGING_SIZE;
    must(allocate(setup->device, inbox, UST_MEMORY_HOST, room, &staging));
    must(ust_buffer_data(setup->device, staging, &piece));
    for (size_t offset = 0; offset < text.size; offset += room) {
        size_t size = text.size - offset < room ? text.size - offset : room;
        memcpy(piece, text.data + offset, size);
        ust_status status;
        while ((status = copy_piece(setup, inbox, staging, offset, size)) == UST_E_WORKER_LOST)
            must(ust_buffer_restore(setup->device, setup->text)); /* only this piece is in doubt */
        must(status);
    }
    must(ust_buffer_free(setup->device, staging));
    setup->uploads++;
}

/* Without a standby a fault costs a cold start. This run is over too soon to leave that to luck. */
static void await_standby(ust_device *device) {
    ust_device_info info = {.struct_size = sizeof info};
    for (ust_duration end = ust_now() + STANDBY_PATIENCE; ust_now() < end; usleep(1000)) {
        must(ust_device_query(device, &info));
        if (info.standbys_ready) {
            say("generation %" PRIu64 " is serving, and a standby is ready", info.generation);
            return;
        }
    }
    say("generation %" PRIu64 " is serving, with no standby yet", info.generation);
}

static ust_device *open_device(ust_system *system, const struct options *options) {
    ust_device *device;
    char why[512];
    ust_status status =
        ust_device_open(system,
                        UST_DEVICE(.backend = options->backend, .max_restarts = UST_UNLIMITED,
                                   .guard = options->guard, .guard_required = true),
                        &device, why, sizeof why);
    if (status)
        quit(status == UST_E_NO_DEVICE ? EXIT_BAD_INPUT : EXIT_FAILURE, "%s", why);
    return device;
}

void setup_device(struct setup *setup, ust_system *system, const struct options *options,
                  struct bytes text, size_t longest_pattern) {
    ust_device *device = open_device(system, options);
    ust_device_info info = {.struct_size = sizeof info};
    ust_inbox *inbox;
    must(ust_device_query(device, &info));
    must(ust_inbox_open(system, &inbox));
    *setup = (struct setup){
        .device = device, .text_size = text.size, .guarded = options->guard == UST_GUARD_ALWAYS};

    ust_status status = allocate(device, inbox, UST_MEMORY_SEALED, text.size, &setup->text);
    if (status == UST_E_DEVICE_MEMORY)
        quit(EXIT_BAD_INPUT,
             "the file is too large for the device: %zu bytes do not fit in what is free of "
             "%" PRIu64,
             text.size, info.memory);
    must(status);
    bool on_gpu = info.backend == UST_BACKEND_CUDA;
    if (!on_gpu && options->backend == UST_BACKEND_AUTO)
        say("there is no usable GPU, so the kernels run on the host backend");
    say("the device is open: %s", info.name);

    for (size_t i = 0; i < STREAMS; i++)
        must(ust_stream_create(device, &setup->streams[i]));
    must(ust_stream_create(device, &setup->fault_stream));
    load_kernels(setup, inbox, kernels_file(info.backend, options->guard), options->fault);
    if (setup->guarded)
        say("the kernels are guarded");
    for (size_t i = 0; i < CLIENTS; i++)
        must(allocate(device, inbox, UST_MEMORY_HOST, sizeof(struct tray) + longest_pattern,
                      &setup->trays[i]));
    must(allocate(device, inbox, UST_MEMORY_DEVICE, 1, &setup->doomed));
    upload(setup, inbox, text);
    say("the text is in sealed memory: %zu bytes", text.size);

    await_standby(device);
    ust_inbox_close(inbox);
}
