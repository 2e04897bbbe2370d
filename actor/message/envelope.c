/* Allocating, posting and freeing messages. */
#include "actor/message/envelope.h"

static size_t total_size(unsigned flags, size_t size) {
    return size + (flags & MESSAGE_ENVELOPE ? sizeof(struct envelope) : sizeof(struct message));
}

static struct message *set_up(void *memory, uint32_t type, unsigned flags, size_t size,
                              unsigned origin) {
    struct message *message = memory;
    if (flags & MESSAGE_ENVELOPE) {
        struct envelope *envelope = memory;
        /* One by one: gcc would clear the struct with a string instruction, which is slow to start.
         */
        envelope->from = envelope->tag = envelope->ticket = envelope->request = 0;
        envelope->status = UST_OK;
        envelope->incarnation = 0;
        envelope->data = size ? envelope + 1 : NULL;
        envelope->size = size;
        envelope->release = NULL;
        envelope->unused = NULL;
        envelope->allocated = total_size(flags, size);
        link_set(&message->link, NULL);
        message->to = 0;
    } else {
        message->size = (uint16_t)size;
    }
    message->type = type;
    message->flags = (uint8_t)flags;
    message->origin = (uint8_t)origin;
    return message;
}

static NOINLINE ust_status create_generally(ust_system *system, uint32_t type, unsigned flags,
                                            size_t size, enum pool_limit limit,
                                            struct message **message) {
    if (total_size(flags, size) > POOL_LARGEST)
        flags |= MESSAGE_ENVELOPE;
    size_t total = total_size(flags, size);
    unsigned origin = total <= POOL_LARGEST ? pool_class(total) : ORIGIN_HEAP;
    ust_status status = UST_OK;
    void *memory = NULL;
    struct thread_cache *cache = cache_enter(system);
    if (origin != ORIGIN_HEAP) {
        while (!status && !(memory = pool_take(&cache->pool, origin)))
            status = pool_refill(&cache->pool, origin, limit);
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
    envelope->header.origin = ORIGIN_HEAP_UNREAD;
    atomic_fetch_add_explicit(unread_of(system, envelope->header.to), envelope->allocated,
                              memory_order_relaxed);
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

static void keep_spare(ust_system *system, struct thread_cache *cache, struct envelope *unused) {
    enum { MOST_SPARES = 64 };
    if (cache->spare_count == MOST_SPARES || unused->allocated != sizeof *unused) {
        heap_free(&system->heap, unused);
        return;
    }
    link_set(&unused->header.link, cache->spare_envelopes);
    cache->spare_envelopes = &unused->header;
    cache->spare_count++;
}

/* Returns how much was charged to the ceiling for it. */
static size_t release_envelope(ust_system *system, struct envelope *envelope) {
    const struct message *message = &envelope->header;
    size_t refund = message->origin == ORIGIN_HEAP ? envelope->allocated : 0;
    if (message->flags & MESSAGE_MOVED) {
        refund += envelope->size;
        if (envelope->release)
            envelope->release(envelope->data);
    }
    if (message->origin == ORIGIN_HEAP_UNREAD)
        atomic_fetch_sub_explicit(unread_of(system, message->to), envelope->allocated,
                                  memory_order_relaxed);
    if (message->origin >= ORIGIN_HEAP && message->origin < ORIGIN_EMBEDDED)
        heap_free(&system->heap, envelope);
    return refund;
}

void message_free(ust_system *system, struct message *message) {
    unsigned origin = message->origin;
    if (origin == ORIGIN_EMBEDDED) { /* releases it to envelope_is_discarded */
        atomic_store_explicit(&message->link.next, message, memory_order_release);
        return;
    }
    struct envelope *envelope = envelope_of(message);
    struct envelope *unused = envelope ? envelope->unused : NULL;
    size_t refund = envelope ? release_envelope(system, envelope) : 0;
    bool uncounted = origin == ORIGIN_HEAP_UNCOUNTED || origin == ORIGIN_HEAP_UNREAD;
    if (uncounted && !unused)
        return;
    struct thread_cache *cache = cache_enter(system);
    if (unused)
        keep_spare(system, cache, unused);
    if (refund)
        pool_refund(&cache->pool, refund);
    if (origin < ORIGIN_HEAP)
        pool_give(&cache->pool, message, origin);
    else if (origin >= ORIGIN_FOREIGN)
        pool_return(&cache->pool, message, origin - ORIGIN_FOREIGN);
    else if (origin > ORIGIN_BATCH)
        batch_free_lodger(&cache->pool, message);
    cache_leave(system, cache);
}

struct envelope *envelope_create(ust_system *system, uint64_t to, uint32_t type, size_t size) {
    struct envelope *envelope =
        heap_alloc(&system->heap, round_up(sizeof *envelope + size, CACHE_LINE));
    if (envelope) {
        set_up(envelope, type, MESSAGE_ENVELOPE, size, ORIGIN_HEAP_UNCOUNTED);
        envelope->header.to = to;
    }
    return envelope;
}

void envelope_embed(struct envelope *envelope, uint32_t type, void *data) {
    set_up(envelope, type, MESSAGE_ENVELOPE | MESSAGE_CONTROL, 0, ORIGIN_EMBEDDED);
    envelope->data = data;
}

void envelopes_post(ust_system *system, struct message_queue *envelopes) {
    for (struct message *message; (message = message_queue_shift(envelopes));) {
        struct envelope *envelope = OWNER(message, struct envelope, header);
        if (envelope->header.to) {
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
