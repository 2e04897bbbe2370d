/* Each heap is an array, and each ticket knows its index in it. */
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

static void unqueue(struct timer_shard *shard, struct ticket *ticket) {
    uint32_t index = ticket->timer_index;
    struct timer_entry last = shard->heap[shard->count--];
    if (index <= shard->count)
        sift(shard, index, last);
    ticket->timer_index = 0;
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

/* Unlocks the shard. */
static void enqueue(ust_system *system, struct ticket *ticket, ust_duration deadline) {
    struct timer_shard *shard = ticket->shard;
    INVARIANT(!ticket->timer_index && shard->count < shard->reserved);
    ticket->deadline = deadline;
    sift(shard, ++shard->count, (struct timer_entry){deadline, ticket});
    pthread_mutex_unlock(&shard->lock);
    reactor_wake_by(system, deadline);
}

ust_status timer_set(ust_system *system, struct ticket *ticket, ust_duration deadline) {
    uint32_t owner = id_index(atomic_load_explicit(&ticket->owner, memory_order_relaxed));
    struct timer_shard *shard = &system->reactor.timers[owner % TIMER_SHARDS];
    pthread_mutex_lock(&shard->lock);
    if (!reserve(system, shard)) {
        pthread_mutex_unlock(&shard->lock);
        return UST_E_NO_MEMORY;
    }
    ticket->shard = shard;
    enqueue(system, ticket, deadline);
    return UST_OK;
}

void timer_repeat(ust_system *system, struct ticket *ticket) {
    ust_duration now = clock_now();
    ust_duration last_tick = now - (now - ticket->deadline) % ticket->period;
    pthread_mutex_lock(&ticket->shard->lock);
    enqueue(system, ticket, clock_add(last_tick, ticket->period));
}

void timer_forget(struct ticket *ticket) {
    struct timer_shard *shard = ticket->shard;
    pthread_mutex_lock(&shard->lock);
    if (ticket->timer_index)
        unqueue(shard, ticket);
    shard->reserved--;
    pthread_mutex_unlock(&shard->lock);
}

static ust_duration fire_shard(ust_system *system, struct timer_shard *shard, ust_duration now) {
    struct message_queue envelopes = {0};
    pthread_mutex_lock(&shard->lock);
    for (int i = 0; i < FIRE_BATCH && shard->count && shard->heap[1].deadline <= now; i++) {
        struct ticket *ticket = shard->heap[1].ticket;
        unqueue(shard, ticket);
        struct envelope *envelope = ticket_try_fire(system, ticket_id(system, ticket));
        if (envelope) {
            envelope->status = envelope->header.type == UST_MSG_REPLY ? UST_E_TIMEOUT : UST_OK;
            message_queue_append(&envelopes, &envelope->header);
        }
    }
    ust_duration next = shard->count ? shard->heap[1].deadline : UST_FOREVER;
    pthread_mutex_unlock(&shard->lock);
    envelopes_post(system, &envelopes);
    return next;
}

ust_duration timer_fire_due(ust_system *system, ust_duration now) {
    ust_duration earliest = UST_FOREVER;
    for (size_t i = 0; i < TIMER_SHARDS; i++) {
        ust_duration next = fire_shard(system, &system->reactor.timers[i], now);
        earliest = MIN(earliest, next);
    }
    return earliest;
}
