/* Which of a stream's queued launches go to the worker as one graph.
 *
 * A stream with little in flight gets whatever is ready at once. Behind that, launches wait here
 * rather than in the driver, until there is a whole graph of them or the stream runs low. Lengths
 * are powers of two, so that the worker needs few graphs. */
#ifndef GPU_STREAM_COALESCE_H
#define GPU_STREAM_COALESCE_H

#include "gpu/stream/lane.h"

/* How many jobs are to go as one batch, from the queue's first, which is ready. 0: not yet. */
uint32_t coalesce_batch(struct stream *stream, const struct lanes *lanes);

#endif
