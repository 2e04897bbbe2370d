/* A pinned thread outlives its thread and is reused, since a late sender may still name it. */
#include "actor/scheduler/pinned.h"

static struct scheduler_thread *thread_at(const ust_system *system, unsigned affinity) {
    return system->pinned.threads[affinity - 1];
}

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
    *found = thread_create(system, count + 1, count);
    if (!*found)
        return UST_E_NO_MEMORY;
    (*found)->finished = run_queue_close(&(*found)->queue);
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

ust_status pinned_join(ust_system *system, ust_actor other, unsigned *affinity) {
    uint64_t word = 0;
    /* An actor leaves its thread after it has died, and under this lock. */
    pthread_mutex_lock(&system->pinned.lock);
    ust_status status = actor_check(system, other, &word);
    if (status)
        status = refuse(status, "pinned_with has ended, or is of another system");
    else if (word_affinity(word) == AFFINITY_POOL || word_affinity(word) == AFFINITY_INBOX)
        status = refuse(UST_E_INVALID, "pinned_with names an actor that is not pinned");
    if (!status) {
        *affinity = word_affinity(word);
        atomic_fetch_add(&thread_at(system, *affinity)->members, 1);
    }
    pthread_mutex_unlock(&system->pinned.lock);
    return status;
}

void pinned_leave(ust_system *system, unsigned affinity) {
    struct scheduler_thread *thread = thread_at(system, affinity);
    pthread_mutex_lock(&system->pinned.lock);
    INVARIANT(thread->members > 0);
    atomic_fetch_sub(&thread->members, 1);
    pthread_mutex_unlock(&system->pinned.lock);
    event_count_signal(&thread->wakeup);
}

bool pinned_wake(ust_system *system, unsigned affinity, struct actor *actor) {
    struct scheduler_thread *thread = thread_at(system, affinity);
    if (!run_queue_inject(&thread->queue, actor))
        return false;
    event_count_signal(&thread->wakeup);
    return true;
}

bool pinned_all_finished(ust_system *system) {
    bool all = true;
    pthread_mutex_lock(&system->pinned.lock);
    for (uint32_t i = atomic_load(&system->pinned.count); all && i--;)
        all = system->pinned.threads[i]->finished;
    pthread_mutex_unlock(&system->pinned.lock);
    return all;
}
