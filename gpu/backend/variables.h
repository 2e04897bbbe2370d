/* Telling from a module's image whether it has variables. No loader can list them. */
#ifndef GPU_BACKEND_VARIABLES_H
#define GPU_BACKEND_VARIABLES_H

#include "gpu/backend/backend.h"

/* `fd` holds PTX, a cubin, a fatbin or a shared object, and then a zero. What is compressed or has
 * been stripped of its symbols is VARIABLES_UNKNOWN. */
enum variables variables_of(int fd, size_t size);

#endif
