/* Falling asleep and waking, under one lock. */
#include "actor/scheduler/idle.h"

#include <sched.h>

#include "base/clock.h"

#define FIRST_WATCH UST_US(50) /* a new poller looks without napping: a system has just woken */
#define TIME_TO_WAKE UST_US(200)

enum {
    POLLER_LINGER = 16 /* naps after the last thread slept: saves a wake on the next request */
};

/* The latest sleeper has the warmest caches. The poller goes last, since it must be replaced. */
static struct scheduler_thread *best_sleeper(const struct idle *idle) {
    struct scheduler_thread *thread = OWNER(idle->sleepers.last, struct scheduler_thread, sleeper);
    return thread && thread == idle->poller && thread->sleeper.prev
               ? OWNER(thread->sleeper.prev, struct scheduler_thread, sleeper)
               : thread;
}

static void leave_sleepers(struct idle *idle, struct scheduler_thread *thread) {
    thread->home.asleep = false;
    idle->sleeping--;
    list_remove(&idle->sleepers, &thread->sleeper);
    if (idle->poller == thread)
        idle->poller = NULL;
}

/* Entered with the lock, and returns without. `thread` may be NULL, or awake. */
static void wake_and_unlock(struct idle *idle, struct scheduler_thread *thread) {
    bool sleeps = thread && thread->home.asleep;
    if (sleeps)
        leave_sleepers(idle, thread);
    pthread_mutex_unlock(&idle->lock);
    if (sleeps)
        event_count_signal(&thread->wakeup);
}

/* The same for the thread itself. It names the poller, not its waker: by now the waker may have
 * left a core free, and the kernel need not queue the poller behind this thread. */
static void get_up_and_unlock(struct idle *idle, struct scheduler_thread *thread) {
    if (thread->home.asleep)
        leave_sleepers(idle, thread);
    struct scheduler_thread *poller = NULL;
    if (!idle->poller)
        poller = idle->poller = OWNER(idle->sleepers.first, struct scheduler_thread, sleeper);
    pthread_mutex_unlock(&idle->lock);
    if (poller)
        event_count_signal(&poller->wakeup);
}

void idle_notify(ust_system *system, struct home *home) {
    struct idle *idle = &system->idle;
    if (home->asleep) {
        pthread_mutex_lock(&idle->lock);
        wake_and_unlock(idle, home_owner(home));
    } else if (idle->sleeping && !idle->summoned && clock_now() > STATUS_READ(home, due_at)) {
        /* The poller would find it too, but later. */
        pthread_mutex_lock(&idle->lock);
        struct scheduler_thread *sleeper = idle->summoned ? NULL : best_sleeper(idle);
        if (sleeper)
            idle->summoned = sleeper;
        wake_and_unlock(idle, sleeper);
    }
}

static void keep_for_owner(struct home *home) {
    uint32_t none = HOLDER_NONE;
    STATUS_WRITE(home, due_at, clock_deadline(TIME_TO_WAKE));
    atomic_compare_exchange_strong(&home->holder, &none, HOLDER_OWNER);
}

void idle_wake_for_work(ust_system *system, struct home *home) {
    if (!home->asleep)
        return;
    pthread_mutex_lock(&system->idle.lock);
    if (home->asleep)
        keep_for_owner(home);
    wake_and_unlock(&system->idle, home_owner(home));
}

struct home *idle_recruit(ust_system *system) {
    struct idle *idle = &system->idle;
    if (!idle->sleeping)
        return NULL;
    pthread_mutex_lock(&idle->lock);
    struct scheduler_thread *thread = best_sleeper(idle);
    if (thread)
        keep_for_owner(&thread->home);
    wake_and_unlock(idle, thread);
    return thread ? &thread->home : NULL;
}

static bool watch_for_need(struct scheduler_thread *thread, idle_test *is_needed, uint32_t seen) {
    ust_duration until = clock_deadline(FIRST_WATCH);
    while (event_count_read(&thread->wakeup) == seen && clock_now() < until) {
        if (is_needed(thread, true))
            return true;
        sched_yield();
    }
    return false;
}

bool idle_sleep(struct scheduler_thread *thread, idle_test *is_needed) {
    ust_system *system = thread->system;
    struct idle *idle = &system->idle;
    pthread_mutex_lock(&idle->lock);
    thread->home.asleep = true;
    idle->sleeping++;
    list_append(&idle->sleepers, &thread->sleeper);
    if (!idle->poller && system->options.threads > 1)
        idle->poller = thread;
    bool polled = idle->poller == thread;
    bool needed = false;
    for (unsigned quiet_naps = 0; thread->home.asleep && !idle->stopping && !needed;) {
        uint32_t seen = event_count_read(&thread->wakeup);
        bool polls = idle->poller == thread;
        quiet_naps = polls && idle->sleeping == system->options.threads ? quiet_naps + 1 : 0;
        if (quiet_naps > POLLER_LINGER)
            idle->poller = NULL;
        bool naps = idle->poller == thread;
        pthread_mutex_unlock(&idle->lock);
        needed = (polls && !polled && watch_for_need(thread, is_needed, seen)) ||
                 is_needed(thread, polls);
        polled = naps;
        if (!needed && (!naps || quiet_naps == 1))
            cache_flush(system, &thread->cache);
        if (!needed)
            event_count_wait(&thread->wakeup, seen,
                             naps ? clock_deadline(POLLER_NAP) : UST_FOREVER);
        pthread_mutex_lock(&idle->lock);
    }
    bool stopping = idle->stopping;
    get_up_and_unlock(idle, thread);
    return !stopping;
}

static bool any_has_work(const ust_system *system) {
    for (uint32_t i = 0; i < system->options.threads; i++)
        if (home_has_work(home_at(system, i)))
            return true;
    return false;
}

bool idle_all_asleep(ust_system *system) {
    struct idle *idle = &system->idle;
    pthread_mutex_lock(&idle->lock);
    bool asleep =
        idle->stopping || (idle->sleeping == system->options.threads && !any_has_work(system));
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
