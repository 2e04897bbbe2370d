/* Getting the messages that have reached a home into its mailboxes. For its holder. */
#ifndef ACTOR_SCHEDULER_COLLECT_H
#define ACTOR_SCHEDULER_COLLECT_H

#include "actor/core/system.h"

/* Whether a message for `to` goes straight into a mailbox of this home. */
HOT_INLINE bool is_at_home(const struct home *home, uint64_t word, uint64_t to) {
    return (word & (WORD_GENERATION | WORD_PLACE)) == ((to & WORD_GENERATION) | home->word_bits);
}

HOT_INLINE void collect_local(struct home *home, struct message *message, uint32_t index) {
    struct actor *actor = &home->queue.slots[index];
    actor->streak = 0;
    if (mailbox_push(&actor->mailbox, message))
        run_queue_push(&home->queue, index);
}

/* For one whose receiver has died, or has this home in its word. */
void collect_one(ust_system *system, struct home *home, struct message *message);

/* Takes in arrivals and mail, and moves departures on. The home's batches must all be closed.
 * `cache` is the calling thread's. */
void collect(ust_system *system, struct home *home, struct pool_cache *cache,
             enum intake_depth depth);

#endif
