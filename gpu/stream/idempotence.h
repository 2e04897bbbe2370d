/* Whether running a job twice does no harm. */
#ifndef GPU_STREAM_IDEMPOTENCE_H
#define GPU_STREAM_IDEMPOTENCE_H

#include <understudy/job.h>

#include "gpu/stream/job.h"

/* `job` has all the uses of `plain`. */
bool job_overwrites_its_input(struct job *job, const ust_job *plain);

#endif
