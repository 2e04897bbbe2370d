/* Jobs and their steps in words. */
#ifndef GPU_STREAM_DESCRIBE_H
#define GPU_STREAM_DESCRIBE_H

#include "gpu/stream/job.h"

/* Writes the step as CUDA C would, and returns the length that it wanted. `kernel` may be NULL. */
size_t describe_step(const struct wire_step *step, const char *kernel, bool native,
                     int longest_name, char *text, size_t size);
/* What the job's completion needs for its strings. */
size_t describe_room(struct job *job);
/* Fills the job's completion. A NULL `failure` is UST_DONE. `step` is the one at fault, or
 * ANY_STEP.
 */
void describe_outcome(const struct resources *all, struct job *job, ust_outcome outcome,
                      const struct failure *failure, uint32_t step);

/* For a launch of a job that has not ended. */
static inline const struct resource *step_kernel(const struct resources *all,
                                                 const struct wire_step *step) {
    return handle_slot(&all->table, step->kernel)->resource;
}
/* Of a job that has cost its context, by a crash `in_operation` or otherwise. ANY_STEP if that is
 * not known. */
uint32_t describe_guilty_step(const struct channel *channel, const struct job *job,
                              ust_status status, bool in_operation);

#endif
