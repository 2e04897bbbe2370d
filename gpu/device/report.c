#include "gpu/device/report.h"

#include <stdio.h>

#include "actor/core/registry.h"
#include "gpu/core/trace.h"
#include "gpu/stream/describe.h"

enum { LINE_SIZE = 900, LOGGED_NAME = 64 };

void report_loss(const struct device_actor *device, const struct worker *worker) {
    const struct loss *loss = &worker->loss;
    if (loss->dismissed)
        return;
    trace_fault(device->core, loss->was_active ? TRACK_CONTEXT : TRACK_VERDICTS, loss->at, loss->at,
                loss->was_active ? "context lost" : "standby lost", loss->failure.cause);
    EACH_BIT (index, loss->was_active ? worker->lanes.busy : 0) {
        const struct lane *lane = &worker->lanes.at[index];
        trace_fault(device->core, (uint32_t)index, MIN(lane->head_since, loss->at), loss->at,
                    "cut short", job_kernel_name(job_of(lane->jobs.first)));
    }
}

void report_verdict(const struct device_actor *device, const struct job *job, const char *verdict) {
    ust_duration now = clock_now();
    trace_fault(device->core, TRACK_VERDICTS, now, now, verdict, job_kernel_name(job));
}

struct line {
    size_t length;
    char text[LINE_SIZE];
};

static void add_step(struct resources *all, struct line *line, const char *before,
                     struct past_step past) {
    struct kernel_name kernel;
    bool named = resource_name_kernel(all, past.kernel, &kernel);
    if (line->length < LINE_SIZE)
        line->length +=
            (size_t)snprintf(line->text + line->length, LINE_SIZE - line->length, "%s", before);
    if (line->length < LINE_SIZE)
        line->length +=
            describe_step(&past.step, named ? kernel.text : NULL, named && kernel.native,
                          LOGGED_NAME, line->text + line->length, LINE_SIZE - line->length);
}

static void add_unfinished(struct resources *all, const struct lane *lane, struct line *line) {
    const char *before = line->length ? "; unfinished: " : " unfinished: ";
    size_t count = 0;
    LIST_EACH (job, &lane->jobs, struct job, node) {
        const struct wire_step *step = wire_first_step(job->wire);
        for (uint32_t i = 0; i < job->wire->step_count;
             i++, step = wire_next_step(step), before = ", ")
            if (count++ < REMEMBERED_STEPS)
                add_step(all, line, before,
                         (struct past_step){*step, handle_current(&all->table, step->kernel)});
    }
    if (count > REMEMBERED_STEPS && line->length < LINE_SIZE)
        snprintf(line->text + line->length, LINE_SIZE - line->length, " and %zu more",
                 count - REMEMBERED_STEPS);
}

static void log_lane(struct resources *all, const struct lane *lane, uint32_t index) {
    struct line line;
    line.length = 0;
    for (uint64_t i = lane->steps_finished - MIN(lane->steps_finished, REMEMBERED_STEPS);
         i < lane->steps_finished; i++)
        add_step(all, &line, line.length ? ", " : " finished: ", lane->past[i % REMEMBERED_STEPS]);
    add_unfinished(all, lane, &line);
    if (line.length)
        system_log_later(all->core->system, UST_LOG_WARNING, "  stream %u%s", index, line.text);
}

/* A loaded image has no name, so its kernels stand for it. */
static void log_variables(struct resources *all, const struct resource *module) {
    struct line line = {0};
    pthread_mutex_lock(&all->lock);
    LIST_EACH (kernel, &module->module.kernels, struct resource, sibling)
        if (kernel->kind == RESOURCE_KERNEL && line.length < LINE_SIZE / 2)
            line.length +=
                (size_t)snprintf(line.text + line.length, LINE_SIZE - line.length, "%s%.*s",
                                 line.length ? ", " : "", LOGGED_NAME, kernel->name);
    pthread_mutex_unlock(&all->lock);
    system_log_later(all->core->system, UST_LOG_WARNING,
                     "  module %.*s%s(%s) %s variables, which start again from their first values",
                     2 * LOGGED_NAME, module->name, *module->name ? " " : "", line.text,
                     module->module.variables == VARIABLES_SOME ? "has" : "may have");
}

void report_reaping(struct device_actor *device, const struct worker *worker) {
    const struct loss *loss = &worker->loss;
    ust_system *system = device->core->system;
    ust_device_info info = health_info(device->health);
    if (loss->dismissed || !info.ready_at)
        return;
    if (loss->was_active)
        trace_fault(device->core, TRACK_FENCE, loss->at, clock_now(), "fence", NULL);
    if (!system_logs(system, UST_LOG_WARNING))
        return;
    char name[UST_MAX_NAME + 1];
    system_log_later(system, UST_LOG_WARNING, "%s of device \"%s\" is lost: %s",
                     loss->was_active ? "the context" : "a standby",
                     registry_copy_name(system, device->core->actor.id, name) ? name : info.name,
                     loss->failure.cause);
    for (uint32_t i = 0; i < LANES && loss->kind >= LOSS_FAULT; i++)
        log_lane(device->resources, &worker->lanes.at[i], i);
    LIST_EACH (module, &device->log, struct resource, replica.logged)
        if (loss->was_active && module->kind == RESOURCE_MODULE && module->module.variables &&
            !module->replica.dropped)
            log_variables(device->resources, module);
}
