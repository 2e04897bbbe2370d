/* The children that wait for their turn to start. It needs no memory.
 *
 * Nearly every child belongs at one end, and goes in a list. One that belongs further in, as after
 * requests to start in any order, goes in a pairing heap by rank: finding its place in the list
 * would take a search. The next to start is at the head of one or the other. */
#ifndef SUPERVISION_START_QUEUE_H
#define SUPERVISION_START_QUEUE_H

#include "actor/lifecycle/child.h"

/* A child's `state`. */
enum state { CHILD_DOWN, CHILD_UP, CHILD_SUSPENDED };

struct start_queue {
    struct list ends;
    struct child_record *heap;
};

enum start_place { START_FIRST, START_BY_RANK, START_LAST };

static inline struct child_record *queued_child(struct node *node) {
    return OWNER(node, struct child_record, status.queued);
}

/* The child's `queue` is then `&queue->ends`, wherever it is kept. */
void start_queue_add(struct start_queue *queue, struct child_record *child, enum start_place place);
/* For a child whose `in_heap` is set. */
void start_queue_leave_heap(struct child_record *child);
/* NULL if it is empty. */
struct child_record *start_queue_next(const struct start_queue *queue);

#endif
