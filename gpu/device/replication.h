/* Bringing each worker in step with the resources, one request at a time.
 *
 * The log lists them in the order of their latest change, and each worker has a cursor into it. To
 * start a worker, to keep a standby in step and to carry a request over a failover are all one
 * thing: moving a cursor to the end. The active worker makes each thing first; others follow once
 * it has. A worker has what its cursor has passed, so a loss has no marks to clear. */
#ifndef GPU_DEVICE_REPLICATION_H
#define GPU_DEVICE_REPLICATION_H

#include "gpu/device/state.h"

/* To the end of the log, or of a list that waits for a compiler. NULL takes it out of any. */
void replica_move(struct device_actor *device, struct resource *resource, struct list *list);
/* Takes what other threads have requested or released. */
void replication_take(struct device_actor *device);
/* Sends the worker its next request, unless it has one. */
void replication_advance(struct device_actor *device, struct worker *worker);
/* For an idle worker that is in step. It takes milliseconds, so it is no part of getting ready. */
void replication_prime(struct device_actor *device, struct worker *worker);
/* Takes over `fd`. */
void replication_on_response(struct device_actor *device, struct worker *worker,
                             const struct response *response, int fd);
/* At its loss, which may be the doing of what it was making. */
void replication_forget(struct device_actor *device, struct worker *worker);
/* Ends the requests in the log, for a device that takes no more work. */
void replication_refuse_all(struct device_actor *device);

#endif
