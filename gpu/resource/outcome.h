/* What a job's id stands for. The job writes its outcome as it would a buffer, and those that
 * depend on it read that, so they wait, and are held after a loss, as for a buffer.
 *
 * An outcome is freed when its job is done, so an id that finds nothing means success. Only
 * failures are kept, and only the latest. */
#ifndef GPU_RESOURCE_OUTCOME_H
#define GPU_RESOURCE_OUTCOME_H

#include <understudy/job.h>

#include "gpu/resource/resource.h"

/* With a reference for its job. */
ust_status outcome_create(struct resources *all, struct resource **outcome);
/* Just before its job is accepted. If that is refused after all, end it as done. */
ust_job_id outcome_publish(struct resources *all, struct resource *outcome);
/* Takes a reference, or gives NULL for a job that is done. */
ust_status outcome_find(struct resources *all, ust_job_id id, struct resource **outcome);
/* Once its job's completion has been posted. The caller keeps it. */
void outcome_end(struct resources *all, struct resource *outcome, bool is_done);
/* Frees all but so many of the failures. */
void outcomes_forget(struct resources *all, uint32_t kept);

#endif
