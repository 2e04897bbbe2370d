/* Whether a job may go to a worker. Hold its stream's lock. */
#ifndef GPU_STREAM_READINESS_H
#define GPU_STREAM_READINESS_H

#include "gpu/stream/lane.h"

enum readiness {
    IS_READY,
    IS_WAITING, /* and so do those behind it */
    IS_HELD     /* see JOB_HELD */
};

/* A queued job counts on the older ones of its stream being sent first, unless they are held. */
enum readiness job_readiness(const struct lanes *lanes, struct job *job);

#endif
