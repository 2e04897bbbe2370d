/* Making, arming and firing a ticket. release.c ends it. */
#include "actor/ticket/ticket.h"

ust_status ticket_create(const struct ticket_owner *owner, uint32_t type, uint64_t tag,
                         uint64_t from, size_t size, struct ticket **ticket) {
    ust_system *system = owner->system;
    struct thread_cache *cache = cache_enter(system);
    struct envelope *envelope = size ? NULL : spare_envelope_take(cache, owner->id, type);
    if (!envelope)
        envelope = envelope_create(system, owner->id, type, size);
    uint32_t index = envelope ? table_take(&system->tickets, &cache->tickets) : 0;
    cache_leave(system, cache);
    if (!envelope)
        return UST_E_NO_MEMORY;
    if (!index) {
        message_free(system, &envelope->header);
        return refuse(UST_E_LIMIT, "the system has max_tickets tickets");
    }
    struct ticket *made = *ticket = ticket_at(system, index);
    envelope->ticket = ticket_id(system, made);
    envelope->tag = tag;
    envelope->from = from;
    if (owner->is_quiet || actor_word(system, owner->id) & ACTOR_SYSTEM)
        envelope->header.flags |= MESSAGE_CONTROL;
    atomic_store_explicit(&made->target, id_index(from), memory_order_relaxed);
    made->is_request = type == UST_MSG_REPLY;
    made->is_set_aside = false;
    made->fd = -1;
    made->period = 0;
    made->hook = NULL;
    list_append(owner->tickets, &made->owned);
    atomic_store_explicit(&made->owner, owner->id, memory_order_relaxed);
    atomic_store_explicit(&made->tag, tag, memory_order_relaxed);
    atomic_store_explicit(&made->from, from, memory_order_relaxed);
    atomic_store_explicit(&made->deadline, UST_FOREVER, memory_order_relaxed);
    atomic_store_explicit(&made->envelope, envelope, memory_order_relaxed);
    ticket_arm(made, envelope->ticket);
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

/* The ticket's own envelope goes back with the answer, untouched, to where it was made. */
bool ticket_try_answer(ust_system *system, uint64_t id, struct envelope *answer) {
    const struct ticket *ticket = ticket_at(system, id);
    if (!ticket_is(system, id, TICKET_ARMED))
        return false;
    answer->header.to = atomic_load_explicit(&ticket->owner, memory_order_relaxed);
    answer->tag = atomic_load_explicit(&ticket->tag, memory_order_relaxed);
    answer->from = atomic_load_explicit(&ticket->from, memory_order_relaxed);
    answer->ticket = id;
    return (answer->unused = ticket_try_fire(system, id)) != NULL;
}

void ticket_fire(ust_system *system, uint64_t id, ust_status status) {
    struct envelope *envelope = ticket_try_fire(system, id);
    if (envelope) {
        envelope->status = status;
        envelope_post(system, envelope);
    }
}
