#include "gpu/api/buffer.h"

#include <fcntl.h>
#include <string.h>

#include "base/descriptor.h"
#include "base/fd.h"
#include "base/machine.h"
#include "gpu/stream/doubt.h"

enum { SURELY_FITS = 16 << 20 };

ust_status buffer_map_host(struct resource *buffer) {
    size_t size = MAX(buffer->size, 1);
    if (size > SURELY_FITS && size > machine_memory())
        return refuse(UST_E_NO_MEMORY, "the host buffer is larger than the machine's memory");
    if (buffer->fd < 0 && (buffer->fd = memfd_of_size("understudy-buffer", size)) < 0)
        return memfd_refusal();
    return (buffer->buffer.mapping = memfd_map(buffer->fd, size)) ? UST_OK : memfd_refusal();
}

/* Takes over `fd`, which may be -1. */
static ust_status make(ust_device *device, ust_memory memory, size_t size, int fd,
                       ust_address address, ust_buffer *handle) {
    static const enum resource_kind kinds[] = {[UST_MEMORY_DEVICE] = RESOURCE_DEVICE,
                                               [UST_MEMORY_HOST] = RESOURCE_HOST,
                                               [UST_MEMORY_DURABLE] = RESOURCE_DURABLE,
                                               [UST_MEMORY_SEALED] = RESOURCE_DURABLE};
    struct resource *buffer = NULL;
    ust_status status = device_admit(device, address);
    if (status ||
        (status = resource_create(&device->resources, kinds[memory], NULL, address, &buffer))) {
        fd_close(&fd);
        return status;
    }
    buffer->size = size;
    buffer->sealed = memory == UST_MEMORY_SEALED;
    buffer->fd = fd;
    if (memory == UST_MEMORY_HOST && (status = buffer_map_host(buffer)))
        return device_release(device, buffer, status);
    return resource_request(&device->resources, buffer, &handle->device, &handle->id);
}

ust_status ust_buffer_alloc(ust_device *device, ust_memory memory, size_t size, ust_address address,
                            ust_buffer *buffer) {
    if ((unsigned)memory > UST_MEMORY_SEALED || !buffer)
        return refuse(UST_E_INVALID, "memory is not a ust_memory, or the result is NULL");
    return make(device, memory, size, -1, address, buffer);
}

ust_status ust_variable_find(ust_device *device, ust_module module, const char *name, size_t size,
                             ust_address address, ust_buffer *variable) {
    if (!name || !*name || !size || !variable)
        return refuse(UST_E_INVALID, "the name is empty, the size is 0, or the result is NULL");
    if (strnlen(name, UST_MAX_KERNEL_NAME + 1) > UST_MAX_KERNEL_NAME || size > UST_MAX_MODULE)
        return refuse(UST_E_LIMIT, "the name is longer than UST_MAX_KERNEL_NAME, or the size is "
                                   "above UST_MAX_MODULE");
    struct resource *parent = NULL;
    struct resource *made = NULL;
    ust_status status = device_admit(device, address);
    if (status || (status = device_find(device, module.device, module.id, KINDS_MODULE, &parent)))
        return status;
    if ((status = resource_create(&device->resources, RESOURCE_VARIABLE, name, address, &made)))
        return device_release(device, parent, status);
    made->parent = parent;
    made->size = size;
    if ((made->fd = memfd_of_size("understudy-variable", sizeof(struct mirror) + size)) < 0)
        return device_release(device, made, memfd_refusal());
    return resource_request(&device->resources, made, &variable->device, &variable->id);
}

static ust_status find(ust_device *device, ust_buffer handle, struct resource **buffer) {
    return device_find(device, handle.device, handle.id, KINDS_BUFFER, buffer);
}

static bool is_of_pool(struct resource *buffer) {
    return buffer->kind == RESOURCE_HOST && resource_backing(buffer)->buffer.pool;
}

static ust_status duplicate(struct resource *buffer, int *fd) {
    if (buffer->kind != RESOURCE_HOST || is_of_pool(buffer))
        return refuse(UST_E_INVALID, "it is not a host buffer, or is a buffer pool's");
    if (!resource_borrow_fd(buffer))
        return refuse(UST_E_SHUTDOWN, "the buffer's device is closed");
    fd_fill_standard();
    *fd = fcntl(buffer->fd, F_DUPFD_CLOEXEC, 0);
    ust_status status = *fd < 0 ? refuse_no_descriptor() : UST_OK;
    resource_return_fd(buffer);
    return status;
}

ust_status ust_buffer_share(ust_device *device, ust_device *owner, ust_buffer buffer,
                            ust_address address, ust_buffer *shared) {
    struct resource *found = NULL;
    ust_status status =
        shared ? find(owner, buffer, &found) : refuse(UST_E_INVALID, "the result is NULL");
    if (status)
        return status;
    int fd = -1;
    size_t size = found->size;
    status = device_release(owner, found, duplicate(found, &fd));
    return status ? status : make(device, UST_MEMORY_HOST, size, fd, address, shared);
}

ust_status ust_buffer_free(ust_device *device, ust_buffer buffer) {
    struct resource *found = NULL;
    ust_status status = find(device, buffer, &found);
    if (status)
        return status;
    if (is_of_pool(found))
        status = refuse(UST_E_INVALID, "the buffer is a pool's: use ust_buffer_pool_release");
    else if (found->kind == RESOURCE_VARIABLE)
        status = refuse(UST_E_INVALID, "the buffer is a variable, which is freed with its module");
    else if (!resource_free_handle(&device->resources, found))
        status = UST_E_FREED;
    return device_release(device, found, status);
}

ust_status ust_buffer_data(ust_device *device, ust_buffer buffer, void **data) {
    struct resource *found = NULL;
    ust_status status = find(device, buffer, &found);
    if (status)
        return status;
    if (data && found->kind == RESOURCE_HOST)
        *data = (char *)resource_backing(found)->buffer.mapping + found->extent.offset;
    else
        status = refuse(UST_E_INVALID, "it is not a host buffer, or the result is NULL");
    return device_release(device, found, status);
}

/* It becomes valid from the damage that this has seen, so that a later loss still counts. */
static ust_status restore(ust_device *device, struct resource *buffer) {
    bool in_hook = core_is_restoring_here(&device->core);
    uint64_t damaged_at = buffer_damaged_at(&device->resources, buffer);
    ust_status damage = buffer_damage(&device->resources, buffer);
    if (damage == UST_E_STALE && buffer->kind == RESOURCE_DURABLE)
        return refuse(UST_E_STALE,
                      "the card's memory had an error: free the buffer, and allocate another");
    if (damage == UST_E_STALE && (!in_hook || !core_takes_work(&device->core)))
        return refuse(UST_E_STALE, "only the restore hook can renew a stale device buffer");
    buffer_clear_doubt(&device->resources, buffer);
    if (damage && !in_hook)
        epoch_raise(&buffer->buffer.good_since, damaged_at);
    if (damage)
        epoch_raise(&buffer->buffer.trusted_from, damaged_at);
    return damage == UST_E_STALE ? resource_renew(&device->resources, buffer) : UST_OK;
}

ust_status ust_buffer_restore(ust_device *device, ust_buffer buffer) {
    struct resource *found = NULL;
    ust_status status = find(device, buffer, &found);
    return status ? status : device_release(device, found, restore(device, found));
}
