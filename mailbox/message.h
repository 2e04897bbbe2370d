/* The header that every message has, and a private queue of messages. */
#ifndef MAILBOX_MESSAGE_H
#define MAILBOX_MESSAGE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct message;

struct message_link {
    _Atomic(struct message *) next;
};

/* It belongs to whoever has the queue that it is in. */
struct message {
    struct message_link link;
    uint64_t to; /* the id of the receiver */
    uint32_t type;
    uint16_t size; /* of a payload that follows the header directly */
    uint8_t flags;
    uint8_t origin; /* a pool's size class, or an enum message_origin */
};

enum message_origin {
    ORIGIN_HEAP = 0x40, /* counted against the ceiling */
    ORIGIN_HEAP_UNCOUNTED,
    ORIGIN_HEAP_UNREAD, /* counted against its receiver: see envelope_post_counted */
    ORIGIN_EMBEDDED,    /* part of something else, and never freed as a message */
    ORIGIN_BATCH,       /* no message, but the head of a batch */
    ORIGIN_IN_SMALL_BATCH,
    ORIGIN_IN_LARGE_BATCH,
    ORIGIN_FOREIGN = 0x80 /* plus a size class: see pool_mark_foreign */
};

static inline struct message *link_next(const struct message_link *link) {
    return atomic_load_explicit(&link->next, memory_order_relaxed);
}

static inline void link_set(struct message_link *link, struct message *next) {
    atomic_store_explicit(&link->next, next, memory_order_relaxed);
}

/* A first-in, first-out queue that one thread uses. A zeroed one is empty. */
struct message_queue {
    struct message *first, *last;
};

static inline void message_queue_append(struct message_queue *queue, struct message *message) {
    link_set(&message->link, NULL);
    if (queue->last)
        link_set(&queue->last->link, message);
    else
        queue->first = message;
    queue->last = message;
}

static inline struct message *message_queue_shift(struct message_queue *queue) {
    struct message *message = queue->first;
    if (message) {
        queue->first = link_next(&message->link);
        if (!queue->first)
            queue->last = NULL;
    }
    return message;
}

/* Moves all of `front` ahead of what `queue` holds. */
static inline void message_queue_prepend_all(struct message_queue *queue,
                                             struct message_queue *front) {
    if (!front->first)
        return;
    link_set(&front->last->link, queue->first);
    queue->first = front->first;
    if (!queue->last)
        queue->last = front->last;
    *front = (struct message_queue){0};
}

#endif
