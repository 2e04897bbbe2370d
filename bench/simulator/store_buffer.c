/* A ring of stores, which become visible in order. */
#include "store_buffer.h"

#include <string.h>

#include "base/compiler.h"

static struct buffered_store *store_at(struct store_buffer *buffer, unsigned position) {
    return &buffer->stores[position % BUFFERED_STORES];
}

static void copy(void *to, const void *from, size_t size) {
    if (size == sizeof(uint64_t)) /* most are, and this needs no call */
        memcpy(to, from, sizeof(uint64_t));
    else
        memcpy(to, from, size);
}

void store_buffer_add(struct store_buffer *buffer, void *address, size_t size,
                      picoseconds visible_at) {
    for (size_t done = 0; done < size; done += WIDEST_STORE) {
        if (buffer->end - buffer->oldest == BUFFERED_STORES)
            buffer->oldest++;
        struct buffered_store *store = store_at(buffer, buffer->end++);
        store->address = (char *)address + done;
        store->size = MIN(size - done, (size_t)WIDEST_STORE);
        store->visible_at = visible_at;
        copy(store->other_bytes, store->address, store->size);
    }
}

void store_buffer_age(struct store_buffer *buffer, picoseconds now) {
    while (buffer->oldest != buffer->end && store_at(buffer, buffer->oldest)->visible_at <= now)
        buffer->oldest++;
}

void store_buffer_hold(struct store_buffer *buffer, picoseconds span) {
    for (unsigned position = buffer->oldest; position != buffer->end; position++)
        store_at(buffer, position)->visible_at += span;
}

static void exchange(struct buffered_store *store) {
    char bytes[WIDEST_STORE];
    copy(bytes, store->address, store->size);
    copy(store->address, store->other_bytes, store->size);
    copy(store->other_bytes, bytes, store->size);
}

void store_buffer_hide(struct store_buffer *buffer) {
    for (unsigned position = buffer->end; position != buffer->oldest;)
        exchange(store_at(buffer, --position));
}

void store_buffer_show(struct store_buffer *buffer) {
    for (unsigned position = buffer->oldest; position != buffer->end; position++)
        exchange(store_at(buffer, position));
}

void store_buffer_drain_hidden(struct store_buffer *buffer) {
    store_buffer_show(buffer);
    store_buffer_drain(buffer);
}
