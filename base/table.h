/* A table of equal slots that never move and are never unmapped while the system lives, so that a
 * stale handle can always be looked up safely. Slot 0 is never handed out. Each thread takes and
 * gives slots through a cache of its own. */
#ifndef BASE_TABLE_H
#define BASE_TABLE_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/compiler.h"
#include "base/lock.h"

enum { TABLE_BATCH = 64 };

/* An id is a slot's index, with the slot's generation above it. A slot whose generation reaches
 * LAST_GENERATION is not given back, so no id is ever issued twice. */
#define LAST_GENERATION UINT32_MAX

static inline uint32_t id_index(uint64_t id) {
    return (uint32_t)id;
}

static inline uint32_t id_generation(uint64_t id) {
    return (uint32_t)(id >> 32);
}

static inline uint64_t id_make(uint32_t generation, uint32_t low) {
    return (uint64_t)generation << 32 | low;
}

struct table {
    void *slots;
    size_t slot_size;
    uint32_t end;   /* one past the highest index */
    uint32_t batch; /* 0 in a small table, where slots idle in caches would be missed */

    _Alignas(CACHE_LINE) struct lock lock;
    _Atomic uint32_t untouched; /* no index from here on was ever taken; written under `lock` */
    uint32_t spare_count;       /* under `lock` */
    uint32_t *spare;
};

struct table_cache {
    uint32_t count;
    uint32_t indices[2 * TABLE_BATCH + 1];
};

bool table_init(struct table *table, uint32_t capacity, size_t slot_size);
void table_destroy(struct table *table);
void table_refill(struct table *table, struct table_cache *cache);
/* Gives back all but `keep` of the cache's slots. */
void table_spill(struct table *table, struct table_cache *cache, uint32_t keep);

/* 0 when the table is full. */
static inline uint32_t table_take(struct table *table, struct table_cache *cache) {
    if (UNLIKELY(!cache->count))
        table_refill(table, cache);
    return cache->count ? cache->indices[--cache->count] : 0;
}

/* `generation` is the one that the slot's next owner would get. */
static inline void table_give(struct table *table, struct table_cache *cache, uint32_t index,
                              uint32_t generation) {
    if (generation == LAST_GENERATION)
        return;
    cache->indices[cache->count++] = index;
    if (UNLIKELY(cache->count > 2 * table->batch))
        table_spill(table, cache, table->batch);
}

#endif
