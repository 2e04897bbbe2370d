/* ust_send and its kin. */
#include "actor/api/send.h"

#include <string.h>

#include "actor/scheduler/collect.h"
#include "actor/scheduler/scheduler.h"
#include "actor/ticket/monitor.h"

ust_status payload_check(const void *data, size_t size) {
    if (size && !data)
        return refuse(UST_E_INVALID, "the payload is NULL but has a size");
    if (size > UST_MAX_COPY)
        return refuse(UST_E_LIMIT, "a copied payload is at most UST_MAX_COPY bytes");
    return UST_OK;
}

ust_status send_prepare(ust_system *system, ust_actor to, uint32_t type, const void *data,
                        size_t size, unsigned flags, struct message **message) {
    if (system && !thread_of(system) && system_phase(system) != PHASE_OPEN)
        return UST_E_SHUTDOWN;
    uint64_t word = 0;
    ust_status status = actor_check(system, to, &word);
    if (status)
        return status;
    if (type >= UST_MSG_RESERVED)
        return refuse(UST_E_INVALID, "the message type is reserved");
    if ((status = payload_check(data, size)))
        return status;
    if (word & ACTOR_BOUNDED) {
        if (!room_take(system, to.id))
            return UST_E_FULL;
        flags |= MESSAGE_COUNTED;
    }
    status = message_create(system, type, flags, size, POOL_LIMITED, message);
    if (status && word & ACTOR_BOUNDED)
        room_give(system, to.id);
    if (status)
        return status;
    (*message)->to = to.id;
    struct envelope *envelope = envelope_of(*message);
    if (size)
        memcpy(envelope ? envelope->data : *message + 1, data, size);
    return UST_OK;
}

ust_status payload_move(ust_system *system, struct message *message, void *data, size_t size,
                        void (*release)(void *data)) {
    if (!release)
        return refuse(UST_E_INVALID, "release is NULL");
    struct thread_cache *cache = cache_enter(system);
    bool fits = pool_charge(&cache->pool, size, POOL_LIMITED);
    cache_leave(system, cache);
    if (!fits)
        return UST_E_OVERLOADED;
    struct envelope *envelope = OWNER(message, struct envelope, header);
    envelope->data = data;
    envelope->size = size;
    envelope->release = release;
    message->flags |= MESSAGE_MOVED;
    return UST_OK;
}

void message_abandon(ust_system *system, struct message *message) {
    if (message->flags & MESSAGE_MOVED)
        OWNER(message, struct envelope, header)->release = NULL;
    message_free(system, message);
}

void send_abandon(ust_system *system, struct message *message) {
    room_make(system, message);
    message_abandon(system, message);
}

static NOINLINE ust_status send_generally(ust_system *system, ust_actor to, uint32_t type,
                                          const void *data, size_t size) {
    struct message *message = NULL;
    ust_status status = send_prepare(system, to, type, data, size, 0, &message);
    if (!status)
        route_send(system, message, NULL);
    return status;
}

static NOINLINE ust_status leave_and_send(ust_system *system, ust_actor to, uint32_t type,
                                          const void *data, size_t size) {
    tenure_leave(this_thread);
    return send_generally(system, to, type, data, size);
}

static NOINLINE ust_status send_elsewhere(ust_system *system, ust_actor to, uint32_t type,
                                          const void *data, size_t size) {
    struct scheduler_thread *thread = this_thread;
    bool sent = route_copy(thread, to.id, type, data, size);
    tenure_leave(thread);
    return sent ? UST_OK : send_generally(system, to, type, data, size);
}

/* The common case: a handler sends a small message to a live, unbounded actor of its own home, and
 * its thread's cache has the memory. Whatever else is the case, another function starts over. Every
 * call out of here is a tail call, so with a constant `size` it needs no stack frame. */
HOT_INLINE ust_status send_small(ust_system *system, ust_actor to, uint32_t type, const void *data,
                                 size_t size) {
    struct scheduler_thread *thread = this_thread;
    if (UNLIKELY(!thread || thread->system != system || to.system != system->id ||
                 id_index(to.id) >= system->actors.end || type >= UST_MSG_RESERVED ||
                 (!data && size)))
        return send_generally(system, to, type, data, size);
    if (UNLIKELY(!tenure_enter(thread)))
        return leave_and_send(system, to, type, data, size);
    uint64_t word = actor_word(system, to.id);
    if (UNLIKELY(word & ACTOR_BOUNDED))
        return leave_and_send(system, to, type, data, size);
    if (UNLIKELY(!is_at_home(&thread->home, word, to.id)))
        return send_elsewhere(system, to, type, data, size);
    unsigned size_class = pool_class(sizeof(struct message) + size);
    struct message *message = pool_take(&thread->cache.pool, size_class);
    if (UNLIKELY(!message))
        return leave_and_send(system, to, type, data, size);

    message->to = to.id;
    message->type = type;
    message->size = (uint16_t)size;
    message->flags = 0;
    message->origin = (uint8_t)size_class;
    if (size)
        memcpy(message + 1, data, size);
    thread->sent++;
    collect_local(&thread->home, message, id_index(to.id));
    tenure_leave(thread);
    return UST_OK;
}

static NOINLINE ust_status send_any_size(ust_system *system, ust_actor to, uint32_t type,
                                         const void *data, size_t size) {
    return size <= POOL_LARGEST - sizeof(struct message)
               ? send_small(system, to, type, data, size)
               : send_generally(system, to, type, data, size);
}

ust_status ust_send(ust_system *system, ust_actor to, uint32_t type, const void *data,
                    size_t size) {
    if (LIKELY(size == sizeof(uint64_t))) /* an integer or a pointer */
        return send_small(system, to, type, data, sizeof(uint64_t));
    return send_any_size(system, to, type, data, size);
}

ust_status ust_send_owned(ust_system *system, ust_actor to, uint32_t type, void *data, size_t size,
                          void (*release)(void *data)) {
    if (!release)
        return refuse(UST_E_INVALID, "release is NULL");
    struct message *message = NULL;
    ust_status status = send_prepare(system, to, type, NULL, 0, MESSAGE_ENVELOPE, &message);
    if (status)
        return status;
    if ((status = payload_move(system, message, data, size, release)))
        send_abandon(system, message);
    else
        route_send(system, message, NULL);
    return status;
}
