/* The handles of a device's resources. Slots never move, and one word holds a slot's generation and
 * its references, so checking a handle and taking a reference are one compare-and-swap. */
#ifndef GPU_RESOURCE_TABLE_H
#define GPU_RESOURCE_TABLE_H

#include "base/heap.h"
#include "base/lock.h"
#include "base/status.h"
#include "base/table.h"

struct resource;

#define SLOT_HAS_HANDLE ((uint64_t)1 << 31) /* which is one of the references below it */

struct handle_slot {
    _Atomic uint64_t word;
    struct resource
        *resource; /* NULL while the slot is free; else published by the first reference */
    uint32_t next_free;
};

enum { FIRST_CHUNK = 32, CHUNKS = 18 }; /* each twice the last */

/* A zeroed one is empty. Slot 0 is not used. */
struct handle_table {
    _Atomic(struct handle_slot *) chunks[CHUNKS];
    _Atomic uint32_t count;
    _Atomic uint32_t closed_with; /* `count`, when it was closed; or 0 */
    _Atomic uint32_t visitors;    /* look handles up, and have no pending job to show for it */
    uint32_t first_free;
    struct lock lock; /* for taking and giving slots */
};

static inline int handle_chunk(uint32_t index) {
    return 31 - __builtin_clz(index / FIRST_CHUNK + 1);
}

/* For an index up to `count`. */
static inline struct handle_slot *handle_slot(const struct handle_table *table, uint32_t index) {
    int chunk = handle_chunk(index);
    return table->chunks[chunk] + (index + FIRST_CHUNK - (FIRST_CHUNK << chunk));
}

/* The id that the slot has now, for any index. */
static inline uint64_t handle_current(const struct handle_table *table, uint32_t index) {
    return index && index <= table->count
               ? id_make(id_generation(handle_slot(table, index)->word), index)
               : 0;
}

/* Gives the resource a slot, with one reference and no handle. */
ust_status handle_take(struct handle_table *table, const struct heap *heap,
                       struct resource *resource, uint64_t *id);
/* Once it has no references. */
void handle_give(struct handle_table *table, uint64_t id);
/* Takes a reference if the id is current and has any, and its handle too if that is `needed`. */
struct resource *handle_retain(const struct handle_table *table, uint64_t id, bool needed);
/* No more are taken, and `count` falls to the last that is. */
void handles_close(struct handle_table *table);
/* Frees the chunks past `count`. Nobody may be using a count from before it fell. */
void handles_trim(struct handle_table *table, const struct heap *heap);

#endif
