/* Guarded jobs, from their sending to their verdict. The stream's lock is held. */
#ifndef GPU_STREAM_CONTAIN_H
#define GPU_STREAM_CONTAIN_H

#include "gpu/stream/stream.h"

/* Marks the launches that are to run in their guarded form. */
void contain_choose_forms(const struct resources *all, struct job *job);
/* Whether a batch that its counter has passed can end: each verdict in it is explained, or
 * `waives` and need not be. */
bool contain_is_ready(struct channel *channel, const struct job *first, bool waives);
/* For a job in no list, of such a batch or of a reaped worker. Fails it and returns true if it has
 * a verdict, or has read what is in doubt. */
bool contain_end(struct channel *channel, struct job *job);

#endif
