/* Giving members the resources and the fills that they have missed. */
#ifndef SERVICES_DEVICE_POOL_CATCH_UP_H
#define SERVICES_DEVICE_POOL_CATCH_UP_H

#include "services/device_pool/task.h"

/* Starts what the ready members need, and makes runnable the tasks that wait for a resource that
 * has changed. It only queues tasks, and keeps the lock. */
void catch_up(ust_device_pool *pool);
/* For a task that catches up and has finished, before it is completed. */
void catch_up_on_finished(ust_device_pool *pool, const struct task *task);

#endif
