/* Allocating, posting and freeing messages. */
#include "actor/message/envelope.h"

#include "actor/scheduler/scheduler.h"
#include "base/thread.h"

static size_t total_size(unsigned flags, size_t size) {
    return size + (flags & MESSAGE_ENVELOPE ? sizeof(struct envelope) : sizeof(struct message));
}

static struct message *set_up(void *memory, uint32_t type, unsigned flags, size_t size,
                              unsigned origin) {
    struct message *message = memory;
    if (flags & MESSAGE_ENVELOPE) {
        struct envelope *envelope = memory;
        *envelope = (struct envelope){.data = size ? envelope + 1 : NULL, .size = size};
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
    struct thread_cache *cache = cache_enter(system);
    if (origin != ORIGIN_HEAP) {
        while (!status && !(memory = pool_take(&cache->pool, origin))) {
            status = pool_refill(&cache->pool, origin, limit);
            struct scheduler_thread *thread = thread_of(system);
            if (thread &&
                thread->affinity == AFFINITY_POOL) /* a handler that floods takes no turns */
                single_thread_try(&system->single_thread, &thread->owner);
        }
    } else if (!pool_charge(&cache->pool, total, limit)) {
        status = UST_E_OVERLOADED;
    } else if (!(memory = heap_alloc(&system->heap, total))) {
        pool_refund(&cache->pool, total);
        status = UST_E_NO_MEMORY;
    }
    cache_leave(system, cache);
    if (!status)
        *message = set_up(memory, type, flags, size, origin);
    return status;
}

ust_status message_create(ust_system *system, uint32_t type, unsigned flags, size_t size,
                          enum pool_limit limit, struct message **message) {
    struct scheduler_thread *thread = thread_of(system);
    size_t total = total_size(flags, size);
    void *memory =
        thread && total <= POOL_LARGEST ? pool_take(&thread->cache.pool, pool_class(total)) : NULL;
    if (UNLIKELY(!memory))
        return create_generally(system, type, flags, size, limit, message);
    *message = set_up(memory, type, flags, size, pool_class(total));
    return UST_OK;
}

static _Atomic size_t *unread_of(ust_system *system, uint64_t to) {
    return &system->unread[id_index(to) % UNREAD_COUNTS];
}

void envelope_post_counted(ust_system *system, struct envelope *envelope) {
    struct message *message = &envelope->header;
    message->origin = ORIGIN_HEAP_UNREAD;
    atomic_fetch_add_explicit(unread_of(system, envelope->to),
                              total_size(message->flags, message->size), memory_order_relaxed);
    envelope_post(system, envelope);
}

bool receiver_is_overloaded(ust_system *system, uint64_t to) {
    size_t ceiling = system->options.max_queued_bytes;
    if (atomic_load_explicit(unread_of(system, to), memory_order_relaxed) <=
        ceiling / UNREAD_COUNTS)
        return false;
    size_t total = 0;
    for (size_t i = 0; i < UNREAD_COUNTS; i++)
        total += atomic_load_explicit(&system->unread[i], memory_order_relaxed);
    return total > ceiling;
}

void message_free(ust_system *system, struct message *message) {
    unsigned origin = message->origin;
    if (origin == ORIGIN_EMBEDDED) { /* releases it to envelope_is_discarded */
        atomic_store_explicit(&message->link.next, message, memory_order_release);
        return;
    }
    size_t refund = origin == ORIGIN_HEAP ? total_size(message->flags, message->size) : 0;
    struct envelope *envelope = envelope_of(message);
    if (envelope && message->flags & MESSAGE_MOVED) {
        refund += envelope->size;
        if (envelope->release)
            envelope->release(envelope->data);
    }
    if (envelope && origin == ORIGIN_HEAP_UNREAD)
        atomic_fetch_sub_explicit(unread_of(system, envelope->to),
                                  total_size(message->flags, message->size), memory_order_relaxed);
    if (origin >= ORIGIN_HEAP)
        heap_free(&system->heap, message);
    if (origin >= ORIGIN_HEAP_UNCOUNTED)
        return;
    struct thread_cache *cache = cache_enter(system);
    if (refund)
        pool_refund(&cache->pool, refund);
    if (origin < ORIGIN_HEAP)
        pool_give(&cache->pool, message, origin);
    cache_leave(system, cache);
}

struct envelope *envelope_create(ust_system *system, uint64_t to, uint32_t type, size_t size) {
    struct envelope *envelope = heap_alloc(&system->heap, sizeof *envelope + size);
    if (envelope) {
        set_up(envelope, type, MESSAGE_ENVELOPE, size, ORIGIN_HEAP_UNCOUNTED);
        envelope->to = to;
    }
    return envelope;
}

void envelope_embed(struct envelope *envelope, uint32_t type, void *data) {
    set_up(envelope, type, MESSAGE_ENVELOPE | MESSAGE_CONTROL, 0, ORIGIN_EMBEDDED);
    envelope->data = data;
}

void message_post(ust_system *system, uint64_t to, struct message *message) {
    struct actor *actor = actor_at(system, to);
    message->generation = id_generation(to);
    struct scheduler_thread *thread = thread_of(system);
    size_t who = thread ? 0 : thread_spread();
    if (!thread)
        single_thread_arrive(&system->single_thread, who);
    if (mailbox_push(&actor->mailbox, message, token_for(thread, actor_word(system, to))))
        schedule(system, thread, actor, actor_word(system, to));
    if (!thread) /* not sooner: an inbox that this wakes must show in the next owner's word */
        single_thread_depart(&system->single_thread, who);
}

void envelopes_post(ust_system *system, struct message_queue *envelopes) {
    for (struct message *message; (message = message_queue_shift(envelopes));) {
        struct envelope *envelope = OWNER(message, struct envelope, header);
        if (envelope->to) {
            envelope_post(system, envelope);
        } else { /* An exit hook's: see ticket.h */
            envelope->release(envelope);
            message_free(system, message);
        }
    }
}

ust_status control_post(ust_system *system, uint64_t to, uint32_t type, uint64_t tag,
                        ust_status status) {
    struct message *message = NULL;
    ust_status created = message_create(system, type, MESSAGE_ENVELOPE | MESSAGE_CONTROL, 0,
                                        POOL_UNLIMITED, &message);
    if (created)
        return created;
    struct envelope *envelope = OWNER(message, struct envelope, header);
    envelope->tag = tag;
    envelope->status = status;
    message_post(system, to, message);
    return UST_OK;
}

ust_message message_view(const ust_system *system, struct message *message) {
    struct envelope *envelope = envelope_of(message);
    if (!envelope)
        return (ust_message)UST_INIT(ust_message, .type = message->type, .data = message + 1,
                                     .size = message->size);
    return (ust_message)UST_INIT(
        ust_message, .type = message->type, .status = envelope->status, .data = envelope->data,
        .size = envelope->size, .tag = envelope->request ? 0 : envelope->tag,
        .deadline = envelope->request ? (ust_duration)envelope->tag : 0,
        .from = actor_handle(system, envelope->from),
        .request = {envelope->request ? system->id : 0, envelope->request});
}
