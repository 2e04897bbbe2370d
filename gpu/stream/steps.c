#include "gpu/stream/steps.h"

#include <string.h>

#include "gpu/job/tensor_map.h"
#include "gpu/stream/idempotence.h"

_Static_assert(sizeof(ust_tensor_map) <= TENSOR_MAP_SIZE, "it is counted as that");
_Static_assert(sizeof(struct wire_job) +
                       UST_MAX_STEPS *
                           (sizeof(struct wire_step) + UST_MAX_ARG_BYTES +
                            (UST_MAX_ARGS + UST_MAX_FURTHER) * (sizeof(struct wire_arg) + 8) +
                            UST_MAX_FURTHER * sizeof(struct wire_field)) <=
                   JOB_RING / 2,
               "the largest job fits the ring wherever that wraps");

static void *next_bytes(const struct encoder *encoder) {
    return (char *)encoder->job->wire + encoder->size;
}

void encode_bytes(struct encoder *encoder, const void *data, size_t size) {
    if (data)
        memcpy(next_bytes(encoder), data, size);
    encoder->size += round_up(size, sizeof(uint64_t));
}

void encode_value(struct encoder *encoder, const void *value, size_t size) {
    encode_bytes(encoder, &(struct wire_arg){.slot = SLOT_VALUE, .size = (uint16_t)size},
                 sizeof(struct wire_arg));
    encode_bytes(encoder, value, size);
}

/* ---- Uses ---- */

/* A module's kernels share its variables unseen. So their jobs are readers of the module, and one
 * that names a variable is a writer. */
static ust_status order_by_module(struct encoder *encoder, const struct resource *member) {
    struct resource *module = member->parent;
    bool writes = member->kind == RESOURCE_VARIABLE;
    if (!writes && module->state == RESOURCE_MADE &&
        (!module->module.variables || member->kernel.native))
        return UST_OK;
    ust_status status =
        resource_find(encoder->all, encoder->all->core->id, module->id, KINDS_MODULE, &module);
    if (!status)
        job_add_use(encoder->all, encoder->job, module)->access.writes |= writes;
    encoder->revisits |= writes;
    return status;
}

static ust_status admit_buffer(struct encoder *encoder, const struct resource *buffer, bool writes,
                               bool in_launch) {
    ust_status status = buffer_damage(encoder->all, buffer);
    if (status)
        return status;
    if (encoder->given->warm_up && (writes || buffer->kind == RESOURCE_DEVICE))
        return refuse(UST_E_INVALID,
                      "a warm-up writes only to scratch, and names no device buffer");
    if (in_launch && buffer->kind == RESOURCE_VARIABLE)
        return refuse(UST_E_INVALID, "a variable is for copies and zeroes, and is no argument");
    encoder->fills_sealed |= writes && buffer->sealed;
    encoder->job->exposes_host |= writes && in_launch && buffer->kind == RESOURCE_HOST;
    return UST_OK;
}

ust_status encode_use(struct encoder *encoder, const struct job_handle *handle, bool in_launch,
                      struct resource **resource) {
    struct job *job = encoder->job;
    ust_status status = resource_find(encoder->all, *handle->device, *handle->id,
                                      handle->access ? KINDS_BUFFER : KINDS_KERNEL, resource);
    if (status)
        return status;
    uint32_t before = job->use_count;
    struct use *use = job_add_use(encoder->all, job, *resource);
    bool again = job->use_count == before;
    bool writes = handle->access & UST_WRITE;
    encoder->revisits |= handle->access == UST_READ_WRITE || (handle->access && again);
    use->access.writes |= writes;
    use->rereads |=
        handle->access & UST_READ && job->idempotent && job->coalesce != UST_COALESCE_NEVER;
    if (!again && resource_is_in_module(*resource) &&
        (status = order_by_module(encoder, *resource)))
        return status;
    return handle->access ? admit_buffer(encoder, *resource, writes, in_launch) : UST_OK;
}

/* ---- Arguments ---- */

ust_status encode_range(struct encoder *encoder, const struct job_handle *range, bool in_launch,
                        struct wire_arg **arg) {
    struct wire_arg *wire = *arg = next_bytes(encoder);
    *wire = (struct wire_arg){.slot = SLOT_SCRATCH,
                              .size = sizeof(uint64_t),
                              .access = (uint8_t)range->access,
                              .is_sized = range->size || !in_launch,
                              .offset = range->offset};
    size_t size = encoder->given->scratch_size;
    if (*range->device != UST_SCRATCH_ID) {
        struct resource *buffer = NULL;
        ust_status status = encode_use(encoder, range, in_launch, &buffer);
        if (status)
            return status;
        size = buffer->size;
        wire->slot = id_index(resource_backing(buffer)->id);
        wire->offset += buffer->extent.offset;
    } else if (!size) {
        return refuse(UST_E_OUT_OF_RANGE, "the job names its scratch, and has no scratch_size");
    }
    if (range->offset > size || range->size > size - range->offset)
        return refuse_plainly(UST_E_OUT_OF_RANGE);
    encoder->size += sizeof *wire;
    encode_bytes(encoder, &(uint64_t){wire->is_sized ? range->size : size - range->offset},
                 sizeof(uint64_t));
    return UST_OK;
}

HOT_INLINE ust_status encode_operand(struct encoder *encoder, const ust_step *step, uint32_t index,
                                     struct wire_arg **arg) {
    struct job_handle range = step_operand(step, index);
    return encode_range(encoder, &range, step->kind == UST_STEP_LAUNCH, arg);
}

static ust_status encode_field(struct encoder *encoder, const ust_step *step,
                               const ust_arg *further, struct wire_arg *wire) {
    struct wire_field field = {0};
    uint32_t holders = 0;
    for (uint32_t i = 0; i < step->arg_count; i++) {
        const ust_arg *arg = &step->args[i];
        if (arg_holds(arg, further->value,
                      further->tensor_map ? TENSOR_MAP_SIZE : sizeof(uint64_t))) {
            field = (struct wire_field){
                i, (uint32_t)((uintptr_t)further->value - (uintptr_t)arg->value)};
            holders++;
        }
    }
    if (holders != 1)
        return refuse(UST_E_INVALID,
                      "a further buffer's value is not a field of exactly one of the arguments");
    wire->has_field = true;
    wire->size += sizeof field;
    encode_bytes(encoder, &field, sizeof field);
    return UST_OK;
}

static ust_status encode_map(struct encoder *encoder, const ust_tensor_map *given,
                             struct wire_arg *wire) {
    ust_tensor_map map;
    size_t extent = 0;
    ust_status status = tensor_map_read(given, &map, &extent);
    if (status)
        return status;
    if (wire->offset % TENSOR_ALIGNMENT)
        return refuse(UST_E_INVALID, "a tensor map's offset is not a multiple of 16");
    if (extent > wire_arg_extent(wire))
        return refuse(UST_E_OUT_OF_RANGE, "a tensor map reaches past its buffer or its size");
    wire->has_map = true;
    wire->size += sizeof map;
    encode_bytes(encoder, &map, sizeof map);
    return UST_OK;
}

static ust_status encode_args(struct encoder *encoder, const ust_step *step,
                              struct wire_step *wire) {
    ust_status status = UST_OK;
    for (uint32_t i = 0; !status && i < wire->arg_count; i++) {
        const ust_arg *arg = step_arg(step, i);
        struct wire_arg *made = NULL;
        if (!arg->access) {
            encode_value(encoder, arg->value, arg->size);
        } else if (!(status = encode_operand(encoder, step, i, &made))) {
            if (i >= step->arg_count && arg->value)
                status = encode_field(encoder, step, arg, made);
            if (!status && arg->tensor_map)
                status = encode_map(encoder, arg->tensor_map, made);
            wire->has_fills |= made->has_field || made->has_map;
        }
    }
    return status;
}

/* ---- Steps ---- */

static ust_dim3 with_defaults(ust_dim3 size) {
    return (ust_dim3){size.x, MAX(size.y, 1), MAX(size.z, 1)};
}

static ust_status encode_launch(struct encoder *encoder, const ust_step *step,
                                struct wire_step *wire) {
    struct resource *kernel = NULL;
    struct job_handle handle = {.device = &step->kernel.device, .id = &step->kernel.id};
    ust_status status = encode_use(encoder, &handle, true, &kernel);
    if (status)
        return status;
    if (!encoder->job->kernel)
        encoder->job->kernel = kernel;
    wire->kernel = id_index(kernel->id);
    wire->further_count = (uint8_t)step->further_count;
    wire->shared_bytes = step->shared_bytes;
    wire->grid = with_defaults(step->grid);
    wire->block = with_defaults(step->block);
    if (step->cluster.x) {
        ust_dim3 cluster = with_defaults(step->cluster);
        memcpy(wire->cluster,
               (uint8_t[]){(uint8_t)cluster.x, (uint8_t)cluster.y, (uint8_t)cluster.z},
               sizeof wire->cluster);
    }
    wire->cooperative = step->cooperative;
    wire->programmatic =
        step->programmatic && step != encoder->given->steps && step[-1].kind == UST_STEP_LAUNCH;
    return encode_args(encoder, step, wire);
}

static ust_status encode_transfer(struct encoder *encoder, const ust_step *step,
                                  struct wire_step *wire) {
    ust_status status = UST_OK;
    wire->size = step->size;
    for (uint32_t i = 0; !status && i < wire->arg_count; i++)
        status = encode_operand(encoder, step, i, &(struct wire_arg *){NULL});
    if (!status && step->kind == UST_STEP_COPY &&
        ranges_overlap(step_operand(step, 0), step_operand(step, 1)))
        return refuse(UST_E_INVALID, "the ranges of a copy overlap");
    return status;
}

ust_status encode_steps(struct encoder *encoder) {
    const ust_job *given = encoder->given;
    for (size_t i = 0; i < given->step_count; i++) {
        const ust_step *step = &given->steps[i];
        struct wire_step *wire = next_bytes(encoder);
        *wire = (struct wire_step){.kind = (uint8_t)step->kind,
                                   .arg_count = (uint8_t)step_operand_count(step)};
        encoder->size += sizeof *wire;
        ust_status status = step->kind == UST_STEP_LAUNCH ? encode_launch(encoder, step, wire)
                                                          : encode_transfer(encoder, step, wire);
        if (status)
            return status;
    }
    if (encoder->job->kernel && encoder->fills_sealed)
        return UST_E_SEALED;
    if (given->idempotent && encoder->revisits && job_overwrites_its_input(encoder->job, given))
        return UST_E_NOT_IDEMPOTENT;
    return UST_OK;
}
