/* Memory for small messages, and the count of queued bytes.
 *
 * Each thread has a cache with a free list per size class, so most calls touch nothing shared. A
 * cache refills from its own pages, a page's worth at a time. What it cannot hold goes back to the
 * page it came from, a run of neighbours at a time, under the lock of the cache that owns the page.
 * Pages are cut from blocks, and pool_trim returns empty blocks to the system.
 *
 * The count moves by whole pages, and each cache reports it in steps, so it is approximate. */
#ifndef MAILBOX_POOL_H
#define MAILBOX_POOL_H

#include <understudy/base.h>

#include "base/compiler.h"
#include "base/heap.h"
#include "base/list.h"
#include "base/lock.h"
#include "mailbox/message.h"

enum {
    POOL_GRAIN = 32,
    POOL_LARGEST = 40 * POOL_GRAIN,
    POOL_BULK = 8 << 10, /* the one size beyond that, for large batches */
    POOL_BULK_CLASS = POOL_LARGEST / POOL_GRAIN,
    POOL_CLASSES = POOL_BULK_CLASS + 1,
    POOL_PAGE = 32 << 10,
    POOL_RUNS = 32
};

struct pool {
    const struct heap *heap;
    int64_t ceiling, step;
    _Alignas(CACHE_LINE) _Atomic int64_t bytes; /* every cache, once a step */
};

struct pool_item {
    struct pool_item *next;
};

/* Freed items of one page, on their way back to it. */
struct pool_run {
    struct pool_item *first, *last;
    uint32_t length;
};

struct pool_bin {
    struct pool_item *free;
    int32_t room; /* how many more `free` may take */
    uint32_t run_length;
    struct pool_item *run, *run_last; /* the run that is growing */
};

struct pool_cache {
    /* The thread that uses the cache. */
    struct pool_bin bins[POOL_CLASSES];
    struct pool *pool;
    int64_t unreported;
    /* Complete runs, gathered so that one taking of a lock serves several. */
    struct pool_run runs[POOL_RUNS];
    uint32_t run_count, run_bytes;

    /* Any thread, under `lock`. */
    _Alignas(CACHE_LINE) struct lock lock;
    struct list partial[POOL_CLASSES]; /* pages that are at least half free */
    struct list blocks;                /* blocks with unused pages, the empty ones last */
    size_t block_count;
};

/* Whether an allocation may be refused because of the ceiling. */
enum pool_limit { POOL_LIMITED, POOL_UNLIMITED };

void pool_init(struct pool *pool, const struct heap *heap, size_t ceiling);
void pool_cache_init(struct pool_cache *cache, struct pool *pool);
/* Returns what the cache holds to the pages. For the thread that uses the cache. */
void pool_cache_flush(struct pool_cache *cache);
/* Frees the cache's blocks that were already empty at the previous call. Any thread. */
void pool_trim(struct pool_cache *cache);
/* Once every cache is flushed. Returns false if an item of this cache was never freed. */
bool pool_cache_destroy(struct pool_cache *cache);

/* Counts bytes that are queued but lie elsewhere. Returns false at the ceiling. */
bool pool_charge(struct pool_cache *cache, size_t size, enum pool_limit limit);
void pool_refund(struct pool_cache *cache, size_t size);

ust_status pool_refill(struct pool_cache *cache, unsigned size_class, enum pool_limit limit);
void pool_start_run(struct pool_cache *cache, struct pool_bin *bin, struct pool_item *item);

static inline unsigned pool_class(size_t size) {
    return (unsigned)((size - 1) / POOL_GRAIN);
}

static inline size_t pool_item_size(unsigned size_class) {
    return size_class == POOL_BULK_CLASS ? POOL_BULK : (size_t)(size_class + 1) * POOL_GRAIN;
}

static inline bool pool_is_half_full(const struct pool *pool) {
    return atomic_load_explicit(&pool->bytes, memory_order_relaxed) >= pool->ceiling / 2;
}

/* NULL when the cache needs pool_refill. */
static inline void *pool_take(struct pool_cache *cache, unsigned size_class) {
    struct pool_bin *bin = &cache->bins[size_class];
    struct pool_item *item = bin->free;
    if (LIKELY(item)) {
        bin->free = item->next;
        bin->room++;
        UNPOISON(item, pool_item_size(size_class));
    }
    return item;
}

/* Sends an item of any cache of the same pool back to its page. */
static inline void pool_return(struct pool_cache *cache, void *memory, unsigned size_class) {
    struct pool_bin *bin = &cache->bins[size_class];
    struct pool_item *item = memory;
    POISON(item + 1, pool_item_size(size_class) - sizeof *item);
    if (((uintptr_t)item ^ (uintptr_t)bin->run) < POOL_PAGE) {
        item->next = bin->run;
        bin->run = item;
        bin->run_length++;
    } else {
        pool_start_run(cache, bin, item);
    }
}

/* The same, but this cache keeps it if it has room. */
static inline void pool_give(struct pool_cache *cache, void *memory, unsigned size_class) {
    struct pool_bin *bin = &cache->bins[size_class];
    struct pool_item *item = memory;
    if (UNLIKELY(bin->room <= 0)) {
        pool_return(cache, memory, size_class);
        return;
    }
    POISON(item + 1, pool_item_size(size_class) - sizeof *item);
    item->next = bin->free;
    bin->free = item;
    bin->room--;
}

/* For a message that has changed threads. A small item that shares a cache line is not to stay in
 * its new thread's cache, or that thread and the old one would fight over the line for good. */
static inline void pool_mark_foreign(struct message *message) {
    if (message->origin < pool_class(4 * (size_t)CACHE_LINE) &&
        pool_item_size(message->origin) % CACHE_LINE)
        message->origin |= ORIGIN_FOREIGN;
}

#endif
