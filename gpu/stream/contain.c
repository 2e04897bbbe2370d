#include "gpu/stream/contain.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "gpu/core/trace.h"
#include "gpu/stream/describe.h"
#include "gpu/stream/doubt.h"
#include "gpu/stream/model.h"

static bool choose_form(struct job *job, const struct resource *member) {
    if (member->kind == RESOURCE_VARIABLE)
        return member->parent->module.in_guarded_form;
    bool in_guarded_form = member->kind == RESOURCE_KERNEL && kernel_is_in_guarded_form(member);
    job->wire->guarded |= in_guarded_form && member->kernel.guardable;
    return in_guarded_form;
}

void contain_choose_forms(const struct resources *all, struct job *job) {
    struct wire_step *step = (struct wire_step *)wire_first_step(job->wire);
    job->stopped_at = 0;
    if (job->prepared) {
        uint8_t *form = (uint8_t *)wire_forms(step);
        EACH_USE (use, job)
            if (resource_is_in_module(use->resource))
                *form++ = choose_form(job, use->resource);
        return;
    }
    for (uint32_t i = 0; i < job->wire->step_count; i++) {
        step = i ? (struct wire_step *)wire_next_step(step) : step;
        uint32_t slot = step->kind == UST_STEP_COPY ? wire_arg_at(step, 1)->slot : step->kernel;
        step->in_guarded_form = step->kind != UST_STEP_ZERO && slot != SLOT_SCRATCH &&
                                choose_form(job, handle_slot(&all->table, slot)->resource);
    }
}

static bool has_verdict(struct channel *channel, const struct wire_job *job) {
    return job->guarded && channel_has_verdict(channel, job->lane, job->number);
}

static struct explanation *explanation_of(struct channel *channel, const struct wire_job *job) {
    return &channel->explanations[job->lane][job->number % LANE_DEPTH];
}

/* A lost worker may never finish what it has begun, and nothing is sent to it over that record. */
bool contain_is_ready(struct channel *channel, const struct job *first, bool waives) {
    const struct job *job = first;
    for (uint32_t left = first->wire->batch; left; left--, job = job_of(job->node.next)) {
        if (!has_verdict(channel, job->wire) || job->state == JOB_FENCED)
            continue;
        _Atomic uint64_t *shared = &explanation_of(channel, job->wire)->state;
        uint64_t number = job->wire->number;
        uint64_t state = *shared;
        if (state != number + EXPLANATION_DONE &&
            (!waives || state == number + EXPLANATION_BEGUN ||
             !atomic_compare_exchange_strong(shared, &state, number + EXPLANATION_WAIVED)))
            return false;
    }
    return true;
}

/* The worker may have written anything. */
static void read_fault(struct channel *channel, const struct job *job, struct wire_fault *fault) {
    const struct explanation *explanation = explanation_of(channel, job->wire);
    ust_fault *facts = &fault->facts;
    bool explained = explanation->state == job->wire->number + EXPLANATION_DONE;
    if (explained)
        memcpy(fault, &explanation->fault, sizeof *fault);
    if (!explained || (unsigned)facts->kind > UST_FAULT_STOPPED ||
        fault->step >= job_step_count(job) || facts->argument < UST_NONE ||
        facts->argument >= UST_MAX_ARGS)
        *fault = (struct wire_fault){.facts.argument = UST_NONE};
    fault->file[sizeof fault->file - 1] = fault->text[sizeof fault->text - 1] = '\0';
    facts->struct_size = sizeof *facts;
    facts->file = fault->file;
    facts->text = fault->text;
}

static void describe_access(const struct wire_fault *fault, char *text, size_t size) {
    const ust_fault *facts = &fault->facts;
    char target[FAULT_TEXT_SIZE + 32];
    if (facts->argument != UST_NONE)
        snprintf(target, sizeof target, "args[%" PRId64 "]", facts->argument);
    else
        snprintf(target, sizeof target, "%s",
                 *facts->text                 ? facts->text
                 : fault->space == PTX_SHARED ? "shared memory"
                 : fault->space == PTX_GLOBAL ? "a further buffer"
                                              : "local or constant memory");
    const char *verb = fault->write ? "write" : "read";
    const char *flaw = facts->kind == UST_FAULT_BOUNDS       ? "out of bounds"
                       : facts->kind == UST_FAULT_MISALIGNED ? "misaligned"
                                                             : "to read-only memory";
    if (facts->limit || facts->argument != UST_NONE || fault->space == PTX_SHARED)
        snprintf(text, size,
                 "a %s of %" PRIu64 " bytes is %s, at offset %" PRId64 " of %s, which has %" PRIu64,
                 verb, facts->size, flaw, facts->offset, target, facts->limit);
    else
        snprintf(text, size, "a %s of %" PRIu64 " bytes is %s, at address 0x%" PRIx64, verb,
                 facts->size, flaw, (uint64_t)facts->offset);
}

/* No restart has reset them, and no job declares them, so all that can be done is to say so. */
static void warn_of_variables(struct job *job, struct failure *failure) {
    bool some = false, maybe = false;
    EACH_USE (use, job) {
        const struct resource *kernel = use->resource;
        if (kernel->kind == RESOURCE_KERNEL && !kernel->kernel.native) {
            some |= kernel->parent->module.variables == VARIABLES_SOME;
            maybe |= kernel->parent->module.variables == VARIABLES_UNKNOWN;
        }
    }
    size_t length = strlen(failure->cause);
    if (some || maybe)
        snprintf(failure->cause + length, sizeof failure->cause - length,
                 "; its module %s variables, which stay as it left them",
                 some ? "has" : "may have");
}

static void describe_fault(const struct job *job, const struct wire_fault *fault,
                           struct failure *failure) {
    static const char *const words[UST_FAULT_STOPPED + 1] = {
        [UST_FAULT_OTHER] = "a guard ended it",
        [UST_FAULT_TRAP] = "it reached a trap",
        [UST_FAULT_ASSERT] = "an assertion failed: ",
        [UST_FAULT_JUMP] = "an indirect call or branch leads nowhere",
        [UST_FAULT_WARP] = "a matrix load or store lacks part of its warp"};
    const ust_fault *facts = &fault->facts;
    ust_status status = UST_E_FAULT;
    char what[2 * FAULT_TEXT_SIZE + 32];
    if (facts->kind == UST_FAULT_STOPPED || (!facts->kind && job->stopped_at)) {
        status = job->cancelled ? UST_E_CANCELLED : UST_E_DEADLINE;
        if (job->cancelled)
            snprintf(what, sizeof what, "it was cancelled, and stopped");
        else
            snprintf(what, sizeof what, "it ran past its deadline of %.6g ms, and was stopped",
                     (double)job->deadline / 1e6);
    } else if (words[facts->kind]) {
        snprintf(what, sizeof what, "%s%s", words[facts->kind],
                 facts->kind == UST_FAULT_ASSERT ? facts->text : "");
    } else {
        describe_access(fault, what, sizeof what);
    }
    char line[FAULT_TEXT_SIZE + 16] = "";
    if (facts->line)
        snprintf(line, sizeof line, "%s:%u, ", facts->file, facts->line);
    if (facts->kind)
        failure_say(failure, status, "%s (%sblock (%u,%u,%u), thread (%u,%u,%u))", what, line,
                    facts->block[0], facts->block[1], facts->block[2], facts->thread[0],
                    facts->thread[1], facts->thread[2]);
    else
        failure_say(failure, status, "%s", what);
    failure->fault = facts;
}

/* A fault that follows from input in doubt is not the job's own. */
bool contain_end(struct channel *channel, struct job *job) {
    struct streams *streams = job->stream->streams;
    struct failure failure;
    struct wire_fault fault;
    uint32_t step = ANY_STEP;
    if (job_reads_doubt(streams->resources, job)) {
        failure_say(&failure, UST_E_SUSPECT, DOUBT_WORDS);
        job->blame = UST_BLAME_INNOCENT;
    } else if (has_verdict(channel, job->wire)) {
        read_fault(channel, job, &fault);
        describe_fault(job, &fault, &failure);
        warn_of_variables(job, &failure);
        step = fault.facts.kind ? fault.step : ANY_STEP;
        job->blame = failure.status == UST_E_CANCELLED ? UST_BLAME_NONE : UST_BLAME_GUILTY;
        if (failure.status == UST_E_DEADLINE && (job->was_crowded || !job->stopped_at))
            job->blame = UST_BLAME_UNKNOWN;
        streams->core->contained++;
        ust_duration now = clock_now();
        trace_fault(streams->core, TRACK_VERDICTS, now, now, "contained", job_kernel_name(job));
    } else {
        return false;
    }
    job_doubt_output(streams->resources, job);
    job_end(job, UST_FAILED, &failure, step);
    return true;
}
