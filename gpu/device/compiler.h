/* Compiling a device's sources: several at once, and each once. A module and its kernels join the
 * resource log only when its compiler has ended, and hold up no other request. */
#ifndef GPU_DEVICE_COMPILER_H
#define GPU_DEVICE_COMPILER_H

#include "gpu/device/state.h"

#define COMPILER_TAG 1 /* of their watches */

/* For a device that takes no work, it ends them all and frees what it has kept. */
void compiler_advance(struct device_actor *device);

#endif
