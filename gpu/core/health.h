/* What a device says of itself, to those who ask and those who subscribe. Its lock is taken when a
 * context begins or ends, and never for a job. It comes after the streams' locks, and before that
 * of the resources. */
#ifndef GPU_CORE_HEALTH_H
#define GPU_CORE_HEALTH_H

#include "gpu/core/core.h"

struct health {
    struct core *core;
    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t changed;
    ust_device_info info;     /* `health` and `generation` are as last published */
    struct failure failure;   /* the latest loss of a context */
    bool forgiven;            /* that loss does not count against the budget */
    char warning[CAUSE_SIZE]; /* for the opener to log */
    bool failing;             /* the DeviceActor is still ending the work of a failed device */
    _Atomic bool abandoned;   /* the open has failed */

    struct list subscribers;
    uint64_t news; /* counts changes of health and generation */
    bool has_untold, posting;
    struct message_queue notices;
};

static inline void health_lock(struct health *health) {
    pthread_mutex_lock(&health->lock);
}

/* Publishes any change of health or generation. */
void health_unlock(struct health *health);

/* The rest take the lock themselves. */
ust_device_info health_info(struct health *health);
ust_status health_revive(struct health *health);
ust_status health_subscribe(struct health *health, ust_address address);
ust_status health_unsubscribe(struct health *health, ust_address address);
void health_destroy(struct health *health);

#endif
