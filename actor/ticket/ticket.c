/* A ticket's life cycle. */
#include "actor/ticket/ticket.h"

#include "actor/lifecycle/life.h"
#include "actor/ticket/monitor.h"

ust_status caller_as_owner(ust_system *system, struct ticket_owner *owner) {
    struct scheduler_thread *thread = thread_in_actor(system);
    if (!thread)
        return refuse_plainly(UST_E_NOT_IN_ACTOR);
    struct actor_private *priv = actor_private(system, thread->actor);
    if (!priv)
        return UST_E_NO_MEMORY;
    *owner = (struct ticket_owner){.system = system, .id = thread->self, .tickets = &priv->tickets};
    return UST_OK;
}

static void arm(struct ticket *ticket, uint64_t id) {
    /* Releases the envelope to ticket_try_fire. */
    atomic_store_explicit(&ticket->state, id_make(id_generation(id), TICKET_ARMED),
                          memory_order_release);
}

ust_status ticket_create(const struct ticket_owner *owner, uint32_t type, uint64_t tag,
                         uint64_t from, size_t size, struct ticket **ticket) {
    ust_system *system = owner->system;
    struct envelope *envelope = envelope_create(system, owner->id, type, size);
    if (!envelope)
        return UST_E_NO_MEMORY;
    struct thread_cache *cache = cache_enter(system);
    uint32_t index = table_take(&system->tickets, &cache->tickets);
    cache_leave(system, cache);
    if (!index) {
        message_free(system, &envelope->header);
        return refuse(UST_E_LIMIT, "the system has max_tickets tickets");
    }
    struct ticket *made = *ticket = ticket_at(system, index);
    envelope->ticket = ticket_id(system, made);
    envelope->tag = tag;
    envelope->from = from;
    if (actor_word(actor_at(system, owner->id)) & ACTOR_SYSTEM) /* no dead letter of the user's */
        envelope->header.flags |= MESSAGE_CONTROL;
    made->target = id_index(from);
    made->fd = -1;
    made->period = 0;
    made->shard = NULL;
    made->hook = NULL;
    list_append(owner->tickets, &made->owned);
    atomic_store_explicit(&made->owner, owner->id, memory_order_relaxed);
    atomic_store_explicit(&made->envelope, envelope, memory_order_relaxed);
    arm(made, envelope->ticket);
    return UST_OK;
}

ust_status ticket_issue(const struct ticket_owner *owner, struct ticket *ticket, ust_status status,
                        ust_ticket *handle) {
    if (status)
        ticket_release(owner->system, owner->tickets, ticket);
    else if (handle)
        *handle = (ust_ticket){owner->system->id, ticket_id(owner->system, ticket)};
    return status;
}

/* It waits among the replies that the holder owes, which fail at just that moment. */
ust_status exit_hook_create(const struct ticket_owner *owner, struct list *exit_hooks,
                            void (*due)(void *envelope), void *data, uint64_t tag) {
    ust_system *system = owner->system;
    struct ticket_owner nobody = {.system = system, .tickets = exit_hooks};
    struct ticket *exit_hook = NULL;
    ust_status status = ticket_create(&nobody, UST_MSG_REPLY, tag, owner->id, 0, &exit_hook);
    if (status)
        return status;
    struct envelope *envelope = atomic_load_explicit(&exit_hook->envelope, memory_order_relaxed);
    envelope->data = data;
    envelope->release = due;
    watch_owed_reply(system, owner->id, envelope->ticket);
    return UST_OK;
}

struct envelope *ticket_try_fire(ust_system *system, uint64_t id) {
    struct ticket *ticket = ticket_at(system, id);
    uint64_t armed = id_make(id_generation(id), TICKET_ARMED);
    if (atomic_load(&ticket->state) != armed)
        return NULL;
    /* Read first: once fired, the owner may reuse the ticket. The swap shows it was still ours. */
    struct envelope *envelope = atomic_load_explicit(&ticket->envelope, memory_order_relaxed);
    return atomic_compare_exchange_strong(&ticket->state, &armed,
                                          id_make(id_generation(id), TICKET_FIRED))
               ? envelope
               : NULL;
}

void ticket_fire(ust_system *system, uint64_t id, ust_status status) {
    struct envelope *envelope = ticket_try_fire(system, id);
    if (envelope) {
        envelope->status = status;
        envelope_post(system, envelope);
    }
}

static void end(ust_system *system, struct list *tickets, struct ticket *ticket, bool handled) {
    if (ticket->hook)
        ticket->hook->ends(ticket->hook, handled);
    uint64_t id = ticket_id(system, ticket);
    uint32_t next = id_generation(id) + 1;
    if ((uint32_t)atomic_exchange(&ticket->state, id_make(next, TICKET_FREE)) == TICKET_ARMED)
        message_free(system,
                     &atomic_load_explicit(&ticket->envelope, memory_order_relaxed)->header);
    if (ticket->target)
        watch_detach(system, ticket);
    if (ticket->shard)
        timer_forget(ticket);
    if (ticket->fd >= 0)
        reactor_forget_fd(system, ticket);
    list_remove(tickets, &ticket->owned);
    struct thread_cache *cache = cache_enter(system);
    table_give(&system->tickets, &cache->tickets, id_index(id), next);
    cache_leave(system, cache);
}

void ticket_release(ust_system *system, struct list *tickets, struct ticket *ticket) {
    end(system, tickets, ticket, false);
}

void ticket_release_handled(ust_system *system, struct list *tickets, struct ticket *ticket) {
    end(system, tickets, ticket, true);
}

void ticket_release_all(ust_system *system, struct list *tickets) {
    LIST_EACH (ticket, tickets, struct ticket, owned)
        ticket_release(system, tickets, ticket);
}

void ticket_delivered(ust_system *system, struct list *tickets, struct envelope *envelope) {
    uint64_t id = envelope->ticket;
    struct ticket *ticket = ticket_at(system, id);
    bool live = ticket_has_fired(system, id); /* the handler may have cancelled it */
    if (live && ticket->period) {
        arm(ticket, id);
        timer_repeat(system, ticket);
    } else if (live && ticket->fd >= 0) {
        arm(ticket, id);
        reactor_rearm_fd(system, ticket);
    } else {
        if (live)
            ticket_release_handled(system, tickets, ticket);
        message_free(system, &envelope->header);
    }
}

static bool is_being_handled(ust_system *system, const struct ticket *ticket) {
    const struct scheduler_thread *thread = thread_in_actor(system);
    const struct envelope *envelope = atomic_load_explicit(&ticket->envelope, memory_order_relaxed);
    return thread && !thread->stashed && thread->message == &envelope->header;
}

ust_status ticket_cancel(const struct ticket_owner *owner, ust_ticket ticket) {
    ust_system *system = owner->system;
    ust_status status = handle_check(system, &system->tickets, ticket.system, ticket.id);
    if (status)
        return status;
    struct ticket *found = ticket_at(system, ticket.id);
    uint64_t actual = atomic_load(&found->owner);
    uint64_t state = atomic_load(&found->state);
    if (id_generation(state) != id_generation(ticket.id) || (uint32_t)state == TICKET_FREE)
        return UST_E_STALE;
    if (actual != owner->id)
        return refuse(UST_E_INVALID, "the ticket is another actor's");
    end(system, owner->tickets, found, is_being_handled(system, found));
    return UST_OK;
}

ust_status ust_cancel(ust_system *system, ust_ticket ticket) {
    struct ticket_owner owner;
    ust_status status = caller_as_owner(system, &owner);
    return status ? status : ticket_cancel(&owner, ticket);
}
