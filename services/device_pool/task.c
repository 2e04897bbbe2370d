/* A task's life. Its completion is allocated with it, and answers are noted there as they come. */
#include <string.h>

#include "gpu/failure.h"
#include "services/device_pool/pool.h"

enum {
    JOB_ROOM = UST_MAX_KERNEL_NAME + 1 + 2 * CAUSE_SIZE,
    MAKING_ROOM = JOB_ROOM + DETAIL_SIZE /* for a compiler's log */
};

ust_status task_create(ust_device_pool *pool, enum task_kind kind, size_t claims, size_t extra,
                       ust_address address, struct task **task) {
    const struct heap *heap = &pool->system->heap;
    struct task *made = heap_alloc(heap, sizeof *made + claims * sizeof(struct claim) + extra);
    if (!made)
        return UST_E_NO_MEMORY;
    *made = (struct task){.entry.hash = ++pool->last_serial,
                          .kind = kind,
                          .silent = !address.actor.system,
                          .allowed = pool->everyone};
    if (completion_create(pool->system, made->silent ? UST_TO(pool->actor, 0) : address,
                          kind == TASK_MAKING ? MAKING_ROOM : JOB_ROOM, &made->completion) ||
        !hash_insert(&pool->tasks, heap, &made->entry)) {
        heap_free(heap, made->completion);
        heap_free(heap, made);
        return UST_E_NO_MEMORY;
    }
    list_append(&pool->accepted, &made->accepted);
    *task = made;
    return UST_OK;
}

void task_claim(struct task *task, struct asset *asset, bool writes, bool ordered) {
    struct claim *claim = task->claims;
    while (claim < task->claims + task->claim_count && claim->asset != asset)
        claim++;
    if (claim == task->claims + task->claim_count) {
        *claim = (struct claim){.task = task, .asset = asset, .ordered = ordered};
        task->claim_count++;
        asset->references++;
    }
    claim->writes |= writes;
}

ust_status task_claim_buffer(ust_device_pool *pool, struct task *task, ust_buffer buffer,
                             bool writes) {
    struct asset *asset = asset_for_own(pool, buffer);
    if (!asset)
        return UST_E_NO_MEMORY;
    task_claim(task, asset, writes, !task->parent);
    asset_release(pool, asset);
    return UST_OK;
}

static uint64_t serial_at(const struct node *queued) {
    return OWNER(queued, struct task, queued)->entry.hash;
}

/* Queues are oldest first. A task is nearly always the newest, or among the oldest. */
void task_queue(struct task *task, struct list *queue) {
    if (task->queue == queue)
        return;
    if (task->queue)
        list_remove(task->queue, &task->queued);
    if (!(task->queue = queue))
        return;
    struct node *before =
        queue->last && serial_at(queue->last) > task->entry.hash ? queue->first : NULL;
    while (before && serial_at(before) < task->entry.hash)
        before = before->next;
    list_insert(queue, before, &task->queued);
}

ust_address task_address(const ust_device_pool *pool, const struct task *task, uint32_t member) {
    return UST_TO(pool->actor, task->entry.hash * UST_MAX_DEVICE_POOL_SIZE + member);
}

void task_asked(ust_device_pool *pool, struct task *task, uint32_t member) {
    task->asked |= member_bit(member);
    task->unanswered |= member_bit(member);
    pool->members[member].handed++;
}

/* The task is gone if its call failed halfway, or it was a warm-up that has been dropped. */
void task_on_answer(ust_device_pool *pool, uint64_t tag, const ust_completion *answer) {
    uint64_t serial = tag / UST_MAX_DEVICE_POOL_SIZE;
    uint32_t member = tag % UST_MAX_DEVICE_POOL_SIZE;
    if (member >= pool->count || !pool->members[member].handed)
        return;
    pool->members[member].handed--;
    if (member_is_gone(answer->status))
        members_look(pool);
    struct hash_entry *entry = hash_chain(&pool->tasks, serial);
    while (entry && entry->hash != serial)
        entry = entry->next;
    struct task *task = OWNER(entry, struct task, entry);
    if (!task || !(task->unanswered & member_bit(member)))
        return;
    task->unanswered &= ~member_bit(member);
    if (task->kind == TASK_MAKING)
        making_on_answer(pool, task, member, answer);
    else
        placement_on_answer(pool, task, member, answer);
}

static enum rank rank_of(const struct task *task, ust_status status) {
    if (!status)
        return task->kind == TASK_FILL ? RANK_FILLED : RANK_DONE;
    return member_is_gone(status) && task->kind != TASK_TRANSFER ? RANK_GONE : RANK_FAILURE;
}

void task_note(struct task *task, uint64_t from, const ust_completion *answer) {
    enum rank rank = rank_of(task, answer->status);
    if (rank <= task->rank)
        return;
    task->rank = rank;
    struct envelope *envelope = task->completion;
    ust_completion *noted = envelope->data;
    char *cursor = (char *)(noted + 1);
    const char *end = (char *)noted + envelope->size;
    *noted = *answer;
    const char **texts[] = {&noted->driver_name, &noted->kernel, &noted->detail};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        size_t room = (size_t)(end - cursor) - (COUNT_OF(texts) - 1 - i);
        text_from_worker(cursor, room, *texts[i] ? *texts[i] : "", SIZE_MAX);
        *texts[i] = cursor;
        cursor += strlen(cursor) + 1;
    }
    envelope->status = answer->status;
    envelope->from = from;
}

void task_note_refusal(struct task *task, ust_status status) {
    task_note(task, 0,
              UST_REF(ust_completion, .outcome = UST_NOT_STARTED, .status = status,
                      .detail = ust_explain(status)));
}

static void leave_accepted(ust_device_pool *pool, struct task *task) {
    claims_leave(pool, task);
    list_remove(&pool->accepted, &task->accepted);
    pool->pending -= task->counted;
}

void task_free(ust_device_pool *pool, struct task *task) {
    if (task->kind != TASK_KEPT)
        leave_accepted(pool, task);
    task_queue(task, NULL);
    hash_remove(&pool->tasks, &task->entry);
    for (uint32_t i = 0; i < task->claim_count; i++)
        asset_release(pool, task->claims[i].asset);
    heap_free(&pool->system->heap, task->completion);
    heap_free(&pool->system->heap, task);
}

static bool is_to_be_kept(const struct task *task) {
    for (uint32_t i = 0; i < task->claim_count; i++)
        if (!task->claims[i].asset->has_handle)
            return false;
    return task->kind == TASK_WARM_UP && task->done && task->allowed != task->asked;
}

void task_end(ust_device_pool *pool, struct task *task) {
    if (!task->rank)
        task_note(task, 0, UST_REF(ust_completion, .outcome = UST_DONE));
    struct envelope *envelope = task->completion;
    if (task->parent)
        transfer_on_child(pool, task);
    if (task->kind == TASK_TRANSFER)
        transfer_settle(pool, task);
    bool silent = task->silent;
    task->completion = NULL;
    if (is_to_be_kept(task)) {
        leave_accepted(pool, task);
        task->kind = TASK_KEPT;
        task_queue(task, &pool->warm_ups);
    } else {
        task_free(pool, task);
    }
    envelope->size = sizeof(ust_completion);
    if (silent)
        heap_free(&pool->system->heap, envelope);
    else
        envelope_post(pool->system, envelope);
}

ust_status ust_device_pool_after_all(ust_device_pool *pool, ust_address address) {
    ust_status status = device_pool_enter(pool, address);
    struct task *task = NULL;
    return status ? status
                  : device_pool_leave(pool, task_create(pool, TASK_MARKER, 0, 0, address, &task));
}
