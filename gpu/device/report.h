/* What the trace and the log are told of a loss. */
#ifndef GPU_DEVICE_REPORT_H
#define GPU_DEVICE_REPORT_H

#include "gpu/device/state.h"

/* At the loss, once its jobs are fenced. The streams are stopped. */
void report_loss(const struct device_actor *device, const struct worker *worker);
/* After the fence, when its counters are final. Nobody else touches its lanes' lists by then. */
void report_reaping(struct device_actor *device, const struct worker *worker);
void report_verdict(const struct device_actor *device, const struct job *job, const char *verdict);

#endif
