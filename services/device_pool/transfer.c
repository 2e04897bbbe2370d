/* Each chunk is a download to a staging buffer and an upload from it. Those are ordinary jobs of
 * the pool, so the order between jobs that share a buffer is all that keeps the transfers of a
 * route out of each other's way. */
#include "services/device_pool/transfer.h"

#include "base/random.h"

enum { CHUNK = 4 << 20, ROUTES_EACH = COUNT_OF((struct member){0}.routes) };

static struct route *route_at(ust_device_pool *pool, uint64_t index) {
    return &pool->members[index / ROUTES_EACH].routes[index % ROUTES_EACH];
}

/* A chunk holds its staging while it waits for a member, so copies between other members get their
 * own. Only when every route is in use do they share. */
static struct route *find_route(ust_device_pool *pool, uint64_t from, uint64_t to) {
    uint64_t count = (uint64_t)pool->count * ROUTES_EACH;
    struct route *idle = NULL;
    for (uint64_t i = 0; i < count; i++) {
        struct route *route = route_at(pool, i);
        if (route->from == from && route->to == to)
            return route;
        idle = idle || route->transfers ? idle : route;
    }
    if (!idle)
        return route_at(pool, random_mix(from + random_mix(to)) % MAX(count, 1));
    idle->from = from;
    idle->to = to;
    return idle;
}

static ust_status find_stage(ust_device_pool *pool, struct route *route, ust_buffer *buffer) {
    struct pooled **stage = &route->stages[route->next_stage++ % STAGES];
    if (!*stage || (*stage)->refused) {
        struct task *task = NULL;
        struct pooled *fresh = pooled_create(pool, POOLED_HOST, NULL, CHUNK);
        ust_status status =
            fresh ? task_for_creation(pool, fresh, 0, UST_NOWHERE, &task) : UST_E_NO_MEMORY;
        pooled_release(pool, status ? fresh : *stage);
        if (status)
            return status;
        *stage = fresh;
        fresh->busy = pool->everyone;
        task_enter(pool, task);
        task_move(pool, task, TASK_RUNNABLE, NULL);
    }
    *buffer = (ust_buffer){(*stage)->device, (*stage)->id};
    return UST_OK;
}

static ust_status add_child(ust_device_pool *pool, struct task *transfer, const ust_step *step,
                            bool uploads) {
    struct checked_job job;
    (void)job_check(UST_JOB(.steps = step, .step_count = 1, .idempotent = true), &job);
    struct task *child =
        task_allocate(pool, TASK_JOB, job.handle_count, &job, transfer, UST_NOWHERE);
    ust_status status = task_register(pool, child);
    if (status)
        return status;
    if ((child->uploads = uploads)) { /* it is as whole as its transfer */
        child->allowed &= transfer->done;
        child->uses[0].covered = transfer->catches_up ? SIZE_MAX : transfer->uses[0].covered;
    }
    transfer->children++;
    if (task_enter(pool, child))
        task_move(pool, child, TASK_RUNNABLE, NULL);
    return UST_OK;
}

/* The last chunk goes first, and alone, so that nothing is written if a range is too long. */
static void add_chunk(ust_device_pool *pool, struct task *transfer) {
    size_t offset = --transfer->chunks * CHUNK;
    ust_step download = transfer->copy;
    download.size = MIN(download.size - offset, CHUNK);
    download.from_offset += offset;
    download.to_offset += offset;
    ust_step upload = download;
    download.to_offset = upload.from_offset = 0;
    ust_status status = find_stage(pool, transfer->route, &download.to);
    upload.from = download.to;
    if (status || (status = add_child(pool, transfer, &download, false)) ||
        (status = add_child(pool, transfer, &upload, true)))
        task_note_refusal(transfer, status);
}

ust_status transfer_create(ust_device_pool *pool, const ust_step *step, member_set missed,
                           ust_address address, struct task **task) {
    if (step->size > SIZE_MAX - MAX(step->to_offset, step->from_offset))
        return refuse_plainly(UST_E_OUT_OF_RANGE);
    struct task *made = *task = task_allocate(pool, TASK_TRANSFER, 2, NULL, NULL, address);
    ust_status status = task_register(pool, made);
    if (status)
        return status;
    made->copy = *step;
    made->catches_up = missed;
    made->done = made->allowed = missed ? missed : pool->everyone;
    for (size_t i = missed ? 1 : 0; !status && i < 2; i++) /* to other tasks, a resync only reads */
        status = task_use_buffer(pool, made, step_operand(step, i));
    if (status)
        task_free(pool, made);
    return status;
}

ust_status transfer_start(ust_device_pool *pool, struct task *transfer) {
    const ust_step *copy = &transfer->copy;
    task_move(pool, transfer, TASK_PLACING, NULL);
    if (transfer->catches_up && !(transfer->uses[0].resource->stale & transfer->allowed)) {
        task_move(pool, transfer, TASK_FINISHED, NULL); /* a fill has made it good meanwhile */
        return UST_OK;
    }
    transfer->route = find_route(pool, copy->from.device,
                                 transfer->catches_up ? transfer->allowed : copy->to.device);
    transfer->route->transfers++;
    transfer->chunks = copy->size ? (copy->size - 1) / CHUNK + 1 : 1;
    add_chunk(pool, transfer);
    task_move(pool, transfer, transfer->children ? TASK_RUNNING : TASK_FINISHED, NULL);
    return UST_OK;
}

static void on_child(ust_device_pool *pool, struct task *transfer, const struct task *child) {
    const ust_completion *answer = child->completion->data;
    transfer->children--;
    transfer->has_written |= child->uploads && child->harmed;
    transfer->done &= child->uploads ? child->done : pool->everyone;
    if (answer->status || child->uploads)
        task_note(transfer, child->completion->from, answer);
    if (!transfer->done) /* no member has had every chunk */
        task_note_refusal(transfer, refuse_plainly(UST_E_DEVICE_FAILED));
    while (child->uploads && transfer->rank != RANK_FAILURE && transfer->chunks &&
           transfer->children <= 2 * (size_t)(STAGES - 1))
        add_chunk(pool, transfer);
    if (!transfer->children)
        task_move(pool, transfer, TASK_FINISHED, NULL);
}

void transfer_on_finished(ust_device_pool *pool, struct task *task) {
    if (task->parent)
        on_child(pool, task->parent, task);
    if (!task->route)
        return;
    task->route->transfers--;
    ust_completion *noted = task->completion->data;
    struct pooled *target = task->uses[0].resource;
    noted->attempts = task->has_written;
    if (noted->status && task->has_written && noted->outcome == UST_NOT_STARTED)
        noted->outcome = UST_UNKNOWN;
    if (target->kind != POOLED_SEALED || !task->has_written)
        return;
    target->stale = noted->status ? target->stale | task->allowed : target->stale & ~task->done;
    pooled_mark_changed(pool, target);
}

void transfers_close(ust_device_pool *pool) {
    for (uint64_t i = 0; i < (uint64_t)pool->count * ROUTES_EACH; i++)
        for (size_t k = 0; k < STAGES; k++)
            pooled_release(pool, route_at(pool, i)->stages[k]);
}
