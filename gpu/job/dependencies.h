/* The order of the jobs that share a buffer, for devices and for pools of them.
 *
 * A buffer's queue lists the accesses of its unfinished jobs, oldest first. They are granted in
 * that order, as by a fair reader-writer lock. Accesses of one stream do not wait for each other,
 * since the stream keeps their order. Every call takes constant time, amortised, and none locks.
 *
 * After a failover a job may be held: it waits for a verdict, and its stream passes it. Later
 * accesses that conflict with a held one must then be held too, granted or not. */
#ifndef GPU_JOB_DEPENDENCIES_H
#define GPU_JOB_DEPENDENCIES_H

#include <stdint.h>

#include "base/list.h"

struct access {
    /* The caller sets these two before it enters. */
    const void *stream; /* NULL if nothing else keeps its place */
    bool writes;

    bool granted, held;
    uint64_t number;
    struct node node;
};

/* A zeroed one is empty. */
struct access_queue {
    struct list all;
    struct access *ungranted; /* the first */
    uint32_t granted, granted_writers;
    const void *stream; /* of all that are granted, or NULL */
    uint64_t last_number;
    struct held_accesses {
        struct access *oldest;
        uint32_t count;
    } held, held_writers;
};

/* Returns whether it is granted at once. */
bool access_enter(struct access_queue *queue, struct access *access);
/* The same, but ahead of all that are not granted. Not for a queue that has held accesses. */
bool access_enter_ahead(struct access_queue *queue, struct access *access);
/* Granted or not. Then call access_grant_next until it gives NULL. */
void access_leave(struct access_queue *queue, struct access *access);
struct access *access_grant_next(struct access_queue *queue);

void access_set_held(struct access_queue *queue, struct access *access, bool held);
/* Whether it conflicts with an older one that is held. */
bool access_is_behind_held(const struct access_queue *queue, const struct access *access);
/* Whether it conflicts with no older one, even of its own stream. This one may walk the queue. */
bool access_is_unopposed(const struct access_queue *queue, const struct access *access);

#endif
