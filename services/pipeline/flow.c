/* Moving each chunk from stage to stage, and what becomes of it when a step fails.
 *
 * A chunk that loses its context starts over from its host buffer. If its job was running then, it
 * is a suspect, and until the last suspect has its result the run has one job out at a time, for
 * its oldest chunk. If the loss was a fault or a hang, the job also has the device to itself, so
 * that the device can name it as poison whatever other work there is. */
#include <inttypes.h>
#include <stdio.h>

#include "base/compiler.h"
#include "base/status.h"
#include "gpu/job/room.h"
#include "services/pipeline/run.h"

#define RETRY_DELAY UST_US(500)

static void end_at(struct run *run, uint64_t index, ust_outcome outcome, ust_status status) {
    for (uint64_t later = index; later < MIN(run->asked, run->end); later++)
        if (slot_of(run, later)->submitted)
            (void)ust_job_cancel(run->device, address_for(run, later), UST_CANCEL_WAITING);
    run->end = index;
    run->report = (ust_pipeline_report)UST_INIT(ust_pipeline_report, .status = status,
                                                .outcome = outcome, .repeats = run->report.repeats);
}

void flow_interrupt(struct run *run) {
    if (run->phase != RUN_FLOWING)
        return;
    run->phase = RUN_CUT;
    (void)ust_kill(run->system, run->source.actor);
    if (run->options.interrupt)
        run->options.interrupt(run->options.context);
}

void flow_cut(struct run *run, uint64_t index, ust_outcome outcome, ust_status status,
              const char *why) {
    if (index >= run->end)
        return;
    end_at(run, index, outcome, status);
    snprintf(run->report.detail, sizeof run->report.detail, "chunk %" PRIu64 ": %.990s", index,
             why);
    flow_interrupt(run);
}

static void cut_for_callback(struct run *run, uint64_t index, ust_status status, const char *what) {
    char why[256];
    snprintf(why, sizeof why, "%s: %s", what, status_text(status));
    flow_cut(run, index, UST_FAILED, status, why);
}

/* A callback actor that is still needed dies only in the system's shutdown. */
static void cut_for_refusal(struct run *run, uint64_t index, ust_status status) {
    status = status == UST_E_DEAD ? refuse_plainly(UST_E_SHUTDOWN) : status;
    flow_cut(run, index, UST_NOT_STARTED, status, ust_explain(status));
}

static void cut_for_job(struct run *run, uint64_t index, ust_outcome outcome,
                        const ust_completion *job) {
    char why[sizeof run->report.detail];
    snprintf(why, sizeof why, "%s%s", outcome == UST_UNKNOWN ? "given up after max_attempts: " : "",
             job->detail);
    flow_cut(run, index, outcome, job->status, why);
    run->report.driver_error = job->driver_error;
    snprintf(run->report.driver_name, sizeof run->report.driver_name, "%s", job->driver_name);
}

static void start_over(struct run *run, struct slot *slot) {
    slot->stage = STAGE_UPLOAD;
    ust_status status = slot_renew(run, slot);
    if (status)
        cut_for_refusal(run, slot->chunk.index, status);
}

/* For room that nothing will announce, as under the system's ceiling, it sets a timer. */
static void on_refusal(struct run *run, uint64_t index, ust_status status) {
    if (status == UST_E_FULL || status == UST_E_OVERLOADED) {
        status = run->retry_is_set ? UST_OK : ust_after(run->system, RETRY_DELAY, 0, NULL);
        run->retry_is_set = !status;
    }
    if (status)
        cut_for_refusal(run, index, status);
}

/* Returns whether later chunks may try too. */
static bool submit(struct run *run, struct slot *slot) {
    uint64_t index = slot->chunk.index;
    while (index < run->end && !slot->submitted) {
        const char *blame = NULL;
        struct room_watch watch;
        room_watch_begin(&watch, UST_TO(run->actor, 0));
        ust_status status = slot_submit(run, slot, &blame);
        run->awaits_room = room_watch_end(&watch) && status == UST_E_FULL && !blame;
        run->jobs += slot->submitted;
        if (blame) {
            cut_for_callback(run, index, status, blame);
        } else if (status && status != UST_E_FULL && slot_may_be_stale(run, slot)) {
            run->report.repeats += slot->stage != STAGE_UPLOAD;
            start_over(run, slot);
        } else if (status) {
            if (!run->awaits_room)
                on_refusal(run, index, status);
            return false;
        }
    }
    return true;
}

static void feed_device(struct run *run) {
    for (uint64_t index = run->offered; index < MIN(run->asked, run->end); index++) {
        struct slot *slot = slot_of(run, index);
        bool alone = index < run->suspect_until;
        if (slot->stage == STAGE_SINK)
            continue;
        if (slot->stage == STAGE_SOURCE || (alone && run->jobs))
            return;
        if (!slot->submitted)
            slot->alone = alone;
        if (!submit(run, slot) || alone)
            return;
    }
}

/* A cut interrupts the source, which may then end the input early. So the run is not cut behind a
 * chunk that is still being filled: the next reply brings another try. */
static bool ask(struct run *run, const struct callback_actor *callee, uint64_t index) {
    ust_status status = callback_actor_ask(callee, index);
    run->requests += !status;
    if (status && !(callee == &run->source && run->requests))
        on_refusal(run, index, status);
    return !status;
}

void flow_advance(struct run *run) {
    if (!run->awaits_room)
        feed_device(run);
    while (run->offered < MIN(run->asked, run->end) &&
           slot_of(run, run->offered)->stage == STAGE_SINK && ask(run, &run->sink, run->offered))
        run->offered++;
    while (run->asked < MIN(run->delivered + run->options.slots, run->end) &&
           ask(run, &run->source, run->asked))
        slot_of(run, run->asked++)->stage = STAGE_SOURCE;
}

static void on_filled(struct run *run, struct slot *slot, uint64_t index) {
    if (slot->answer)
        cut_for_callback(run, index, slot->answer, "the source failed");
    else if (slot->chunk.size > run->options.chunk_size)
        cut_for_callback(run, index, UST_E_INVALID, "the source set a size above chunk_size");
    else if (slot->chunk.size)
        slot->stage = STAGE_UPLOAD;
    else
        end_at(run, index, UST_DONE, UST_OK);
}

void flow_on_reply(struct run *run, uint64_t index, ust_status status) {
    struct slot *slot = slot_of(run, index);
    run->requests--;
    if (index >= run->end)
        return;
    if (status)
        cut_for_refusal(run, index, status);
    else if (slot->stage == STAGE_SOURCE)
        on_filled(run, slot, index);
    else if (slot->answer)
        cut_for_callback(run, index, slot->answer, "the sink failed");
    else
        run->delivered++;
}

void flow_on_completion(struct run *run, uint64_t index, const ust_completion *job) {
    struct slot *slot = slot_of(run, index);
    slot->submitted = false;
    run->jobs--;
    if (index >= run->end)
        return;
    enum job_result result = result_of(job->outcome, job->status);
    if (result == RESULT_LOST) {
        slot->accused |= slot->stage == STAGE_COMPUTE && means_poison(job->status);
        run->suspect_until = MAX(run->suspect_until, index + 1);
        if (slot->alone)
            attempt_count(&run->attempts);
    }
    if (result == RESULT_DONE) {
        if (++slot->stage == STAGE_SINK) {
            run->attempts = (struct attempts){0};
            slot->accused = false;
        }
    } else if (result == RESULT_FAILED) {
        cut_for_job(run, index, UST_FAILED, job);
    } else if (result != RESULT_LOST &&
               (result != RESULT_NOT_STARTED || !slot_may_be_stale(run, slot))) {
        cut_for_job(run, index, UST_NOT_STARTED, job);
    } else if (!attempts_left(run->attempts, run->options.max_attempts)) {
        cut_for_job(run, index, UST_UNKNOWN, job);
    } else {
        run->report.repeats++;
        start_over(run, slot);
    }
}
