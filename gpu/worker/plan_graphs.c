/* A plan's graphs. Each is made once, and then only the launches that a submission changes are set.
 */
#include <stdio.h>
#include <string.h>

#include "gpu/worker/launch.h"
#include "gpu/worker/plan.h"

static uint64_t bit_of_parameter(uint32_t index) {
    return (uint64_t)1 << index % CHANGE_SCRATCH;
}

/* ---- Making ---- */

/* `draft` is its bound form. A guard's request has the job's number in it. */
static uint64_t changes_of(const struct server *server, const struct plan_step *step,
                           const struct wire_step *draft) {
    uint64_t changes = kernel_of(server, draft)->guard ? (uint64_t)1 << CHANGE_ALWAYS : 0;
    for (const struct wire_patch *patch = step->patches; patch < step[1].patches; patch++)
        changes |= patch->parameter == PATCH_FORM ? 0 : bit_of_parameter(patch->parameter);
    const struct wire_arg *arg = wire_first_arg(step->wire);
    const struct wire_arg *bound = wire_first_arg(draft);
    for (uint32_t i = 0; i < draft->arg_count; i++) {
        if (wire_is_parameter(arg))
            changes |= bit_of_parameter(arg->slot - SLOT_PARAMETER);
        else if (bound->slot == SLOT_SCRATCH)
            changes |= (uint64_t)1
                       << (arg->slot == SLOT_SCRATCH ? CHANGE_SCRATCH : CHANGE_NEW_BUFFER);
        arg = wire_next_arg(arg);
        bound = wire_next_arg(bound);
    }
    return changes;
}

static bool is_kernel(const struct server *server, const struct wire_step *step) {
    return step->kind == UST_STEP_LAUNCH && !kernel_of(server, step)->native;
}

/* Returns how much it queues in the driver. */
static uint32_t find_graphs(const struct server *server, struct plan *plan) {
    uint32_t operations = 0;
    for (uint32_t first = 0, end = 0; first < plan->wire->step_count; first = end) {
        while (end < plan->wire->step_count && is_kernel(server, plan->steps[end].wire))
            end++;
        uint32_t length = end - first;
        plan->steps[first].length = length < SHORTEST_GRAPH ? 0 : length;
        operations += !length                   ? LONG_STEP
                      : length < SHORTEST_GRAPH ? length
                                                : graph_operations(length);
        end += !length;
    }
    return operations;
}

static int make_graph(struct server *server, struct plan *plan, struct execution *draft) {
    const struct graph_ops *ops = server->ops->graphs;
    uint32_t first = draft->index;
    struct plan_step *head = &plan->steps[first];
    struct filled_launch filled;
    int raw = ops->begin(server->backend, head->length, &head->graph);
    for (; !raw && draft->index < first + head->length; draft->index += !raw) {
        const struct wire_step *step = plan_bind(server, plan, draft->index, NULL);
        plan->steps[draft->index].changes = changes_of(server, &plan->steps[draft->index], step);
        if (!(raw = launch_fill(server, draft, step, &filled)))
            raw = ops->add(server->backend, head->graph, draft->index - first, &filled.launch);
    }
    head->version = 0;
    return raw ? raw : ops->end(server->backend, server->allocations, head->graph);
}

static void destroy_graphs(struct server *server, struct plan *plan) {
    for (struct plan_step *step = plan->steps; step < plan->steps + plan->wire->step_count;
         step++) {
        if (step->graph)
            server->ops->graphs->destroy(server->backend, step->graph);
        step->graph = NULL;
    }
    plan->has_graphs = false;
}

/* For the plan's `forms`. A failure goes to `cell`, with its step. */
static int make_graphs(struct server *server, struct plan *plan, struct cell *cell) {
    uint32_t count = plan->wire->step_count;
    destroy_graphs(server, plan);
    for (cell->step = 0; cell->step < count; cell->step++) {
        const struct wire_step *step = plan_bind(server, plan, cell->step, NULL);
        if (step->kind == UST_STEP_LAUNCH &&
            (cell->error.status = launch_check(server, step, cell->reason)))
            return DESCRIBED;
    }
    int raw = 0;
    struct execution draft = {.scratch = plan->scratch};
    while (!raw && draft.index < count) {
        if (plan->steps[draft.index].length)
            raw = make_graph(server, plan, &draft);
        else
            draft.index++;
    }
    cell->step = MIN(draft.index, count - 1);
    plan->has_graphs = !raw;
    return raw;
}

/* The pool usually gives the same memory again, and then the first job has no launch to set for it.
 */
static void guess_scratch(const struct server *server, struct plan *plan) {
    const struct backend_ops *ops = server->ops;
    size_t size = plan->wire->scratch_size;
    if (!size || ops->alloc(server->backend, server->allocations, size, &plan->scratch)) {
        plan->scratch = 0;
        return;
    }
    (void)ops->free(server->backend, server->allocations, plan->scratch);
    (void)ops->synchronize(server->backend, server->allocations);
}

int plan_create(struct server *server, int fd, struct object *object, struct response *response) {
    struct plan *plan = object->handle = plan_open(fd, object->size);
    if (!plan)
        return exhausted(response);
    for (size_t i = 0; i < CHANGES; i++)
        plan->changed_at[i] = plan->version = 1;
    plan->changed_at[CHANGE_SCRATCH] = 0;
    plan->changed_at[CHANGE_ALWAYS] = UINT64_MAX;
    guess_scratch(server, plan);
    for (const struct plan_step *step = plan->steps; step < plan->steps + plan->wire->step_count;
         step++)
        if (step->wire->kind == UST_STEP_LAUNCH)
            plan->forms[step->patches->at] = server->objects[step->wire->kernel].in_guarded_form;
    response->operations = find_graphs(server, plan);
    struct cell cell = {0};
    int raw = make_graphs(server, plan, &cell);
    if (raw) {
        const struct wire_step *step = plan->steps[cell.step].wire;
        response->error = cell.error;
        snprintf(response->detail, sizeof response->detail, "step %u, %.160s%s%s", cell.step + 1,
                 step->kind == UST_STEP_LAUNCH ? server->objects[step->kernel].name
                                               : step_kind_name(step->kind),
                 *cell.reason ? ": " : "", cell.reason);
        plan_destroy(server, plan);
    }
    return raw;
}

void plan_destroy(struct server *server, struct plan *plan) {
    destroy_graphs(server, plan);
    plan_close(plan);
}

/* A kernel with one form is the same in both. */
int plan_follow_forms(struct server *server, const struct execution *run) {
    struct plan *plan = run->plan;
    const uint8_t *forms = wire_forms(wire_first_step(run->job));
    if (plan->has_graphs && memcmp(plan->forms, forms, plan->wire->form_count) == 0)
        return 0;
    for (const struct plan_step *step = plan->steps; step < plan->steps + run->count; step++)
        if (step->wire->kind == UST_STEP_LAUNCH && server->objects[step->wire->kernel].guarded &&
            plan->forms[step->patches->at] != forms[step->patches->at])
            plan->has_graphs = false;
    memcpy(plan->forms, forms, plan->wire->form_count);
    return plan->has_graphs ? 0 : make_graphs(server, plan, run->cell);
}

/* ---- Launching ---- */

static void note(struct plan *plan, enum change change, void *kept, const void *now, size_t size) {
    if (memcmp(kept, now, size) != 0) {
        memcpy(kept, now, size);
        plan->changed_at[change] = ++plan->version;
    }
}

/* Returns a bit for each thing that has changed since `version`. Other lanes' submissions may have
 * come in between. */
static uint64_t note_changes(const struct server *server, const struct execution *run,
                             uint64_t version) {
    struct plan *plan = run->plan;
    const struct wire_arg *arg = wire_first_arg(wire_first_step(run->job));
    char *kept = plan->values;
    note(plan, CHANGE_SCRATCH, &plan->scratch, &run->scratch, sizeof run->scratch);
    for (uint32_t i = 0; i < plan->wire->parameter_count; i++, arg = wire_next_arg(arg)) {
        uint64_t address = arg->access ? address_of(server, arg, 0) : 0;
        note(plan, i % CHANGE_SCRATCH, kept, arg->access ? (const void *)&address : arg + 1,
             arg->size);
        kept += arg->size;
    }
    uint64_t changed = 0;
    for (size_t i = 0; i < CHANGES; i++)
        changed |= (uint64_t)(plan->changed_at[i] > version) << i;
    return changed;
}

int plan_launch_graph(struct server *server, const struct execution *run) {
    const struct graph_ops *ops = server->ops->graphs;
    struct plan *plan = run->plan;
    struct plan_step *head = &plan->steps[run->index];
    uint64_t changed = note_changes(server, run, head->version);
    struct execution at = *run;
    struct filled_launch filled;
    for (uint32_t i = 0; i < head->length; i++) {
        if (!(head[i].changes & changed))
            continue;
        at.index = run->index + i;
        int raw = launch_fill(server, &at, plan_bind(server, plan, at.index, run->job), &filled);
        if (raw || (raw = ops->set(server->backend, head->graph, i, &filled.launch))) {
            run->cell->step = at.index;
            head->version = 0;
            return raw;
        }
    }
    head->version = plan->version;
    return ops->launch(server->backend, stream_of(server, run), head->graph);
}
