/* Reading an intake. Most of what this touches was last written by another core, so it asks for all
 * that it will need before it uses any. */
#include "mailbox/intake.h"

#include <string.h>

static void prefetch(const void *memory, size_t from, size_t to) {
    for (size_t offset = from / CACHE_LINE * CACHE_LINE; offset < to; offset += CACHE_LINE)
        __builtin_prefetch((const char *)memory + offset);
}

static struct message *entry_at(struct batch *batch, uint32_t offset) {
    return (struct message *)((char *)batch + offset);
}

static uint32_t size_of(const struct message *entry) {
    return (uint32_t)(link_next(&entry->link) ? sizeof(struct batch_reference)
                                              : batch_entry_size(entry->size));
}

static void prefetch_references(struct batch *batch) {
    for (uint32_t offset = batch->consumed; offset < batch->readable;) {
        const struct message *entry = entry_at(batch, offset);
        const char *message = (const char *)link_next(&entry->link);
        if (message) {
            PREFETCH_TO_WRITE(message);
            PREFETCH_TO_WRITE(message + CACHE_LINE);
            const void *also_needed = ((const struct batch_reference *)entry)->also_needed;
            if (also_needed)
                PREFETCH_TO_WRITE(also_needed);
        }
        offset += size_of(entry);
    }
}

static struct message *copy_out(struct batch *batch, struct message *entry, size_t size,
                                struct pool_cache *cache) {
    unsigned size_class = pool_class(size);
    struct message *copy = NULL;
    while (UNLIKELY(!(copy = pool_take(cache, size_class))))
        if (pool_refill(cache, size_class, POOL_UNLIMITED))
            return batch_lodge(batch, entry);
    if (LIKELY(size == POOL_GRAIN))
        memcpy(copy, entry, POOL_GRAIN);
    else
        memcpy(copy, entry, size);
    copy->origin = (uint8_t)size_class;
    return copy;
}

static void read_batch(struct batch *batch, struct pool_cache *cache, intake_sink *sink,
                       void *context) {
    for (uint32_t offset = batch->consumed; offset < batch->readable;) {
        struct message *entry = entry_at(batch, offset);
        struct message *message = link_next(&entry->link);
        uint32_t size = size_of(entry);
        if (message)
            pool_mark_foreign(message);
        sink(context, message ? message : copy_out(batch, entry, size, cache), batch->from);
        offset += size;
    }
    batch->consumed = batch->readable;
}

/* Oldest first. */
static struct message_queue take(struct intake *intake, struct intake_reader *reader) {
    struct message_queue nodes = {0};
    struct message *node =
        intake_has_nodes(intake) ? intake_node(atomic_exchange(&intake->newest, NULL)) : NULL;
    nodes.last = node;
    uint64_t place = reader->taken++;
    for (struct message *older; node; node = older) {
        PREFETCH_TO_WRITE(node);
        __builtin_prefetch((char *)node + CACHE_LINE);
        older = link_next(&node->link);
        link_set(&node->link, nodes.first);
        nodes.first = node;
        if (node->origin == ORIGIN_BATCH)
            ((struct batch *)node)->place = place;
    }
    return nodes;
}

/* Pairs with batch_close. */
static uint32_t final_of(const struct message *node) {
    return atomic_load_explicit(&((const struct batch *)node)->final, memory_order_acquire);
}

static void find_readable(struct batch *batch, bool even_if_open) {
    uint32_t final = final_of(&batch->node);
    batch->is_whole = final;
    if (final)
        batch->readable = final;
    else if (even_if_open) /* pairs with batch_publish */
        batch->readable = atomic_load_explicit(&batch->end, memory_order_acquire);
    prefetch(batch, batch->consumed, batch->readable);
}

void intake_read(struct intake *intake, struct intake_reader *reader, enum intake_depth depth,
                 struct pool_cache *cache, intake_sink *sink, void *context) {
    struct message_queue nodes = take(intake, reader);
    message_queue_prepend_all(&nodes, &reader->open);
    for (struct message *node = nodes.first; node; node = link_next(&node->link))
        if (node->origin == ORIGIN_BATCH)
            find_readable((struct batch *)node, node != nodes.last || depth == READ_ALL);
    for (struct message *node = nodes.first; node; node = link_next(&node->link))
        if (node->origin == ORIGIN_BATCH)
            prefetch_references((struct batch *)node);
    for (struct message *node; (node = message_queue_shift(&nodes));) {
        if (node->origin != ORIGIN_BATCH) {
            pool_mark_foreign(node);
            sink(context, node, FROM_NO_BATCH);
            continue;
        }
        struct batch *batch = (struct batch *)node;
        read_batch(batch, cache, sink, context);
        if (batch->is_whole)
            batch_free(cache, batch);
        else
            message_queue_append(&reader->open, node);
    }
}

bool intake_has_closed_batch(const struct intake_reader *reader) {
    for (const struct message *node = reader->open.first; node; node = link_next(&node->link))
        if (final_of(node))
            return true;
    return false;
}
