/* Copies from one member to another, a chunk at a time. Each chunk is a download to a staging
 * buffer and an upload from it. Those are ordinary jobs of the pool, so the order between jobs that
 * share a buffer is all that keeps transfers out of each other's way. */
#include "services/device_pool/pool.h"

enum { CHUNK = 4 << 20 };

static ust_status find_stage(ust_device_pool *pool, ust_buffer *buffer) {
    struct asset **stage = &pool->stages[pool->next_stage++ % STAGES];
    if (!*stage || (*stage)->refused) {
        struct asset *fresh = asset_create(pool, ASSET_HOST);
        if (!fresh)
            return UST_E_NO_MEMORY;
        fresh->size = CHUNK;
        ust_status status = making_begin(pool, fresh, 0, UST_NOWHERE);
        asset_release(pool, status ? fresh : *stage);
        if (status)
            return status;
        *stage = fresh;
    }
    *buffer = (ust_buffer){(*stage)->device, (*stage)->id};
    return UST_OK;
}

static ust_status job_for_copy(ust_device_pool *pool, const ust_step *step, struct task *parent,
                               ust_address address, struct task **task) {
    return task_for_job(pool, UST_JOB(.steps = step, .step_count = 1, .idempotent = true), parent,
                        address, task);
}

static ust_status add_child(ust_device_pool *pool, struct task *transfer, const ust_step *step,
                            bool uploads) {
    struct task *child = NULL;
    ust_status status = job_for_copy(pool, step, transfer, UST_NOWHERE, &child);
    if (status)
        return status;
    child->uploads = uploads;
    transfer->children++;
    claims_enter(child, false);
    if (!child->blocked)
        task_queue(child, &pool->runnable);
    return UST_OK;
}

/* The last chunk goes first, and alone, so that nothing is written if a range is too long. */
static ust_status add_chunk(ust_device_pool *pool, struct task *transfer) {
    size_t offset = --transfer->chunks * CHUNK;
    ust_step download = transfer->copy;
    download.size = MIN(download.size - offset, CHUNK);
    download.from_offset += offset;
    download.to_offset += offset;
    ust_step upload = download;
    download.to_offset = upload.from_offset = 0;
    ust_status status = find_stage(pool, &download.to);
    upload.from = download.to;
    if (status || (status = add_child(pool, transfer, &download, false)))
        return status;
    return add_child(pool, transfer, &upload, true);
}

ust_status transfer_start(ust_device_pool *pool, struct task *transfer) {
    size_t size = transfer->copy.size;
    transfer->chunks = size ? (size - 1) / CHUNK + 1 : 1;
    ust_status status = add_chunk(pool, transfer);
    if (status && transfer->children)
        task_note_refusal(transfer, status);
    return transfer->children ? UST_OK : status;
}

void transfer_on_child(ust_device_pool *pool, const struct task *child) {
    struct task *transfer = child->parent;
    ust_completion answer = *(const ust_completion *)child->completion->data;
    transfer->children--;
    transfer->has_written |= child->uploads && answer.outcome != UST_NOT_STARTED;
    if (answer.status || child->uploads)
        task_note(transfer, child->completion->from, &answer);
    while (child->uploads && transfer->rank != RANK_FAILURE && transfer->chunks &&
           transfer->children <= 2 * (size_t)(STAGES - 1)) {
        ust_status status = add_chunk(pool, transfer);
        if (status)
            task_note_refusal(transfer, status);
    }
    if (!transfer->children)
        task_end(pool, transfer);
}

ust_status transfer_mend(ust_device_pool *pool, struct asset *sealed, uint32_t member) {
    struct task *transfer = NULL;
    ust_buffer replica = {pool->members[member].id, sealed->ids[member]};
    ust_status status = ust_buffer_restore(pool->members[member].device, replica);
    if (status || (status = task_create(pool, TASK_TRANSFER, 1, 0, UST_NOWHERE, &transfer)))
        return status;
    transfer->copy = (ust_step)UST_COPY(.to = replica, .from = {sealed->device, sealed->id},
                                        .size = sealed->size);
    transfer->mends = member_bit(member);
    sealed->mending |= transfer->mends;
    sealed->tried |= transfer->mends; /* now: what makes it fail may be seen before it ends */
    task_claim(transfer, sealed, false, true);
    claims_enter(transfer, true); /* a reader may be waiting for it, and a writer for that */
    if (!transfer->blocked)
        task_queue(transfer, &pool->runnable);
    return UST_OK;
}

static void settle_mend(ust_device_pool *pool, const struct task *transfer, ust_status status) {
    struct asset *sealed = transfer->claims[0].asset;
    sealed->mending &= ~transfer->mends;
    if (!status)
        sealed->stale &= ~transfer->mends;
    if (!status || status == UST_E_NO_MEMORY)
        sealed->tried &= ~transfer->mends;
    if (status == UST_E_NO_MEMORY)
        pool->retries = true;
    else
        pool->changed = true;
}

/* Its first claim is on what it writes, unless it mends. */
void transfer_settle(ust_device_pool *pool, const struct task *transfer) {
    ust_completion *noted = transfer->completion->data;
    bool cut_short = noted->status && transfer->has_written;
    noted->attempts = transfer->has_written;
    if (cut_short && noted->outcome == UST_NOT_STARTED)
        noted->outcome = UST_UNKNOWN;
    if (transfer->mends)
        settle_mend(pool, transfer, noted->status);
    else if (cut_short && transfer->claims[0].asset->kind == ASSET_SEALED)
        transfer->claims[0].asset->stale = pool->everyone;
}

static ust_status transfer_for_copy(ust_device_pool *pool, const ust_step *step,
                                    ust_address address, struct task **task) {
    if (step->size > SIZE_MAX - MAX(step->to_offset, step->from_offset))
        return refuse_plainly(UST_E_OUT_OF_RANGE);
    ust_status status = task_create(pool, TASK_TRANSFER, 2, 0, address, task);
    if (status)
        return status;
    (*task)->copy = *step;
    if ((status = task_claim_buffer(pool, *task, step->to, true)) ||
        (status = task_claim_buffer(pool, *task, step->from, false)))
        task_free(pool, *task);
    return status;
}

/* Whether it reads one member's memory and writes another's. */
static bool crosses(const ust_device_pool *pool, const ust_step *step) {
    struct asset *sealed = NULL;
    if (!members_owning(pool, step->from.device) || step->from.device == step->to.device)
        return false;
    return members_owning(pool, step->to.device) ||
           !asset_find(pool, step->to.device, step->to.id, 1 << ASSET_SEALED, &sealed);
}

ust_status ust_device_pool_copy(ust_device_pool *pool, const ust_step *copy, ust_address address) {
    ust_step step;
    ust_status status = options_read(&step, sizeof step, copy);
    if (!status && step.kind != UST_STEP_COPY)
        status = refuse(UST_E_INVALID, "the step is NULL, or is not a UST_COPY");
    if (status || (status = device_pool_enter(pool, address)))
        return status;
    step.struct_size = sizeof step;
    struct task *task = NULL;
    status = crosses(pool, &step) ? transfer_for_copy(pool, &step, address, &task)
                                  : job_for_copy(pool, &step, NULL, address, &task);
    return device_pool_leave(pool, status ? status : task_accept(pool, task));
}
