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

static void handle(struct scheduler_thread *thread, struct message *message) {
    ust_system *system = thread->system;
    struct actor *actor = thread->actor;
    room_make(system, message);
    ust_message view = message_view(system, message);
    bool embedded = message->origin == ORIGIN_EMBEDDED; /* then the handler may reuse or free it */
    thread->message = message;
    count_up(&thread->handled);
    ust_duration before = trace_before(thread, view.type);
    ust_status status = actor->receive(system, actor->state, &view);
    trace_after(thread, before);
    thread->message = NULL;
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

static void take_up_and_handle(struct scheduler_thread *thread, uint64_t word,
                               struct message *message) {
    uint64_t self = thread->self;
    bool keeps_place = word & ACTOR_COUNTS_CURRENT && message->flags & MESSAGE_COUNTED;
    if (keeps_place)
        message->flags &= (uint8_t)~MESSAGE_COUNTED;
    if (message->flags & MESSAGE_SET_ASIDE)
        message_take_up(thread->system, message);
    handle(thread, message);
    if (keeps_place)
        room_give(thread->system, self);
}

static void deliver_stop(struct scheduler_thread *thread, uint64_t word,
                         struct envelope *envelope) {
    ust_status reason = envelope->status;
    if (word & ACTOR_KILL_PENDING)
        atomic_fetch_and(word_at(thread->system, thread->self), ~(uint64_t)ACTOR_KILL_PENDING);
    if (word & ACTOR_SYSTEM) {
        envelope->header.type = MSG_STOP;
        handle(thread, &envelope->header);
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
        take_up_and_handle(thread, word, message);
}

static void deliver_to_living(struct scheduler_thread *thread, uint64_t word,
                              struct message *message) {
    struct actor *actor = thread->actor;
    if (message->type == MSG_COMMAND && !(word & ACTOR_SYSTEM))
        actor_run_command(thread, actor->priv->record);
    else if (actor_life(actor) == LIFE_RUNNING)
        deliver_to_running(thread, word, message);
    else
        message_set_aside(thread->system, &actor->priv->replay, message);
}

static NOINLINE void deliver_to_deferring(struct scheduler_thread *thread, uint64_t word,
                                          struct message *message) {
    if (!deferral_intercept(thread, word, message))
        deliver_to_living(thread, word, message);
    if (thread->actor->priv) /* or it has died */
        deferral_review(thread);
}

/* What a running actor has only to handle, such as a request, a reply or a notice. */
static bool is_ordinary(const struct scheduler_thread *thread, uint64_t word,
                        struct message *message) {
    const struct envelope *envelope = envelope_of(message);
    bool is_for_handler = message->type < MSG_START
                              ? message->type != UST_MSG_LINK_DOWN
                              : word & ACTOR_SYSTEM && message->type != MSG_STOP;
    return is_for_handler && !(word & (ACTOR_SKIPS_MAIL | ACTOR_DEFERS | ACTOR_COUNTS_CURRENT)) &&
           !(message->flags & MESSAGE_SET_ASIDE) && actor_life(thread->actor) == LIFE_RUNNING &&
           (!envelope || is_for_this_incarnation(thread, envelope));
}

void deliver(struct scheduler_thread *thread, uint64_t word, struct message *message) {
    struct actor *actor = thread->actor;
    thread->message = NULL;
    actor_note_consumer(actor, true);
    bool current = word_is_of(word, message->to);
    if (current && message->type == MSG_START)
        actor_start(thread, message);
    else if (current && is_ordinary(thread, word, message))
        handle(thread, message);
    else if (!current || actor_life(actor) == LIFE_VACANT)
        dead_letter(thread->system, message);
    else if (UNLIKELY(word & ACTOR_DEFERS))
        deliver_to_deferring(thread, word, message);
    else
        deliver_to_living(thread, word, message);
    actor_note_consumer(actor, false);
}
