/* A queue with many producers and one consumer, which also decides who that consumer is.
 *
 * `tail` is NULL while the mailbox rests. A push is one exchange on it, so pushes are wait-free and
 * totally ordered, which makes delivery causal. The one push that finds NULL wakes the mailbox: its
 * caller holds the right to consume, and hands it on, until a consumer swings `tail` back to NULL.
 * That succeeds only if nothing was pushed meanwhile, so no message is left behind.
 *
 * Between a producer's exchange and its store to the previous link, the consumer can neither see
 * the message nor rest. It does other work and comes back: no thread waits for another.
 *
 * Each change of `tail` takes a token, which may be NULL. While that is good, no other thread
 * touches the mailbox, and the change needs no atomic instruction. */
#ifndef MAILBOX_MAILBOX_H
#define MAILBOX_MAILBOX_H

#include "base/restartable.h"
#include "mailbox/message.h"

/* A zeroed mailbox rests. */
struct mailbox {
    _Atomic(struct message_link *) tail; /* producers and the consumer */
    struct message_link head;            /* the consumer, and the producer that finds it empty */
};

/* Returns true if this push woke the mailbox. */
HOT_INLINE bool mailbox_push(struct mailbox *mailbox, struct message *message,
                             const struct ownership_token *token) {
    atomic_store_explicit(&message->link.next, NULL, memory_order_relaxed);
    struct message_link *previous = NULL;
    bool alone = LIKELY(token && token_is_valid(token));
    if (alone)
        previous = atomic_load_explicit(&mailbox->tail, memory_order_relaxed);
    /* Acquires from mailbox_rest the last consumer's writes; releases `link` to the next push. */
    if (!alone || !owner_swap_pointer(token, &mailbox->tail, previous, &message->link))
        previous = atomic_exchange_explicit(&mailbox->tail, &message->link, memory_order_acq_rel);
    /* Releases the message to mailbox_after. */
    atomic_store_explicit(previous ? &previous->next : &mailbox->head.next, message,
                          memory_order_release);
    return !previous;
}

/* The rest is for the consumer. */

static inline struct message *mailbox_after(const struct message_link *link) {
    return atomic_load_explicit(&link->next, memory_order_acquire); /* pairs with mailbox_push */
}

static inline struct message *mailbox_first(const struct mailbox *mailbox) {
    return mailbox_after(&mailbox->head);
}

/* The newest link, only to compare with. */
static inline const struct message_link *mailbox_last(const struct mailbox *mailbox) {
    return atomic_load_explicit(&mailbox->tail, memory_order_relaxed);
}

/* Drops the messages before `message`, which the consumer has walked past. */
static inline void mailbox_skip_to(struct mailbox *mailbox, struct message *message) {
    atomic_store_explicit(&mailbox->head.next, message, memory_order_relaxed);
}

HOT_INLINE bool mailbox_swing(struct mailbox *mailbox, struct message_link *from,
                              struct message_link *to, const struct ownership_token *token) {
    /* Releases the consumer's writes to the next mailbox_push. */
    return (token && token_is_valid(token) &&
            owner_swap_pointer(token, &mailbox->tail, from, to)) ||
           atomic_compare_exchange_strong_explicit(&mailbox->tail, &from, to, memory_order_acq_rel,
                                                   memory_order_relaxed);
}

/* Gives up the right to consume, if `last` (a message's link, or the head) is still the newest. */
HOT_INLINE bool mailbox_rest(struct mailbox *mailbox, struct message_link *last,
                             const struct ownership_token *token) {
    return mailbox_swing(mailbox, last, NULL, token);
}

/* Unlinks the first message and returns it. NULL if there is none, or a push is half done. */
static inline struct message *mailbox_take(struct mailbox *mailbox,
                                           const struct ownership_token *token) {
    struct message *message = mailbox_first(mailbox);
    if (!message)
        return NULL;
    struct message *next = mailbox_after(&message->link);
    mailbox_skip_to(mailbox, next);
    if (next || mailbox_swing(mailbox, &message->link, &mailbox->head, token))
        return message;
    mailbox_skip_to(mailbox, message);
    return NULL;
}

#endif
