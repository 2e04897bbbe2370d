/* What a job that a guard has ended could have written is in doubt, and no job that reads it is
 * done.
 *
 * Jobs that share a written buffer end in their order. So a reader is asked once more as it ends,
 * and then knows of every writer before it, though it may have been sent long before. For the same
 * reason a job changes a buffer's doubts only once all older jobs of that buffer have ended. */
#ifndef GPU_STREAM_DOUBT_H
#define GPU_STREAM_DOUBT_H

#include "gpu/stream/job.h"

#define DOUBT_WORDS "the job reads what a job that faulted could have written"

bool job_finds_doubt(const struct resources *all, struct job *job);

/* Also for a job that has yet to be accepted. */
static inline bool job_reads_doubt(const struct resources *all, struct job *job) {
    return all->has_doubted && job_finds_doubt(all, job);
}

void job_doubt_output(struct resources *all, struct job *job);
/* For one that is done: what it has wholly set leaves doubt. */
void job_trust_output(const struct resources *all, struct job *job);
/* For the jobs that are submitted from now on. */
void buffer_clear_doubt(const struct resources *all, struct resource *resource);

#endif
