/* Rounds, and the wait for work. */
#include "actor/scheduler/scheduler.h"

#include <ck_pr.h>
#include <sched.h>

#include "actor/scheduler/collect.h"
#include "actor/scheduler/idle.h"
#include "actor/scheduler/outbox.h"
#include "actor/scheduler/visit.h"
#include "base/clock.h"

#define ROUND UST_US(16)
#define BUSY_PATIENCE UST_MS(1) /* of a thread with work of its own, towards one that is stuck */
#define FLOOD_PATIENCE UST_MS(4)
#define REREAD_EVERY UST_US(2) /* an open batch, while waiting */
#define GATHER_TIME UST_US(4)
#define LOOK_EVERY UST_US(5) /* at another home, while waiting */
#define IDLE_AFTER UST_US(15)
#define SLEEP_AFTER UST_US(50)

enum { LARGEST_BUDGET = 4096 };

/* ---- Rounds ---- */

/* During a pause it is given longer, and longer still in a handler that floods, which often waits
 * for fresh pages. */
static void promise_next_exchange(struct scheduler_thread *thread, ust_duration now,
                                  enum moment moment) {
    ust_duration patience = ROUND + ROUND / 2;
    if (balance_is_paused(thread, now)) {
        ust_duration in_handler = moment == IN_HANDLER ? now - thread->round.began : 0;
        patience = MAX(POLLER_NAP, MIN(in_handler, FLOOD_PATIENCE));
    }
    STATUS_WRITE(&thread->home, due_at, now + patience);
}

/* It has room for all that has just been read, or a thread could spend all its time on reading. */
static void begin_round(struct scheduler_thread *thread, ust_duration now, uint64_t read) {
    struct round *round = &thread->round;
    round->began = now;
    round->work_before = thread_work(thread);
    round->turns_before = atomic_load_explicit(&thread->turns, memory_order_relaxed);
    round->crossed_before = thread->home.outbox.messages;
    /* While it merges, each actor leaves as soon as its turn is over. */
    round->ends_at =
        round->work_before + (thread->balance.merge_into ? 0 : MAX(round->budget, read));
}

/* Handlers do not read the clock, so a round is a count, taken from the pace of the last. It grows
 * slowly, or one light turn would hide the heavy ones after it. */
static void end_round(struct scheduler_thread *thread, ust_duration now) {
    struct round *round = &thread->round;
    uint64_t work = thread_work(thread) - round->work_before;
    uint64_t fitting = work * ROUND / (uint64_t)MAX(now - round->began, 1);
    if (work)
        round->budget =
            (uint32_t)MIN(fitting, MIN(round->budget + round->budget / 4 + 1, LARGEST_BUDGET));
}

static struct home *next_watched(struct scheduler_thread *thread) {
    do
        thread->next_watched = (thread->next_watched + 1) % thread->system->options.threads;
    while (thread->next_watched == thread->index && thread->system->options.threads > 1);
    return home_at(thread->system, thread->next_watched);
}

static void watch_one(struct scheduler_thread *thread, ust_duration overdue) {
    struct home *home = next_watched(thread);
    if (home != &thread->home && visit_is_wanted(home, overdue))
        visit(thread, home);
}

/* An actor that is woken in a vacant home comes to its sender, and no thread has to be woken. */
static void trade_mail(struct scheduler_thread *thread, enum intake_depth depth) {
    PREFETCH_TO_WRITE(&thread->home.intake);
    for (struct home *to; (to = outbox_close_next(&thread->home.outbox));)
        visit_if_vacant(thread, to);
    collect(thread->system, &thread->home, &thread->cache.pool, depth);
}

static void balance(struct scheduler_thread *thread, ust_duration now, enum moment moment) {
    bool shares = !thread->pinned && thread->system->options.threads > 1;
    bool saturated = false;
    if (now - thread->balance.window_began >= WINDOW) {
        run_queue_age(&thread->home.queue);
        if (shares)
            saturated = balance_close_window(thread, now, moment);
        else
            balance_start_over(thread, now);
        if (shares && moment != IN_HANDLER)
            watch_one(thread, now - BUSY_PATIENCE);
    }
    if (shares)
        balance_work(thread, now, moment, saturated);
    if (thread->home.leaving.first)
        trade_mail(thread, READ_ALL);
}

/* A thread that read each message of a flood as it came would slow the sender many times over. */
static void let_flood_gather(const struct scheduler_thread *thread) {
    if (thread->round.flooded)
        while (clock_now() - thread->round.began < GATHER_TIME)
            ck_pr_stall();
}

bool scheduler_exchange(struct scheduler_thread *thread, enum moment moment) {
    bool runs_dry = moment != IN_HANDLER && !run_queue_length(&thread->home.queue);
    if (runs_dry)
        let_flood_gather(thread);
    bool alerted = tenure_is_alerted(thread);
    if (alerted && moment != IN_HANDLER)
        tenure_reclaim(thread);
    else if (alerted && !tenure_acknowledge(thread))
        return false;
    uint64_t singles = thread->home.singles;
    uint64_t crossed = thread->home.outbox.messages;
    trade_mail(thread, runs_dry && !alerted ? READ_UNLESS_BEING_WRITTEN : READ_ALL);
    thread->round.flooded = thread->home.singles - singles > 1;
    ust_duration now = clock_now();
    promise_next_exchange(thread, now, moment);
    balance(thread, now, moment);
    if (moment != IN_HANDLER) {
        end_round(thread, now);
        begin_round(thread, now, thread->home.outbox.messages - crossed);
    }
    return true;
}

/* ---- Waiting ---- */

static bool has_work(const struct home *home) {
    return run_queue_length(&home->queue) || home->dead.first;
}

static struct home *find_wanting(const struct scheduler_thread *thread) {
    ust_duration now = clock_now();
    uint32_t count = thread->system->options.threads;
    for (uint32_t i = 1; i < count; i++) {
        struct home *home = home_at(thread->system, (thread->index + i) % count);
        if (visit_is_wanted(home, now))
            return home;
    }
    return NULL;
}

static bool is_needed(struct scheduler_thread *thread, bool polling) {
    return visit_is_wanted(&thread->home, 0) || (polling && find_wanting(thread));
}

static bool sleep_until_needed(struct scheduler_thread *thread) {
    struct idle *idle = &thread->system->idle;
    STATUS_WRITE(&thread->home, useful, 0);
    tenure_vacate(&thread->home);
    tenure_leave(thread);
    if (!idle_sleep(thread, is_needed))
        return false;
    tenure_enter(thread);
    tenure_reclaim(thread);
    trade_mail(thread, READ_ALL);
    struct home *wanting = has_work(&thread->home) ? NULL : find_wanting(thread);
    if (wanting)
        visit(thread, wanting);
    if (idle->summoned == thread)
        idle->summoned = NULL;
    balance_start_over(thread, clock_now());
    return true;
}

/* Another thread may need this core, and then this home too. */
static void look_around(struct scheduler_thread *thread, ust_duration now) {
    promise_next_exchange(thread, now, BETWEEN_TURNS);
    watch_one(thread, now);
    if (home_has_mail(&thread->home))
        return;
    tenure_leave(thread);
    sched_yield();
    if (!tenure_enter(thread))
        tenure_reclaim(thread);
}

/* Returns false if no work has come in time. */
static bool spin(struct scheduler_thread *thread, ust_duration *now) {
    struct home *home = &thread->home;
    ust_duration began = *now;
    ust_duration looks_at = began + LOOK_EVERY;
    ust_duration rereads_at = began + REREAD_EVERY;
    for (bool idle = false; !has_work(home); *now = clock_now()) {
        bool rereads = *now >= rereads_at && home->unsettled;
        if (*now - began >= SLEEP_AFTER)
            return false;
        if (*now >= looks_at) {
            if (!idle && (idle = *now - began >= IDLE_AFTER))
                STATUS_WRITE(home, load, 0);
            look_around(thread, *now);
            trade_mail(thread, READ_ALL);
            looks_at = clock_deadline(LOOK_EVERY);
        } else if (tenure_is_alerted(thread)) {
            tenure_reclaim(thread);
            trade_mail(thread, READ_ALL);
        } else if (rereads || home_has_mail(home) || intake_has_closed_batch(&home->reader)) {
            trade_mail(thread, rereads ? READ_ALL : READ_UNLESS_BEING_WRITTEN);
            rereads_at = *now + REREAD_EVERY;
        } else {
            ck_pr_stall();
        }
    }
    return true;
}

bool scheduler_wait(struct scheduler_thread *thread) {
    ust_duration now = thread->round.began;
    ust_duration began = now;
    bool slept = false;
    for (; !spin(thread, &now); slept = true) {
        if (!sleep_until_needed(thread))
            return false;
        began = now = thread->balance.window_began;
    }
    thread->balance.waited += now - began;
    begin_round(thread, now, 0);
    if (slept) /* it knows nothing of this work, and the poller is looking in any case */
        STATUS_WRITE(&thread->home, due_at, now + LOOK_EVERY);
    else
        promise_next_exchange(thread, now, BETWEEN_TURNS);
    if (thread->balance.merge_into)
        balance(thread, now, BETWEEN_TURNS);
    return true;
}
