/* An actor whose mail keeps coming from one other home, and none from its own, moves there. */
#include "actor/scheduler/collect.h"

#include "actor/scheduler/migration.h"
#include "actor/scheduler/outbox.h"

/* Each move doubles the streak that the next needs, so that chance does not keep an actor moving.
 */
enum { FIRST_STREAK = 4, MOST_DOUBLINGS = 8, LOAD_MARGIN = FULL_LOAD / 8 };

struct collector {
    ust_system *system;
    struct home *home;
    uint32_t from; /* of the latest message */
};

/* Not if the work is so heavy that crossing hardly counts, or this home takes load off the other.
 */
static NOINLINE bool should_follow(const struct collector *collector, struct actor *actor) {
    actor->streak = 0;
    if (STATUS_READ(collector->home, unit_cost) > HEAVY_COST / 2 ||
        STATUS_READ(home_at(collector->system, actor->suitor), load) >
            STATUS_READ(collector->home, load) + LOAD_MARGIN)
        return false;
    actor->moves = (uint8_t)MIN(actor->moves + 1, MOST_DOUBLINGS);
    return true;
}

static void count_streak(struct collector *collector, struct actor *actor, uint32_t from) {
    struct outbox *outbox = &collector->home->outbox;
    outbox->messages++;
    if (UNLIKELY(from != collector->from))
        outbox_meet(outbox, collector->from = from);
    if (actor->suitor != from) {
        actor->suitor = (uint16_t)from;
        actor->streak = 0;
    }
    actor->streak = (int16_t)(actor->streak + (actor->streak < INT16_MAX));
}

static void sort(void *context, struct message *message, uint32_t from) {
    struct collector *collector = context;
    struct home *home = collector->home;
    uint32_t index = id_index(message->to);
    uint64_t word = actor_word(collector->system, index);
    struct actor *actor = &home->queue.slots[index];
    if (UNLIKELY(!word_is_of(word, message->to))) {
        message_queue_append(&home->dead, message);
    } else if (UNLIKELY((word & WORD_PLACE) == (home->word_bits | ACTOR_IN_TRANSIT))) {
        message_queue_append(&home->early, message);
    } else { /* it is here, though it may be leaving, and then its mailbox is awake */
        if (from != FROM_NO_BATCH)
            count_streak(collector, actor, from);
        if (!mailbox_push(&actor->mailbox, message))
            return;
        INVARIANT(is_at_home(home, word, message->to));
        if (UNLIKELY(from != FROM_NO_BATCH && actor->streak >= FIRST_STREAK << actor->moves) &&
            should_follow(collector, actor))
            migration_begin(collector->system, home, index, from);
        else
            run_queue_push(&home->queue, index);
    }
}

static void sort_from_intake(void *context, struct message *message, uint32_t from) {
    const struct collector *collector = context;
    if (from == FROM_NO_BATCH) {
        collector->home->singles++;
        atomic_store_explicit(&actor_at(collector->system, message->to)->announced, false,
                              memory_order_relaxed);
    }
    sort(context, message, from);
}

void collect_one(ust_system *system, struct home *home, struct message *message) {
    sort(&(struct collector){system, home, FROM_NO_BATCH}, message, FROM_NO_BATCH);
}

void collect(ust_system *system, struct home *home, struct pool_cache *cache,
             enum intake_depth depth) {
    INVARIANT(!outbox_open_count(&home->outbox));
    if (migration_accept(system, home)) {
        /* What those actors sent here from their last home is in batches that may still be open. */
        depth = READ_ALL;
        struct message_queue early = home->early;
        home->early = (struct message_queue){0};
        for (struct message *message; (message = message_queue_shift(&early));)
            collect_one(system, home, message);
    }
    struct collector collector = {system, home, FROM_NO_BATCH};
    do {
        migration_fence(home);
        intake_read(&home->intake, &home->reader, depth, cache, sort_from_intake, &collector);
        migration_finish(system, home);
    } while (home->leaving.first && !home->fenced.first);
    atomic_store_explicit(&home->unsettled,
                          home->reader.open.first || home->fenced.first || home->dead.first,
                          memory_order_relaxed);
}
