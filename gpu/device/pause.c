#include "gpu/device/pause.h"

#include <sys/socket.h>

#include "base/descriptor.h"
#include "gpu/device/workers.h"

#define LONGEST_DRAIN UST_MS(600)    /* the driver can take that to report a fault */
#define LONGEST_PAUSE UST_SECONDS(1) /* for one worker's start, with the drain, or its end */
#define HEAD_START UST_MS(2)         /* after a kill, which takes over 10 ms to reach the card */

bool pause_publish(struct device_actor *device) {
    struct pause *pause = &device->streams->pause;
    ust_duration now = clock_now();
    ust_duration from = UST_FOREVER;
    ust_duration until = 0;
    EACH_WORKER (worker, device) {
        bool ends = worker->state == WORKER_LOST && !worker->loss.spared_until;
        ust_duration since = worker->state == WORKER_GREETED ? worker->paused_at : 0;
        since = ends ? worker->loss.killed_at : since;
        if (!since || now >= since + LONGEST_PAUSE)
            continue;
        /* The head start is for a successor's first answers. A standby may be long dead. */
        from = MIN(from, ends && worker->loss.was_active ? since + HEAD_START : 0);
        until = MAX(until, since + LONGEST_PAUSE);
    }
    bool changed = until != pause->until || from != pause->from;
    if (changed) {
        pause->from = from;
        pause->until = until;
    }
    EACH_WORKER (worker, device) {
        bool watched = worker->state == WORKER_LOADING || worker->state == WORKER_READY;
        const struct channel *channel = watched ? worker->lanes.channel : NULL;
        if (pause->watched[worker - device->workers] != channel)
            pause->watched[worker - device->workers] = channel;
    }
    return changed;
}

/* A pass that did not see the pause has ended by the time that its lock is taken. */
void pause_begin(struct device_actor *device, struct worker *asker) {
    asker->paused_at = clock_now();
    asker->awaits_drain = true;
    pause_publish(device);
    EACH_STREAM (stream, device->streams) {
        stream_lock(stream);
        EACH_WORKER (worker, device)
            worker->drain_to[stream->lane] = worker->lanes.at[stream->lane].sent;
        stream_unlock(stream);
    }
}

static bool is_draining(struct device_actor *device) {
    EACH_WORKER (worker, device)
        EACH_BIT (lane,
                  worker_is_up(worker) && worker->lanes.has_exposed_host ? worker->lanes.busy : 0)
            if (worker->lanes.at[lane].finished < worker->drain_to[lane])
                return true;
    return false;
}

void pause_advance(struct device_actor *device) {
    if (pause_publish(device))
        streams_wake(device->streams);
    if (device->streams->pause.until)
        device_alarm_by(device, device->streams->pause.until);
    EACH_WORKER (asker, device) {
        if (asker->state != WORKER_GREETED || !asker->awaits_drain)
            continue;
        ust_duration until = asker->paused_at + LONGEST_DRAIN;
        if (is_draining(device) && clock_now() < until) {
            device_alarm_by(device, until);
            continue;
        }
        asker->awaits_drain = false;
        device->again = true;
        if (packet_send(asker->process->socket, "", 1, -1, MSG_DONTWAIT) != 1)
            worker_condemn_for(device, asker, "its socket has closed");
    }
}
