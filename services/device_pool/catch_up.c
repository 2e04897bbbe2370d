#include "services/device_pool/catch_up.h"

#include "services/device_pool/transfer.h"

static bool begin(ust_device_pool *pool, struct pooled *resource, member_set member) {
    struct task *task = NULL;
    ust_buffer sealed = {resource->device, resource->id};
    const ust_step resync = UST_COPY(.to = sealed, .from = sealed, .size = resource->size);
    if (resource->held & member ? transfer_create(pool, &resync, member, UST_NOWHERE, &task)
                                : task_for_creation(pool, resource, member, UST_NOWHERE, &task))
        return false;
    resource->busy |= member;
    resource->tried |= member; /* now: what makes it fail may be seen before it ends */
    pool->catching_up++;
    if (task_enter(pool, task))
        task_move(pool, task, TASK_RUNNABLE, NULL);
    return true;
}

/* Returns false when out of memory. */
static bool review(ust_device_pool *pool, struct pooled *resource) {
    LIST_EACH (task, &resource->waiting, struct task, queued)
        task_move(pool, task, TASK_RUNNABLE, NULL);
    if (resource->kind == POOLED_OWN)
        return true;
    member_set behind = (~resource->held | resource->stale) & ~resource->busy & pool->everyone;
    behind &= pooled_expected_on(pool, resource, false) &
              (~resource->held | pooled_expected_on(pool, resource, true));
    pool->owed |= behind & ~pool->ready;
    EACH_MEMBER (i, pool, behind & pool->ready)
        if (!begin(pool, resource, member_bit(i)))
            return false;
    return true;
}

void catch_up(ust_device_pool *pool) {
    if (pool->reconsiders || pool->owed & pool->ready) {
        LIST_EACH (resource, &pool->listed, struct pooled, listed) {
            resource->tried = pool->reconsiders ? 0 : resource->tried;
            pooled_mark_changed(pool, resource);
        }
        pool->reconsiders = false;
        pool->owed = 0;
    }
    for (struct pooled *resource;
         !pool->starved && (resource = OWNER(pool->changed.first, struct pooled, changed));) {
        if (!(pool->starved = !review(pool, resource))) {
            list_remove(&pool->changed, &resource->changed);
            resource->has_changed = false;
        }
    }
}

void catch_up_on_finished(ust_device_pool *pool, const struct task *task) {
    struct pooled *resource = task->uses[0].resource;
    ust_status status = task->completion->status;
    resource->busy &= ~task->allowed;
    if (!status || status == UST_E_NO_MEMORY)
        resource->tried &= ~task->allowed;
    pool->starved |= status == UST_E_NO_MEMORY;
    pooled_mark_changed(pool, resource);
    /* Jobs that wait for other members' room may have more choice now. */
    pool->health_changed |= !--pool->catching_up;
}
