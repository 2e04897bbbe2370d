/* A message's life, from allocation to the dead-letter hook. */
#include "actor/letter.h"

#include "actor/scheduler.h"
#include "actor/ticket.h"
#include "actor/ward.h"
#include "actor/watch.h"
#include "base/thread.h"

static size_t total_size(unsigned flags, size_t size) {
    return size + (flags & MESSAGE_LETTER ? sizeof(struct letter) : sizeof(struct message));
}

static struct message *set_up(void *memory, uint32_t type, unsigned flags, size_t size,
                              unsigned origin) {
    struct message *message = memory;
    if (flags & MESSAGE_LETTER) {
        struct letter *letter = memory;
        *letter = (struct letter){.data = size ? letter + 1 : NULL, .size = size};
    }
    message->type = type;
    message->size = (uint32_t)size;
    message->flags = (uint16_t)flags;
    message->origin = (uint16_t)origin;
    return message;
}

static NOINLINE ust_status create_generally(ust_system *system, uint32_t type, unsigned flags,
                                            size_t size, enum pool_limit limit,
                                            struct message **message) {
    size_t total = total_size(flags, size);
    unsigned origin = total <= POOL_LARGEST ? pool_class(total) : ORIGIN_HEAP;
    ust_status status = UST_OK;
    void *memory = NULL;
    struct local *local = local_enter(system);
    if (origin != ORIGIN_HEAP) {
        while (!status && !(memory = pool_take(&local->pool, origin))) {
            status = pool_refill(&local->pool, origin, limit);
            struct runner *runner = runner_of(system);
            if (runner && runner->home == HOME_POOL) /* a handler that floods takes no turns */
                solo_try(&system->solo, &runner->soloist);
        }
    } else if (!pool_charge(&local->pool, total, limit)) {
        status = UST_E_OVERLOADED;
    } else if (!(memory = heap_alloc(&system->heap, total))) {
        pool_refund(&local->pool, total);
        status = UST_E_NO_MEMORY;
    }
    local_leave(system, local);
    if (!status)
        *message = set_up(memory, type, flags, size, origin);
    return status;
}

ust_status message_create(ust_system *system, uint32_t type, unsigned flags, size_t size,
                          enum pool_limit limit, struct message **message) {
    struct runner *runner = runner_of(system);
    size_t total = total_size(flags, size);
    void *memory =
        runner && total <= POOL_LARGEST ? pool_take(&runner->local.pool, pool_class(total)) : NULL;
    if (UNLIKELY(!memory))
        return create_generally(system, type, flags, size, limit, message);
    *message = set_up(memory, type, flags, size, pool_class(total));
    return UST_OK;
}

void message_free(ust_system *system, struct message *message) {
    unsigned origin = message->origin;
    if (origin == ORIGIN_EMBEDDED) { /* releases it to letter_is_discarded */
        atomic_store_explicit(&message->link.next, message, memory_order_release);
        return;
    }
    size_t refund = origin == ORIGIN_HEAP ? total_size(message->flags, message->size) : 0;
    struct letter *letter = letter_of(message);
    if (letter && message->flags & MESSAGE_MOVED) {
        refund += letter->size;
        if (letter->release)
            letter->release(letter->data);
    }
    if (origin >= ORIGIN_HEAP)
        heap_free(&system->heap, message);
    if (origin == ORIGIN_HEAP_UNCOUNTED)
        return;
    struct local *local = local_enter(system);
    if (refund)
        pool_refund(&local->pool, refund);
    if (origin < ORIGIN_HEAP)
        pool_give(&local->pool, message, origin);
    local_leave(system, local);
}

struct letter *notice_create(ust_system *system, uint64_t to, uint32_t type, size_t size) {
    struct letter *letter = heap_alloc(&system->heap, sizeof *letter + size);
    if (letter) {
        set_up(letter, type, MESSAGE_LETTER, size, ORIGIN_HEAP_UNCOUNTED);
        letter->to = to;
    }
    return letter;
}

void letter_embed(struct letter *letter, uint32_t type, void *data) {
    set_up(letter, type, MESSAGE_LETTER | MESSAGE_CONTROL, 0, ORIGIN_EMBEDDED);
    letter->data = data;
}

void message_post(ust_system *system, uint64_t to, struct message *message) {
    struct actor *actor = actor_at(system, to);
    message->generation = id_generation(to);
    struct runner *runner = runner_of(system);
    size_t who = runner ? 0 : thread_spread();
    if (!runner)
        solo_arrive(&system->solo, who);
    if (mailbox_push(&actor->mailbox, message, licence_for(runner, actor_word(actor))))
        schedule(system, runner, actor, actor_word(actor));
    if (!runner) /* not sooner: an inbox that this wakes must show in the next soloist's word */
        solo_depart(&system->solo, who);
}

void letters_post(ust_system *system, struct message_queue *letters) {
    for (struct message *message; (message = message_queue_shift(letters));) {
        struct letter *letter = OWNER(message, struct letter, header);
        if (letter->to) {
            letter_post(system, letter);
        } else { /* a lien's: see ticket.h */
            letter->release(letter);
            message_free(system, message);
        }
    }
}

ust_status control_post(ust_system *system, uint64_t to, uint32_t type, uint64_t tag,
                        ust_status status) {
    struct message *message = NULL;
    ust_status created =
        message_create(system, type, MESSAGE_LETTER | MESSAGE_CONTROL, 0, POOL_UNLIMITED, &message);
    if (created)
        return created;
    struct letter *letter = OWNER(message, struct letter, header);
    letter->tag = tag;
    letter->status = status;
    message_post(system, to, message);
    return UST_OK;
}

ust_message message_view(const ust_system *system, struct message *message) {
    struct letter *letter = letter_of(message);
    if (!letter)
        return (ust_message)UST_INIT(ust_message, .type = message->type, .data = message + 1,
                                     .size = message->size);
    return (ust_message)UST_INIT(ust_message, .type = message->type, .status = letter->status,
                                 .data = letter->data, .size = letter->size,
                                 .tag = letter->request ? 0 : letter->tag,
                                 .deadline = letter->request ? (ust_duration)letter->tag : 0,
                                 .from = actor_handle(system, letter->from),
                                 .request = {letter->request ? system->id : 0, letter->request});
}

static void call_hook(ust_system *system, uint32_t index, struct message *message) {
    ust_message view = message_view(system, message);
    struct runner *runner = runner_of(system);
    uint64_t self = runner ? runner->self : 0;
    if (runner) /* the hook is no part of the actor whose turn this is */
        runner->self = 0;
    system->options.dead_letter(system->options.context,
                                actor_handle(system, id_make(message->generation, index)), &view);
    if (runner)
        runner->self = self;
}

void dead_letter(ust_system *system, uint32_t index, struct message *message) {
    room_make(system, index, message);
    if (message->type == MSG_ADOPT) {
        ward_orphan(system, letter_of(message)->data);
        return;
    }
    if (system->options.dead_letter && !(message->flags & (MESSAGE_CONTROL | MESSAGE_SPENT)))
        call_hook(system, index, message);
    struct letter *letter = letter_of(message);
    if (letter && letter->request)
        ticket_fire(system, letter->request, UST_E_DEAD);
    message_free(system, message);
}

void mailbox_discard(ust_system *system, struct actor *actor) {
    for (struct message *message; (message = mailbox_take(&actor->mailbox, NULL));)
        dead_letter(system, actor_index(system, actor), message);
}
