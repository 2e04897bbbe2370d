/* Stopping guarded jobs, which spares the worker. Each call is about the first batch of a lane,
 * whose stream's lock is held. `time` is by device_time. */
#ifndef GPU_DEVICE_STOP_H
#define GPU_DEVICE_STOP_H

#include "gpu/stream/lane.h"

/* These two return false if only a kill will do. */
bool stop_cancelled(struct lanes *lanes, size_t index, ust_duration time);
bool stop_overdue(struct lanes *lanes, size_t index, ust_duration time);
/* Stops a job that is seen to have run for its whole deadline. Returns whether a graph has got
 * further since the last look. */
bool stop_watch(struct lanes *lanes, size_t index, ust_duration time);

#endif
