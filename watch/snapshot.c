/* Taking a snapshot. Slots are never unmapped, so each is read with no lock, and then believed only
 * if its generation has not moved. */
#include "watch/snapshot.h"

#include <stdlib.h>
#include <string.h>

#include "actor/core/registry.h"
#include "actor/run/maintenance.h"
#include "gpu/api/device.h"

#define NO_ACTOR UINT32_MAX

static ust_actor_state state_of(const struct actor *actor, enum life life) {
    if (life == LIFE_VACANT) /* its first turn is to come */
        return UST_ACTOR_READY;
    if (life != LIFE_RUNNING && life != LIFE_AWAITING)
        return UST_ACTOR_RESTARTING;
    return mailbox_tail(&actor->mailbox) || actor->announced ? UST_ACTOR_READY : UST_ACTOR_IDLE;
}

/* All but the name, which is left NULL if there is one. Returns false if the slot has no actor. */
static bool read_slot(ust_system *system, uint32_t index, ust_actor_info *info) {
    const struct actor *actor = actor_at(system, index);
    const struct actor_shared *shared = shared_at(system, index);
    /* First: a death vacates the slot before it moves the generation on. */
    uint32_t generation = id_generation(actor_word(system, index));
    enum life life = atomic_load(&actor->life); /* acquires from actor_set_life */
    uint64_t word = actor_word(system, index);  /* its spawner's flags came before its life */
    if (life == LIFE_VACANT && !(word & ACTOR_LISTED))
        return false;
    *info = (ust_actor_info)UST_INIT(
        ust_actor_info, .actor = actor_handle(system, id_make(generation, index)),
        .name = word & ACTOR_NAMED ? NULL : "",
        .role = word & ACTOR_SUPERVISOR ? UST_ROLE_SUPERVISOR : UST_ROLE_ACTOR,
        .state = state_of(actor, life), .pinned = word_is_pinned(word));
    info->depth = info->state == UST_ACTOR_IDLE && life != LIFE_AWAITING ? 0 : -1;
    if (word & ACTOR_BOUNDED) {
        uint32_t capacity = shared->capacity;
        info->capacity = capacity == CAPACITY_UNLIMITED ? 0 : capacity;
        info->depth = mailbox_depth(shared);
    }
    if (word & ACTOR_SUPERVISED) {
        info->supervisor = actor_handle(system, shared->parent);
        info->restarts = shared->restarts;
        info->last_failure = shared->last_failure;
        if (life == LIFE_RUNNING && shared->down)
            info->state = UST_ACTOR_RESTARTING;
    }
    return id_generation(actor_word(system, index)) == generation;
}

/* Once all the slots are read, so that no two can have held the same name in turn. An actor that
 * has lost its name by then is dead, and is dropped. */
static bool read_names(ust_system *system, ust_snapshot *snapshot, size_t count) {
    for (size_t i = 0; i < count; i++) {
        ust_actor_info info = snapshot->actors[i];
        char name[UST_MAX_NAME + 1];
        if (!info.name) {
            if (!registry_copy_name(system, info.actor.id, name))
                continue;
            char *copy = heap_alloc(&system->heap, strlen(name) + 1);
            if (!copy)
                return false;
            info.name = memcpy(copy, name, strlen(name) + 1);
        }
        snapshot->actors[snapshot->actor_count++] = info;
    }
    return true;
}

/* In the order of their slots. */
static bool read_actors(ust_system *system, ust_snapshot *snapshot) {
    uint32_t end = atomic_load(&system->actors.untouched);
    if (!(snapshot->actors = heap_alloc(&system->heap, end * sizeof(ust_actor_info))))
        return false;
    size_t count = 0;
    for (uint32_t index = 1; index < end; index++)
        count += read_slot(system, index, &snapshot->actors[count]);
    return read_names(system, snapshot, count);
}

static int compare_slots(const void *key, const void *entry) {
    uint32_t a = id_index(*(const uint64_t *)key);
    uint32_t b = id_index(((const ust_actor_info *)entry)->actor.id);
    return (a > b) - (a < b);
}

/* While they are in that order. */
static ust_actor_info *find(const ust_snapshot *snapshot, uint64_t id) {
    ust_actor_info *found =
        bsearch(&id, snapshot->actors, snapshot->actor_count, sizeof *found, compare_slots);
    return found && found->actor.id == id ? found : NULL;
}

static void read_thread(ust_snapshot *snapshot, struct scheduler_thread *thread) {
    uint64_t running = atomic_load_explicit(&thread->running, memory_order_relaxed);
    ust_actor_info *info = find(snapshot, running);
    snapshot->handled += atomic_load_explicit(&thread->handled, memory_order_relaxed);
    if (info)
        info->state =
            maintenance_finds_stuck(thread, running) ? UST_ACTOR_STUCK : UST_ACTOR_RUNNING;
}

static bool read_pools(ust_device *device, struct device_entry *entry) {
    size_t room = leases_report_all(&device->resources, NULL, 0);
    if (!(entry->pools = heap_alloc(core_heap(&device->core), room * sizeof *entry->pools)))
        return false;
    size_t count = leases_report_all(&device->resources, entry->pools, room);
    entry->pool_count = MIN(count, room);
    return true;
}

static void set_role(const ust_snapshot *snapshot, uint64_t id, ust_actor_role role) {
    ust_actor_info *info = find(snapshot, id);
    if (info)
        info->role = role;
}

/* A device that closes frees its metrics unless it has visitors. */
static bool read_kernels(ust_device *device, struct device_entry *entry) {
    device->resources.table.visitors++;
    bool read = device->core.phase == DEVICE_CLOSED ||
                metrics_report(&device->streams.metrics, core_heap(&device->core), &entry->kernels,
                               &entry->kernel_count);
    device->resources.table.visitors--;
    return read;
}

static bool read_device(ust_device *device, ust_snapshot *snapshot) {
    /* With no actor here, it has ended, or has opened since the actors were read. */
    const ust_actor_info *own = find(snapshot, device->core.actor.id);
    if (!own)
        return true;
    struct device_actors actors = device_actors(device);
    set_role(snapshot, actors.device, UST_ROLE_DEVICE);
    set_role(snapshot, actors.context, UST_ROLE_CONTEXT);
    for (size_t i = 0; i < LANES; i++)
        set_role(snapshot, actors.streams[i], UST_ROLE_STREAM);
    ust_device_info info = health_info(&device->health);
    if (!info.ready_at || device->core.phase == DEVICE_CLOSED)
        return true;
    struct device_entry *entry = &snapshot->devices[snapshot->device_count++];
    entry->number = device->attachment.number;
    entry->actor = device->core.actor;
    entry->info = info;
    memcpy(entry->name, own->name, strlen(own->name));
    return read_pools(device, entry) && read_kernels(device, entry);
}

static bool read_devices(ust_system *system, ust_snapshot *snapshot) {
    pthread_mutex_lock(&system->walk_lock);
    size_t count = device_count(system);
    bool read = (snapshot->devices = heap_zalloc(&system->heap, count * sizeof *snapshot->devices));
    ust_device *device = NULL;
    for (size_t i = 0; read && i < count; i++)
        read = read_device(device = device_next(system, device), snapshot);
    pthread_mutex_unlock(&system->walk_lock);
    return read;
}

/* Those that come between the count and the copy are left for the next snapshot. */
static bool read_components(ust_system *system, ust_snapshot *snapshot, enum component_kind kind) {
    size_t room = 0, count = 0;
    pthread_mutex_lock(&system->lock);
    for (const struct node *node = system->components[kind].first; node; node = node->next)
        room++;
    pthread_mutex_unlock(&system->lock);
    struct component_entry *entries =
        room ? heap_alloc(&system->heap, room * sizeof *entries) : NULL;
    if (!entries)
        return !room;
    pthread_mutex_lock(&system->lock);
    LIST_EACH (component, &system->components[kind], struct component, node) {
        if (count == room)
            break;
        struct component_entry *entry = &entries[count++];
        entry->number = component->number;
        entry->figures = component->figures;
        memcpy(entry->name, component->name, sizeof entry->name);
        for (uint32_t i = 0; i < MOST_COMPONENT_VALUES; i++)
            entry->values[i] = component_get(component, i);
    }
    pthread_mutex_unlock(&system->lock);
    snapshot->components[kind].entries = entries;
    snapshot->components[kind].count = count;
    return true;
}

struct kin {
    uint32_t parent, first_child, next_sibling;
};

/* One whose supervisor was missed counts as a root. A supervisor is older than its children, so
 * there is no cycle. */
static uint32_t link_kin(const ust_snapshot *snapshot, struct kin *kin) {
    uint32_t first_root = NO_ACTOR;
    memset(kin, 0xff, snapshot->actor_count * sizeof *kin);
    for (uint32_t i = (uint32_t)snapshot->actor_count; i--;) {
        const ust_actor_info *parent = find(snapshot, snapshot->actors[i].supervisor.id);
        if (parent)
            kin[i].parent = (uint32_t)(parent - snapshot->actors);
        uint32_t *first = parent ? &kin[kin[i].parent].first_child : &first_root;
        kin[i].next_sibling = *first;
        *first = i;
    }
    return first_root;
}

static bool sort_as_tree(ust_snapshot *snapshot) {
    struct kin *kin = heap_alloc(&snapshot->heap, snapshot->actor_count * sizeof *kin);
    ust_actor_info *sorted =
        kin ? heap_alloc(&snapshot->heap, snapshot->actor_count * sizeof *sorted) : NULL;
    size_t count = 0;
    for (uint32_t at = sorted ? link_kin(snapshot, kin) : NO_ACTOR, level = 0; at != NO_ACTOR;) {
        sorted[count] = snapshot->actors[at];
        sorted[count++].level = level;
        if (kin[at].first_child != NO_ACTOR) {
            at = kin[at].first_child;
            level++;
            continue;
        }
        for (; kin[at].next_sibling == NO_ACTOR && level; level--)
            at = kin[at].parent;
        at = kin[at].next_sibling;
    }
    heap_free(&snapshot->heap, kin);
    if (sorted) {
        heap_free(&snapshot->heap, snapshot->actors);
        snapshot->actors = sorted;
    }
    return sorted;
}

ust_status ust_snapshot_take(ust_system *system, ust_snapshot **taken) {
    if (!system || !taken)
        return refuse(UST_E_INVALID, "the system or the result is NULL");
    ust_snapshot *snapshot = heap_zalloc(&system->heap, sizeof *snapshot);
    if (!snapshot)
        return UST_E_NO_MEMORY;
    snapshot->heap = system->heap;
    snapshot->threads = system->options.threads;
    bool read = read_actors(system, snapshot);
    struct scheduler_thread *thread = NULL;
    for (uint32_t i = 0; read && (thread = system_thread(system, i)); i++)
        read_thread(snapshot, thread);
    for (enum component_kind kind = 0; read && kind < COMPONENT_KINDS; kind++)
        read = read_components(system, snapshot, kind);
    if (!read || !read_devices(system, snapshot) || !sort_as_tree(snapshot)) {
        ust_snapshot_free(snapshot);
        return UST_E_NO_MEMORY;
    }
    *taken = snapshot;
    return UST_OK;
}

void ust_snapshot_free(ust_snapshot *snapshot) {
    if (!snapshot)
        return;
    struct heap heap = snapshot->heap;
    for (size_t i = 0; i < snapshot->actor_count; i++)
        if (*snapshot->actors[i].name)
            heap_free(&heap, (char *)snapshot->actors[i].name);
    for (size_t i = 0; i < snapshot->device_count; i++) {
        heap_free(&heap, snapshot->devices[i].pools);
        heap_free(&heap, snapshot->devices[i].kernels);
    }
    for (size_t i = 0; i < COUNT_OF(snapshot->texts); i++)
        heap_free(&heap, snapshot->texts[i].bytes);
    for (size_t i = 0; i < COMPONENT_KINDS; i++)
        heap_free(&heap, snapshot->components[i].entries);
    heap_free(&heap, snapshot->actors);
    heap_free(&heap, snapshot->devices);
    heap_free(&heap, snapshot);
}

const ust_actor_info *ust_snapshot_actor(const ust_snapshot *snapshot, size_t index) {
    return snapshot && index < snapshot->actor_count ? &snapshot->actors[index] : NULL;
}

const ust_device_info *ust_snapshot_device(const ust_snapshot *snapshot, size_t index,
                                           ust_actor *actor) {
    if (!snapshot || index >= snapshot->device_count)
        return NULL;
    if (actor)
        *actor = snapshot->devices[index].actor;
    return &snapshot->devices[index].info;
}

const ust_buffer_pool_info *ust_snapshot_buffer_pool(const ust_snapshot *snapshot, size_t device,
                                                     size_t index, ust_buffer_pool *pool) {
    if (!ust_snapshot_device(snapshot, device, NULL) ||
        index >= snapshot->devices[device].pool_count)
        return NULL;
    if (pool)
        *pool = snapshot->devices[device].pools[index].pool;
    return &snapshot->devices[device].pools[index].info;
}

ust_status ust_snapshot_format(ust_snapshot *snapshot, ust_format format, const char **text,
                               size_t *size) {
    static void (*const writers[])(const ust_snapshot *,
                                   struct text *) = {[UST_FORMAT_TREE] = format_tree,
                                                     [UST_FORMAT_JSON] = format_json,
                                                     [UST_FORMAT_PROMETHEUS] = format_prometheus};
    if (!snapshot || !text || (size_t)format >= COUNT_OF(writers))
        return refuse(UST_E_INVALID,
                      "the snapshot or the result is NULL, or format is not a ust_format");
    struct text *made = &snapshot->texts[format];
    if (!made->size || made->failed) {
        *made = (struct text){.heap = &snapshot->heap, .bytes = made->bytes, .room = made->room};
        writers[format](snapshot, made);
    }
    if (made->failed)
        return UST_E_NO_MEMORY;
    *text = made->bytes;
    if (size)
        *size = made->size;
    return UST_OK;
}
