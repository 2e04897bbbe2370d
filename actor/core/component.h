/* A component is a batcher or a node, as the rest of its system sees it: snapshots read its
 * figures, logs name it, and a shutdown has it drain before anything is stopped. None of that needs
 * its actor's help.
 *
 * Nodes are in the second library, so two functions are exported. They are no part of the public
 * interface: the version script binds them to one release. */
#ifndef ACTOR_CORE_COMPONENT_H
#define ACTOR_CORE_COMPONENT_H

#include <stdatomic.h>

#include <understudy/actor.h>

#include "base/list.h"

enum component_kind { COMPONENT_BATCHER, COMPONENT_NODE, COMPONENT_KINDS };

/* A histogram's values are its buckets, which end at 1, 2, 4 and so on, and then the sum. */
enum { HISTOGRAM_BUCKETS = 17, HISTOGRAM_VALUES, MOST_COMPONENT_VALUES = 32 };

/* A name that ends in "_total" is a counter's. Neighbours of one name differ in their reasons,
 * and only the first has help. */
struct figure {
    const char *name, *reason, *help;
    uint32_t at; /* among the values */
    bool is_histogram;
};

/* Sent to a component's `asker` with the id of one of its requests, which it no longer waits for,
 * and which was in a job that faulted or hung. */
#define MSG_BLAME (UST_MSG_LIBRARY + 0x8100)
struct blame_notice {
    uint64_t request;
    ust_status status;
};

struct component {
    /* Constant while it is listed. */
    enum component_kind kind;
    char name[UST_MAX_NAME + 1];
    const struct figure *figures; /* static; the last has no name */
    ust_actor asker;              /* what makes requests on behalf of other machines, if any */
    ust_actor drainer;            /* gets an empty message of type 0 when `must_drain` is set */

    /* The list's, under the system's lock. */
    struct node node;
    size_t number; /* one more than that of the latest of its kind, or 0 */

    _Atomic bool must_drain;  /* a shutdown sets it */
    _Atomic bool has_drained; /* and waits for this, if there is a `drainer` */
    _Atomic uint64_t values[MOST_COMPONENT_VALUES]; /* one thread writes each */
};

UST_API bool ust_private_is_test_system(const ust_system *system);
UST_API void ust_private_component_add(ust_system *system, struct component *component);
UST_API void ust_private_component_remove(ust_system *system, struct component *component);

static inline uint64_t component_get(const struct component *component, uint32_t at) {
    return atomic_load_explicit(&component->values[at], memory_order_relaxed);
}

static inline void component_set(struct component *component, uint32_t at, uint64_t value) {
    atomic_store_explicit(&component->values[at], value, memory_order_relaxed);
}

/* Returns the new count. */
static inline uint64_t component_count(struct component *component, uint32_t at) {
    uint64_t count = component_get(component, at) + 1;
    component_set(component, at, count);
    return count;
}

/* `value` is from 1 to the last bucket's end. */
static inline void component_observe(struct component *component, uint32_t at, uint32_t value) {
    uint32_t sum = at + HISTOGRAM_BUCKETS;
    component_count(component, at + (value > 1 ? 32 - (uint32_t)__builtin_clz(value - 1) : 0));
    component_set(component, sum, component_get(component, sum) + value);
}

/* Sets one more `must_drain`, and gives whom to wake for it, or a zeroed handle if none is left.
 * Returns whether all have drained. */
bool components_drain_next(ust_system *system, ust_actor *drainer);
/* Copies the name of the node whose `asker` that is into UST_MAX_NAME + 1 bytes, if there is one.
 */
bool components_name_asker(ust_system *system, ust_actor asker, char *into);

#endif
