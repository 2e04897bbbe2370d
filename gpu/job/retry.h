/* Sorting a job's outcome, and counting its attempts. What to do next (replay it, split it, upload
 * it again) is for the device or the service that owns the job. */
#ifndef GPU_JOB_RETRY_H
#define GPU_JOB_RETRY_H

#include <understudy/device.h>

enum job_result {
    RESULT_DONE,
    RESULT_FAILED,      /* for a cause of its own, so it would fail again */
    RESULT_LOST,        /* with its context, perhaps part way; it may run again */
    RESULT_NOT_STARTED, /* on a device that still serves */
    RESULT_CANCELLED,   /* started or not, as with the next */
    RESULT_DEVICE_GONE
};

/* Whether a refusal or a completion says that the device has stopped serving, whatever is asked. */
static inline bool means_device_gone(ust_status status) {
    return status == UST_E_DEVICE_FAILED || status == UST_E_SHUTDOWN;
}

static inline enum job_result result_of(ust_outcome outcome, ust_status status) {
    if (outcome == UST_DONE || outcome == UST_FAILED)
        return outcome == UST_DONE ? RESULT_DONE : RESULT_FAILED;
    if (means_device_gone(status))
        return RESULT_DEVICE_GONE;
    if (status == UST_E_CANCELLED)
        return RESULT_CANCELLED;
    return outcome == UST_NOT_STARTED ? RESULT_NOT_STARTED : RESULT_LOST;
}

/* Whether a loss with this cause was some job's doing, so that running each alone can find it. */
static inline bool means_poison(ust_status cause) {
    return cause == UST_E_FAULT || cause == UST_E_DEADLINE;
}

/* Zeroed at first. */
struct attempts {
    uint32_t made;    /* times that it may have begun to run */
    uint32_t excused; /* those that another job's poison is known to have cut short */
};

static inline void attempt_count(struct attempts *attempts) {
    attempts->made++;
}

/* The attempt may be counted before this or after. */
static inline void attempt_excuse(struct attempts *attempts) {
    attempts->excused++;
}

static inline uint32_t attempts_left(struct attempts attempts, uint32_t limit) {
    uint32_t charged = attempts.made > attempts.excused ? attempts.made - attempts.excused : 0;
    return charged < limit ? limit - charged : 0;
}

#endif
