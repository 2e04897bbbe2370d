/* Each worker from its start to its release, and what it says on its socket. */
#ifndef GPU_DEVICE_WORKER_LIFE_H
#define GPU_DEVICE_WORKER_LIFE_H

#include "gpu/device/state.h"

void worker_read_socket(struct device_actor *device, struct worker *worker);
/* Starts it, loses it if it is condemned, and kills, reaps and releases it, as each becomes due. */
void worker_advance(struct device_actor *device, struct worker *worker, bool checks_time);

#endif
