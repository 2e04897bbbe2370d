#include "gpu/stream/encode.h"

#include <string.h>

#include "gpu/job/copy.h"
#include "gpu/stream/describe.h"
#include "gpu/stream/doubt.h"

_Static_assert(sizeof(struct wire_job) +
                       UST_MAX_STEPS *
                           (sizeof(struct wire_step) + UST_MAX_ARG_BYTES +
                            (UST_MAX_ARGS + UST_MAX_FURTHER) * (sizeof(struct wire_arg) + 8)) <=
                   JOB_RING / 2,
               "the largest job fits the ring wherever that wraps");

struct encoder {
    struct resources *all;
    const ust_job *given; /* plain */
    struct job *job;
    size_t size;
    bool fills_sealed;
    bool revisits; /* it names some buffer twice, or to read and write */
};

static void emit(struct encoder *encoder, const void *data, size_t size) {
    memcpy((char *)encoder->job->wire + encoder->size, data, size);
    encoder->size += round_up(size, sizeof(uint64_t));
}

/* The place of the use with this id, or where it would go. */
static struct use *use_at(struct job *job, uint64_t id) {
    uint32_t low = 0;
    for (uint32_t high = job->use_count; low < high;) {
        uint32_t middle = (low + high) / 2;
        if (job->uses[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return &job->uses[low];
}

static ust_status add_use(struct encoder *encoder, struct job_handle handle,
                          struct resource **resource) {
    struct job *job = encoder->job;
    ust_status status = resource_find(encoder->all, *handle.device, *handle.id,
                                      handle.access ? KINDS_BUFFER : KINDS_KERNEL, resource);
    if (status)
        return status;
    struct use *use = use_at(job, *handle.id);
    struct use *end = job->uses + job->use_count;
    bool again = use < end && use->resource == *resource;
    if (again) {
        resource_release(encoder->all, *resource);
    } else {
        memmove(use + 1, use, (size_t)(end - use) * sizeof *use);
        *use = (struct use){.job = job, .resource = *resource, .id = *handle.id};
        job->use_count++;
    }
    encoder->revisits |= handle.access == UST_READ_WRITE || (handle.access && again);
    use->access.writes |= (handle.access & UST_WRITE) != 0;
    use->rereads |=
        handle.access & UST_READ && job->idempotent && job->coalesce != UST_COALESCE_NEVER;
    return UST_OK;
}

static ust_status encode_buffer(struct encoder *encoder, struct job_handle range, bool in_launch) {
    struct wire_arg arg = {.slot = SLOT_SCRATCH,
                           .size = sizeof(uint64_t),
                           .access = (uint8_t)range.access,
                           .is_sized = range.size || !in_launch,
                           .offset = range.offset};
    size_t size = encoder->given->scratch_size;
    bool writes = range.access & UST_WRITE;
    if (*range.device != UST_SCRATCH_ID) {
        struct resource *buffer = NULL;
        ust_status status = add_use(encoder, range, &buffer);
        if (status || (status = buffer_damage(encoder->all, buffer)))
            return status;
        if (encoder->given->warm_up && (writes || buffer->kind == RESOURCE_DEVICE))
            return refuse(UST_E_INVALID,
                          "a warm-up writes only to scratch, and names no device buffer");
        size = buffer->size;
        arg.slot = id_index(resource_backing(buffer)->id);
        arg.offset += buffer->extent.offset;
        encoder->fills_sealed |= writes && buffer->sealed;
        encoder->job->exposes_host |= writes && in_launch && buffer->kind == RESOURCE_HOST;
    } else if (!size) {
        return refuse(UST_E_OUT_OF_RANGE, "the job names its scratch, and has no scratch_size");
    }
    if (range.offset > size || range.size > size - range.offset)
        return refuse_plainly(UST_E_OUT_OF_RANGE);
    emit(encoder, &arg, sizeof arg);
    emit(encoder, &(uint64_t){arg.is_sized ? range.size : size - range.offset}, arg.size);
    return UST_OK;
}

static bool overlap(struct job_handle a, struct job_handle b) {
    return *a.device == *b.device && *a.id == *b.id && a.size && b.size &&
           a.offset < b.offset + b.size && b.offset < a.offset + a.size;
}

static ust_dim3 with_defaults(ust_dim3 size) {
    return (ust_dim3){size.x, MAX(size.y, 1), MAX(size.z, 1)};
}

static ust_status encode_step(struct encoder *encoder, const ust_step *step) {
    bool launches = step->kind == UST_STEP_LAUNCH;
    struct wire_step wire = {.kind = step->kind, .arg_count = (uint16_t)step_operand_count(step)};
    ust_status status = UST_OK;
    if (launches) {
        struct resource *kernel = NULL;
        struct job_handle handle = {.device = &step->kernel.device, .id = &step->kernel.id};
        if ((status = add_use(encoder, handle, &kernel)))
            return status;
        if (!encoder->job->kernel)
            encoder->job->kernel = kernel;
        wire.kernel = id_index(kernel->id);
        wire.further_count = (uint8_t)step->further_count;
        wire.shared_bytes = step->shared_bytes;
        wire.grid = with_defaults(step->grid);
        wire.block = with_defaults(step->block);
    } else {
        wire.size = step->size;
    }
    emit(encoder, &wire, sizeof wire);
    for (uint32_t i = 0; !status && i < wire.arg_count; i++) {
        struct job_handle operand = step_operand(step, i);
        if (operand.access) {
            status = encode_buffer(encoder, operand, launches);
            continue;
        }
        emit(encoder, &(struct wire_arg){.slot = SLOT_VALUE, .size = (uint16_t)operand.size},
             sizeof(struct wire_arg));
        emit(encoder, step->args[i].value, operand.size);
    }
    if (!status && step->kind == UST_STEP_COPY &&
        overlap(step_operand(step, 0), step_operand(step, 1)))
        return refuse(UST_E_INVALID, "the ranges of a copy overlap");
    return status;
}

/* ---- Whether running it twice does no harm ---- */

/* The `index`th range that a step touches. A value, or a copy of nothing, overlaps no other. */
static struct job_handle touched(const ust_step *step, size_t index) {
    struct job_handle range = step_operand(step, index);
    if (step->kind == UST_STEP_LAUNCH && !range.size)
        range.size = SIZE_MAX - range.offset;
    return range;
}

/* Whether an earlier copy or zero of the job has set all of the range. */
static bool is_own_work(const struct encoder *encoder, size_t before, struct job_handle read) {
    size_t end = MIN(read.offset + read.size, use_at(encoder->job, *read.id)->resource->size);
    for (const ust_step *step = encoder->given->steps; before--; step++) {
        if (step->kind == UST_STEP_LAUNCH)
            continue;
        struct job_handle set = touched(step, 0);
        if (overlap(set, read) && set.offset <= read.offset && set.offset + set.size >= end)
            return true;
    }
    return false;
}

static bool is_written_from(const ust_job *given, size_t first, struct job_handle read) {
    for (const ust_step *step = given->steps + first; step < given->steps + given->step_count;
         step++)
        for (size_t i = 0; i < step_operand_count(step); i++)
            if (touched(step, i).access & UST_WRITE && overlap(touched(step, i), read))
                return true;
    return false;
}

static bool overwrites_its_input(const struct encoder *encoder) {
    const ust_job *given = encoder->given;
    for (size_t i = 0; i < given->step_count; i++) {
        for (size_t k = 0; k < step_operand_count(&given->steps[i]); k++) {
            struct job_handle range = touched(&given->steps[i], k);
            if (range.access & UST_READ && *range.device != UST_SCRATCH_ID &&
                use_at(encoder->job, *range.id)->access.writes &&
                is_written_from(given, i, range) && !is_own_work(encoder, i, range))
                return true;
        }
    }
    return false;
}

/* ---- The whole ---- */

static ust_coalesce coalescing_of(const ust_job *given) {
    bool can = given->step_count == 1 && given->steps->kind == UST_STEP_LAUNCH &&
               !given->scratch_size && !given->warm_up && !given->alone && !given->timed &&
               (given->idempotent || given->coalesce == UST_COALESCE_ALWAYS);
    return can ? given->coalesce : UST_COALESCE_NEVER;
}

static ust_status encode(struct encoder *encoder, ust_address address) {
    const ust_job *given = encoder->given;
    const struct core *core = encoder->all->core;
    struct job *job = encoder->job;
    job->idempotent = given->idempotent || given->warm_up;
    job->coalesce = coalescing_of(given);
    for (size_t i = 0; i < given->step_count; i++) {
        ust_status status = encode_step(encoder, &given->steps[i]);
        if (status)
            return status;
    }
    if (job->kernel && encoder->fills_sealed)
        return UST_E_SEALED;
    if (given->idempotent && encoder->revisits && overwrites_its_input(encoder))
        return UST_E_NOT_IDEMPOTENT;
    *job->wire = (struct wire_job){.size = (uint32_t)encoder->size,
                                   .step_count = (uint8_t)given->step_count,
                                   .fills_sealed = encoder->fills_sealed,
                                   .scratch_size = given->scratch_size};
    job->starts_afresh = given->idempotent && encoder->revisits && room_watch_is_for_batch();
    if (job_reads_doubt(encoder->all, job))
        return refuse(UST_E_SUSPECT, DOUBT_WORDS ": set it again, or call ust_buffer_restore");
    job->warm_up = given->warm_up;
    job->alone = given->alone || encoder->fills_sealed;
    job->timed = given->timed;
    job->max_attempts = given->max_attempts ? given->max_attempts : core->options.max_attempts;
    job->deadline = option_or(given->deadline, core->options.deadline);
    job->drops_before = given->scratch_size > LARGE_SCRATCH ? encoder->all->drops_begun : 0;
    job->address = address;
    return completion_create(core->system, address, describe_room(job), &job->completion);
}

static ust_status encode_plain(struct resources *all, const struct checked_job *checked,
                               const ust_job *plain, ust_address address, struct job **job) {
    size_t steps = plain->step_count;
    size_t most = sizeof(struct wire_job) + steps * sizeof(struct wire_step) +
                  checked->value_bytes +
                  (checked->arg_count + 2 * steps) * (sizeof(struct wire_arg) + sizeof(uint64_t));
    if (!(*job = job_allocate(all, checked->handle_count, most)))
        return UST_E_NO_MEMORY;
    struct encoder encoder = {
        .all = all, .given = plain, .job = *job, .size = sizeof(struct wire_job)};
    ust_status status = encode(&encoder, address);
    if (status)
        job_discard(all, *job);
    return status;
}

/* A program of another release has other structs, so its job is copied first. */
ust_status job_encode(struct resources *all, const ust_job *given, ust_address address,
                      struct job **job) {
    struct checked_job checked;
    ust_status status = job_check(given, &checked);
    if (status)
        return status;
    if (checked.job.scratch_size > all->core->memory)
        return UST_E_DEVICE_MEMORY;
    if (checked.is_plain)
        return encode_plain(all, &checked, &checked.job, address, job);
    uint64_t small[256];
    size_t size = job_copy_size(&checked);
    void *copy = size <= sizeof small ? small : heap_alloc(core_heap(all->core), size);
    if (!copy)
        return UST_E_NO_MEMORY;
    status = encode_plain(all, &checked, job_copy(&checked, copy), address, job);
    if (copy != small)
        heap_free(core_heap(all->core), copy);
    return status;
}
