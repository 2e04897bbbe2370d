/* Jobs that may have caused a loss. They run alone, one at a time, until the culprit is found. */
#ifndef GPU_DEVICE_SUSPECTS_H
#define GPU_DEVICE_SUSPECTS_H

#include "gpu/device/state.h"

/* For these four the streams are stopped. */
/* `near` is a suspect that belongs close to it, or NULL. */
void suspects_add(struct device_actor *device, struct job *job, struct job *near);
/* A job that a lost worker gives back: to its queue or to the suspects, if it may still run. */
void job_take_back(struct device_actor *device, struct job *job);
/* The culprit is known, so the others go back to their streams. */
void suspects_clear(struct device_actor *device, uint64_t incident);
/* It is only presumed, and may just be late. So a job whose kernel has never finished stays a
 * suspect: back in its stream, it could cost the active worker. */
void suspects_presume(struct device_actor *device, uint64_t incident);

/* An isolated job that runs far longer than its kernels ever do is taken for the culprit, since the
 * driver can need half a second to say so. Returns from when, or UST_FOREVER. Hold its lock. */
ust_duration suspect_presumed_at(struct job *job, ust_duration since);
/* Sends the next one, unless one runs. Hold the internal stream's lock. */
void suspects_advance(struct device_actor *device);

#endif
