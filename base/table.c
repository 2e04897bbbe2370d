/* Moves slots between a table and its caches, in batches. */
#include "base/table.h"

#include <string.h>
#include <sys/mman.h>

#include "base/heap.h"

enum { SLOTS_PER_CACHED = 1 << 16 };

bool table_init(struct table *table, uint32_t capacity, size_t slot_size) {
    *table = (struct table){.slot_size = slot_size,
                            .end = capacity + 1,
                            .batch = MIN(capacity / SLOTS_PER_CACHED, TABLE_BATCH),
                            .untouched = 1};
    size_t size = table->end * slot_size;
    table->slots = pages_reserve(size);
    table->spare = pages_reserve(table->end * sizeof *table->spare);
    if (table->slots && size > HUGE_PAGE) /* a small system stays small */
        madvise((char *)table->slots + HUGE_PAGE, size - HUGE_PAGE, MADV_HUGEPAGE);
    return table->slots && table->spare;
}

void table_destroy(struct table *table) {
    pages_release(table->slots, table->end * table->slot_size);
    pages_release(table->spare, table->end * sizeof *table->spare);
}

void table_refill(struct table *table, struct table_cache *cache) {
    uint32_t wanted = MAX(table->batch, 1);
    lock_take(&table->lock);
    if (table->spare_count) {
        cache->count = MIN(wanted, table->spare_count);
        table->spare_count -= cache->count;
        memcpy(cache->indices, table->spare + table->spare_count, cache->count * sizeof(uint32_t));
    } else {
        uint32_t first = atomic_load_explicit(&table->untouched, memory_order_relaxed);
        cache->count = MIN(wanted, table->end - first);
        for (uint32_t i = 0; i < cache->count; i++)
            cache->indices[i] = first + cache->count - 1 - i;
        atomic_store(&table->untouched, first + cache->count);
    }
    lock_release(&table->lock);
}

void table_spill(struct table *table, struct table_cache *cache, uint32_t keep) {
    if (cache->count <= keep)
        return;
    uint32_t count = cache->count - keep;
    lock_take(&table->lock);
    memcpy(table->spare + table->spare_count, cache->indices + keep, count * sizeof(uint32_t));
    table->spare_count += count;
    lock_release(&table->lock);
    cache->count = keep;
}
