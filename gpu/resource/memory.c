/* A slab costs a descriptor and at least 2 MiB, so small durable buffers share slabs, sealed with
 * sealed and writable with writable. */
#include "gpu/resource/memory.h"

enum { DURABLE_ALIGNMENT = 256, SHARED_SLAB = 16 << 20, LARGEST_SHARING = 2 << 20 };

void memory_lose_context(struct resources *all) {
    pthread_mutex_lock(&all->lock);
    all->context_lost_at = ++all->epoch;
    all->core->memory_used -= all->context_bytes;
    all->context_bytes = 0;
    pthread_mutex_unlock(&all->lock);
}

void memory_spoil_slabs(struct resources *all) {
    pthread_mutex_lock(&all->lock);
    LIST_EACH (slab, &all->slabs, struct resource, sibling) {
        if (slab->state == RESOURCE_MADE) {
            slab->slab.spoiled = true;
            space_close(&slab->slab.space);
        }
    }
    pthread_mutex_unlock(&all->lock);
}

ust_status memory_charge(struct resources *all, struct resource *resource) {
    if (resource->size > all->core->memory - all->core->memory_used)
        return UST_E_DEVICE_MEMORY;
    all->core->memory_used += resource->charged = resource->size;
    return UST_OK;
}

void memory_note_made(struct resources *all, struct resource *resource) {
    if (resource_is_buffer(resource))
        resource->buffer.made_in = all->epoch;
    if (resource->kind == RESOURCE_DEVICE)
        all->context_bytes += resource->charged;
}

/* The loss of a context has refunded its buffers. */
void memory_refund(struct resources *all, struct resource *resource) {
    bool in_context = resource->kind == RESOURCE_DEVICE && resource->state == RESOURCE_MADE;
    if (!all->closed && !(in_context && buffer_damage(all, resource) == UST_E_STALE)) {
        all->core->memory_used -= resource->charged;
        all->context_bytes -= in_context ? resource->charged : 0;
    }
    resource->charged = 0;
    if (resource->kind == RESOURCE_SLAB)
        space_close(&resource->slab.space);
}

static size_t padded_size(const struct resource *buffer) {
    return round_up(MAX(buffer->size, 1), DURABLE_ALIGNMENT);
}

size_t memory_slab_size(const struct resource *buffer) {
    size_t size = padded_size(buffer);
    return size <= LARGEST_SHARING ? SHARED_SLAB : round_up(size, SLAB_GRAIN);
}

bool memory_place_buffer(struct resources *all, struct resource *buffer, bool thorough) {
    buffer->extent.size = padded_size(buffer);
    while (buffer->extent.size <= LARGEST_SHARING &&
           extent_place(&buffer->extent, &all->slab_gaps[buffer->sealed], thorough)) {
        struct resource *slab = OWNER(buffer->extent.space, struct resource, slab.space);
        if ((buffer->parent = handle_retain(&all->table, slab->id, false)))
            return true;
        extent_remove(&buffer->extent); /* another thread is releasing that one */
        space_close(&slab->slab.space);
    }
    buffer->extent = (struct extent){0};
    return false;
}

ust_status memory_place_slab(struct resources *all, struct resource *slab,
                             struct resource *buffer) {
    ust_status status = memory_charge(all, slab);
    if (status)
        return status;
    slab->extent.size = slab->size;
    if (!extent_place(&slab->extent, &all->arena_gaps, false) &&
        !extent_place(&slab->extent, &all->arena_gaps, true)) {
        memory_refund(all, slab);
        return refuse(UST_E_DEVICE_MEMORY, "the addresses of durable memory are too fragmented");
    }
    list_append(&all->slabs, &slab->sibling);
    all->writable_slabs += !slab->sealed;
    if (padded_size(buffer) <= LARGEST_SHARING) {
        space_open(&slab->slab.space, &all->slab_gaps[slab->sealed], slab->size);
        buffer->extent.size = padded_size(buffer);
        extent_place_after(&buffer->extent, &slab->slab.space.start);
    }
    buffer->parent = slab;
    return UST_OK;
}

/* A slab's addresses are free at once: each worker drops it before it maps a later one. */
void memory_vacate(struct resources *all, struct resource *resource) {
    memory_refund(all, resource);
    if (!resource->extent.space)
        return;
    extent_remove(&resource->extent);
    if (resource->kind == RESOURCE_SLAB) {
        list_remove(&all->slabs, &resource->sibling);
        all->writable_slabs -= !resource->sealed;
    }
}
