/* The pipeline's actor, from its options to its report. It has a thread of its own, since it calls
 * `compute`, and waits at its end for the source and the sink to return. */
#include <stdio.h>

#include "base/random.h"
#include "base/status.h"
#include "services/pipeline/run.h"

enum { DEFAULT_CHUNK = 4 << 20, DEFAULT_SLOTS = 8, DEFAULT_ATTEMPTS = 10 };

static ust_status read_options(ust_pipeline_options *options, const ust_pipeline_options *given) {
    ust_status status = options_read(options, sizeof *options, given);
    if (status)
        return status;
    if (!options->source || !options->compute || !options->sink)
        return refuse(UST_E_INVALID, "source, compute or sink is NULL");
    if (options->slots > UST_MAX_PIPELINE_SLOTS)
        return refuse(UST_E_LIMIT, "slots is above UST_MAX_PIPELINE_SLOTS");
    options->chunk_size = options->chunk_size ? options->chunk_size : DEFAULT_CHUNK;
    options->slots = (uint32_t)option_or(options->slots, DEFAULT_SLOTS);
    options->max_attempts = (uint32_t)option_or(options->max_attempts, DEFAULT_ATTEMPTS);
    return UST_OK;
}

static ust_status equip(struct run *run) {
    ust_status status = UST_OK;
    for (size_t i = 0; i < JOB_STAGES && !status; i++)
        status = ust_stream_create(run->device, &run->streams[i]);
    for (size_t i = 0; i < run->options.slots && !status; i++)
        status = slot_open(run, &run->slots[i]);
    return status;
}

static void unequip(struct run *run) {
    for (size_t i = 0; i < run->options.slots; i++)
        slot_close(run, &run->slots[i]);
    for (size_t i = 0; i < JOB_STAGES && run->streams[i].device; i++)
        (void)ust_stream_free(run->device, run->streams[i]);
}

static void begin(struct run *run, const ust_message *message) {
    if (!(run->report_size = options_room_asked(message->data, message->size))) {
        (void)ust_reply(run->system, message->request, UST_E_INVALID, NULL, 0);
        return;
    }
    run->phase = RUN_FLOWING;
    run->request = message->request;
    run->actor = ust_self(run->system);
    run->first_tag = random_identity(run);
    ust_status status = callback_actors_spawn(run);
    if (status)
        flow_cut(run, 0, UST_NOT_STARTED, status, ust_explain(status));
}

/* A run that has not reached its end is cut at whatever chunk the sink has got to. */
static void finish(struct run *run, ust_status stop_reason) {
    callback_actor_dismiss(&run->sink);
    flow_cut(run, run->sink.chunks, UST_NOT_STARTED, stop_reason, "the run was stopped");
    callback_actor_dismiss(&run->source);
    unequip(run);
    run->phase = RUN_OVER;
    run->report.chunks = run->sink.chunks;
    run->report.bytes = run->sink.bytes;
    if (!run->request.system)
        return;
    char reply[LARGEST_STRUCT];
    options_fit(reply, run->report_size, &run->report, sizeof run->report);
    if (ust_reply(run->system, run->request, run->report.status, reply, run->report_size) ==
        UST_E_NO_MEMORY)
        (void)ust_reply(run->system, run->request, UST_E_NO_MEMORY, NULL, 0);
}

static ust_status receive(ust_system *system, void *state, const ust_message *message) {
    struct run *run = state;
    uint64_t index = message->tag - run->first_tag;
    if (message->type == UST_ASK_PIPELINE_RUN && run->phase == RUN_IDLE)
        begin(run, message);
    else if (message->type == UST_MSG_COMPLETION && index < run->asked)
        flow_on_completion(run, index, message->data);
    else if (message->type == UST_MSG_REPLY && index < run->asked)
        flow_on_reply(run, index, message->status);
    else if (message->type == UST_MSG_TIMER)
        run->retry_is_set = false;
    else if (message->type == UST_MSG_ROOM)
        run->awaits_room = false;
    else if (message->request.system)
        (void)ust_reply(system, message->request, UST_E_INVALID, NULL, 0);
    if (run->phase == RUN_IDLE)
        return UST_OK;
    flow_advance(run);
    if (run->delivered < run->end || run->jobs || run->requests)
        return UST_OK;
    finish(run, UST_OK);
    return UST_EXIT;
}

static void stop(ust_system *system, void *state, ust_status reason) {
    (void)system;
    struct run *run = state;
    flow_interrupt(run);
    if (run->phase != RUN_OVER)
        finish(run, reason ? reason : UST_E_CANCELLED);
}

/* Its supervisor may end it before it has started. */
static void release(void *state) {
    struct run *run = state;
    if (run->phase != RUN_OVER)
        unequip(run);
}

ust_status ust_pipeline_spawn(ust_system *system, ust_device *device,
                              const ust_pipeline_options *options, ust_actor *pipeline) {
    if (!system || !pipeline)
        return refuse(UST_E_INVALID, "the system or the result is NULL");
    struct run run = {.system = system, .device = device, .end = UINT64_MAX};
    ust_status status = read_options(&run.options, options);
    if (status)
        return status;
    if (!(status = equip(&run)))
        status = ust_spawn(system,
                           UST_ACTOR(.receive = receive, .stop = stop, .release = release,
                                     .state = &run, .state_size = sizeof run, .pinned = true,
                                     .name = run.options.name, .supervisor = run.options.supervisor,
                                     .restart_policy = UST_TEMPORARY),
                           pipeline);
    if (status)
        unequip(&run);
    return status;
}

ust_status ust_pipeline_run(ust_system *system, ust_actor pipeline, ust_pipeline_report *report) {
    ust_pipeline_report own = {.struct_size = sizeof own};
    size_t size = sizeof own;
    ust_status status = report ? options_write(report, &own, sizeof own) : UST_OK;
    if (status)
        return status;
    status = ust_ask_wait(system, pipeline, UST_ASK_PIPELINE_RUN, &size, sizeof size, UST_FOREVER,
                          &own, &size);
    if (status != own.status) { /* no report came */
        own.status = status;
        own.outcome = UST_NOT_STARTED;
        snprintf(own.detail, sizeof own.detail, "%s", ust_explain(status));
    }
    if (report)
        (void)options_write(report, &own, sizeof own);
    return status;
}
