/* A batch's memory, which is an item of the pool. */
#include "mailbox/batch.h"

static unsigned class_of(uint32_t size) {
    return size == LARGE_BATCH ? POOL_BULK_CLASS : pool_class(size);
}

bool batch_open(struct batch_writer *writer, struct pool_cache *cache, uint32_t size,
                uint32_t from) {
    /* The receiver copies messages out whatever the ceiling, and batches take more room than their
     * messages. */
    if (pool_is_half_full(cache->pool))
        return false;
    struct batch *batch = NULL;
    while (!(batch = pool_take(cache, class_of(size))))
        if (pool_refill(cache, class_of(size), POOL_LIMITED))
            return false;
    for (size_t offset = 0; offset < batch_warmed(size); offset += CACHE_LINE)
        PREFETCH_TO_WRITE((char *)batch + offset);
    batch->node.origin = ORIGIN_BATCH;
    batch->from = from;
    batch->size = size;
    batch->consumed = batch->readable = BATCH_FIRST_ENTRY;
    atomic_init(&batch->final, 0);
    atomic_init(&batch->lodgers, 1);
    atomic_init(&batch->end, BATCH_FIRST_ENTRY);
    *writer = (struct batch_writer){batch, BATCH_FIRST_ENTRY, size};
    return true;
}

struct message *batch_lodge(struct batch *batch, struct message *message) {
    atomic_fetch_add(&batch->lodgers, 1);
    message->origin = batch->size == LARGE_BATCH ? ORIGIN_IN_LARGE_BATCH : ORIGIN_IN_SMALL_BATCH;
    return message;
}

void batch_free(struct pool_cache *cache, struct batch *batch) {
    if (atomic_load(&batch->lodgers) > 1 && atomic_fetch_sub(&batch->lodgers, 1) > 1)
        return;
    pool_give(cache, batch, class_of(batch->size));
}

void batch_free_lodger(struct pool_cache *cache, struct message *message) {
    size_t size = message->origin == ORIGIN_IN_LARGE_BATCH ? LARGE_BATCH : SMALL_BATCH;
    batch_free(cache, (struct batch *)((char *)message - (uintptr_t)message % size));
}
