/* Modules and kernels. An image is kept as a descriptor, which each worker maps. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/descriptor.h"
#include "gpu/api/device.h"
#include "gpu/ipc/compilation.h"

#define COMPILER_DEADLINE UST_SECONDS(300)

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

/* Turns a module's own settings into those that hold for it. */
static ust_status settle_guard(const ust_device *device, ust_guard *guard, uint32_t *required) {
    if ((unsigned)*guard > UST_GUARD_AFTER_FAULT)
        return refuse(UST_E_INVALID, "guard is not a ust_guard");
    *guard = *guard ? *guard : device->core.options.guard;
    if (*required && *guard == UST_GUARD_OFF)
        return refuse(UST_E_INVALID, "guard_required is set, and guards are off");
    *required |= *guard != UST_GUARD_OFF && device->core.options.guard_required;
    return UST_OK;
}

/* `run` may be NULL, if the module is not to be guarded. */
static ust_status create(ust_device *device, struct compiler_run *run, ust_guard guard,
                         bool required, ust_address address, struct resource **made) {
    ust_status status = resource_create(&device->resources, RESOURCE_MODULE,
                                        run ? compilation_name(run) : NULL, address, made);
    if (status)
        return status;
    (*made)->module = (struct module){.guard = guard,
                                      .guard_required = required,
                                      .in_guarded_form = guard == UST_GUARD_ALWAYS,
                                      .source = run,
                                      .time_allowed = COMPILER_DEADLINE};
    if (guard != UST_GUARD_OFF)
        compilation_guard(run, guard == UST_GUARD_AFTER_FAULT);
    return UST_OK;
}

ust_status ust_module_load_image(ust_device *device, const ust_image *image, ust_address address,
                                 ust_module *module) {
    ust_image given;
    ust_status status = options_read(&given, sizeof given, image);
    if (status)
        return status;
    if (!given.data || !given.size || !module)
        return refuse(UST_E_INVALID, "the image is empty, or the result is NULL");
    if (given.size > UST_MAX_MODULE)
        return refuse(UST_E_LIMIT, "the image is larger than UST_MAX_MODULE");
    if ((status = device_admit(device, address)) ||
        (status = settle_guard(device, &given.guard, &given.guard_required)))
        return status;
    struct compiler_run *run = NULL;
    struct resource *made = NULL;
    if (given.guard != UST_GUARD_OFF)
        status = compilation_of_image(core_heap(&device->core), given.data, given.size, &run);
    if (!status &&
        !(status = create(device, run, given.guard, given.guard_required, address, &made))) {
        made->size = given.size;
        if (!run && (status = copy_image(made, given.data)))
            return device_release(device, made, status);
        status = resource_request(&device->resources, made, &module->device, &module->id);
    }
    if (status && run)
        compilation_destroy(run);
    return status;
}

ust_status ust_module_load(ust_device *device, const void *image, size_t size, ust_address address,
                           ust_module *module) {
    return ust_module_load_image(device, UST_IMAGE(.data = image, .size = size), address, module);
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
        !(status = settle_guard(device, &given.guard, &given.guard_required)) &&
        !(status = create(device, run, given.guard, given.guard_required, address, &made))) {
        made->module.time_allowed = option_or(given.deadline, COMPILER_DEADLINE);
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

static void describe_guards(const struct resource *kernel, ust_kernel_info *info) {
    const char *why = kernel->kernel.why_not ? kernel->kernel.why_not : "it cannot be guarded";
    info->guardable = kernel->kernel.guardable;
    info->guarded = info->guardable && kernel_is_in_guarded_form(kernel);
    if (info->guardable)
        why = info->guarded ? "" : "guards come after a fault, and it has had none";
    else if (kernel->parent->module.guard == UST_GUARD_OFF)
        why = "guards are off";
    snprintf(info->why_not, sizeof info->why_not, "%s", why);
}

static void describe_needs(const struct resource *kernel, ust_kernel_info *info) {
    const struct kernel_facts *facts = &kernel->kernel.facts[kernel_is_in_guarded_form(kernel)];
    info->registers = facts->registers;
    info->local_bytes = facts->local_bytes;
    info->shared_bytes = facts->shared_bytes;
    info->max_shared_bytes = facts->max_shared;
    info->max_threads = facts->max_threads;
    info->best_threads = facts->best_threads;
}

ust_status ust_kernel_query(ust_device *device, ust_kernel kernel, ust_kernel_info *info) {
    struct resource *found = NULL;
    ust_status status = device_find(device, kernel.device, kernel.id, KINDS_KERNEL, &found);
    if (status)
        return status;
    ust_kernel_info known = {0};
    enum resource_state state = found->state;
    if (state == RESOURCE_REQUESTED) {
        status = refuse(UST_E_WOULD_BLOCK, "the kernel's lookup has not completed");
    } else if (state == RESOURCE_REFUSED) {
        status = refuse_plainly(found->refused_with);
    } else {
        describe_guards(found, &known);
        describe_needs(found, &known);
        status = options_write(info, &known, sizeof known);
    }
    return device_release(device, found, status);
}
