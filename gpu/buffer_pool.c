/* Pools of pinned buffers. All of it, with the metrics, is under the device's lock.
 *
 * A pool is one host buffer, and its handle is that buffer's. A lease is a resource of its own that
 * lies in it, as a durable buffer does in a slab. So a lease's handle goes stale as any other, and
 * its place comes back with its last reference, which may be that of a fenced job. An exit hook on
 * the holder (actor/ticket/ticket.h) ends the lease with the holder.
 *
 * A place that comes back goes to the first waiter in the same step, so none is available while
 * anybody waits. What a grant needs is allocated with the request, so granting cannot fail. */
#include <understudy/buffer_pool.h>

#include "actor/api/inbox.h"
#include "gpu/device.h"

enum { PLACE_ALIGNMENT = 256 };

struct buffer_pool {
    size_t size;
    struct list leases; /* that have a place */
    struct list queue;
    ust_buffer_pool_info info;
    uint32_t places[]; /* a stack of those that are available */
};

/* A call of ust_buffer_pool_acquire, for as long as its reply's ticket lasts. */
struct claim {
    struct ticket_hook hook;
    ust_device *device;
    uint64_t reply, exit_hook; /* tickets */
    struct resource *lease;    /* valid while that exit hook lasts */
    bool granted;
    struct buffer_pool *pool; /* while it is in that one's queue, else NULL */
    struct node node;
    ust_duration since, timeout;
};

/* ---- Leases ---- */

static void lease_end(ust_device *device, struct resource *lease) {
    ticket_release_all(device->system, &lease->exit_hooks);
    resource_free_handle(device, lease);
}

static void on_holder_end(void *notice) {
    const struct envelope *envelope = notice;
    ust_device *device = envelope->data;
    device_lock(device);
    if (ticket_has_fired(device->system, envelope->ticket)) /* not released or adopted meanwhile */
        lease_end(device, device->resources.slots[envelope->tag].resource);
    device_leave(device, UST_OK);
}

static struct ticket *first_exit_hook(const struct resource *lease) {
    return OWNER(lease->exit_hooks.first, struct ticket, owned);
}

static ust_status lease_bind(ust_device *device, struct resource *lease,
                             const struct ticket_owner *holder) {
    struct ticket *old = first_exit_hook(lease);
    ust_status status =
        exit_hook_create(holder, &lease->exit_hooks, on_holder_end, device, lease->slot);
    if (!status && old)
        ticket_release(device->system, &lease->exit_hooks, old);
    return status;
}

/* It has no place yet, and no handle. */
static ust_status lease_create(ust_device *device, const struct ticket_owner *holder,
                               struct resource **lease) {
    ust_status status = resource_create(device, RESOURCE_HOST, NULL, UST_NOWHERE, lease);
    if (!status && (status = lease_bind(device, *lease, holder)))
        resource_release(device, *lease);
    return status;
}

static ust_buffer_pool_lease lease_place(ust_device *device, struct resource *memory,
                                         struct resource *lease) {
    struct buffer_pool *pool = memory->pool;
    ust_buffer_pool_info *info = &pool->info;
    lease->extent.size = round_up(pool->size, PLACE_ALIGNMENT);
    lease->extent.offset = pool->places[--info->available] * lease->extent.size;
    lease->size = pool->size;
    lease->has_handle = true;
    lease->parent = memory;
    memory->references++;
    list_append(&pool->leases, &lease->sibling);
    info->least_available = MIN(info->least_available, info->available);
    info->acquires++;
    return (ust_buffer_pool_lease)UST_INIT(
        ust_buffer_pool_lease, .buffer = {device->id, resource_id(device, lease)},
        .data = (char *)memory->mapping + lease->extent.offset, .size = lease->size);
}

/* ---- The queue ---- */

/* A timer answers its claim without the lock, and the pool finds out when it next meets that. */
static void claim_dequeue(struct claim *claim, bool timed_out) {
    ust_buffer_pool_info *info = &claim->pool->info;
    list_remove(&claim->pool->queue, &claim->node);
    claim->pool = NULL;
    info->waiting--;
    info->timeouts += timed_out;
    info->total_wait =
        clock_add(info->total_wait, timed_out ? claim->timeout : clock_now() - claim->since);
}

/* With a buffer for UST_OK. Does nothing more than dequeue a claim that has timed out. */
static void claim_answer(struct claim *claim, struct resource *memory, ust_status status) {
    ust_device *device = claim->device;
    struct envelope *reply = ticket_try_fire(device->system, claim->reply);
    if (claim->pool)
        claim_dequeue(claim, !reply);
    if (!reply)
        return;
    if (!status) {
        claim->granted = true;
        reply->data = reply + 1;
        reply->size = sizeof(ust_buffer_pool_lease);
        *(ust_buffer_pool_lease *)reply->data = lease_place(device, memory, claim->lease);
    }
    reply->status = status;
    envelope_post(device->system, reply);
}

static void on_claim_end(struct ticket_hook *hook, bool handled) {
    struct claim *claim = OWNER(hook, struct claim, hook);
    ust_device *device = claim->device;
    device_lock(device);
    if (claim->pool)
        claim_dequeue(claim, ticket_has_fired(device->system, claim->reply));
    if (!(claim->granted && handled) && ticket_is(device->system, claim->exit_hook, TICKET_ARMED)) {
        lease_end(device, claim->lease);
        device_advance(device);
    }
    device_unlock(device);
    heap_free(&device->system->heap, claim);
}

void buffer_pool_take_back(ust_device *device, struct resource *lease) {
    struct buffer_pool *pool = lease->parent->pool;
    ust_buffer_pool_info *info = &pool->info;
    list_remove(&pool->leases, &lease->sibling);
    pool->places[info->available++] = (uint32_t)(lease->extent.offset / lease->extent.size);
    while (info->available && info->waiting && device_takes_work(device))
        claim_answer(OWNER(pool->queue.first, struct claim, node), lease->parent, UST_OK);
    info->most_available = MAX(info->most_available, info->available);
}

void buffer_pool_end_waits(struct resource *memory, ust_status status) {
    LIST_EACH (claim, &memory->pool->queue, struct claim, node)
        claim_answer(claim, memory, status);
}

void buffer_pool_refuse(struct resource *memory) {
    buffer_pool_end_waits(memory, memory->refused_with);
    LIST_EACH (lease, &memory->pool->leases, struct resource, sibling) {
        lease->state = RESOURCE_REFUSED;
        lease->refused_with = memory->refused_with;
    }
}

/* ---- Making, watching and freeing a pool ---- */

static void reset_metrics(ust_buffer_pool_info *info) {
    *info = (ust_buffer_pool_info)UST_INIT(ust_buffer_pool_info, .count = info->count,
                                           .available = info->available, .waiting = info->waiting,
                                           .least_available = info->available,
                                           .most_available = info->available);
}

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

static ust_status furnish(ust_device *device, struct resource *memory,
                          const ust_buffer_pool_options *options) {
    uint32_t count = options->count;
    struct buffer_pool *pool = memory->pool =
        heap_zalloc(&device->system->heap, sizeof *pool + count * sizeof pool->places[0]);
    if (!pool)
        return UST_E_NO_MEMORY;
    pool->size = options->size;
    pool->info.count = pool->info.available = count;
    reset_metrics(&pool->info);
    for (uint32_t i = 0; i < count; i++)
        pool->places[i] = count - 1 - i;
    memory->size = count * round_up(options->size, PLACE_ALIGNMENT);
    return buffer_map_host(memory);
}

ust_status ust_buffer_pool_create(ust_device *device, const ust_buffer_pool_options *options,
                                  ust_address address, ust_buffer_pool *pool) {
    if (!pool)
        return refuse(UST_E_INVALID, "the result is NULL");
    ust_buffer_pool_options read;
    ust_status status = read_options(&read, options);
    if (status || (status = device_enter(device, address)))
        return status;
    struct resource *memory = NULL;
    if ((status = resource_create(device, RESOURCE_HOST, NULL, address, &memory)))
        return device_leave(device, status);
    if ((status = furnish(device, memory, &read)))
        resource_release(device, memory);
    else
        *pool = (ust_buffer_pool){device->id, resource_issue(device, memory)};
    return device_leave(device, status);
}

static ust_status find_pool(ust_device *device, ust_buffer_pool pool, struct resource **memory) {
    ust_status status = resource_find(device, pool.device, pool.id, KINDS_BUFFER, memory);
    return status || (*memory)->pool ? status : refuse(UST_E_INVALID, "the handle is not a pool's");
}

ust_status ust_buffer_pool_free(ust_device *device, ust_buffer_pool pool) {
    ust_status status = device_visit(device);
    if (status)
        return status;
    struct resource *memory = NULL;
    if (!(status = find_pool(device, pool, &memory))) {
        buffer_pool_end_waits(memory, UST_E_FREED);
        resource_free_handle(device, memory);
    }
    return device_leave(device, status);
}

static ust_status report(ust_device *device, struct buffer_pool *pool, bool reset,
                         ust_buffer_pool_info *into) {
    ust_buffer_pool_info *info = &pool->info;
    LIST_EACH (claim, &pool->queue, struct claim, node)
        if (ticket_has_fired(device->system, claim->reply))
            claim_dequeue(claim, true);
    if (info->requests)
        info->starvation = (double)(info->misses + info->waits) / (double)info->requests;
    ust_status status = options_write(into, info, sizeof *info);
    if (!status && reset)
        reset_metrics(info);
    return status;
}

ust_status ust_buffer_pool_query(ust_device *device, ust_buffer_pool pool, bool reset,
                                 ust_buffer_pool_info *info) {
    ust_status status = device_visit(device);
    if (status)
        return status;
    struct resource *memory = NULL;
    if (!(status = find_pool(device, pool, &memory)))
        status = report(device, memory->pool, reset, info);
    device_unlock(device);
    return status;
}

bool buffer_pool_next(ust_device *device, ust_buffer_pool *pool, ust_buffer_pool_info *info) {
    for (uint32_t slot = id_index(pool->id) + 1; slot <= device->resources.count; slot++) {
        const struct resource *memory = device->resources.slots[slot].resource;
        if (memory && memory->pool && memory->has_handle) {
            *pool = (ust_buffer_pool){device->id, resource_id(device, memory)};
            info->struct_size = sizeof *info;
            return !report(device, memory->pool, false, info);
        }
    }
    return false;
}

/* ---- Taking and giving back ---- */

static ust_status find_holder(const ust_device *device, const ust_inbox *inbox,
                              struct ticket_owner *holder) {
    if (!inbox)
        return caller_as_owner(device->system, holder);
    *holder = inbox->owner;
    return holder->system == device->system ? UST_OK : refuse_plainly(UST_E_FOREIGN);
}

/* Returns with the lock if it succeeds. */
static ust_status enter_pool(ust_device *device, ust_buffer_pool pool, const ust_inbox *inbox,
                             struct resource **memory, struct ticket_owner *holder) {
    ust_status status = device_enter(device, UST_NOWHERE);
    if (status)
        return status;
    status = find_pool(device, pool, memory);
    if (!status && (*memory)->state == RESOURCE_REFUSED)
        status = refuse((*memory)->refused_with, "the pool's memory could not be pinned");
    if (status || (status = find_holder(device, inbox, holder)))
        device_unlock(device);
    return status;
}

/* Makes the claim's lease and its reply, which has no data until it is a grant. */
static ust_status claim_prepare(struct claim *claim, const struct ticket_owner *holder,
                                uint64_t tag, bool needs_timer, ust_ticket *handle) {
    ust_device *device = claim->device;
    ust_system *system = device->system;
    struct ticket *ticket = NULL;
    ust_status status = lease_create(device, holder, &claim->lease);
    if (status)
        return status;
    status = ticket_create(holder, UST_MSG_REPLY, tag, device->actor.id,
                           sizeof(ust_buffer_pool_lease), &ticket);
    if (!status) {
        struct envelope *reply = atomic_load(&ticket->envelope);
        reply->data = NULL;
        reply->size = 0;
        if (needs_timer)
            status = timer_set(system, ticket, clock_add(claim->since, claim->timeout));
        status = ticket_issue(holder, ticket, status, handle);
    }
    if (status) {
        lease_end(device, claim->lease);
        return status;
    }
    claim->reply = ticket_id(system, ticket);
    claim->exit_hook = ticket_id(system, first_exit_hook(claim->lease));
    ticket->hook = &claim->hook;
    return UST_OK;
}

static ust_status acquire(ust_device *device, struct resource *memory,
                          const struct ticket_owner *holder, ust_duration timeout, uint64_t tag,
                          ust_ticket *ticket) {
    struct buffer_pool *pool = memory->pool;
    bool waits = !pool->info.available;
    struct claim *claim = heap_alloc(&device->system->heap, sizeof *claim);
    if (!claim)
        return UST_E_NO_MEMORY;
    *claim = (struct claim){
        .hook = {on_claim_end}, .device = device, .since = clock_now(), .timeout = timeout};
    ust_status status =
        claim_prepare(claim, holder, tag, waits && timeout && timeout != UST_FOREVER, ticket);
    if (status) {
        heap_free(&device->system->heap, claim);
        return status;
    }
    pool->info.requests++;
    if (!waits) {
        claim_answer(claim, memory, UST_OK);
        return UST_OK;
    }
    claim->pool = pool;
    list_append(&pool->queue, &claim->node);
    pool->info.waiting++;
    pool->info.waits++;
    if (!timeout)
        ticket_fire(device->system, claim->reply, UST_E_TIMEOUT);
    return UST_OK;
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
    status = acquire(device, memory, &holder, timeout, tag, ticket);
    device_unlock(device);
    return status;
}

ust_status ust_buffer_pool_try(ust_device *device, ust_buffer_pool pool, ust_inbox *inbox,
                               ust_buffer_pool_lease *lease) {
    struct resource *memory = NULL;
    struct ticket_owner holder;
    ust_buffer_pool_lease taken = {0};
    ust_status status = options_write(lease, &taken, sizeof taken); /* so it cannot fail below */
    if (status || (status = enter_pool(device, pool, inbox, &memory, &holder)))
        return status;
    ust_buffer_pool_info *info = &memory->pool->info;
    struct resource *made = NULL;
    if (!info->available) {
        info->requests++;
        info->misses++;
        status = UST_E_TIMEOUT;
    } else if (!(status = lease_create(device, &holder, &made))) {
        info->requests++;
        taken = lease_place(device, memory, made);
    }
    device_unlock(device);
    return status ? status : options_write(lease, &taken, sizeof taken);
}

static ust_status find_lease(ust_device *device, ust_buffer buffer, struct resource **lease) {
    ust_status status = resource_find(device, buffer.device, buffer.id, KINDS_BUFFER, lease);
    return status || resource_is_lease(*lease) ? status
                                               : refuse(UST_E_INVALID, "the buffer is of no pool");
}

ust_status ust_buffer_pool_release(ust_device *device, ust_buffer buffer) {
    ust_status status = device_visit(device);
    if (status)
        return status;
    struct resource *lease = NULL;
    if (!(status = find_lease(device, buffer, &lease)))
        lease_end(device, lease);
    return device_leave(device, status);
}

ust_status ust_buffer_pool_adopt(ust_device *device, ust_buffer buffer, ust_inbox *inbox) {
    ust_status status = device_visit(device);
    if (status)
        return status;
    struct resource *lease = NULL;
    struct ticket_owner holder;
    if (!(status = find_lease(device, buffer, &lease)) &&
        !(status = find_holder(device, inbox, &holder)))
        status = lease_bind(device, lease, &holder);
    device_unlock(device);
    return status;
}
