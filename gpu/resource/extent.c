#include "gpu/resource/extent.h"

#include "base/compiler.h"

static struct list *list_for(struct gaps *gaps, uint64_t size) {
    return &gaps->lists[63 - __builtin_clzll(size)];
}

static void set_gap(struct extent *extent, uint64_t gap) {
    struct gaps *gaps = extent->space->gaps;
    if (gaps && extent->gap)
        list_remove(list_for(gaps, extent->gap), &extent->listed);
    extent->gap = gap;
    if (gaps && gap)
        list_prepend(list_for(gaps, gap), &extent->listed);
}

void space_open(struct space *space, struct gaps *gaps, uint64_t size) {
    *space = (struct space){.start.space = space, .gaps = gaps};
    set_gap(&space->start, size);
}

void space_close(struct space *space) {
    for (struct extent *extent = &space->start; space->gaps && extent; extent = extent->after)
        set_gap(extent, 0);
    space->gaps = NULL;
}

/* Only in the first list can a gap be too small. */
static struct extent *find_gap(struct gaps *gaps, uint64_t size, bool thorough) {
    enum { GLANCES = 8 };
    for (struct list *list = list_for(gaps, size); list < gaps->lists + COUNT_OF(gaps->lists);
         list++) {
        unsigned seen = 0;
        LIST_EACH (extent, list, struct extent, listed) {
            if (extent->gap >= size)
                return extent;
            if (++seen == GLANCES && !thorough)
                break;
        }
    }
    return NULL;
}

void extent_place_after(struct extent *extent, struct extent *before) {
    *extent = (struct extent){.offset = before->offset + before->size,
                              .size = extent->size,
                              .before = before,
                              .after = before->after,
                              .space = before->space};
    if (extent->after)
        extent->after->before = extent;
    before->after = extent;
    set_gap(extent, before->gap - extent->size);
    set_gap(before, 0);
}

bool extent_place(struct extent *extent, struct gaps *gaps, bool thorough) {
    struct extent *before = find_gap(gaps, extent->size, thorough);
    if (before)
        extent_place_after(extent, before);
    return before;
}

void extent_remove(struct extent *extent) {
    struct extent *before = extent->before;
    set_gap(before, before->gap + extent->size + extent->gap);
    set_gap(extent, 0);
    before->after = extent->after;
    if (extent->after)
        extent->after->before = before;
}
