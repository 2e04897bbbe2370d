/* The pool's actor, and the steps that the public calls share. */
#ifndef SERVICES_DEVICE_POOL_ACTOR_H
#define SERVICES_DEVICE_POOL_ACTOR_H

#include "services/device_pool/task.h"

ust_status pool_spawn(ust_device_pool *pool);
/* Locks the pool for a request, unless it must be refused. */
ust_status pool_enter(ust_device_pool *pool, ust_address address);
/* Starts a caller's new task, or has it wait. On failure it is freed. */
ust_status pool_start(ust_device_pool *pool, struct task *task);
/* Unlocks the pool, and returns `status`. */
ust_status pool_leave(ust_device_pool *pool, ust_status status);

#endif
