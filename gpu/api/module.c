/* Modules and kernels. An image is kept as a descriptor, which each worker maps. */
#include <string.h>
#include <sys/mman.h>

#include "base/descriptor.h"
#include "gpu/api/device.h"
#include "gpu/ipc/compilation.h"

static ust_status copy_image(struct resource *module, const void *image) {
    module->fd = memfd_of_size("understudy-module", module->size + 1); /* PTX is read as a string */
    if (module->fd < 0)
        return memfd_refusal();
    void *copy = memfd_map(module->fd, module->size);
    if (!copy)
        return UST_E_NO_MEMORY;
    memcpy(copy, image, module->size);
    munmap(copy, module->size);
    return UST_OK;
}

ust_status ust_module_load(ust_device *device, const void *image, size_t size, ust_address address,
                           ust_module *module) {
    if (!image || !size || !module)
        return refuse(UST_E_INVALID, "the image is empty, or the result is NULL");
    if (size > UST_MAX_MODULE)
        return refuse(UST_E_LIMIT, "the image is larger than UST_MAX_MODULE");
    struct resource *made = NULL;
    ust_status status = device_admit(device, address);
    if (status ||
        (status = resource_create(&device->resources, RESOURCE_MODULE, NULL, address, &made)))
        return status;
    made->size = size;
    if ((status = copy_image(made, image)))
        return device_release(device, made, status);
    return resource_request(&device->resources, made, &module->device, &module->id);
}

ust_status ust_module_load_image(ust_device *device, const ust_image *image, ust_address address,
                                 ust_module *module) {
    ust_image given;
    ust_status status = options_read(&given, sizeof given, image);
    return status ? status : ust_module_load(device, given.data, given.size, address, module);
}

ust_status ust_module_compile(ust_device *device, const ust_source *source, ust_address address,
                              ust_module *module) {
    ust_source given;
    ust_status status = options_read(&given, sizeof given, source);
    if (status || (status = CHECK_DURATION(&given, deadline)))
        return status;
    if (!device || !module || !given.text || given.deadline < 0)
        return refuse(UST_E_INVALID,
                      "the device, the text or the result is NULL, or deadline is negative");
    struct compiler_run *run = NULL;
    struct resource *made = NULL;
    if (!(status = compilation_create(core_heap(&device->core), &given, &run)) &&
        !(status = device_admit(device, address)) &&
        !(status = resource_create(&device->resources, RESOURCE_MODULE, compilation_name(run),
                                   address, &made))) {
        made->module.source = run;
        made->module.time_allowed = option_or(given.deadline, UST_SECONDS(300));
        status = resource_request(&device->resources, made, &module->device, &module->id);
    }
    if (status && run)
        compilation_destroy(run);
    return status;
}

ust_status ust_module_free(ust_device *device, ust_module module) {
    struct resource *found = NULL;
    ust_status status = device_find(device, module.device, module.id, KINDS_MODULE, &found);
    if (status)
        return status;
    status = resource_free_handle(&device->resources, found) ? UST_OK : UST_E_FREED;
    resource_release(&device->resources, found);
    core_wake(&device->core); /* its compiler may be working for nobody now */
    return status;
}

static ust_status confirm(const struct core *core, const char *name, ust_address address,
                          uint64_t id, ust_kernel *kernel) {
    struct envelope *completion = NULL;
    ust_status status = completion_create(core->system, address, strlen(name) + 1, &completion);
    if (!status)
        *kernel = (ust_kernel){core->id, id};
    completion_fill(completion, (ust_completion){.generation = core->generation, .kernel = name},
                    NULL);
    completion_post(core->system, completion);
    return status;
}

ust_status ust_kernel_find(ust_device *device, ust_module module, const char *name,
                           ust_address address, ust_kernel *kernel) {
    if (!name || !*name || !kernel)
        return refuse(UST_E_INVALID, "the name is empty, or the result is NULL");
    if (strnlen(name, UST_MAX_KERNEL_NAME + 1) > UST_MAX_KERNEL_NAME)
        return refuse(UST_E_LIMIT, "the name is longer than UST_MAX_KERNEL_NAME");
    struct resource *parent = NULL;
    struct resource *made = NULL;
    ust_status status = device_admit(device, address);
    if (status || (status = device_find(device, module.device, module.id, KINDS_MODULE, &parent)))
        return status;
    uint64_t known = resource_find_kernel(&device->resources, parent, name);
    if (known) {
        status = confirm(&device->core, name, address, known, kernel);
    } else if (!(status =
                     resource_create(&device->resources, RESOURCE_KERNEL, name, address, &made))) {
        made->parent = parent;
        parent = NULL;
        status = resource_request(&device->resources, made, &kernel->device, &kernel->id);
    }
    return device_release(device, parent, status);
}

ust_status ust_kernel_query(ust_device *device, ust_kernel kernel, ust_kernel_info *info) {
    struct resource *found = NULL;
    ust_status status = device_find(device, kernel.device, kernel.id, KINDS_KERNEL, &found);
    if (status)
        return status;
    ust_kernel_info known = {.why_not = "guards are off"};
    return device_release(device, found, options_write(info, &known, sizeof known));
}
