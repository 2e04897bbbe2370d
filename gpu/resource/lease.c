/* A place that comes back goes to the first waiter in the same step, so none is available while
 * anybody waits. What a grant needs is allocated with the request, so granting cannot fail. */
#include "gpu/resource/lease.h"

#include "gpu/resource/resource.h"

enum { PLACE_ALIGNMENT = 256 };

struct buffer_pool {
    struct resource *memory;
    size_t size;
    struct node listed;
    struct list waiters;
    ust_buffer_pool_info info;
    uint32_t places[]; /* a stack of those that are available */
};

/* A call of ust_buffer_pool_acquire, for as long as its reply's ticket lasts. */
struct waiter {
    struct ticket_hook hook;
    struct resources *all;
    uint64_t reply, exit_hook; /* tickets */
    struct resource *lease;    /* valid while that exit hook lasts */
    bool granted;
    struct buffer_pool *pool; /* while it is in that one's queue, else NULL */
    struct node node;
    ust_duration since, timeout;
};

/* What is done under the lock, and finished outside it. */
struct section {
    struct resources *all;
    ust_system *system;
    struct message_queue replies;
    struct resource *ended; /* a lease */
};

static struct section enter(struct resources *all) {
    pthread_mutex_lock(&all->lease_lock);
    return (struct section){.all = all, .system = all->core->system};
}

static void leave(struct section *section) {
    pthread_mutex_unlock(&section->all->lease_lock);
    for (struct message *reply; (reply = message_queue_shift(&section->replies));)
        envelope_post(section->system, envelope_of(reply));
    resource_release(section->all, section->ended);
}

/* ---- Leases ---- */

static void end_lease(struct section *section, struct resource *lease) {
    ticket_release_all(section->system, &lease->buffer.exit_hooks);
    *lease->word &= ~SLOT_HAS_HANDLE;
    section->ended = lease;
}

static void on_holder_end(void *notice) {
    const struct envelope *envelope = notice;
    struct section section = enter(envelope->data);
    if (ticket_has_fired(section.system, envelope->ticket)) /* not released or adopted meanwhile */
        end_lease(&section, handle_slot(&section.all->table, id_index(envelope->tag))->resource);
    leave(&section);
}

static struct ticket *exit_hook_of(const struct resource *lease) {
    return OWNER(lease->buffer.exit_hooks.first, struct ticket, owned);
}

static ust_status bind_lease(struct resources *all, struct resource *lease,
                             const struct ticket_owner *holder) {
    struct ticket *old = exit_hook_of(lease);
    struct list *hooks = &lease->buffer.exit_hooks;
    ust_status status = exit_hook_create(holder, hooks, on_holder_end, all, lease->id);
    if (!status && old)
        ticket_release(holder->system, hooks, old);
    return status;
}

/* It has no place yet and no handle, so only the holder's thread, which this is, can reach it. */
static ust_status create_lease(struct resources *all, const struct ticket_owner *holder,
                               struct resource **lease) {
    ust_status status = resource_create(all, RESOURCE_HOST, NULL, UST_NOWHERE, lease);
    if (!status && (status = bind_lease(all, *lease, holder)))
        resource_release(all, *lease);
    return status;
}

static ust_buffer_pool_lease place_lease(const struct resources *all, struct buffer_pool *pool,
                                         struct resource *lease) {
    ust_buffer_pool_info *info = &pool->info;
    lease->extent.size = round_up(pool->size, PLACE_ALIGNMENT);
    lease->extent.offset = pool->places[--info->available] * lease->extent.size;
    lease->size = pool->size;
    lease->parent = pool->memory;
    ++*pool->memory->word;
    *lease->word |= SLOT_HAS_HANDLE;
    info->least_available = MIN(info->least_available, info->available);
    info->acquires++;
    return (ust_buffer_pool_lease)UST_INIT(
        ust_buffer_pool_lease, .buffer = {all->core->id, lease->id},
        .data = (char *)pool->memory->buffer.mapping + lease->extent.offset, .size = lease->size);
}

ust_status lease_pass(struct resources *all, struct resource *lease,
                      const struct ticket_owner *holder) {
    struct section section = enter(all);
    ust_status status = resource_has_handle(lease) ? UST_OK : UST_E_FREED;
    if (!status && holder)
        status = bind_lease(all, lease, holder);
    else if (!status)
        end_lease(&section, lease);
    leave(&section);
    return status;
}

/* ---- The queue ---- */

/* A timer answers its waiter without the lock, and the pool finds out when it next meets that. */
static void dequeue(struct waiter *waiter, bool timed_out) {
    ust_buffer_pool_info *info = &waiter->pool->info;
    list_remove(&waiter->pool->waiters, &waiter->node);
    waiter->pool = NULL;
    info->waiting--;
    info->timeouts += timed_out;
    info->total_wait =
        clock_add(info->total_wait, timed_out ? waiter->timeout : clock_now() - waiter->since);
}

/* With a buffer for UST_OK. Does nothing more than dequeue a waiter that has timed out. */
static void answer(struct section *section, struct waiter *waiter, struct buffer_pool *pool,
                   ust_status status) {
    struct envelope *reply = ticket_try_fire(section->system, waiter->reply);
    if (waiter->pool)
        dequeue(waiter, !reply || status == UST_E_TIMEOUT);
    if (!reply)
        return;
    if (!status) {
        waiter->granted = true;
        reply->data = reply + 1;
        reply->size = sizeof(ust_buffer_pool_lease);
        *(ust_buffer_pool_lease *)reply->data = place_lease(section->all, pool, waiter->lease);
    }
    reply->status = status;
    message_queue_append(&section->replies, &reply->header);
}

static void on_reply_end(struct ticket_hook *hook, bool handled) {
    struct waiter *waiter = OWNER(hook, struct waiter, hook);
    struct section section = enter(waiter->all);
    if (waiter->pool)
        dequeue(waiter, ticket_has_fired(section.system, waiter->reply));
    if (!(waiter->granted && handled) && ticket_is(section.system, waiter->exit_hook, TICKET_ARMED))
        end_lease(&section, waiter->lease);
    leave(&section);
    heap_free(&section.system->heap, waiter);
}

void lease_return(struct resources *all, struct resource *lease) {
    struct buffer_pool *pool = lease->parent->buffer.pool;
    ust_buffer_pool_info *info = &pool->info;
    struct section section = enter(all);
    pool->places[info->available++] = (uint32_t)(lease->extent.offset / lease->extent.size);
    while (info->available && info->waiting && core_takes_work(all->core))
        answer(&section, OWNER(pool->waiters.first, struct waiter, node), pool, UST_OK);
    info->most_available = MAX(info->most_available, info->available);
    leave(&section);
}

static void end_waits(struct section *section, struct buffer_pool *pool, ust_status status) {
    LIST_EACH (waiter, &pool->waiters, struct waiter, node)
        answer(section, waiter, pool, status);
}

void leases_end_waits(struct resources *all, struct buffer_pool *pool, ust_status status) {
    struct section section = enter(all);
    if (pool)
        end_waits(&section, pool, status);
    else if (!core_takes_work(all->core))
        LIST_EACH (each, &all->pools, struct buffer_pool, listed)
            end_waits(&section, each, status);
    leave(&section);
}

/* ---- Taking ---- */

/* Under the lock, since whatever makes a pool useless ends its waits afterwards. */
static ust_status check_pool(const struct resources *all, const struct resource *memory) {
    if (memory->state == RESOURCE_REFUSED)
        return refuse(memory->refused_with, "the pool's memory could not be pinned");
    return resource_has_handle(memory) ? core_admits(all->core) : UST_E_FREED;
}

/* Most requests do not wait, and need no timer. */
static ust_status request(struct waiter *waiter, struct buffer_pool *pool, struct ticket *reply) {
    struct section section = enter(waiter->all);
    ust_status status = UST_OK;
    bool timed = !pool->info.available && waiter->timeout && waiter->timeout != UST_FOREVER;
    if (timed) {
        leave(&section);
        status = timer_set(section.system, reply, clock_add(waiter->since, waiter->timeout));
        section = enter(waiter->all);
    }
    if (!status && !(status = check_pool(waiter->all, pool->memory))) {
        reply->hook = &waiter->hook;
        pool->info.requests++;
        if (timed || !pool->info.available) { /* its timer may have fired already */
            waiter->pool = pool;
            list_append(&pool->waiters, &waiter->node);
            pool->info.waiting++;
            pool->info.waits++;
        }
        if (pool->info.available || !waiter->timeout)
            answer(&section, waiter, pool, pool->info.available ? UST_OK : UST_E_TIMEOUT);
    }
    leave(&section);
    return status;
}

static void discard(struct resources *all, struct resource *lease) {
    ticket_release_all(all->core->system, &lease->buffer.exit_hooks);
    resource_release(all, lease);
}

ust_status lease_acquire(struct resources *all, struct resource *memory,
                         const struct ticket_owner *holder, ust_duration timeout, uint64_t tag,
                         ust_ticket *ticket) {
    ust_system *system = holder->system;
    struct resource *lease = NULL;
    ust_status status = create_lease(all, holder, &lease);
    if (status)
        return status;
    struct ticket *reply = NULL;
    struct waiter *waiter = heap_alloc(&system->heap, sizeof *waiter);
    status = waiter ? ticket_create(holder, UST_MSG_REPLY, tag, all->core->actor.id,
                                    sizeof(ust_buffer_pool_lease), &reply)
                    : UST_E_NO_MEMORY;
    if (!status) {
        *waiter = (struct waiter){.hook = {on_reply_end},
                                  .all = all,
                                  .reply = ticket_id(system, reply),
                                  .exit_hook = ticket_id(system, exit_hook_of(lease)),
                                  .lease = lease,
                                  .since = clock_now(),
                                  .timeout = timeout};
        struct envelope *envelope = reply->envelope;
        envelope->data = NULL; /* until it is a grant */
        envelope->size = 0;
        status = ticket_issue(holder, reply, request(waiter, memory->buffer.pool, reply), ticket);
    }
    if (status) {
        discard(all, lease);
        heap_free(&system->heap, waiter);
    }
    return status;
}

ust_status lease_try(struct resources *all, struct resource *memory,
                     const struct ticket_owner *holder, ust_buffer_pool_lease *taken) {
    struct buffer_pool *pool = memory->buffer.pool;
    struct resource *lease = NULL;
    ust_status made = create_lease(all, holder, &lease);
    struct section section = enter(all);
    ust_status status = check_pool(all, memory);
    if (!status)
        status = pool->info.available ? made : UST_E_TIMEOUT;
    pool->info.requests += !status || status == UST_E_TIMEOUT;
    pool->info.misses += status == UST_E_TIMEOUT;
    if (!status)
        *taken = place_lease(all, pool, lease);
    leave(&section);
    if (status && !made)
        discard(all, lease);
    return status;
}

/* ---- The pool ---- */

static void reset_metrics(ust_buffer_pool_info *info) {
    *info = (ust_buffer_pool_info)UST_INIT(ust_buffer_pool_info, .count = info->count,
                                           .available = info->available, .waiting = info->waiting,
                                           .least_available = info->available,
                                           .most_available = info->available);
}

ust_status leases_set_up(struct resources *all, struct resource *memory,
                         const ust_buffer_pool_options *options) {
    uint32_t count = options->count;
    struct buffer_pool *pool = memory->buffer.pool =
        heap_zalloc(core_heap(all->core), sizeof *pool + count * sizeof pool->places[0]);
    if (!pool)
        return UST_E_NO_MEMORY;
    pool->memory = memory;
    pool->size = options->size;
    pool->info.count = pool->info.available = count;
    reset_metrics(&pool->info);
    for (uint32_t i = 0; i < count; i++)
        pool->places[i] = count - 1 - i;
    memory->size = count * round_up(options->size, PLACE_ALIGNMENT);
    return UST_OK;
}

void leases_list(struct resources *all, struct buffer_pool *pool) {
    struct section section = enter(all);
    list_append(&all->pools, &pool->listed);
    leave(&section);
}

void leases_unlist(struct resources *all, struct buffer_pool *pool) {
    struct section section = enter(all);
    list_remove(&all->pools, &pool->listed);
    end_waits(&section, pool, UST_E_FREED);
    leave(&section);
}

static ust_buffer_pool_info report(const struct section *section, struct buffer_pool *pool) {
    ust_buffer_pool_info *info = &pool->info;
    LIST_EACH (waiter, &pool->waiters, struct waiter, node)
        if (ticket_has_fired(section->system, waiter->reply))
            dequeue(waiter, true);
    if (info->requests)
        info->starvation = (double)(info->misses + info->waits) / (double)info->requests;
    return *info;
}

ust_buffer_pool_info leases_report(struct resources *all, struct buffer_pool *pool, bool reset) {
    struct section section = enter(all);
    ust_buffer_pool_info info = report(&section, pool);
    if (reset)
        reset_metrics(&pool->info);
    leave(&section);
    return info;
}

size_t leases_report_all(struct resources *all, struct pool_report *reports, size_t room) {
    size_t count = 0;
    struct section section = enter(all);
    LIST_EACH (pool, &all->pools, struct buffer_pool, listed)
        if (count++ < room)
            reports[count - 1] =
                (struct pool_report){{all->core->id, pool->memory->id}, report(&section, pool)};
    leave(&section);
    return count;
}
