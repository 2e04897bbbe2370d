/* An actor's queue of messages. One thread at a time has it, so every change is a plain store.
 *
 * `tail` is NULL while the mailbox rests. The push that finds it so wakes the mailbox, and its
 * caller must see that the actor gets a turn. It stays awake, even when empty, until mailbox_rest.
 */
#ifndef MAILBOX_MAILBOX_H
#define MAILBOX_MAILBOX_H

#include "base/compiler.h"
#include "mailbox/message.h"

/* A zeroed mailbox rests. */
struct mailbox {
    _Atomic(struct message_link *) tail; /* snapshots read it too */
    struct message_link head;
};

static inline struct message_link *mailbox_tail(const struct mailbox *mailbox) {
    return atomic_load_explicit(&mailbox->tail, memory_order_relaxed);
}

static inline void mailbox_set_tail(struct mailbox *mailbox, struct message_link *tail) {
    atomic_store_explicit(&mailbox->tail, tail, memory_order_relaxed);
}

/* Returns true if this push woke the mailbox. */
HOT_INLINE bool mailbox_push(struct mailbox *mailbox, struct message *message) {
    struct message_link *previous = mailbox_tail(mailbox);
    link_set(&message->link, NULL);
    link_set(previous ? previous : &mailbox->head, message);
    mailbox_set_tail(mailbox, &message->link);
    return !previous;
}

/* The rest is for a mailbox that is awake. */

static inline bool mailbox_is_empty(const struct mailbox *mailbox) {
    return mailbox_tail(mailbox) == &mailbox->head;
}

HOT_INLINE struct message_queue mailbox_take_all(struct mailbox *mailbox) {
    struct message_queue all = {0};
    if (LIKELY(!mailbox_is_empty(mailbox)))
        all = (struct message_queue){link_next(&mailbox->head),
                                     (struct message *)mailbox_tail(mailbox)};
    mailbox_set_tail(mailbox, &mailbox->head);
    return all;
}

/* Puts messages that were taken ahead of those that have come since. */
static inline void mailbox_put_back(struct mailbox *mailbox, struct message_queue taken) {
    if (!taken.first)
        return;
    if (mailbox_is_empty(mailbox))
        mailbox_set_tail(mailbox, &taken.last->link);
    else
        link_set(&taken.last->link, link_next(&mailbox->head));
    link_set(&mailbox->head, taken.first);
}

/* Returns false, and stays awake, if it holds a message. */
HOT_INLINE bool mailbox_rest(struct mailbox *mailbox) {
    if (!mailbox_is_empty(mailbox))
        return false;
    mailbox_set_tail(mailbox, NULL);
    return true;
}

#endif
