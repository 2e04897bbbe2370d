/* Where other threads' mail for one thread's actors arrives: batches, and single messages.
 *
 * A push is one compare-and-swap, so all nodes are in one order, and the reader keeps to it. That
 * makes delivery causal if every thread closes its batches before it reads its own intake. For when
 * a send on one thread leads to a send on another, the second thread has read something in between.
 * So its batch was opened after the first message was published: it is behind that message's batch,
 * and a reader that finds it finds the first message too. tests/model/order.pml checks this. */
#ifndef MAILBOX_INTAKE_H
#define MAILBOX_INTAKE_H

#include "mailbox/batch.h"

/* Any thread pushes. A zeroed one is empty. */
struct intake {
    _Atomic(char *) newest; /* a node, plus 1 if intake_push_single put it there */
};

/* The reader's. */
struct intake_reader {
    struct message_queue open; /* batches that were still open at the latest read */
    uint64_t taken;            /* reads so far */
};

/* What a read does with each message. `from` is the batch's, or FROM_NO_BATCH. */
typedef void intake_sink(void *context, struct message *message, uint32_t from);
#define FROM_NO_BATCH UINT32_MAX

/* Reading a batch that is being written slows its sender, so a reader may leave the newest node for
 * later if that is one. */
enum intake_depth { READ_ALL, READ_UNLESS_BEING_WRITTEN };

static inline struct message *intake_node(char *newest) {
    return (struct message *)((uintptr_t)newest % 2 ? newest - 1 : newest);
}

/* Returns what was the newest. Sequentially consistent, like the rest. */
static inline char *intake_push_marked(struct intake *intake, struct message *node, bool single) {
    char *newest = NULL; /* a load would fetch the line twice */
    do
        link_set(&node->link, intake_node(newest));
    while (!atomic_compare_exchange_weak(&intake->newest, &newest, (char *)node + single));
    return newest;
}

static inline void intake_push(struct intake *intake, struct message *node) {
    intake_push_marked(intake, node, false);
}

/* Returns true if it lies right behind another of this call's, so that one read will find both. */
static inline bool intake_push_single(struct intake *intake, struct message *message) {
    return (uintptr_t)intake_push_marked(intake, message, true) % 2;
}

static inline bool intake_ends_in_single(const struct intake *intake) {
    return (uintptr_t)atomic_load(&intake->newest) % 2;
}

static inline bool intake_has_nodes(const struct intake *intake) {
    return atomic_load(&intake->newest) != NULL;
}

void intake_read(struct intake *intake, struct intake_reader *reader, enum intake_depth depth,
                 struct pool_cache *cache, intake_sink *sink, void *context);

/* Whether all that the first `count` reads found is closed and read. */
static inline bool intake_is_past(const struct intake_reader *reader, uint64_t count) {
    return !reader->open.first || ((const struct batch *)reader->open.first)->place >= count;
}

/* Whether a batch that was open at the latest read has been closed. */
bool intake_has_closed_batch(const struct intake_reader *reader);

#endif
