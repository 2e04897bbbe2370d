/* The backlog, and moves between queues. */
#include "actor/core/run_queue.h"

void run_queue_init(struct run_queue *queue, struct actor *slots,
                    const struct ownership_token *token) {
    queue->token = token;
    ck_ring_init(&queue->ring, RING_SIZE);
    pthread_mutex_init(&queue->lock, NULL);
    queue->slots = slots;
}

static void append(struct run_queue *queue, struct actor *actor) {
    uint32_t index = (uint32_t)(actor - queue->slots);
    actor->next_runnable = 0;
    *(queue->first ? &queue->slots[queue->last].next_runnable : &queue->first) = index;
    queue->last = index;
}

/* The spawn stack can be taken from at both ends with the one link that an actor has: that holds
 * the exclusive-or of its two neighbours. */
static void spawn_stack_push(struct run_queue *queue, struct actor *actor) {
    uint32_t index = (uint32_t)(actor - queue->slots);
    actor->next_runnable = queue->newest;
    *(queue->newest ? &queue->slots[queue->newest].next_runnable : &queue->oldest) ^= index;
    queue->newest = index;
}

static struct actor *spawn_stack_take(struct run_queue *queue, uint32_t *end, uint32_t *other_end) {
    uint32_t index = *end;
    *end = queue->slots[index].next_runnable;
    *(*end ? &queue->slots[*end].next_runnable : other_end) ^= index;
    return &queue->slots[index];
}

static struct actor *take(struct run_queue *queue, enum adoption from) {
    if (queue->first && !(from == ADOPT_OLDEST && queue->oldest)) {
        struct actor *actor = &queue->slots[queue->first];
        queue->first = actor->next_runnable;
        return actor;
    }
    if (!queue->newest || from == ADOPT_WAITING)
        return NULL;
    return from == ADOPT_NEWEST ? spawn_stack_take(queue, &queue->newest, &queue->oldest)
                                : spawn_stack_take(queue, &queue->oldest, &queue->newest);
}

static void spill(struct run_queue *queue, uint32_t most, bool spawning) {
    uint32_t moved = 0;
    pthread_mutex_lock(&queue->lock);
    for (struct actor *oldest; moved < most && (oldest = ring_pop_own(queue, queue->token));
         moved++)
        (spawning ? spawn_stack_push : append)(queue, oldest);
    atomic_fetch_add(&queue->backlog, moved);
    pthread_mutex_unlock(&queue->lock);
}

void run_queue_rotate(struct run_queue *queue, enum adoption adoption) {
    if (ring_length(queue) < RING_SIZE - 1 || !run_queue_backlog(queue))
        return;
    spill(queue, RING_SIZE, false);
    run_queue_adopt(queue, queue, RING_SIZE, adoption);
}

void run_queue_overflow(struct run_queue *queue, struct actor *actor) {
    spill(queue, RING_SIZE / 2, actor_life(actor) == LIFE_VACANT);
    ring_push(queue, actor); /* there is room now, and only this thread pushes */
}

bool run_queue_inject(struct run_queue *queue, struct actor *actor) {
    pthread_mutex_lock(&queue->lock);
    bool open = !queue->closed;
    if (open) {
        append(queue, actor);
        atomic_fetch_add(&queue->backlog, 1);
    }
    pthread_mutex_unlock(&queue->lock);
    return open;
}

uint32_t run_queue_adopt(struct run_queue *own, struct run_queue *from, uint32_t most,
                         enum adoption adoption) {
    if (!run_queue_backlog(from))
        return 0;
    uint32_t room = RING_SIZE - 1 - ring_length(own);
    most = MIN(most, room); /* only this thread adds to its ring */
    uint32_t moved = 0;
    pthread_mutex_lock(&from->lock);
    for (struct actor *actor; moved < most && (actor = take(from, adoption)); moved++) {
        __builtin_prefetch(atomic_load_explicit(&actor->mailbox.head.next, memory_order_relaxed));
        ring_push(own, actor);
    }
    atomic_fetch_sub(&from->backlog, moved);
    pthread_mutex_unlock(&from->lock);
    return moved;
}

uint32_t run_queue_steal(struct run_queue *own, struct run_queue *from) {
    uint32_t half = (ring_length(from) + 1) / 2;
    uint32_t moved = 0;
    for (struct actor *actor; moved < half && (actor = ring_pop(from)); moved++)
        run_queue_push(own, actor);
    return moved;
}

bool run_queue_close(struct run_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    bool closed = queue->closed = !run_queue_backlog(queue);
    pthread_mutex_unlock(&queue->lock);
    return closed;
}

void run_queue_reopen(struct run_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    queue->closed = false;
    pthread_mutex_unlock(&queue->lock);
}
