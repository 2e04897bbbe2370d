#include "gpu/device/compiler.h"

#include "gpu/device/deadline.h"
#include "gpu/device/replication.h"
#include "gpu/ipc/compilation.h"

static bool start(struct device_actor *device, struct resource *module, struct failure *failure) {
    ust_device_info info = health_info(device->health);
    int log = -1;
    ust_status status = compilation_start(module->module.source, &device->processes.spawner, &info,
                                          &log, failure->cause);
    if (!status && (status = ust_watch_fd(device->core->system, log, UST_FD_READ, COMPILER_TAG,
                                          &device->compiler_watch)))
        failure_say(failure, status, "cannot start the compiler: %s", status_text(status));
    device->compiler_due = clock_add(device_time(device), module->module.time_allowed);
    return !(failure->status = status);
}

/* Only the requests refer to it and its kernels: no handle, and no job. */
static bool is_abandoned(const struct resource *module) {
    uint32_t own = 1;
    if (resource_has_handle(module))
        return false;
    LIST_EACH (kernel, &module->module.parked, struct resource, replica.logged)
        own += (uint32_t)*kernel->word == 1;
    return (uint32_t)*module->word == own;
}

static void finish(struct device_actor *device, struct resource *module,
                   const struct failure *failure) {
    struct compiler_run *source = module->module.source;
    if (device->compiler_watch.system)
        ust_cancel(device->core->system, device->compiler_watch);
    device->compiler_watch = (ust_ticket){0};
    module->module.source = NULL;
    replica_move(device, module, &device->log);
    LIST_EACH (kernel, &module->module.parked, struct resource, replica.logged)
        replica_move(device, kernel, &device->log);
    if (failure->status)
        resource_settle(device->resources, module, failure,
                        failure->status == UST_E_COMPILE ? compilation_log(source) : NULL);
    compilation_destroy(source);
    device->has_made = true;
}

void compiler_advance(struct device_actor *device) {
    for (struct resource *module;
         (module = OWNER(device->sources.first, struct resource, replica.logged));) {
        struct compiler_run *source = module->module.source;
        struct failure failure = {0};
        if (!core_takes_work(device->core)) {
            failure = device->refusal;
        } else if (is_abandoned(module)) {
            failure_say(&failure, UST_E_CANCELLED, "the module was freed before it was compiled");
        } else if (device->compiler_watch.system || start(device, module, &failure)) {
            if (compilation_poll(source)) {
                failure.status =
                    compilation_take_image(source, &module->fd, &module->size, failure.cause);
            } else if (device_time(device) < device->compiler_due) {
                device_alarm_by(device, clock_add(device->compiler_due, device->frozen));
                return;
            } else {
                failure_say(&failure, UST_E_TIMEOUT,
                            "the compiler ran past its deadline of %.6g ms",
                            (double)module->module.time_allowed / 1e6);
            }
        }
        finish(device, module, &failure);
    }
}
