/* Checking a caller's job against its device, and putting it in wire form. It takes no lock. */
#ifndef GPU_STREAM_ENCODE_H
#define GPU_STREAM_ENCODE_H

#include "gpu/stream/job.h"

/* The new job has a reference to all that it names, and its completion. */
ust_status job_encode(struct resources *all, const ust_job *given, ust_address address,
                      struct job **job, ust_job_id **id);

#endif
