/* A task that cannot go waits in the queue of the one thing that it needs, so no event looks at
 * tasks that it cannot help. */
#include "services/device_pool/placement.h"

ust_address placement_address(const ust_device_pool *pool, const struct task *task,
                              uint32_t member) {
    return UST_TO(pool->actor, task->entry.hash * UST_MAX_DEVICE_POOL_SIZE + member);
}

static bool has_choice(const struct task *task) {
    return !task->for_all && task->allowed & (task->allowed - 1);
}

/* Restores the stale replicas that the job overwrites, or else `all` that it names. That fails for
 * one that an ECC error has spoiled, which is given up and will be made anew. Returns whether the
 * member still has them all. */
static bool restore_replicas(ust_device_pool *pool, const struct task *task, uint32_t index,
                             bool all) {
    bool intact = true;
    for (const struct task_use *use = task->uses; use < task->uses + task->use_count; use++) {
        struct pooled *sealed = use->resource;
        if (sealed->kind != POOLED_SEALED ||
            !(sealed->stale & member_bit(index) ? use_overwrites(use) : all))
            continue;
        ust_buffer replica = {pool->members[index].id, sealed->ids[index]};
        pool_unlock(pool);
        ust_status status = ust_buffer_restore(pool->members[index].device, replica);
        pool_lock(pool);
        if (status == UST_E_STALE && sealed->held & member_bit(index) &&
            sealed->ids[index] == replica.id) {
            sealed->held &= ~member_bit(index);
            sealed->tried &= ~member_bit(index);
            sealed->stale |= member_bit(index);
            pooled_mark_changed(pool, sealed);
        }
        intact &= status != UST_E_STALE;
    }
    return intact;
}

/* UST_E_FULL means that the task is to be placed again. */
static ust_status submit(ust_device_pool *pool, struct task *task, uint32_t index) {
    struct member *member = &pool->members[index];
    if (!restore_replicas(pool, task, index, false))
        return UST_E_FULL;
    for (const struct patch *patch = task->patches; patch < task->patches + task->patch_count;
         patch++) {
        *patch->device = member->id;
        *patch->id = patch->resource->ids[index];
    }
    ust_stream stream = member->streams[member->next_stream++ % pool->streams];
    uint32_t openings = member->openings;
    struct room_watch watch;
    pool_unlock(pool);
    room_watch_begin(&watch, UST_TO(pool->actor, index));
    ust_status status =
        ust_submit(member->device, stream, task->job, placement_address(pool, task, index));
    bool will_be_told = room_watch_end(&watch);
    pool_lock(pool);
    status = status == UST_E_OVERLOADED ? UST_E_FULL : status; /* by the pool's unread answers */
    if (status == UST_E_FULL && openings == member->openings) {
        pool->full |= member_bit(index);
        pool->polls |= !will_be_told;
    }
    return status == UST_E_STALE && !restore_replicas(pool, task, index, true) ? UST_E_FULL
                                                                               : status;
}

/* It counts as asked first, since the answer may come before the lock is taken again. */
static ust_status hand(ust_device_pool *pool, struct task *task, uint32_t index) {
    task->asked |= member_bit(index);
    task->unanswered |= member_bit(index);
    pool->members[index].handed++;
    ust_status status = task->job ? submit(pool, task, index)
                                  : pooled_create_on(pool, task->uses[0].resource, index,
                                                     placement_address(pool, task, index));
    if (status) {
        task->asked &= ~member_bit(index);
        task->unanswered &= ~member_bit(index);
        pool->members[index].handed--;
        pool->has_work = true;
    }
    if (means_device_gone(status))
        members_look(pool);
    return status;
}

/* Those on which the use can be met now; or if `expected`, sooner or later. A fill or a transfer's
 * child may hold what a resync is waiting for, so it waits for none. */
static member_set meeting(const ust_device_pool *pool, const struct task_use *use, bool expected) {
    const struct task *task = use->task;
    const struct pooled *resource = use->resource;
    if (resource->kind == POOLED_OWN || (task->kind == TASK_CREATION && use == task->uses))
        return pool->everyone;
    member_set current = use_overwrites(use) ? pool->everyone : ~resource->stale;
    if (!expected || (resource->kind == POOLED_SEALED && task->parent && task->parent->catches_up))
        return resource->held & current;
    bool resyncs = task->kind != TASK_FILL && !task->parent;
    return pooled_expected_on(pool, resource, resyncs) & (resyncs ? pool->everyone : current);
}

static member_set equipped(const ust_device_pool *pool, const struct task *task, member_set among,
                           bool expected) {
    for (uint32_t i = 0; i < task->use_count; i++)
        among &= meeting(pool, &task->uses[i], expected);
    return among & pool->live;
}

/* For a task that none of `among` can take now, whatever their room. */
static ust_status wait_or_refuse(ust_device_pool *pool, struct task *task, member_set among) {
    member_set due = equipped(pool, task, among, true);
    if (due || task->kind == TASK_KEPT) {
        struct list *queue = &pool->stalled;
        for (const struct task_use *use = task->uses; use < task->uses + task->use_count; use++)
            if (due & ~meeting(pool, use, false))
                queue = &use->resource->waiting;
        task_move(pool, task, TASK_WAITING, queue);
        return UST_OK;
    }
    for (uint32_t i = 0; i < task->use_count; i++) {
        const struct pooled *resource = task->uses[i].resource;
        if (resource->refused)
            return refuse_plainly(resource->refused);
        if (resource->stale == pool->everyone && !use_overwrites(&task->uses[i]))
            return refuse(UST_E_SUSPECT, "on every member, a fill of the sealed buffer was cut "
                                         "short or its memory had an error");
    }
    return members_refusal(pool, task->allowed);
}

/* After a first creation a handle is used even if it was refused, so that the member fails jobs in
 * its own words. One that catches up is used only once it is good. */
static void note_creation(ust_device_pool *pool, struct task *task, bool ends) {
    struct pooled *resource = task->uses[0].resource;
    member_set held = task->catches_up ? task->done : task->done | task->harmed | task->unanswered;
    member_set withdrawn = task->allowed & task->asked & ~held;
    resource->held = (resource->held & ~withdrawn) | (held & task->allowed);
    if (withdrawn)
        LIST_EACH (kernel, &resource->kernels, struct pooled, sibling)
            kernel->held &= ~withdrawn;
    if (task->catches_up)
        return;
    resource->busy &= ~task->allowed | (ends ? 0 : task->unanswered);
    task->allowed &= task->unanswered;
    if (ends)
        resource->refused = task->completion->status;
    pooled_mark_changed(pool, resource);
}

/* A replica that has not had a fill is of no use until it is copied anew. A transfer's chunk does
 * not make one good, and a resync's leaves the others as they are. */
static void note_fill(ust_device_pool *pool, const struct task *task) {
    member_set behind = task->done ? task->allowed & ~task->done : task->harmed;
    for (const struct task_use *use = task->uses; use < task->uses + task->use_count; use++) {
        if (!use->access.writes)
            continue;
        use->resource->stale |= behind;
        use->resource->stale &= task->parent ? pool->everyone : ~task->done;
        pooled_mark_changed(pool, use->resource);
    }
}

/* Works out what follows for a task that has been handed out. */
static void review(ust_device_pool *pool, struct task *task) {
    if (task->kind == TASK_CREATION)
        note_creation(pool, task, !task->unanswered);
    if (task->unanswered) {
        uint32_t member = (uint32_t)__builtin_ctzll(task->unanswered);
        task_move(pool, task, TASK_RUNNING,
                  has_choice(task) ? &pool->members[member].movable : NULL);
        pool->has_work |= has_choice(task) && !(pool->ready & task->unanswered);
    } else if (!task->asked || (task->kind == TASK_WARM_UP && task->done && !task->for_all)) {
        task->for_all = task->done;
        task_move(pool, task, TASK_RUNNABLE, NULL);
    } else {
        if (task->kind == TASK_FILL)
            note_fill(pool, task);
        task_move(pool, task, TASK_FINISHED, NULL);
    }
}

/* Those whose room is not owed to a task that has waited. */
static member_set unreserved(const ust_device_pool *pool, const struct task *task) {
    member_set members = has_choice(task) && !list_empty(&pool->crowded) ? 0 : pool->everyone;
    EACH_MEMBER (i, pool, members)
        members &= list_empty(&pool->members[i].backlog) ? pool->everyone : ~member_bit(i);
    return members;
}

/* A job with no choice waits on its member, ready or not, as one submitted there would. */
static ust_status place_on_one(ust_device_pool *pool, struct task *task, bool has_waited) {
    bool chooses = has_choice(task);
    for (member_set among = task->allowed;;) {
        member_set able = equipped(pool, task, chooses ? among & pool->ready : among, false);
        member_set open = able & (chooses ? members_with_room(pool) : ~pool->full) &
                          (has_waited ? pool->everyone : unreserved(pool, task));
        if (!able)
            return wait_or_refuse(pool, task, among);
        if (!open) {
            bool shares = chooses && able == pool->ready;
            task_move(pool, task, TASK_WAITING,
                      shares ? &pool->crowded
                             : &pool->members[chooses ? members_choose(pool, able)
                                                      : (uint32_t)__builtin_ctzll(able)]
                                    .backlog);
            return UST_OK;
        }
        uint32_t index = chooses ? members_choose(pool, open) : (uint32_t)__builtin_ctzll(open);
        ust_status status = hand(pool, task, index);
        if (!status)
            review(pool, task);
        if (means_device_gone(status))
            among &= ~member_bit(index);
        else if (status != UST_E_FULL)
            return status;
    }
}

/* A creation ends at the first refusal. A job goes on, since some members may have done it. */
static ust_status place_on_all(ust_device_pool *pool, struct task *task) {
    ust_status refusal = UST_OK;
    member_set among = task->allowed & ~task->asked;
    for (member_set able; (able = equipped(pool, task, among, false));) {
        member_set open = task->job ? able & ~pool->full : able;
        uint32_t index = (uint32_t)__builtin_ctzll(open ? open : able);
        if (!open) {
            task_move(pool, task, TASK_WAITING, &pool->members[index].backlog);
            return UST_OK;
        }
        ust_status status = hand(pool, task, index);
        if (status == UST_E_FULL && task->job)
            continue;
        among &= ~member_bit(index);
        if (!status || means_device_gone(status))
            continue;
        if (!task->job)
            return status;
        task_note_refusal(task, refusal = status);
    }
    if (task->kind == TASK_KEPT && !task_may_be_kept(task))
        return UST_E_FREED;
    if (task->kind == TASK_KEPT || !(task->asked || refusal))
        return wait_or_refuse(pool, task, among);
    if (task->asked)
        review(pool, task);
    return task->asked ? UST_OK : refusal;
}

static ust_status place_creation(ust_device_pool *pool, struct task *task, bool begins) {
    struct pooled *resource = task->uses[0].resource;
    if (begins && resource->held && !resource->refused) { /* a kernel that has been found */
        task_note(task, 0, UST_REF(ust_completion, .kernel = resource->recipe));
        task_move(pool, task, TASK_FINISHED, NULL);
        return UST_OK;
    }
    resource->busy |= task->allowed;
    ust_status status = place_on_all(pool, task);
    if (status) {
        task_note_refusal(task, status);
        note_creation(pool, task, true);
    }
    return status;
}

ust_status placement_try(ust_device_pool *pool, struct task *task) {
    bool has_waited = task->state == TASK_WAITING;
    task_move(pool, task, TASK_PLACING, NULL);
    if (task->kind == TASK_CREATION)
        return place_creation(pool, task, !task->catches_up);
    if (task->parent && task->parent->rank == RANK_FAILURE && !task->asked)
        return UST_E_CANCELLED; /* staging may not hold what it was to upload */
    return task->for_all ? place_on_all(pool, task) : place_on_one(pool, task, has_waited);
}

struct task *placement_next(const ust_device_pool *pool) {
    member_set roomy = members_with_room(pool);
    EACH_MEMBER (i, pool, ~pool->full) {
        struct task *first = OWNER(pool->members[i].backlog.first, struct task, queued);
        if (first && (roomy & member_bit(i) || !has_choice(first)))
            return first;
    }
    return roomy ? OWNER(pool->crowded.first, struct task, queued) : NULL;
}

/* The task is gone if its creation failed halfway, or it was a warm-up that has been dropped. */
void placement_on_answer(ust_device_pool *pool, uint64_t tag, const ust_completion *answer) {
    uint64_t serial = tag / UST_MAX_DEVICE_POOL_SIZE;
    uint32_t member = tag % UST_MAX_DEVICE_POOL_SIZE;
    member_set bit = member_bit(member);
    if (member >= pool->count || !pool->members[member].handed)
        return;
    pool->members[member].handed--;
    members_reopen(pool, bit);
    enum job_result result = result_of(answer->outcome, answer->status);
    bool gone = means_device_gone(answer->status);
    if (gone)
        members_look(pool);
    struct task *task = task_find(pool, serial);
    if (!task || !(task->unanswered & bit))
        return;
    task->unanswered &= ~bit;
    bool moves = has_choice(task) && !task->is_cancelled && answer->outcome == UST_NOT_STARTED &&
                 (result != RESULT_NOT_STARTED || answer->status == UST_E_STALE);
    bool is_owed = gone && task->done && task->job && task->job->warm_up; /* until it is revived */
    pool->health_changed |= is_owed;
    if (moves || is_owed) {
        task->asked &= ~bit;
    } else {
        task_note(task, ust_device_actor(pool->members[member].device).id, answer);
        task->done |= result == RESULT_DONE ? bit : 0;
        task->harmed |= (task->job ? answer->outcome != UST_NOT_STARTED : !gone) ? bit : 0;
    }
    if (task->state == TASK_RUNNING)
        review(pool, task);
}

static member_set to_relieve(const ust_device_pool *pool) {
    return pool->ready ? pool->live & ~pool->ready : 0;
}

bool placement_has_stranded(const ust_device_pool *pool) {
    EACH_MEMBER (i, pool, to_relieve(pool))
        if (!list_empty(&pool->members[i].movable))
            return true;
    return false;
}

/* Each comes back as an answer with UST_E_CANCELLED. One that may have begun could be poison, so it
 * is left for its member to resolve. */
void placement_take_back(ust_device_pool *pool) {
    EACH_MEMBER (i, pool, to_relieve(pool)) {
        ust_address addresses[DEEPEST];
        size_t count = 0;
        LIST_EACH (task, &pool->members[i].movable, struct task, queued)
            if (count < DEEPEST)
                addresses[count++] = placement_address(pool, task, i);
        pool_unlock(pool);
        for (size_t k = 0; k < count; k++)
            (void)ust_job_cancel(pool->members[i].device, addresses[k], UST_CANCEL_UNSTARTED);
        pool_lock(pool);
    }
}
