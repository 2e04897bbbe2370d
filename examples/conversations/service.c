/* Setting the service up. Nothing waits: if a step fails, the first turn fails with the reason. */
#include "service.h"

#include <getopt.h>
#include <stdlib.h>

#include "common/arguments.h"
#include "common/console.h"
#include "common/file.h"

static _Noreturn void help(void) {
    printf("usage: conversations [--device D] [--guard G]\n\n"
           "Serves conversations whose caches are on the device. One client sends a token that\n"
           "makes the kernel read out of bounds. The CPU checks every reply.\n\n"
           "  --device D  auto (default), host or cuda\n"
           "  --guard G   on (default) or off\n\n"
           "Exit status: 0 if every check passed, 1 if one failed, 2 for bad usage.\n");
    console_close();
    exit(EXIT_SUCCESS);
}

static ust_device_options parse(int argc, char **argv) {
    enum { DEVICE = 256, GUARD, HELP };
    static const struct option known[] = {{"device", required_argument, NULL, DEVICE},
                                          {"guard", required_argument, NULL, GUARD},
                                          {"help", no_argument, NULL, HELP},
                                          {0}};
    ust_device_options options =
        UST_INIT(ust_device_options, .guard = UST_GUARD_ALWAYS, .guard_required = true);
    for (int flag; (flag = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (flag == DEVICE)
            options.backend = parse_backend(optarg);
        else if (flag == GUARD)
            options.guard = parse_guard(optarg);
        else if (flag == 'h' || flag == HELP)
            help();
        else
            refuse_option(flag, argv);
    }
    if (optind < argc)
        quit(EXIT_BAD_INPUT, "unexpected argument '%s'; see --help", argv[optind]);
    return options;
}

uint32_t embedding(uint32_t token, uint32_t place) {
    return (token * WIDTH + place + 1) * 0x9e3779b1U;
}

static void upload_embeddings(struct service *service) {
    const size_t size = VOCABULARY * sizeof(vector);
    ust_buffer staging;
    void *data;
    must(ust_buffer_alloc(service->device, UST_MEMORY_HOST, size, UST_NOWHERE, &staging));
    must(ust_buffer_data(service->device, staging, &data));
    for (uint32_t i = 0; i < VOCABULARY * WIDTH; i++)
        ((vector *)data)[i / WIDTH].at[i % WIDTH] = embedding(i / WIDTH, i % WIDTH);
    must(ust_buffer_alloc(service->device, UST_MEMORY_SEALED, size, UST_NOWHERE,
                          &service->embeddings));
    must(ust_submit(
        service->device, service->stream,
        UST_JOB(UST_STEPS(UST_COPY(.to = service->embeddings, .from = staging, .size = size))),
        UST_NOWHERE));
    must(ust_buffer_free(service->device, staging));
}

struct service service_open(int argc, char **argv) {
    ust_device_options options = parse(argc, argv);
    struct service service;
    char why[512];
    must(ust_system_create(UST_SYSTEM(.log_level = UST_LOG_OFF), &service.system));
    must(ust_inbox_open(service.system, &service.inbox));
    ust_status status = ust_device_open(service.system, &options, &service.device, why, sizeof why);
    if (status)
        quit(status == UST_E_NO_DEVICE ? EXIT_BAD_INPUT : EXIT_FAILURE, "%s", why);
    ust_device_info info = {.struct_size = sizeof info};
    must(ust_device_query(service.device, &info));
    say("the device is open, with guards %s: %s", options.guard == UST_GUARD_OFF ? "off" : "on",
        info.name);

    ust_module module;
    struct bytes image = file_map_installed(kernels_file(info.backend, options.guard));
    must(ust_module_load(service.device, image.data, image.size, UST_NOWHERE, &module));
    file_unmap(image);
    must(ust_kernel_find(service.device, module, "reply", UST_NOWHERE, &service.reply));
    must(ust_stream_create(service.device, &service.stream));
    upload_embeddings(&service);
    return service;
}
