/* The DeviceActor. It owns the workers, the resource log, deadlines, losses and verdicts. It is a
 * system actor (actor/lifecycle/child.h): the parent of the context's supervisor, and perhaps a
 * child of the user's. It has a thread of its own, since starting a process blocks, and deadlines
 * must be kept however busy the pool is. */
#ifndef GPU_DEVICE_DEVICE_ACTOR_H
#define GPU_DEVICE_DEVICE_ACTOR_H

#include "gpu/context/context_actor.h"

/* Blocks until the worker program answers. `why` has WHY_SIZE bytes. */
ust_status device_actor_spawn(struct context *context, char *why);

#endif
