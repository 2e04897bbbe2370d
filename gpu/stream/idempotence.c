#include "gpu/stream/idempotence.h"

#include "gpu/job/copy.h"

/* The `index`th range that a step touches. A value, or a copy of nothing, overlaps no other. */
static struct job_handle touched(const ust_step *step, size_t index) {
    struct job_handle range = step_operand(step, index);
    if (step->kind == UST_STEP_LAUNCH && !range.size)
        range.size = SIZE_MAX - range.offset;
    return range;
}

static struct use *use_of(struct job *job, struct job_handle range) {
    return range.access && *range.device != UST_SCRATCH_ID ? job_use_at(job, *range.id) : NULL;
}

/* Whether a copy or a zero before the step has set all of the range. */
static bool is_own_work(const ust_job *plain, const ust_step *reader, struct job_handle read,
                        const struct resource *buffer) {
    size_t end = MIN(read.offset + read.size, buffer->size);
    for (const ust_step *step = plain->steps; step < reader; step++) {
        if (step->kind == UST_STEP_LAUNCH)
            continue;
        struct job_handle set = touched(step, 0);
        if (ranges_overlap(set, read) && set.offset <= read.offset && set.offset + set.size >= end)
            return true;
    }
    return false;
}

static bool is_written_from(const ust_job *plain, const ust_step *first, struct job_handle read) {
    for (const ust_step *step = first; step < plain->steps + plain->step_count; step++)
        for (size_t i = 0; i < step_operand_count(step); i++)
            if (touched(step, i).access & UST_WRITE && ranges_overlap(touched(step, i), read))
                return true;
    return false;
}

static void widen(struct span *span, struct job_handle range) {
    uint64_t start = span->size ? MIN(span->address, range.offset) : range.offset;
    uint64_t end = MAX(span->address + span->size, range.offset + range.size);
    *span = (struct span){start, end - start};
}

/* It goes backwards, so that a use's `written` spans all writes from the step on. That spares a
 * long job nearly all searches. */
static bool overwrites_a_buffer(struct job *job, const ust_job *plain) {
    for (const ust_step *step = plain->steps + plain->step_count; step-- != plain->steps;) {
        for (size_t i = 0; i < step_operand_count(step); i++) {
            struct job_handle range = touched(step, i);
            struct use *use = use_of(job, range);
            if (use && range.access & UST_WRITE)
                widen(&use->written, range);
        }
        for (size_t i = 0; i < step_operand_count(step); i++) {
            struct job_handle range = touched(step, i);
            const struct use *use = range.access & UST_READ ? use_of(job, range) : NULL;
            if (use && range.offset < use->written.address + use->written.size &&
                use->written.address < range.offset + range.size &&
                is_written_from(plain, step, range) &&
                !is_own_work(plain, step, range, use->resource))
                return true;
        }
    }
    return false;
}

/* Any kernel of a variable's module may read it. */
static bool overwrites_a_variable(struct job *job, const ust_job *plain) {
    for (const ust_step *step = plain->steps; step < plain->steps + plain->step_count; step++) {
        const struct use *use =
            step->kind == UST_STEP_LAUNCH ? NULL : use_of(job, touched(step, 0));
        if (!use || use->resource->kind != RESOURCE_VARIABLE || !step->size)
            continue;
        const ust_step *reader = plain->steps;
        while (reader < step &&
               (reader->kind != UST_STEP_LAUNCH ||
                job_use_at(job, reader->kernel.id)->resource->parent != use->resource->parent))
            reader++;
        if (reader < step && !is_own_work(plain, reader, touched(step, 0), use->resource))
            return true;
    }
    return false;
}

bool job_overwrites_its_input(struct job *job, const ust_job *plain) {
    return overwrites_a_buffer(job, plain) || overwrites_a_variable(job, plain);
}
