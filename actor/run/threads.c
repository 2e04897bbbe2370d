/* The loop of each kind of thread: pool, pinned and reactor. */
#include "actor/run/threads.h"

#include "actor/run/maintenance.h"
#include "actor/run/stepper.h"
#include "actor/run/turn.h"
#include "actor/scheduler/idle.h"
#include "actor/scheduler/pinned.h"
#include "actor/scheduler/scheduler.h"
#include "actor/ticket/reactor.h"
#include "actor/ticket/timer.h"
#include "base/barrier.h"
#include "base/thread.h"

#define SPIN_TIME UST_US(20) /* of a pinned thread, before it sleeps */

static void *run_pool_thread(void *argument) {
    struct scheduler_thread *thread = argument;
    this_thread = thread;
    if (!tenure_enter(thread)) /* a visitor may have come before this thread had started */
        scheduler_exchange(thread, BETWEEN_TURNS);
    do
        thread_drain(thread);
    while (scheduler_wait(thread));
    return NULL;
}

static ust_status start_pool(ust_system *system) {
    uint32_t count = system->options.threads;
    system->threads = heap_zalloc(&system->heap, count * sizeof(struct scheduler_thread *));
    if (!system->threads)
        return UST_E_NO_MEMORY;
    for (uint32_t i = 0; i < count; i++)
        if (!(system->threads[i] = thread_create(system, i)))
            return UST_E_NO_MEMORY;
    if (system->options.test_seed)
        return stepper_create(system);
    if (count > 1)
        barrier_register();
    for (uint32_t i = 0; i < count; i++) {
        struct scheduler_thread *thread = system->threads[i];
        ust_status status = thread_start(&thread->pthread, "ust-pool", system->options.stack_size,
                                         run_pool_thread, thread);
        if (status)
            return status;
        thread->joinable = true;
    }
    return UST_OK;
}

static void await_wakeup(struct scheduler_thread *thread, uint32_t seen) {
    for (ust_duration until = clock_deadline(SPIN_TIME); clock_now() < until; ck_pr_stall())
        if (event_count_read(&thread->wakeup) != seen)
            return;
    if (!event_count_wait(&thread->wakeup, seen, clock_deadline(UST_MS(10)))) {
        cache_flush(thread->system, &thread->cache);
        event_count_wait(&thread->wakeup, seen, UST_FOREVER);
    }
}

static void *run_pinned_thread(void *argument) {
    struct scheduler_thread *thread = argument;
    ust_system *system = thread->system;
    this_thread = thread;
    tenure_enter(thread);
    for (;;) {
        uint32_t seen = event_count_read(&thread->wakeup);
        thread_drain(thread);
        if (pinned_close(thread))
            break;
        await_wakeup(thread, seen);
    }
    tenure_leave(thread);
    cache_flush(system, &thread->cache);
    this_thread = NULL;
    pinned_release(thread);
    return NULL;
}

ust_status pinned_thread_start(ust_system *system, uint32_t *home) {
    struct scheduler_thread *thread = NULL;
    ust_status status = pinned_reserve(system, &thread);
    if (status)
        return status;
    thread_join(thread);
    atomic_store(&thread->members, 1);
    status = thread_start(&thread->pthread, "ust-pinned", system->options.stack_size,
                          run_pinned_thread, thread);
    if (status) {
        pinned_release(thread);
        return status;
    }
    pinned_reopen(thread);
    thread->joinable = true;
    *home = thread->home.number;
    return UST_OK;
}

static void *run_reactor(void *argument) {
    ust_system *system = argument;
    struct reactor *reactor = &system->reactor;
    ust_duration next_maintenance = 0;
    while (!atomic_load(&reactor->stopping)) {
        ust_duration now = clock_now();
        if (now >= next_maintenance)
            next_maintenance = now + maintenance(system);
        atomic_store(&reactor->wakes_at, UST_FOREVER);
        ust_duration next = timer_fire_due(system, now);
        next = MIN(next, next_maintenance);
        atomic_store(&reactor->wakes_at, next);
        reactor_wait(system, next);
    }
    return NULL;
}

ust_status threads_start(ust_system *system) {
    ust_status status = reactor_open(system);
    if (status || (status = start_pool(system)) || system->stepper)
        return status;
    status = thread_start(&system->reactor.thread, "ust-reactor", 0, run_reactor, system);
    system->reactor.joinable = !status;
    return status;
}

void threads_stop(ust_system *system) {
    reactor_stop(system);
    idle_stop_all(system);
    system_each_thread(system, thread_join);
    log_stop(&system->log);
}
