/* Telling a service that there is room again after UST_E_FULL, so that it need not poll.
 *
 * A batcher's jobs are submitted by the program's callback, to a device or a pool that the batcher
 * does not know. So the wish to be told belongs to the thread, and whatever refuses takes it up. */
#ifndef GPU_JOB_ROOM_H
#define GPU_JOB_ROOM_H

#include <understudy/device.h>

#include "actor/message/envelope.h"

/* Zeroed at first. Any thread may push a notice, or take them all. */
struct room {
    _Atomic(struct envelope *) notices; /* linked through `data` */
};

/* ---- For a service, around a call that may submit ---- */

/* The jobs that a call has submitted, by which a service can name their device, or cancel one. */
struct submitted {
    uint32_t count;
    /* Of the last. One of these two is NULL. */
    ust_device *device;
    struct ust_device_pool *pool;
    ust_address address;
    bool is_idempotent;
};

/* On the caller's stack. Only the innermost is taken up. */
struct room_watch {
    struct room_watch *outer;
    ust_address address;
    bool promised;
    bool for_batch; /* a batcher sets it */
    struct submitted jobs;
};

void room_watch_begin(struct room_watch *watch, ust_address address);
/* Returns whether a UST_MSG_ROOM will come to the address. Another may take that room first. */
bool room_watch_end(struct room_watch *watch);

/* ---- For what takes jobs ---- */

/* Whether this thread is in a batcher's `submit`. */
bool room_watch_is_for_batch(void);
/* Call it for each job that is about to be accepted. It counts `job` itself. */
void room_watch_note(struct submitted job);
/* Call it with each UST_E_FULL. If room can appear meanwhile, then look again, and announce it. */
void room_refuse(struct room *room, ust_system *system);
/* Call it after making room, and when work is refused from now on. It posts, so hold no lock. */
void room_announce(struct room *room, ust_system *system);

#endif
