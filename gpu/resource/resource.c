#include "gpu/resource/resource.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/assert.h"
#include "base/fd.h"
#include "gpu/resource/lease.h"

ust_status resource_create(struct resources *all, enum resource_kind kind, const char *name,
                           ust_address address, struct resource **resource) {
    const struct heap *heap = core_heap(all->core);
    size_t length = name ? strlen(name) : 0;
    struct resource *made = heap_zalloc(heap, sizeof *made + length + 1);
    if (!made)
        return UST_E_NO_MEMORY;
    made->kind = kind;
    atomic_init(&made->state, RESOURCE_MADE); /* a lease is never requested */
    atomic_init(&made->keepers, 1);
    atomic_init(&made->fd_users, 1);
    atomic_init(&made->replica.position, UINT64_MAX);
    made->fd = -1;
    if (name)
        memcpy(made->name, name, length + 1);
    size_t room =
        length + (1 << kind & (KINDS_MODULE | KINDS_IN_MODULE) ? REFUSAL_SIZE : 2 * CAUSE_SIZE);
    ust_status status = completion_create(all->core->system, address, room, &made->completion);
    if (status || (status = handle_take(&all->table, heap, made, &made->id))) {
        heap_free(heap, made->completion);
        heap_free(heap, made);
        return status;
    }
    made->word = &handle_slot(&all->table, id_index(made->id))->word;
    *resource = made;
    return UST_OK;
}

/* ---- Requests ---- */

static void hand_over(struct resources *all, struct resource *resource) {
    if (!resource->is_handed)
        list_append(&all->handed, &resource->handed);
    resource->is_handed = true;
}

static void enqueue(struct resources *all, struct resource *resource) {
    resource->state = RESOURCE_REQUESTED;
    resource->was_requested = true;
    *resource->word += request_has_reference(resource);
    all->requested++;
    hand_over(all, resource);
}

/* `*slab` is a new one, which is used only if there is no room elsewhere. Without one, this asks
 * for one with UST_E_FULL. */
static ust_status place_durable(struct resources *all, struct resource *buffer,
                                struct resource **slab) {
    if (buffer->size > all->core->memory)
        return UST_E_DEVICE_MEMORY;
    if (memory_place_buffer(all, buffer, false))
        return UST_OK;
    if (!*slab)
        return UST_E_FULL;
    (*slab)->size = memory_slab_size(buffer);
    (*slab)->sealed = buffer->sealed;
    ust_status status = memory_place_slab(all, *slab, buffer);
    if (status)
        return memory_place_buffer(all, buffer, true) ? UST_OK : status;
    enqueue(all, *slab);
    *slab = NULL;
    return UST_OK;
}

/* A variable has one handle, since two would each have their own idea of what it was set to. */
static ust_status join_module(struct resource *resource) {
    struct list *members = &resource->parent->module.kernels;
    if (!resource_has_handle(resource->parent))
        return UST_E_FREED;
    if (resource->kind == RESOURCE_VARIABLE)
        LIST_EACH (other, members, struct resource, sibling)
            if (other->kind == RESOURCE_VARIABLE && other->state != RESOURCE_REFUSED &&
                strcmp(other->name, resource->name) == 0)
                return refuse(UST_E_NAME_TAKEN, "the variable has a handle already");
    list_append(members, &resource->sibling);
    return UST_OK;
}

static ust_status try_request(struct resources *all, struct resource *resource,
                              struct resource **slab, uint64_t *device, uint64_t *id) {
    pthread_mutex_lock(&all->lock);
    ust_status status = core_admits(all->core);
    if (!status && resource->kind == RESOURCE_DEVICE)
        status = memory_charge(all, resource);
    else if (!status && resource->kind == RESOURCE_DURABLE)
        status = place_durable(all, resource, slab);
    else if (!status && resource_is_in_module(resource))
        status = join_module(resource);
    if (!status) {
        enqueue(all, resource);
        if (resource->kind != RESOURCE_STREAM)
            *resource->word |= SLOT_HAS_HANDLE;
        *device = all->core->id;
        *id = resource->id;
    }
    pthread_mutex_unlock(&all->lock);
    return status;
}

ust_status resource_request(struct resources *all, struct resource *resource, uint64_t *device,
                            uint64_t *id) {
    struct resource *slab = NULL;
    ust_status status = try_request(all, resource, &slab, device, id);
    if (status == UST_E_FULL &&
        !(status = resource_create(all, RESOURCE_SLAB, NULL, UST_NOWHERE, &slab)))
        status = try_request(all, resource, &slab, device, id);
    resource_release(all, slab);
    if (status) {
        resource_release(all, resource);
        return status;
    }
    core_wake(all->core);
    return UST_OK;
}

ust_status resource_renew(struct resources *all, struct resource *buffer) {
    pthread_mutex_lock(&all->lock);
    ust_status status = core_admits(all->core);
    if (!status && !(status = memory_charge(all, buffer)))
        enqueue(all, buffer);
    pthread_mutex_unlock(&all->lock);
    core_wake(all->core);
    return status;
}

struct resource *resources_take(struct resources *all, bool *released) {
    pthread_mutex_lock(&all->lock);
    struct resource *resource = OWNER(list_shift(&all->handed), struct resource, handed);
    if (resource) {
        resource->is_handed = false;
        *released = resource->released;
    }
    pthread_mutex_unlock(&all->lock);
    return resource;
}

/* ---- References ---- */

static const char *words_for_null(unsigned kinds) {
    if (kinds == KINDS_BUFFER)
        return "the handle of a buffer or its pool is null";
    if (kinds == KINDS_PREPARED || kinds == KINDS_OUTCOME)
        return kinds == KINDS_OUTCOME ? "a job's id is null" : "the prepared job's handle is null";
    return kinds == KINDS_KERNEL ? "the kernel's handle is null" : "the module's handle is null";
}

ust_status resource_find(struct resources *all, uint64_t owner, uint64_t id, unsigned kinds,
                         struct resource **resource) {
    if (!owner)
        return refuse(UST_E_NULL_HANDLE, words_for_null(kinds));
    if (owner != all->core->id || !id_index(id))
        return UST_E_FOREIGN;
    if (id_index(id) > all->table.count)
        return id_index(id) > all->table.closed_with ? UST_E_FOREIGN : UST_E_FREED;
    struct resource *found = handle_retain(&all->table, id, true);
    if (!found)
        return UST_E_FREED;
    if (!(kinds & 1U << found->kind)) {
        resource_release(all, found);
        return refuse(UST_E_INVALID, "the handle is of another kind than this call needs");
    }
    *resource = found;
    return UST_OK;
}

/* One that has a reference cannot get past let_go while the lock is held. */
bool resource_name_kernel(struct resources *all, uint64_t id, struct kernel_name *name) {
    if (!id_index(id) || id_index(id) > all->table.count)
        return false;
    const struct handle_slot *slot = handle_slot(&all->table, id_index(id));
    pthread_mutex_lock(&all->lock);
    uint64_t word = slot->word;
    bool found = id_generation(word) == id_generation(id) && (uint32_t)word &&
                 slot->resource->kind == RESOURCE_KERNEL;
    if (found) {
        snprintf(name->text, sizeof name->text, "%s", slot->resource->name);
        name->native = slot->resource->kernel.native;
    }
    pthread_mutex_unlock(&all->lock);
    return found;
}

static bool clear_handle(struct resource *resource) {
    return atomic_fetch_and(resource->word, ~SLOT_HAS_HANDLE) & SLOT_HAS_HANDLE;
}

/* Only a kernel that has a handle is in its module's list. */
static struct resource *take_kernel(struct resources *all, struct resource *module,
                                    struct resource *kernel) {
    pthread_mutex_lock(&all->lock);
    if (!kernel)
        kernel = OWNER(module->module.kernels.first, struct resource, sibling);
    if (kernel && clear_handle(kernel))
        list_remove(&module->module.kernels, &kernel->sibling);
    else
        kernel = NULL;
    pthread_mutex_unlock(&all->lock);
    return kernel;
}

bool resource_free_handle(struct resources *all, struct resource *resource) {
    if (resource_is_in_module(resource) ? !take_kernel(all, resource->parent, resource)
                                        : !clear_handle(resource))
        return false;
    if (resource->kind == RESOURCE_MODULE)
        for (struct resource *kernel; (kernel = take_kernel(all, resource, NULL));)
            resource_release(all, kernel);
    resource_release(all, resource);
    return true;
}

static void unlist(struct resources *all, struct resource *resource) {
    memory_vacate(all, resource);
    if (resource->kind == RESOURCE_KERNEL && resource->kernel.listed)
        hash_remove(&all->kernels, &resource->kernel.entry);
}

/* With its last reference. No worker knows a lease or a durable buffer, only its parent. */
static void let_go(struct resources *all, struct resource *resource) {
    resource_close_fd(resource);
    if (resource_is_lease(resource))
        lease_return(all, resource);
    else if (resource->kind == RESOURCE_HOST && resource->buffer.mapping)
        munmap(resource->buffer.mapping, MAX(resource->size, 1));
    pthread_mutex_lock(&all->lock);
    unlist(all, resource);
    resource->released = true;
    bool handed = resource->was_requested && !all->closed &&
                  (resource->kind != RESOURCE_DURABLE || resource->state == RESOURCE_REQUESTED);
    if (handed) {
        all->core->unseen += resource_is_replicated(resource);
        all->drops_begun += resource_is_on_card(resource);
        hand_over(all, resource);
    }
    pthread_mutex_unlock(&all->lock);
    if (handed)
        core_wake(all->core);
    else
        resource_destroy(all, resource);
}

/* It goes first, so that workers drop it before what it stands on. */
static void let_go_with_kernels(struct resources *all, struct resource *resource) {
    resource->keepers++;
    let_go(all, resource);
    for (uint32_t i = 0; i < resource->prepared.kernel_count; i++)
        resource_release(all, resource->prepared.kernels[i]);
    resource_unkeep(all, resource);
}

void resource_release(struct resources *all, struct resource *resource) {
    while (resource) {
        uint32_t left = (uint32_t)(atomic_fetch_sub(resource->word, 1) - 1);
        INVARIANT(left != SLOT_HAS_HANDLE && left != UINT32_MAX);
        if (left)
            return;
        struct resource *parent = resource->parent;
        if (resource->kind == RESOURCE_PREPARED)
            let_go_with_kernels(all, resource);
        else
            let_go(all, resource);
        resource = parent;
    }
}

void resource_unkeep(struct resources *all, struct resource *resource) {
    if (--resource->keepers)
        return;
    const struct heap *heap = core_heap(all->core);
    heap_free(heap, resource->completion); /* if it was never requested */
    heap_free(heap, resource->refusal);
    if (KINDS_ORDERED & 1 << resource->kind &&
        resource->buffer.doubts != &resource->buffer.only_doubt)
        heap_free(heap, resource->buffer.doubts);
    if (resource->kind == RESOURCE_HOST)
        heap_free(heap, resource->buffer.pool);
    else if (resource->kind == RESOURCE_KERNEL)
        heap_free(heap, resource->kernel.why_not);
    if (resource->kind == RESOURCE_PREPARED) {
        heap_free(heap, (void *)resource->prepared.kernels);
        heap_free(heap, resource->prepared.model);
    }
    heap_free(heap, resource);
}

void resource_destroy(struct resources *all, struct resource *resource) {
    INVARIANT(!resource->replica.list && !resource->is_handed);
    handle_give(&all->table, resource->id);
    resource_unkeep(all, resource);
}

/* ---- Descriptors ---- */

bool resource_borrow_fd(struct resource *resource) {
    for (uint32_t users = resource->fd_users; users & 1;)
        if (atomic_compare_exchange_weak(&resource->fd_users, &users, users + 2))
            return true;
    return false;
}

void resource_return_fd(struct resource *resource) {
    if (atomic_fetch_sub(&resource->fd_users, 2) == 2)
        fd_close(&resource->fd);
}

void resource_close_fd(struct resource *resource) {
    if (atomic_fetch_and(&resource->fd_users, ~1U) == 1)
        fd_close(&resource->fd);
}

/* ---- The end ---- */

bool resources_close(struct resources *all) {
    pthread_mutex_lock(&all->lock);
    bool closed = all->closed = list_empty(&all->handed);
    if (closed)
        all->core->memory_used = 0;
    pthread_mutex_unlock(&all->lock);
    if (!closed)
        return false;
    handles_close(&all->table);
    if (!all->table.visitors && !all->core->pending)
        handles_trim(&all->table, core_heap(all->core));
    return true;
}

void resources_destroy(struct resources *all) {
    INVARIANT(all->closed);
    for (uint32_t i = 1; i <= all->table.count; i++) {
        struct handle_slot *slot = handle_slot(&all->table, i);
        if (slot->word & SLOT_HAS_HANDLE)
            resource_free_handle(all, slot->resource);
    }
    hash_destroy(&all->kernels, core_heap(all->core));
    handles_close(&all->table);
    INVARIANT(!all->table.count);
    handles_trim(&all->table, core_heap(all->core));
}
