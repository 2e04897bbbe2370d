/* usage: scene OPERATION DEVICE ACTOR...
 * Runs two batchers, and actors and two devices of these names, with the operation from
 * ./module.so. Each actor and the first device fail. The four formats go to files in this folder,
 * and the log to stderr. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <understudy/understudy.h>

enum { OPERATION = 1, DEVICE, FIRST_ACTOR };
enum { STREAMS = 3, ROUNDS = 3, JOBS = 12, FAULTS = ROUNDS - 1 };
#define PATIENCE UST_SECONDS(30)

static ust_system *sys;
static ust_inbox *inbox;

static void must(ust_status status) {
    if (status) {
        fprintf(stderr, "scene: %s\n", ust_explain(status));
        _Exit(1);
    }
}

static FILE *open_file(const char *name, const char *mode) {
    FILE *file = fopen(name, mode);
    must(file ? UST_OK : UST_E_OS);
    return file;
}

static ust_status receive(ust_system *system, void *state, const ust_message *message) {
    return message->type ? UST_E_USER + 1 : ust_reply(system, message->request, UST_OK, NULL, 0);
}

static void fail_once(ust_actor supervisor, const char *name) {
    ust_actor actor;
    must(ust_spawn(sys, UST_ACTOR(.receive = receive, .name = name, .supervisor = supervisor),
                   &actor));
    must(ust_send(sys, actor, 1, NULL, 0));
    must(ust_ask_wait(sys, actor, 0, NULL, 0, PATIENCE, NULL, NULL));
}

static ust_kernel load(ust_device *device, const char *name) {
    static char image[1 << 20];
    ust_module module;
    ust_kernel operation;
    FILE *file = open_file("module.so", "re");
    must(ust_module_load(device, image, fread(image, 1, sizeof image, file), UST_NOWHERE, &module));
    fclose(file);
    must(ust_kernel_find(device, module, name, UST_NOWHERE, &operation));
    return operation;
}

/* In all but the last round, a job in the middle crashes. */
static void work(ust_device *device, ust_kernel operation) {
    ust_stream streams[STREAMS];
    for (size_t i = 0; i < STREAMS; i++)
        must(ust_stream_create(device, &streams[i]));
    for (int round = 0; round < ROUNDS; round++) {
        for (int job = 0; job < JOBS; job++) {
            int crashes = round < FAULTS && job == JOBS / 2;
            must(ust_submit(
                device, streams[job % STREAMS],
                UST_JOB(UST_STEPS(UST_ZERO(.to = UST_SCRATCH, .size = 8),
                                  UST_CALL(.kernel = operation, UST_ARGS(UST_VALUE(crashes))),
                                  UST_COPY(.to = UST_SCRATCH, .to_offset = 8, .from = UST_SCRATCH,
                                           .size = 8)),
                        .scratch_size = 16, .idempotent = true),
                UST_TO(ust_inbox_actor(inbox), (uint64_t)crashes)));
        }
        for (int job = 0; job < JOBS; job++) {
            const ust_message *message;
            must(ust_inbox_receive(inbox, PATIENCE, &message));
            must(message->tag ? UST_OK : message->status);
        }
    }
}

static ust_status refuse_batch(void *context, const ust_batch *batch) {
    return UST_E_FAILED;
}

static ust_status answer(void *context, const ust_batch *batch, uint32_t index, const void **data,
                         size_t *size) {
    return UST_OK;
}

static void save(void) {
    static const char *const names[] = {[UST_FORMAT_TREE] = "tree",
                                        [UST_FORMAT_JSON] = "json",
                                        [UST_FORMAT_PROMETHEUS] = "metrics"};
    ust_snapshot *snapshot;
    must(ust_snapshot_take(sys, &snapshot));
    for (ust_format format = 0; format <= UST_FORMAT_PROMETHEUS; format++) {
        const char *text;
        must(ust_snapshot_format(snapshot, format, &text, NULL));
        FILE *file = open_file(names[format], "we");
        fputs(text, file);
        fclose(file);
    }
    ust_snapshot_free(snapshot);
    FILE *file = open_file("trace", "we");
    must(ust_trace_stop(sys, fileno(file)));
    fclose(file);
}

int main(int count, char **arguments) {
    ust_actor supervisor;
    ust_device *devices[2];
    ust_buffer_pool pool;
    must(count < FIRST_ACTOR ? UST_E_INVALID : UST_OK);
    must(ust_system_create(UST_SYSTEM(.threads = 2, .count_mail = true, .log_level = UST_LOG_INFO),
                           &sys));
    must(ust_inbox_open(sys, &inbox));
    must(ust_trace_start(sys, NULL));
    must(ust_supervisor_spawn(sys, UST_SUPERVISOR(.max_restarts = UST_UNLIMITED), &supervisor));
    for (int i = FIRST_ACTOR; i < count; i++)
        fail_once(supervisor, arguments[i]);
    must(ust_device_open(sys, UST_DEVICE(.name = arguments[DEVICE]), &devices[0], NULL, 0));
    must(ust_device_open(sys, UST_DEVICE(.backend = UST_BACKEND_HOST, .standbys = UST_NONE),
                         &devices[1], NULL, 0));
    for (uint32_t i = 0; i < 3; i++)
        must(ust_buffer_pool_create(devices[i % 2], UST_BUFFER_POOL(.count = i + 1, .size = 64),
                                    UST_NOWHERE, &pool));
    work(devices[0], load(devices[0], arguments[OPERATION]));
    for (int i = 0; i < 2; i++)
        must(ust_batcher_spawn(sys, UST_BATCHER(.submit = refuse_batch, .answer = answer), NULL));
    save();
    must(ust_system_destroy(sys));
    return 0;
}
