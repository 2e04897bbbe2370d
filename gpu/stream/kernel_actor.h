/* The KernelActor: it feeds one stream's lane in the active worker, and completes its jobs. It is
 * restarted with each context, and each incarnation has that generation's lane. */
#ifndef GPU_STREAM_KERNEL_ACTOR_H
#define GPU_STREAM_KERNEL_ACTOR_H

#include "gpu/stream/lane.h"

ust_status kernel_actor_spawn(struct stream *stream);

/* One pass: completes what has finished, and sends what can go, if the context is in that phase.
 * The ContextActor does this for the internal stream. */
void stream_advance(struct stream *stream, enum context_phase phase);

#endif
