/* What the parent keeps of a prepared job. It is constant, and one allocation. */
#ifndef GPU_STREAM_MODEL_H
#define GPU_STREAM_MODEL_H

#include <understudy/job.h>

#include "gpu/stream/job.h"

/* How its steps use a resource or a parameter. */
struct role {
    uint64_t id;       /* 0 for a parameter */
    ust_access access; /* UST_BY_VALUE for a kernel or a value */
    bool is_written_by_launch, has_map;
    size_t size; /* a value's; or how far they reach into a buffer */
};

struct model {
    ust_job options; /* with no pointers */
    struct role parameters[UST_MAX_ARGS];
    uint32_t form_count;
    bool revisits;
    const struct wire_step *steps; /* as in its plan */
    uint64_t first_kernel;         /* an id, or 0 */
    uint32_t role_count;
    struct role roles[]; /* of its kernels, and the buffers that are not parameters; by id */
};

/* A job's real steps. Those of a prepared one need wire_bind for their buffers. */
static inline const struct wire_step *job_first_step(const struct job *job) {
    return job->prepared ? job->prepared->prepared.model->steps : wire_first_step(job->wire);
}

static inline uint32_t job_step_count(const struct job *job) {
    return job->prepared ? (uint32_t)job->prepared->prepared.model->options.step_count
                         : job->wire->step_count;
}

#define EACH_STEP(step, job)                                                                  \
    for (uint32_t step##_index = 0, step##_count = job_step_count(job); step##_count;         \
         step##_count = 0)                                                                    \
        for (const struct wire_step *step = job_first_step(job); step##_index < step##_count; \
             step##_index++, step = wire_next_step(step))

#endif
