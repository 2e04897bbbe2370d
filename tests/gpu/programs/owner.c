/* A program with a device, a standby and a hung kernel, for tests to signal. Its argument is `host`
 * or `cuda`, and a source to compile may follow. For each byte on stdin it runs a job and writes a
 * ust_device_info to stdout; at the end of stdin it exits with the device open. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <understudy/inbox.h>
#include <understudy/job.h>

#include "gpu/kernels/kernels.h"
#include "gpu/rig/files.h"

enum { NOBODY = 65534 };

static ust_device *device;
static volatile struct record *record;

static void on_interrupt(int number) {
    (void)number;
}

static bool hang(ust_backend backend) {
    struct image image = kernels_for(backend);
    struct part part = {.hold = ALWAYS};
    uint64_t null = 0;
    ust_stream stream;
    ust_module module;
    ust_kernel kernel;
    ust_buffer buffer;
    void *data = NULL;
    if (ust_stream_create(device, &stream) ||
        ust_module_load(device, image.bytes, image.size, UST_NOWHERE, &module) ||
        ust_kernel_find(device, module, "play", UST_NOWHERE, &kernel) ||
        ust_buffer_alloc(device, UST_MEMORY_HOST, sizeof *record, UST_NOWHERE, &buffer) ||
        ust_buffer_data(device, buffer, &data))
        return false;
    record = memset(data, 0, sizeof *record);
    return !ust_submit(
        device, stream,
        UST_JOB(UST_STEPS(UST_LAUNCH(.kernel = kernel, .grid = {.x = 1}, .block = {.x = 1},
                                     UST_ARGS(UST_INOUT(buffer), UST_VALUE(part), UST_VALUE(null),
                                              UST_VALUE(null))))),
        UST_NOWHERE);
}

static bool report(ust_inbox *inbox, ust_stream stream) {
    const ust_message *done = NULL;
    if (ust_submit(device, stream, UST_JOB(.step_count = 0), UST_TO(ust_inbox_actor(inbox), 0)) ||
        ust_inbox_receive(inbox, LONGEST_HOLD, &done) || done->status)
        return false;
    ust_device_info info = UST_INIT(ust_device_info);
    ust_duration deadline = ust_now() + LONGEST_HOLD;
    while (!ust_device_query(device, &info) && ust_now() < deadline) {
        if (info.standbys_ready && record->begun)
            return write(STDOUT_FILENO, &info, sizeof info) == sizeof info;
        nanosleep(&(struct timespec){.tv_nsec = UST_MS(1)}, NULL);
    }
    return false;
}

int main(int count, char **arguments) {
    ust_backend backend =
        count > 1 && strcmp(arguments[1], "cuda") == 0 ? UST_BACKEND_CUDA : UST_BACKEND_HOST;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESTART},
              NULL);
    ust_system *system = NULL;
    ust_inbox *inbox = NULL;
    ust_stream stream;
    if (ust_system_create(UST_SYSTEM(.threads = 1), &system) || ust_inbox_open(system, &inbox))
        _exit(1);
    ust_status status = ust_device_open(system, UST_DEVICE(.backend = backend), &device, NULL, 0);
    if (status) {
        ust_system_destroy(system); /* joins the failed device's thread */
        return (int)status;
    }
    bool works = !ust_stream_create(device, &stream) && hang(backend);
    if (works && getenv("OWNER_BECOMES_NOBODY"))
        works = !setuid(NOBODY);
    if (works && count > 2)
        works = !ust_module_compile(device, UST_SOURCE(.text = arguments[2]), UST_NOWHERE,
                                    &(ust_module){0});
    for (char byte; works && read(STDIN_FILENO, &byte, 1) == 1;)
        works = report(inbox, stream);
    _exit(!works);
}
