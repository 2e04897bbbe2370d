/* Messages on their way from one thread to another, side by side in memory.
 *
 * A batch takes its place in the receiver's intake when it is opened, and the sender appends to it
 * there with plain stores. So a message can be read as soon as it is sent, whatever its sender does
 * next. Small messages are written into the batch and copied out of it, which keeps each thread's
 * message memory in its own cache. Others go by reference. */
#ifndef MAILBOX_BATCH_H
#define MAILBOX_BATCH_H

#include "mailbox/pool.h"

enum {
    SMALL_BATCH = 1024,
    LARGE_BATCH = POOL_BULK,
    BATCH_INLINE_PAYLOAD = 104 /* the most that is copied */
};

struct batch {
    struct message node;
    uint32_t from;            /* the sender's number, constant */
    uint32_t size;            /* constant, and what it is aligned to */
    _Atomic uint32_t final;   /* the sender: `end` once it is closed, and until then 0 */
    _Atomic uint32_t lodgers; /* messages left in it for want of memory, and 1 for the intake */

    /* The receiver. */
    uint32_t consumed, readable; /* offsets, like `end` */
    uint64_t place;              /* which of its reads found it */
    bool is_whole;               /* `readable` is `final` */

    /* The sender. On a line of its own, so that watching `final` does not disturb it. */
    _Alignas(CACHE_LINE) _Atomic uint32_t end;
};

enum { BATCH_FIRST_ENTRY = CACHE_LINE + sizeof(uint64_t) };

/* An entry is one of these, or a whole message, whose link is NULL. */
struct batch_reference {
    struct message_link message;
    const void *also_needed; /* memory that its handling will write, or NULL */
};

/* The sender's hold on an open batch. */
struct batch_writer {
    struct batch *batch;
    uint32_t end, size; /* both 0 without a batch */
};

static inline size_t batch_entry_size(size_t payload) {
    return round_up(sizeof(struct message) + payload, sizeof(uint64_t));
}

static inline bool batch_has_room(const struct batch_writer *writer, size_t size) {
    return writer->end + size <= writer->size;
}

static inline void *batch_next_entry(const struct batch_writer *writer) {
    return (char *)writer->batch + writer->end;
}

/* How far ahead the writer fetches its memory, which another core read last. */
static inline uint32_t batch_warmed(uint32_t size) {
    return size / 4;
}

static inline void batch_publish(struct batch_writer *writer, size_t size) {
    writer->end += (uint32_t)size;
    PREFETCH_TO_WRITE((char *)writer->batch +
                      MIN(writer->end + batch_warmed(writer->size), writer->size - 1));
    /* Releases the entry to intake_read. */
    atomic_store_explicit(&writer->batch->end, writer->end, memory_order_release);
}

/* `size` is SMALL_BATCH or LARGE_BATCH. Returns false past half of the ceiling, or when out of
 * memory. */
bool batch_open(struct batch_writer *writer, struct pool_cache *cache, uint32_t size,
                uint32_t from);

static inline void batch_close(struct batch_writer *writer) {
    /* Releases the whole batch to intake_read. */
    atomic_store_explicit(&writer->batch->final, writer->end, memory_order_release);
    *writer = (struct batch_writer){0};
}

/* Lets a message be used where it lies, until it is given to batch_free_lodger. */
struct message *batch_lodge(struct batch *batch, struct message *message);
void batch_free_lodger(struct pool_cache *cache, struct message *message);
/* For the intake, once the batch is closed and read. */
void batch_free(struct pool_cache *cache, struct batch *batch);

#endif
