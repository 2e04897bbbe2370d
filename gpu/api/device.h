/* A device, as the program holds it: the parts that its actors share. It is all that a closed
 * device keeps, with the handles that are yet to be freed. docs/architecture.md says who owns what.
 */
#ifndef GPU_API_DEVICE_H
#define GPU_API_DEVICE_H

#include "gpu/context/context_actor.h"

struct ust_device {
    struct core core;
    struct resources resources;
    struct streams streams;
    struct context context;
    struct health health;
    struct attachment attachment;
};

/* For calls that only read or free, which any phase allows. */
static inline ust_status device_check(const ust_device *device) {
    return device ? UST_OK : refuse(UST_E_INVALID, "the device is NULL");
}

/* Why a request with this address must be refused, if it must. The restore hook's never are for
 * what its receiver has left unread. */
static inline ust_status device_admit(const ust_device *device, ust_address address) {
    ust_status status = device_check(device);
    if (status || (status = core_admits(&device->core)) || !address.actor.system)
        return status;
    return core_is_restoring_here(&device->core)
               ? actor_check(device->core.system, address.actor, &(uint64_t){0})
               : address_check(device->core.system, address);
}

/* Takes a reference to what the handle names. */
static inline ust_status device_find(ust_device *device, uint64_t owner, uint64_t id,
                                     unsigned kinds, struct resource **resource) {
    if (!device)
        return device_check(device);
    device->resources.table.visitors++;
    ust_status status = resource_find(&device->resources, owner, id, kinds, resource);
    device->resources.table.visitors--;
    return status;
}

/* Releases that, and returns `status`. */
static inline ust_status device_release(ust_device *device, struct resource *resource,
                                        ust_status status) {
    resource_release(&device->resources, resource);
    return status;
}

/* Checks a caller's options, and fills in the defaults. */
ust_status device_read_options(ust_device_options *options, const ust_device_options *given);

/* The system's device after `previous`, or its first for NULL; NULL past the last. Hold the
 * system's `walk_lock` from the count to the last device. */
ust_device *device_next(ust_system *system, const ust_device *previous);
size_t device_count(ust_system *system);

/* Its actors' ids, or 0. */
struct device_actors {
    uint64_t device, supervisor, context, streams[LANES];
};
struct device_actors device_actors(const ust_device *device);

#endif
