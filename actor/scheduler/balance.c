/* The figures of a window, and the decisions to share and to merge. */
#include "actor/scheduler/balance.h"

#include "actor/scheduler/idle.h"
#include "actor/scheduler/migration.h"

/* The most that crossing is taken to cost each side, in ns. */
#define MESSAGE_COST 30
#define BATCH_COST 600
#define WORTH_MOVING UST_US(10) /* heavy work is shared at once when so much of it waits */
#define LONG_HANDLER UST_MS(10) /* nobody waits longer behind one that keeps sending */
#define SHORTEST_PAUSE UST_MS(2)
#define LONGEST_PAUSE UST_MS(100)

enum {
    SATURATED = FULL_LOAD * 9 / 10,
    LOAD_GAP = FULL_LOAD / 8, /* less is not worth evening out */
    HARMLESS = FULL_LOAD * 19 / 20,
    WORTHWHILE = FULL_LOAD * 11 / 10,
    POOR_WINDOWS = 3, /* time for actors that talk to find each other */
    MOST_SHARED = 256
};

/* ---- Merging ---- */

bool balance_is_paused(const struct scheduler_thread *thread, ust_duration now) {
    return now - STATUS_READ(&thread->home, merged_at) < STATUS_READ(&thread->home, pause);
}

static void set_merge(struct scheduler_thread *thread, struct home *into) {
    thread->balance.merge_into = into;
    STATUS_WRITE(&thread->home, merging, into != NULL);
}

static void copy_pause(struct home *to, const struct home *from) {
    if (STATUS_READ(from, merged_at) <= STATUS_READ(to, merged_at))
        return;
    STATUS_WRITE(to, pause, STATUS_READ(from, pause));
    STATUS_WRITE(to, merged_at, STATUS_READ(from, merged_at));
}

/* The pause goes with the work, and grows only while sharing does harm. */
static void pause_after_merge(struct home *into, const struct home *from, ust_duration now,
                              bool harmful) {
    copy_pause(into, from);
    ust_duration pause = STATUS_READ(into, pause);
    ust_duration since = now - STATUS_READ(into, merged_at);
    if (since >= pause) /* or others have merged just now */
        pause = harmful && since < 2 * pause + LONG_HANDLER ? MIN(2 * pause, LONGEST_PAUSE) : 0;
    STATUS_WRITE(into, pause, MAX(pause, SHORTEST_PAUSE));
    STATUS_WRITE(into, merged_at, now);
}

/* Which of two takes the other's work: one that cannot move, the busier, or the lower number. */
static bool outranks(const struct home *home, const struct home *other) {
    if (STATUS_READ(home, anchored) != STATUS_READ(other, anchored))
        return STATUS_READ(home, anchored);
    int lead = (int)STATUS_READ(home, load) - (int)STATUS_READ(other, load);
    return lead > LOAD_GAP || (lead >= -LOAD_GAP && home->number < other->number);
}

/* Returns what the home and those that it has met in this window do together, and forgets them.
 * `first` is the one that should take their work. */
static uint32_t review_peers(struct scheduler_thread *thread, ust_duration now,
                             struct home **first) {
    struct outbox *outbox = &thread->home.outbox;
    uint32_t useful = STATUS_READ(&thread->home, useful);
    *first = &thread->home;
    while (outbox->met_count) {
        uint32_t number = outbox->met[--outbox->met_count];
        outbox->peers[number].met = false;
        if (useful >= WORTHWHILE)
            continue;
        struct home *peer = home_at(thread->system, number);
        if (now - STATUS_READ(peer, due_at) < WINDOW) /* or it may be waiting for this very core */
            useful += STATUS_READ(peer, useful);
        if (!STATUS_READ(peer, merging) && outranks(peer, *first))
            *first = peer;
    }
    return useful;
}

/* ---- Windows ---- */

/* With little crossing, this learns the unit cost. With much, it trusts that cost only as far as
 * the time spent bears it out. */
static float useful_time(struct home *home, float busy, float work, float crossing) {
    float unit_cost = STATUS_READ(home, unit_cost);
    float least = MAX(busy - crossing, 0);
    if (crossing * 16 < busy && work > 1) {
        float cost = least / work;
        if (unit_cost > 0 && cost > unit_cost) /* slowly: the thread may have been preempted */
            cost = unit_cost + (MIN(cost, 3 * unit_cost) - unit_cost) / 8;
        STATUS_WRITE(home, unit_cost, cost);
        return least;
    }
    if (work * unit_cost <= busy)
        return MAX(work * unit_cost, least);
    STATUS_WRITE(home, unit_cost, least / work);
    return least;
}

static void begin_window(struct scheduler_thread *thread, ust_duration now) {
    struct balance *balance = &thread->balance;
    balance->window_began = now;
    balance->work_before = thread_work(thread);
    balance->sent_before = thread->sent;
    balance->waited = balance->crowded = 0;
    balance->crossed_before = thread->home.outbox.messages;
    thread->home.outbox.batches = 0;
}

void balance_start_over(struct scheduler_thread *thread, ust_duration now) {
    thread->balance.poor_windows = 0;
    set_merge(thread, NULL);
    begin_window(thread, now);
}

bool balance_close_window(struct scheduler_thread *thread, ust_duration now, enum moment moment) {
    struct balance *balance = &thread->balance;
    struct home *home = &thread->home;
    float span = (float)(now - balance->window_began);
    float busy = MAX(span - (float)balance->waited, 0);
    float work = (float)MAX(thread_work(thread) - balance->work_before, 1);
    float crossing = (float)(home->outbox.messages - balance->crossed_before) * MESSAGE_COST +
                     (float)home->outbox.batches * BATCH_COST;
    float heavier = 4 * STATUS_READ(home, unit_cost) + MESSAGE_COST;
    float cost = (busy - crossing) / work;
    if (MIN(cost, balance->earlier_cost) > heavier && balance_is_paused(thread, now))
        STATUS_WRITE(home, pause, 0);
    balance->earlier_cost = cost;
    uint32_t load = (uint32_t)(busy / span * FULL_LOAD);
    STATUS_WRITE(home, load, load);
    STATUS_WRITE(home, anchored, moment == IN_HANDLER && now - thread->round.began > 10 * WINDOW);
    STATUS_WRITE(home, useful,
                 (uint32_t)(useful_time(home, busy, work, crossing) / span * FULL_LOAD));

    struct home *first = NULL;
    uint32_t useful = review_peers(thread, now, &first);
    bool poor = useful < WORTHWHILE && crossing * 16 >= busy;
    balance->poor_windows = poor ? balance->poor_windows + 1 : 0;
    set_merge(thread, balance->poor_windows >= POOR_WINDOWS && first != home ? first : NULL);
    if (balance->merge_into)
        pause_after_merge(first, home, now, useful < HARMLESS);
    /* Light messages that are queued already would cost more to move than to handle. */
    bool only_drains =
        thread->sent == balance->sent_before && STATUS_READ(home, unit_cost) < MESSAGE_COST;
    bool saturated = load >= SATURATED && balance->crowded > 0 && !only_drains;
    begin_window(thread, now);
    return saturated;
}

/* ---- Sharing ---- */

static struct home *next_probe(struct scheduler_thread *thread) {
    uint32_t *next = &thread->balance.next_probe;
    do
        *next = (*next + 1) % thread->system->options.threads;
    while (*next == thread->index);
    return home_at(thread->system, *next);
}

/* `competing` counts the runnable, and the one that runs. With `at_any_load`, a thread that is as
 * busy as this one will do. Returns whether it found one. */
static bool share(struct scheduler_thread *thread, ust_duration now, uint32_t competing,
                  bool at_any_load) {
    struct home *home = &thread->home;
    struct home *probe = next_probe(thread);
    bool responsive = now <= STATUS_READ(probe, due_at) && !probe->asleep;
    uint32_t load = STATUS_READ(probe, load);
    struct home *to = responsive && load + LOAD_GAP <= FULL_LOAD ? probe : NULL;
    if (!to) {
        load = 0;
        to = idle_recruit(thread->system);
    }
    if (!to && !(at_any_load && responsive))
        return false;
    to = to ? to : probe;
    copy_pause(to, home);
    if (!load)
        STATUS_WRITE(to, unit_cost, STATUS_READ(home, unit_cost));
    STATUS_WRITE(to, load, FULL_LOAD); /* until it knows better, so that it gets no more */
    uint64_t count = (uint64_t)competing * (FULL_LOAD - load) / FULL_LOAD / 2;
    migration_begin_runnable(thread->system, home, (uint32_t)MIN(MAX(count, 1), MOST_SHARED),
                             to->number);
    return true;
}

static bool heavy_work_waits(const struct scheduler_thread *thread, ust_duration now,
                             uint32_t waiting) {
    const struct round *round = &thread->round;
    ust_duration took = now - round->began;
    uint64_t turns =
        atomic_load_explicit(&thread->turns, memory_order_relaxed) - round->turns_before;
    uint64_t work = thread_work(thread) - round->work_before + thread->home.outbox.messages -
                    round->crossed_before;
    return work && (float)took >= (float)work * HEAVY_COST &&
           (uint64_t)took * waiting >= WORTH_MOVING * MAX(turns, 1);
}

void balance_work(struct scheduler_thread *thread, ust_duration now, enum moment moment,
                  bool saturated) {
    struct balance *balance = &thread->balance;
    struct home *home = &thread->home;
    uint32_t runnable = run_queue_length(&home->queue);
    if (balance->merge_into) {
        migration_begin_runnable(thread->system, home, MIN(runnable, MOST_SHARED),
                                 balance->merge_into->number);
        return;
    }
    uint32_t competing = runnable + (moment != BETWEEN_TURNS);
    balance->crowded += competing > 1 ? 1 : -1;
    if (competing < 2)
        return;
    if (moment == IN_HANDLER &&
        now - MAX(thread->round.began, balance->relieved_at) >= LONG_HANDLER) {
        if (share(thread, now, 2 * runnable, true))
            balance->relieved_at = now;
    } else if (!balance_is_paused(thread, now) && !balance->poor_windows &&
               (saturated || heavy_work_waits(thread, now, competing - 1))) {
        share(thread, now, competing, false);
    }
}
