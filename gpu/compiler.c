/* Compiling a device's sources, one at a time. A module and its kernels join the plan only when
 * its compiler has ended, and hold up no other request. */
#include "gpu/compiler.h"

#include "gpu/device.h"
#include "gpu/ipc/compilation.h"

struct source {
    struct node node;
    struct resource *module;
    struct compiler_run *run;
    ust_duration allowed, due;
    ust_ticket watch; /* once it has started */
};

static void source_free(const ust_device *device, struct source *source) {
    if (source->run)
        compilation_destroy(source->run);
    heap_free(&device->system->heap, source);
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
    struct source *copy = heap_zalloc(&device->system->heap, sizeof *copy);
    if (!copy)
        return UST_E_NO_MEMORY;
    copy->allowed = option_or(given.deadline, UST_SECONDS(300));
    if (!(status = compilation_create(&device->system->heap, &given, &copy->run)) &&
        !(status = device_enter(device, address))) {
        if (!(status = resource_create(device, RESOURCE_MODULE, compilation_name(copy->run),
                                       address, &copy->module))) {
            copy->module->compiling = true;
            copy->module->references++;
            *module = (ust_module){device->id, resource_issue(device, copy->module)};
            list_append(&device->sources, &copy->node);
            device_nudge(device, &device->device_nudge);
        }
        device_unlock(device);
    }
    if (status)
        source_free(device, copy);
    return status;
}

static bool start(ust_device *device, struct source *source, struct failure *failure) {
    ust_device_info info = device->info;
    int log = -1;
    device_unlock(device);
    ust_status status =
        compilation_start(source->run, &device->processes.spawner, &info, &log, failure->cause);
    device_lock(device);
    if (!status &&
        (status = ust_watch_fd(device->system, log, UST_FD_READ, COMPILER_TAG, &source->watch)))
        failure_say(failure, status, "cannot start the compiler: %s", status_text(status));
    source->due = clock_add(device_time(device), source->allowed);
    return !(failure->status = status);
}

/* Only the compilation and the requests refer to it and its kernels: no handle, and no job. */
static bool is_abandoned(const struct resource *module) {
    uint32_t own = 2;
    if (module->has_handle)
        return false;
    LIST_EACH (kernel, &module->kernels, struct resource, sibling)
        own += kernel->references == 1;
    return module->references == own;
}

static void finish(ust_device *device, struct source *source, const struct failure *failure) {
    struct resource *module = source->module;
    if (source->watch.system)
        ust_cancel(device->system, source->watch);
    list_remove(&device->sources, &source->node);
    module->compiling = false;
    if (failure->status && module->state == RESOURCE_REQUESTED)
        resource_settle(device, module, failure,
                        failure->status == UST_E_COMPILE ? compilation_log(source->run) : NULL);
    plan_touch(device, module);
    LIST_EACH (kernel, &module->kernels, struct resource, sibling)
        plan_touch(device, kernel);
    resource_release(device, module);
    source_free(device, source);
}

ust_duration compiler_tend(ust_device *device) {
    for (struct source *source; (source = OWNER(device->sources.first, struct source, node));) {
        struct resource *module = source->module;
        struct failure failure = {0};
        if (module->state != RESOURCE_REQUESTED) { /* the device has failed or closed */
            device_refusal(device, &failure);
        } else if (is_abandoned(module)) {
            failure_say(&failure, UST_E_CANCELLED, "the module was freed before it was compiled");
        } else if (source->watch.system || start(device, source, &failure)) {
            if (compilation_poll(source->run))
                failure.status =
                    compilation_take_image(source->run, &module->fd, &module->size, failure.cause);
            else if (device_time(device) < source->due)
                return clock_add(source->due, device->frozen);
            else
                failure_say(&failure, UST_E_TIMEOUT,
                            "the compiler ran past its deadline of %.6g ms",
                            (double)source->allowed / 1e6);
        }
        finish(device, source, &failure);
    }
    return UST_FOREVER;
}
