/* The changes of a home's holder. */
#include "actor/scheduler/tenure.h"

#include <sched.h>

#include "base/barrier.h"

bool tenure_acknowledge(struct scheduler_thread *thread) {
    struct home *home = &thread->home;
    uint64_t alerts = atomic_load(&home->alerts); /* first: a mark comes before its alert */
    uint32_t holder = atomic_load(&home->holder);
    while (holder != HOLDER_OWNER) {
        if (holder == HOLDER_VISITOR)
            return false;
        if (atomic_compare_exchange_weak(&home->holder, &holder, HOLDER_OWNER))
            break;
    }
    thread->alerts_seen = alerts;
    return true;
}

void tenure_reclaim(struct scheduler_thread *thread) {
    while (!tenure_acknowledge(thread))
        sched_yield();
}

bool tenure_take_vacant(struct home *home) {
    uint32_t none = HOLDER_NONE;
    return atomic_compare_exchange_strong(&home->holder, &none, HOLDER_VISITOR);
}

bool tenure_revoke(const struct scheduler_thread *thread, struct home *home) {
    const struct scheduler_thread *owner = home_owner(home);
    uint32_t held = HOLDER_OWNER;
    uint32_t mark = HOLDER_REVOKING + thread->index;
    if (atomic_load(&owner->inside) || !atomic_compare_exchange_strong(&home->holder, &held, mark))
        return false;
    home_alert(home);
    barrier_all_threads();
    uint32_t next = atomic_load(&owner->inside) ? HOLDER_OWNER : HOLDER_VISITOR;
    return atomic_compare_exchange_strong(&home->holder, &mark, next) && next == HOLDER_VISITOR;
}
