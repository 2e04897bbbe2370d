/* Setting a device up for the GPU benchmarks, and the innocent jobs that they run on it. */
#include "rig.h"

#include <stdlib.h>
#include <string.h>

#include "process.h"

enum { AUDIT_SLOT = DESK_SLOTS - 1, AUDIT_BLOCKS = 1024, AUDIT_THREADS = 256 };

void pause_awaiting(ust_duration since, const char *what) {
    if (ust_now() - since > PATIENCE)
        bench_quit(BENCH_FAILED, "waited too long for %s", what);
    bench_sleep(UST_MS(1));
}

const ust_message *await_message(ust_inbox *inbox, const char *what) {
    const ust_message *message = NULL;
    if (ust_inbox_receive(inbox, PATIENCE, &message) != UST_OK)
        bench_quit(BENCH_FAILED, "waited too long for %s", what);
    return message;
}

void must_be_done(const ust_message *message, const char *what) {
    const ust_completion *completion = message->data;
    if (message->type != UST_MSG_COMPLETION)
        bench_quit(BENCH_FAILED, "%s ended in a message of type %u", what, message->type);
    if (completion->outcome != UST_DONE)
        bench_quit(BENCH_FAILED, "%s ended with %s: %s", what, ust_status_name(completion->status),
                   completion->detail);
}

static void await_done(const struct rig *rig, ust_status accepted, const char *what) {
    bench_must(accepted, what);
    must_be_done(await_message(rig->inbox, what), what);
}

void rig_run(const struct rig *rig, const ust_job *job, const char *what) {
    await_done(rig, ust_submit(rig->device, rig->streams[0], job, to_inbox(rig->inbox, 0)), what);
}

ust_buffer rig_allocate(const struct rig *rig, ust_memory memory, size_t size) {
    ust_buffer buffer = {0};
    await_done(rig, ust_buffer_alloc(rig->device, memory, size, to_inbox(rig->inbox, 0), &buffer),
               "an allocation");
    return buffer;
}

void *rig_data(const struct rig *rig, ust_buffer buffer) {
    void *data = NULL;
    BENCH_MUST(ust_buffer_data(rig->device, buffer, &data));
    return data;
}

void rig_copy(const struct rig *rig, ust_buffer to, ust_buffer from, size_t size) {
    rig_run(rig, UST_JOB(UST_STEPS(UST_COPY(.to = to, .from = from, .size = size))), "a copy");
}

struct desk rig_make_desk(const struct rig *rig) {
    size_t size = DESK_SLOTS * sizeof(struct slot);
    ust_buffer buffer = rig_allocate(rig, UST_MEMORY_HOST, size);
    struct desk desk = {buffer, rig_data(rig, buffer)};
    memset(desk.slots, 0, size);
    return desk;
}

static ust_module load(const struct rig *rig, const char *file, ust_guard guard) {
    ust_module module = {0};
    size_t size = 0;
    void *data = read_beside_program(file, &size);
    const ust_image *image = UST_IMAGE(.data = data, .size = size, .guard = guard,
                                       .guard_required = guard == UST_GUARD_ALWAYS);
    await_done(rig, ust_module_load_image(rig->device, image, to_inbox(rig->inbox, 0), &module),
               "loading a module");
    free(data);
    return module;
}

ust_module rig_load(const struct rig *rig, const char *file) {
    return load(rig, file, UST_GUARD_OFF);
}

ust_module rig_load_kernels(const struct rig *rig, const char *name, ust_guard guard) {
    const char *on_host = guard == UST_GUARD_ALWAYS ? "-guarded.so" : ".so";
    char file[PATH_MAX];
    (void)snprintf(file, sizeof file, "gpu/%s%s", name, rig_has_card(rig) ? ".fatbin" : on_host);
    return load(rig, file, guard);
}

ust_kernel rig_find(const struct rig *rig, ust_module module, const char *name) {
    ust_kernel kernel = {0};
    await_done(rig, ust_kernel_find(rig->device, module, name, to_inbox(rig->inbox, 0), &kernel),
               "finding a kernel");
    return kernel;
}

bool rig_is_guarded(const struct rig *rig, ust_kernel kernel) {
    ust_kernel_info info = {.struct_size = sizeof info};
    BENCH_MUST(ust_kernel_query(rig->device, kernel, &info));
    return info.guarded;
}

static void load_kernels(struct rig *rig, ust_guard guard) {
    static const char *const names[KERNELS] = KERNEL_NAMES;
    ust_module module = rig_load_kernels(rig, "kernels", guard);
    for (size_t i = 0; i < KERNELS; i++)
        rig->kernels[i] = rig_find(rig, module, names[i]);
}

static ust_backend backend_named(const char *name) {
    static const char *const names[] = {
        [UST_BACKEND_AUTO] = "auto", [UST_BACKEND_HOST] = "host", [UST_BACKEND_CUDA] = "cuda"};
    for (size_t i = 0; i < BENCH_COUNT(names); i++)
        if (strcmp(name, names[i]) == 0)
            return (ust_backend)i;
    bench_quit(BENCH_BAD_INPUT, "there is no device '%s': try auto, host or cuda", name);
}

void rig_open(struct rig *rig, const char *device, uint32_t threads, ust_device_options options) {
    *rig = (struct rig){.standbys = options.standbys == UST_NONE ? 0 : 1,
                        .guarded = options.guard == UST_GUARD_ALWAYS};
    options.struct_size = sizeof options;
    options.backend = backend_named(device);
    BENCH_MUST(ust_system_create(UST_SYSTEM(.threads = threads), &rig->system));
    BENCH_MUST(ust_inbox_open(rig->system, &rig->inbox));
    char why[256] = "";
    ust_status status = ust_device_open(rig->system, &options, &rig->device, why, sizeof why);
    if (status != UST_OK)
        bench_quit(status == UST_E_NO_DEVICE ? BENCH_BAD_INPUT : BENCH_FAILED, "%s", why);
    rig->opened = rig_info(rig);
    for (size_t i = 0; i < STREAMS; i++)
        BENCH_MUST(ust_stream_create(rig->device, &rig->streams[i]));
    load_kernels(rig, options.guard);
    rig->desk = rig_make_desk(rig);
    for (size_t i = 0; i < STREAMS; i++) /* jobs that shared one would wait for each other */
        rig->targets[i] = rig->guarded ? rig_make_desk(rig) : rig->desk;
}

void rig_close(struct rig *rig) {
    BENCH_MUST(ust_system_destroy(rig->system));
    rig->system = NULL;
    rig->device = NULL;
}

static void fill(const struct rig *rig) {
    ust_buffer staging = rig_allocate(rig, UST_MEMORY_HOST, staging_words(rig->words) * WORD);
    uint64_t *words = rig_data(rig, staging);
    for (uint64_t i = 0; i < staging_words(rig->words); i++)
        words[i] = scramble(i);
    for (uint64_t chunk = 0; chunk * CHUNK_WORDS < rig->words;) {
        ust_step steps[UST_MAX_STEPS];
        size_t count = 0;
        for (; count < UST_MAX_STEPS && chunk * CHUNK_WORDS < rig->words; chunk++)
            steps[count++] =
                (ust_step)UST_COPY(.to = rig->sealed, .to_offset = chunk * CHUNK_WORDS * WORD,
                                   .from = staging, .from_offset = chunk * WORD,
                                   .size = chunk_words(rig->words, chunk) * WORD);
        rig_run(rig, UST_JOB(.steps = steps, .step_count = count), "filling the sealed data");
    }
    BENCH_MUST(ust_buffer_free(rig->device, staging));
}

/* One word of a buffer, as a kernel's argument. */
static ust_arg word_at(ust_access access, ust_buffer buffer, size_t offset) {
    return (ust_arg)UST_INIT(ust_arg, .access = access, .buffer = buffer, .offset = offset,
                             .size = WORD);
}

/* The `answer` kernel on the slot at `offset` of `buffer`. It counts itself in the last argument,
 * which is declared as written only: it is a witness, and no input. */
#define ANSWER(rig, buffer, offset, busy, executions)                                         \
    UST_LAUNCH(.kernel = (rig)->kernels[KERNEL_ANSWER], .grid = {1}, .block = {1},            \
               UST_ARGS(UST_IN((rig)->sealed), UST_VALUE((rig)->words),                       \
                        word_at(UST_READ, buffer, offset), UST_VALUE(busy),                   \
                        word_at(UST_WRITE, buffer, (offset) + offsetof(struct slot, answer)), \
                        executions))

void rig_seal(struct rig *rig, uint64_t bytes) {
    rig->words = bytes / WORD;
    rig->sealed = rig_allocate(rig, UST_MEMORY_SEALED, bytes);
    fill(rig);
    if (!rig->standbys)
        return;
    uint64_t busy = 0;
    ust_arg executions = word_at(UST_WRITE, UST_SCRATCH, offsetof(struct slot, executions));
    rig_run(rig,
            UST_JOB(UST_STEPS(UST_ZERO(.to = UST_SCRATCH, .size = sizeof(struct slot)),
                              ANSWER(rig, UST_SCRATCH, 0, busy, executions)),
                    .scratch_size = sizeof(struct slot), .warm_up = true),
            "the warm-up");
}

uint64_t rig_audit(const struct rig *rig) {
    struct slot *slot = &rig->desk.slots[AUDIT_SLOT];
    size_t offset = AUDIT_SLOT * sizeof *slot + offsetof(struct slot, answer);
    slot->answer = 0;
    rig_run(rig,
            UST_JOB(UST_STEPS(UST_ZERO(.to = UST_SCRATCH, .size = WORD),
                              UST_LAUNCH(.kernel = rig->kernels[KERNEL_AUDIT],
                                         .grid = {AUDIT_BLOCKS}, .block = {AUDIT_THREADS},
                                         UST_ARGS(UST_IN(rig->sealed), UST_VALUE(rig->words),
                                                  UST_INOUT(UST_SCRATCH))),
                              UST_COPY(.to = rig->desk.buffer, .to_offset = offset,
                                       .from = UST_SCRATCH, .size = WORD)),
                    .scratch_size = WORD, .idempotent = true),
            "the audit of the sealed data");
    return slot->answer;
}

void rig_look_up(const struct rig *rig, struct lookup lookup, ust_address address) {
    ust_buffer desk = lookup.desk->buffer;
    size_t slot = lookup.slot * sizeof(struct slot), answer = offsetof(struct slot, answer);
    ust_arg executions = word_at(UST_WRITE, desk, slot + offsetof(struct slot, executions));
    const ust_job *job =
        lookup.staged
            ? UST_JOB(UST_STEPS(UST_COPY(.to = UST_SCRATCH, .from = desk, .from_offset = slot,
                                         .size = WORD),
                                ANSWER(rig, UST_SCRATCH, 0, lookup.busy, executions),
                                UST_COPY(.to = desk, .to_offset = slot + answer,
                                         .from = UST_SCRATCH, .from_offset = answer, .size = WORD)),
                      .scratch_size = sizeof(struct slot), .idempotent = lookup.idempotent)
            : UST_JOB(UST_STEPS(ANSWER(rig, desk, slot, lookup.busy, executions)),
                      .idempotent = lookup.idempotent);
    BENCH_MUST(ust_submit(rig->device, rig->streams[lookup.stream], job, address));
}

void rig_glance(const struct rig *rig, struct lookup lookup, uint64_t question,
                ust_duration deadline, ust_address address) {
    ust_buffer desk = lookup.desk->buffer;
    size_t slot = lookup.slot * sizeof(struct slot);
    const ust_step step =
        UST_LAUNCH(.kernel = rig->kernels[KERNEL_GLANCE], .grid = {1}, .block = {1},
                   UST_ARGS(UST_IN(rig->sealed), UST_VALUE(rig->words), UST_VALUE(question),
                            word_at(UST_WRITE, desk, slot + offsetof(struct slot, answer)),
                            word_at(UST_WRITE, desk, slot + offsetof(struct slot, executions))));
    const ust_job *job =
        UST_JOB(.steps = &step, .step_count = 1, .idempotent = lookup.idempotent,
                .coalesce = lookup.idempotent ? UST_COALESCE_AUTO : UST_COALESCE_ALWAYS,
                .deadline = deadline);
    BENCH_MUST(ust_submit(rig->device, rig->streams[lookup.stream], job, address));
}

ust_device_info rig_info(const struct rig *rig) {
    ust_device_info info = {.struct_size = sizeof info};
    BENCH_MUST(ust_device_query(rig->device, &info));
    if (info.health == UST_HEALTH_FAILED)
        bench_quit(BENCH_FAILED, "the device has failed, with %s", ust_status_name(info.cause));
    return info;
}

bool rig_is_settled(const struct rig *rig) {
    ust_device_info info = rig_info(rig);
    return info.health == UST_HEALTH_READY && info.standbys_ready == rig->standbys &&
           count_descendants() == 2 + rig->standbys; /* with the spawner */
}

void rig_settle(const struct rig *rig) {
    AWAIT(rig_is_settled(rig), "the workers to be ready, and the lost ones gone");
}
