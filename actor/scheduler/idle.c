/* A pool thread is busy, searching or asleep, and changes between these under one lock. Two rules
 * keep work from being stranded; tests/model/scheduler.pml checks them.
 *
 * 1. Backlogs. An injector pushes and then reads `needs_wake`. A thread on its way to sleep writes
 *    `needs_wake` and then reads the backlogs. All four are sequentially consistent, so one of the
 *    two sees the other.
 * 2. Rings. A handler's send tells nobody. Instead, while any thread is busy and another is not,
 *    one is searching or is the poller, and it steals what would otherwise wait long. */
#include "actor/scheduler/idle.h"

#include <sched.h>

#include "actor/scheduler/steal_evaluation.h"
#include "base/clock.h"

#define SEARCH_TIME UST_US(50)
#define LOOK_EVERY UST_US(5)     /* at the rings, while searching */
#define WORTH_STEALING UST_US(5) /* of waiting; moving an actor's cache lines costs about this */
#define POLLER_NAP UST_US(250)

enum {
    MOST_SEARCHERS = 4,
    POLLER_LINGER = 16 /* naps after the last busy thread: saves a wake on the next request */
};

/* ---- Finding work ---- */

static bool any_backlog(const ust_system *system) {
    for (uint32_t i = 0; i < system->options.threads; i++)
        if (run_queue_backlog(&system->threads[i]->queue))
            return true;
    return false;
}

static struct scheduler_thread *nth_from(const struct scheduler_thread *thread, uint32_t distance) {
    const ust_system *system = thread->system;
    return system->threads[(thread->index + distance) % system->options.threads];
}

static bool adopt_backlog(struct scheduler_thread *thread) {
    for (uint32_t i = 0; i < thread->system->options.threads; i++) {
        struct run_queue *queue = &nth_from(thread, i)->queue;
        uint32_t share = run_queue_backlog(queue) / 2 + 1;
        if (run_queue_adopt(&thread->queue, queue, MIN(share, RING_SIZE / 2), ADOPT_OLDEST)) {
            single_thread_arrive(&thread->system->single_thread, thread->index);
            return true;
        }
    }
    return false;
}

/* Estimates how long the last actor in each ring will wait, from the turns its owner has taken
 * since the previous look. One chain of short handlers is never worth moving; a long handler's
 * queue is. */
static bool look_at_rings(struct scheduler_thread *thread, ust_duration now, bool may_steal) {
    ust_duration elapsed = may_steal ? now - thread->looked_at : 0;
    thread->looked_at = now;
    for (uint32_t i = 1; i < thread->system->options.threads; i++) {
        struct scheduler_thread *other = nth_from(thread, i);
        struct load_sample *seen = &thread->samples[i];
        uint64_t taken = load_sample_update(seen, other, elapsed, now);
        uint64_t waiting = ring_length(&other->queue);
        bool waits_long = waiting * (uint64_t)elapsed >= WORTH_STEALING * (taken + 1);
        bool several_chains = waiting > 1 && seen->light_at == now; /* they may be independent */
        if (!(waits_long || several_chains) || !steal_is_allowed(other, seen, now))
            continue;
        single_thread_arrive(&thread->system->single_thread, thread->index);
        if (run_queue_steal(&thread->queue, &other->queue)) {
            evaluation_begin(thread, other, seen, now);
            return true;
        }
        single_thread_depart(&thread->system->single_thread, thread->index);
    }
    return false;
}

enum find { FOUND_NOTHING, FOUND_BACKLOG, FOUND_BY_STEALING };

static enum find search(struct scheduler_thread *thread, ust_duration patience) {
    ust_duration start = clock_now();
    look_at_rings(thread, start, false);
    for (;;) {
        if (adopt_backlog(thread))
            return FOUND_BACKLOG;
        ust_duration now = clock_now();
        if (now - thread->looked_at >= LOOK_EVERY) {
            if (look_at_rings(thread, now, true))
                return FOUND_BY_STEALING;
            sched_yield();
        }
        if (now - start >= patience)
            return FOUND_NOTHING;
        ck_pr_stall();
    }
}

/* ---- Transitions, under the lock ---- */

static void publish(struct idle *idle) {
    INVARIANT(idle->busy <= UST_MAX_THREADS && idle->searching <= UST_MAX_THREADS); /* no wrap */
    bool needed = !idle->searching && !list_empty(&idle->sleepers);
    if (needed != atomic_load_explicit(&idle->needs_wake, memory_order_relaxed))
        atomic_store(&idle->needs_wake, needed);
}

static void wake_sleeper(struct idle *idle, struct scheduler_thread *thread) {
    if (!thread->asleep)
        return;
    thread->asleep = false;
    list_remove(&idle->sleepers, &thread->sleeper);
    if (idle->poller == thread)
        idle->poller = NULL;
    idle->searching++;
    publish(idle);
}

/* Unlocks, after making a sleeper a searcher if `wanted` and nobody searches. The latest sleeper
 * has the warmest caches, and the poller goes last, since it would have to be replaced. */
static void unlock_and_wake(struct idle *idle, bool wanted) {
    struct scheduler_thread *thread = NULL;
    if (wanted && !idle->searching)
        thread = OWNER(idle->sleepers.last, struct scheduler_thread, sleeper);
    if (thread && thread == idle->poller && thread->sleeper.prev)
        thread = OWNER(thread->sleeper.prev, struct scheduler_thread, sleeper);
    if (thread)
        wake_sleeper(idle, thread);
    pthread_mutex_unlock(&idle->lock);
    if (thread)
        event_count_signal(&thread->wakeup);
}

void idle_notify(ust_system *system) {
    if (!atomic_load(&system->idle.needs_wake))
        return;
    pthread_mutex_lock(&system->idle.lock);
    unlock_and_wake(&system->idle, true);
}

static void become_busy(struct scheduler_thread *thread, enum find found) {
    struct idle *idle = &thread->system->idle;
    pthread_mutex_lock(&idle->lock);
    wake_sleeper(idle, thread);
    idle->searching--;
    idle->busy++;
    publish(idle);
    /* An injector that saw this thread search has woken nobody. */
    unlock_and_wake(idle,
                    !idle->poller || found == FOUND_BY_STEALING || any_backlog(thread->system));
}

/* First makes it the poller if one is needed, or relieves it. */
static bool is_poller(struct idle *idle, struct scheduler_thread *thread, unsigned *quiet_naps) {
    if (idle->busy) {
        *quiet_naps = 0;
        if (!idle->poller)
            idle->poller = thread;
    } else if (idle->poller == thread && ++*quiet_naps > POLLER_LINGER) {
        idle->poller = NULL;
    }
    return idle->poller == thread;
}

/* Entered with the lock. Returns true without it, having stolen; or false with it, searching. */
static bool sleep_until_needed(struct scheduler_thread *thread) {
    ust_system *system = thread->system;
    struct idle *idle = &system->idle;
    idle->searching--;
    thread->asleep = true;
    list_append(&idle->sleepers, &thread->sleeper);
    publish(idle);
    unsigned quiet_naps = 0;
    while (thread->asleep && !idle->stopping && !any_backlog(system)) {
        uint32_t seen = event_count_read(&thread->wakeup);
        bool watching = is_poller(idle, thread, &quiet_naps);
        pthread_mutex_unlock(&idle->lock);
        if (!watching || quiet_naps == 1)
            cache_flush(system, &thread->cache);
        if (!event_count_wait(&thread->wakeup, seen,
                              watching ? clock_deadline(POLLER_NAP) : UST_FOREVER) &&
            look_at_rings(thread, clock_now(), true))
            return true;
        pthread_mutex_lock(&idle->lock);
    }
    wake_sleeper(idle, thread);
    return false;
}

bool idle_find_work(struct scheduler_thread *thread) {
    struct idle *idle = &thread->system->idle;
    enum find found = FOUND_BY_STEALING;
    pthread_mutex_lock(&idle->lock);
    idle->busy--;
    idle->searching++;
    publish(idle);
    do {
        bool stopping = idle->stopping;
        ust_duration patience = idle->searching <= MOST_SEARCHERS ? SEARCH_TIME : 0;
        pthread_mutex_unlock(&idle->lock);
        if (stopping)
            return false;
        enum find searched = search(thread, patience);
        if (searched) {
            found = searched;
            break;
        }
        pthread_mutex_lock(&idle->lock);
    } while (!sleep_until_needed(thread));
    become_busy(thread, found);
    return true;
}

bool idle_all_asleep(ust_system *system) {
    struct idle *idle = &system->idle;
    pthread_mutex_lock(&idle->lock);
    bool asleep = idle->stopping || (!idle->busy && !idle->searching && !any_backlog(system));
    pthread_mutex_unlock(&idle->lock);
    return asleep;
}

void idle_stop_all(ust_system *system) {
    struct idle *idle = &system->idle;
    pthread_mutex_lock(&idle->lock);
    idle->stopping = true;
    LIST_EACH (thread, &idle->sleepers, struct scheduler_thread, sleeper)
        event_count_signal(&thread->wakeup);
    pthread_mutex_unlock(&idle->lock);
}
