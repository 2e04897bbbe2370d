/* The calls that give the pool work. */
#include "services/device_pool/actor.h"
#include "services/device_pool/transfer.h"

/* The task is allocated before the lock is taken. `job` is NULL for a marker. */
static ust_status enter_with(ust_device_pool *pool, const struct checked_job *job,
                             ust_address address, struct task **task) {
    *task = pool ? task_allocate(pool, job ? TASK_JOB : TASK_MARKER, job ? job->handle_count : 0,
                                 job, NULL, address)
                 : NULL;
    ust_status status = pool_enter(pool, address);
    if (status && *task)
        (*task)->freed.destroy(pool, &(*task)->freed);
    if (status)
        return status;
    return (status = task_register(pool, *task)) ? pool_leave(pool, status) : UST_OK;
}

ust_status ust_device_pool_submit(ust_device_pool *pool, const ust_job *job, ust_address address) {
    struct checked_job checked;
    struct task *task = NULL;
    ust_status status = job_check(job, &checked);
    if (!status && (checked.job.prepared.device || checked.job.id || checked.job.after_count))
        return refuse(UST_E_INVALID, "prepared, id and after are for one device, not for a pool");
    if (status || (status = enter_with(pool, &checked, address, &task)))
        return status;
    return pool_leave(pool, pool_start(pool, task));
}

ust_status ust_device_pool_after_all(ust_device_pool *pool, ust_address address) {
    struct task *task = NULL;
    ust_status status = enter_with(pool, NULL, address, &task);
    if (status)
        return status;
    task_enter(pool, task);
    if (pool->accepted.first == &task->listed)
        task_move(pool, task, TASK_FINISHED, NULL);
    return pool_leave(pool, UST_OK);
}

/* A copy is an ordinary job unless it reads one member's memory and writes another's. */
ust_status ust_device_pool_copy(ust_device_pool *pool, const ust_step *copy, ust_address address) {
    ust_step step;
    ust_status status = options_read(&step, sizeof step, copy);
    if (status || step.kind != UST_STEP_COPY)
        return status ? status : refuse(UST_E_INVALID, "the step is NULL, or is not a UST_COPY");
    step.struct_size = sizeof step;
    if (pool && members_owning(pool, step.from.device) && step.from.device != step.to.device) {
        if ((status = pool_enter(pool, address)))
            return status;
        struct pooled *sealed = NULL;
        struct task *task = NULL;
        if (members_owning(pool, step.to.device) ||
            !pooled_find(pool, step.to.device, step.to.id, 1 << POOLED_SEALED, &sealed)) {
            status = transfer_create(pool, &step, 0, address, &task);
            return pool_leave(pool, status ? status : pool_start(pool, task));
        }
        pool_unlock(pool);
    }
    return ust_device_pool_submit(
        pool, UST_JOB(.steps = &step, .step_count = 1, .idempotent = true), address);
}
