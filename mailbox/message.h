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

/* The sender writes all of it before the push. After that `link` is written once by the next
 * sender, and the rest belongs to the consumer. */
struct message {
    struct message_link link;
    uint32_t generation; /* of the receiver it was meant for */
    uint32_t type;
    uint32_t size; /* of the payload, which follows the header */
    uint16_t flags;
    uint16_t origin; /* a pool's size class, or an enum message_origin */
};

enum message_origin {
    ORIGIN_HEAP = 0x100, /* counted against the ceiling */
    ORIGIN_HEAP_UNCOUNTED,
    ORIGIN_HEAP_UNREAD, /* counted against its receiver: see envelope_post_counted */
    ORIGIN_EMBEDDED     /* part of something else, and never freed as a message */
};

/* A first-in, first-out queue that one thread uses. A zeroed one is empty. */
struct message_queue {
    struct message *first, *last;
};

static inline void message_queue_append(struct message_queue *queue, struct message *message) {
    atomic_store_explicit(&message->link.next, NULL, memory_order_relaxed);
    if (queue->last)
        atomic_store_explicit(&queue->last->link.next, message, memory_order_relaxed);
    else
        queue->first = message;
    queue->last = message;
}

static inline struct message *message_queue_shift(struct message_queue *queue) {
    struct message *message = queue->first;
    if (message) {
        queue->first = atomic_load_explicit(&message->link.next, memory_order_relaxed);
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
    atomic_store_explicit(&front->last->link.next, queue->first, memory_order_relaxed);
    queue->first = front->first;
    if (!queue->last)
        queue->last = front->last;
    *front = (struct message_queue){0};
}

#endif
