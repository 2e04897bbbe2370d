/* A supervisor's children, its two queues, and the commands that empty them. */
#include "actor/core/registry.h"
#include "actor/lifecycle/life.h"
#include "base/clock.h"
#include "supervision/supervisor.h"

static void unqueue(struct child_record *child) {
    if (child->status.in_heap)
        start_queue_leave_heap(child);
    else if (child->status.queue)
        list_remove(child->status.queue, &child->status.queued);
    child->status.queue = NULL;
}

static void cancel(const struct supervisor *supervisor, ust_ticket *ticket) {
    if (ticket->system)
        ust_cancel(supervisor->system, *ticket);
    *ticket = (ust_ticket){0};
}

static bool children_are_independent(const struct supervisor *supervisor) {
    return supervisor->settings->strategy == UST_ONE_FOR_ONE && supervisor->phase <= SUPERVISOR_UP;
}

static bool stops_are_independent(const struct supervisor *supervisor) {
    return supervisor->settings->parallel_stop || children_are_independent(supervisor);
}

static bool is_stop(enum child_command command) {
    return command == COMMAND_HALT || command == COMMAND_RETIRE;
}

bool child_is_stopping(const struct supervisor *supervisor, const struct child_record *child) {
    return child->status.queue == &supervisor->to_stop ||
           (child->status.busy && is_stop(child->status.command));
}

struct child_record *child_find(const struct supervisor *supervisor, uint64_t id) {
    ust_system *system = supervisor->system;
    struct actor_shared *shared = shared_at(system, id);
    uint64_t parent = atomic_load(&shared->parent);
    struct child_record *record = atomic_load(&shared->record);
    /* Last, so that the two above are this actor's. Then the child record is ours, and only we free
     * it. */
    uint64_t word = 0;
    bool alive = actor_check(system, actor_handle(system, id), &word) == UST_OK;
    return alive && word & ACTOR_SUPERVISED && parent == this_thread->self && record->status.rank
               ? record
               : NULL;
}

void child_recount(struct supervisor *supervisor, struct child_record *child) {
    struct child_status *status = &child->status;
    supervisor->significant -= status->is_counted;
    status->is_counted = status->significant && !status->stopped && !status->leaving;
    supervisor->significant += status->is_counted;
}

/* ---- Commands ---- */

static bool is_starting_subtree(const struct child_record *child) {
    return child->is_supervisor && !is_stop(child->status.command);
}

/* Without the memory for this, only a kill or a timeout ends the wait for a subtree that cannot
 * start. */
static void limit_wait(const struct supervisor *supervisor, const struct child_record *child) {
    if (is_starting_subtree(child))
        (void)control_post(supervisor->system, child->id, MSG_ANSWER_IF_STALLED, 0, UST_OK);
}

void children_limit_waits(const struct supervisor *supervisor) {
    LIST_EACH (child, &supervisor->pending, struct child_record, status.pending)
        limit_wait(supervisor, child);
}

void children_skip_mail(const struct supervisor *supervisor) {
    LIST_EACH (child, &supervisor->pending, struct child_record, status.pending)
        if (is_stop(child->status.command))
            actor_skip_mail(supervisor->system, child->id);
}

static void give_command(struct supervisor *supervisor, struct child_record *child,
                         enum child_command command) {
    INVARIANT(!child->status.busy);
    child->status.command = command;
    child->status.busy = true;
    child->status.told_to_answer = false;
    list_append(&supervisor->pending, &child->status.pending);
    supervisor->returning += command != COMMAND_RETIRE;
    child_send_command(supervisor->system, child, command);
    if (supervisor->answers_if_stalled || is_finishing(supervisor))
        limit_wait(supervisor, child);
}

/* Returns false if the child is to be given no time. */
static bool allow_time(const struct supervisor *supervisor, struct child_record *child) {
    if (!child->status.shutdown_timeout || skips_mail())
        return false;
    return child->status.shutdown_timeout == UST_FOREVER ||
           ust_after(supervisor->system, child->status.shutdown_timeout, child->id,
                     &child->status.timeout) == UST_OK;
}

/* A busy child stays queued. A subtree may never finish starting, so it is told to answer now. */
static void stop_child(struct supervisor *supervisor, struct child_record *child) {
    struct child_status *status = &child->status;
    if (status->busy) {
        if (is_starting_subtree(child) && !status->told_to_answer)
            status->told_to_answer =
                control_post(supervisor->system, child->id, MSG_ANSWER_NOW, 0, UST_OK) == UST_OK;
        return;
    }
    cancel(supervisor, &status->timeout);
    if (status->state == CHILD_UP && !allow_time(supervisor, child))
        actor_skip_mail(supervisor->system, child->id);
    unqueue(child);
    give_command(supervisor, child, status->leaving ? COMMAND_RETIRE : COMMAND_HALT);
}

/* It keeps its place in the queue, so that no start passes it. */
void child_hasten_stop(struct supervisor *supervisor, struct child_record *child) {
    const struct child_status *status = &child->status;
    if (supervisor->settings->stop_failed_first && status->state == CHILD_SUSPENDED &&
        !status->busy && status->queue == &supervisor->to_stop)
        give_command(supervisor, child, status->leaving ? COMMAND_RETIRE : COMMAND_HALT);
}

static void start_child(struct supervisor *supervisor, struct child_record *child) {
    struct child_status *status = &child->status;
    INVARIANT(status->state != CHILD_UP);
    bool resumes = status->state == CHILD_SUSPENDED;
    if (!resumes) {
        if (has_run(child))
            count_up(&shared_at(supervisor->system, child->id)->restarts);
        status->started_at = system_now(supervisor->system);
    }
    status->state = CHILD_UP;
    unqueue(child);
    give_command(supervisor, child, resumes ? COMMAND_RESUME : COMMAND_BEGIN);
    if (status->leaving) { /* removed before its turn came */
        cancel(supervisor, &status->timeout);
        child_queue_stop(supervisor, child);
    } else if (child->is_supervisor && !has_run(sibling_child(status->sibling.next))) {
        supervisor->still_starting = child;
    }
}

/* ---- The queues ---- */

void child_queue_stop(struct supervisor *supervisor, struct child_record *child) {
    child_recount(supervisor, child);
    cancel(supervisor, &child->status.backoff);
    unqueue(child);
    list_append(&supervisor->to_stop, &child->status.queued);
    child->status.queue = &supervisor->to_stop;
    if (supervisor->still_starting == child)
        supervisor->still_starting = NULL;
    if (stops_are_independent(supervisor))
        stop_child(supervisor, child);
}

void children_resume_stops(struct supervisor *supervisor) {
    if (stops_are_independent(supervisor))
        LIST_EACH (child, &supervisor->to_stop, struct child_record, status.queued)
            stop_child(supervisor, child);
}

static void queue_start(struct supervisor *supervisor, struct child_record *child) {
    bool in_group = supervisor->settings->strategy != UST_ONE_FOR_ONE;
    if (!child->status.stopped)
        start_queue_add(&supervisor->to_start, child, in_group ? START_BY_RANK : START_LAST);
}

void child_queue_resume(struct supervisor *supervisor, struct child_record *child) {
    if (children_are_independent(supervisor))
        start_child(supervisor, child);
    else
        start_queue_add(&supervisor->to_start, child, START_FIRST);
}

void child_adopt(struct supervisor *supervisor, struct child_record *child) {
    INVARIANT(!child->status.rank && child->parent == this_thread->self);
    child->status.rank = ++supervisor->next_rank;
    list_append(&supervisor->children, &child->status.sibling);
    child->status.leaving = supervisor->phase == SUPERVISOR_RETIRING;
    child_recount(supervisor, child);
    if (child->status.leaving)
        child_queue_stop(supervisor, child);
    else if (supervisor->phase == SUPERVISOR_UP)
        queue_start(supervisor, child);
}

void children_stop_from(struct supervisor *supervisor, struct child_record *first) {
    for (struct child_record *child = first; child;
         child = sibling_child(child->status.sibling.next)) {
        struct child_status *status = &child->status;
        status->leaving |= supervisor->phase == SUPERVISOR_RETIRING ||
                           (child->status.policy == UST_TEMPORARY && has_run(child));
        child_queue_stop(supervisor, child);
    }
}

void children_start(struct supervisor *supervisor) {
    LIST_EACH (child, &supervisor->children, struct child_record, status.sibling)
        if (!child_is_stopping(supervisor, child))
            queue_start(supervisor, child);
}

bool children_are_stalled(const struct supervisor *supervisor) {
    const struct child_record *next = start_queue_next(&supervisor->to_start);
    return next && next->status.backoff.system; /* only in a group is such a child queued */
}

/* One that has never run keeps its turn to start, so that it gets its mail. */
void child_remove(struct supervisor *supervisor, struct child_record *child) {
    child->status.leaving = true;
    child_recount(supervisor, child);
    if (has_run(child) || child->status.stopped || child_is_stopping(supervisor, child) ||
        supervisor->phase > SUPERVISOR_UP || children_are_stalled(supervisor) ||
        !allow_time(supervisor, child))
        child_queue_stop(supervisor, child);
}

/* Children join a supervisor one by one, so being started does not mean that it has them all.
 * Whoever added the `next` child here had added those before, and this command queues behind
 * them. */
static bool finish_starts_before(struct supervisor *supervisor, const struct child_record *next) {
    struct child_record *still_starting = supervisor->still_starting;
    if (!still_starting ||
        (next ? has_run(next) : !supervisor->owes_done || supervisor->finished_for_parent))
        return false;
    supervisor->awaited = still_starting;
    if (!still_starting->status.busy) {
        supervisor->still_starting = next ? NULL : still_starting;
        supervisor->finished_for_parent = !next;
        give_command(supervisor, still_starting, COMMAND_FINISH_STARTS);
    }
    return true;
}

bool children_advance(struct supervisor *supervisor) {
    struct child_record *child = supervisor->awaited;
    if (child) {
        if (child->status.queue == &supervisor->to_stop)
            stop_child(supervisor, child);
        return true;
    }
    child = queued_child(supervisor->to_stop.last);
    if (child && !stops_are_independent(supervisor)) {
        supervisor->awaited = child;
        stop_child(supervisor, child);
        return true;
    }
    child = start_queue_next(&supervisor->to_start);
    if (finish_starts_before(supervisor, child))
        return true;
    if (child && !children_are_stalled(supervisor)) {
        supervisor->awaited = child;
        start_child(supervisor, child);
    }
    return child || supervisor->returning ||
           (supervisor->phase > SUPERVISOR_UP && !list_empty(&supervisor->pending));
}

static void queue_restart(struct supervisor *supervisor, struct child_record *child) {
    if (!children_are_independent(supervisor))
        queue_start(supervisor, child);
    else if (!child->status.backoff.system && !child->status.stopped)
        start_child(supervisor, child);
}

void child_keep_stopped(struct supervisor *supervisor, struct child_record *child) {
    struct child_status *status = &child->status;
    status->stopped = true;
    status->on_request = false;
    status->leaving |= status->policy == UST_TEMPORARY && has_run(child);
    child_recount(supervisor, child);
    cancel(supervisor, &status->backoff);
    supervisor->last_owed = last_wanted(supervisor->last_owed);
    if (status->queue != &supervisor->to_stop)
        child_queue_stop(supervisor, child);
}

/* One that cannot start yet does when it is down, or when the supervisor begins. */
void child_start_on_request(struct supervisor *supervisor, struct child_record *child) {
    child->status.stopped = false;
    child->status.on_request = true;
    child->status.streak = 0;
    child_recount(supervisor, child);
    if (supervisor->phase != SUPERVISOR_UP || child_is_stopping(supervisor, child))
        return;
    if (has_run(child))
        queue_restart(supervisor, child);
    else
        queue_start(supervisor, child);
}

void child_timer_over(struct supervisor *supervisor, uint64_t id) {
    struct child_record *child = child_find(supervisor, id);
    if (!child) /* it has died since its shutdown timeout passed, and its MSG_DONE follows */
        return;
    struct child_status *status = &child->status;
    bool was_backoff = status->backoff.system;
    status->backoff = status->timeout = (ust_ticket){0};
    if (was_backoff) {
        if (!status->queue && !status->busy)
            queue_restart(supervisor, child);
        return;
    }
    registry_log(supervisor->system, log_time(supervisor), UST_LOG_WARNING, child->id,
                 "did not stop within its shutdown timeout", UST_OK);
    if (status->busy)
        actor_skip_mail(supervisor->system, child->id);
    else if (!child_is_stopping(supervisor, child)) /* removed, and its turn to start never came */
        child_queue_stop(supervisor, child);
}

static void forget(struct supervisor *supervisor, struct child_record *child) {
    if (supervisor->last_owed == child)
        supervisor->last_owed = last_wanted(sibling_child(child->status.sibling.prev));
    waiters_fail_start(child, UST_E_SHUTDOWN);
    waiters_note_down(supervisor, child);
    unqueue(child);
    list_remove(&supervisor->children, &child->status.sibling);
    heap_free(&supervisor->system->heap, child);
}

void child_command_done(struct supervisor *supervisor, struct child_record *child) {
    struct child_status *status = &child->status;
    INVARIANT(status->busy);
    status->busy = false;
    list_remove(&supervisor->pending, &status->pending);
    cancel(supervisor, &status->timeout);
    if (supervisor->awaited == child)
        supervisor->awaited = NULL;
    if (status->command == COMMAND_RETIRE) {
        forget(supervisor, child);
        return;
    }
    INVARIANT(supervisor->returning > 0);
    supervisor->returning--;
    if (status->command == COMMAND_HALT)
        status->state = CHILD_DOWN;
    if (status->queue == &supervisor->to_stop) {
        if (stops_are_independent(supervisor))
            stop_child(supervisor, child);
        else
            child_hasten_stop(supervisor, child);
    } else if (status->command == COMMAND_HALT) {
        if (status->waiters)
            waiters_note_down(supervisor, child);
        if (supervisor->phase == SUPERVISOR_UP && !status->queue)
            queue_restart(supervisor, child);
    } else if (status->command == COMMAND_BEGIN) {
        status->on_request = false;
        if (status->waiters)
            waiters_note_started(supervisor, child);
    }
}
