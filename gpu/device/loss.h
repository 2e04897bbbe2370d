/* Giving a worker up. Jobs that it has not claimed go back to their streams. The claimed ones stay
 * fenced until it is reaped, since it goes on writing for a while. */
#ifndef GPU_DEVICE_LOSS_H
#define GPU_DEVICE_LOSS_H

#include "gpu/device/state.h"

/* For one that is condemned. */
void worker_lose(struct device_actor *device, struct worker *worker);

#endif
