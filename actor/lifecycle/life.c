/* One function for each transition of enum life. */
#include "actor/lifecycle/life.h"

#include <string.h>

#include "actor/core/registry.h"
#include "actor/lifecycle/child.h"
#include "actor/lifecycle/deferral.h"
#include "actor/lifecycle/link.h"
#include "actor/scheduler/pinned.h"
#include "actor/ticket/monitor.h"

ust_status actor_reserve(ust_system *system, uint64_t *id) {
    struct thread_cache *cache = cache_enter(system);
    uint32_t index = table_take(&system->actors, &cache->actors);
    cache_leave(system, cache);
    if (!index)
        return refuse(UST_E_LIMIT, "the system has max_actors actors");
    *id = id_make(id_generation(actor_word(system, index)), index);
    return UST_OK;
}

void actor_vacate(ust_system *system, uint64_t id, ust_status reason) {
    /* First, so that whoever sees the death finds the name free. */
    if (actor_word(system, id) & ACTOR_NAMED)
        registry_remove(system, id);
    uint32_t next = id_generation(id) + 1;
    /* Either a watcher's actor_mark comes before this and shows in `word`, or it fails. */
    uint64_t word = atomic_exchange(word_at(system, id), id_make(next, 0));
    INVARIANT(word_is_of(word, id));
    if (word & ACTOR_WATCHED)
        watch_notify_death(system, id, reason);
    if (word & ACTOR_LINKED)
        link_notify_death(system, id, reason);
    if (word_is_pinned(word))
        pinned_leave(system, word_home(word));
}

void actor_give_slot(ust_system *system, struct actor *actor) {
    INVARIANT(actor_life(actor) == LIFE_VACANT);
    actor->owes_slot = false;
    uint32_t index = actor_index(system, actor);
    struct thread_cache *cache = cache_enter(system);
    table_give(&system->actors, &cache->actors, index, id_generation(actor_word(system, index)));
    cache_leave(system, cache);
}

static void release_tickets(struct scheduler_thread *thread) {
    if (thread->actor->priv)
        ticket_release_all(thread->system, &thread->actor->priv->tickets);
}

static void stop_deferring(struct scheduler_thread *thread) {
    if (UNLIKELY(thread->actor->priv && thread->actor->priv->deferral))
        deferral_abandon(thread);
}

/* To LIFE_WAITING. */
static void end_incarnation(struct scheduler_thread *thread, ust_status reason) {
    struct actor *actor = thread->actor;
    if (actor_life(actor) == LIFE_WAITING)
        return;
    release_tickets(thread);
    if (actor->stop) {
        count_up(&thread->handled);
        ust_duration before = trace_before(thread, MSG_STOP);
        actor->stop(thread->system, actor->state, reason);
        trace_after(thread, before);
        release_tickets(thread);
    }
    stop_deferring(thread);
    if (current_word(thread) & ACTOR_WATCHED)
        watch_notify_end(thread->system, thread->self, reason);
    if (actor->priv)
        message_queue_prepend_all(&actor->priv->replay, &actor->priv->stash);
    actor_set_life(actor, LIFE_WAITING);
}

/* To LIFE_VACANT. */
static void die(struct scheduler_thread *thread, ust_status reason) {
    ust_system *system = thread->system;
    struct actor *actor = thread->actor;
    uint64_t id = thread->self;
    end_incarnation(thread, reason);
    thread->self = 0;
    struct actor_private *priv = actor->priv;
    struct child_record *record = priv ? priv->record : NULL;
    if (priv) {
        for (struct message *message; (message = message_queue_shift(&priv->replay));)
            dead_letter(system, message);
        if (priv->deferral)
            heap_free(&system->heap, priv->deferral);
        if (priv->release)
            priv->release(actor->state);
        if (!record)
            heap_free(&system->heap, priv);
    }
    if (actor->owns_state)
        heap_free(&system->heap, actor->state);
    actor->priv = NULL;
    actor_set_life(actor, LIFE_VACANT);
    actor->owes_slot = true;
    actor_vacate(system, id, reason);
    if (record)
        child_done(system, record);
}

void actor_end(struct scheduler_thread *thread, ust_status reason, enum ending ending) {
    struct actor *actor = thread->actor;
    struct child_record *record = actor->priv ? actor->priv->record : NULL;
    stop_deferring(thread);
    INVARIANT(actor_life(actor) == LIFE_RUNNING);
    if (reason == UST_EXIT)
        reason = UST_OK;
    if (ending == END_IN_START)
        actor->stop = NULL;
    /* A system actor that is no supervisor keeps deadlines, so it must not block. */
    bool must_not_block =
        (current_word(thread) & (ACTOR_SYSTEM | ACTOR_SUPERVISOR)) == ACTOR_SYSTEM;
    bool declined = ending == END_IN_START && reason == UST_E_DECLINED;
    if (!record && reason_is_failure(reason) && ending != END_ON_REQUEST && !declined)
        registry_log(thread->system, must_not_block ? LOG_LATER : LOG_NOW, UST_LOG_WARNING,
                     thread->self, "failed", reason);
    if (!record || record->is_system_actor) {
        die(thread, reason);
        return;
    }
    actor_set_life(actor, LIFE_SUSPENDED);
    record->reason = reason;
    child_report(thread->system, record, reason, ending == END_IN_HANDLER);
}

static void after_start_hook(struct scheduler_thread *thread, ust_duration before,
                             ust_status status) {
    trace_after(thread, before);
    if (status)
        actor_end(thread, status, END_IN_START);
}

void actor_start(struct scheduler_thread *thread, struct message *start) {
    struct actor *actor = thread->actor;
    struct start_arguments arguments;
    memcpy(&arguments, start + 1, sizeof arguments);
    actor->owns_state = start->flags & MESSAGE_OWNS_STATE;
    message_free_plain(thread, start);
    actor->receive = arguments.receive;
    actor->stop = arguments.stop;
    actor->state = arguments.state;
    actor->priv = arguments.priv;
    bool waits =
        arguments.priv && arguments.priv->record && !arguments.priv->record->is_system_actor;
    actor_set_life(actor, waits ? LIFE_WAITING : LIFE_RUNNING);
    /* The last sweep of a shutdown that has timed out did not see this actor. */
    if (UNLIKELY(system_phase(thread->system) != PHASE_OPEN &&
                 atomic_load(&thread->system->overdue)))
        actor_stop_for_shutdown(thread->system, thread->self, current_word(thread), true);
    if (!waits && arguments.start) {
        count_up(&thread->handled);
        ust_duration before = trace_before(thread, MSG_START);
        after_start_hook(thread, before, arguments.start(thread->system, actor->state));
    }
}

/* From LIFE_WAITING to LIFE_RUNNING. */
static void begin_incarnation(struct scheduler_thread *thread, struct child_record *record) {
    struct actor *actor = thread->actor;
    bool again = record->has_begun;
    INVARIANT(actor_life(actor) == LIFE_WAITING && (!again || record->can_restart));
    record->has_begun = true;
    record->priv.restarts += again;
    child_end_skipping(thread->system, record);
    actor->receive = record->receive;
    actor->stop = record->stop;
    if (again && record->state_size)
        memcpy(actor->state, record->initial_state, record->state_size);
    actor_set_life(actor, LIFE_RUNNING);
    count_up(&thread->handled);
    bool restarts = again && record->restart;
    if (!restarts && !record->start)
        return;
    ust_duration before = trace_before(thread, MSG_START);
    after_start_hook(thread, before,
                     restarts ? record->restart(thread->system, actor->state, record->reason)
                              : record->start(thread->system, actor->state));
}

void actor_run_command(struct scheduler_thread *thread, struct child_record *record) {
    struct actor *actor = thread->actor;
    if (actor_life(actor) == LIFE_RUNNING)
        record->reason = current_word(thread) & ACTOR_SKIPS_MAIL ? UST_E_KILLED : UST_E_SHUTDOWN;
    switch (record->command) {
    case COMMAND_BEGIN:
        begin_incarnation(thread, record);
        break;
    case COMMAND_RESUME:
        INVARIANT(actor_life(actor) == LIFE_SUSPENDED && record->resumable);
        actor_set_life(actor, LIFE_RUNNING);
        break;
    case COMMAND_FINISH_STARTS:
        break;
    case COMMAND_HALT:
        end_incarnation(thread, record->reason);
        break;
    case COMMAND_RETIRE:
        die(thread, record->reason);
        return;
    }
    child_done(thread->system, record);
}

void actor_skip_mail(ust_system *system, uint64_t id) {
    if (!actor_mark(system, id, ACTOR_SKIPS_MAIL))
        return;
    /* Without the memory for this, an actor that waits still sees the flag at its next step. */
    if (actor_word(system, id) & (ACTOR_SYSTEM | ACTOR_DEFERS))
        (void)control_post(system, id, MSG_SKIP_MAIL, 0, UST_OK);
    system_each_thread(system, thread_alert);
}

void actor_stop_for_shutdown(ust_system *system, uint64_t id, uint64_t word, bool skip_mail) {
    if (skip_mail && !(word & ACTOR_SKIPS_MAIL))
        actor_skip_mail(system, id);
    if (!(word & (ACTOR_SUPERVISED | ACTOR_STOP_SENT)) &&
        control_post(system, id, MSG_STOP, 0, UST_E_SHUTDOWN) == UST_OK)
        actor_mark(system, id, ACTOR_STOP_SENT);
}

static ust_status stop(ust_system *system, ust_actor actor, ust_status reason, bool skip_mail) {
    uint64_t word = 0;
    ust_status status = actor_check(system, actor, &word);
    if (status)
        return status;
    if (word_is_inbox(word))
        return refuse(UST_E_INVALID, "an inbox is closed, not stopped");
    struct envelope *envelope = envelope_create(system, actor.id, MSG_STOP, 0);
    if (!envelope)
        return UST_E_NO_MEMORY;
    envelope->header.flags |= MESSAGE_CONTROL;
    envelope->status = reason;
    if (skip_mail) { /* only now: with no stop request to follow, it would skip its mail for ever */
        actor_mark(system, actor.id, ACTOR_KILL_PENDING);
        actor_skip_mail(system, actor.id);
    }
    envelope_post(system, envelope);
    return UST_OK;
}

ust_status ust_stop(ust_system *system, ust_actor actor, ust_status reason) {
    return stop(system, actor, reason, false);
}

ust_status ust_kill(ust_system *system, ust_actor actor) {
    return stop(system, actor, UST_E_KILLED, true);
}
