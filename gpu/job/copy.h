/* Reading a caller's job, whose structs may be of any release, and copying it. Nothing here needs a
 * device or a lock.
 *
 * A job is *plain* if it has been checked and all its structs are of this release, so that its
 * steps and arguments are ordinary arrays. */
#ifndef GPU_JOB_COPY_H
#define GPU_JOB_COPY_H

#include <understudy/job.h>

struct checked_job {
    ust_job job;           /* its steps are still the caller's */
    bool is_plain;         /* so `job` can be read as it stands */
    uint32_t arg_count;    /* its own, and in all its launches with their further buffers */
    uint32_t handle_count; /* what job_next_handle will give */
    uint32_t module_count; /* that its kernels and variables may be of */
    size_t value_bytes;    /* with each value rounded up to 8, and with the tensor maps */
    size_t launch_bytes;   /* as its kernels get them */
};

/* Refuses, in words, all that is wrong whatever the job's handles stand for. */
ust_status job_check(const ust_job *given, struct checked_job *checked);
/* The same for one that is to be prepared. */
ust_status job_check_to_prepare(const ust_job *given, struct checked_job *checked);

/* A multiple of 8. */
static inline size_t job_copy_size(const struct checked_job *checked) {
    return sizeof(ust_job) + checked->job.step_count * sizeof(ust_step) +
           checked->arg_count * sizeof(ust_arg) + checked->value_bytes;
}

/* Writes a plain copy to that many bytes that are aligned to 8. It borrows the caller's values. */
ust_job *job_copy_structs(const struct checked_job *checked, void *memory);
/* The same with the values of its steps. */
ust_job *job_copy(const struct checked_job *checked, void *memory);

/* ---- What a plain job names ---- */

/* A kernel, or part of a buffer or of scratch. */
struct job_handle {
    const uint64_t *device, *id; /* its words, in the job */
    ust_access access;           /* UST_BY_VALUE for a kernel */
    size_t offset, size;         /* an argument's `size` of 0 means all the rest */
};

static inline bool ranges_overlap(struct job_handle a, struct job_handle b) {
    return *a.device == *b.device && *a.id == *b.id && a.size && b.size &&
           a.offset < b.offset + b.size && b.offset < a.offset + a.size;
}

static inline const ust_arg *step_arg(const ust_step *step, size_t index) {
    return index < step->arg_count ? &step->args[index] : &step->further[index - step->arg_count];
}

/* Whether the argument is a value that has these bytes in it. */
static inline bool arg_holds(const ust_arg *arg, const void *field, size_t size) {
    return !arg->access && size <= arg->size &&
           (uintptr_t)field - (uintptr_t)arg->value <= arg->size - size;
}

/* A launch has its arguments and then its further buffers, a copy has `to` and `from`, and a zero
 * has `to`. */
static inline size_t step_operand_count(const ust_step *step) {
    if (step->kind == UST_STEP_LAUNCH)
        return step->arg_count + step->further_count;
    return step->kind == UST_STEP_COPY ? 2 : 1;
}

/* An argument that is a value has no access, and its words mean nothing. */
static inline struct job_handle step_operand(const ust_step *step, size_t index) {
    if (step->kind == UST_STEP_LAUNCH) {
        const ust_arg *arg = step_arg(step, index);
        return (struct job_handle){&arg->buffer.device, &arg->buffer.id, arg->access, arg->offset,
                                   arg->size};
    }
    const ust_buffer *buffer = index ? &step->from : &step->to;
    return (struct job_handle){&buffer->device, &buffer->id, index ? UST_READ : UST_WRITE,
                               index ? step->from_offset : step->to_offset, step->size};
}

/* Zeroed at first. `step` is that of the handle last given. */
struct job_cursor {
    uint32_t step, place; /* place 0 is the kernel, and the operands follow */
};

/* Gives each handle in turn, as often as it is named. Returns false past the last. */
static inline bool job_next_handle(const ust_job *job, struct job_cursor *cursor,
                                   struct job_handle *handle) {
    for (; cursor->step < job->step_count; cursor->step++, cursor->place = 0) {
        const ust_step *step = &job->steps[cursor->step];
        if (!cursor->place) {
            cursor->place = 1;
            *handle = (struct job_handle){.device = &step->kernel.device, .id = &step->kernel.id};
            if (step->kind == UST_STEP_LAUNCH)
                return true;
        }
        while (cursor->place <= step_operand_count(step)) {
            *handle = step_operand(step, cursor->place++ - 1);
            if (handle->access)
                return true;
        }
    }
    return false;
}

#endif
