/* The memory of one rewrite, which is freed at once, and its one way of giving up. */
#ifndef PTX_ARENA_H
#define PTX_ARENA_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/compiler.h"

struct arena {
    struct chunk *chunks;
    char *next;
    size_t left, total;
    jmp_buf *failed;
    char *reason;
};

/* Bytes that grow. A zeroed one is empty. */
struct vector {
    char *bytes;
    size_t size, room;
};

/* Writes the reason, and jumps to `failed`. */
_Noreturn void arena_fail(struct arena *arena, const char *format, ...) PRINTF(2, 3);
/* Zeroed. */
void *arena_take(struct arena *arena, size_t size);
#define ARENA_ARRAY(arena, type, count) ((type *)arena_take(arena, sizeof(type) * (count)))
#define ARENA_NEW(arena, type) ARENA_ARRAY(arena, type, 1)
const char *arena_format(struct arena *arena, const char *format, ...) PRINTF(2, 3);
/* It can be used again. */
void arena_free(struct arena *arena);

void vector_add(struct arena *arena, struct vector *vector, const void *bytes, size_t size);
void vector_print(struct arena *arena, struct vector *vector, const char *format, va_list arguments)
    PRINTF(3, 0);

#endif
