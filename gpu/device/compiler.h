/* Compiling a device's sources, one at a time. A module and its kernels join the resource log only
 * when its compiler has ended, and hold up no other request. */
#ifndef GPU_DEVICE_COMPILER_H
#define GPU_DEVICE_COMPILER_H

#include "gpu/device/state.h"

#define COMPILER_TAG 1 /* of its watch */

void compiler_advance(struct device_actor *device);

#endif
