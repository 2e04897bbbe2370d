/* A batcher's state. Requests wait in one queue, and a batch is the run at its front that has one
 * `part` number. A batch that must run again goes back to the front, as one part or several. */
#ifndef SERVICES_BATCHER_STATE_H
#define SERVICES_BATCHER_STATE_H

#include <understudy/batcher.h>

#include "actor/core/component.h"
#include "gpu/job/retry.h"
#include "gpu/job/room.h"
#include "services/admission.h"
#include "services/throttle.h"

enum { NAME_KEPT = 64, DETAIL_KEPT = 640 };

/* The places of its figures in its component. */
enum value {
    VALUE_WAITING,
    VALUE_IN_FLIGHT,
    VALUE_REQUESTS,
    VALUE_INVALID,
    VALUE_FULL,
    VALUE_SHED,
    VALUE_ABANDONED,
    VALUE_FAILED,
    VALUE_POISON,
    VALUE_SPLITS,
    VALUE_SIZES,
    VALUES = VALUE_SIZES + HISTOGRAM_VALUES
};
_Static_assert((int)VALUES <= (int)MOST_COMPONENT_VALUES, "a component has room for each");

/* A request, in the queue or in a batch. */
struct entry {
    struct node node;
    ust_message message;
    struct admitted admitted;
    ust_duration due;     /* when it stops waiting for company */
    uint64_t part;        /* 0 until it has been put back */
    struct attempts lost; /* after one, its batch runs with no other in flight */
    uint64_t payload[];
};

struct slot {
    ust_batch batch; /* its count is 0 once an incarnation's end has answered the requests */
    const ust_message **requests;
    uint64_t number; /* of the batch, from 1 */
    ust_duration submitted_at;
    struct submitted jobs; /* what `submit` submitted */
    bool is_cancelled;

    /* The completion actor writes these, and then `ended`. */
    ust_outcome outcome;
    ust_status status;
    ust_actor member; /* that had it, of a pool */
    bool is_contained;
    char driver_name[NAME_KEPT], detail[DETAIL_KEPT];
};

/* It outlasts incarnations. The batcher writes all but what is marked. */
struct batcher {
    ust_system *system;
    ust_batcher_options options;
    ust_actor actor, completions;
    _Atomic uint32_t owners; /* of those two */
    _Atomic uint64_t ended;  /* a bit for each slot, which the completion actor sets */

    struct list queue;
    uint32_t waiting;
    uint64_t last_part, last_batch;
    uint64_t busy;  /* a bit for each slot whose job has not been seen to end */
    bool exclusive; /* the one in flight runs alone */
    ust_duration retry_at, timer_at, sweep_at; /* 0 for none */
    ust_ticket timer;
    bool will_look; /* a timer is set for that */
    struct admission admission;
    ust_duration batch_time; /* of the latest that was done, from its submission */
    struct component component;
    struct throttle log;
    struct slot slots[];
};

static inline uint64_t bit_of(uint64_t slot) {
    return (uint64_t)1 << slot;
}

static inline struct entry *request_at(const struct slot *slot, uint32_t index) {
    return OWNER(slot->requests[index], struct entry, message);
}

static inline void batcher_count(struct batcher *batcher, enum value value) {
    component_count(&batcher->component, value);
}

/* Its caller has timed out, cancelled it or died. */
static inline bool is_abandoned(const struct batcher *batcher, const ust_message *request,
                                ust_duration now) {
    return now >= request->deadline || !ust_request_is_pending(batcher->system, request->request);
}

#endif
