/* A copy is the job, its steps, all their arguments, and then the values. */
#include "gpu/job/copy.h"

#include <string.h>

#include "base/compiler.h"
#include "base/status.h"
#include "gpu/ipc/protocol.h"
#include "gpu/job/tensor_map.h"

enum { LARGEST_CLUSTER = 16, MOST_PREPARED_BYTES = 64 << 20 };

/* An element of an array whose stride is its first element's size: in place if it is of this
 * release, and otherwise in `spare`. NULL if it is refused, with UST_E_INVALID. */
HOT_INLINE const void *element_of(const void *array, size_t index, void *spare, size_t size) {
    size_t stride = *(const size_t *)array;
    const void *element = (const char *)array + index * stride;
    if (LIKELY(stride == size && *(const size_t *)element == size))
        return element;
    return options_read(spare, size, element) ? NULL : spare;
}

static ust_status check_tensor_map(const ust_arg *arg, struct checked_job *checked) {
    if (!arg->access)
        return refuse(UST_E_INVALID, "a tensor map needs a buffer with its access");
    checked->value_bytes += sizeof(ust_tensor_map);
    return tensor_map_read(arg->tensor_map, &(ust_tensor_map){0}, &(size_t){0});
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
        if (arg->tensor_map && !arg->value)
            return refuse(UST_E_INVALID, "a tensor map in further needs a field as its value");
        ust_status status = arg->tensor_map ? check_tensor_map(arg, checked) : UST_OK;
        if (status)
            return status;
        checked->is_plain &= arg != &spare;
        checked->launch_bytes += arg->tensor_map ? TENSOR_MAP_SIZE : 0;
    }
    checked->handle_count += (uint32_t)step->further_count;
    checked->arg_count += (uint32_t)step->further_count;
    return UST_OK;
}

HOT_INLINE ust_status check_args(const ust_arg *args, size_t count, struct checked_job *checked) {
    if (count > UST_MAX_ARGS)
        return refuse(UST_E_LIMIT, "arg_count is above UST_MAX_ARGS");
    if (count && !args)
        return refuse(UST_E_INVALID, "args is NULL");
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        ust_arg spare;
        const ust_arg *arg = element_of(args, i, &spare, sizeof spare);
        if (!arg)
            return UST_E_INVALID;
        if ((unsigned)arg->access > UST_READ_WRITE || (!arg->access && (!arg->value || !arg->size)))
            return refuse(UST_E_INVALID, "an argument has neither a value nor a buffer's access");
        size_t size = arg->access ? sizeof(uint64_t) : arg->size;
        if (arg->tensor_map) {
            ust_status status = check_tensor_map(arg, checked);
            if (status)
                return status;
            size = TENSOR_MAP_SIZE;
        }
        if (size > UST_MAX_LAUNCH_BYTES - bytes)
            return refuse(UST_E_LIMIT, "the arguments are larger than UST_MAX_LAUNCH_BYTES");
        bytes += size;
        checked->is_plain &= arg != &spare;
        checked->handle_count += arg->access != UST_BY_VALUE;
        checked->value_bytes += arg->access ? 0 : round_up(size, sizeof(uint64_t));
    }
    checked->arg_count += (uint32_t)count;
    checked->launch_bytes += bytes;
    return UST_OK;
}

static bool is_cluster(ust_dim3 size) {
    return size.x && MAX(size.x, MAX(size.y, size.z)) <= LARGEST_CLUSTER &&
           size.x * MAX(size.y, 1) * MAX(size.z, 1) <= LARGEST_CLUSTER;
}

static ust_status check_launch(const ust_step *step, struct checked_job *checked) {
    /* A step that is all zeroes is better refused for its kernel, when that is looked up. */
    if (step->kernel.device && (!step->grid.x || !step->block.x))
        return refuse(UST_E_BAD_SHAPE, "grid.x or block.x is 0");
    if ((step->cluster.x | step->cluster.y | step->cluster.z) && !is_cluster(step->cluster))
        return refuse(UST_E_BAD_SHAPE, "cluster.x is 0, or a cluster has more than 16 blocks");
    ust_status status = check_args(step->args, step->arg_count, checked);
    return status || !step->further_count ? status : check_further(step, checked);
}

static ust_status check_head(const ust_job *job) {
    if (job->step_count && !job->steps)
        return refuse(UST_E_INVALID, "steps is NULL");
    if (job->deadline < 0)
        return refuse(UST_E_INVALID, "deadline is negative");
    if ((unsigned)job->coalesce > UST_COALESCE_NEVER)
        return refuse(UST_E_INVALID, "coalesce is not a ust_coalesce");
    if (job->after_count > UST_MAX_AFTER)
        return refuse(UST_E_LIMIT, "after_count is above UST_MAX_AFTER");
    if (job->after_count && !job->after)
        return refuse(UST_E_INVALID, "after is NULL");
    return CHECK_DURATION(job, deadline);
}

static ust_status check_to_submit(const ust_job *job) {
    if (job->step_count > UST_MAX_STEPS)
        return refuse(UST_E_LIMIT, "step_count is above UST_MAX_STEPS: prepare the job");
    if (job->prepared.device && (job->step_count || job->scratch_size))
        return refuse(UST_E_INVALID, "a prepared job has its steps and its scratch_size already");
    if (job->arg_count && !job->prepared.device)
        return refuse(UST_E_NULL_HANDLE, "the job has args, and its prepared job's handle is null");
    if (job->warm_up && (job->id || job->after_count))
        return refuse(UST_E_INVALID, "a warm-up has no id, and depends on no job");
    return UST_OK;
}

static ust_status check_to_prepare(const ust_job *job) {
    if (job->step_count > UST_MAX_PREPARED_STEPS)
        return refuse(UST_E_LIMIT, "step_count is above UST_MAX_PREPARED_STEPS");
    if (!job->step_count)
        return refuse(UST_E_INVALID, "a job to prepare has no steps");
    if (job->prepared.device || job->warm_up || job->id || job->after_count)
        return refuse(UST_E_INVALID, "prepared, warm_up, id and after are for a submission");
    return UST_OK;
}

HOT_INLINE ust_status check(const ust_job *given, bool prepares, struct checked_job *checked) {
    if (!given)
        return refuse(UST_E_INVALID, "the job is NULL");
    ust_job spare_job;
    const ust_job *job = element_of(given, 0, &spare_job, sizeof spare_job);
    if (!job)
        return UST_E_INVALID;
    *checked = (struct checked_job){.job = *job, .is_plain = true};
    checked->job.struct_size = sizeof *job;
    ust_status status = prepares ? check_to_prepare(job) : check_to_submit(job);
    if (!status && !(status = check_head(job)) && job->arg_count)
        status = check_args(job->args, job->arg_count, checked);
    for (size_t i = 0; !status && i < job->step_count; i++) {
        ust_step spare;
        const ust_step *step = element_of(job->steps, i, &spare, sizeof spare);
        if (!step)
            return UST_E_INVALID;
        if ((unsigned)step->kind > UST_STEP_ZERO)
            return refuse(UST_E_INVALID, "a step's kind is not a ust_step_kind");
        checked->is_plain &= step != &spare;
        checked->handle_count += step->kind == UST_STEP_COPY ? 2 : 1;
        checked->module_count += step->kind == UST_STEP_COPY ? 2 : 1;
        if (step->kind == UST_STEP_LAUNCH)
            status = check_launch(step, checked);
    }
    return status;
}

ust_status job_check(const ust_job *given, struct checked_job *checked) {
    ust_status status = check(given, false, checked);
    if (!status && checked->launch_bytes > (size_t)UST_MAX_STEPS * UST_MAX_ARG_BYTES)
        return refuse(UST_E_LIMIT, "the job's arguments are larger than 256 KiB: prepare it");
    return status;
}

ust_status job_check_to_prepare(const ust_job *given, struct checked_job *checked) {
    ust_status status = check(given, true, checked);
    if (!status && checked->launch_bytes > MOST_PREPARED_BYTES)
        return refuse(UST_E_LIMIT, "the job's arguments are larger than 64 MiB");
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

/* Returns the copy, and moves `*cursor` past it. */
static const ust_arg *copy_args(const ust_arg *given, size_t count, ust_arg **cursor) {
    for (size_t i = 0; i < count; i++)
        copy_element(given, i, (*cursor)++, sizeof **cursor);
    return *cursor - count;
}

ust_job *job_copy_structs(const struct checked_job *checked, void *memory) {
    ust_job *job = memory;
    ust_step *steps = (ust_step *)(job + 1);
    ust_arg *args = (ust_arg *)(steps + checked->job.step_count);
    *job = checked->job;
    job->steps = steps;
    job->args = copy_args(job->args, job->arg_count, &args);
    for (size_t i = 0; i < job->step_count; i++) {
        ust_step *step = &steps[i];
        copy_element(checked->job.steps, i, step, sizeof *step);
        if (step->kind != UST_STEP_LAUNCH)
            step->arg_count = step->further_count = 0;
        step->args = copy_args(step->args, step->arg_count, &args);
        step->further = copy_args(step->further, step->further_count, &args);
    }
    return job;
}

/* A further buffer's field moves with the value that it is in. */
static char *copy_value(const ust_step *step, ust_arg *arg, char *to) {
    for (size_t i = 0; i < step->further_count; i++) {
        ust_arg *further = (ust_arg *)&step->further[i];
        if (arg_holds(arg, further->value, 1))
            further->value = to + ((const char *)further->value - (const char *)arg->value);
    }
    arg->value = memcpy(to, arg->value, arg->size);
    return to + round_up(arg->size, sizeof(uint64_t));
}

ust_job *job_copy(const struct checked_job *checked, void *memory) {
    ust_job *job = job_copy_structs(checked, memory);
    char *values = (char *)memory + job_copy_size(checked) - checked->value_bytes;
    for (const ust_step *step = job->steps; step < job->steps + job->step_count; step++) {
        for (size_t i = 0; i < step->arg_count + step->further_count; i++) {
            ust_arg *arg = (ust_arg *)step_arg(step, i);
            if (!arg->access) {
                values = copy_value(step, arg, values);
            } else if (arg->tensor_map) {
                (void)tensor_map_read(arg->tensor_map, (ust_tensor_map *)values, &(size_t){0});
                arg->tensor_map = (ust_tensor_map *)values;
                values += sizeof(ust_tensor_map);
            }
        }
    }
    return job;
}
