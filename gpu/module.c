/* Modules and kernels. An image is kept as a descriptor, which each worker maps. */
#include <string.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "gpu/device.h"
#include "gpu/ipc/descriptor.h"

static ust_status copy_image(const void *image, size_t size, int *fd) {
    *fd = memfd_of_size("understudy-module", size + 1); /* PTX is read as a string */
    if (*fd < 0)
        return memfd_refusal();
    void *copy = memfd_map(*fd, size);
    if (!copy) {
        fd_close(fd);
        return UST_E_NO_MEMORY;
    }
    memcpy(copy, image, size);
    munmap(copy, size);
    return UST_OK;
}

ust_status ust_module_load(ust_device *device, const void *image, size_t size, ust_address address,
                           ust_module *module) {
    if (!image || !size || !module)
        return refuse(UST_E_INVALID, "the image is empty, or the result is NULL");
    if (size > UST_MAX_MODULE)
        return refuse(UST_E_LIMIT, "the image is larger than UST_MAX_MODULE");
    int fd = -1;
    ust_status status = copy_image(image, size, &fd);
    if (!status)
        status = device_enter(device, address);
    if (status) {
        fd_close(&fd);
        return status;
    }
    struct resource *resource = NULL;
    status = resource_create(device, RESOURCE_MODULE, NULL, address, &resource);
    if (status) {
        fd_close(&fd);
    } else {
        resource->fd = fd;
        resource->size = size;
        *module = (ust_module){device->id, resource_issue(device, resource)};
    }
    return device_leave(device, status);
}

ust_status ust_module_free(ust_device *device, ust_module module) {
    ust_status status = device_visit(device);
    if (status)
        return status;
    struct resource *resource = NULL;
    status = resource_find(device, module.device, module.id, KINDS_MODULE, &resource);
    if (!status) {
        LIST_EACH (kernel, &resource->kernels, struct resource, sibling)
            if (kernel->has_handle)
                resource_free_handle(device, kernel);
        resource_free_handle(device, resource);
    }
    return device_leave(device, status);
}

enum { LABEL_SLOTS = 2 * UST_MAX_HANDLES }; /* the other bits are of the slot's generation */

uint32_t module_label(const ust_device *device, const struct resource *module) {
    return device->resources.slots[module->slot].generation * LABEL_SLOTS + module->slot;
}

struct resource *module_labelled(const ust_device *device, uint32_t label) {
    uint32_t slot = label % LABEL_SLOTS;
    struct resource *found =
        slot <= device->resources.count ? device->resources.slots[slot].resource : NULL;
    return found && found->kind == RESOURCE_MODULE && found->references &&
                   module_label(device, found) == label
               ? found
               : NULL;
}

static void withdraw(ust_device *device, struct resource *resource, const struct failure *failure) {
    if (resource->state == RESOURCE_MADE)
        plan_request(device, resource);
    if (resource->state == RESOURCE_REQUESTED)
        resource_settle(device, resource, failure, NULL);
}

void module_withdraw(ust_device *device, struct resource *module, const struct failure *failure) {
    if (module->state == RESOURCE_MADE)
        ust_log(device->system, UST_LOG_ERROR, "a module ends its workers, and is withdrawn: %s",
                failure->cause);
    module->references++;
    withdraw(device, module, failure);
    LIST_EACH (kernel, &module->kernels, struct resource, sibling)
        withdraw(device, kernel, failure);
    resource_release(device, module);
}

static struct resource *already_found(const struct resource *module, const char *name) {
    LIST_EACH (kernel, &module->kernels, struct resource, sibling)
        if (kernel->state == RESOURCE_MADE && strcmp(kernel->name, name) == 0)
            return kernel;
    return NULL;
}

ust_status ust_kernel_find(ust_device *device, ust_module module, const char *name,
                           ust_address address, ust_kernel *kernel) {
    if (!name || !*name || !kernel)
        return refuse(UST_E_INVALID, "the name is empty, or the result is NULL");
    if (strnlen(name, UST_MAX_KERNEL_NAME + 1) > UST_MAX_KERNEL_NAME)
        return refuse(UST_E_LIMIT, "the name is longer than UST_MAX_KERNEL_NAME");
    ust_status status = device_enter(device, address);
    if (status)
        return status;
    struct resource *parent = NULL;
    struct resource *resource = NULL;
    status = resource_find(device, module.device, module.id, KINDS_MODULE, &parent);
    if (!status && (resource = already_found(parent, name))) {
        struct envelope *completion = NULL;
        if (!(status = completion_create(device->system, address, strlen(name) + 1, &completion)))
            *kernel = (ust_kernel){device->id, resource_id(device, resource)};
        completion_post(device->system, &completion,
                        &(struct verdict){.generation = device->info.generation, .kernel = name});
        return device_leave(device, status);
    }
    if (!status)
        status = resource_create(device, RESOURCE_KERNEL, name, address, &resource);
    if (!status) {
        resource->parent = parent;
        parent->references++;
        list_append(&parent->kernels, &resource->sibling);
        *kernel = (ust_kernel){device->id, resource_issue(device, resource)};
    }
    return device_leave(device, status);
}
