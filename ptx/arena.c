/* A bump allocator with a limit. */
#include "ptx/arena.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ptx/rewrite.h"

enum { CHUNK = 64 << 10, ALIGNMENT = 8 };
#define MOST_MEMORY ((size_t)2 << 30)

struct chunk {
    struct chunk *next;
    char bytes[];
};

void arena_fail(struct arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(arena->reason, PTX_REASON_SIZE, format, arguments);
    va_end(arguments);
    longjmp(*arena->failed, 1);
}

void *arena_take(struct arena *arena, size_t size) {
    size_t padded = round_up(size + 1, ALIGNMENT);
    if (padded > arena->left) {
        size_t room = MAX(padded, CHUNK);
        if ((arena->total += room) > MOST_MEMORY)
            arena_fail(arena, "guarding it needs more than 2 GiB of memory");
        struct chunk *chunk = calloc(1, sizeof *chunk + room);
        if (!chunk)
            arena_fail(arena, "out of memory");
        POISON(chunk->bytes, room);
        chunk->next = arena->chunks;
        arena->chunks = chunk;
        arena->next = chunk->bytes;
        arena->left = room;
    }
    void *memory = arena->next;
    arena->next += padded;
    arena->left -= padded;
    UNPOISON(memory, size);
    return memory;
}

const char *arena_format(struct arena *arena, const char *format, ...) {
    struct vector text = {0};
    va_list arguments;
    va_start(arguments, format);
    vector_print(arena, &text, format, arguments);
    va_end(arguments);
    return text.bytes;
}

void arena_free(struct arena *arena) {
    for (struct chunk *next; arena->chunks; arena->chunks = next) {
        next = arena->chunks->next;
        free(arena->chunks);
    }
    arena->left = arena->total = 0;
}

/* For `size` more bytes and a zero. */
static void make_room(struct arena *arena, struct vector *vector, size_t size) {
    if (size < vector->room - vector->size)
        return;
    vector->room = MAX(2 * vector->room, vector->size + size + 1);
    char *bytes = arena_take(arena, vector->room);
    if (vector->size)
        memcpy(bytes, vector->bytes, vector->size);
    vector->bytes = bytes;
}

void vector_add(struct arena *arena, struct vector *vector, const void *bytes, size_t size) {
    make_room(arena, vector, size);
    if (size)
        memcpy(vector->bytes + vector->size, bytes, size);
    vector->size += size;
}

void vector_print(struct arena *arena, struct vector *vector, const char *format,
                  va_list arguments) {
    size_t size = 0;
    do {
        make_room(arena, vector, size);
        va_list copy;
        va_copy(copy, arguments);
        size = (size_t)vsnprintf(vector->bytes + vector->size, vector->room - vector->size, format,
                                 copy);
        va_end(copy);
    } while (size >= vector->room - vector->size);
    vector->size += size;
}
