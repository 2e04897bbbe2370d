/* Buffers of each kind. */
#ifndef GPU_API_BUFFER_H
#define GPU_API_BUFFER_H

#include "gpu/api/device.h"

/* Gives a new host buffer its memory, unless it has a descriptor, and maps that. */
ust_status buffer_map_host(struct resource *buffer);

#endif
