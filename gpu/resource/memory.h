/* The card's memory: the account of it, the places of durable buffers, and what can be trusted.
 *
 * Each event that can damage buffers takes the next *epoch*: the loss of a context, a fault that
 * may have written anywhere, or doubt about one job's output. A buffer is made or trusted from some
 * epoch on, and is damaged if such an event has a later one. So a failover visits no buffer. */
#ifndef GPU_RESOURCE_MEMORY_H
#define GPU_RESOURCE_MEMORY_H

#include "gpu/resource/types.h"

/* The epoch of the latest event that concerns the buffer. */
static inline uint64_t buffer_damaged_at(const struct resources *all,
                                         const struct resource *buffer) {
    uint64_t own = buffer->buffer.distrusted_at;
    uint64_t shared = 0;
    if (buffer->kind == RESOURCE_DEVICE)
        shared = all->context_lost_at;
    else if (buffer->kind == RESOURCE_DURABLE && !buffer->sealed)
        shared = all->scribbled_at;
    return MAX(own, shared);
}

/* UST_OK, UST_E_STALE or UST_E_SUSPECT. */
static inline ust_status buffer_damage(const struct resources *all, const struct resource *buffer) {
    if (buffer->kind == RESOURCE_DURABLE && buffer->parent->slab.spoiled)
        return UST_E_STALE;
    if (buffer->kind == RESOURCE_HOST || buffer->kind == RESOURCE_VARIABLE)
        return UST_OK;
    uint64_t made_in = buffer->state == RESOURCE_MADE ? buffer->buffer.made_in : UINT64_MAX;
    uint64_t trusted_from = buffer->buffer.trusted_from;
    if (buffer->kind == RESOURCE_DEVICE && all->context_lost_at > made_in)
        return UST_E_STALE;
    bool exposed = buffer->kind == RESOURCE_DURABLE && !buffer->sealed;
    return buffer->buffer.distrusted_at > trusted_from ||
                   (exposed && all->scribbled_at > MAX(made_in, trusted_from))
               ? UST_E_SUSPECT
               : UST_OK;
}

static inline void epoch_raise(_Atomic uint64_t *epoch, uint64_t to) {
    for (uint64_t now = *epoch; now < to && !atomic_compare_exchange_weak(epoch, &now, to);) {
    }
}

static inline void buffer_distrust(struct resources *all, struct resource *buffer) {
    epoch_raise(&buffer->buffer.distrusted_at, ++all->epoch);
}

/* For the DeviceActor, at a loss. These take the lock. */
void memory_lose_context(struct resources *all);
static inline void memory_distrust_writable(struct resources *all) {
    all->scribbled_at = ++all->epoch;
}
/* The driver retires a bad page only once it is freed, so no slab that exists may be used again. */
void memory_spoil_slabs(struct resources *all);

/* The rest need the lock. */
ust_status memory_charge(struct resources *all, struct resource *resource);
void memory_note_made(struct resources *all, struct resource *resource);
void memory_refund(struct resources *all, struct resource *resource);
/* The size of the slab that a durable buffer needs if there is no room for it. */
size_t memory_slab_size(const struct resource *buffer);
/* In a slab that exists, to which it takes a reference. */
bool memory_place_buffer(struct resources *all, struct resource *buffer, bool thorough);
/* Charges and places a new slab, with the buffer in it. */
ust_status memory_place_slab(struct resources *all, struct resource *slab, struct resource *buffer);
/* Undoes all that the above have done for it. */
void memory_vacate(struct resources *all, struct resource *resource);

#endif
