/* A lock of one word, for sections of some dozen instructions. It spins before it sleeps, and a
 * thread may hold any number. A zeroed one is free. */
#ifndef BASE_LOCK_H
#define BASE_LOCK_H

#include <ck_pr.h>
#include <stdatomic.h>

#include "base/futex.h"

enum lock_state { LOCK_FREE, LOCK_TAKEN, LOCK_AWAITED };

struct lock {
    _Atomic uint32_t state;
};

static inline void lock_take(struct lock *lock) {
    enum { SPINS = 400 };
    for (unsigned spin = 0; spin < SPINS; spin++, ck_pr_stall()) {
        uint32_t state =
            spin ? atomic_load_explicit(&lock->state, memory_order_relaxed) : LOCK_FREE;
        if (state == LOCK_FREE && atomic_compare_exchange_strong(&lock->state, &state, LOCK_TAKEN))
            return;
    }
    while (atomic_exchange(&lock->state, LOCK_AWAITED) != LOCK_FREE)
        futex_wait(&lock->state, LOCK_AWAITED, UST_FOREVER, FUTEX_LOCAL);
}

static inline void lock_release(struct lock *lock) {
    if (atomic_exchange(&lock->state, LOCK_FREE) == LOCK_AWAITED)
        futex_wake(&lock->state, FUTEX_LOCAL);
}

#endif
