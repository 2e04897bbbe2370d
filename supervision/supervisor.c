/* A supervisor's own life, and what it makes of its children's ends. */
#include "supervision/supervisor.h"

#include "actor/core/registry.h"
#include "actor/lifecycle/life.h"
#include "base/clock.h"

static void stop_all(struct supervisor *supervisor, enum supervisor_phase phase) {
    supervisor->phase = phase;
    supervisor->next_phase = SUPERVISOR_UP;
    supervisor->last_owed = NULL;
    children_stop_from(supervisor, sibling_child(supervisor->children.first));
}

/* Children that have never run may hold accepted mail, so they are started first. */
static void stop_in_order(struct supervisor *supervisor, enum supervisor_phase phase) {
    struct child_record *last = last_wanted(sibling_child(supervisor->children.last));
    if (is_finishing(supervisor)) {
        supervisor->next_phase = phase;
    } else if (supervisor->phase == SUPERVISOR_UP && last && !has_run(last)) {
        supervisor->next_phase = phase;
        supervisor->last_owed = last;
        children_limit_waits(supervisor);
    } else {
        stop_all(supervisor, phase);
    }
}

static enum supervisor_phase ending_phase(void) {
    return child_own_record() ? SUPERVISOR_ENDING : SUPERVISOR_RETIRING;
}

static void fail(struct supervisor *supervisor, ust_status reason) {
    if (is_finishing(supervisor)) { /* the stop came first */
        stop_all(supervisor, supervisor->next_phase);
        return;
    }
    supervisor->reason = reason;
    stop_all(supervisor, ending_phase());
}

static void on_stop_request(struct supervisor *supervisor, ust_status reason) {
    if (supervisor->phase == SUPERVISOR_UP && !is_finishing(supervisor)) {
        supervisor->reason = reason == UST_EXIT ? UST_OK : reason;
        stop_in_order(supervisor, ending_phase());
    } else if (!supervisor->stop_pending) {
        supervisor->stop_pending = true;
        supervisor->pending_reason = reason;
    }
}

static void answer_parent(struct supervisor *supervisor) {
    if (supervisor->owes_done)
        child_done(supervisor->system, child_own_record());
    supervisor->owes_done = supervisor->answers_if_stalled = false;
}

/* The starts are not going well, so a stop, its own or an ancestor's, waits no longer for them. */
static void give_up_starts(struct supervisor *supervisor) {
    supervisor->last_owed = NULL;
    if (supervisor->answers_if_stalled)
        answer_parent(supervisor);
}

static void set_down(struct supervisor *supervisor, bool down) {
    supervisor->phase = down ? SUPERVISOR_DOWN : SUPERVISOR_UP;
    atomic_store_explicit(&shared_at(supervisor->system, this_thread->self)->down, down,
                          memory_order_relaxed);
}

static void begin(struct supervisor *supervisor) {
    INVARIANT(supervisor->phase == SUPERVISOR_DOWN);
    set_down(supervisor, false);
    supervisor->reason = UST_E_SHUTDOWN;
    supervisor->settings->budget.spent = 0;
    supervisor->settings->budget.burst_ends = 0;
    child_end_skipping(supervisor->system, child_own_record());
    children_start(supervisor);
    if (supervisor->stop_pending) {
        supervisor->stop_pending = false;
        on_stop_request(supervisor, supervisor->pending_reason);
    }
}

static void on_command(struct supervisor *supervisor, enum child_command command) {
    INVARIANT(!supervisor->owes_done);
    supervisor->owes_done = true;
    supervisor->finished_for_parent = false;
    if (command == COMMAND_BEGIN)
        begin(supervisor);
    else if (command == COMMAND_HALT && supervisor->phase != SUPERVISOR_DOWN)
        stop_in_order(supervisor, SUPERVISOR_HALTING);
    else if (command == COMMAND_RETIRE)
        stop_in_order(supervisor, SUPERVISOR_RETIRING);
}

static void restart(struct supervisor *supervisor, struct child_record *child, bool forgiven) {
    struct child_status *status = &child->status;
    struct budget *budget = &supervisor->settings->budget;
    ust_duration now = system_now(supervisor->system);
    if (forgiven)
        budget->spent = 0;
    if (forgiven || now - status->started_at >= budget->max_backoff)
        status->streak = 0;
    bool in_burst = child->resumable && now < budget->burst_ends;
    if (!forgiven && !in_burst && !budget_spend(budget, now)) {
        registry_log(supervisor->system, log_time(supervisor), UST_LOG_ERROR, this_thread->self,
                     "gives up", UST_E_RESTART_LIMIT);
        fail(supervisor, UST_E_RESTART_LIMIT);
        return;
    }
    if (supervisor->settings->strategy == UST_ONE_FOR_ONE)
        child_queue_stop(supervisor, child);
    else if (supervisor->settings->strategy == UST_ONE_FOR_ALL)
        children_stop_from(supervisor, sibling_child(supervisor->children.first));
    else
        children_stop_from(supervisor, child);
    if (in_burst)
        return;
    ust_duration delay = budget_backoff(budget, status->streak);
    if (budget->burst_window && child->resumable)
        budget->burst_ends = clock_add(clock_add(now, delay), budget->burst_window);
    status->streak += !forgiven && status->streak < UINT32_MAX;
    if (delay) /* without the memory for a timer, it restarts at once */
        (void)ust_after(supervisor->system, delay, child->id, &status->backoff);
}

/* The hook is no part of this actor: a timer that it set, or a stash, would derail the
 * supervisor. */
static ust_verdict ask_decider(const struct supervisor *supervisor,
                               const struct child_record *child, ust_status reason) {
    uint64_t self = this_thread->self;
    this_thread->self = 0;
    ust_verdict verdict = supervisor->settings->decide(
        supervisor->settings->context, actor_handle(supervisor->system, child->id), reason);
    this_thread->self = self;
    return verdict;
}

/* A system actor has said why already. */
static void log_failure(const struct supervisor *supervisor, const struct child_record *child,
                        ust_status reason) {
    if (!child->is_system_actor && !supervisor->is_quiet)
        registry_log(supervisor->system, log_time(supervisor), UST_LOG_WARNING, child->id, "failed",
                     reason);
}

static ust_verdict choose_verdict(const struct supervisor *supervisor,
                                  const struct child_record *child, ust_status reason) {
    ust_verdict verdict = UST_VERDICT_RESTART;
    if (reason_is_failure(reason)) {
        log_failure(supervisor, child, reason);
        if (supervisor->settings->decide)
            verdict = ask_decider(supervisor, child, reason);
    }
    if (verdict == UST_VERDICT_ESCALATE ||
        (verdict == UST_VERDICT_RESUME && child->resumable && reason_is_failure(reason)))
        return verdict;
    if (child->status.policy == UST_TEMPORARY ||
        (child->status.policy == UST_TRANSIENT && !reason_is_failure(reason)))
        return UST_VERDICT_STOP;
    return verdict == UST_VERDICT_STOP || verdict == UST_VERDICT_FORGIVE ? verdict
                                                                         : UST_VERDICT_RESTART;
}

/* The child has ended of its own accord, and is not to be restarted. */
static void let_leave(struct supervisor *supervisor, struct child_record *child) {
    ust_auto_shutdown rule = supervisor->settings->auto_shutdown;
    bool was_significant = child->status.is_counted;
    child->status.leaving = true;
    child_queue_stop(supervisor, child);
    if (was_significant && supervisor->phase == SUPERVISOR_UP && !is_finishing(supervisor) &&
        (rule == UST_AUTO_SHUTDOWN_ANY ||
         (rule == UST_AUTO_SHUTDOWN_ALL && !supervisor->significant)))
        on_stop_request(supervisor, UST_E_SHUTDOWN);
}

static void judge(struct supervisor *supervisor, struct child_record *child, ust_status reason) {
    if (child_is_stopping(supervisor, child)) {
        /* It is being halted anyway, but one that has finished its work must not come back. */
        if (child->status.policy == UST_TRANSIENT && !reason_is_failure(reason) &&
            !child->status.leaving && !child->status.stopped)
            let_leave(supervisor, child);
        return;
    }
    ust_verdict verdict = choose_verdict(supervisor, child, reason);
    if (verdict == UST_VERDICT_RESUME) {
        child_queue_resume(supervisor, child);
    } else if (verdict == UST_VERDICT_STOP) {
        let_leave(supervisor, child);
    } else if (verdict == UST_VERDICT_ESCALATE) {
        fail(supervisor, reason);
    } else {
        if (child->status.busy) /* it ended while starting */
            give_up_starts(supervisor);
        restart(supervisor, child, verdict == UST_VERDICT_FORGIVE);
    }
}

static void on_report(struct supervisor *supervisor, struct child_record *child,
                      ust_status reason) {
    struct child_status *status = &child->status;
    INVARIANT(status->state == CHILD_UP);
    bool in_start = status->busy && status->command == COMMAND_BEGIN;
    bool declined = in_start && reason == UST_E_DECLINED && !child->is_system_actor;
    status->last_reason = reason;
    if (reason_is_failure(reason) && !declined)
        atomic_store_explicit(&shared_at(supervisor->system, child->id)->last_failure, reason,
                              memory_order_relaxed);
    status->state = CHILD_SUSPENDED;
    /* One that is being stopped has another start to come, which is the one that they wait for. */
    bool settles = in_start && !child_is_stopping(supervisor, child);
    if (settles || declined)
        waiters_fail_start(child, reason ? reason : UST_E_DECLINED);
    if (declined || (settles && status->on_request)) {
        if (reason_is_failure(reason) && !declined)
            log_failure(supervisor, child, reason);
        child_keep_stopped(supervisor, child);
    } else {
        judge(supervisor, child, reason);
    }
    child_hasten_stop(supervisor, child);
}

static void on_configure(struct supervisor *supervisor) {
    void *taken = NULL;
    if (ust_take(supervisor->system, &taken))
        return;
    struct settings *settings = taken;
    budget_inherit(&settings->budget, &supervisor->settings->budget);
    settings_free(supervisor->settings);
    supervisor->settings = settings;
    children_resume_stops(supervisor);
}

static void on_remove(struct supervisor *supervisor, uint64_t id) {
    struct child_record *child = child_find(supervisor, id);
    if (child && !child->status.leaving)
        child_remove(supervisor, child);
}

static bool owes_starts(const struct supervisor *supervisor) {
    return supervisor->last_owed && !has_run(supervisor->last_owed) && !skips_mail();
}

/* Returns the status to die with, if the time has come. */
static ust_status advance(struct supervisor *supervisor) {
    if (children_are_stalled(supervisor))
        give_up_starts(supervisor);
    if (is_finishing(supervisor)) {
        if (owes_starts(supervisor) && children_advance(supervisor) && owes_starts(supervisor))
            return UST_OK;
        stop_all(supervisor, supervisor->next_phase);
    }
    if (children_advance(supervisor))
        return UST_OK;
    if (supervisor->phase == SUPERVISOR_RETIRING)
        return supervisor->reason ? supervisor->reason : UST_EXIT;
    if (supervisor->phase == SUPERVISOR_ENDING)
        child_report(supervisor->system, child_own_record(), supervisor->reason, false);
    if (supervisor->phase != SUPERVISOR_UP)
        set_down(supervisor, true);
    answer_parent(supervisor);
    return UST_OK;
}

ust_status supervisor_receive(ust_system *system, void *state, const ust_message *message) {
    (void)system;
    struct supervisor *supervisor = state;
    struct child_record *record = (struct child_record *)message->data;
    switch (message->type) {
    case MSG_ADOPT:
        child_adopt(supervisor, record);
        break;
    case MSG_REPORT:
        on_report(supervisor, record, message->status);
        break;
    case MSG_DONE:
        child_command_done(supervisor, record);
        break;
    case MSG_COMMAND:
        on_command(supervisor, record->command);
        break;
    case MSG_STOP:
        on_stop_request(supervisor, message->status);
        break;
    case MSG_SKIP_MAIL:
        children_skip_mail(supervisor);
        break;
    case MSG_REMOVE:
        on_remove(supervisor, message->tag);
        break;
    case MSG_CONFIGURE:
        on_configure(supervisor);
        break;
    case MSG_ANSWER_NOW:
        answer_parent(supervisor);
        break;
    case MSG_ANSWER_IF_STALLED:
        supervisor->answers_if_stalled = supervisor->owes_done;
        children_limit_waits(supervisor);
        break;
    case UST_MSG_TIMER:
        child_timer_over(supervisor, message->tag);
        break;
    default:
        if (message->request.system && message->type == UST_ASK_CHILDREN)
            children_list(supervisor, message);
        else
            child_request(supervisor, message);
    }
    return advance(supervisor);
}

void supervisor_release(void *state) {
    struct supervisor *supervisor = state;
    INVARIANT(list_empty(&supervisor->children));
    settings_free(supervisor->settings);
    heap_free(&supervisor->system->heap, supervisor);
}
