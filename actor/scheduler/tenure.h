/* Who holds a home. Its owner does as a rule, and uses it with no atomic instruction.
 *
 * The owner sets `inside` and then compares the home's alerts with those it has seen; it clears
 * `inside` before it runs any of the program's code. A thread that wants the home marks it, alerts
 * it, makes every thread pass a barrier, and then reads `inside`. So either it sees the owner
 * inside and gives up, or the owner sees the alert when it next comes in, and looks who the holder
 * is. tests/model/home.pml checks this. */
#ifndef ACTOR_SCHEDULER_TENURE_H
#define ACTOR_SCHEDULER_TENURE_H

#include "actor/core/system.h"

/* For the owner. */

HOT_INLINE bool tenure_is_alerted(const struct scheduler_thread *thread) {
    /* Acquires from home_alert. */
    return atomic_load_explicit(&thread->home.alerts, memory_order_acquire) != thread->alerts_seen;
}

/* Returns true if it may use its home at once. If not, it must call tenure_acknowledge. */
HOT_INLINE bool tenure_enter(struct scheduler_thread *thread) {
    INVARIANT(!thread->inside);
    atomic_store_explicit(&thread->inside, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    return !tenure_is_alerted(thread);
}

HOT_INLINE void tenure_leave(struct scheduler_thread *thread) {
    /* Releases the home to tenure_revoke. */
    atomic_store_explicit(&thread->inside, false, memory_order_release);
}

/* Takes note of the alerts and takes the home back, unless a visitor has it just now. If it returns
 * true, the caller must read the intake before it sends or runs anything. */
bool tenure_acknowledge(struct scheduler_thread *thread);
/* The same, but waits for a visitor, who runs none of the program's code. */
void tenure_reclaim(struct scheduler_thread *thread);

/* For any thread of the pool. Each returns true if the caller is now the visitor. */
bool tenure_take_vacant(struct home *home);
bool tenure_revoke(const struct scheduler_thread *thread, struct home *home);

/* For the owner, before it sleeps, and for a visitor. */
static inline void tenure_vacate(struct home *home) {
    atomic_store(&home->holder, HOLDER_NONE);
}

#endif
