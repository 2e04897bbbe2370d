/* The stores that a core has made and others cannot see yet, as on x86, where a load may pass an
 * earlier store. Instrumented code writes memory itself, so the buffer keeps the bytes that were
 * there, and puts them back while other cores run. */
#ifndef SIMULATOR_STORE_BUFFER_H
#define SIMULATOR_STORE_BUFFER_H

#include <stddef.h>

#include "costs.h"

enum { BUFFERED_STORES = 32, WIDEST_STORE = 16 };

struct store_buffer {
    unsigned oldest, end; /* they only grow */
    struct buffered_store {
        void *address;
        size_t size;
        picoseconds visible_at;
        char other_bytes[WIDEST_STORE]; /* the old ones while shown, the new ones while hidden */
    } stores[BUFFERED_STORES];
};

/* For the running core, whose stores are in memory. A store is added just before it is made. */
void store_buffer_add(struct store_buffer *buffer, void *address, size_t size,
                      picoseconds visible_at);
void store_buffer_age(struct store_buffer *buffer, picoseconds now);
/* Keeps what it holds for `span` longer. */
void store_buffer_hold(struct store_buffer *buffer, picoseconds span);
void store_buffer_hide(struct store_buffer *buffer);

static inline void store_buffer_drain(struct store_buffer *buffer) {
    buffer->oldest = buffer->end;
}

/* For the other cores. */
void store_buffer_show(struct store_buffer *buffer);
void store_buffer_drain_hidden(struct store_buffer *buffer);

#endif
