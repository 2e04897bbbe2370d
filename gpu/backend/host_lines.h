/* The source lines of a shared object's code. */
#ifndef GPU_BACKEND_HOST_LINES_H
#define GPU_BACKEND_HOST_LINES_H

#include "gpu/backend/image.h"

struct source_line {
    uint64_t address; /* in the image: where its code begins */
    const char *file; /* without its folder; points into the image */
    uint32_t number;  /* 0 for code that has none */
};

struct source_lines {
    struct source_line *lines; /* for free() */
    size_t count, room;
};

/* As many as can be read, which may be none. */
struct source_lines source_lines_read(struct bytes image);
struct source_line source_lines_find(const struct source_lines *table, uint64_t address);

#endif
