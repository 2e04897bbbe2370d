/* jemalloc is referenced weakly: a shared library that linked it could not be loaded by dlopen. */
#include "base/heap.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/compiler.h"

extern void *mallocx(size_t size, int flags) __attribute__((weak));
extern void dallocx(void *memory, int flags) __attribute__((weak));

enum { NATURAL_ALIGNMENT = _Alignof(max_align_t) };

static void *allocate(const struct heap *heap, size_t size, size_t alignment) {
    size = MAX(size, alignment);
    if (heap->allocate)
        return heap->allocate(heap->context, size, alignment);
    if (mallocx) /* the low bits of its flags are the alignment's logarithm */
        return mallocx(size, alignment > NATURAL_ALIGNMENT ? __builtin_ctzl(alignment) : 0);
    if (alignment > NATURAL_ALIGNMENT)
        return aligned_alloc(alignment, round_up(size, alignment));
    return malloc(size);
}

static void *zeroed(void *memory, size_t size) {
    return memory ? memset(memory, 0, size) : NULL;
}

void *heap_alloc(const struct heap *heap, size_t size) {
    return allocate(heap, size, NATURAL_ALIGNMENT);
}

void *heap_zalloc(const struct heap *heap, size_t size) {
    return zeroed(heap_alloc(heap, size), size);
}

void *heap_zalloc_aligned(const struct heap *heap, size_t size) {
    return zeroed(allocate(heap, size, CACHE_PAIR), size);
}

void heap_free(const struct heap *heap, void *memory) {
    if (!memory)
        return;
    if (heap->deallocate)
        heap->deallocate(heap->context, memory);
    else if (dallocx)
        dallocx(memory, 0);
    else
        free(memory);
}

void *heap_block(const struct heap *heap, bool huge) {
    if (heap->allocate)
        return heap->allocate(heap->context, HUGE_PAGE, HUGE_PAGE);
    void *block = pages_reserve(HUGE_PAGE);
    if (block && huge)
        madvise(block, HUGE_PAGE, MADV_HUGEPAGE);
    return block;
}

void heap_free_block(const struct heap *heap, void *block) {
    UNPOISON(block, HUGE_PAGE);
    if (heap->deallocate)
        heap->deallocate(heap->context, block);
    else
        pages_release(block, HUGE_PAGE);
}

void *pages_reserve(size_t size) {
    size = round_up(size, HUGE_PAGE);
    char *start = mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    size_t lead = round_up((uintptr_t)start, HUGE_PAGE) - (uintptr_t)start;
    if (lead)
        munmap(start, lead);
    munmap(start + lead + size, HUGE_PAGE - lead);
    return start + lead;
}

void pages_release(void *pages, size_t size) {
    if (pages)
        munmap(pages, round_up(size, HUGE_PAGE));
}
