/* Placing ranges in larger ones: slabs in the arena, and durable buffers in slabs. Each extent owns
 * the gap behind it, and gaps are listed by size, so neither call searches. */
#ifndef GPU_RESOURCE_EXTENT_H
#define GPU_RESOURCE_EXTENT_H

#include <stdint.h>

#include "base/list.h"

struct extent {
    uint64_t offset, size, gap;
    struct extent *before, *after;
    struct space *space;
    struct node listed; /* by its gap */
};

/* The gaps of any number of spaces, by their power of two. A zeroed one has none. */
struct gaps {
    struct list lists[48];
};

struct space {
    struct extent start; /* of no size */
    struct gaps *gaps;   /* NULL unless it is open */
};

/* `size` is under 2^48. */
void space_open(struct space *space, struct gaps *gaps, uint64_t size);
/* Nothing more is placed in it. Closing twice is harmless. */
void space_close(struct space *space);

/* Sets `space` and `offset` of an extent that has a size. Returns false if it finds no room. Only
 * if it is `thorough` does it look at every gap that might just do. */
bool extent_place(struct extent *extent, struct gaps *gaps, bool thorough);
/* In the gap of `before`, which is large enough. */
void extent_place_after(struct extent *extent, struct extent *before);
void extent_remove(struct extent *extent);

#endif
