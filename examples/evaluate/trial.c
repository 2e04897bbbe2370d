/* Running one kernel at a time, so that its verdict is its own.
 *
 * The inputs are sealed, so no kernel can change them. The outputs lie in one work buffer, which is
 * set from sealed memory before each launch. The right answers are in this process's own memory.
 * That leaves the context itself. On `host` any kernel can change its process through a library,
 * and a new one is cheap, so each trial has its own. On a card, shared memory is filled before each
 * trial. A failure there counts only in a context that no other kernel can have damaged, and is
 * otherwise tried again in a new one. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "evaluate.h"

enum { GAP = 4096 /* around each argument */, MOST_ATTEMPTS = 4 };

/* What fills the outputs and the gaps, in the first trial and in the timed one. The first is a NaN
 * in each real type. No element that is left unwritten can be right in both. */
static const unsigned char fills[] = {0xff, 0x55};

enum { SWEEP_BLOCKS = 1024 /* several for each multiprocessor */, SWEEP_THREADS = 256 };

struct court {
    const struct description *description;
    ust_device *device;
    ust_stream stream;
    ust_inbox *inbox;
    size_t offsets[UST_MAX_ARGS]; /* of an input in `sealed`, and of an output in `work` */
    uint64_t values[UST_MAX_ARGS];
    size_t input_size, work_size;
    ust_buffer sealed; /* the inputs, and then `work` as it is to begin with each fill */
    ust_buffer work, download;
    unsigned char *downloaded, *wanted;
    bool is_on_host;
    ust_module sweep_module;
    ust_kernel sweep;
    uint32_t sweep_bytes;         /* 0 until it is found */
    bool is_used, may_be_damaged; /* the context */
};

/* The first job of an attempt to have failed. */
struct setback {
    uint64_t job;
    ust_status status;
    bool is_own;       /* the kernel is known to be the cause */
    bool ends_context; /* or it may have */
    bool lacks_place;  /* the worker was too busy to say what a guard had caught */
};

void quit_if_device_fails(ust_status status, const char *detail) {
    if (status != UST_E_DEVICE_FAILED && status != UST_E_NO_MEMORY && status != UST_E_OS &&
        status != UST_E_NO_WORKER)
        return;
    clear_progress();
    quit(EXIT_FAILURE, "%s", detail);
}

static ust_address address_of(const struct court *court, uint64_t tag) {
    return UST_TO(ust_inbox_actor(court->inbox), tag);
}

static const ust_message *receive(const struct court *court) {
    const ust_message *message = NULL;
    must(ust_inbox_receive(court->inbox, UST_FOREVER, &message));
    return message;
}

/* ---- The buffers ---- */

static void await_done(const struct court *court, ust_status status) {
    const ust_completion *result = status ? NULL : receive(court)->data;
    if (!status && !result->status)
        return;
    clear_progress();
    quit(EXIT_FAILURE, "cannot set up the launches: %s",
         status ? ust_explain(status) : result->detail);
}

static ust_buffer allocate(const struct court *court, ust_memory memory, size_t size) {
    ust_buffer buffer = {0};
    await_done(court, ust_buffer_alloc(court->device, memory, size, address_of(court, 0), &buffer));
    return buffer;
}

static unsigned char *data_of(const struct court *court, ust_buffer buffer) {
    void *data = NULL;
    must(ust_buffer_data(court->device, buffer, &data));
    return data;
}

static size_t start_of(const struct court *court, bool is_timed) {
    return court->input_size + is_timed * court->work_size;
}

static void lay_out(struct court *court) {
    court->input_size = court->work_size = GAP;
    for (size_t i = 0; i < court->description->argument_count; i++) {
        const struct argument *argument = &court->description->arguments[i];
        size_t *end = argument->role == IN ? &court->input_size : &court->work_size;
        court->offsets[i] = *end;
        if (argument->role != VALUE)
            *end += (size_of(argument) + GAP - 1) / GAP * GAP + GAP;
    }
}

static void fill(struct court *court, unsigned char *bytes) {
    memset(bytes, fills[0], start_of(court, true));
    memset(bytes + start_of(court, true), fills[1], court->work_size);
    for (size_t i = 0; i < court->description->argument_count; i++) {
        const struct argument *argument = &court->description->arguments[i];
        unsigned char *at = bytes + court->offsets[i];
        if (argument->role == VALUE) {
            data_fill(argument, i, &court->values[i]);
        } else if (argument->role == IN) {
            data_fill(argument, i, at);
        } else if (argument->role == INOUT) {
            data_fill(argument, i, at + start_of(court, false));
            memcpy(at + start_of(court, true), at + start_of(court, false), size_of(argument));
        }
    }
}

static void compile_sweep(struct court *court) {
    char problem[PROBLEM_SIZE], *path = path_beside("sweep.cu");
    char *text = text_read(path, UST_MAX_SOURCE, problem);
    if (!text)
        quit(EXIT_FAILURE, "%s: %s", path, problem);
    must(ust_module_compile(court->device, UST_SOURCE(.text = text, .name = "sweep.cu"),
                            UST_NOWHERE, &court->sweep_module));
    free(text);
    free(path);
}

struct court *court_open(ust_system *system, ust_device *device,
                         const struct description *description) {
    struct court *court = reallocate(NULL, sizeof *court);
    *court = (struct court){.description = description, .device = device};
    ust_device_info info = {.struct_size = sizeof info};
    must(ust_device_query(device, &info));
    court->is_on_host = info.backend == UST_BACKEND_HOST;
    if (!court->is_on_host)
        compile_sweep(court);
    must(ust_inbox_open(system, &court->inbox));
    must(ust_stream_create(device, &court->stream));
    lay_out(court);
    size_t size = court->input_size + 2 * court->work_size;
    court->sealed = allocate(court, UST_MEMORY_SEALED, size);
    court->work = allocate(court, UST_MEMORY_DEVICE, court->work_size);
    ust_buffer upload = allocate(court, UST_MEMORY_HOST, size);
    fill(court, data_of(court, upload));
    await_done(
        court,
        ust_submit(device, court->stream,
                   UST_JOB(UST_STEPS(UST_COPY(.to = court->sealed, .from = upload, .size = size)),
                           .idempotent = true),
                   address_of(court, 0)));
    must(ust_buffer_free(device, upload));
    court->download = allocate(court, UST_MEMORY_HOST, court->work_size);
    court->downloaded = data_of(court, court->download);
    return court;
}

void court_close(struct court *court) {
    ust_inbox_close(court->inbox);
    free(court->wanted);
    free(court);
}

/* A failure leaves it in doubt, or takes it with the context. */
static void renew_work(struct court *court) {
    must(ust_buffer_free(court->device, court->work));
    must(ust_buffer_alloc(court->device, UST_MEMORY_DEVICE, court->work_size, UST_NOWHERE,
                          &court->work));
}

/* ---- An attempt ---- */

static void find_sweep(struct court *court) {
    ust_kernel_info info = {.struct_size = sizeof info};
    await_done(court, ust_kernel_find(court->device, court->sweep_module, "sweep",
                                      address_of(court, 0), &court->sweep));
    must(ust_kernel_query(court->device, court->sweep, &info));
    court->sweep_bytes = info.max_shared_bytes;
}

/* It fails only with its context, which the jobs behind it then report. */
static void sweep(struct court *court, bool is_timed) {
    if (!court->sweep_bytes)
        find_sweep(court);
    uint32_t word = fills[is_timed] * 0x01010101U, count = court->sweep_bytes / sizeof word;
    must(ust_submit(
        court->device, court->stream,
        UST_JOB(UST_STEPS(UST_LAUNCH(.kernel = court->sweep, .grid = {SWEEP_BLOCKS},
                                     .block = {SWEEP_THREADS}, .shared_bytes = court->sweep_bytes,
                                     UST_ARGS(UST_VALUE(word), UST_VALUE(count))))),
        UST_NOWHERE));
}

/* Each run is two jobs, of which the odd one is the launch. The last job is the download. */
static ust_status submit(const struct court *court, const struct entrant *entrant, uint64_t job,
                         bool is_last) {
    const struct description *description = court->description;
    ust_step step =
        UST_COPY(.to = court->work, .from = court->sealed,
                 .from_offset = start_of(court, entrant->is_timed), .size = court->work_size);
    ust_job whole = {.struct_size = sizeof whole, .steps = &step, .step_count = 1};
    ust_arg args[UST_MAX_ARGS];
    if (is_last) {
        step = (ust_step)UST_COPY(.to = court->download, .from = court->work,
                                  .size = court->work_size);
    } else if (job % 2) {
        for (size_t i = 0; i < description->argument_count; i++) {
            const struct argument *argument = &description->arguments[i];
            if (argument->role == VALUE)
                args[i] = (ust_arg)UST_VALUE(court->values[i]);
            else if (argument->role == IN)
                args[i] = (ust_arg)UST_IN(court->sealed, .offset = court->offsets[i]);
            else
                args[i] = (ust_arg)UST_INOUT(court->work, .offset = court->offsets[i]);
            args[i].size = size_of(argument);
        }
        step = (ust_step)UST_LAUNCH(.kernel = entrant->kernel, .grid = entrant->launch->grid,
                                    .block = entrant->launch->block,
                                    .shared_bytes = entrant->launch->shared_bytes, .args = args,
                                    .arg_count = description->argument_count);
        whole.deadline = description->deadline;
        whole.timed = entrant->is_timed;
    }
    return ust_submit(court->device, court->stream, &whole, address_of(court, job));
}

static void note(struct setback *setback, struct finding *finding, uint64_t job,
                 const ust_completion *result) {
    ust_status status = result->status;
    quit_if_device_fails(status, result->detail);
    if (setback->status && setback->job < job)
        return;
    bool is_refused = status == UST_E_BAD_ARGUMENTS || status == UST_E_BAD_SHAPE ||
                      status == UST_E_DRIVER || status == UST_E_DEVICE_MEMORY;
    *setback = (struct setback){
        job, status, job % 2 && (is_refused || result->fault || result->blame == UST_BLAME_GUILTY),
        !is_refused && !result->fault, result->fault && result->fault->kind == UST_FAULT_OTHER};
    free(finding->detail);
    free(finding->file);
    *finding = (struct finding){.verdict = status == UST_E_DEADLINE ? TIMEOUT : FAULT,
                                .detail = text_of("%s", result->detail)};
    if (is_refused)
        finding->verdict = DOES_NOT_COMPILE;
    if (result->fault && result->fault->line) {
        finding->file = text_of("%s", result->fault->file);
        finding->line = result->fault->line;
    }
}

static struct setback run(const struct court *court, const struct entrant *entrant,
                          struct finding *finding) {
    uint64_t jobs = 2 * (uint64_t)(entrant->is_timed ? court->description->runs : 1) + 1, sent = 0;
    struct setback setback = {0};
    ust_status status = UST_OK;
    while (sent < jobs && !(status = submit(court, entrant, sent, sent == jobs - 1)))
        sent++;
    if (status)
        note(&setback, finding, sent,
             &(ust_completion){.status = status, .detail = ust_explain(status)});
    ust_duration least = 0;
    for (; sent; sent--) {
        const ust_message *message = receive(court);
        const ust_completion *result = message->data;
        if (result->status)
            note(&setback, finding, message->tag, result);
        else if (result->card_time && (!least || result->card_time < least))
            least = result->card_time;
    }
    finding->time = least;
    return setback;
}

static bool is_all(const unsigned char *bytes, size_t size, unsigned char value) {
    return *bytes == value && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* The gaps show some of the overruns that no guard has seen. */
static void check(const struct court *court, bool is_timed, struct finding *finding) {
    const struct description *description = court->description;
    for (size_t i = 0; i < description->argument_count && finding->verdict != FAULT; i++) {
        const struct argument *argument = &description->arguments[i];
        if (argument->role == IN || argument->role == VALUE)
            continue;
        const unsigned char *got = court->downloaded + court->offsets[i];
        char problem[PROBLEM_SIZE];
        if (!is_all(got - GAP, GAP, fills[is_timed]) ||
            !is_all(got + size_of(argument), GAP, fills[is_timed])) {
            free(finding->detail);
            *finding = (struct finding){.verdict = FAULT,
                                        .detail = text_of("it wrote outside %s", argument->name)};
        } else if (court->wanted && !finding->verdict &&
                   !data_agree(description, argument, got, court->wanted + court->offsets[i],
                               problem)) {
            *finding = (struct finding){.verdict = WRONG, .detail = text_of("%s", problem)};
        }
    }
}

/* ---- The context ---- */

static void replace_context(const struct court *court) {
    ust_device_info before = {.struct_size = sizeof before};
    must(ust_device_query(court->device, &before));
    if (!before.worker_pid || kill(before.worker_pid, SIGKILL))
        return; /* it is being replaced already */
    const ust_message *none = NULL;
    for (ust_device_info now = before;
         now.faults == before.faults && now.health == UST_HEALTH_READY;
         must(ust_device_query(court->device, &now)))
        ust_inbox_receive(court->inbox, UST_MS(1), &none);
}

void court_renew(struct court *court) {
    if (court->is_used)
        replace_context(court);
    court->is_used = court->may_be_damaged = false;
    must(ust_buffer_free(court->device, court->work));
    court->work = allocate(court, UST_MEMORY_DEVICE, court->work_size);
}

static void clear_traces(struct court *court, bool is_timed) {
    if (!court->is_on_host) {
        sweep(court, is_timed);
    } else if (court->is_used) {
        replace_context(court);
        court->is_used = court->may_be_damaged = false;
        renew_work(court);
    }
}

struct finding court_try(struct court *court, const struct entrant *entrant) {
    for (int attempt = 1;; attempt++) {
        clear_traces(court, entrant->is_timed);
        struct finding finding = {0};
        struct setback setback = run(court, entrant, &finding);
        if (!setback.status)
            check(court, entrant->is_timed, &finding);
        bool is_sure =
            !finding.verdict || finding.verdict == DOES_NOT_COMPILE ||
            (setback.ends_context ? setback.is_own && !court->is_used : !court->may_be_damaged);
        court->is_used = true;
        court->may_be_damaged |= entrant->may_damage || (entrant->is_timed && finding.verdict);
        if (!is_sure && !setback.ends_context)
            replace_context(court);
        if (!is_sure || setback.ends_context)
            court->is_used = court->may_be_damaged = false;
        if (!is_sure || setback.status)
            renew_work(court);
        if (!finding.verdict && !court->wanted)
            court->wanted =
                memcpy(reallocate(NULL, court->work_size), court->downloaded, court->work_size);
        finding.is_in_doubt = !is_sure || setback.status == UST_E_DEVICE_MEMORY;
        if ((is_sure && !setback.lacks_place) || attempt == MOST_ATTEMPTS)
            return finding;
        free(finding.detail);
        free(finding.file);
    }
}
