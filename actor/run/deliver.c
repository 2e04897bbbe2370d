/* Sorting a message by the actor's state. */
#include "actor/run/deliver.h"

#include "actor/lifecycle/child.h"
#include "actor/lifecycle/deferral.h"
#include "actor/lifecycle/life.h"
#include "actor/ticket/monitor.h"

static bool is_for_this_incarnation(const struct scheduler_thread *thread,
                                    const struct envelope *envelope) {
    if (envelope->ticket)
        return ticket_has_fired(thread->system, envelope->ticket);
    return !envelope->incarnation || envelope->incarnation == actor_incarnation(thread->actor);
}

static void handle(struct scheduler_thread *thread, uint64_t word, struct message *message) {
    ust_system *system = thread->system;
    struct actor *actor = thread->actor;
    if (UNLIKELY(message->flags & MESSAGE_SET_ASIDE))
        message_take_up(system, message);
    bool keeps_place = word & ACTOR_COUNTS_CURRENT && message->flags & MESSAGE_COUNTED;
    if (UNLIKELY(keeps_place))
        message->flags &= (uint8_t)~MESSAGE_COUNTED;
    room_make(system, message);
    ust_message view = message_view(system, message);
    bool embedded = message->origin == ORIGIN_EMBEDDED; /* then the handler may reuse or free it */
    thread->message = message;
    count_up(&thread->handled);
    ust_duration before = trace_before(thread, view.type);
    ust_status status = actor->receive(system, actor->state, &view);
    trace_after(thread, before);
    thread->message = NULL;
    if (UNLIKELY(keeps_place))
        room_give(system, thread->self);
    if (thread->stashed) {
        thread->stashed = false;
    } else if (!embedded) {
        struct envelope *envelope = envelope_of(message);
        if (envelope && envelope->request)
            request_handled(system, thread->self, envelope->request, status);
        if (envelope && envelope->ticket)
            ticket_delivered(system, &actor->priv->tickets, envelope);
        else
            message_free(system, message);
    }
    if (status)
        actor_end(thread, status, END_IN_HANDLER);
}

static void deliver_stop(struct scheduler_thread *thread, uint64_t word,
                         struct envelope *envelope) {
    ust_status reason = envelope->status;
    if (word & ACTOR_KILL_PENDING)
        atomic_fetch_and(word_at(thread->system, thread->self), ~(uint64_t)ACTOR_KILL_PENDING);
    if (word & ACTOR_SYSTEM) {
        envelope->header.type = MSG_STOP;
        handle(thread, word, &envelope->header);
        return;
    }
    message_free(thread->system, &envelope->header);
    actor_end(thread, word & ACTOR_SKIPS_MAIL ? UST_E_KILLED : reason, END_ON_REQUEST);
}

static void deliver_to_running(struct scheduler_thread *thread, uint64_t word,
                               struct message *message) {
    ust_system *system = thread->system;
    struct actor_private *priv = thread->actor->priv;
    struct envelope *envelope = envelope_of(message);
    bool skips = (word & (ACTOR_SKIPS_MAIL | ACTOR_SYSTEM)) == ACTOR_SKIPS_MAIL;
    if (envelope && message_stops(word, message))
        deliver_stop(thread, word, envelope);
    else if (message->type == UST_MSG_LINK_DOWN && !(word & ACTOR_TRAPS)) /* a normal end */
        message_free(system, message);
    else if (skips && word & ACTOR_SUPERVISED) /* the next incarnation may want it */
        message_queue_append(&priv->stash, message);
    else if (skips || (envelope && !is_for_this_incarnation(thread, envelope)))
        dead_letter(system, message);
    else
        handle(thread, word, message);
}

static void deliver_to_living(struct scheduler_thread *thread, uint64_t word,
                              struct message *message) {
    struct actor *actor = thread->actor;
    if (UNLIKELY(word & ACTOR_DEFERS) && deferral_intercept(thread, word, message))
        return;
    if (message->type == MSG_COMMAND && !(word & ACTOR_SYSTEM))
        actor_run_command(thread, actor->priv->record);
    else if (actor_life(actor) == LIFE_RUNNING)
        deliver_to_running(thread, word, message);
    else
        message_set_aside(thread->system, &actor->priv->replay, message);
}

void deliver(struct scheduler_thread *thread, uint64_t word, struct message *message) {
    struct actor *actor = thread->actor;
    thread->message = NULL;
    actor_note_consumer(actor, true);
    bool current = word_is_of(word, message->to);
    if (current && message->type == MSG_START)
        actor_start(thread, message);
    else if (!current || actor_life(actor) == LIFE_VACANT)
        dead_letter(thread->system, message);
    else
        deliver_to_living(thread, word, message);
    if (UNLIKELY(actor->priv && actor->priv->deferral))
        deferral_review(thread);
    actor_note_consumer(actor, false);
}
