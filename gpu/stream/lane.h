/* A lane is a stream's place in one worker: a ring to it, a counter from it, and the jobs in flight
 * between the two. The stream's lock guards its lane in every worker. */
#ifndef GPU_STREAM_LANE_H
#define GPU_STREAM_LANE_H

#include "gpu/stream/stream.h"

#define CLAIM_TICK UST_MS(1)

enum { REMEMBERED_STEPS = 4 };

struct lane {
    /* The atomics are written under the lock, and read without it. */
    _Alignas(CACHE_LINE) _Atomic uint64_t finished; /* numbers, which run on from the origin */
    _Atomic uint32_t timed;                         /* batches */
    _Atomic bool awaits_explanation;
    _Atomic ust_duration head_since; /* when the first of `jobs` became the first */
    /* When its time began. Other lanes and the DeviceActor put that later, without the lock. */
    _Atomic ust_duration clock_from;
    _Atomic ust_duration finished_at;

    struct list jobs;
    uint64_t sent;
    uint32_t batches, operations;
    uint64_t ring_written, ring_free_to;
    bool has_guarded; /* any job, ever */
    bool alone;       /* nothing may join what is in flight */

    /* The DeviceActor's: see device/stop.c and deadline.c. */
    uint64_t progress;
    ust_duration progress_at, crowded_at;

    /* The latest finished steps, for the log of a fault. */
    uint64_t steps_finished;
    struct past_step {
        struct wire_step step;
        uint64_t kernel; /* its id, since the slot may have a new owner by now */
    } past[REMEMBERED_STEPS];
};

/* What streams know of a worker. */
struct lanes {
    /* Constant once it has started. */
    struct channel *channel;
    uint64_t origin;
    uint32_t bit; /* its own, among the workers */

    _Atomic uint64_t position; /* the DeviceActor's: how far it has followed the resource log */
    _Atomic bool corrupt;      /* somebody has found its shared memory so */
    _Atomic bool has_worked, has_exposed_host;
    uint64_t spans_read; /* under the overlap tracker's lock */

    _Alignas(CACHE_LINE) _Atomic uint64_t busy; /* a bit for each lane that has jobs */
    struct lane at[LANES];
};

#define EACH_BIT(index, bits)                                                     \
    for (uint64_t index##_left = (bits), index = 0;                               \
         index##_left && (index = (uint64_t)__builtin_ctzll(index##_left), true); \
         index##_left &= index##_left - 1)

static inline bool lanes_have(const struct lanes *lanes, const struct resource *resource) {
    return resource->replica.position <= lanes->position;
}

/* These two need no lock. Whether the DeviceActor would give the worker up. */
static inline bool lanes_show_trouble(const struct lanes *lanes) {
    return lanes->corrupt || lanes->channel->faulted || lanes->channel->alive & FUTEX_OWNER_DIED;
}

/* Whether lane_collect has something to do. */
bool lane_has_news(const struct core *core, const struct lanes *lanes, size_t index);

/* How many of a lane's jobs, from the first, may be running. */
static inline uint32_t lane_running(const struct lane *lane) {
    return job_of(lane->jobs.first)->wire->batch;
}

/* When the first job was both claimed and first. The worker's word is held to what can be. */
static inline ust_duration lane_head_began(const struct lanes *lanes, size_t index,
                                           ust_duration now) {
    const struct lane *lane = &lanes->at[index];
    ust_duration claimed_at =
        lanes->channel->lanes[index].cells[(lane->finished + 1) % LANE_DEPTH].claimed_at;
    ust_duration since = lane->head_since;
    return MIN(now, claimed_at > since && claimed_at <= now + CLAIM_TICK ? claimed_at : since);
}

/* Sends `count` jobs as one batch, from `first` on, if there is room and the worker may have them
 * now. They leave the queue or the suspects. */
bool lane_send(struct stream *stream, struct lanes *lanes, struct job *first, uint32_t count,
               bool alone);
/* Ends the jobs that the worker has reported as finished, or that `by_counter` its counter has
 * passed. Returns whether there were any. */
bool lane_collect(struct stream *stream, struct lanes *lanes, bool by_counter);
/* Takes the lane's first or last job out of the worker's hands. */
struct job *lane_remove(struct lanes *lanes, size_t index, struct node *node);

#endif
