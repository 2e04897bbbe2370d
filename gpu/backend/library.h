/* Shared objects that are loaded from a descriptor. */
#ifndef GPU_BACKEND_LIBRARY_H
#define GPU_BACKEND_LIBRARY_H

#include <stddef.h>

struct library;

/* Returns 0 or an errno: ENOEXEC if the loader refuses it, with its words in `detail`. */
int library_open(int fd, size_t size, struct library **opened, char *detail);
void library_close(struct library *library);
/* The symbol whose name is the two joined, or NULL. */
void *library_find(const struct library *library, const char *prefix, const char *name);
/* One of its own variables that can be written, or NULL. */
void *library_find_data(const struct library *library, const char *name, size_t *size);

#endif
