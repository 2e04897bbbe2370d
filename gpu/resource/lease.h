/* Pools of pinned buffers. A pool is one host buffer, and its handle is that buffer's. A lease is a
 * resource of its own that lies in it, as a durable buffer does in a slab. So a lease's handle goes
 * stale as any other, and its place comes back with its last reference, which may be that of a
 * fenced job. An exit hook on the holder (actor/ticket/ticket.h) ends the lease with the holder.
 *
 * Each call takes `lease_lock` itself. The caller has a reference to the resource that it names. */
#ifndef GPU_RESOURCE_LEASE_H
#define GPU_RESOURCE_LEASE_H

#include <understudy/buffer_pool.h>

#include "actor/ticket/ticket.h"
#include "gpu/resource/types.h"

/* Makes `memory`, which is yet to be requested, a pool's, and sets its size. */
ust_status leases_set_up(struct resources *all, struct resource *memory,
                         const ust_buffer_pool_options *options);
/* Before its handle is issued, and after that is freed. */
void leases_list(struct resources *all, struct buffer_pool *pool);
void leases_unlist(struct resources *all, struct buffer_pool *pool);
/* Of one pool, or for NULL of all, unless the device has been revived since. */
void leases_end_waits(struct resources *all, struct buffer_pool *pool, ust_status status);
ust_buffer_pool_info leases_report(struct resources *all, struct buffer_pool *pool, bool reset);

struct pool_report {
    ust_buffer_pool pool;
    ust_buffer_pool_info info;
};
/* Fills up to `room`, and returns how many pools there are. */
size_t leases_report_all(struct resources *all, struct pool_report *reports, size_t room);

ust_status lease_acquire(struct resources *all, struct resource *memory,
                         const struct ticket_owner *holder, ust_duration timeout, uint64_t tag,
                         ust_ticket *ticket);
ust_status lease_try(struct resources *all, struct resource *memory,
                     const struct ticket_owner *holder, ust_buffer_pool_lease *taken);
/* To a new holder; for NULL, it ends. */
ust_status lease_pass(struct resources *all, struct resource *lease,
                      const struct ticket_owner *holder);
/* Nothing refers to the lease any more. */
void lease_return(struct resources *all, struct resource *lease);

#endif
