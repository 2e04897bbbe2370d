/* Each heap is an array, and each slot knows its index in it. */
#include "actor/ticket/timer.h"

#include <string.h>

#include "actor/ticket/ticket.h"
#include "base/clock.h"

enum { FIRST_CAPACITY = 64, FIRE_BATCH = 256 };

struct timer_entry {
    ust_duration deadline;
    struct ticket *ticket;
};

static void place(struct timer_shard *shard, uint32_t index, struct timer_entry entry) {
    shard->heap[index] = entry;
    entry.ticket->timer_index = index;
}

/* Moves the hole at `index` up or down to where `entry` belongs. */
static void sift(struct timer_shard *shard, uint32_t index, struct timer_entry entry) {
    const struct timer_entry *heap = shard->heap;
    for (; index > 1 && heap[index / 2].deadline > entry.deadline; index /= 2)
        place(shard, index, heap[index / 2]);
    for (uint32_t child; (child = 2 * index) <= shard->count; index = child) {
        child += child < shard->count && heap[child + 1].deadline < heap[child].deadline;
        if (heap[child].deadline >= entry.deadline)
            break;
        place(shard, index, heap[child]);
    }
    place(shard, index, entry);
}

static void remove_first(struct timer_shard *shard) {
    shard->heap[1].ticket->timer_index = 0;
    struct timer_entry last = shard->heap[shard->count--];
    if (shard->count)
        sift(shard, 1, last);
}

static bool reserve(ust_system *system, struct timer_shard *shard) {
    if (shard->reserved + 1 >= shard->capacity) {
        uint32_t capacity = MAX(2 * shard->capacity, FIRST_CAPACITY);
        struct timer_entry *heap = heap_alloc(&system->heap, capacity * sizeof *heap);
        if (!heap)
            return false;
        if (shard->count)
            memcpy(heap + 1, shard->heap + 1, shard->count * sizeof *heap);
        heap_free(&system->heap, shard->heap);
        shard->heap = heap;
        shard->capacity = capacity;
    }
    shard->reserved++;
    return true;
}

/* Adds the slot's entry, or moves it. */
static void look_at(struct timer_shard *shard, struct ticket *ticket, ust_duration time) {
    INVARIANT(ticket->timer_index || shard->count < shard->reserved);
    sift(shard, ticket->timer_index ? ticket->timer_index : ++shard->count,
         (struct timer_entry){time, ticket});
    atomic_store_explicit(&ticket->next_look, MAX(time, 1), memory_order_relaxed);
}

/* A thread takes slots in batches, so different threads seldom contend. */
static NOINLINE ust_status enqueue(ust_system *system, struct ticket *ticket,
                                   ust_duration deadline) {
    size_t batch = (size_t)(ticket - ticket_at(system, 0)) / TABLE_BATCH;
    struct timer_shard *shard = &system->reactor.timers[batch % TIMER_SHARDS];
    pthread_mutex_lock(&shard->lock);
    bool has_place = ticket->has_timer_place = ticket->has_timer_place || reserve(system, shard);
    if (has_place)
        look_at(shard, ticket, deadline);
    pthread_mutex_unlock(&shard->lock);
    if (!has_place)
        return UST_E_NO_MEMORY;
    reactor_wake_by(system, deadline);
    return UST_OK;
}

/* This writes the deadline and then reads `next_look`, and the reactor does the reverse. */
ust_status timer_set(ust_system *system, struct ticket *ticket, ust_duration deadline) {
    atomic_store(&ticket->deadline, deadline);
    ust_duration next_look = atomic_load(&ticket->next_look);
    return LIKELY(next_look && next_look <= deadline) ? UST_OK : enqueue(system, ticket, deadline);
}

void timer_repeat(ust_system *system, struct ticket *ticket) {
    ust_duration now = system_now(system);
    ust_duration last_tick = now - (now - ticket->deadline) % ticket->period;
    ust_duration next_tick = clock_add(last_tick, ticket->period);
    atomic_store_explicit(&ticket->deadline, next_tick, memory_order_relaxed);
    ticket_arm(ticket, ticket_id(system, ticket));
    (void)timer_set(system, ticket, next_tick);
}

/* Returns the envelope to post, if the entry was for the deadline of the ticket now in its slot. */
static struct envelope *take_look(ust_system *system, struct timer_shard *shard) {
    struct timer_entry entry = shard->heap[1];
    atomic_store(&entry.ticket->next_look, 0);
    uint64_t id = ticket_id(system, entry.ticket);
    ust_duration deadline =
        ticket_is(system, id, TICKET_ARMED) ? atomic_load(&entry.ticket->deadline) : UST_FOREVER;
    if (deadline > entry.deadline && deadline != UST_FOREVER) {
        look_at(shard, entry.ticket, deadline);
        return NULL;
    }
    remove_first(shard);
    return deadline == UST_FOREVER ? NULL : ticket_try_fire(system, id);
}

static ust_duration first_look(const struct timer_shard *shard) {
    return shard->count ? shard->heap[1].deadline : UST_FOREVER;
}

static struct timer_shard *earliest(struct timer_shard *shards) {
    struct timer_shard *found = shards;
    for (size_t i = 1; i < TIMER_SHARDS; i++)
        if (first_look(&shards[i]) < first_look(found))
            found = &shards[i];
    return found;
}

ust_duration timer_fire_due(ust_system *system, ust_duration now) {
    struct timer_shard *shards = system->reactor.timers;
    struct message_queue envelopes = {0};
    for (size_t i = 0; i < TIMER_SHARDS; i++)
        pthread_mutex_lock(&shards[i].lock);
    struct timer_shard *shard = earliest(shards);
    for (int i = 0; i < FIRE_BATCH && first_look(shard) <= now; i++, shard = earliest(shards)) {
        struct envelope *envelope = take_look(system, shard);
        if (envelope) {
            envelope->status = envelope->header.type == UST_MSG_REPLY ? UST_E_TIMEOUT : UST_OK;
            message_queue_append(&envelopes, &envelope->header);
        }
    }
    ust_duration next = first_look(shard);
    for (size_t i = 0; i < TIMER_SHARDS; i++)
        pthread_mutex_unlock(&shards[i].lock);
    envelopes_post(system, &envelopes);
    return next;
}
