/* A snapshot, as its formats read it. */
#ifndef WATCH_SNAPSHOT_H
#define WATCH_SNAPSHOT_H

#include "actor/core/component.h"
#include "gpu/resource/lease.h"
#include "gpu/stream/metrics.h"
#include "watch/labels.h"
#include "watch/text.h"

struct device_entry {
    size_t number; /* among all that the system has had, so it does not change */
    ust_actor actor;
    char name[UST_MAX_NAME + 1]; /* its DeviceActor's */
    ust_device_info info;
    size_t pool_count;
    struct pool_report *pools;
    size_t kernel_count;
    struct kernel_report *kernels;
};

struct component_entry {
    size_t number;
    char name[UST_MAX_NAME + 1];
    const struct figure *figures;
    uint64_t values[MOST_COMPONENT_VALUES];
};

struct ust_snapshot {
    struct heap heap;
    uint32_t threads;
    uint64_t handled; /* calls of handlers and hooks */
    size_t actor_count, device_count;
    ust_actor_info *actors;
    struct device_entry *devices;
    struct {
        struct component_entry *entries;
        size_t count;
    } components[COMPONENT_KINDS];
    struct text texts[UST_FORMAT_PROMETHEUS + 1];
};

void format_tree(const ust_snapshot *snapshot, struct text *text);
void format_json(const ust_snapshot *snapshot, struct text *text);
void format_prometheus(const ust_snapshot *snapshot, struct text *text);

#endif
