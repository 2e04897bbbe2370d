/* The worker's part in a guarded job: the bounds of its launches, and the meaning of its verdict.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/worker/plan.h"

enum { CARD_LINE = 128 }; /* so that the polling of one stream does not slow another's */

_Static_assert(UST_MAX_PREPARED_STEPS <= 1 << (32 - PTX_SHARED_BITS), "a verdict can name each");

struct guard_lane {
    uint64_t on_card, verdicts; /* addresses there */
    uint64_t latest;            /* the number of a guarded job */
    struct launched {
        uint64_t number, scratch;
        const struct wire_job *job;
    } jobs[LANE_DEPTH];
};

static int open_lane(struct server *server, size_t index, struct guard_lane *guard) {
    const struct backend_ops *ops = server->ops;
    struct backend *backend = server->backend;
    int raw = ops->alloc(backend, server->allocations, CARD_LINE, &guard->on_card);
    if (raw)
        return raw;
    if ((raw = ops->zero(backend, server->allocations, guard->on_card, CARD_LINE)) ||
        (raw = ops->synchronize(backend, server->allocations)) ||
        (raw = ops->pin(backend, server->channel->verdicts[index],
                        sizeof server->channel->verdicts[index], &guard->verdicts)))
        ops->free(backend, server->allocations, guard->on_card);
    return raw;
}

int guard_open_lanes(struct server *server, struct response *response) {
    server->has_guards = true;
    for (size_t i = 0; i < LANES; i++) {
        if (!server->lanes[i].stream || server->lanes[i].guard)
            continue;
        struct guard_lane *guard = calloc(1, sizeof *guard);
        int raw = guard ? open_lane(server, i, guard) : exhausted(response);
        if (raw) {
            free(guard);
            return raw;
        }
        server->lanes[i].guard = guard;
    }
    return 0;
}

void guard_close_lanes(struct server *server) {
    for (size_t i = 0; i < LANES; i++) {
        struct guard_lane *guard = server->lanes[i].guard;
        if (!guard)
            continue;
        server->ops->unpin(server->backend, server->channel->verdicts[i]);
        server->ops->free(server->backend, server->allocations, guard->on_card);
        free(guard);
        server->lanes[i].guard = NULL;
    }
}

static size_t list_buffers(const struct server *server, const struct wire_step *step,
                           uint64_t scratch, struct ptx_buffer *buffers) {
    size_t count = 0;
    const struct wire_arg *arg = wire_first_arg(step);
    for (int i = 0; i < step->arg_count; i++, arg = wire_next_arg(arg))
        if (arg->access)
            buffers[count++] = (struct ptx_buffer){
                .base = address_of(server, arg, scratch),
                .size = wire_arg_extent(arg),
                .argument = i < step->arg_count - step->further_count ? i : PTX_NO_ARGUMENT,
                .writable = arg->access & UST_WRITE};
    return count;
}

void guard_prepare(struct server *server, const struct wire_job *job, uint64_t scratch,
                   const struct wire_step *step, struct ptx_request *request,
                   struct ptx_buffer *buffers) {
    if (!job) {
        *request = (struct ptx_request){.buffers = buffers};
        return;
    }
    struct guard_lane *guard = server->lanes[job->lane].guard;
    size_t place = job->number % LANE_DEPTH;
    *request =
        (struct ptx_request){.lane = guard->on_card,
                             .verdict = guard->verdicts + place * sizeof(struct verdict_cell),
                             .ticket = job->number,
                             .follows = guard->latest == job->number,
                             .blocks = (uint64_t)step->grid.x * step->grid.y * step->grid.z,
                             .buffers = buffers,
                             .buffer_count = list_buffers(server, step, scratch, buffers)};
    guard->latest = job->number;
    guard->jobs[place] = (struct launched){job->number, scratch, job};
}

/* A path's end says most. */
static void keep_end(char into[FAULT_TEXT_SIZE], const char *path) {
    size_t length = strlen(path);
    snprintf(into, FAULT_TEXT_SIZE, "%s", path + length - MIN(length, FAULT_TEXT_SIZE - 1));
}

static void explain(const struct server *server, const struct launched *launched,
                    struct ptx_verdict *verdict, struct wire_fault *into) {
    _Static_assert(UST_FAULT_BOUNDS + PTX_FAULT_STOPPED == UST_FAULT_STOPPED, "the same order");
    struct plan *plan = plan_of(server, launched->job);
    uint32_t index = verdict->step;
    *into = (struct wire_fault){.facts.argument = UST_NONE};
    /* An unguarded kernel may have written over it. */
    if (index >= (plan ? plan->wire->step_count : launched->job->step_count))
        return;
    const struct wire_step *step =
        plan ? plan_bind(server, plan, index, launched->job) : wire_first_step(launched->job);
    for (uint32_t i = 0; !plan && i < index; i++)
        step = wire_next_step(step);
    if (step->kind != UST_STEP_LAUNCH || !kernel_of(server, step)->guard)
        return;
    struct ptx_buffer buffers[UST_MAX_ARGS + UST_MAX_FURTHER];
    size_t count = list_buffers(server, step, launched->scratch, buffers);
    struct ptx_fault fault =
        server->ops->guards->explain(kernel_of(server, step), verdict, buffers, count);
    if (!fault.file) /* the backend has found it overwritten */
        return;
    into->facts = (ust_fault){.kind = (ust_fault_kind)(UST_FAULT_BOUNDS + fault.kind),
                              .line = fault.line,
                              .argument = fault.argument,
                              .offset = fault.offset,
                              .size = fault.size,
                              .limit = fault.limit};
    memcpy(into->facts.block, fault.block, sizeof fault.block);
    memcpy(into->facts.thread, fault.thread, sizeof fault.thread);
    into->step = index;
    into->space = fault.space;
    into->write = fault.write;
    keep_end(into->file, fault.file);
    snprintf(into->text, sizeof into->text, "%s", fault.text);
}

void guard_explain(struct server *server, size_t index, uint64_t finished) {
    const struct server_lane *lane = &server->lanes[index];
    struct channel *channel = server->channel;
    uint64_t last = MIN(MIN(finished, lane->issued), lane->guard->latest);
    for (uint64_t number = MAX(lane->seen, lane->issued - LANE_DEPTH) + 1; number <= last;
         number++) {
        const struct launched *launched = &lane->guard->jobs[number % LANE_DEPTH];
        struct explanation *explanation = &channel->explanations[index][number % LANE_DEPTH];
        if (launched->number != number || !channel_has_verdict(channel, index, number))
            continue;
        uint64_t state = explanation->state;
        if (state == number + EXPLANATION_WAIVED ||
            !atomic_compare_exchange_strong(&explanation->state, &state,
                                            number + EXPLANATION_BEGUN))
            continue;
        explain(server, launched, channel_verdict(channel, index, number), &explanation->fault);
        explanation->state = number + EXPLANATION_DONE;
    }
}
