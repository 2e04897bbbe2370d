/* Checking a caller's job and putting it in wire form. The same walk runs twice: once to check and
 * measure, and once to write. */
#include <string.h>

#include "gpu/job.h"

_Static_assert(sizeof(struct wire_job) +
                       UST_MAX_STEPS * (sizeof(struct wire_step) + UST_MAX_ARG_BYTES +
                                        UST_MAX_ARGS * (sizeof(struct wire_arg) + 8)) <=
                   JOB_RING / 2,
               "the largest job fits the ring wherever that wraps");

struct encoder {
    ust_device *device;
    const ust_job *given;
    struct job *job; /* NULL on the first walk */
    size_t size;
    uint32_t references;
    bool in_launch; /* the step that it has come to */
    bool launches, fills_sealed, exposes_host;
    bool revisits; /* it names some buffer twice, or to read and write */
};

struct range {
    ust_buffer buffer;
    size_t offset, size;
    ust_access access;
};

static void emit(struct encoder *encoder, const void *data, size_t size) {
    if (encoder->job)
        memcpy((char *)encoder->job->wire + encoder->size, data, size);
    encoder->size += round_up(size, sizeof(uint64_t));
}

static void use(struct encoder *encoder, struct resource *resource, ust_access access) {
    struct job *job = encoder->job;
    encoder->references++;
    if (!job)
        return;
    uint32_t i = 0;
    while (i < job->use_count && job->uses[i].resource != resource)
        i++;
    encoder->revisits |= access == UST_READ_WRITE || (access && i < job->use_count);
    if (i == job->use_count)
        job->uses[job->use_count++] = (struct use){.job = job,
                                                   .resource = resource,
                                                   .epoch = resource->epoch,
                                                   .sent_epoch = resource->epoch};
    job->uses[i].writes |= (access & UST_WRITE) != 0;
    job->uses[i].rereads |=
        access & UST_READ && job->idempotent && job->coalesce != UST_COALESCE_NEVER;
}

static ust_status encode_buffer(struct encoder *encoder, struct range range) {
    struct wire_arg arg = {.slot = SLOT_SCRATCH, .size = sizeof(uint64_t), .offset = range.offset};
    size_t size = encoder->given->scratch_size;
    bool writes = range.access & UST_WRITE;
    if (range.buffer.device != UST_SCRATCH_ID) {
        struct resource *buffer = NULL;
        ust_status status = resource_find(encoder->device, range.buffer.device, range.buffer.id,
                                          KINDS_BUFFER, &buffer);
        if (status || (status = resource_damage(buffer)))
            return status;
        if (encoder->given->warm_up && (writes || buffer->kind == RESOURCE_DEVICE))
            return refuse(UST_E_INVALID,
                          "a warm-up writes only to scratch, and names no device buffer");
        size = buffer->size;
        arg.slot = resource_backing(buffer)->slot;
        arg.offset += buffer->extent.offset;
        encoder->fills_sealed |= writes && buffer->sealed;
        encoder->exposes_host |= writes && encoder->in_launch && buffer->kind == RESOURCE_HOST;
        use(encoder, buffer, range.access);
    } else if (!size) {
        return refuse(UST_E_OUT_OF_RANGE, "the job names its scratch, and has no scratch_size");
    }
    if (range.offset > size || range.size > size - range.offset)
        return refuse_plainly(UST_E_OUT_OF_RANGE);
    emit(encoder, &arg, sizeof arg);
    return UST_OK;
}

static struct range range_of(const ust_arg *arg) {
    return (struct range){arg->buffer, arg->offset, arg->size, arg->access};
}

static ust_status encode_args(struct encoder *encoder, const ust_step *step) {
    size_t bytes = 0;
    for (size_t i = 0; i < step->arg_count; i++) {
        ust_arg copy;
        const ust_arg *arg = arg_at(step, i, &copy);
        if (!arg)
            return UST_E_INVALID;
        if ((unsigned)arg->access > UST_READ_WRITE || (!arg->access && (!arg->value || !arg->size)))
            return refuse(UST_E_INVALID, "an argument has neither a value nor a buffer's access");
        size_t size = arg->access ? sizeof(uint64_t) : arg->size;
        if (size > UST_MAX_ARG_BYTES - bytes)
            return refuse(UST_E_LIMIT, "the arguments are larger than UST_MAX_ARG_BYTES");
        bytes += size;
        ust_status status = arg->access ? encode_buffer(encoder, range_of(arg)) : UST_OK;
        if (status)
            return status;
        if (!arg->access) {
            emit(encoder, &(struct wire_arg){.slot = SLOT_VALUE, .size = (uint32_t)size},
                 sizeof(struct wire_arg));
            emit(encoder, arg->value, size);
        }
    }
    return UST_OK;
}

static ust_dim3 with_defaults(ust_dim3 size) {
    return (ust_dim3){size.x, MAX(size.y, 1), MAX(size.z, 1)};
}

static ust_status encode_launch(struct encoder *encoder, const ust_step *step) {
    struct resource *kernel = NULL;
    ust_status status =
        resource_find(encoder->device, step->kernel.device, step->kernel.id, KINDS_KERNEL, &kernel);
    if (status)
        return status;
    if (!step->grid.x || !step->block.x)
        return refuse(UST_E_BAD_SHAPE, "grid.x or block.x is 0");
    if ((status = args_check(step)))
        return status;
    encoder->launches = true;
    use(encoder, kernel, UST_BY_VALUE);
    struct wire_step wire = {.kind = UST_STEP_LAUNCH,
                             .arg_count = (uint32_t)step->arg_count,
                             .kernel = kernel->slot,
                             .shared_bytes = step->shared_bytes,
                             .grid = with_defaults(step->grid),
                             .block = with_defaults(step->block)};
    emit(encoder, &wire, sizeof wire);
    return encode_args(encoder, step);
}

/* The `index`th range that a checked step touches. Returns false past the last. A value, or a copy
 * of nothing, has no access. */
static bool touched(const ust_step *step, size_t index, struct range *range) {
    if (step->kind == UST_STEP_LAUNCH) {
        ust_arg copy;
        const ust_arg *arg = index < step->arg_count ? arg_at(step, index, &copy) : NULL;
        if (!arg)
            return false;
        *range = range_of(arg);
        range->size = arg->size ? arg->size : SIZE_MAX - arg->offset;
        return true;
    }
    *range = index ? (struct range){step->from, step->from_offset, step->size, UST_READ}
                   : (struct range){step->to, step->to_offset, step->size, UST_WRITE};
    return index < (step->kind == UST_STEP_COPY ? 2U : 1U);
}

static bool overlap(struct range a, struct range b) {
    return a.buffer.device == b.buffer.device && a.buffer.id == b.buffer.id && a.size && b.size &&
           a.offset < b.offset + b.size && b.offset < a.offset + a.size;
}

static ust_status encode_transfer(struct encoder *encoder, const ust_step *step) {
    struct wire_step wire = {
        .kind = step->kind, .arg_count = step->kind == UST_STEP_COPY ? 2 : 1, .size = step->size};
    struct range ranges[2];
    emit(encoder, &wire, sizeof wire);
    for (uint32_t i = 0; i < wire.arg_count; i++) {
        touched(step, i, &ranges[i]);
        ust_status status = encode_buffer(encoder, ranges[i]);
        if (status)
            return status;
    }
    if (step->kind == UST_STEP_COPY && overlap(ranges[0], ranges[1]))
        return refuse(UST_E_INVALID, "the ranges of a copy overlap");
    return UST_OK;
}

/* Whether an earlier copy or zero of the job has set all of the range. */
static bool is_own_work(ust_device *device, const ust_job *given, size_t before,
                        struct range read) {
    struct resource *buffer = NULL;
    if (resource_find(device, read.buffer.device, read.buffer.id, KINDS_BUFFER, &buffer))
        return true; /* scratch */
    size_t end = MIN(read.offset + read.size, buffer->size);
    for (size_t i = 0; i < before; i++) {
        ust_step copy;
        const ust_step *step = step_at(given, i, &copy);
        struct range set;
        if (step->kind != UST_STEP_LAUNCH && touched(step, 0, &set) && overlap(set, read) &&
            set.offset <= read.offset && set.offset + set.size >= end)
            return true;
    }
    return false;
}

static bool is_written_from(const ust_job *given, size_t first, struct range read) {
    for (size_t i = first; i < given->step_count; i++) {
        ust_step copy;
        const ust_step *step = step_at(given, i, &copy);
        struct range range;
        for (size_t k = 0; touched(step, k, &range); k++)
            if (range.access & UST_WRITE && overlap(range, read))
                return true;
    }
    return false;
}

static bool overwrites_its_input(ust_device *device, const ust_job *given) {
    for (size_t i = 0; i < given->step_count; i++) {
        ust_step copy;
        const ust_step *step = step_at(given, i, &copy);
        struct range range;
        for (size_t k = 0; touched(step, k, &range); k++)
            if (range.access & UST_READ && is_written_from(given, i, range) &&
                !is_own_work(device, given, i, range))
                return true;
    }
    return false;
}

static ust_status walk(struct encoder *encoder) {
    encoder->size = sizeof(struct wire_job);
    for (size_t i = 0; i < encoder->given->step_count; i++) {
        ust_step copy;
        const ust_step *step = step_at(encoder->given, i, &copy);
        if (!step)
            return UST_E_INVALID;
        encoder->in_launch = step->kind == UST_STEP_LAUNCH;
        ust_status status =
            encoder->in_launch ? encode_launch(encoder, step) : encode_transfer(encoder, step);
        if (status)
            return status;
    }
    return encoder->launches && encoder->fills_sealed ? UST_E_SEALED : UST_OK;
}

static ust_coalesce coalescing_of(const struct encoder *encoder) {
    const ust_job *given = encoder->given;
    bool can = given->step_count == 1 && encoder->launches && !given->scratch_size &&
               !given->warm_up && !given->alone &&
               (given->idempotent || given->coalesce == UST_COALESCE_ALWAYS);
    return can ? given->coalesce : UST_COALESCE_NEVER;
}

ust_status job_encode(ust_device *device, const ust_job *given, struct job **job) {
    ust_status status = steps_check(given);
    if (status)
        return status;
    if (given->deadline < 0)
        return refuse(UST_E_INVALID, "deadline is negative");
    if ((unsigned)given->coalesce > UST_COALESCE_NEVER)
        return refuse(UST_E_INVALID, "coalesce is not a ust_coalesce");
    if (given->scratch_size > device->info.memory)
        return UST_E_DEVICE_MEMORY;
    struct encoder encoder = {.device = device, .given = given};
    if ((status = CHECK_DURATION(given, deadline)) || (status = walk(&encoder)))
        return status;
    if (!(encoder.job = *job = job_allocate(device, encoder.references, encoder.size)))
        return UST_E_NO_MEMORY;
    encoder.job->idempotent = given->idempotent || given->warm_up;
    encoder.job->coalesce = coalescing_of(&encoder);
    walk(&encoder);
    if (given->idempotent && encoder.revisits && overwrites_its_input(device, given)) {
        heap_free(&device->system->heap, encoder.job);
        return UST_E_NOT_IDEMPOTENT;
    }
    *encoder.job->wire = (struct wire_job){.size = (uint32_t)encoder.size,
                                           .step_count = (uint8_t)given->step_count,
                                           .fills_sealed = encoder.fills_sealed,
                                           .scratch_size = given->scratch_size};
    encoder.job->warm_up = given->warm_up;
    encoder.job->alone = given->alone || encoder.fills_sealed;
    encoder.job->exposes_host = encoder.exposes_host;
    encoder.job->deadline = option_or(given->deadline, device->options.deadline);
    return UST_OK;
}
