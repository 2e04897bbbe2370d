/* Prepared jobs. Preparing encodes the steps once, into a model for the parent and a plan for the
 * workers. A submission costs only as much as it has parameters and names resources. */
#ifndef GPU_STREAM_PREPARED_H
#define GPU_STREAM_PREPARED_H

#include "gpu/stream/model.h"
#include "gpu/stream/steps.h"

/* prepare.c. Gives a new resource its model, its kernels and the plan's descriptor. */
ust_status job_prepare(struct resources *all, const ust_job *given, struct resource *prepared);

/* submission.c */
/* Takes a reference to the job's prepared one, and gives it the options of that. */
ust_status submission_open(struct resources *all, ust_job *plain, struct resource **prepared);
void submission_add_room(const struct resource *prepared, uint32_t *use_count, size_t *wire_size);
ust_status encode_submission(struct encoder *encoder);

#endif
