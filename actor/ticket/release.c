/* A ticket's end, which takes it out of whatever it waited in. */
#include "actor/ticket/monitor.h"

void ticket_end(ust_system *system, struct list *tickets, struct ticket *ticket, bool handled) {
    INVARIANT((uint32_t)ticket->state != TICKET_FREE);
    if (ticket->hook)
        ticket->hook->ends(ticket->hook, handled);
    uint64_t id = ticket_id(system, ticket);
    uint32_t next = id_generation(id) + 1;
    uint64_t ended = id_make(next, TICKET_FREE);
    if (ticket_has_fired(system, id)) /* then nobody else changes it */
        atomic_store_explicit(&ticket->state, ended, memory_order_release);
    else if ((uint32_t)atomic_exchange(&ticket->state, ended) == TICKET_ARMED)
        message_free(system,
                     &atomic_load_explicit(&ticket->envelope, memory_order_relaxed)->header);
    if (atomic_load(&ticket->is_claimed))
        watch_detach(system, ticket);
    if (ticket->fd >= 0)
        reactor_forget_fd(system, ticket);
    list_remove(tickets, &ticket->owned);
    struct thread_cache *cache = cache_enter(system);
    table_give(&system->tickets, &cache->tickets, id_index(id), next);
    cache_leave(system, cache);
}

void ticket_release(ust_system *system, struct list *tickets, struct ticket *ticket) {
    ticket_end(system, tickets, ticket, false);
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
        timer_repeat(system, ticket);
    } else if (live && ticket->fd >= 0) {
        ticket_arm(ticket, id);
        reactor_rearm_fd(system, ticket);
    } else {
        if (live)
            ticket_end(system, tickets, ticket, true);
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
    ticket_end(system, owner->tickets, found, is_being_handled(system, found));
    return UST_OK;
}
