/* Taking jobs back: from the pool's own queues, and from the members that have them. */
#include <sched.h>

#include "services/device_pool/placement.h"

/* A job that a member has. */
struct handed {
    uint64_t serial;
    uint32_t member;
    ust_address address;
    bool was_marked; /* by an earlier cancel */
};

/* A pool that is never asked to cancel keeps no index. */
static bool make_index(ust_device_pool *pool) {
    if (pool->by_address)
        return true;
    pool->by_address = heap_zalloc(&pool->system->heap, ADDRESS_BUCKETS * sizeof *pool->by_address);
    LIST_EACH (task, &pool->accepted, struct task, listed)
        if (pool->by_address && task_can_be_cancelled(task) && task->state != TASK_NEW)
            list_append(tasks_at(pool, task->address), &task->addressed);
    return pool->by_address;
}

/* Another thread has released the lock to hand it to a member, which takes it no time. */
static bool is_being_placed(const ust_device_pool *pool, ust_address address) {
    const struct list *tasks = tasks_at(pool, address);
    LIST_EACH (task, tasks, struct task, addressed)
        if (task->state == TASK_PLACING && address_equal(task->address, address))
            return true;
    return false;
}

/* Ends those that the pool still has, and returns whether there were any. */
static bool cancel_waiting(ust_device_pool *pool, ust_address address, size_t *running) {
    const struct list *tasks = tasks_at(pool, address);
    bool any = false;
    LIST_EACH (task, tasks, struct task, addressed) {
        if (!address_equal(task->address, address) || task->state == TASK_FINISHED)
            continue;
        if (task->state == TASK_RUNNING) {
            ++*running;
            continue;
        }
        any = task->is_cancelled = true;
        task_note_refusal(task, refuse_plainly(UST_E_CANCELLED));
        task_move(pool, task, TASK_FINISHED, NULL);
    }
    return any;
}

/* Each is marked first, or its member's answer would have it placed on another. */
static void mark_running(ust_device_pool *pool, ust_address address, struct handed *into) {
    const struct list *tasks = tasks_at(pool, address);
    LIST_EACH (task, tasks, struct task, addressed) {
        if (task->state != TASK_RUNNING || !address_equal(task->address, address))
            continue;
        uint32_t member = (uint32_t)__builtin_ctzll(task->unanswered);
        *into++ = (struct handed){task->entry.hash, member, placement_address(pool, task, member),
                                  task->is_cancelled};
        task->is_cancelled = true;
    }
}

/* It releases the lock meanwhile. */
static bool cancel_on_member(ust_device_pool *pool, const struct handed *job,
                             ust_cancel_mode mode) {
    pool_unlock(pool);
    ust_status status = ust_job_cancel(pool->members[job->member].device, job->address, mode);
    pool_lock(pool);
    struct task *task = status ? task_find(pool, job->serial) : NULL;
    if (task && task->state == TASK_RUNNING)
        task->is_cancelled = job->was_marked;
    return !status;
}

static ust_status cancel(ust_device_pool *pool, ust_address address, ust_cancel_mode mode) {
    while (pool->phase != POOL_CLOSED && make_index(pool) && is_being_placed(pool, address)) {
        pool_unlock(pool);
        sched_yield();
        pool_lock(pool);
    }
    if (!pool->by_address)
        return pool->phase == POOL_CLOSED ? UST_E_NOT_FOUND : UST_E_NO_MEMORY;
    size_t running = 0;
    bool any = cancel_waiting(pool, address, &running);
    struct handed *jobs = running ? heap_alloc(&pool->system->heap, running * sizeof *jobs) : NULL;
    if (running && !jobs)
        return any ? UST_OK : UST_E_NO_MEMORY;
    if (jobs)
        mark_running(pool, address, jobs);
    for (size_t i = 0; i < running; i++)
        any |= cancel_on_member(pool, &jobs[i], mode);
    heap_free(&pool->system->heap, jobs);
    return any ? UST_OK : UST_E_NOT_FOUND;
}

ust_status ust_device_pool_cancel(ust_device_pool *pool, ust_address address,
                                  ust_cancel_mode mode) {
    if (!pool || (unsigned)mode > UST_CANCEL_UNSTARTED)
        return refuse(UST_E_INVALID, "the pool is NULL, or mode is not a ust_cancel_mode");
    if (!address.actor.system)
        return UST_E_NULL_HANDLE;
    pool_lock(pool);
    ust_status status = cancel(pool, address, mode);
    pool_unlock(pool);
    return refuse_plainly(status);
}
