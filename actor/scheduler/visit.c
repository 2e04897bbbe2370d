/* A visit, and when one is wanted. */
#include "actor/scheduler/visit.h"

#include <ck_pr.h>

#include "actor/scheduler/collect.h"
#include "actor/scheduler/idle.h"
#include "actor/scheduler/migration.h"
#include "actor/scheduler/outbox.h"
#include "actor/scheduler/tenure.h"
#include "base/clock.h"

#define TIME_TO_ANSWER UST_US(3)

bool visit_is_wanted(const struct home *home, ust_duration overdue) {
    uint32_t holder = atomic_load(&home->holder);
    if (holder != HOLDER_OWNER)
        return holder == HOLDER_NONE && home_has_work(home);
    ust_duration late = overdue - STATUS_READ(home, due_at);
    /* An open batch delays no message, but its reader's sleep and departures. */
    return late > 0 &&
           (home_has_work(home) || (late > POLLER_NAP && outbox_open_count(&home->outbox)));
}

static void close_and_collect(struct scheduler_thread *thread, struct home *home) {
    while (outbox_close_next(&home->outbox))
        ;
    collect(thread->system, home, &thread->cache.pool, READ_ALL);
}

static void take_over(struct scheduler_thread *thread, struct home *home, uint32_t parts) {
    close_and_collect(thread, home);
    for (struct message *message; (message = message_queue_shift(&home->dead));)
        intake_push(&thread->home.intake, message);
    uint32_t count = (run_queue_length(&home->queue) + parts - 1) / parts;
    migration_begin_runnable(thread->system, home, count, thread->home.number);
    close_and_collect(thread, home);
    tenure_vacate(home);
}

void visit_if_vacant(struct scheduler_thread *thread, struct home *home) {
    if (atomic_load(&home->holder) == HOLDER_NONE && tenure_take_vacant(home))
        take_over(thread, home, 1);
}

static bool answers(struct home *home) {
    ust_duration due_at = STATUS_READ(home, due_at);
    home_alert(home);
    for (ust_duration until = clock_deadline(TIME_TO_ANSWER); clock_now() < until; ck_pr_stall())
        if (STATUS_READ(home, due_at) != due_at)
            return true;
    return false;
}

void visit(struct scheduler_thread *thread, struct home *home) {
    if (atomic_load(&home->holder) != HOLDER_OWNER)
        visit_if_vacant(thread, home);
    else if (!answers(home) && tenure_revoke(thread, home))
        take_over(thread, home, 2); /* the owner may be back soon */
}
