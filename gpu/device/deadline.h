/* Finding hung jobs and frozen workers, by the parent's clock.
 *
 * A job's time runs from when it is claimed and first in its stream. It stands still while an older
 * job of another stream runs, which may be holding the card and has a deadline of its own. It also
 * stands still while the program is frozen, which shows in the DeviceActor being late. */
#ifndef GPU_DEVICE_DEADLINE_H
#define GPU_DEVICE_DEADLINE_H

#include "gpu/device/state.h"

/* A clock that stands still while the program is frozen. Add `frozen` to get that of clock_now. */
ust_duration device_time(struct device_actor *device);

/* Completes the jobs that have finished, since the pool's threads may be asleep or busy. */
void worker_collect(struct device_actor *device, struct worker *worker, uint64_t lanes);
/* Condemns the worker if it is frozen or overdue, and otherwise sets the alarm. */
void worker_check_time(struct device_actor *device, struct worker *worker);

#endif
