#include "gpu/stream/describe.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "gpu/stream/model.h"

enum { SHOWN_NAME = 160, LAUNCHES_SIZE = 2 * SHOWN_NAME };

size_t describe_step(const struct wire_step *step, const char *kernel, bool native,
                     int longest_name, char *text, size_t size) {
    if (step->kind == STEP_PLAN)
        return (size_t)snprintf(text, size, "prepared job of %" PRIu64 " steps", step->size);
    if (step->kind != UST_STEP_LAUNCH)
        return (size_t)snprintf(text, size, "%s of %" PRIu64 " bytes", step_kind_name(step->kind),
                                step->size);
    if (kernel && native)
        return (size_t)snprintf(text, size, "%.*s", longest_name, kernel);
    return (size_t)snprintf(text, size, "%.*s<<<(%u,%u,%u), (%u,%u,%u), %u>>>", longest_name,
                            kernel ? kernel : "(freed)", step->grid.x, step->grid.y, step->grid.z,
                            step->block.x, step->block.y, step->block.z, step->shared_bytes);
}

size_t describe_room(struct job *job) {
    size_t longest = 0;
    EACH_USE (use, job) {
        size_t length = strlen(use->resource->name);
        longest = MAX(longest, length);
    }
    return longest + LAUNCHES_SIZE + CAUSE_SIZE;
}

/* Each launch in the text follows a space, and is followed by one or by the end. */
static bool lists(const char *text, const char *launch) {
    size_t length = strlen(launch);
    for (const char *space = text; (space = strchr(space, ' ')); space++)
        if (strncmp(space + 1, launch, length) == 0 &&
            (space[1 + length] == ' ' || !space[1 + length]))
            return true;
    return false;
}

/* Writes the launches in question, each once, and returns the first one's kernel. */
static const char *describe_launches(const struct resources *all, const struct job *job,
                                     uint32_t only, char *text) {
    const char *first = NULL;
    size_t length = 0;
    text[0] = '\0';
    if (job->prepared && only == ANY_STEP) {
        describe_step(wire_first_step(job->wire), NULL, false, 0, text, LAUNCHES_SIZE);
        return NULL;
    }
    EACH_STEP (step, job) {
        if (step->kind != UST_STEP_LAUNCH || (only != ANY_STEP && step_index != only))
            continue;
        const struct resource *kernel = step_kernel(all, step);
        bool native = kernel->kernel.native;
        const char *kind = native ? "operation " : "kernel ";
        char launch[LAUNCHES_SIZE];
        describe_step(step, kernel->name, native, SHOWN_NAME, launch, sizeof launch);
        if (length < LAUNCHES_SIZE && !lists(text, launch))
            length += (size_t)snprintf(text + length, LAUNCHES_SIZE - length, "%s%s",
                                       first ? " or " : kind, launch);
        first = first ? first : kernel->name;
    }
    return first;
}

/* A copy or a zero may be slow, but has been checked, and cannot fault. */
uint32_t describe_guilty_step(const struct channel *channel, const struct job *job,
                              ust_status status, bool in_operation) {
    const struct wire_job *wire = job->wire;
    if (in_operation)
        return channel->lanes[wire->lane].cells[wire->number % LANE_DEPTH].step;
    if (wire->counts_steps)
        return steps_finished(&channel->counters[wire->lane], wire->number);
    uint32_t guilty = ANY_STEP;
    EACH_STEP (step, job) {
        if (step->kind != UST_STEP_LAUNCH && status == UST_E_FAULT)
            continue;
        if (guilty != ANY_STEP)
            return ANY_STEP;
        guilty = step_index;
    }
    return guilty;
}

void describe_outcome(const struct resources *all, struct job *job, ust_outcome outcome,
                      const struct failure *failure, uint32_t step) {
    step = step < job_step_count(job) ? step : ANY_STEP;
    ust_completion result = {.outcome = outcome,
                             .generation = all->core->generation,
                             .attempts = job->attempts.made,
                             .blame = job->blame,
                             .failed_step = step == ANY_STEP ? 0 : step + 1,
                             .card_time = job->card_time,
                             .kernel = job_kernel_name(job)};
    char launches[LAUNCHES_SIZE];
    char detail[sizeof launches + CAUSE_SIZE + 2];
    if (failure && job->completion) {
        const char *kernel = describe_launches(all, job, step, launches);
        snprintf(detail, sizeof detail, "%s%s%s", launches, *launches ? ": " : "", failure->cause);
        result.kernel = kernel ? kernel : result.kernel;
        result.detail = detail;
    }
    completion_fill(job->completion, result, failure);
}
