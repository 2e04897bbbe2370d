/* Preparing a job. It is encoded as any other, with the values and buffers that it comes with, and
 * then the places of its parameters are marked. */
#include <string.h>
#include <sys/mman.h>

#include "base/descriptor.h"
#include "gpu/job/tensor_map.h"
#include "gpu/stream/prepared.h"

enum { MOST_PATCHES = 1 << 20 };

struct draft {
    const ust_job *given; /* plain */
    struct job *job;
    struct model *model;
    uint32_t *forms; /* the index of each role's, if it is a kernel or a variable */
    struct wire_plan plan;
    struct wire_patch *patches; /* NULL while they are counted */
    uint64_t found;             /* a bit for each parameter that a step has */
};

/* ---- Roles ---- */

static size_t parameter_of(const ust_job *given, uint64_t id) {
    size_t i = 0;
    while (i < given->arg_count && (!given->args[i].access || given->args[i].buffer.id != id))
        i++;
    return i;
}

static struct role *role_of(const struct draft *draft, uint64_t id) {
    struct role *role = draft->model->roles;
    for (uint32_t count = draft->model->role_count; count > 1; count -= count / 2)
        if (role[count / 2].id <= id)
            role += count / 2;
    return role;
}

static ust_status list_parameters(struct draft *draft) {
    const ust_job *given = draft->given;
    for (size_t i = 0; i < given->arg_count; i++) {
        const ust_arg *arg = &given->args[i];
        if (arg->access && (arg->offset || arg->size || arg->tensor_map ||
                            parameter_of(given, arg->buffer.id) != i))
            return refuse(UST_E_INVALID,
                          "a parameter that is a buffer is all of it, and only once");
        draft->model->parameters[i] = (struct role){.size = arg->size};
        draft->plan.parameter_bytes += arg->access ? sizeof(uint64_t) : arg->size;
    }
    return UST_OK;
}

static ust_status list_roles(const struct draft *draft, struct prepared *prepared) {
    struct model *model = draft->model;
    EACH_USE (use, draft->job) {
        struct resource *resource = use->resource;
        bool is_parameter = parameter_of(draft->given, use->id) < draft->given->arg_count;
        if (is_parameter && resource_is_in_module(resource))
            return refuse(UST_E_INVALID, "a variable cannot be a parameter");
        if (is_parameter || resource->kind == RESOURCE_MODULE)
            continue;
        draft->forms[model->role_count] = model->form_count;
        model->form_count += resource_is_in_module(resource);
        model->roles[model->role_count++] = (struct role){.id = use->id};
        if (resource->kind == RESOURCE_KERNEL) {
            ++*resource->word;
            prepared->kernels[prepared->kernel_count++] = resource;
        }
    }
    return UST_OK;
}

/* ---- Steps ---- */

static void add_patch(struct draft *draft, struct wire_patch patch) {
    if (draft->patches)
        draft->patches[draft->plan.patch_count] = patch;
    draft->plan.patch_count++;
}

static void patch_form(struct draft *draft, uint32_t index) {
    const ust_step *step = &draft->given->steps[index];
    if (step->kind == UST_STEP_ZERO ||
        (step->kind == UST_STEP_COPY && step->from.device == UST_SCRATCH_ID))
        return;
    uint64_t id = step->kind == UST_STEP_LAUNCH ? step->kernel.id : step->from.id;
    if (resource_is_in_module(job_use_at(draft->job, id)->resource))
        add_patch(draft,
                  (struct wire_patch){.step = index,
                                      .at = draft->forms[role_of(draft, id) - draft->model->roles],
                                      .parameter = PATCH_FORM});
}

/* Either may be a field of the other. `at` is the argument's place in its step. */
static void patch_value(struct draft *draft, uint32_t index, const ust_arg *arg, size_t at) {
    for (uint32_t i = 0; i < draft->given->arg_count; i++) {
        const ust_arg *parameter = &draft->given->args[i];
        uintptr_t start = MAX((uintptr_t)arg->value, (uintptr_t)parameter->value);
        uintptr_t end =
            MIN((uintptr_t)arg->value + arg->size, (uintptr_t)parameter->value + parameter->size);
        if (parameter->access || start >= end)
            continue;
        add_patch(draft, (struct wire_patch){index, (uint32_t)(at + start - (uintptr_t)arg->value),
                                             i, (uint16_t)(start - (uintptr_t)parameter->value),
                                             (uint16_t)(end - start)});
        draft->found |= (uint64_t)1 << i;
    }
}

static void mark_buffer(struct draft *draft, const ust_step *step, uint32_t place,
                        struct wire_arg *wire) {
    struct job_handle range = step_operand(step, place);
    size_t index = parameter_of(draft->given, *range.id);
    bool is_parameter = index < draft->given->arg_count;
    struct role *role = is_parameter ? &draft->model->parameters[index] : role_of(draft, *range.id);
    size_t mapped = 0;
    if (wire->has_map)
        (void)tensor_map_read(wire_arg_map(wire), &(ust_tensor_map){0}, &mapped);
    role->access |= range.access;
    role->is_written_by_launch |= step->kind == UST_STEP_LAUNCH && range.access & UST_WRITE;
    role->has_map |= wire->has_map;
    role->size = MAX(role->size, range.offset + MAX(range.size, mapped));
    if (is_parameter) {
        wire->slot = SLOT_PARAMETER + (uint32_t)index;
        wire->offset = range.offset;
        draft->found |= (uint64_t)1 << index;
    }
}

/* Doing it twice changes nothing. */
static void mark_steps(struct draft *draft) {
    const struct wire_step *wire = draft->model->steps;
    draft->plan.patch_count = 0;
    for (uint32_t i = 0; i < draft->given->step_count && draft->plan.patch_count <= MOST_PATCHES;
         i++) {
        const ust_step *step = &draft->given->steps[i];
        const struct wire_arg *arg = wire_first_arg(wire);
        patch_form(draft, i);
        for (uint32_t k = 0; k < wire->arg_count; k++, arg = wire_next_arg(arg)) {
            if (arg->slot == SLOT_VALUE)
                patch_value(draft, i, &step->args[k], (uintptr_t)(arg + 1) - (uintptr_t)wire);
            else if (arg->slot != SLOT_SCRATCH)
                mark_buffer(draft, step, k, (struct wire_arg *)arg);
        }
        draft->plan.largest_step = MAX(draft->plan.largest_step, (uintptr_t)arg - (uintptr_t)wire);
        wire = (const struct wire_step *)arg;
    }
}

/* ---- The whole ---- */

static ust_status write_plan(struct draft *draft, struct resource *prepared) {
    struct wire_plan *plan = &draft->plan;
    size_t size = sizeof *plan + plan->steps_size + plan->patch_count * sizeof(struct wire_patch);
    if ((prepared->fd = memfd_of_size("understudy-plan", prepared->size = size)) < 0)
        return memfd_refusal();
    char *bytes = memfd_map(prepared->fd, size);
    if (!bytes)
        return memfd_refusal();
    draft->patches = (struct wire_patch *)(bytes + sizeof *plan + plan->steps_size);
    mark_steps(draft);
    memcpy(bytes, plan, sizeof *plan);
    memcpy(bytes + sizeof *plan, draft->model->steps, plan->steps_size);
    munmap(bytes, size);
    return UST_OK;
}

static ust_status make_model(const struct encoder *encoder, struct resource *prepared) {
    const struct heap *heap = core_heap(encoder->all->core);
    const ust_job *given = encoder->given;
    struct job *job = encoder->job;
    size_t steps_size = encoder->size - sizeof(struct wire_job);
    struct model *model = prepared->prepared.model = heap_zalloc(
        heap,
        sizeof *model + job->use_count * (sizeof(struct role) + sizeof(uint32_t)) + steps_size);
    prepared->prepared.kernels =
        (struct resource **)heap_alloc(heap, (job->use_count + 1) * sizeof(struct resource *));
    if (!model || !prepared->prepared.kernels)
        return UST_E_NO_MEMORY;
    char *steps = memcpy(&model->roles[job->use_count], wire_first_step(job->wire), steps_size);
    model->steps = (const struct wire_step *)steps;
    model->options = *given;
    model->options.steps = NULL;
    model->options.args = NULL;
    model->revisits = encoder->revisits;
    model->first_kernel = job->kernel ? job->kernel->id : 0;
    struct draft draft = {.given = given,
                          .job = job,
                          .model = model,
                          .forms = (uint32_t *)(steps + steps_size),
                          .plan = {.step_count = (uint32_t)given->step_count,
                                   .parameter_count = (uint32_t)given->arg_count,
                                   .steps_size = steps_size,
                                   .scratch_size = given->scratch_size}};
    ust_status status = list_parameters(&draft);
    if (status || (status = list_roles(&draft, &prepared->prepared)))
        return status;
    draft.plan.form_count = model->form_count;
    mark_steps(&draft);
    if (draft.plan.patch_count > MOST_PATCHES)
        return refuse(UST_E_LIMIT, "the job's parameters stand in more than 2^20 places");
    if ((size_t)__builtin_popcountll(draft.found) != given->arg_count)
        return refuse(UST_E_INVALID, "one of the job's args is in none of its steps; a value must "
                                     "be the very variable that they point to");
    return write_plan(&draft, prepared);
}

ust_status job_prepare(struct resources *all, const ust_job *given, struct resource *prepared) {
    struct checked_job checked;
    ust_status status = job_check_to_prepare(given, &checked);
    if (status)
        return status;
    if (checked.job.scratch_size > all->core->memory)
        return UST_E_DEVICE_MEMORY;
    void *copy = heap_alloc(core_heap(all->core), job_copy_size(&checked));
    struct encoder encoder = {
        .all = all,
        .job =
            copy ? job_allocate(all, steps_use_count(&checked), steps_wire_size(&checked)) : NULL,
        .size = sizeof(struct wire_job)};
    status = UST_E_NO_MEMORY;
    if (encoder.job) {
        encoder.given = job_copy_structs(&checked, copy);
        if (!(status = encode_steps(&encoder)))
            status = encoder.fills_sealed
                         ? refuse(UST_E_SEALED, "a prepared job fills no sealed buffer")
                         : make_model(&encoder, prepared);
        job_discard(all, encoder.job);
    }
    heap_free(core_heap(all->core), copy);
    return status;
}
