/* Stopping guarded jobs, which spares the worker. */
#ifndef GPU_DEVICE_STOP_H
#define GPU_DEVICE_STOP_H

#include "gpu/stream/lane.h"

/* The first batch of a lane, whose stream's lock is held. */
struct head {
    struct channel *channel;
    struct lane *lane;
    ust_duration time; /* by device_time */
    bool is_claimed;
    bool has_older;   /* a job of another stream, which may be holding the card */
    bool was_crowded; /* another job may have taken its time */
};

/* Returns whether a graph has got further since the last look. */
bool stop_watch(const struct head *head);
/* These two return false if only a kill will do. */
bool stop_cancelled(const struct head *head);
bool stop_overdue(const struct head *head);
/* Stops only a job that is seen to have run for its whole deadline. */
void stop_overdue_beside_older(const struct head *head);

#endif
