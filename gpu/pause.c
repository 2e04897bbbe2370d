/* Keeping kernels that write host memory clear of other contexts' beginnings and ends.
 *
 * If a kernel faults while another context on the card is made or torn down, the driver can resume
 * kernels that it had preempted and that have since finished. Of what they may write, only host
 * memory is trusted after a fault, so the jobs that expose it pause meanwhile. A standby asks
 * before it makes its context, and is answered when the jobs in flight have ended, since one may
 * have faulted unseen. */
#include <sys/socket.h>

#include "gpu/device.h"
#include "gpu/ipc/descriptor.h"

#define LONGEST_DRAIN UST_MS(600)    /* the driver can take that to report a fault */
#define LONGEST_PAUSE UST_SECONDS(1) /* for one worker's start, with the drain, or its end */
#define HEAD_START UST_MS(2)         /* after a kill, which takes over 10 ms to reach the card */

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

static bool disturbs(const struct worker *worker) {
    if (worker->state == WORKER_LOST) {
        ust_duration since = clock_now() - worker->killed_at;
        /* The head start is for a successor's first answers. A standby may be long dead. */
        return !worker->spared_until && (since >= HEAD_START || !worker->was_active) &&
               since < LONGEST_PAUSE;
    }
    if (worker->state == WORKER_GREETED)
        return worker->paused_at && clock_now() - worker->paused_at < LONGEST_PAUSE;
    /* Nobody polls an idle standby, so its death may be news. */
    return worker_is_up(worker) && atomic_load(&worker->channel->alive) & FUTEX_OWNER_DIED;
}

bool pause_is_on(const ust_device *device) {
    for (size_t i = 0; i < device->places_used; i++)
        if (disturbs(&device->workers[i]))
            return true;
    return false;
}
