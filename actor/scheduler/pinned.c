/* A pinned thread outlives its thread and is reused, since a late sender may still name it. */
#include "actor/scheduler/pinned.h"

void pinned_release(struct scheduler_thread *thread) {
    pthread_mutex_lock(&thread->system->pinned.lock);
    thread->finished = true;
    pthread_mutex_unlock(&thread->system->pinned.lock);
}

static ust_status find_finished(ust_system *system, struct scheduler_thread **found) {
    uint32_t count = atomic_load(&system->pinned.count);
    for (uint32_t i = 0; i < count; i++) {
        *found = system->pinned.threads[i];
        if ((*found)->finished)
            return UST_OK;
    }
    if (count == MAX_PINNED)
        return refuse(UST_E_LIMIT, "a system has at most 4096 pinned threads");
    *found = thread_create(system, FIRST_PINNED_HOME + count);
    if (!*found)
        return UST_E_NO_MEMORY;
    (*found)->finished = (*found)->home.closed = true;
    system->pinned.threads[count] = *found;
    atomic_store(&system->pinned.count, count + 1);
    return UST_OK;
}

ust_status pinned_reserve(ust_system *system, struct scheduler_thread **thread) {
    pthread_mutex_lock(&system->pinned.lock);
    ust_status status = find_finished(system, thread);
    if (!status)
        (*thread)->finished = false;
    pthread_mutex_unlock(&system->pinned.lock);
    return status;
}

ust_status pinned_join(ust_system *system, ust_actor other, uint32_t *home) {
    uint64_t word = 0;
    /* An actor leaves its thread after it has died, and under this lock. */
    pthread_mutex_lock(&system->pinned.lock);
    ust_status status = actor_check(system, other, &word);
    if (status)
        status = refuse(status, "pinned_with has ended, or is of another system");
    else if (!word_is_pinned(word))
        status = refuse(UST_E_INVALID, "pinned_with names an actor that is not pinned");
    if (!status) {
        *home = word_home(word);
        atomic_fetch_add(&home_owner(home_at(system, *home))->members, 1);
    }
    pthread_mutex_unlock(&system->pinned.lock);
    return status;
}

void pinned_leave(ust_system *system, uint32_t home) {
    struct scheduler_thread *thread = home_owner(home_at(system, home));
    pthread_mutex_lock(&system->pinned.lock);
    INVARIANT(thread->members > 0);
    atomic_fetch_sub(&thread->members, 1);
    pthread_mutex_unlock(&system->pinned.lock);
    event_count_signal(&thread->wakeup);
}

bool pinned_close(struct scheduler_thread *thread) {
    struct home *home = &thread->home;
    if (atomic_load(&thread->members))
        return false;
    lock_take(&home->lock);
    bool closed = home->closed = !home_has_mail(home);
    lock_release(&home->lock);
    return closed;
}

void pinned_reopen(struct scheduler_thread *thread) {
    lock_take(&thread->home.lock);
    thread->home.closed = false;
    lock_release(&thread->home.lock);
}

bool pinned_all_finished(ust_system *system) {
    bool all = true;
    pthread_mutex_lock(&system->pinned.lock);
    for (uint32_t i = atomic_load(&system->pinned.count); all && i--;)
        all = system->pinned.threads[i]->finished;
    pthread_mutex_unlock(&system->pinned.lock);
    return all;
}
