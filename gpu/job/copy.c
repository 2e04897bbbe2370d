/* A copy is the job, its steps, all their arguments, and then the values. */
#include "gpu/job/copy.h"

#include <string.h>

#include "base/compiler.h"
#include "base/status.h"

/* An element of an array whose stride is its first element's size: in place if it is of this
 * release, and otherwise in `spare`. NULL if it is refused, with UST_E_INVALID. */
HOT_INLINE const void *element_of(const void *array, size_t index, void *spare, size_t size) {
    size_t stride = *(const size_t *)array;
    const void *element = (const char *)array + index * stride;
    if (LIKELY(stride == size && *(const size_t *)element == size))
        return element;
    return options_read(spare, size, element) ? NULL : spare;
}

static ust_status check_further(const ust_step *step, struct checked_job *checked) {
    if (step->further_count > UST_MAX_FURTHER)
        return refuse(UST_E_LIMIT, "further_count is above UST_MAX_FURTHER");
    if (!step->further)
        return refuse(UST_E_INVALID, "further is NULL");
    for (size_t i = 0; i < step->further_count; i++) {
        ust_arg spare;
        const ust_arg *arg = element_of(step->further, i, &spare, sizeof spare);
        if (!arg)
            return UST_E_INVALID;
        if (!arg->access || (unsigned)arg->access > UST_READ_WRITE)
            return refuse(UST_E_INVALID, "one of further is not a buffer with its access");
        checked->is_plain &= arg != &spare;
    }
    checked->handle_count += (uint32_t)step->further_count;
    checked->arg_count += (uint32_t)step->further_count;
    return UST_OK;
}

static ust_status check_launch(const ust_step *step, struct checked_job *checked) {
    /* A step that is all zeroes is better refused for its kernel, when that is looked up. */
    if (step->kernel.device && (!step->grid.x || !step->block.x))
        return refuse(UST_E_BAD_SHAPE, "grid.x or block.x is 0");
    if (step->arg_count > UST_MAX_ARGS)
        return refuse(UST_E_LIMIT, "arg_count is above UST_MAX_ARGS");
    if (step->arg_count && !step->args)
        return refuse(UST_E_INVALID, "args is NULL");
    size_t bytes = 0;
    for (size_t i = 0; i < step->arg_count; i++) {
        ust_arg spare;
        const ust_arg *arg = element_of(step->args, i, &spare, sizeof spare);
        if (!arg)
            return UST_E_INVALID;
        if ((unsigned)arg->access > UST_READ_WRITE || (!arg->access && (!arg->value || !arg->size)))
            return refuse(UST_E_INVALID, "an argument has neither a value nor a buffer's access");
        size_t size = arg->access ? sizeof(uint64_t) : arg->size;
        if (size > UST_MAX_ARG_BYTES - bytes)
            return refuse(UST_E_LIMIT, "the arguments are larger than UST_MAX_ARG_BYTES");
        bytes += size;
        checked->is_plain &= arg != &spare;
        checked->handle_count += arg->access != UST_BY_VALUE;
        checked->value_bytes += arg->access ? 0 : round_up(size, sizeof(uint64_t));
    }
    checked->arg_count += (uint32_t)step->arg_count;
    return step->further_count ? check_further(step, checked) : UST_OK;
}

static ust_status check_head(const ust_job *job) {
    if (job->step_count > UST_MAX_STEPS)
        return refuse(UST_E_LIMIT, "step_count is above UST_MAX_STEPS");
    if (job->step_count && !job->steps)
        return refuse(UST_E_INVALID, "steps is NULL");
    if (job->deadline < 0)
        return refuse(UST_E_INVALID, "deadline is negative");
    if ((unsigned)job->coalesce > UST_COALESCE_NEVER)
        return refuse(UST_E_INVALID, "coalesce is not a ust_coalesce");
    return CHECK_DURATION(job, deadline);
}

ust_status job_check(const ust_job *given, struct checked_job *checked) {
    if (!given)
        return refuse(UST_E_INVALID, "the job is NULL");
    ust_job spare_job;
    const ust_job *job = element_of(given, 0, &spare_job, sizeof spare_job);
    if (!job)
        return UST_E_INVALID;
    *checked = (struct checked_job){.job = *job, .is_plain = true};
    checked->job.struct_size = sizeof *job;
    ust_status status = check_head(job);
    for (size_t i = 0; !status && i < job->step_count; i++) {
        ust_step spare;
        const ust_step *step = element_of(job->steps, i, &spare, sizeof spare);
        if (!step)
            return UST_E_INVALID;
        if ((unsigned)step->kind > UST_STEP_ZERO)
            return refuse(UST_E_INVALID, "a step's kind is not a ust_step_kind");
        checked->is_plain &= step != &spare;
        checked->handle_count += step->kind == UST_STEP_COPY ? 2 : 1;
        if (step->kind == UST_STEP_LAUNCH)
            status = check_launch(step, checked);
    }
    return status;
}

/* Of an array that has been checked. */
HOT_INLINE void copy_element(const void *array, size_t index, void *into, size_t size) {
    const size_t *element = (const size_t *)((const char *)array + index * *(const size_t *)array);
    if (LIKELY(*element == size))
        memcpy(into, element, size);
    else
        (void)options_read(into, size, element);
    memcpy(into, &size, sizeof size);
}

ust_job *job_copy(const struct checked_job *checked, void *memory) {
    ust_job *job = memory;
    ust_step *steps = (ust_step *)(job + 1);
    ust_arg *args = (ust_arg *)(steps + checked->job.step_count);
    char *values = (char *)(args + checked->arg_count);
    *job = checked->job;
    job->steps = steps;
    for (size_t i = 0; i < job->step_count; i++) {
        ust_step *step = &steps[i];
        copy_element(checked->job.steps, i, step, sizeof *step);
        const ust_arg *given = step->args;
        step->args = args;
        step->arg_count = step->kind == UST_STEP_LAUNCH ? step->arg_count : 0;
        for (size_t k = 0; k < step->arg_count; k++, args++) {
            copy_element(given, k, args, sizeof *args);
            if (!args->access) {
                args->value = memcpy(values, args->value, args->size);
                values += round_up(args->size, sizeof(uint64_t));
            }
        }
        given = step->further;
        step->further = args;
        step->further_count = step->kind == UST_STEP_LAUNCH ? step->further_count : 0;
        for (size_t k = 0; k < step->further_count; k++)
            copy_element(given, k, args++, sizeof *args);
    }
    return job;
}
