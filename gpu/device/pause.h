/* Keeping kernels that write host memory clear of other contexts' beginnings and ends.
 *
 * If a kernel faults while another context on the card is made or torn down, the driver can resume
 * kernels that it had preempted and that have since finished. Of what they may write, only host
 * memory is trusted after a fault, so the jobs that expose it pause meanwhile. A standby asks
 * before it makes its context, and is answered when the jobs in flight have ended, since one may
 * have faulted unseen. */
#ifndef GPU_DEVICE_PAUSE_H
#define GPU_DEVICE_PAUSE_H

#include "gpu/device/state.h"

/* The worker has asked whether it may. */
void pause_begin(struct device_actor *device, struct worker *asker);
/* Tells the streams. Returns whether that has changed anything. */
bool pause_publish(struct device_actor *device);
void pause_advance(struct device_actor *device);

#endif
