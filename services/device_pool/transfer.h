/* Copies from one member to another, a chunk at a time. */
#ifndef SERVICES_DEVICE_POOL_TRANSFER_H
#define SERVICES_DEVICE_POOL_TRANSFER_H

#include "services/device_pool/task.h"

/* For a step whose buffers pooled_for_buffer takes. From a sealed buffer to itself is a resync, of
 * the one member in `missed`. */
ust_status transfer_create(ust_device_pool *pool, const ust_step *step, member_set missed,
                           ust_address address, struct task **task);
/* As placement_try. */
ust_status transfer_start(ust_device_pool *pool, struct task *transfer);
/* For any task that has finished, before it is completed. */
void transfer_on_finished(ust_device_pool *pool, struct task *task);
/* Frees the staging, once no transfer is left. */
void transfers_close(ust_device_pool *pool);

#endif
