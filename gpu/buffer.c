/* The kinds of buffer. A slab costs a descriptor and at least 2 MiB, so small durable buffers share
 * slabs, sealed with sealed and writable with writable. */
#include <fcntl.h>

#include "base/fd.h"
#include "base/machine.h"
#include "gpu/device.h"
#include "gpu/ipc/descriptor.h"

enum { DURABLE_ALIGNMENT = 256, SHARED_SLAB = 16 << 20, LARGEST_SHARING = 2 << 20 };

static ust_status charge(ust_device *device, struct resource *resource, uint64_t size) {
    if (size > device->info.memory - device->info.memory_used)
        return UST_E_DEVICE_MEMORY;
    device->info.memory_used += resource->charged = size;
    return UST_OK;
}

ust_status buffer_map_host(struct resource *buffer) {
    size_t size = MAX(buffer->size, 1);
    if (size > SHARED_SLAB && size > machine_memory())
        return refuse(UST_E_NO_MEMORY, "the host buffer is larger than the machine's memory");
    if ((buffer->fd = memfd_of_size("understudy-buffer", size)) < 0)
        return memfd_refusal();
    return (buffer->mapping = memfd_map(buffer->fd, size)) ? UST_OK : memfd_refusal();
}

static ust_status create_slab(ust_device *device, size_t size, bool sealed,
                              struct resource **made) {
    struct resources *all = &device->resources;
    struct resource *slab = NULL;
    ust_status status = resource_create(device, RESOURCE_SLAB, NULL, UST_NOWHERE, &slab);
    if (status)
        return status;
    slab->size = slab->extent.size = size;
    slab->sealed = sealed;
    status = charge(device, slab, size);
    if (!status && !space_place(&all->arena, &slab->extent))
        status = refuse(UST_E_DEVICE_MEMORY, "the addresses of durable memory are too fragmented");
    if (status) {
        resource_release(device, slab);
        return status;
    }
    slab->space.size = size;
    all->writable_slabs += !sealed;
    list_prepend(&all->slabs, &slab->sibling);
    plan_request(device, slab);
    *made = slab;
    return UST_OK;
}

static ust_status place_durable(ust_device *device, struct resource *buffer) {
    if (buffer->size > device->info.memory)
        return UST_E_DEVICE_MEMORY;
    uint64_t size = buffer->extent.size = round_up(MAX(buffer->size, 1), DURABLE_ALIGNMENT);
    bool shares = size <= LARGEST_SHARING;
    LIST_EACH (slab, &device->resources.slabs, struct resource, sibling) {
        if (shares && slab->size == SHARED_SLAB && slab->sealed == buffer->sealed &&
            slab->state != RESOURCE_REFUSED && !slab->damage &&
            space_place(&slab->space, &buffer->extent)) {
            slab->references++;
            buffer->parent = slab;
            return UST_OK;
        }
    }
    ust_status status = create_slab(device, shares ? SHARED_SLAB : round_up(size, SLAB_GRAIN),
                                    buffer->sealed, &buffer->parent);
    if (!status)
        space_place(&buffer->parent->space, &buffer->extent);
    return status;
}

ust_status ust_buffer_alloc(ust_device *device, ust_memory memory, size_t size, ust_address address,
                            ust_buffer *buffer) {
    static const enum resource_kind kinds[] = {[UST_MEMORY_DEVICE] = RESOURCE_DEVICE,
                                               [UST_MEMORY_HOST] = RESOURCE_HOST,
                                               [UST_MEMORY_DURABLE] = RESOURCE_DURABLE,
                                               [UST_MEMORY_SEALED] = RESOURCE_DURABLE};
    if ((size_t)memory >= COUNT_OF(kinds) || !buffer)
        return refuse(UST_E_INVALID, "memory is not a ust_memory, or the result is NULL");
    ust_status status = device_enter(device, address);
    if (status)
        return status;
    struct resource *resource = NULL;
    if ((status = resource_create(device, kinds[memory], NULL, address, &resource)))
        return device_leave(device, status);
    resource->size = size;
    resource->sealed = memory == UST_MEMORY_SEALED;
    if (memory == UST_MEMORY_HOST)
        status = buffer_map_host(resource);
    else
        status = memory == UST_MEMORY_DEVICE ? charge(device, resource, size)
                                             : place_durable(device, resource);
    if (status)
        resource_release(device, resource);
    else
        *buffer = (ust_buffer){device->id, resource_issue(device, resource)};
    return device_leave(device, status);
}

/* Returns with the lock if it succeeds. */
static ust_status visit_buffer(ust_device *device, ust_buffer buffer, struct resource **resource) {
    ust_status status = device_visit(device);
    if (!status &&
        (status = resource_find(device, buffer.device, buffer.id, KINDS_BUFFER, resource)))
        device_unlock(device);
    return status;
}

static ust_status duplicate_host(ust_device *owner, ust_buffer buffer, int *fd, size_t *size) {
    struct resource *resource = NULL;
    ust_status status = visit_buffer(owner, buffer, &resource);
    if (status)
        return status;
    *size = resource->size;
    fd_fill_standard();
    if (resource->kind != RESOURCE_HOST || resource_backing(resource)->pool)
        status = refuse(UST_E_INVALID, "it is not a host buffer, or is a buffer pool's");
    else if (resource->fd < 0)
        status = refuse(UST_E_SHUTDOWN, "the buffer's device is closed");
    else if ((*fd = fcntl(resource->fd, F_DUPFD_CLOEXEC, 0)) < 0)
        status = refuse_no_descriptor();
    device_unlock(owner);
    return status;
}

ust_status ust_buffer_share(ust_device *device, ust_device *owner, ust_buffer buffer,
                            ust_address address, ust_buffer *shared) {
    int fd = -1;
    size_t size = 0;
    ust_status status = shared ? duplicate_host(owner, buffer, &fd, &size)
                               : refuse(UST_E_INVALID, "the result is NULL");
    if (status || (status = device_enter(device, address))) {
        fd_close(&fd);
        return status;
    }
    struct resource *resource = NULL;
    if ((status = resource_create(device, RESOURCE_HOST, NULL, address, &resource))) {
        fd_close(&fd);
        return device_leave(device, status);
    }
    resource->size = size;
    resource->fd = fd;
    if (!(resource->mapping = memfd_map(fd, MAX(size, 1)))) {
        resource_release(device, resource);
        return device_leave(device, UST_E_NO_MEMORY);
    }
    *shared = (ust_buffer){device->id, resource_issue(device, resource)};
    return device_leave(device, UST_OK);
}

ust_status ust_buffer_free(ust_device *device, ust_buffer buffer) {
    struct resource *resource = NULL;
    ust_status status = visit_buffer(device, buffer, &resource);
    if (status)
        return status;
    if (resource_backing(resource)->pool)
        status = refuse(UST_E_INVALID, "the buffer is a pool's: use ust_buffer_pool_release");
    else
        resource_free_handle(device, resource);
    return device_leave(device, status);
}

ust_status ust_buffer_data(ust_device *device, ust_buffer buffer, void **data) {
    struct resource *resource = NULL;
    ust_status status = visit_buffer(device, buffer, &resource);
    if (status)
        return status;
    char *mapping = resource_backing(resource)->mapping;
    if (data && mapping)
        *data = mapping + resource->extent.offset;
    else
        status = refuse(UST_E_INVALID, "it is not a host buffer, or the result is NULL");
    device_unlock(device);
    return status;
}

static ust_status restore(ust_device *device, struct resource *buffer) {
    bool in_hook = device_is_restoring_here(device);
    if (buffer->kind == RESOURCE_DURABLE && buffer->parent->damage)
        return refuse(UST_E_STALE,
                      "the card's memory had an error: free the buffer, and allocate another");
    if (buffer->damage == UST_E_STALE) {
        if (!in_hook || !device_takes_work(device))
            return refuse(UST_E_STALE, "only the restore hook can renew a stale device buffer");
        ust_status status = charge(device, buffer, buffer->size);
        if (status)
            return status;
        buffer->attempts = 0;
        plan_request(device, buffer);
    }
    if (buffer->damage && !in_hook)
        buffer->good_since = buffer->epoch;
    buffer->damage = UST_OK;
    return UST_OK;
}

ust_status ust_buffer_restore(ust_device *device, ust_buffer buffer) {
    struct resource *resource = NULL;
    ust_status status = visit_buffer(device, buffer, &resource);
    return status ? status : device_leave(device, restore(device, resource));
}

void buffer_damage(struct resource *buffer, ust_status damage) {
    buffer->damage = damage;
    buffer->epoch++;
}

void slabs_spoil(ust_device *device) {
    LIST_EACH (slab, &device->resources.slabs, struct resource, sibling)
        if (slab->state == RESOURCE_MADE)
            slab->damage = UST_E_STALE;
}

void buffers_damage_all(ust_device *device, bool context_lost, bool may_have_scribbled) {
    LIST_EACH (buffer, &device->resources.plan, struct resource, planned) {
        if (buffer->state != RESOURCE_MADE)
            continue;
        if (context_lost && buffer->kind == RESOURCE_DEVICE) {
            buffer_damage(buffer, UST_E_STALE);
            device->info.memory_used -= buffer->charged;
            buffer->charged = 0;
        } else if (may_have_scribbled && buffer->kind == RESOURCE_DURABLE && !buffer->sealed) {
            buffer_damage(buffer, UST_E_SUSPECT);
        }
    }
}
