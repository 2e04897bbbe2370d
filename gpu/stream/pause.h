/* Whether jobs that expose host memory are paused. The DeviceActor writes it (device/pause.c has
 * the reason), and streams read it under their own locks. */
#ifndef GPU_STREAM_PAUSE_H
#define GPU_STREAM_PAUSE_H

#include "gpu/ipc/orders.h"

struct pause {
    _Atomic ust_duration from, until; /* 0 if there is none */
    /* Nobody polls an idle standby, so its death may be news. A loss clears its place before it
     * stops the streams. */
    _Atomic(const struct channel *) watched[MAX_PLACES];
};

static inline bool pause_is_on(const struct pause *pause) {
    for (size_t i = 0; i < MAX_PLACES; i++) {
        const struct channel *channel = pause->watched[i];
        if (channel && channel->alive & FUTEX_OWNER_DIED)
            return true;
    }
    ust_duration until = pause->until;
    ust_duration now = until ? clock_now() : 0;
    return now < until && now >= pause->from;
}

#endif
