/* The table of handles, and a resource's life. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "gpu/job.h"

enum { REFUSED_KERNELS_KEPT = 256 };

static ust_status take_slot(ust_device *device, uint32_t *slot) {
    struct resources *all = &device->resources;
    if (all->first_free) {
        *slot = all->first_free;
        all->first_free = all->slots[*slot].next_free;
        return UST_OK;
    }
    if (all->count == UST_MAX_HANDLES)
        return refuse(UST_E_LIMIT, "the device has UST_MAX_HANDLES handles");
    if (all->count + 1 >= all->capacity) {
        uint32_t capacity = MAX(2 * all->capacity, 64);
        struct resource_slot *slots = heap_zalloc(&device->system->heap, capacity * sizeof *slots);
        if (!slots)
            return UST_E_NO_MEMORY;
        if (all->slots)
            memcpy(slots, all->slots, all->capacity * sizeof *slots);
        heap_free(&device->system->heap, all->slots);
        all->slots = slots;
        all->capacity = capacity;
    }
    *slot = ++all->count;
    return UST_OK;
}

ust_status resource_create(ust_device *device, enum resource_kind kind, const char *name,
                           ust_address address, struct resource **resource) {
    size_t length = name ? strlen(name) : 0;
    struct resource *made = heap_zalloc(&device->system->heap, sizeof *made + length + 1);
    if (!made)
        return UST_E_NO_MEMORY;
    ust_status status = completion_create(
        device->system, address, length + 1 + sizeof made->refusal->detail, &made->completion);
    if (!status)
        status = take_slot(device, &made->slot);
    if (status) {
        heap_free(&device->system->heap, made->completion);
        heap_free(&device->system->heap, made);
        return status;
    }
    made->kind = kind;
    made->state = RESOURCE_MADE; /* until plan_request: there is no request to end yet */
    made->references = 1;
    made->fd = -1;
    if (name)
        memcpy(made->name, name, length + 1);
    *resource = device->resources.slots[made->slot].resource = made;
    return UST_OK;
}

uint64_t resource_id(const ust_device *device, const struct resource *resource) {
    return id_make(device->resources.slots[resource->slot].generation, resource->slot);
}

uint64_t resource_issue(ust_device *device, struct resource *resource) {
    resource->has_handle = true;
    plan_request(device, resource);
    return resource_id(device, resource);
}

static const char *words_for_null(unsigned kinds) {
    if (kinds == KINDS_BUFFER)
        return "the handle of a buffer or its pool is null";
    return kinds == KINDS_KERNEL ? "the kernel's handle is null" : "the module's handle is null";
}

ust_status resource_find(ust_device *device, uint64_t owner, uint64_t id, unsigned kinds,
                         struct resource **resource) {
    if (!owner)
        return refuse(UST_E_NULL_HANDLE, words_for_null(kinds));
    if (owner != device->id || !id_index(id) || id_index(id) > device->resources.count)
        return UST_E_FOREIGN;
    const struct resource_slot *slot = &device->resources.slots[id_index(id)];
    if (slot->generation != id_generation(id) || !slot->resource || !slot->resource->has_handle)
        return UST_E_FREED;
    if (!(kinds & 1U << slot->resource->kind))
        return refuse(UST_E_INVALID, "the handle is of another kind than this call needs");
    *resource = slot->resource;
    return UST_OK;
}

static bool is_refused_kernel(const struct resource *resource) {
    return resource->kind == RESOURCE_KERNEL && resource->state == RESOURCE_REFUSED &&
           resource->has_handle;
}

void resource_free_handle(ust_device *device, struct resource *resource) {
    if (is_refused_kernel(resource)) {
        list_remove(&device->resources.refused_kernels, &resource->refused);
        device->resources.refused_count--;
    }
    resource->has_handle = false;
    warm_ups_drop_naming(device, resource);
    resource_release(device, resource);
}

void resources_trim(ust_device *device) {
    struct resources *all = &device->resources;
    while (all->refused_count > REFUSED_KERNELS_KEPT)
        resource_free_handle(device, OWNER(all->refused_kernels.first, struct resource, refused));
}

static void refund(ust_device *device, struct resource *resource) {
    device->info.memory_used -= resource->charged;
    resource->charged = 0;
}

static void describe(const struct resource *resource, const struct failure *failure,
                     const char *log, char *text, size_t size) {
    int length = 0;
    if (resource->kind == RESOURCE_KERNEL)
        length = snprintf(text, size, "kernel %.200s: ", resource->name);
    else if (resource->kind != RESOURCE_MODULE && resource->kind != RESOURCE_STREAM)
        length = snprintf(text, size, "%zu bytes: ", resource->size);
    /* The cause has the log's first line. */
    const char *more = log ? strchr(log, '\n') : NULL;
    snprintf(text + length, size - (size_t)length, "%s%s", failure->cause,
             more && more[1] ? more : "");
}

void resource_settle(ust_device *device, struct resource *resource, const struct failure *failure,
                     const char *log) {
    struct refusal refusal;
    struct verdict verdict = {.generation = device->info.generation,
                              .failure = failure,
                              .kernel = resource->kind == RESOURCE_KERNEL ? resource->name : NULL};
    resource->state = failure ? RESOURCE_REFUSED : RESOURCE_MADE;
    if (failure) {
        refusal.failure = *failure;
        describe(resource, failure, log, refusal.detail, sizeof refusal.detail);
        verdict.outcome = device_takes_work(device) ? UST_FAILED : UST_NOT_STARTED;
        verdict.detail = refusal.detail;
        resource->refused_with = failure->status;
        if ((resource->refusal = heap_alloc(&device->system->heap, sizeof refusal)))
            *resource->refusal = refusal;
        refund(device, resource);
        if (resource->kind == RESOURCE_MODULE)
            fd_close(&resource->fd);
        if (resource->pool)
            buffer_pool_refuse(resource);
    }
    if (is_refused_kernel(resource)) {
        list_append(&device->resources.refused_kernels, &resource->refused);
        device->resources.refused_count++;
    }
    completion_post(device->system, &resource->completion, &verdict);
    device->resources.requested--;
    resource_release(device, resource); /* the request's */
}

static void leave_parent(ust_device *device, struct resource *resource) {
    struct resources *all = &device->resources;
    if (resource->kind == RESOURCE_KERNEL && resource->parent)
        list_remove(&resource->parent->kernels, &resource->sibling);
    if (resource->kind == RESOURCE_DURABLE && resource->parent)
        space_remove(&resource->parent->space, &resource->extent);
    if (resource->variables)
        list_remove(&all->with_variables, &resource->sibling);
    if (resource_is_lease(resource))
        buffer_pool_take_back(device, resource);
    if (resource->kind == RESOURCE_SLAB && resource->space.size) {
        list_remove(&all->slabs, &resource->sibling);
        space_remove(&all->arena, &resource->extent); /* each worker drops it before it goes on */
        all->writable_slabs -= !resource->sealed;
    }
}

/* Returns whether that was the last reference. Memory that only its own request refers to is for
 * nobody, so that request is done. */
static bool let_go(ust_device *device, struct resource *resource) {
    if (--resource->references != 1 || resource->state != RESOURCE_REQUESTED ||
        !((KINDS_BUFFER | 1 << RESOURCE_SLAB) & 1 << resource->kind))
        return !resource->references;
    completion_post(device->system, &resource->completion,
                    &(struct verdict){.generation = device->info.generation});
    device->resources.requested--;
    resource->references = 0;
    return true;
}

void resource_release(ust_device *device, struct resource *resource) {
    while (resource && let_go(device, resource)) {
        struct resource *parent = resource->parent;
        leave_parent(device, resource);
        refund(device, resource);
        fd_close(&resource->fd);
        if (resource->mapping)
            munmap(resource->mapping, MAX(resource->size, 1));
        resource->mapping = NULL;
        resource->state = RESOURCE_DROPPING;
        device->resources.dropping++;
        if (resource->holders)
            plan_touch(device, resource);
        else
            resource_destroy(device, resource);
        resource = parent;
    }
}

void resource_destroy(ust_device *device, struct resource *resource) {
    struct resources *all = &device->resources;
    struct resource_slot *slot = &all->slots[resource->slot];
    plan_remove(device, resource);
    all->dropping--;
    slot->resource = NULL;
    if (++slot->generation != LAST_GENERATION) {
        slot->next_free = all->first_free;
        all->first_free = resource->slot;
    }
    heap_free(&device->system->heap, resource->completion); /* if it was never issued */
    heap_free(&device->system->heap, resource->refusal);
    heap_free(&device->system->heap, resource->pool);
    heap_free(&device->system->heap, resource);
}

void resources_destroy(ust_device *device) {
    struct resources *all = &device->resources;
    for (uint32_t i = 1; i <= all->count; i++) {
        struct resource *resource = all->slots[i].resource;
        if (resource && (resource->has_handle || resource->kind == RESOURCE_STREAM))
            resource_free_handle(device, resource);
    }
    heap_free(&device->system->heap, all->slots);
}
