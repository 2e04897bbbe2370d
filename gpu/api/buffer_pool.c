/* The calls of buffer_pool.h. resource/lease.h has the pools themselves. */
#include "actor/api/inbox.h"
#include "gpu/api/buffer.h"
#include "gpu/resource/lease.h"

static ust_status read_options(ust_buffer_pool_options *options,
                               const ust_buffer_pool_options *given) {
    ust_status status = options_read(options, sizeof *options, given);
    if (status)
        return status;
    if (!options->count || !options->size)
        return refuse(UST_E_INVALID, "count or size is 0");
    if (options->count > UST_MAX_BUFFER_POOL_COUNT)
        return refuse(UST_E_LIMIT, "count is above UST_MAX_BUFFER_POOL_COUNT");
    if (options->size > UST_MAX_BUFFER_POOL_BYTES / options->count)
        return refuse(UST_E_LIMIT, "count times size is above UST_MAX_BUFFER_POOL_BYTES");
    return UST_OK;
}

ust_status ust_buffer_pool_create(ust_device *device, const ust_buffer_pool_options *options,
                                  ust_address address, ust_buffer_pool *pool) {
    if (!pool)
        return refuse(UST_E_INVALID, "the result is NULL");
    ust_buffer_pool_options read;
    struct resource *memory = NULL;
    ust_status status = read_options(&read, options);
    if (status || (status = device_admit(device, address)) ||
        (status = resource_create(&device->resources, RESOURCE_HOST, NULL, address, &memory)))
        return status;
    struct resources *all = &device->resources;
    if ((status = leases_set_up(all, memory, &read)) || (status = buffer_map_host(memory)))
        return device_release(device, memory, status);
    leases_list(all, memory->buffer.pool);
    ++*memory->word;
    if ((status = resource_request(all, memory, &pool->device, &pool->id)))
        leases_unlist(all, memory->buffer.pool);
    return device_release(device, memory, status);
}

static ust_status find_pool(ust_device *device, ust_buffer_pool pool, struct resource **memory) {
    ust_status status = device_find(device, pool.device, pool.id, KINDS_BUFFER, memory);
    if (status || (*memory)->buffer.pool)
        return status;
    return device_release(device, *memory, refuse(UST_E_INVALID, "the handle is not a pool's"));
}

ust_status ust_buffer_pool_free(ust_device *device, ust_buffer_pool pool) {
    struct resource *memory = NULL;
    ust_status status = find_pool(device, pool, &memory);
    if (status)
        return status;
    if (resource_free_handle(&device->resources, memory))
        leases_unlist(&device->resources, memory->buffer.pool);
    else
        status = UST_E_FREED;
    return device_release(device, memory, status);
}

ust_status ust_buffer_pool_query(ust_device *device, ust_buffer_pool pool, bool reset,
                                 ust_buffer_pool_info *info) {
    struct resource *memory = NULL;
    ust_status status = find_pool(device, pool, &memory);
    if (status)
        return status;
    ust_buffer_pool_info now = {0};
    if (!(status = options_write(info, &now, sizeof now))) { /* so it cannot fail after a reset */
        now = leases_report(&device->resources, memory->buffer.pool, reset);
        status = options_write(info, &now, sizeof now);
    }
    return device_release(device, memory, status);
}

static ust_status find_holder(const ust_device *device, const ust_inbox *inbox,
                              struct ticket_owner *holder) {
    if (!inbox)
        return caller_as_owner(device->core.system, holder);
    *holder = inbox->owner;
    return holder->system == device->core.system ? UST_OK : refuse_plainly(UST_E_FOREIGN);
}

static ust_status enter_pool(ust_device *device, ust_buffer_pool pool, const ust_inbox *inbox,
                             struct resource **memory, struct ticket_owner *holder) {
    ust_status status = device_admit(device, UST_NOWHERE);
    if (status || (status = find_pool(device, pool, memory)))
        return status;
    status = find_holder(device, inbox, holder);
    return status ? device_release(device, *memory, status) : UST_OK;
}

ust_status ust_buffer_pool_acquire(ust_device *device, ust_buffer_pool pool, ust_inbox *inbox,
                                   ust_duration timeout, uint64_t tag, ust_ticket *ticket) {
    if (timeout < 0)
        return refuse(UST_E_INVALID, "the timeout is negative");
    struct resource *memory = NULL;
    struct ticket_owner holder;
    ust_status status = enter_pool(device, pool, inbox, &memory, &holder);
    if (status)
        return status;
    return device_release(device, memory,
                          lease_acquire(&device->resources, memory, &holder, timeout, tag, ticket));
}

ust_status ust_buffer_pool_try(ust_device *device, ust_buffer_pool pool, ust_inbox *inbox,
                               ust_buffer_pool_lease *lease) {
    struct resource *memory = NULL;
    struct ticket_owner holder;
    ust_buffer_pool_lease taken = {0};
    ust_status status = options_write(lease, &taken, sizeof taken); /* so it cannot fail below */
    if (status || (status = enter_pool(device, pool, inbox, &memory, &holder)))
        return status;
    status = device_release(device, memory, lease_try(&device->resources, memory, &holder, &taken));
    return status ? status : options_write(lease, &taken, sizeof taken);
}

static ust_status pass_on(ust_device *device, ust_buffer buffer, bool adopts,
                          const ust_inbox *inbox) {
    struct resource *lease = NULL;
    struct ticket_owner holder;
    ust_status status = device_find(device, buffer.device, buffer.id, KINDS_BUFFER, &lease);
    if (status)
        return status;
    if (!resource_is_lease(lease))
        status = refuse(UST_E_INVALID, "the buffer is of no pool");
    else if (!adopts || !(status = find_holder(device, inbox, &holder)))
        status = lease_pass(&device->resources, lease, adopts ? &holder : NULL);
    return device_release(device, lease, status);
}

ust_status ust_buffer_pool_release(ust_device *device, ust_buffer buffer) {
    return pass_on(device, buffer, false, NULL);
}

ust_status ust_buffer_pool_adopt(ust_device *device, ust_buffer buffer, ust_inbox *inbox) {
    return pass_on(device, buffer, true, inbox);
}
