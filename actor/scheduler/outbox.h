/* A home's open batches, one for each home that it sends to. For its holder. */
#ifndef ACTOR_SCHEDULER_OUTBOX_H
#define ACTOR_SCHEDULER_OUTBOX_H

#include "actor/core/system.h"

/* A single message that has been posted since the batch was opened is behind it in the intake. What
 * the caller sends now may follow from that message by way of shared memory, so it needs a new one.
 */
HOT_INLINE bool outbox_has_room(const struct peer *peer, size_t size) {
    return batch_has_room(&peer->writer, size) && peer->alerts == atomic_load(&peer->home->alerts);
}

/* Closes the batch for that home, if there is one, and opens another. Returns false if there is no
 * memory for it. */
bool outbox_open(struct scheduler_thread *thread, uint32_t to);
/* Closes one batch, and returns the home that it was for; NULL once all are closed. */
struct home *outbox_close_next(struct outbox *outbox);

static inline uint32_t outbox_open_count(const struct outbox *outbox) {
    return atomic_load_explicit(&outbox->open_count, memory_order_relaxed);
}

/* Notes a batch to or from that home. */
static inline void outbox_meet(struct outbox *outbox, uint32_t number) {
    outbox->batches++;
    if (!outbox->peers[number].met)
        outbox->met[outbox->met_count++] = (uint16_t)number;
    outbox->peers[number].met = true;
}

#endif
