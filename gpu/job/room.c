/* The stack's operations are sequentially consistent, so that either the one who refuses sees the
 * new room or the one who makes it sees the notice. */
#include "gpu/job/room.h"

static _Thread_local struct room_watch *innermost;

void room_watch_begin(struct room_watch *watch, ust_address address) {
    *watch = (struct room_watch){.outer = innermost, .address = address};
    innermost = watch;
}

bool room_watch_end(struct room_watch *watch) {
    innermost = watch->outer;
    return watch->promised;
}

bool room_watch_is_for_batch(void) {
    const struct room_watch *watch = innermost;
    while (watch && !watch->for_batch)
        watch = watch->outer;
    return watch;
}

void room_watch_note(struct submitted job) {
    struct room_watch *watch = innermost;
    if (watch) {
        job.count = watch->jobs.count + 1;
        watch->jobs = job;
    }
}

void room_refuse(struct room *room, ust_system *system) {
    struct room_watch *watch = innermost;
    if (!watch || watch->address.actor.system != system->id)
        return;
    struct envelope *notice = envelope_create(system, watch->address.actor.id, UST_MSG_ROOM, 0);
    if (!notice)
        return;
    watch->promised = true;
    notice->tag = watch->address.tag;
    notice->header.flags |= MESSAGE_CONTROL; /* no dead letter of the user's */
    struct envelope *next = atomic_load(&room->notices);
    do
        notice->data = next;
    while (!atomic_compare_exchange_weak(&room->notices, &next, notice));
}

void room_announce(struct room *room, ust_system *system) {
    struct envelope *next =
        atomic_load(&room->notices) ? atomic_exchange(&room->notices, NULL) : NULL;
    for (struct envelope *notice; (notice = next);) {
        next = notice->data;
        notice->data = NULL;
        envelope_post(system, notice);
    }
}
