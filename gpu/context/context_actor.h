/* The ContextActor. An incarnation takes the worker that the DeviceActor offers, begins a
 * generation with it, and fails when it is lost. It runs the restore hook and that hook's jobs,
 * decides who runs alone, and polls the worker's counters for the KernelActors. */
#ifndef GPU_CONTEXT_CONTEXT_ACTOR_H
#define GPU_CONTEXT_CONTEXT_ACTOR_H

#include "gpu/stream/lane.h"

#define FIRST_LOOK UST_US(500) /* by the DeviceActor, after an offer or the end of polling */

/* What passes between it and the DeviceActor. */
struct context {
    struct streams *streams;
    struct lanes *offered; /* under the health lock */
    /* The worker whose channel it reads with no lock. The DeviceActor frees that only after it. */
    _Atomic(struct lanes *) polled;
    bool saw_trouble; /* in this generation's worker */
};

/* With the supervisor of it and of the KernelActors, which is the DeviceActor's child. */
ust_status context_actor_spawn(struct context *context);

#endif
