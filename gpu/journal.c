/* Events for the trace, and each stream's last operations for the log of a fault. */
#include <inttypes.h>
#include <stdio.h>

#include "gpu/job.h"

#define MOST_SKEW UST_SECONDS(10) /* between the device's clock and ours */

enum { LINE_SIZE = 900, LOGGED_NAME = 64 };

size_t step_describe(const struct wire_step *step, const struct resource *kernel, int longest_name,
                     char *text, size_t size) {
    if (step->kind != UST_STEP_LAUNCH)
        return (size_t)snprintf(text, size, "%s of %" PRIu64 " bytes",
                                step->kind == UST_STEP_COPY ? "copy" : "zero", step->size);
    if (kernel && kernel->native)
        return (size_t)snprintf(text, size, "%.*s", longest_name, kernel->name);
    return (size_t)snprintf(text, size, "%.*s<<<(%u,%u,%u), (%u,%u,%u), %u>>>", longest_name,
                            kernel ? kernel->name : "(freed)", step->grid.x, step->grid.y,
                            step->grid.z, step->block.x, step->block.y, step->block.z,
                            step->shared_bytes);
}

void journal_finished(const ust_device *device, struct history *history,
                      const struct wire_job *job) {
    const struct wire_step *step = wire_first_step(job);
    for (uint32_t i = 0; i < job->step_count; i++) {
        step = i ? wire_next_step(step) : step;
        history->steps[history->count++ % REMEMBERED_STEPS] =
            (struct past_step){*step, device->resources.slots[step->kernel].generation};
    }
}

/* ---- The trace ---- */

static void record(ust_device *device, struct trace_buffer *buffer, struct event event) {
    event.actor = device->actor.id;
    if (system_traces(device->system))
        trace_record(device->system, buffer, event);
}

static void note(ust_device *device, uint32_t track, ust_duration start, ust_duration end,
                 const char *name, const char *detail) {
    record(
        device, &device->system->fault_trace,
        (struct event){.start = start, .end = end, .name = name, .detail = detail, .type = track});
}

static const char *name_of(const ust_device *device, const struct wire_span *span) {
    if (span->kind != UST_STEP_LAUNCH)
        return span->kind == UST_STEP_COPY ? "copy" : "zero";
    const struct resource *kernel = span->kernel <= device->resources.count
                                        ? device->resources.slots[span->kernel].resource
                                        : NULL;
    return kernel && kernel->kind == RESOURCE_KERNEL ? kernel->name : NULL;
}

/* The worker wrote it, so it may be nonsense. One far ahead would hide all the later ones. */
void journal_span(ust_device *device, const struct wire_span *span) {
    if (system_traces(device->system) && span->lane < LANES && span->end < clock_now() + MOST_SKEW)
        record(device, &device->system->work_trace,
               (struct event){.start = span->start,
                              .end = span->end,
                              .name = name_of(device, span),
                              .type = span->lane,
                              .count = span->jobs});
}

void journal_loss(ust_device *device, const struct worker *worker) {
    const struct failure *failure = &worker->failure;
    if (!system_traces(device->system) || worker->announced)
        return;
    note(device, worker->was_active ? TRACK_CONTEXT : TRACK_VERDICTS, worker->lost_at,
         worker->lost_at, worker->was_active ? "context lost" : "standby lost", failure->cause);
    for (uint64_t left = worker->was_active ? worker->busy_lanes : 0; left; left &= left - 1) {
        uint32_t lane = (uint32_t)__builtin_ctzll(left);
        const struct flight *flight = &worker->flights[lane];
        note(device, lane, MIN(flight->head_since, worker->lost_at), worker->lost_at, "cut short",
             job_first_kernel(job_of(flight->jobs.first)));
    }
}

void journal_ready(ust_device *device) {
    const ust_device_info *info = &device->info;
    char generation[48];
    if (!system_traces(device->system) || !info->faults)
        return;
    snprintf(generation, sizeof generation, "to generation %" PRIu64, info->generation);
    note(device, TRACK_CONTEXT, info->lost_at, info->ready_at, "failover", generation);
}

void journal_verdict(ust_device *device, const struct job *job, const char *verdict) {
    if (!system_traces(device->system))
        return;
    ust_duration now = clock_now();
    note(device, TRACK_VERDICTS, now, now, verdict, job_first_kernel(job));
}

/* ---- The log ---- */

struct line {
    size_t length;
    char text[LINE_SIZE];
};

static void add_step(struct line *line, const char *before, const struct wire_step *step,
                     const struct resource *kernel) {
    if (line->length < LINE_SIZE)
        line->length +=
            (size_t)snprintf(line->text + line->length, LINE_SIZE - line->length, "%s", before);
    if (line->length < LINE_SIZE)
        line->length += step_describe(step, kernel, LOGGED_NAME, line->text + line->length,
                                      LINE_SIZE - line->length);
}

static void add_finished(const ust_device *device, const struct history *history,
                         struct line *line) {
    for (uint64_t i = history->count - MIN(history->count, REMEMBERED_STEPS); i < history->count;
         i++) {
        const struct past_step *past = &history->steps[i % REMEMBERED_STEPS];
        const struct resource_slot *slot = &device->resources.slots[past->step.kernel];
        add_step(line, line->length ? ", " : " finished: ", &past->step,
                 slot->generation == past->generation ? slot->resource : NULL);
    }
}

static void add_unfinished(const ust_device *device, const struct flight *flight,
                           struct line *line) {
    const char *before = line->length ? "; unfinished: " : " unfinished: ";
    size_t count = 0;
    LIST_EACH (job, &flight->jobs, struct job, node) {
        const struct wire_step *step = wire_first_step(job->wire);
        for (uint32_t i = 0; i < job->wire->step_count;
             i++, step = wire_next_step(step), before = ", ")
            if (count++ < REMEMBERED_STEPS)
                add_step(line, before, step, device->resources.slots[step->kernel].resource);
    }
    if (count > REMEMBERED_STEPS && line->length < LINE_SIZE)
        snprintf(line->text + line->length, LINE_SIZE - line->length, " and %zu more",
                 count - REMEMBERED_STEPS);
}

/* A loaded image has no name, so its kernels stand for it. */
static void log_variables(const ust_device *device, const struct resource *module) {
    struct line line = {0};
    LIST_EACH (kernel, &module->kernels, struct resource, sibling)
        if (line.length < LINE_SIZE / 2)
            line.length +=
                (size_t)snprintf(line.text + line.length, LINE_SIZE - line.length, "%s%.*s",
                                 line.length ? ", " : "", LOGGED_NAME, kernel->name);
    ust_log(device->system, UST_LOG_WARNING,
            "  module %.*s%s(%s) %s variables, which start again from their first values",
            2 * LOGGED_NAME, module->name, *module->name ? " " : "", line.text,
            module->variables == VARIABLES_SOME ? "has" : "may have");
}

void journal_reaping(ust_device *device, const struct worker *worker) {
    if (worker->announced || !device->info.ready_at)
        return;
    if (worker->was_active)
        note(device, TRACK_FENCE, worker->lost_at, clock_now(), "fence", NULL);
    ust_log(device->system, UST_LOG_WARNING, "%s of device \"%s\" is lost: %s",
            worker->was_active ? "the context" : "a standby", device->info.name,
            worker->failure.cause);
    for (uint32_t lane = 0;
         lane < LANES && worker->loss >= LOSS_FAULT && system_logs(device->system, UST_LOG_WARNING);
         lane++) {
        struct line line;
        line.length = 0;
        add_finished(device, &worker->flights[lane].history, &line);
        add_unfinished(device, &worker->flights[lane], &line);
        if (line.length)
            ust_log(device->system, UST_LOG_WARNING, "  stream %u%s", lane, line.text);
    }
    LIST_EACH (module, &device->resources.with_variables, struct resource, sibling)
        if (worker->was_active)
            log_variables(device, module);
}
