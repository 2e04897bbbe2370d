/* The spawn stack. It can be taken from at both ends with the one link that an actor has: that
 * holds the exclusive-or of its two neighbours. */
#include "actor/core/run_queue.h"

void actor_list_append_all(struct actor_list *list, struct actor *slots, struct actor_list *more) {
    if (!more->first)
        return;
    *(list->first ? &slots[list->last].next_runnable : &list->first) = more->first;
    list->last = more->last;
    *more = (struct actor_list){0};
}

void run_queue_push_spawned(struct run_queue *queue, uint32_t index) {
    if (run_queue_length(queue) < SPAWNS_IN_ORDER) {
        run_queue_push(queue, index);
        return;
    }
    queue->slots[index].next_runnable = queue->newest;
    *(queue->newest ? &queue->slots[queue->newest].next_runnable : &queue->oldest) ^= index;
    queue->newest = index;
    run_queue_count(queue, 1);
}

uint32_t run_queue_take_spawned(struct run_queue *queue, enum stack_end end) {
    uint32_t *near = end == STACK_NEWEST ? &queue->newest : &queue->oldest;
    uint32_t *far = end == STACK_NEWEST ? &queue->oldest : &queue->newest;
    uint32_t index = *near;
    if (!index)
        return 0;
    *near = queue->slots[index].next_runnable;
    *(*near ? &queue->slots[*near].next_runnable : far) ^= index;
    run_queue_count(queue, -1);
    queue->stack_moves |= end == STACK_NEWEST;
    return index;
}

void run_queue_age(struct run_queue *queue) {
    /* Few, or their starts would keep the stack still, and the tree unfold breadth first. */
    enum { WHILE_MOVING = 1, WHILE_STILL = 16 };
    uint32_t most = queue->stack_moves ? WHILE_MOVING : WHILE_STILL;
    for (uint32_t index; most-- && (index = run_queue_take_spawned(queue, STACK_OLDEST));)
        run_queue_push(queue, index);
    queue->stack_moves = !queue->newest;
}
