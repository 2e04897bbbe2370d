#include "services/device_pool/task.h"

#include "base/assert.h"

enum {
    JOB_ROOM = UST_MAX_KERNEL_NAME + 1 + 2 * CAUSE_SIZE,
    CREATION_ROOM = JOB_ROOM + DETAIL_SIZE /* for a compiler's log */
};

static void destroy(const ust_device_pool *pool, struct freed *freed) {
    struct task *task = OWNER(freed, struct task, freed);
    heap_free(&pool->system->heap, task->completion);
    heap_free(&pool->system->heap, task);
}

struct task *task_allocate(const ust_device_pool *pool, enum task_kind kind, size_t uses,
                           const struct checked_job *job, struct task *parent,
                           ust_address address) {
    size_t job_size = job ? uses * sizeof(struct patch) + job_copy_size(job) : 0;
    struct task *task =
        heap_alloc(&pool->system->heap, sizeof *task + uses * sizeof(struct task_use) + job_size);
    if (!task)
        return NULL;
    *task = (struct task){.freed.destroy = destroy,
                          .kind = kind,
                          .address = address,
                          .silent = !address.actor.system,
                          .allowed = pool->everyone,
                          .parent = parent,
                          .patches = (struct patch *)(task->uses + uses)};
    task->job = job ? job_copy(job, task->patches + uses) : NULL;
    size_t room = kind == TASK_CREATION ? CREATION_ROOM : kind == TASK_MARKER ? 0 : JOB_ROOM;
    if (!completion_create(pool->system, task->silent ? UST_TO(pool->actor, 0) : address,
                           (parent ? parent : task)->silent ? 0 : room, &task->completion))
        return task;
    heap_free(&pool->system->heap, task);
    return NULL;
}

struct task_use *task_use(struct task *task, struct pooled *resource, bool ordered) {
    struct task_use *use = task->uses;
    while (use < task->uses + task->use_count && use->resource != resource)
        use++;
    if (use == task->uses + task->use_count) {
        *use = (struct task_use){.task = task, .resource = resource, .ordered = ordered};
        task->use_count++;
        resource->references++;
    }
    return use;
}

/* A transfer holds its children's place in line, except at the staging. */
ust_status task_use_buffer(ust_device_pool *pool, struct task *task, struct job_handle handle) {
    struct pooled *buffer = pooled_for_buffer(pool, *handle.device, *handle.id);
    if (!buffer)
        return UST_E_NO_MEMORY;
    struct task_use *use = task_use(task, buffer, !task->parent || buffer->kind == POOLED_HOST);
    pooled_release(pool, buffer);
    use->reads |= (handle.access & UST_READ) != 0;
    use->access.writes |= (handle.access & UST_WRITE) != 0;
    if (handle.access == UST_WRITE && handle.offset <= use->covered)
        use->covered = MAX(use->covered, handle.offset + handle.size);
    if (task->job && buffer->kind != POOLED_OWN)
        task->patches[task->patch_count++] =
            (struct patch){(uint64_t *)handle.device, (uint64_t *)handle.id, buffer};
    return UST_OK;
}

/* A transfer holds the buffers that its children name, freed or not. */
static ust_status use_handle(ust_device_pool *pool, struct task *task, struct job_handle handle) {
    member_set owner = members_owning(pool, *handle.device);
    if (owner && !(task->allowed & owner))
        return refuse(UST_E_FOREIGN, "the job names handles of two members: copy between them");
    task->allowed = owner ? owner : task->allowed;
    if (handle.access ? *handle.device == UST_SCRATCH_ID : owner)
        return UST_OK;
    if (handle.access && (owner || task->parent))
        return task_use_buffer(pool, task, handle);
    struct pooled *found = NULL;
    ust_status status = pooled_find(pool, *handle.device, *handle.id,
                                    handle.access ? POOLED_BUFFERS : 1 << POOLED_KERNEL, &found);
    if (status || handle.access)
        return status ? status : task_use_buffer(pool, task, handle);
    task_use(task, found, false);
    task->patches[task->patch_count++] =
        (struct patch){(uint64_t *)handle.device, (uint64_t *)handle.id, found};
    return UST_OK;
}

static ust_status read_job(ust_device_pool *pool, struct task *task) {
    ust_status status = UST_OK;
    struct job_handle handle;
    for (struct job_cursor cursor = {0}; !status && job_next_handle(task->job, &cursor, &handle);)
        status = use_handle(pool, task, handle);
    unsigned written = 0;
    for (uint32_t i = 0; i < task->use_count; i++)
        written |= task->uses[i].access.writes ? 1U << task->uses[i].resource->kind : 0;
    if (task->job->warm_up)
        task->kind = TASK_WARM_UP;
    else if ((task->for_all = written & 1 << POOLED_SEALED))
        task->kind = TASK_FILL;
    if (!status && task->for_all &&
        (written != 1 << POOLED_SEALED || task->allowed != pool->everyone))
        return refuse(UST_E_INVALID,
                      "a job that fills a pool's sealed buffer runs on every member, "
                      "so it may not be tied to one, nor write to other buffers");
    return status;
}

ust_status task_register(ust_device_pool *pool, struct task *task) {
    if (!task)
        return UST_E_NO_MEMORY;
    task->entry.hash = ++pool->last_serial;
    if (!hash_insert(&pool->tasks, &pool->system->heap, &task->entry)) {
        list_append(&pool->freed, &task->freed.node);
        return UST_E_NO_MEMORY;
    }
    list_append(&pool->accepted, &task->listed);
    ust_status status = task->job ? read_job(pool, task) : UST_OK;
    if (status)
        task_free(pool, task);
    return status;
}

/* The searches for one kernel take turns, so that a later one can go by what the first found. */
ust_status task_for_creation(ust_device_pool *pool, struct pooled *resource, member_set missed,
                             ust_address address, struct task **task) {
    struct task *made = *task = task_allocate(pool, TASK_CREATION, 2, NULL, NULL, address);
    ust_status status = task_register(pool, made);
    if (status)
        return status;
    made->for_all = true;
    made->catches_up = missed;
    made->allowed = missed ? missed : pool->everyone;
    task_use(made, resource, resource->module && !missed)->access.writes = true;
    if (resource->module)
        task_use(made, resource->module, false);
    return UST_OK;
}

bool task_enter(ust_device_pool *pool, struct task *task) {
    for (struct task_use *use = task->uses; use < task->uses + task->use_count; use++)
        if (use->ordered)
            task->blocked += !(task->catches_up ? access_enter_ahead : access_enter)(
                &use->resource->accesses, &use->access);
    if (pool->by_address && task_can_be_cancelled(task))
        list_append(tasks_at(pool, task->address), &task->addressed);
    task_move(pool, task, TASK_BLOCKED, NULL);
    return !task->blocked;
}

static uint64_t serial_at(const struct node *queued) {
    return OWNER(queued, struct task, queued)->entry.hash;
}

/* Queues are about oldest first: one that comes back from a member is put near the front. */
static struct node *place_in(const struct list *queue, uint64_t serial) {
    struct node *before = queue->last && serial_at(queue->last) > serial ? queue->first : NULL;
    for (size_t passed = 0; before && serial_at(before) < serial; passed++)
        before = passed < DEEPEST ? before->next : NULL;
    return before;
}

void task_move(ust_device_pool *pool, struct task *task, enum task_state state,
               struct list *queue) {
    static const unsigned sources[] = {[TASK_BLOCKED] = 1 << TASK_NEW,
                                       [TASK_RUNNABLE] = ~(1U << TASK_NEW | 1U << TASK_RUNNABLE),
                                       [TASK_PLACING] = 1 << TASK_BLOCKED | 1 << TASK_RUNNABLE |
                                                        1 << TASK_WAITING,
                                       [TASK_WAITING] = 1 << TASK_PLACING,
                                       [TASK_RUNNING] = 1 << TASK_PLACING | 1 << TASK_RUNNING,
                                       [TASK_FINISHED] = ~(1U << TASK_NEW | 1U << TASK_FINISHED)};
    INVARIANT(sources[state] & 1U << task->state);
    if (task->queue)
        list_remove(task->queue, &task->queued);
    task->state = state;
    if (state == TASK_RUNNABLE || state == TASK_FINISHED) {
        queue = state == TASK_RUNNABLE ? &pool->runnable : &pool->finished;
        pool->has_work = true;
    }
    task->queue = queue;
    if (task->queue)
        list_insert(task->queue, state == TASK_WAITING ? place_in(queue, task->entry.hash) : NULL,
                    &task->queued);
}

static enum rank rank_of(const struct task *task, ust_status status) {
    if (!status)
        return task->kind == TASK_FILL ? RANK_FILLED : RANK_DONE;
    return means_device_gone(status) && task->kind != TASK_TRANSFER ? RANK_GONE : RANK_FAILURE;
}

void task_note(struct task *task, uint64_t from, const ust_completion *answer) {
    enum rank rank = rank_of(task, answer->status);
    if (!task->completion || rank <= task->rank)
        return;
    task->rank = rank;
    completion_fill(task->completion, *answer, NULL);
    task->completion->from = from;
}

void task_note_refusal(struct task *task, ust_status status) {
    task_note(task, 0,
              UST_REF(ust_completion, .outcome = UST_NOT_STARTED, .status = status,
                      .detail = ust_explain(status)));
}

/* Lets go those that waited for it. */
static void leave_accepted(ust_device_pool *pool, struct task *task) {
    for (struct task_use *use = task->uses; use < task->uses + task->use_count; use++) {
        if (!use->ordered || task->state == TASK_NEW)
            continue;
        access_leave(&use->resource->accesses, &use->access);
        for (struct access *next; (next = access_grant_next(&use->resource->accesses));) {
            struct task *later = OWNER(next, struct task_use, access)->task;
            if (!--later->blocked && !later->is_cancelled)
                task_move(pool, later, TASK_RUNNABLE, NULL);
        }
    }
    if (pool->by_address && task_can_be_cancelled(task) && task->state != TASK_NEW)
        list_remove(tasks_at(pool, task->address), &task->addressed);
    list_remove(&pool->accepted, &task->listed);
    pool->pending -= task->counted;
    pool->has_work |= pool->phase != POOL_OPEN;
    struct task *oldest = OWNER(pool->accepted.first, struct task, listed);
    if (oldest && oldest->kind == TASK_MARKER && oldest->state == TASK_BLOCKED)
        task_move(pool, oldest, TASK_FINISHED, NULL);
}

struct task *task_find(const ust_device_pool *pool, uint64_t serial) {
    struct hash_entry *entry = hash_chain(&pool->tasks, serial);
    while (entry && entry->hash != serial)
        entry = entry->next;
    return OWNER(entry, struct task, entry);
}

void task_free(ust_device_pool *pool, struct task *task) {
    if (task->kind == TASK_KEPT)
        list_remove(&pool->kept, &task->listed);
    else
        leave_accepted(pool, task);
    if (task->queue)
        list_remove(task->queue, &task->queued);
    hash_remove(&pool->tasks, &task->entry);
    for (uint32_t i = 0; i < task->use_count; i++)
        pooled_release(pool, task->uses[i].resource);
    list_append(&pool->freed, &task->freed.node);
}

bool task_may_be_kept(const struct task *task) {
    for (uint32_t i = 0; i < task->use_count; i++)
        if (!task->uses[i].resource->has_handle)
            return false;
    return true;
}

void task_complete(ust_device_pool *pool, struct task *task) {
    if (!task->rank)
        task_note(task, 0, UST_REF(ust_completion, .outcome = UST_DONE));
    if (!task->silent) {
        message_queue_append(&pool->completions, &task->completion->header);
        task->completion = NULL;
    }
    if (task->kind != TASK_WARM_UP || !task->done || task->allowed == task->asked ||
        !task_may_be_kept(task)) {
        task_free(pool, task);
        return;
    }
    leave_accepted(pool, task);
    task->kind = TASK_KEPT;
    list_append(&pool->kept, &task->listed);
    task_move(pool, task, TASK_RUNNABLE, NULL);
}
