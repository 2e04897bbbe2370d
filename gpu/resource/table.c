#include "gpu/resource/table.h"

#include <understudy/device.h>

_Static_assert((FIRST_CHUNK << CHUNKS) - FIRST_CHUNK > UST_MAX_HANDLES, "the chunks hold them all");

/* Another thread may have added the chunk meanwhile. */
static bool add_chunk(struct handle_table *table, const struct heap *heap, int chunk) {
    struct handle_slot *slots = heap_zalloc(heap, sizeof *slots * FIRST_CHUNK << chunk);
    if (slots && !atomic_compare_exchange_strong(&table->chunks[chunk],
                                                 &(struct handle_slot *){NULL}, slots))
        heap_free(heap, slots);
    return slots;
}

/* 0 if the next one needs a chunk. */
static uint32_t take_index(struct handle_table *table) {
    uint32_t index = table->first_free;
    if (index)
        table->first_free = handle_slot(table, index)->next_free;
    else if (table->chunks[handle_chunk(table->count + 1)])
        index = ++table->count;
    return index;
}

ust_status handle_take(struct handle_table *table, const struct heap *heap,
                       struct resource *resource, uint64_t *id) {
    for (;;) {
        lock_take(&table->lock);
        ust_status status = table->closed_with ? UST_E_SHUTDOWN : UST_OK;
        if (!table->first_free && table->count == UST_MAX_HANDLES)
            status = refuse(UST_E_LIMIT, "the device has UST_MAX_HANDLES handles");
        uint32_t index = status ? 0 : take_index(table);
        int next_chunk = handle_chunk(table->count + 1);
        if (index) {
            struct handle_slot *slot = handle_slot(table, index);
            slot->resource = resource;
            *id = id_make(id_generation(slot->word++), index);
        }
        lock_release(&table->lock);
        if (index || status)
            return status;
        if (!add_chunk(table, heap, next_chunk))
            return UST_E_NO_MEMORY;
    }
}

void handle_give(struct handle_table *table, uint64_t id) {
    lock_take(&table->lock);
    struct handle_slot *slot = handle_slot(table, id_index(id));
    slot->word = id_make(id_generation(id) + 1, 0);
    slot->resource = NULL;
    if (id_generation(id) + 1 != LAST_GENERATION) {
        slot->next_free = table->first_free;
        table->first_free = id_index(id);
    }
    lock_release(&table->lock);
}

struct resource *handle_retain(const struct handle_table *table, uint64_t id, bool needed) {
    struct handle_slot *slot = handle_slot(table, id_index(id));
    uint64_t wanted = needed ? SLOT_HAS_HANDLE : UINT32_MAX;
    for (uint64_t word = slot->word; id_generation(word) == id_generation(id) && word & wanted;)
        if (atomic_compare_exchange_weak(&slot->word, &word, word + 1))
            return slot->resource;
    return NULL;
}

void handles_close(struct handle_table *table) {
    lock_take(&table->lock);
    table->closed_with = MAX(table->closed_with, table->count);
    while (table->count && !handle_slot(table, table->count)->resource)
        table->count--;
    lock_release(&table->lock);
}

void handles_trim(struct handle_table *table, const struct heap *heap) {
    for (int i = table->count ? handle_chunk(table->count) + 1 : 0; i < CHUNKS; i++)
        heap_free(heap, atomic_exchange(&table->chunks[i], NULL));
}
