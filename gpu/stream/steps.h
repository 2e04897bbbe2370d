/* Writing a job's steps in their wire form, with a reference to each resource that they name. */
#ifndef GPU_STREAM_STEPS_H
#define GPU_STREAM_STEPS_H

#include "gpu/job/copy.h"
#include "gpu/stream/job.h"

struct encoder {
    struct resources *all;
    const ust_job *given; /* plain */
    struct job *job;
    size_t size; /* of its wire form so far */
    bool fills_sealed;
    bool revisits; /* it names a variable, or some buffer twice, or to read and write */
};

/* What the steps of a job need at most. */
static inline uint32_t steps_use_count(const struct checked_job *checked) {
    return checked->handle_count + checked->module_count;
}

static inline size_t steps_wire_size(const struct checked_job *checked) {
    size_t steps = checked->job.step_count;
    return sizeof(struct wire_job) + steps * sizeof(struct wire_step) + checked->value_bytes +
           (checked->arg_count + 2 * steps) *
               (sizeof(struct wire_arg) + sizeof(uint64_t) + sizeof(struct wire_field));
}

ust_status encode_steps(struct encoder *encoder);

/* Its parts. */
void encode_bytes(struct encoder *encoder, const void *data, size_t size);
void encode_value(struct encoder *encoder, const void *value, size_t size);
/* Takes the use of a kernel or a buffer, and refuses a buffer that this job may not have. */
ust_status encode_use(struct encoder *encoder, const struct job_handle *handle, bool in_launch,
                      struct resource **resource);
/* That, and the buffer's argument. */
ust_status encode_range(struct encoder *encoder, const struct job_handle *range, bool in_launch,
                        struct wire_arg **arg);

#endif
