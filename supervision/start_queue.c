/* In the heap, `first_below` leads to a child's subtrees, which `queued` links to each other. The
 * first of them has the child above for its `prev`. */
#include "supervision/start_queue.h"

static struct node *node_of(struct child_record *child) {
    return child ? &child->status.queued : NULL;
}

/* Of two roots, either of which may be NULL, the later goes below the earlier. */
static struct child_record *meld(struct child_record *one, struct child_record *other) {
    if (!one || !other)
        return one ? one : other;
    struct child_record *above = one->status.rank < other->status.rank ? one : other;
    struct child_record *below = above == one ? other : one;
    below->status.queued = (struct node){node_of(above->status.first_below), node_of(above)};
    if (above->status.first_below)
        above->status.first_below->status.queued.prev = node_of(below);
    above->status.first_below = below;
    return above;
}

static struct child_record *take_tree(struct child_record **trees) {
    struct child_record *tree = *trees;
    if (tree) {
        *trees = queued_child(tree->status.queued.next);
        tree->status.queued = (struct node){0};
    }
    return tree;
}

/* In pairs, and then the pairs from last to first, which keeps the amortised cost logarithmic. */
static struct child_record *meld_all(struct child_record *trees) {
    struct child_record *pairs = NULL, *root = NULL;
    while (trees) {
        struct child_record *pair = take_tree(&trees);
        pair = meld(pair, take_tree(&trees));
        pair->status.queued.next = node_of(pairs);
        pairs = pair;
    }
    while (pairs)
        root = meld(root, take_tree(&pairs));
    return root;
}

void start_queue_leave_heap(struct child_record *child) {
    struct child_status *status = &child->status;
    struct start_queue *queue = OWNER(status->queue, struct start_queue, ends);
    struct child_record *before = queued_child(status->queued.prev);
    if (!before)
        queue->heap = NULL;
    else if (before->status.first_below == child)
        before->status.first_below = queued_child(status->queued.next);
    else
        before->status.queued.next = status->queued.next;
    if (status->queued.next)
        status->queued.next->prev = status->queued.prev;
    queue->heap = meld(queue->heap, meld_all(status->first_below));
    status->first_below = NULL;
    status->in_heap = false;
}

/* Such a child was put first, whatever its rank. */
static bool waits_to_resume(const struct child_record *child) {
    return child->status.state == CHILD_SUSPENDED;
}

void start_queue_add(struct start_queue *queue, struct child_record *child,
                     enum start_place place) {
    struct child_status *status = &child->status;
    const struct child_record *first = queued_child(queue->ends.first);
    INVARIANT(!status->queue);
    status->queue = &queue->ends;
    if (place == START_FIRST || (place == START_BY_RANK && first && !waits_to_resume(first) &&
                                 status->rank < first->status.rank)) {
        list_prepend(&queue->ends, &status->queued);
    } else if (place == START_LAST || !first ||
               queued_child(queue->ends.last)->status.rank < status->rank) {
        list_append(&queue->ends, &status->queued);
    } else {
        status->in_heap = true;
        status->queued = (struct node){0};
        queue->heap = meld(queue->heap, child);
    }
}

struct child_record *start_queue_next(const struct start_queue *queue) {
    struct child_record *first = queued_child(queue->ends.first);
    if (!first || !queue->heap)
        return first ? first : queue->heap;
    return waits_to_resume(first) || first->status.rank < queue->heap->status.rank ? first
                                                                                   : queue->heap;
}
