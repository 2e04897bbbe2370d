/* Keeping the wanted number of standbys. */
#include "gpu/device.h"

#define LONGEST_TEARDOWN UST_MS(200) /* that a standby waits for */

uint32_t worker_bit(const ust_device *device, const struct worker *worker) {
    return 1U << (worker - device->workers);
}

struct worker *roster_want(ust_device *device) {
    for (size_t i = 0; i < MAX_WORKERS; i++) {
        struct worker *worker = &device->workers[i];
        if (worker->state == WORKER_UNUSED) {
            *worker = (struct worker){.state = WORKER_WANTED, .socket = -1};
            device->places_used = MAX(device->places_used, i + 1);
            device_nudge(device, &device->device_nudge);
            return worker;
        }
    }
    return NULL;
}

struct worker *roster_best_standby(ust_device *device) {
    struct worker *best = NULL;
    EACH_WORKER (worker, device)
        if (worker != device->active && worker_is_live(worker) &&
            (!best || worker->state > best->state ||
             (worker->state == best->state && best->busy_lanes)))
            best = worker;
    return best;
}

/* The driver makes no context while it ends another, and jobs would pause for both. */
static ust_duration refill_time(ust_device *device) {
    ust_duration time = device->refill_at;
    EACH_WORKER (worker, device)
        if (worker->state == WORKER_LOST)
            time = MAX(time, MAX(worker->spared_until, worker->killed_at) + LONGEST_TEARDOWN);
    return time;
}

/* Not while the active worker starts: two contexts at once take longer than one. */
void roster_refill(ust_device *device) {
    if (device->context != CONTEXT_SERVING || !device_takes_work(device) ||
        (device->phase == DEVICE_DRAINING && list_empty(&device->suspects)))
        return;
    int32_t standbys = 0;
    EACH_WORKER (worker, device)
        standbys += worker != device->active && worker_is_live(worker);
    if (standbys >= device->options.standbys)
        return;
    ust_duration time = refill_time(device);
    if (clock_now() >= time)
        roster_want(device);
    else
        device_alarm_by(device, time);
}

bool roster_has_lost(const ust_device *device) {
    for (size_t i = 0; i < device->places_used; i++)
        if (device->workers[i].state == WORKER_LOST)
            return true;
    return false;
}

bool roster_is_fencing(const ust_device *device) {
    for (size_t i = 0; i < device->places_used; i++)
        if (device->workers[i].state == WORKER_LOST && device->workers[i].busy_lanes)
            return true;
    return false;
}
