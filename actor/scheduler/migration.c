/* Departures and arrivals. */
#include "actor/scheduler/migration.h"

#include "actor/scheduler/idle.h"

enum { HEAD_START = 16 /* messages, so that the actors that talk to one come to it instead */ };

void migration_begin(ust_system *system, struct home *from, uint32_t index, uint32_t to) {
    uint64_t word = actor_word(system, index);
    uint64_t place = (uint64_t)to << ACTOR_HOME_SHIFT | ACTOR_IN_TRANSIT;
    INVARIANT(to != from->number && !(word & ACTOR_IN_TRANSIT));
    while (
        !atomic_compare_exchange_weak(word_at(system, index), &word, (word & ~WORD_PLACE) | place))
        ;
    actor_list_append(&from->leaving, from->queue.slots, index);
}

void migration_begin_runnable(ust_system *system, struct home *from, uint32_t count, uint32_t to) {
    struct run_queue *queue = &from->queue;
    for (uint32_t index; count-- && ((index = run_queue_take_spawned(queue, STACK_OLDEST)) ||
                                     (index = run_queue_take_woken(queue)));) {
        queue->slots[index].suitor = (uint16_t)from->number;
        queue->slots[index].streak = -HEAD_START;
        migration_begin(system, from, index, to);
    }
}

void migration_fence(struct home *home) {
    if (!home->leaving.first || home->fenced.first)
        return;
    lock_take(&home->lock);
    lock_release(&home->lock);
    actor_list_append_all(&home->fenced, home->queue.slots, &home->leaving);
    home->fence = home->reader.taken + 1;
}

void migration_hand_over(ust_system *system, struct home *to, struct actor_list *actors) {
    lock_take(&to->lock);
    actor_list_append_all(&to->arrivals, to->queue.slots, actors);
    atomic_store(&to->has_arrivals, true);
    lock_release(&to->lock);
    home_alert(to);
    idle_wake_for_work(system, to);
}

/* Items that come after many others soon sink out of use. */
static void mark_mail_foreign(const struct mailbox *mailbox) {
    enum { MOST_MARKED = 64 };
    struct message *message = mailbox_is_empty(mailbox) ? NULL : link_next(&mailbox->head);
    for (unsigned left = MOST_MARKED; message && left--; message = link_next(&message->link))
        pool_mark_foreign(message);
}

void migration_finish(ust_system *system, struct home *home) {
    if (!home->fenced.first || !intake_is_past(&home->reader, home->fence))
        return;
    struct actor *slots = home->queue.slots;
    while (home->fenced.first) {
        uint32_t to = word_home(actor_word(system, home->fenced.first));
        struct actor_list group = {0};
        while (home->fenced.first && word_home(actor_word(system, home->fenced.first)) == to) {
            mark_mail_foreign(&slots[home->fenced.first].mailbox);
            actor_list_append(&group, slots, actor_list_shift(&home->fenced, slots));
        }
        migration_hand_over(system, home_at(system, to), &group);
    }
}

bool migration_accept(ust_system *system, struct home *home) {
    if (!atomic_load(&home->has_arrivals))
        return false;
    lock_take(&home->lock);
    struct actor_list arrivals = home->arrivals;
    home->arrivals = (struct actor_list){0};
    atomic_store_explicit(&home->has_arrivals, false, memory_order_relaxed);
    lock_release(&home->lock);
    for (uint32_t index; (index = actor_list_shift(&arrivals, home->queue.slots));) {
        atomic_fetch_and(word_at(system, index), ~ACTOR_IN_TRANSIT);
        if (actor_life(&home->queue.slots[index]) == LIFE_VACANT)
            run_queue_push_spawned(&home->queue, index);
        else
            run_queue_push(&home->queue, index);
    }
    return true;
}
