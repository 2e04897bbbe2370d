/* An id is never given out twice. */
#include "services/device_pool/pooled.h"

#include <string.h>

#include "base/random.h"

static void free_on(const ust_device_pool *pool, enum pooled_kind kind, uint32_t index,
                    uint64_t id) {
    const struct member *member = &pool->members[index];
    if (id && kind == POOLED_MODULE)
        ust_module_free(member->device, (ust_module){member->id, id});
    else if (id && kind != POOLED_KERNEL)
        ust_buffer_free(member->device, (ust_buffer){member->id, id});
}

static uint64_t freeable_id(const struct pooled *resource, uint32_t member) {
    uint64_t id = resource->ids[member];
    return member == resource->origin && id == resource->origin_id ? 0 : id;
}

static void destroy(const ust_device_pool *pool, struct freed *freed) {
    struct pooled *resource = OWNER(freed, struct pooled, freed);
    EACH_MEMBER (i, pool, pool->everyone) {
        free_on(pool, resource->kind, i, freeable_id(resource, i));
        free_on(pool, resource->kind, i, i == resource->origin ? resource->origin_id : 0);
    }
    heap_free(&pool->system->heap, resource->recipe);
    heap_free(&pool->system->heap, resource);
}

static struct pooled *create(ust_device_pool *pool, enum pooled_kind kind, uint64_t device,
                             uint64_t id) {
    const struct heap *heap = &pool->system->heap;
    struct pooled *resource = heap_zalloc(heap, sizeof *resource + pool->count * sizeof(uint64_t));
    if (!resource)
        return NULL;
    *resource = (struct pooled){.entry.hash = random_mix(device ^ id),
                                .freed.destroy = destroy,
                                .kind = kind,
                                .device = device,
                                .id = id,
                                .references = 1};
    if (hash_insert(&pool->resources, heap, &resource->entry)) {
        list_append(&pool->listed, &resource->listed);
        return resource;
    }
    heap_free(heap, resource);
    return NULL;
}

struct pooled *pooled_create(ust_device_pool *pool, enum pooled_kind kind, void *recipe,
                             size_t size) {
    struct pooled *resource = create(pool, kind, pool->id, ++pool->last_serial);
    if (resource) {
        resource->recipe = recipe;
        resource->size = size;
    } else {
        heap_free(&pool->system->heap, recipe);
    }
    return resource;
}

struct pooled *pooled_for_kernel(ust_device_pool *pool, struct pooled *module, const char *name) {
    uint64_t hash = hash_text(module->entry.hash, name);
    for (struct hash_entry *entry = hash_chain(&pool->kernels, hash); entry; entry = entry->next) {
        struct pooled *kernel = OWNER(entry, struct pooled, by_name);
        if (kernel->module == module && strcmp(kernel->recipe, name) == 0) {
            kernel->references++;
            return kernel;
        }
    }
    size_t size = strlen(name) + 1;
    void *copy = heap_alloc(&pool->system->heap, size);
    struct pooled *kernel =
        copy ? pooled_create(pool, POOLED_KERNEL, memcpy(copy, name, size), size) : NULL;
    if (!kernel)
        return NULL;
    kernel->by_name.hash = hash;
    if (!hash_insert(&pool->kernels, &pool->system->heap, &kernel->by_name)) {
        pooled_release(pool, kernel);
        return NULL;
    }
    kernel->module = module;
    module->references++;
    list_append(&module->kernels, &kernel->sibling);
    return kernel;
}

static struct pooled *look_up(const ust_device_pool *pool, uint64_t device, uint64_t id) {
    for (struct hash_entry *entry = hash_chain(&pool->resources, random_mix(device ^ id)); entry;
         entry = entry->next) {
        struct pooled *resource = OWNER(entry, struct pooled, entry);
        if (resource->device == device && resource->id == id)
            return resource;
    }
    return NULL;
}

struct pooled *pooled_for_buffer(ust_device_pool *pool, uint64_t device, uint64_t id) {
    struct pooled *resource = look_up(pool, device, id);
    if (!resource)
        return create(pool, POOLED_OWN, device, id);
    resource->references++;
    return resource;
}

ust_status pooled_find(const ust_device_pool *pool, uint64_t device, uint64_t id, unsigned kinds,
                       struct pooled **resource) {
    if (!device)
        return UST_E_NULL_HANDLE;
    if (device != pool->id)
        return refuse(UST_E_FOREIGN, "the handle is not of this pool");
    if (!(*resource = look_up(pool, device, id)) || !(*resource)->has_handle)
        return UST_E_FREED;
    if (!(kinds & 1U << (*resource)->kind))
        return refuse(UST_E_INVALID, "the handle is of another kind than this call needs");
    return UST_OK;
}

void pooled_release(ust_device_pool *pool, struct pooled *resource) {
    if (!resource || --resource->references)
        return;
    hash_remove(&pool->resources, &resource->entry);
    list_remove(&pool->listed, &resource->listed);
    if (resource->has_changed)
        list_remove(&pool->changed, &resource->changed);
    if (resource->module) {
        hash_remove(&pool->kernels, &resource->by_name);
        list_remove(&resource->module->kernels, &resource->sibling);
        pooled_release(pool, resource->module);
    }
    list_append(&pool->freed, &resource->freed.node);
}

void pooled_shrink_tables(ust_device_pool *pool) {
    if (pool->resources.count)
        return;
    hash_destroy(&pool->resources, &pool->system->heap);
    hash_destroy(&pool->kernels, &pool->system->heap);
    pool->resources = pool->kernels = (struct hash){0};
}

ust_status pooled_create_on(ust_device_pool *pool, struct pooled *resource, uint32_t member,
                            ust_address address) {
    ust_device *device = pool->members[member].device;
    /* A member that is closed cannot share a host buffer. */
    member_set sharers = resource->held & (pool->live | pool->failed);
    uint32_t sharer = sharers ? (uint32_t)__builtin_ctzll(sharers) : resource->origin;
    ust_buffer buffer = {pool->members[sharer].id,
                         sharers ? resource->ids[sharer] : resource->origin_id};
    ust_module module = {pool->members[member].id,
                         resource->module ? resource->module->ids[member] : 0};
    ust_kernel kernel = {0};
    void *data = resource->data;
    uint64_t withdrawn = freeable_id(resource, member);
    resource->held &= ~member_bit(member);
    resource->ids[member] = 0;
    pool_unlock(pool);
    free_on(pool, resource->kind, member, withdrawn);
    ust_status status = UST_OK;
    if (resource->kind == POOLED_MODULE)
        status = resource->size
                     ? ust_module_load(device, resource->recipe, resource->size, address, &module)
                     : ust_module_compile(device, resource->recipe, address, &module);
    else if (resource->kind == POOLED_KERNEL)
        status = ust_kernel_find(device, module, resource->recipe, address, &kernel);
    else if (resource->kind == POOLED_SEALED)
        status = ust_buffer_alloc(device, UST_MEMORY_SEALED, resource->size, address, &buffer);
    else if (data)
        status = ust_buffer_share(device, pool->members[sharer].device, buffer, address, &buffer);
    else if (!(status =
                   ust_buffer_alloc(device, UST_MEMORY_HOST, resource->size, address, &buffer)))
        ust_buffer_data(device, buffer, &data);
    pool_lock(pool);
    if (status)
        return status;
    if (data && !resource->data) {
        resource->data = data;
        resource->origin = member;
        resource->origin_id = buffer.id;
    }
    resource->ids[member] = resource->kind == POOLED_MODULE ? module.id
                            : resource->module              ? kernel.id
                                                            : buffer.id;
    return UST_OK;
}

void pooled_mark_changed(ust_device_pool *pool, struct pooled *resource) {
    if (!resource->has_changed)
        list_append(&pool->changed, &resource->changed);
    resource->has_changed = pool->has_work = true;
}

member_set pooled_expected_on(const ust_device_pool *pool, const struct pooled *resource,
                              bool current) {
    member_set untried = pool->reconsiders ? pool->everyone : ~resource->tried;
    member_set offered = resource->busy | (resource->refused ? 0 : untried);
    member_set resynced = resource->held & ~resource->stale & pool->live ? offered : 0;
    return (resource->held | offered) & (current ? ~resource->stale | resynced : pool->everyone);
}
