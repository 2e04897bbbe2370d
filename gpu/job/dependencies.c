/* The granted accesses are always the front of the queue, so counts can stand for them. */
#include "gpu/job/dependencies.h"

static struct access *access_at(const struct node *node) {
    return OWNER(node, struct access, node);
}

struct access *access_grant_next(struct access_queue *queue) {
    struct access *access = queue->ungranted;
    if (!access)
        return NULL;
    bool in_stream = access->stream && access->stream == queue->stream;
    if (!in_stream && (access->writes ? queue->granted : queue->granted_writers))
        return NULL;
    queue->stream = in_stream || !queue->granted ? access->stream : NULL;
    queue->granted++;
    queue->granted_writers += access->writes;
    queue->ungranted = access_at(access->node.next);
    access->granted = true;
    return access;
}

static bool insert(struct access_queue *queue, struct access *access, struct access *before) {
    access->granted = access->held = false;
    access->number = ++queue->last_number;
    list_insert(&queue->all, before ? &before->node : NULL, &access->node);
    if (queue->ungranted == before)
        queue->ungranted = access;
    return queue->ungranted == access && access_grant_next(queue);
}

bool access_enter(struct access_queue *queue, struct access *access) {
    return insert(queue, access, NULL);
}

bool access_enter_ahead(struct access_queue *queue, struct access *access) {
    return insert(queue, access, queue->ungranted);
}

void access_leave(struct access_queue *queue, struct access *access) {
    access_set_held(queue, access, false);
    queue->granted -= access->granted;
    queue->granted_writers -= access->granted && access->writes;
    if (queue->ungranted == access)
        queue->ungranted = access_at(access->node.next);
    list_remove(&queue->all, &access->node);
}

static void count_held(struct held_accesses *held, struct access *access, bool only_writers) {
    if (access->held) {
        if (!held->count++ || access->number < held->oldest->number)
            held->oldest = access;
    } else if (!--held->count) {
        held->oldest = NULL;
    } else {
        while (!held->oldest->held || (only_writers && !held->oldest->writes))
            held->oldest = access_at(held->oldest->node.next);
    }
}

void access_set_held(struct access_queue *queue, struct access *access, bool held) {
    if (access->held == held)
        return;
    access->held = held;
    count_held(&queue->held, access, false);
    if (access->writes)
        count_held(&queue->held_writers, access, true);
}

bool access_is_behind_held(const struct access_queue *queue, const struct access *access) {
    const struct access *oldest = access->writes ? queue->held.oldest : queue->held_writers.oldest;
    return oldest && oldest->number < access->number;
}

bool access_is_unopposed(const struct access_queue *queue, const struct access *access) {
    if (!access->granted || access->writes)
        return access->granted && !access->node.prev;
    for (const struct node *node = access->node.prev; node && queue->granted_writers;
         node = node->prev)
        if (access_at(node)->writes)
            return false;
    return true;
}
