/* Submitting a prepared job. */
#include "gpu/job/tensor_map.h"
#include "gpu/stream/prepared.h"

ust_status submission_open(struct resources *all, ust_job *plain, struct resource **prepared) {
    ust_status status =
        resource_find(all, plain->prepared.device, plain->prepared.id, KINDS_PREPARED, prepared);
    if (status)
        return status;
    const ust_job *options = &(*prepared)->prepared.model->options;
    if (plain->arg_count != options->arg_count)
        status =
            refuse(UST_E_BAD_ARGUMENTS, "the job has not as many args as it was prepared with");
    else if (plain->idempotent && !options->idempotent)
        status = refuse(UST_E_NOT_IDEMPOTENT, "the job was not prepared as idempotent");
    plain->scratch_size = options->scratch_size;
    plain->idempotent = options->idempotent;
    plain->alone |= options->alone;
    plain->timed |= options->timed;
    plain->deadline = option_or(plain->deadline, options->deadline);
    plain->max_attempts = plain->max_attempts ? plain->max_attempts : options->max_attempts;
    if (status)
        resource_release(all, *prepared);
    return status;
}

/* A kernel or a variable may bring its module. */
void submission_add_room(const struct resource *prepared, uint32_t *use_count, size_t *wire_size) {
    const struct model *model = prepared->prepared.model;
    *use_count += 1 + model->role_count + model->form_count;
    *wire_size += sizeof(struct wire_step) + sizeof(struct wire_arg) +
                  round_up(model->form_count, sizeof(uint64_t));
}

static ust_status check_buffer(const struct role *role, const struct wire_arg *wire) {
    if (wire_arg_extent(wire) < role->size)
        return refuse(UST_E_OUT_OF_RANGE, "the prepared job reaches past one of its args");
    if (role->has_map && wire->offset % TENSOR_ALIGNMENT)
        return refuse(UST_E_INVALID, "a tensor map's offset is not a multiple of 16");
    return UST_OK;
}

static ust_status encode_parameter(struct encoder *encoder, const ust_arg *arg,
                                   const struct role *role) {
    if (!arg->access != !role->access || (role->access & ~arg->access) || arg->tensor_map ||
        (arg->access ? arg->buffer.device == UST_SCRATCH_ID : arg->size != role->size))
        return refuse(UST_E_BAD_ARGUMENTS,
                      "one of the job's args has not the kind, size or access of its parameter");
    if (!arg->access) {
        encode_value(encoder, arg->value, arg->size);
        return UST_OK;
    }
    struct wire_arg *wire = NULL;
    struct job_handle range = {&arg->buffer.device, &arg->buffer.id, role->access, arg->offset,
                               arg->size};
    bool exposed_host = encoder->job->exposes_host;
    ust_status status = encode_range(encoder, &range, true, &wire);
    if (!role->is_written_by_launch)
        encoder->job->exposes_host = exposed_host;
    return status ? status : check_buffer(role, wire);
}

static bool meet(const ust_arg *a, const ust_arg *b) {
    return a->access && b->access && a->buffer.id == b->buffer.id &&
           (!b->size || a->offset < b->offset + b->size) &&
           (!a->size || b->offset < a->offset + a->size);
}

/* What was checked of its copies and its idempotence holds only while its buffers are apart. */
static bool shares_what_is_written(const struct model *model, const ust_job *given) {
    for (size_t i = 0; i < given->arg_count; i++) {
        const ust_arg *arg = &given->args[i];
        ust_access access = model->parameters[i].access;
        for (size_t k = 0; k < i; k++)
            if ((access | model->parameters[k].access) & UST_WRITE && meet(arg, &given->args[k]))
                return true;
        for (uint32_t k = 0; access && k < model->role_count; k++)
            if (model->roles[k].id == arg->buffer.id &&
                (access | model->roles[k].access) & UST_WRITE)
                return true;
    }
    return false;
}

ust_status encode_submission(struct encoder *encoder) {
    const ust_job *given = encoder->given;
    struct job *job = encoder->job;
    const struct model *model = job->prepared->prepared.model;
    ust_status status = UST_OK;
    for (uint32_t i = 0; !status && i < model->role_count; i++) {
        const struct role *role = &model->roles[i];
        struct resource *resource = NULL;
        struct job_handle handle = {&encoder->all->core->id, &role->id, role->access, 0, 0};
        status = encode_use(encoder, &handle, role->is_written_by_launch, &resource);
        if (role->id == model->first_kernel)
            job->kernel = resource;
    }
    struct wire_step step = {.kind = STEP_PLAN,
                             .arg_count = (uint8_t)(given->arg_count + 1),
                             .kernel = id_index(job->prepared->id),
                             .size = model->options.step_count};
    encode_bytes(encoder, &step, sizeof step);
    for (size_t i = 0; !status && i < given->arg_count; i++)
        status = encode_parameter(encoder, &given->args[i], &model->parameters[i]);
    if (status)
        return status;
    encode_value(encoder, NULL, model->form_count); /* see contain_choose_forms */
    encoder->revisits = model->revisits;
    if (shares_what_is_written(model, given))
        return refuse(UST_E_INVALID, "one of the job's args is another of its buffers as well, "
                                     "and is written");
    return encoder->fills_sealed ? UST_E_SEALED : UST_OK;
}
