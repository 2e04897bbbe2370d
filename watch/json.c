/* A snapshot as one JSON object. Its keys are the structs' fields. */
#include <inttypes.h>
#include <string.h>

#include "watch/snapshot.h"

static void add_number(struct text *text, const char *key, uint64_t value) {
    text_add(text, ",\"%s\":%" PRIu64, key, value);
}
#define NUMBER(info, field) add_number(text, #field, (uint64_t)(info)->field)

static void add_string(struct text *text, const char *key, const char *value) {
    text_add(text, ",\"%s\":", key);
    if (*value)
        text_quote(text, UST_FORMAT_JSON, value);
    else
        text_add(text, "null");
}

static void add_failure(struct text *text, const char *key, ust_status status) {
    text_add(text, ",\"%s\":", key);
    if (status)
        text_status(text, status);
    else
        text_add(text, "null");
}

static void begin_object(struct text *text, size_t index, const char *key, uint64_t id) {
    text_add(text, "%s{\"%s\":\"" ID_FORMAT "\"", index ? "," : "", key, ID_PARTS(id));
}

static void add_actor(const ust_actor_info *info, struct text *text) {
    if (info->supervisor.id)
        text_add(text, ",\"supervisor\":\"" ID_FORMAT "\"", ID_PARTS(info->supervisor.id));
    else
        add_string(text, "supervisor", "");
    add_string(text, "name", info->name);
    NUMBER(info, level);
    add_string(text, "role", label_of_role(info->role));
    add_string(text, "state", label_of_state(info->state));
    add_failure(text, "last_failure", info->last_failure);
    NUMBER(info, restarts);
    if (info->depth >= 0)
        NUMBER(info, depth);
    else
        add_string(text, "depth", "");
    NUMBER(info, capacity);
    text_add(text, ",\"pinned\":%s}", info->pinned ? "true" : "false");
}

static void add_pool(const ust_buffer_pool_info *info, struct text *text) {
    NUMBER(info, count);
    NUMBER(info, available);
    NUMBER(info, waiting);
    NUMBER(info, least_available);
    NUMBER(info, most_available);
    NUMBER(info, requests);
    NUMBER(info, acquires);
    NUMBER(info, misses);
    NUMBER(info, waits);
    NUMBER(info, timeouts);
    NUMBER(info, total_wait);
    text_add(text, ",\"starvation\":");
    text_billionths(text, (int64_t)(info->starvation * 1e9));
    text_add(text, "}");
}

static void add_device(const struct device_entry *device, struct text *text) {
    const ust_device_info *info = &device->info;
    add_string(text, "name", info->name);
    add_string(text, "backend", label_of_backend(info->backend));
    NUMBER(info, ordinal);
    add_string(text, "health", label_of_health(info->health));
    NUMBER(info, generation);
    NUMBER(info, standbys_ready);
    NUMBER(info, memory);
    NUMBER(info, memory_used);
    NUMBER(info, pending);
    NUMBER(info, worker_pid);
    NUMBER(info, workers_started);
    NUMBER(info, jobs_coalesced);
    NUMBER(info, faults);
    NUMBER(info, contained);
    add_failure(text, "cause", info->cause);
    add_string(text, "driver_name", info->driver_name);
    text_add(text, ",\"buffer_pools\":[");
    for (size_t i = 0; i < device->pool_count; i++) {
        begin_object(text, i, "pool", device->pools[i].pool.id);
        add_pool(&device->pools[i].info, text);
    }
    text_add(text, "]}");
}

/* A key is a metric's name without "_total", and then its reason. */
static void add_figure(const struct figure *figure, const uint64_t *values, struct text *text) {
    const char *total = strstr(figure->name, "_total");
    text_add(text,
             ",\"%.*s%s%s\":", (int)(total ? (size_t)(total - figure->name) : strlen(figure->name)),
             figure->name, figure->reason ? "_" : "", figure->reason ? figure->reason : "");
    if (!figure->is_histogram) {
        text_add(text, "%" PRIu64, *values);
        return;
    }
    uint64_t count = 0;
    for (uint32_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        count += values[i];
    text_add(text, "{\"count\":%" PRIu64 ",\"sum\":%" PRIu64 "}", count, values[HISTOGRAM_BUCKETS]);
}

static void add_components(const ust_snapshot *snapshot, enum component_kind kind,
                           struct text *text) {
    text_add(text, ",\"%ss\":[", label_of_component(kind));
    for (size_t i = 0; i < snapshot->components[kind].count; i++) {
        const struct component_entry *entry = &snapshot->components[kind].entries[i];
        text_add(text, "%s{\"%s\":%zu", i ? "," : "", label_of_component(kind), entry->number);
        add_string(text, "name", entry->name);
        for (const struct figure *figure = entry->figures; figure->name; figure++)
            add_figure(figure, entry->values + figure->at, text);
        text_add(text, "}");
    }
    text_add(text, "]");
}

void format_json(const ust_snapshot *snapshot, struct text *text) {
    text_add(text, "{\"threads\":%u", snapshot->threads);
    NUMBER(snapshot, handled);
    text_add(text, ",\"actors\":[");
    for (size_t i = 0; i < snapshot->actor_count; i++) {
        begin_object(text, i, "actor", snapshot->actors[i].actor.id);
        add_actor(&snapshot->actors[i], text);
    }
    text_add(text, "],\"devices\":[");
    for (size_t i = 0; i < snapshot->device_count; i++) {
        begin_object(text, i, "actor", snapshot->devices[i].actor.id);
        add_device(&snapshot->devices[i], text);
    }
    text_add(text, "]");
    for (enum component_kind kind = 0; kind < COMPONENT_KINDS; kind++)
        add_components(snapshot, kind, text);
    text_add(text, "}\n");
}
