/* A snapshot as a tree for people. */
#include <inttypes.h>

#include "watch/snapshot.h"

enum { CROWD = 8, DEEPEST_INDENT = 32, MIB = 1 << 20 };

static void indent(struct text *text, uint32_t level) {
    text_add(text, "%*s", 2 * (int)MIN(level, DEEPEST_INDENT), "");
}

static bool is_unremarkable(const ust_actor_info *info) {
    return !*info->name && (info->role == UST_ROLE_ACTOR || info->role == UST_ROLE_STREAM) &&
           info->state <= UST_ACTOR_READY && !info->last_failure && info->depth <= 0;
}

static void add_actor(const ust_actor_info *info, struct text *text) {
    indent(text, info->level);
    text_add(text, "%s ", label_of_role(info->role));
    if (*info->name)
        text_quote(text, UST_FORMAT_TREE, info->name);
    else
        text_add(text, ID_FORMAT, ID_PARTS(info->actor.id));
    text_add(text, ": %s", label_of_state(info->state));
    if (info->depth > 0 || info->capacity)
        text_add(text, ", mail %" PRId64, info->depth);
    if (info->capacity)
        text_add(text, " of %u", info->capacity);
    if (info->restarts)
        text_add(text, ", restarts %" PRIu64, info->restarts);
    if (info->last_failure) {
        text_add(text, ", last failure ");
        text_status(text, info->last_failure);
    }
    text_add(text, "\n");
}

static void add_device(const struct device_entry *device, uint32_t level, struct text *text) {
    const ust_device_info *info = &device->info;
    indent(text, level);
    text_quote(text, UST_FORMAT_TREE, info->name);
    text_add(text,
             " is %s: generation %" PRIu64 ", standbys %u, jobs %u, memory %" PRIu64 " of %" PRIu64
             " MiB, faults %" PRIu64,
             label_of_health(info->health), info->generation, info->standbys_ready, info->pending,
             info->memory_used / MIB, info->memory / MIB, info->faults);
    if (info->faults) {
        text_add(text, ", last ");
        text_status(text, info->cause);
    }
    if (info->contained)
        text_add(text, ", contained %" PRIu64, info->contained);
    text_add(text, "\n");
    for (const struct pool_report *pool = device->pools; pool < device->pools + device->pool_count;
         pool++) {
        indent(text, level);
        text_add(text,
                 "buffer pool " ID_FORMAT ": available %u of %u, waiting %u, starvation %.3f\n",
                 ID_PARTS(pool->pool.id), pool->info.available, pool->info.count,
                 pool->info.waiting, pool->info.starvation);
    }
}

/* Unremarkable siblings in a row. */
struct crowd {
    size_t count;
    uint32_t level;
};

static void end_crowd(struct crowd *crowd, struct text *text) {
    if (crowd->count > CROWD) {
        indent(text, crowd->level);
        text_add(text, "and %zu more\n", crowd->count - CROWD);
    }
    crowd->count = 0;
}

void format_tree(const ust_snapshot *snapshot, struct text *text) {
    struct crowd crowd = {0};
    text_add(text, "threads %u, actors %zu, devices %zu, handled %" PRIu64 "\n", snapshot->threads,
             snapshot->actor_count, snapshot->device_count, snapshot->handled);
    for (const ust_actor_info *info = snapshot->actors;
         info < snapshot->actors + snapshot->actor_count; info++) {
        if (!is_unremarkable(info) || info->level != crowd.level)
            end_crowd(&crowd, text);
        crowd.level = info->level;
        if (!is_unremarkable(info) || ++crowd.count <= CROWD)
            add_actor(info, text);
        for (size_t i = 0; info->role == UST_ROLE_DEVICE && i < snapshot->device_count; i++)
            if (ust_actor_equal(snapshot->devices[i].actor, info->actor))
                add_device(&snapshot->devices[i], info->level + 1, text);
    }
    end_crowd(&crowd, text);
}
