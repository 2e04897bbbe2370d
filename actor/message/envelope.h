/* Messages as actors know them. A plain message is a header and a payload. An envelope has further
 * fields in between, for requests, replies, notices and moved payloads. */
#ifndef ACTOR_MESSAGE_ENVELOPE_H
#define ACTOR_MESSAGE_ENVELOPE_H

#include "actor/scheduler/route.h"

/* A message with no flag takes the fast path. */
enum {
    MESSAGE_ENVELOPE = 1 << 0,
    MESSAGE_COUNTED = 1 << 1,    /* in a bounded mailbox's depth */
    MESSAGE_MOVED = 1 << 2,      /* its `size` is charged to the ceiling */
    MESSAGE_CONTROL = 1 << 3,    /* the runtime's own: no user code sees it */
    MESSAGE_OWNS_STATE = 1 << 4, /* in MSG_START: the state is the runtime's to free */
    MESSAGE_SET_ASIDE = 1 << 5   /* stashed, or a ticket's in `replay`, and not handled since */
};

struct envelope {
    struct message header;
    uint64_t from;    /* an actor's id */
    uint64_t tag;     /* in a request, which has none, its deadline */
    uint64_t ticket;  /* it is handled only while this ticket of the receiver's is live */
    uint64_t request; /* the asker's ticket */
    ust_status status;
    uint32_t incarnation; /* the only one that may handle it, counted from 1; 0 for any */
    void *data;
    size_t size;
    void (*release)(void *data);
    struct envelope *unused; /* in an answer: the one that its ticket had, to be freed with it */
    size_t allocated;        /* bytes, with the envelope */
};

static inline struct envelope *envelope_of(struct message *message) {
    return message->flags & MESSAGE_ENVELOPE ? OWNER(message, struct envelope, header) : NULL;
}

/* Allocates a message with room for `size` bytes after its header, which is a whole envelope if
 * `flags` say so or the pool has no item that large. */
ust_status message_create(ust_system *system, uint32_t type, unsigned flags, size_t size,
                          enum pool_limit limit, struct message **message);
/* Also releases a moved payload. */
void message_free(ust_system *system, struct message *message);

/* The same for one that is no envelope. */
HOT_INLINE void message_free_plain(struct scheduler_thread *thread, struct message *message) {
    if (LIKELY(message->origin < ORIGIN_HEAP))
        pool_give(&thread->cache.pool, message, message->origin);
    else
        message_free(thread->system, message);
}

/* An envelope that may wait long to be posted, and so is outside the pool and its ceiling. Its
 * `size` bytes of data are not initialised. NULL when out of memory. */
struct envelope *envelope_create(ust_system *system, uint64_t to, uint32_t type, size_t size);
/* The same with no data, if the cache has one that was never used. */
static inline struct envelope *spare_envelope_take(struct thread_cache *cache, uint64_t to,
                                                   uint32_t type) {
    struct message *spare = cache->spare_envelopes;
    if (!spare)
        return NULL;
    cache->spare_envelopes = link_next(&spare->link);
    cache->spare_count--;
    spare->to = to;
    spare->type = type;
    spare->flags = MESSAGE_ENVELOPE;
    return OWNER(spare, struct envelope, header);
}

/* Sets up a control envelope that is part of something else. It may be posted again once its
 * handler has been called. */
void envelope_embed(struct envelope *envelope, uint32_t type, void *data);

/* Whether an embedded one has gone to dead letters, after which the runtime leaves it alone. */
static inline bool envelope_is_discarded(const struct envelope *envelope) {
    /* Acquires from message_free. */
    return atomic_load_explicit(&envelope->header.link.next, memory_order_acquire) ==
           &envelope->header;
}

/* As route_post. */
static inline void message_post(ust_system *system, uint64_t to, struct message *message) {
    message->to = to;
    route_post(system, message);
}

static inline void envelope_post(ust_system *system, struct envelope *envelope) {
    route_post(system, &envelope->header);
}

/* For one of envelope_create that a receiver can be sent without end. It counts until freed. */
void envelope_post_counted(ust_system *system, struct envelope *envelope);
/* Whether those pass max_queued_bytes, and more than a small share of that is this receiver's. */
bool receiver_is_overloaded(ust_system *system, uint64_t to);

void envelopes_post(ust_system *system, struct message_queue *envelopes);
/* Posts a control envelope whose `tag` and `status` are all that it has to say. */
ust_status control_post(ust_system *system, uint64_t to, uint32_t type, uint64_t tag,
                        ust_status status);

ust_message message_view(const ust_system *system, struct message *message);

#endif
