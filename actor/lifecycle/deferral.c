/* Awaiting and draining. */
#include "actor/lifecycle/deferral.h"

#include <string.h>

#include "actor/core/registry.h"
#include "actor/lifecycle/child.h"
#include "actor/lifecycle/life.h"
#include "base/clock.h"

static struct deferral *own_deferral(const struct scheduler_thread *thread) {
    return thread->actor->priv->deferral;
}

/* The ticket that the message belongs to, or 0 if there is none or it has ended. */
static uint64_t live_ticket(const ust_system *system, struct message *message) {
    const struct envelope *envelope = envelope_of(message);
    return envelope && envelope->ticket && ticket_has_fired(system, envelope->ticket)
               ? envelope->ticket
               : 0;
}

void message_set_aside(ust_system *system, struct message_queue *queue, struct message *message) {
    uint64_t id = live_ticket(system, message);
    if (id) {
        struct ticket *ticket = ticket_at(system, id);
        message->flags |= MESSAGE_SET_ASIDE;
        ticket->is_set_aside = true;
        atomic_store_explicit(&ticket->envelope, envelope_of(message), memory_order_relaxed);
    }
    message_queue_append(queue, message);
}

void message_take_up(ust_system *system, struct message *message) {
    uint64_t id = live_ticket(system, message);
    message->flags &= (uint8_t)~MESSAGE_SET_ASIDE;
    if (id)
        ticket_at(system, id)->is_set_aside = false;
}

/* ---- Awaiting ---- */

static void stop_awaiting(struct scheduler_thread *thread) {
    own_deferral(thread)->awaited_count = 0;
    if (actor_life(thread->actor) == LIFE_AWAITING)
        actor_set_life(thread->actor, LIFE_RUNNING);
}

static bool is_awaited(const struct deferral *deferral, uint64_t ticket) {
    for (uint32_t i = 0; i < deferral->awaited_count; i++)
        if (deferral->awaited[i] == ticket)
            return true;
    return false;
}

/* Finding a message in its queue would take a search. So a copy of it comes through the mailbox
 * again, and the original is left there to be freed in its turn. */
static ust_status post_again(struct scheduler_thread *thread, struct ticket *ticket) {
    struct envelope *old = atomic_load_explicit(&ticket->envelope, memory_order_relaxed);
    size_t inline_size = old->data == old + 1 ? old->size : 0;
    struct envelope *copy =
        envelope_create(thread->system, thread->self, old->header.type, inline_size);
    if (!copy)
        return UST_E_NO_MEMORY;
    copy->from = old->from;
    copy->tag = old->tag;
    copy->ticket = old->ticket;
    copy->status = old->status;
    if (inline_size)
        memcpy(copy->data, old->data, inline_size);
    else if (old->header.flags & MESSAGE_MOVED)
        payload_hand_over(old, copy);
    old->header.type = MSG_SPENT;
    old->header.flags |= MESSAGE_CONTROL;
    old->ticket = 0;
    ticket->is_set_aside = false;
    atomic_store_explicit(&ticket->envelope, copy, memory_order_relaxed);
    envelope_post(thread->system, copy);
    return UST_OK;
}

ust_status deferral_await(struct scheduler_thread *thread, uint64_t ticket) {
    ust_system *system = thread->system;
    struct actor_private *priv = thread->actor->priv;
    if (!priv->deferral && !(priv->deferral = heap_zalloc(&system->heap, sizeof *priv->deferral)))
        return UST_E_NO_MEMORY;
    struct deferral *deferral = priv->deferral;
    /* No review follows the message in hand unless the flag was set, so another is sent. */
    if (!(current_word(thread) & ACTOR_DEFERS) &&
        control_post(system, thread->self, MSG_SPENT, 0, UST_OK))
        return UST_E_NO_MEMORY;
    actor_mark(system, thread->self, ACTOR_DEFERS);
    if (actor_life(thread->actor) == LIFE_SUSPENDED || is_awaited(deferral, ticket))
        return UST_OK; /* the first is a stop hook, which no message follows */
    if (deferral->awaited_count == UST_MAX_AWAITED)
        return refuse(UST_E_LIMIT, "an actor awaits at most UST_MAX_AWAITED tickets");
    if (ticket_at(system, ticket)->is_set_aside && post_again(thread, ticket_at(system, ticket)))
        return UST_E_NO_MEMORY;
    if (!deferral->awaited_count)
        actor_set_life(thread->actor, LIFE_AWAITING);
    deferral->awaited[deferral->awaited_count++] = ticket;
    thread_alert(thread);
    return UST_OK;
}

void deferral_check_awaited(struct scheduler_thread *thread) {
    const struct deferral *deferral = own_deferral(thread);
    for (uint32_t i = 0; i < deferral->awaited_count; i++)
        if (ticket_is_live(thread->system, deferral->awaited[i]))
            return;
    stop_awaiting(thread);
}

/* ---- Draining ---- */

/* Any other ticket that it passes goes to the front, where it is not met again while a request is
 * left. So a whole drain looks at each ticket once. */
static bool has_request(struct list *tickets) {
    const struct node *first_moved = NULL;
    while (tickets->last && tickets->last != first_moved) {
        struct node *node = tickets->last;
        if (OWNER(node, struct ticket, owned)->is_request)
            return true;
        first_moved = first_moved ? first_moved : node;
        list_remove(tickets, node);
        list_prepend(tickets, node);
    }
    return false;
}

static bool was_stashed(const struct message *message) {
    return message && message->flags & MESSAGE_SET_ASIDE;
}

static bool has_work_left(struct scheduler_thread *thread) {
    struct actor_private *priv = thread->actor->priv;
    while (priv->stash.first && priv->stash.first->type == MSG_SPENT)
        message_free(thread->system, message_queue_shift(&priv->stash));
    return actor_life(thread->actor) == LIFE_AWAITING || priv->stash.first ||
           was_stashed(priv->replay.first) || has_request(&priv->tickets);
}

/* Without a ticket for its timer, it stops as one that does not drain. */
static bool begin_drain(struct scheduler_thread *thread) {
    ust_system *system = thread->system;
    struct deferral *deferral = own_deferral(thread);
    if (deferral->drain_timeout != UST_FOREVER) {
        struct ticket_owner owner = {system, thread->self, &thread->actor->priv->tickets, true};
        struct ticket *timer = NULL;
        if (ticket_create(&owner, UST_MSG_TIMER, 0, 0, 0, &timer))
            return false;
        if (ticket_issue(&owner, timer,
                         timer_set(system, timer, system_deadline(system, deferral->drain_timeout)),
                         &deferral->drain_timer))
            return false;
    }
    actor_mark(system, thread->self, ACTOR_DRAINING);
    return true;
}

/* What has been unstashed is older than the stop. It stays ahead of it, unless time is up. */
static void end_drain(struct scheduler_thread *thread, bool overdue) {
    struct actor_private *priv = thread->actor->priv;
    struct deferral *deferral = priv->deferral;
    struct message_queue unstashed = {0};
    while (was_stashed(priv->replay.first))
        message_queue_append(&unstashed, message_queue_shift(&priv->replay));
    message_queue_prepend_all(&priv->replay, &deferral->held);
    message_queue_prepend_all(overdue ? &priv->stash : &priv->replay, &unstashed);
    if (deferral->drain_timer.id)
        ticket_release(thread->system, &priv->tickets,
                       ticket_at(thread->system, deferral->drain_timer.id));
    deferral->drain_timer = (ust_ticket){0};
    deferral->drained = true;
    atomic_fetch_and(word_at(thread->system, thread->self), ~(uint64_t)ACTOR_DRAINING);
}

/* New mail that no incarnation will handle is given up at once, so that its asker need not wait. */
static void hold_new_mail(struct scheduler_thread *thread, struct message *message) {
    struct actor_private *priv = thread->actor->priv;
    bool dies =
        !priv->record || (priv->deferral->has_command && priv->record->command == COMMAND_RETIRE);
    if (dies)
        dead_letter(thread->system, message);
    else
        message_queue_append(&priv->deferral->held, message);
}

/* ---- Both ---- */

static bool intercept_stop(struct scheduler_thread *thread, uint64_t word,
                           struct message *message) {
    struct deferral *deferral = own_deferral(thread);
    bool waits = word & ACTOR_DRAINING ||
                 (deferral->drain_timeout && !deferral->drained && !(word & ACTOR_SKIPS_MAIL) &&
                  has_work_left(thread) && begin_drain(thread));
    if (waits)
        message_queue_append(&deferral->held, message);
    if (message->type == MSG_COMMAND)
        deferral->has_command = waits;
    return waits;
}

bool deferral_intercept(struct scheduler_thread *thread, uint64_t word, struct message *message) {
    ust_system *system = thread->system;
    struct deferral *deferral = own_deferral(thread);
    enum life life = actor_life(thread->actor);
    uint64_t ticket = live_ticket(system, message);
    /* The review that follows sees ACTOR_SKIPS_MAIL. */
    if (message->type == MSG_SKIP_MAIL || message->type == MSG_SPENT) {
        message_free(system, message);
        return true;
    }
    if (life != LIFE_RUNNING && life != LIFE_AWAITING)
        return false;
    if (ticket && ticket == deferral->drain_timer.id) {
        stop_awaiting(thread);
        end_drain(thread, true);
        message_free(system, message);
        registry_log(system, LOG_NOW, UST_LOG_WARNING, thread->self,
                     "did not finish its work within its drain timeout", UST_OK);
        return true;
    }
    if (life == LIFE_AWAITING) {
        if (is_awaited(deferral, ticket)) {
            stop_awaiting(thread);
            return false;
        }
        deferral->has_command |= message->type == MSG_COMMAND;
        message_set_aside(system, &thread->actor->priv->replay, message);
        return true;
    }
    if (message->type == MSG_COMMAND || message_stops(word, message))
        return intercept_stop(thread, word, message);
    if (!(word & ACTOR_DRAINING) || message->type >= UST_MSG_RESERVED || was_stashed(message))
        return false;
    hold_new_mail(thread, message);
    return true;
}

void deferral_review(struct scheduler_thread *thread) {
    uint64_t word = current_word(thread);
    if (word & ACTOR_SKIPS_MAIL)
        stop_awaiting(thread);
    else
        deferral_check_awaited(thread);
    if (word & ACTOR_DRAINING && (word & ACTOR_SKIPS_MAIL || !has_work_left(thread)))
        end_drain(thread, false);
}

/* Only a running actor replays, so a command that has been put off comes through the mailbox. */
static void post_command_again(struct scheduler_thread *thread) {
    struct actor_private *priv = thread->actor->priv;
    struct message *command = &priv->record->command_message.header;
    struct message_queue ahead = {0};
    for (struct message *message; (message = message_queue_shift(&priv->replay)) != command;)
        message_queue_append(&ahead, message);
    message_queue_prepend_all(&priv->replay, &ahead);
    priv->deferral->has_command = false;
    message_post(thread->system, thread->self, command);
}

void deferral_abandon(struct scheduler_thread *thread) {
    struct deferral *deferral = own_deferral(thread);
    stop_awaiting(thread);
    if (current_word(thread) & ACTOR_DRAINING)
        end_drain(thread, false);
    deferral->drained = false;
    if (deferral->has_command)
        post_command_again(thread);
}
