/* Keeping kernels that write host memory clear of a new context.
 *
 * If a fault is being handled while another context is made on the card, the driver can resume
 * kernels that it had preempted and that have since finished. Of what they may write, only host
 * memory is trusted after a fault. So a worker asks before it makes its context. Such jobs then
 * pause, and it gets its answer when those in flight have ended, since one may have faulted unseen.
 */
#include <sys/socket.h>

#include "gpu/descriptor.h"
#include "gpu/device.h"

#define LONGEST_DRAIN UST_MS(600)    /* the driver can take that to report a fault */
#define LONGEST_PAUSE UST_SECONDS(1) /* with the drain */

void pause_begin(ust_device *device, struct worker *asker) {
    asker->paused_at = clock_now();
    asker->awaits_drain = true;
    EACH_WORKER (worker, device)
        for (struct flight *flight = worker->flights; flight < worker->flights + LANES; flight++)
            flight->drain_to = flight->sent;
}

static bool is_draining(ust_device *device) {
    EACH_WORKER (worker, device) {
        if (!worker_is_flying(worker) || !worker->has_exposed_host)
            continue;
        for (uint64_t left = worker->busy_lanes; left; left &= left - 1) {
            const struct flight *flight = &worker->flights[__builtin_ctzll(left)];
            if (flight->finished < flight->drain_to)
                return true;
        }
    }
    return false;
}

void pause_advance(ust_device *device) {
    EACH_WORKER (asker, device) {
        if (asker->state != WORKER_GREETED || !asker->awaits_drain)
            continue;
        ust_duration until = asker->paused_at + LONGEST_DRAIN;
        if (is_draining(device) && clock_now() < until) {
            device_alarm_by(device, until);
            continue;
        }
        asker->awaits_drain = false;
        if (packet_send(asker->socket, "", 1, -1, MSG_DONTWAIT) != 1)
            worker_lose_to(device, asker, "its socket has closed");
    }
}

bool pause_is_on(const ust_device *device) {
    for (size_t i = 0; i < device->places_used; i++) {
        const struct worker *asker = &device->workers[i];
        if (asker->state == WORKER_GREETED && asker->paused_at &&
            clock_now() < asker->paused_at + LONGEST_PAUSE)
            return true;
    }
    return false;
}
