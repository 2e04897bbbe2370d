/* Handing tasks to members, and what follows from their answers. */
#ifndef SERVICES_DEVICE_POOL_PLACEMENT_H
#define SERVICES_DEVICE_POOL_PLACEMENT_H

#include "services/device_pool/task.h"

/* What the task has on that member. */
ust_address placement_address(const ust_device_pool *pool, const struct task *task,
                              uint32_t member);
/* Hands out a task that is not blocked, or has it wait. After an error, the caller ends it. It
 * releases the lock meanwhile. */
ust_status placement_try(ust_device_pool *pool, struct task *task);
/* One that has waited for room and now has it, or NULL. */
struct task *placement_next(const ust_device_pool *pool);
void placement_on_answer(ust_device_pool *pool, uint64_t tag, const ust_completion *answer);
/* Whether a member that is recovering has jobs that a ready one could take. */
bool placement_has_stranded(const ust_device_pool *pool);
/* Asks for those back. It releases the lock meanwhile. */
void placement_take_back(ust_device_pool *pool);

#endif
