/* Checking a tensor map as the driver would, and against its buffer. */
#ifndef GPU_JOB_TENSOR_MAP_H
#define GPU_JOB_TENSOR_MAP_H

#include <understudy/job.h>

enum { TENSOR_ALIGNMENT = 16 }; /* of its address and its strides */

/* Refuses it in words, or gives it with its strides filled in. `*extent` becomes how far past its
 * address it reaches. */
ust_status tensor_map_read(const ust_tensor_map *given, ust_tensor_map *map, size_t *extent);

#endif
