/* The blocks that a guardable module has from malloc. It keeps the account itself, as its
 * constructors may allocate before the worker has met it. */
#include <errno.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"
#include "gpu/backend/host_hooks.h"

void *real_malloc(size_t size) __asm__("__real_malloc");
void real_free(void *memory) __asm__("__real_free");

/* The prefix tells gpu/backend/variables.c that these are not the user's. */
static pthread_mutex_t ust_lock = PTHREAD_MUTEX_INITIALIZER; /* for the tree and all lists */
static void *ust_blocks;

/* Blocks that overlap are equal. */
static int compare(const void *left, const void *right) {
    const struct host_block *a = left, *b = right;
    return (a->base >= b->base + MAX(b->size, 1)) - (b->base >= a->base + MAX(a->size, 1));
}

static struct host_block *block_at(uintptr_t base, size_t size) {
    struct host_block **found =
        tfind(&(struct host_block){.base = base, .size = size}, &ust_blocks, compare);
    return found ? *found : NULL;
}

static void drop(struct host_block *block) {
    if (block->list)
        list_remove(block->list, &block->node);
    tdelete(block, &ust_blocks, compare);
    real_free(block);
}

static struct list *announce_change(void) {
    return host_hooks.checks ? host_hooks.checks->heap_changes() : NULL;
}

/* Returns the memory. If there is no room to note it, it is out of a guarded kernel's bounds. */
static void *remember(void *memory, size_t size) {
    struct host_block *block = memory ? real_malloc(sizeof *block) : NULL;
    if (!block)
        return memory;
    *block =
        (struct host_block){.base = (uintptr_t)memory, .size = size, .list = announce_change()};
    pthread_mutex_lock(&ust_lock);
    for (struct host_block *stale; (stale = block_at(block->base, size));) /* a library freed it */
        drop(stale);
    if (!tsearch(block, &ust_blocks, compare))
        real_free(block);
    else if (block->list)
        list_append(block->list, &block->node);
    pthread_mutex_unlock(&ust_lock);
    return memory;
}

/* Returns its size. */
static size_t forget(void *memory) {
    announce_change();
    pthread_mutex_lock(&ust_lock);
    struct host_block *block = block_at((uintptr_t)memory, 0);
    size_t size = block ? block->size : 0;
    if (block)
        drop(block);
    pthread_mutex_unlock(&ust_lock);
    return size;
}

static bool find_block(uintptr_t address, struct host_block *copy) {
    pthread_mutex_lock(&ust_lock);
    const struct host_block *block = block_at(address, 0);
    if (block)
        *copy = *block;
    pthread_mutex_unlock(&ust_lock);
    return block;
}

static void settle_blocks(struct list *list, bool free_them) {
    pthread_mutex_lock(&ust_lock);
    for (struct host_block *block; (block = OWNER(list_shift(list), struct host_block, node));) {
        block->list = NULL;
        if (free_them) {
            real_free((void *)block->base); // NOLINT(performance-no-int-to-ptr)
            drop(block);
        }
    }
    pthread_mutex_unlock(&ust_lock);
}

struct host_hooks host_hooks = {.find_block = find_block, .settle_blocks = settle_blocks};

/* After the module's own destructors, which have no priority. */
__attribute__((destructor(101))) static void close_account(void) {
    pthread_mutex_lock(&ust_lock);
    tdestroy(ust_blocks, real_free);
    ust_blocks = NULL;
    pthread_mutex_unlock(&ust_lock);
}

HOOK("__wrap_", malloc, void *, size_t size) {
    return remember(real_malloc(size), size);
}

HOOK("__wrap_", free, void, void *memory) {
    forget(memory);
    real_free(memory);
}

WRAP(calloc, void *, size_t count, size_t size) {
    return remember(real_calloc(count, size), count * size);
}

WRAP(aligned_alloc, void *, size_t alignment, size_t size) {
    return remember(real_aligned_alloc(alignment, size), size);
}

WRAP(posix_memalign, int, void **memory, size_t alignment, size_t size) {
    CHECK(access, memory, sizeof *memory, 1, true, CALLER);
    int error = real_posix_memalign(memory, alignment, size);
    if (!error) {
        remember(*memory, size);
        CHECK(access, memory, sizeof *memory, 1, true,
              CALLER); /* it may outlast the launch there */
    }
    return error;
}

WRAP(realloc, void *, void *memory, size_t size) {
    size_t before = forget(memory);
    void *moved = real_realloc(memory, size);
    if (!moved && size)
        remember(memory, before);
    return remember(moved, size);
}

WRAP(strdup, char *, const char *text) {
    return remember(real_strdup(text), strlen(text) + 1);
}
