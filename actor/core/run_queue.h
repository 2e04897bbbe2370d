/* A thread's runnable actors. The thread itself pushes to a ring without an atomic instruction, and
 * anyone may pop from it. Other threads' pushes, and the ring's overflow, go to a locked backlog.
 *
 * What spawning pushes out of the ring goes to a part of the backlog, the spawn stack, which its
 * owner works through newest first. A tree of spawns then unfolds depth first, and stays in the
 * cache. Thieves take the oldest, which have the most work under them, and now and then so does the
 * owner. */
#ifndef ACTOR_CORE_RUN_QUEUE_H
#define ACTOR_CORE_RUN_QUEUE_H

#include <ck_ring.h>

#include "actor/core/slot.h"

enum { RING_SIZE = 256 };

struct run_queue {
    _Alignas(CACHE_LINE) struct ck_ring ring;
    struct ck_ring_buffer entries[RING_SIZE];
    _Alignas(CACHE_LINE) _Atomic uint64_t turns; /* the owner counts them; thieves read */
    const struct ownership_token *token;         /* the owner's */
    _Atomic(struct run_queue *) offer; /* a thief sets it to hand its ring back; the owner clears */

    _Alignas(CACHE_LINE) pthread_mutex_t lock;
    struct actor *slots;
    _Atomic uint32_t backlog; /* its length, written under `lock` */
    uint32_t oldest, newest;  /* under `lock`: the spawn stack */
    uint32_t first, last;     /* under `lock` */
    bool closed;              /* under `lock`: the thread has ended */
};

/* What to take once no other actor waits in a backlog: nothing, or from which end of the spawn
 * stack. */
enum adoption { ADOPT_WAITING, ADOPT_OLDEST, ADOPT_NEWEST };

void run_queue_init(struct run_queue *queue, struct actor *slots,
                    const struct ownership_token *token);
void run_queue_overflow(struct run_queue *queue, struct actor *actor);
/* A ring that stays full has no room to adopt, so it changes places with the head of the backlog.
 * For the queue's own thread, at most once in RING_SIZE turns, so that those who come in all
 * run. */
void run_queue_rotate(struct run_queue *queue, enum adoption adoption);
/* Any thread. Returns false if the queue is closed. */
bool run_queue_inject(struct run_queue *queue, struct actor *actor);
/* Moves up to `most` actors from a backlog to the caller's own queue, and returns how many. */
uint32_t run_queue_adopt(struct run_queue *own, struct run_queue *from, uint32_t most,
                         enum adoption adoption);
/* Moves half of another's ring to the caller's own queue, and returns how many. */
uint32_t run_queue_steal(struct run_queue *own, struct run_queue *from);
/* Closes the queue if its backlog is empty. */
bool run_queue_close(struct run_queue *queue);
void run_queue_reopen(struct run_queue *queue);

static inline bool ring_push(struct run_queue *queue, struct actor *actor) {
    /* Releases this thread's turn to ring_pop. CK's own fence orders only stores, not loads. */
    ck_pr_fence_release();
    TSAN_RELEASE(&queue->ring.p_tail);
    TSAN_IGNORE_BEGIN();
    bool pushed = ck_ring_enqueue_spmc(&queue->ring, queue->entries, actor);
    TSAN_IGNORE_END();
    return pushed;
}

/* Not CK's, which does not order its read of the entry before the move of the head: on ARM a push
 * could overwrite the entry first. */
static inline struct actor *ring_pop(struct run_queue *queue) {
    unsigned head = __atomic_load_n(&queue->ring.c_head, __ATOMIC_ACQUIRE);
    while (head != __atomic_load_n(&queue->ring.p_tail, __ATOMIC_ACQUIRE)) { /* from ring_push */
        void *actor = __atomic_load_n(&queue->entries[head % RING_SIZE].value, __ATOMIC_RELAXED);
        if (__atomic_compare_exchange_n(&queue->ring.c_head, &head, head + 1, true,
                                        __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
            return actor;
    }
    return NULL;
}

/* For the queue's own thread. With a good token there is no thief, and it moves CK's index
 * itself. */
HOT_INLINE struct actor *ring_pop_own(struct run_queue *queue,
                                      const struct ownership_token *token) {
    if (token_is_valid(token)) {
        unsigned head = ck_pr_load_uint(&queue->ring.c_head);
        if (head == queue->ring.p_tail)
            return NULL;
        if (owner_swap_index(token, &queue->ring.c_head, head, head + 1))
            return queue->entries[head % RING_SIZE].value;
    }
    return ring_pop(queue);
}

static inline uint32_t ring_length(const struct run_queue *queue) {
    return ck_ring_size(&queue->ring);
}

/* For the queue's own thread. */
static inline void run_queue_push(struct run_queue *queue, struct actor *actor) {
    if (UNLIKELY(!ring_push(queue, actor)))
        run_queue_overflow(queue, actor);
}

/* Sequentially consistent, as is the store in run_queue_inject: see idle.c. */
static inline uint32_t run_queue_backlog(const struct run_queue *queue) {
    return atomic_load(&queue->backlog);
}

#endif
