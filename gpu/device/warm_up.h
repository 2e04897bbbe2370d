/* The warm-ups, which each worker runs before it counts as ready. A kept one is a template: it has
 * the ids of what it names and no references, so it lapses when one of those is freed. */
#ifndef GPU_DEVICE_WARM_UP_H
#define GPU_DEVICE_WARM_UP_H

#include "gpu/device/state.h"

/* Takes those that have been done since the last call. Hold the internal stream's lock. */
void warm_ups_take(struct device_actor *device);
/* Sends the next one to a worker that serves no context, or finds that it is ready. */
void warm_ups_advance(struct device_actor *device, struct worker *worker);
/* A copy of it has ended a worker, or may have. With MOST_STRIKES it lapses. */
void warm_up_strike(struct device_actor *device, const struct job *copy, uint32_t strikes);
/* Frees those that have lapsed, or all. */
void warm_ups_prune(struct device_actor *device, bool all);

#endif
