/* Judging a lost worker's jobs once it has been reaped. A lane's counter is final then: the jobs up
 * to it have finished, the next batch may have run in part, and those behind that never started. */
#ifndef GPU_DEVICE_VERDICT_H
#define GPU_DEVICE_VERDICT_H

#include "gpu/device/state.h"

/* It becomes WORKER_REAPED. */
void worker_judge(struct device_actor *device, struct worker *worker);

#endif
