/* A home's runnable actors, linked through their slots. Only its holder touches it.
 *
 * They run in the order in which they woke, but for those that are spawned while many wait. These
 * go on the spawn stack, which is worked through newest first. A tree of spawns then unfolds depth
 * first, and stays in the cache. Other threads are given the oldest, which have the most work under
 * them. */
#ifndef ACTOR_CORE_RUN_QUEUE_H
#define ACTOR_CORE_RUN_QUEUE_H

#include "actor/core/slot.h"

enum { SPAWNS_IN_ORDER = 256 };

/* First in, first out, by index. A zeroed one is empty. */
struct actor_list {
    uint32_t first, last;
};

struct run_queue {
    struct actor *slots;
    struct actor_list woken;
    uint32_t oldest, newest; /* the spawn stack */
    bool stack_moves;        /* the newest has been taken since run_queue_age */
    _Atomic uint32_t length; /* of both; other threads read it */
};

HOT_INLINE void actor_list_append(struct actor_list *list, struct actor *slots, uint32_t index) {
    slots[index].next_runnable = 0;
    if (list->first)
        slots[list->last].next_runnable = index;
    else
        list->first = index;
    list->last = index;
}

/* 0 if it is empty. */
HOT_INLINE uint32_t actor_list_shift(struct actor_list *list, const struct actor *slots) {
    uint32_t index = list->first;
    if (LIKELY(index))
        list->first = slots[index].next_runnable;
    return index;
}

/* Leaves `more` empty. */
void actor_list_append_all(struct actor_list *list, struct actor *slots, struct actor_list *more);

static inline uint32_t run_queue_length(const struct run_queue *queue) {
    return atomic_load_explicit(&queue->length, memory_order_relaxed);
}

static inline void run_queue_count(struct run_queue *queue, int32_t change) {
    atomic_store_explicit(&queue->length, run_queue_length(queue) + (uint32_t)change,
                          memory_order_relaxed);
}

HOT_INLINE void run_queue_push(struct run_queue *queue, uint32_t index) {
    actor_list_append(&queue->woken, queue->slots, index);
    run_queue_count(queue, 1);
}

void run_queue_push_spawned(struct run_queue *queue, uint32_t index);

/* Each of these gives 0 if it finds no actor. */
enum stack_end { STACK_OLDEST, STACK_NEWEST };
uint32_t run_queue_take_spawned(struct run_queue *queue, enum stack_end end);

HOT_INLINE uint32_t run_queue_take_woken(struct run_queue *queue) {
    uint32_t index = actor_list_shift(&queue->woken, queue->slots);
    if (LIKELY(index))
        run_queue_count(queue, -1);
    return index;
}

/* Now and then. Moves some from the stack to the woken, so that neither endless spawning nor actors
 * that keep waking each other leave one waiting there for ever. */
void run_queue_age(struct run_queue *queue);

#endif
