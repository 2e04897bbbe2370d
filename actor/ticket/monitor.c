/* The lists in an actor's shared part. Envelopes are claimed under the slot's lock and posted after
 * it. */
#include "actor/ticket/monitor.h"

/* Under the target's lock. If this finds the ticket armed, its end finds the claim, and so waits
 * for that lock. */
static bool claim_if_armed(ust_system *system, uint64_t id) {
    atomic_store(&ticket_at(system, id)->is_claimed, true);
    return ticket_is(system, id, TICKET_ARMED);
}

/* Fires the ticket at once, with UST_E_DEAD, if the actor has died. */
static void attach(ust_system *system, uint64_t actor, struct list *list, uint64_t id) {
    struct ticket *ticket = ticket_at(system, id);
    pthread_mutex_lock(slot_lock(system, actor));
    bool alive = actor_mark(system, actor, ACTOR_WATCHED);
    if (alive && claim_if_armed(system, id)) {
        INVARIANT(!ticket->watch_list);
        ticket->watch_list = list;
        list_append(list, &ticket->watching);
        if (list == &shared_at(system, actor)->room_watches)
            atomic_store(&shared_at(system, actor)->room_wanted, true);
    }
    pthread_mutex_unlock(slot_lock(system, actor));
    if (!alive)
        ticket_fire(system, id, UST_E_DEAD);
}

static void fire(ust_system *system, uint64_t actor, struct list *list, ust_status status,
                 size_t most) {
    struct actor_shared *shared = shared_at(system, actor);
    struct message_queue envelopes = {0};
    pthread_mutex_lock(slot_lock(system, actor));
    while (most && !list_empty(list)) {
        struct ticket *ticket = OWNER(list_shift(list), struct ticket, watching);
        ticket->watch_list = NULL;
        struct envelope *envelope = ticket_try_fire(system, ticket_id(system, ticket));
        if (envelope) {
            bool unanswered = envelope->header.type == UST_MSG_REPLY;
            envelope->status = unanswered ? UST_E_DEAD : status;
            ticket->has_turn = list == &shared->room_watches;
            message_queue_append(&envelopes, &envelope->header);
            most--;
        }
    }
    if (list == &shared->room_watches && list_empty(list))
        atomic_store(&shared->room_wanted, false);
    pthread_mutex_unlock(slot_lock(system, actor));
    envelopes_post(system, &envelopes);
}

static bool has_room(const struct actor_shared *shared) {
    return mailbox_depth(shared) < atomic_load(&shared->capacity);
}

/* Locks the slot whose lists the ticket may be in, and returns its index. */
static uint32_t lock_target(ust_system *system, const struct ticket *ticket) {
    for (;;) {
        uint32_t target = atomic_load(&ticket->target);
        pthread_mutex_lock(slot_lock(system, target));
        if (atomic_load(&ticket->target) == target)
            return target;
        pthread_mutex_unlock(slot_lock(system, target));
    }
}

void watch_detach(ust_system *system, struct ticket *ticket) {
    uint32_t target = lock_target(system, ticket);
    struct actor_shared *shared = shared_at(system, target);
    if (ticket->watch_list)
        list_remove(ticket->watch_list, &ticket->watching);
    ticket->watch_list = NULL;
    bool had_turn = ticket->has_turn;
    ticket->has_turn = false;
    atomic_store_explicit(&ticket->is_claimed, false, memory_order_relaxed);
    pthread_mutex_unlock(slot_lock(system, target));
    if (had_turn && has_room(shared) && atomic_load(&shared->room_wanted))
        fire(system, target, &shared->room_watches, UST_OK, 1);
}

void request_retarget(ust_system *system, uint64_t request, uint64_t from, uint64_t to) {
    pthread_mutex_lock(slot_lock(system, from));
    if (claim_if_armed(system, request))
        atomic_store(&ticket_at(system, request)->target, id_index(to));
    pthread_mutex_unlock(slot_lock(system, from));
}

static void watch_owed_reply(ust_system *system, uint64_t actor, uint64_t ticket) {
    if (ticket_is(system, ticket, TICKET_ARMED))
        attach(system, actor, &shared_at(system, actor)->owed_replies, ticket);
}

void request_handled(ust_system *system, uint64_t actor, uint64_t request, ust_status status) {
    if (status)
        ticket_fire(system, request, status == UST_EXIT ? UST_E_DEAD : status);
    else
        watch_owed_reply(system, actor, request);
}

void watch_notify_end(ust_system *system, uint64_t actor, ust_status reason) {
    fire(system, actor, &shared_at(system, actor)->owed_replies, reason, SIZE_MAX);
}

void watch_notify_death(ust_system *system, uint64_t actor, ust_status reason) {
    struct actor_shared *shared = shared_at(system, actor);
    watch_notify_end(system, actor, reason);
    fire(system, actor, &shared->room_watches, UST_E_DEAD, SIZE_MAX);
    fire(system, actor, &shared->monitors, reason, SIZE_MAX);
}

static ust_status create(const struct ticket_owner *owner, ust_actor actor, uint32_t type,
                         uint64_t tag, ust_ticket *handle, uint64_t *id) {
    ust_system *system = owner->system;
    struct ticket *ticket = NULL;
    ust_status status = handle_check(system, &system->actors, actor.system, actor.id);
    if (!status)
        status = ticket_create(owner, type, tag, actor.id, 0, &ticket);
    if (status)
        return status;
    *id = ticket_id(system, ticket);
    if (handle)
        *handle = (ust_ticket){system->id, *id};
    return UST_OK;
}

/* A watch of one incarnation waits among the replies that the actor owes, which fail at its end. */
static ust_status watch_end(const struct ticket_owner *owner, ust_actor actor, bool of_incarnation,
                            uint64_t tag, ust_ticket *handle) {
    uint64_t id = 0;
    ust_status status = create(owner, actor, UST_MSG_DOWN, tag, handle, &id);
    if (status)
        return status;
    struct actor_shared *shared = shared_at(owner->system, actor.id);
    attach(owner->system, actor.id, of_incarnation ? &shared->owed_replies : &shared->monitors, id);
    return UST_OK;
}

ust_status watch_death(const struct ticket_owner *owner, ust_actor actor, uint64_t tag,
                       ust_ticket *handle) {
    return watch_end(owner, actor, false, tag, handle);
}

ust_status watch_incarnation(const struct ticket_owner *owner, ust_actor actor, uint64_t tag,
                             ust_ticket *handle) {
    return watch_end(owner, actor, true, tag, handle);
}

/* The watcher writes `room_wanted` and reads `depth`, and room_give does the reverse, all
 * sequentially consistent: one of them sees the other. */
ust_status watch_room(const struct ticket_owner *owner, ust_actor actor, uint64_t tag,
                      ust_ticket *handle) {
    ust_system *system = owner->system;
    uint64_t id = 0;
    ust_status status = create(owner, actor, UST_MSG_ROOM, tag, handle, &id);
    if (status)
        return status;
    struct actor_shared *shared = shared_at(system, actor.id);
    attach(system, actor.id, &shared->room_watches, id);
    uint64_t word = 0;
    if (actor_check(system, actor, &word) == UST_OK &&
        (!(word & ACTOR_BOUNDED) || has_room(shared)))
        ticket_fire(system, id, UST_OK);
    return UST_OK;
}

bool room_take(ust_system *system, uint64_t actor) {
    struct actor_shared *shared = shared_at(system, actor);
    uint32_t capacity = atomic_load(&shared->capacity);
    uint64_t depth = atomic_load(&shared->depth);
    while (word_is_of(depth, actor)) {
        if ((uint32_t)depth >= capacity)
            return false;
        if (atomic_compare_exchange_weak(&shared->depth, &depth, depth + 1))
            break;
    }
    return true; /* or it has died, and the message goes to dead letters */
}

/* One watcher for each place, in turn. One that leaves its place unused passes the turn on when its
 * ticket ends. One that is stuck, or stashes the notice, does neither, hence room_rescue. */
void room_give(ust_system *system, uint64_t actor) {
    struct actor_shared *shared = shared_at(system, actor);
    uint64_t depth = atomic_load(&shared->depth);
    do
        if (!word_is_of(depth, actor))
            return;
    while (!atomic_compare_exchange_weak(&shared->depth, &depth, depth - 1));
    INVARIANT((uint32_t)depth > 0);
    bool emptied = (uint32_t)depth == 1;
    if (!atomic_load(&shared->room_wanted))
        return;
    fire(system, actor, &shared->room_watches, UST_OK, 1);
    if (emptied && atomic_load(&shared->room_wanted) && !atomic_exchange(&shared->drained, true)) {
        uint32_t top = atomic_load(&system->drained);
        do
            shared->next_drained = top;
        while (!atomic_compare_exchange_weak(&system->drained, &top, id_index(actor)));
    }
}

void room_rescue(ust_system *system) {
    for (uint32_t index = atomic_exchange(&system->drained, 0), next = 0; index; index = next) {
        struct actor_shared *shared = shared_at(system, index);
        next = shared->next_drained;
        atomic_store(&shared->drained, false); /* before the test, or an emptying could be missed */
        if (!mailbox_depth(shared))
            fire(system, index, &shared->room_watches, UST_OK, SIZE_MAX);
    }
}

/* It waits where the monitors of the owner's incarnation do. */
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
