/* Opening a pool. The first member settles the backend and says how many cards there are, and the
 * rest then open side by side. */
#include <stdio.h>
#include <string.h>

#include "base/thread.h"
#include "gpu/api/device.h"
#include "services/device_pool/actor.h"

enum { LINE = 1024, LONGEST_NAME = UST_MAX_NAME - 3 /* with room for "/63" */ };

#define UNDO_PATIENCE UST_SECONDS(10)

/* Its thread writes the second group, and the caller reads that after the join. */
struct opener {
    ust_system *system;
    ust_device_options options;
    char name[UST_MAX_NAME + 1];
    pthread_t thread;
    bool has_thread;

    ust_device *device;
    ust_status status;
    char why[LINE];
};

struct plan {
    ust_device_pool_options options;
    ust_device_options device;
    char name[LONGEST_NAME + 1];
    uint32_t count;
    bool members_in_use; /* by the actor of a pool that failed to open, and has yet to die */
    struct opener openers[UST_MAX_DEVICE_POOL_SIZE];
};

static ust_status read_options(struct plan *plan, const ust_device_pool_options *given) {
    ust_device_pool_options *options = &plan->options;
    ust_status status = options_read(options, sizeof *options, given);
    if (status || (status = options_read(&plan->device, sizeof plan->device, options->device)))
        return status;
    plan->device.struct_size = sizeof plan->device;
    if ((unsigned)options->placement > UST_ROUND_ROBIN)
        return refuse(UST_E_INVALID, "placement is not a ust_placement");
    if (options->streams > UST_MAX_STREAMS)
        return refuse(UST_E_LIMIT, "streams is above UST_MAX_STREAMS");
    if (plan->device.ordinal || plan->device.name)
        return refuse(UST_E_INVALID, "device is for every member, so it has no ordinal or name");
    if (options->name && (!*options->name || strnlen(options->name, UST_MAX_NAME) > LONGEST_NAME))
        return refuse(UST_E_INVALID,
                      "name is empty, or leaves no room within UST_MAX_NAME for \"/63\"");
    if (options->ordinals && plan->count == UST_ALL_DEVICES)
        return refuse(UST_E_INVALID, "ordinals needs their count, not UST_ALL_DEVICES");
    return UST_OK;
}

static void *open_one(void *argument) {
    struct opener *opener = argument;
    opener->status = ust_device_open(opener->system, &opener->options, &opener->device, opener->why,
                                     sizeof opener->why);
    return NULL;
}

static struct opener *prepare(ust_system *system, struct plan *plan, uint32_t index) {
    struct opener *opener = &plan->openers[index];
    const uint32_t *ordinals = plan->count ? plan->options.ordinals : NULL;
    opener->system = system;
    opener->options = plan->device;
    opener->options.ordinal = ordinals ? ordinals[index] : index;
    snprintf(opener->name, sizeof opener->name, "%s/%u", plan->name,
             index % UST_MAX_DEVICE_POOL_SIZE);
    opener->options.name = opener->name;
    return opener;
}

static bool is_name_free(ust_system *system, struct plan *plan) {
    for (uint32_t i = 0; i < UST_MAX_DEVICE_POOL_SIZE; i++) {
        char name[UST_MAX_NAME + 1];
        snprintf(name, sizeof name, "%s/%u", plan->name, i);
        if (!ust_lookup(system, name, &(ust_actor){0}))
            return false;
    }
    return true;
}

/* Of two pools that open at once, the one whose first member gets a default name has it. */
static struct opener *open_first(ust_system *system, struct plan *plan) {
    const char *given = plan->options.name;
    for (uint32_t number = 1;; number++) {
        if (given)
            stpcpy(plan->name, given);
        else
            snprintf(plan->name, sizeof plan->name, "pool%u", number);
        if (!given && !is_name_free(system, plan))
            continue;
        struct opener *first = prepare(system, plan, 0);
        open_one(first);
        if (given || first->status != UST_E_NAME_TAKEN)
            return first;
    }
}

static ust_status settle_count(struct plan *plan, const ust_device_info *first, char *why) {
    bool on_cards = first->backend == UST_BACKEND_CUDA;
    if (plan->count == UST_ALL_DEVICES)
        plan->count = on_cards ? first->cards : 1;
    uint32_t count = plan->count;
    if (on_cards && (!count || (count > first->cards && !plan->options.ordinals))) {
        snprintf(why, LINE, "%u devices were asked for, and there are %u", count, first->cards);
        return count ? UST_E_NO_DEVICE : UST_E_INVALID;
    }
    if (!count || count > UST_MAX_DEVICE_POOL_SIZE) {
        snprintf(why, LINE, "%u devices were asked for, and a pool has 1 to %d", count,
                 UST_MAX_DEVICE_POOL_SIZE);
        return count ? UST_E_LIMIT : UST_E_INVALID;
    }
    return UST_OK;
}

static ust_status open_members(ust_system *system, struct plan *plan, char *why) {
    struct opener *first = open_first(system, plan);
    uint32_t tried = 1;
    if (first->status == UST_E_NO_DEVICE && !plan->options.ordinals &&
        plan->count != UST_ALL_DEVICES) {
        snprintf(why, LINE, "%u %s asked for, and there are 0: %.900s", plan->count,
                 plan->count == 1 ? "device was" : "devices were", first->why);
        return UST_E_NO_DEVICE;
    }
    if (!first->status) {
        ust_device_info info = UST_INIT(ust_device_info);
        ust_device_query(first->device, &info);
        plan->device.backend = info.backend;
        ust_status status = settle_count(plan, &info, why);
        if (status)
            return status;
        tried = plan->count;
    }
    for (uint32_t i = 1; i < tried; i++) {
        struct opener *opener = prepare(system, plan, i);
        opener->has_thread = !thread_start(&opener->thread, "ust-open", 0, open_one, opener);
        if (!opener->has_thread)
            open_one(opener);
    }
    ust_status status = UST_OK;
    for (uint32_t i = 0; i < tried; i++) {
        struct opener *opener = &plan->openers[i];
        if (opener->has_thread)
            pthread_join(opener->thread, NULL);
        if (!status && (status = opener->status))
            snprintf(why, LINE, "member %u: %.1000s", i, opener->why);
    }
    return status;
}

static void close_and_wait(ust_system *system, ust_actor actor) {
    while (ust_stop(system, actor, UST_OK) == UST_E_NO_MEMORY)
        sched_yield();
    (void)ust_join(system, actor, UNDO_PATIENCE, NULL);
}

static void destroy(struct attachment *attachment) {
    ust_device_pool *pool = OWNER(attachment, ust_device_pool, attachment);
    pool->count = 0; /* the members may be gone, and free their own handles */
    LIST_EACH (task, &pool->accepted, struct task, listed)
        task->freed.destroy(pool, &task->freed);
    LIST_EACH (task, &pool->kept, struct task, listed)
        task->freed.destroy(pool, &task->freed);
    LIST_EACH (resource, &pool->listed, struct pooled, listed)
        resource->freed.destroy(pool, &resource->freed);
    hash_destroy(&pool->resources, &pool->system->heap);
    hash_destroy(&pool->kernels, &pool->system->heap);
    hash_destroy(&pool->tasks, &pool->system->heap);
    heap_free(&pool->system->heap, pool->by_address);
    heap_free(&pool->system->heap, pool);
}

static bool is_unused(struct attachment *attachment) {
    const ust_device_pool *pool = OWNER(attachment, ust_device_pool, attachment);
    return wakeup_is_over(pool->system, &pool->wakeup);
}

static ust_status create(ust_system *system, struct plan *plan, ust_device_pool **made) {
    ust_device_pool *pool =
        heap_zalloc(&system->heap, sizeof *pool + plan->count * sizeof(struct member));
    if (!pool)
        return UST_E_NO_MEMORY;
    const ust_device_options *each = &plan->openers[0].device->core.options; /* with the defaults */
    pool->attachment.destroy = destroy;
    pool->attachment.is_unused = is_unused;
    pool->system = system;
    pool->id = random_identity(pool) >> 1 | 1; /* never UST_SCRATCH_ID */
    pool->placement = plan->options.placement;
    pool->count = plan->count;
    pool->streams = MAX(plan->options.streams, 1);
    pool->depth = MIN(each->max_pending, DEEPEST);
    pool->max_pending = (uint64_t)each->max_pending * plan->count;
    pool->shutdown_timeout = each->shutdown_timeout;
    pool->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    ust_status status = UST_OK;
    for (uint32_t i = 0; !status && i < pool->count; i++) {
        pool->everyone |= member_bit(i);
        pool->members[i].device = plan->openers[i].device;
        pool->members[i].id = plan->openers[i].device->core.id;
        for (uint32_t k = 0; !status && k < pool->streams; k++)
            status = ust_stream_create(pool->members[i].device, &pool->members[i].streams[k]);
    }
    if (status || (status = pool_spawn(pool))) {
        destroy(&pool->attachment);
        return status;
    }
    system_attach(system, &pool->attachment);
    for (uint32_t i = 0; !status && i < pool->count; i++)
        status = ust_device_subscribe(pool->members[i].device, UST_TO(pool->actor, i));
    if (!status) {
        *made = pool;
        return UST_OK;
    }
    close_and_wait(system, pool->actor);
    plan->members_in_use = !actor_is_gone(system, pool->actor.id);
    system_abandon(system, &pool->attachment);
    return status;
}

static ust_status open_pool(ust_system *system, uint32_t count,
                            const ust_device_pool_options *given, ust_device_pool **pool,
                            char *why) {
    ust_status status =
        pool ? check_blocking(system, 0) : refuse(UST_E_INVALID, "the result is NULL");
    if (status)
        return status;
    struct plan *plan = heap_zalloc(&system->heap, sizeof *plan);
    if (!plan)
        return UST_E_NO_MEMORY;
    plan->count = count;
    if (!(status = read_options(plan, given)) && !(status = open_members(system, plan, why)))
        status = create(system, plan, pool);
    if (status && !why[0])
        snprintf(why, LINE, "%s", ust_explain(status));
    for (size_t i = 0; status && i < UST_MAX_DEVICE_POOL_SIZE; i++) {
        ust_device *device = plan->openers[i].device;
        if (device)
            close_and_wait(system, ust_device_actor(device));
        if (device && !plan->members_in_use)
            system_abandon(system, &device->attachment);
    }
    heap_free(&system->heap, plan);
    return status;
}

ust_status ust_device_pool_open(ust_system *system, uint32_t count,
                                const ust_device_pool_options *options, ust_device_pool **pool,
                                char *why, size_t why_size) {
    char line[LINE] = "";
    ust_status status = open_pool(system, count, options, pool, line);
    if (why && why_size)
        snprintf(why, why_size, "%s", !status || line[0] ? line : ust_explain(status));
    return status;
}

ust_actor ust_device_pool_actor(const ust_device_pool *pool) {
    return pool ? pool->actor : (ust_actor){0};
}

uint32_t ust_device_pool_size(const ust_device_pool *pool) {
    return pool ? pool->count : 0;
}

ust_device *ust_device_pool_member(const ust_device_pool *pool, uint32_t index) {
    return index < ust_device_pool_size(pool) ? pool->members[index].device : NULL;
}
