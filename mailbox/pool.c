/* Blocks and pages behind the caches. A block's first page holds the headers of all its pages. */
#include "mailbox/pool.h"

enum { BLOCK_PAGES = HUGE_PAGE / POOL_PAGE, CACHED_PAGES = 2, LARGEST_STEP = 256 << 10 };

#define ALL_UNUSED (~(uint64_t)1)

/* Both are written under the lock of the block's owner. */
struct page {
    struct node node; /* in `partial` while it is_reusable */
    struct pool_item *free;
    uint32_t used;
    uint32_t size_class;
};

struct block {
    struct node node; /* in `blocks` while `unused` is not 0 */
    struct pool_cache *owner;
    uint64_t unused; /* a bit per page */
    bool seen_empty;
    struct page pages[BLOCK_PAGES];
};

_Static_assert(BLOCK_PAGES == 64 && sizeof(struct block) <= POOL_PAGE, "the headers must fit");

static struct block *block_of(void *inside) {
    return (struct block *)((char *)inside - (uintptr_t)inside % HUGE_PAGE);
}

static uint32_t items_per_page(unsigned size_class) {
    return (uint32_t)(POOL_PAGE / pool_item_size(size_class));
}

static void report(struct pool_cache *cache) {
    if (cache->unreported)
        atomic_fetch_add_explicit(&cache->pool->bytes, cache->unreported, memory_order_relaxed);
    cache->unreported = 0;
}

static bool charge(struct pool_cache *cache, size_t size, enum pool_limit limit) {
    struct pool *pool = cache->pool;
    int64_t queued = atomic_load_explicit(&pool->bytes, memory_order_relaxed) + cache->unreported;
    if (limit == POOL_LIMITED &&
        (size > (size_t)pool->ceiling || queued > pool->ceiling - (int64_t)size))
        return false;
    cache->unreported += (int64_t)size;
    if (cache->unreported >= pool->step)
        report(cache);
    return true;
}

/* Pages that idle in the cache count as queued, so it gives them up before it refuses. */
bool pool_charge(struct pool_cache *cache, size_t size, enum pool_limit limit) {
    if (charge(cache, size, limit))
        return true;
    pool_cache_flush(cache);
    return charge(cache, size, limit);
}

void pool_refund(struct pool_cache *cache, size_t size) {
    cache->unreported -= (int64_t)size;
    if (-cache->unreported >= cache->pool->step)
        report(cache);
}

void pool_init(struct pool *pool, const struct heap *heap, size_t ceiling) {
    pool->heap = heap;
    pool->ceiling = (int64_t)MIN(ceiling, (size_t)INT64_MAX / 2);
    pool->step = MIN(pool->ceiling / 64, LARGEST_STEP);
    atomic_init(&pool->bytes, 0);
}

static void empty_bin(struct pool_bin *bin, unsigned size_class) {
    *bin = (struct pool_bin){.room = (int32_t)(CACHED_PAGES * items_per_page(size_class))};
}

void pool_cache_init(struct pool_cache *cache, struct pool *pool) {
    *cache = (struct pool_cache){.pool = pool};
    for (unsigned size_class = 0; size_class < POOL_CLASSES; size_class++)
        empty_bin(&cache->bins[size_class], size_class);
}

/* Returns the memory of an unused page, now wholly in use, or NULL. Under the cache's lock. */
static char *claim_page(struct pool_cache *cache, unsigned size_class) {
    struct block *block = OWNER(cache->blocks.first, struct block, node);
    if (!block) {
        /* A quiet thread needs a few pages; one that outgrows a block is in a burst. */
        block = heap_block(cache->pool->heap, cache->block_count > 0);
        if (!block)
            return NULL;
        *block = (struct block){.owner = cache, .unused = ALL_UNUSED};
        list_append(&cache->blocks, &block->node);
        cache->block_count++;
    }
    size_t index = (size_t)__builtin_ctzll(block->unused);
    block->unused &= block->unused - 1;
    block->seen_empty = false;
    if (!block->unused)
        list_remove(&cache->blocks, &block->node);
    block->pages[index] =
        (struct page){.used = items_per_page(size_class), .size_class = size_class};
    return (char *)block + index * POOL_PAGE;
}

static void release_page(struct block *block, struct page *page) {
    struct list *blocks = &block->owner->blocks;
    if (!block->unused)
        list_prepend(blocks, &block->node);
    block->unused |= (uint64_t)1 << (page - block->pages);
    if (block->unused == ALL_UNUSED) {
        list_remove(blocks, &block->node);
        list_append(blocks, &block->node);
    }
}

static void fill_bin(struct pool_bin *bin, char *memory, unsigned size_class) {
    size_t size = pool_item_size(size_class);
    uint32_t count = items_per_page(size_class);
    UNPOISON(memory, POOL_PAGE);
    bin->free = (struct pool_item *)memory;
    bin->room -= (int32_t)count;
    for (uint32_t left = count; left--; memory += size) {
        struct pool_item *item = (struct pool_item *)memory;
        item->next = left ? (struct pool_item *)(memory + size) : NULL;
        POISON(item + 1, size - sizeof *item);
    }
}

/* Whether the page is in `partial`. A few scattered items, perhaps last touched by another core,
 * cost a cache miss each, so a page is used again only once half of it is free. */
static bool is_reusable(const struct page *page) {
    return page->used <= items_per_page(page->size_class) / 2;
}

static bool reuse_page(struct pool_cache *cache, unsigned size_class) {
    struct pool_bin *bin = &cache->bins[size_class];
    struct page *page = OWNER(list_shift(&cache->partial[size_class]), struct page, node);
    if (!page)
        return false;
    bin->free = page->free;
    bin->room -= (int32_t)(items_per_page(size_class) - page->used);
    page->free = NULL;
    page->used = items_per_page(size_class);
    return true;
}

/* An unused page if there is one, since its items are written in order; a new block last. */
static ust_status refill(struct pool_cache *cache, unsigned size_class, enum pool_limit limit) {
    struct pool_bin *bin = &cache->bins[size_class];
    ust_status status = UST_OK;
    char *fresh = NULL;
    lock_take(&cache->lock);
    if (list_empty(&cache->blocks) && reuse_page(cache, size_class)) {
        status = UST_OK;
    } else if (!charge(cache, POOL_PAGE, limit)) {
        status = reuse_page(cache, size_class) ? UST_OK : UST_E_OVERLOADED;
    } else if (!(fresh = claim_page(cache, size_class))) {
        pool_refund(cache, POOL_PAGE);
        status = UST_E_NO_MEMORY;
    }
    lock_release(&cache->lock);
    if (fresh)
        fill_bin(bin, fresh, size_class);
    return status;
}

ust_status pool_refill(struct pool_cache *cache, unsigned size_class, enum pool_limit limit) {
    ust_status status = refill(cache, size_class, limit);
    if (status != UST_E_OVERLOADED)
        return status;
    pool_cache_flush(cache);
    return refill(cache, size_class, limit);
}

static struct page *page_of(void *item) {
    return &block_of(item)->pages[(uintptr_t)item % HUGE_PAGE / POOL_PAGE];
}

/* Under the lock of the page's owner. */
static void return_run(struct pool_cache *cache, const struct pool_run *run) {
    struct block *block = block_of(run->first);
    struct page *page = page_of(run->first);
    struct list *partial = &block->owner->partial[page->size_class];
    bool was_reusable = is_reusable(page);
    run->last->next = page->free;
    page->free = run->first;
    page->used -= run->length;
    if (!was_reusable && is_reusable(page))
        list_append(partial, &page->node);
    if (!page->used) {
        list_remove(partial, &page->node);
        release_page(block, page);
        pool_refund(cache, POOL_PAGE);
    }
}

static void return_runs(struct pool_cache *cache) {
    for (uint32_t i = 0; i < cache->run_count; i++)
        PREFETCH_TO_WRITE(page_of(cache->runs[i].first));
    for (uint32_t i = 0; i < cache->run_count;) {
        struct pool_cache *owner = block_of(cache->runs[i].first)->owner;
        lock_take(&owner->lock);
        do
            return_run(cache, &cache->runs[i++]);
        while (i < cache->run_count && block_of(cache->runs[i].first)->owner == owner);
        lock_release(&owner->lock);
    }
    cache->run_count = cache->run_bytes = 0;
}

static void end_run(struct pool_cache *cache, struct pool_bin *bin) {
    if (!bin->run)
        return;
    cache->runs[cache->run_count++] = (struct pool_run){bin->run, bin->run_last, bin->run_length};
    cache->run_bytes += bin->run_length * (uint32_t)pool_item_size((unsigned)(bin - cache->bins));
    bin->run = NULL;
    if (cache->run_count == POOL_RUNS || cache->run_bytes >= POOL_PAGE / 2)
        return_runs(cache);
}

void pool_start_run(struct pool_cache *cache, struct pool_bin *bin, struct pool_item *item) {
    end_run(cache, bin);
    bin->run = bin->run_last = item;
    bin->run_length = 1;
}

void pool_cache_flush(struct pool_cache *cache) {
    for (unsigned size_class = 0; size_class < POOL_CLASSES; size_class++) {
        struct pool_bin *bin = &cache->bins[size_class];
        struct pool_item *item = bin->free;
        if (!item && !bin->run)
            continue;
        bin->room = 0;
        for (struct pool_item *next; item; item = next) {
            next = item->next;
            pool_give(cache, item, size_class);
        }
        end_run(cache, bin);
        empty_bin(bin, size_class);
    }
    return_runs(cache);
    report(cache);
}

void pool_trim(struct pool_cache *cache) {
    struct list empty = {0};
    lock_take(&cache->lock);
    LIST_EACH (block, &cache->blocks, struct block, node) {
        if (block->seen_empty) {
            list_remove(&cache->blocks, &block->node);
            list_append(&empty, &block->node);
            cache->block_count--;
        }
        block->seen_empty = block->unused == ALL_UNUSED;
    }
    lock_release(&cache->lock);
    LIST_EACH (block, &empty, struct block, node)
        heap_free_block(cache->pool->heap, block);
}

bool pool_cache_destroy(struct pool_cache *cache) {
    pool_trim(cache);
    pool_trim(cache);
    return cache->block_count == 0;
}
