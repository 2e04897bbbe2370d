/* A snapshot as Prometheus metrics. An actor with no name has no series of its own, since its id
 * would make a new one at each spawn. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "watch/snapshot.h"

enum form { WORD, LONG, NANOSECONDS };

struct metric {
    const char *name, *help;
    enum form form;
    size_t offset;
};
#define FIELD(type, field) sizeof(((type *)NULL)->field) == 4 ? WORD : LONG, offsetof(type, field)
#define OF_DEVICE(field) FIELD(ust_device_info, field)
#define OF_POOL(field) FIELD(ust_buffer_pool_info, field)

static const struct metric device_metrics[] = {
    {"device_generation", "Contexts made so far.", OF_DEVICE(generation)},
    {"device_standbys_ready", "Workers ready to take over.", OF_DEVICE(standbys_ready)},
    {"device_memory_bytes", "Memory on the card.", OF_DEVICE(memory)},
    {"device_memory_used_bytes", "Memory in device and durable buffers.", OF_DEVICE(memory_used)},
    {"device_pending_jobs", "Unfinished jobs.", OF_DEVICE(pending)},
    {"device_faults_total", "Contexts lost.", OF_DEVICE(faults)},
    {"device_contained_total", "Jobs that a guard has ended.", OF_DEVICE(contained)},
    {"device_workers_started_total", "Workers started.", OF_DEVICE(workers_started)},
    {"device_jobs_coalesced_total", "Jobs sent in graphs.", OF_DEVICE(jobs_coalesced)}};

static const struct metric pool_metrics[] = {
    {"buffer_pool_buffers", "Buffers in the pool.", OF_POOL(count)},
    {"buffer_pool_available", "Buffers with no lease and no job.", OF_POOL(available)},
    {"buffer_pool_least_available", "The fewest available since a reset.",
     OF_POOL(least_available)},
    {"buffer_pool_most_available", "The most available since a reset.", OF_POOL(most_available)},
    {"buffer_pool_waiting", "Requests that wait for a buffer.", OF_POOL(waiting)},
    {"buffer_pool_requests_total", "Acquires and tries.", OF_POOL(requests)},
    {"buffer_pool_acquires_total", "Leases given.", OF_POOL(acquires)},
    {"buffer_pool_misses_total", "Tries that found no buffer.", OF_POOL(misses)},
    {"buffer_pool_waits_total", "Acquires that found no buffer.", OF_POOL(waits)},
    {"buffer_pool_timeouts_total", "Waits that timed out.", OF_POOL(timeouts)},
    {"buffer_pool_wait_seconds_total", "Time spent in waits that have ended.", NANOSECONDS,
     offsetof(ust_buffer_pool_info, total_wait)}};

static const char *type_of(const char *name) {
    return strstr(name, "_total") ? "counter" : "gauge";
}

static void declare_as(struct text *text, const char *name, const char *help, const char *type) {
    text_add(text, "# HELP understudy_%s %s\n# TYPE understudy_%s %s\n", name, help, name, type);
}

static void declare(struct text *text, const char *name, const char *help) {
    declare_as(text, name, help, type_of(name));
}

static void end_sample(struct text *text, const struct metric *metric, const void *info) {
    const void *field = (const char *)info + metric->offset;
    text_add(text, "} ");
    if (metric->form == NANOSECONDS)
        text_billionths(text, *(const int64_t *)field);
    else
        text_add(text, "%" PRIu64,
                 metric->form == WORD ? *(const uint32_t *)field : *(const uint64_t *)field);
    text_add(text, "\n");
}

static void add_totals(const ust_snapshot *snapshot, struct text *text) {
    size_t counts[ACTOR_STATES] = {0};
    uint64_t restarts = 0;
    uint64_t depth = 0;
    for (const ust_actor_info *info = snapshot->actors;
         info < snapshot->actors + snapshot->actor_count; info++) {
        counts[info->state]++;
        restarts += info->restarts;
        depth += (uint64_t)MAX(info->depth, 0);
    }
    declare(text, "threads", "Scheduler threads.");
    text_add(text, "understudy_threads %u\n", snapshot->threads);
    declare(text, "handled_total", "Calls of handlers and hooks.");
    text_add(text, "understudy_handled_total %" PRIu64 "\n", snapshot->handled);
    declare(text, "actors", "Actors in each state.");
    for (ust_actor_state state = 0; state < (ust_actor_state)ACTOR_STATES; state++)
        text_add(text, "understudy_actors{state=\"%s\"} %zu\n", label_of_state(state),
                 counts[state]);
    declare(text, "live_restarts", "Restarts of the actors that are alive.");
    text_add(text, "understudy_live_restarts %" PRIu64 "\n", restarts);
    declare(text, "queued_messages", "Messages in the mailboxes that are counted.");
    text_add(text, "understudy_queued_messages %" PRIu64 "\n", depth);
}

enum actor_metric { STATE, DEPTH, RESTARTS, FAILURE, ACTOR_METRICS };

static void add_actor(const ust_actor_info *info, enum actor_metric metric, const char *name,
                      struct text *text) {
    if (!*info->name || (metric == DEPTH && info->depth < 0) ||
        (metric == FAILURE && !info->last_failure))
        return;
    text_add(text, "understudy_%s{actor=", name);
    text_quote(text, UST_FORMAT_PROMETHEUS, info->name);
    if (metric == STATE) {
        text_add(text, ",state=\"%s\"} 1\n", label_of_state(info->state));
    } else if (metric == FAILURE) {
        text_add(text, ",reason=");
        text_status(text, info->last_failure);
        text_add(text, "} 1\n");
    } else {
        text_add(text, "} %" PRIu64 "\n", metric == DEPTH ? (uint64_t)info->depth : info->restarts);
    }
}

static void add_actors(const ust_snapshot *snapshot, struct text *text) {
    static const struct metric metrics[] = {
        [STATE] = {.name = "actor_state", .help = "1 for the state that the actor is in."},
        [DEPTH] = {.name = "actor_queued_messages", .help = "Messages in its mailbox."},
        [RESTARTS] = {.name = "actor_restarts_total", .help = "Restarts by its supervisor."},
        [FAILURE] = {.name = "actor_last_failure",
                     .help = "1 for the reason of its last failure."}};
    for (enum actor_metric metric = 0; metric < ACTOR_METRICS; metric++) {
        declare(text, metrics[metric].name, metrics[metric].help);
        for (size_t i = 0; i < snapshot->actor_count; i++)
            add_actor(&snapshot->actors[i], metric, metrics[metric].name, text);
    }
}

static void begin_device_sample(struct text *text, const char *name,
                                const struct device_entry *device) {
    text_add(text, "understudy_%s{device=\"%zu\",name=", name, device->number);
    text_quote(text, UST_FORMAT_PROMETHEUS, device->name);
}

static void add_devices(const ust_snapshot *snapshot, struct text *text) {
    const struct device_entry *end = snapshot->devices + snapshot->device_count;
    declare(text, "device_info", "What each device is.");
    for (const struct device_entry *device = snapshot->devices; device < end; device++) {
        begin_device_sample(text, "device_info", device);
        text_add(text,
                 ",backend=\"%s\",ordinal=\"%u\",card=", label_of_backend(device->info.backend),
                 device->info.ordinal);
        text_quote(text, UST_FORMAT_PROMETHEUS, device->info.name);
        text_add(text, "} 1\n");
    }
    declare(text, "device_health", "1 for the health that the device has, and 0 for the others.");
    for (const struct device_entry *device = snapshot->devices; device < end; device++) {
        for (ust_health health = UST_HEALTH_READY; health <= UST_HEALTH_CLOSED; health++) {
            begin_device_sample(text, "device_health", device);
            text_add(text, ",health=\"%s\"} %d\n", label_of_health(health),
                     health == device->info.health);
        }
    }
    for (const struct metric *metric = device_metrics;
         metric < device_metrics + COUNT_OF(device_metrics); metric++) {
        declare(text, metric->name, metric->help);
        for (const struct device_entry *device = snapshot->devices; device < end; device++) {
            begin_device_sample(text, metric->name, device);
            end_sample(text, metric, &device->info);
        }
    }
}

static void add_pools(const ust_snapshot *snapshot, const struct metric *metric,
                      struct text *text) {
    declare(text, metric->name, metric->help);
    for (const struct device_entry *device = snapshot->devices;
         device < snapshot->devices + snapshot->device_count; device++) {
        for (size_t i = 0; i < device->pool_count; i++) {
            begin_device_sample(text, metric->name, device);
            text_add(text, ",pool=\"" ID_FORMAT "\"", ID_PARTS(device->pools[i].pool.id));
            end_sample(text, metric, &device->pools[i].info);
        }
    }
}

#define EACH_KERNEL(kernel, device, snapshot)                               \
    for (const struct device_entry *device = (snapshot)->devices;           \
         device < (snapshot)->devices + (snapshot)->device_count; device++) \
        for (size_t kernel = 0; kernel < device->kernel_count; kernel++)

static void begin_kernel_sample(struct text *text, const char *name, const char *suffix,
                                const struct device_entry *device, size_t kernel) {
    char whole[64];
    snprintf(whole, sizeof whole, "%s%s", name, suffix);
    begin_device_sample(text, whole, device);
    text_add(text, ",kernel=");
    text_quote(text, UST_FORMAT_PROMETHEUS, device->kernels[kernel].name);
}

static void add_job_times(const ust_snapshot *snapshot, enum job_time time, const char *name,
                          const char *help, struct text *text) {
    declare_as(text, name, help, "histogram");
    EACH_KERNEL (kernel, device, snapshot) {
        uint64_t count = 0;
        for (uint32_t i = 0; i < TIME_BUCKETS; i++) {
            begin_kernel_sample(text, name, "_bucket", device, kernel);
            text_add(text, ",le=\"");
            if (i < TIME_BUCKETS - 1)
                text_billionths(text, time_bucket_bound(i));
            text_add(text, "%s\"} %" PRIu64 "\n", i < TIME_BUCKETS - 1 ? "" : "+Inf",
                     count += device->kernels[kernel].times[time].buckets[i]);
        }
        begin_kernel_sample(text, name, "_sum", device, kernel);
        text_add(text, "} ");
        text_billionths(text, (int64_t)device->kernels[kernel].times[time].sum);
        text_add(text, "\n");
        begin_kernel_sample(text, name, "_count", device, kernel);
        text_add(text, "} %" PRIu64 "\n", count);
    }
}

static void add_kernels(const ust_snapshot *snapshot, struct text *text) {
    static const char *const outcomes[] = {[UST_DONE] = "done",
                                           [UST_NOT_STARTED] = "not_started",
                                           [UST_FAILED] = "failed",
                                           [UST_UNKNOWN] = "unknown"};
    declare(text, "jobs_total", "Jobs that have ended, by their first kernel and their outcome.");
    EACH_KERNEL (kernel, device, snapshot) {
        for (size_t i = 0; i < OUTCOMES; i++) {
            begin_kernel_sample(text, "jobs_total", "", device, kernel);
            text_add(text, ",outcome=\"%s\"} %" PRIu64 "\n", outcomes[i],
                     device->kernels[kernel].outcomes[i]);
        }
    }
    add_job_times(snapshot, TIME_QUEUED, "job_queued_seconds",
                  "From a job's submission until it began.", text);
    add_job_times(snapshot, TIME_RUN, "job_run_seconds",
                  "From when a job began until it was seen to have finished.", text);
}

static void begin_component_sample(struct text *text, const char *kind, const struct figure *figure,
                                   const char *suffix, const struct component_entry *entry) {
    text_add(text, "understudy_%s_%s%s{%s=\"%zu\",name=", kind, figure->name, suffix, kind,
             entry->number);
    text_quote(text, UST_FORMAT_PROMETHEUS, entry->name);
    if (figure->reason)
        text_add(text, ",reason=\"%s\"", figure->reason);
}

static void add_histogram(struct text *text, const char *kind, const struct figure *figure,
                          const struct component_entry *entry) {
    const uint64_t *values = entry->values + figure->at;
    uint64_t count = 0;
    for (uint32_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        begin_component_sample(text, kind, figure, "_bucket", entry);
        text_add(text, ",le=\"%u\"} %" PRIu64 "\n", 1U << i, count += values[i]);
    }
    begin_component_sample(text, kind, figure, "_bucket", entry);
    text_add(text, ",le=\"+Inf\"} %" PRIu64 "\n", count);
    begin_component_sample(text, kind, figure, "_sum", entry);
    text_add(text, "} %" PRIu64 "\n", values[HISTOGRAM_BUCKETS]);
    begin_component_sample(text, kind, figure, "_count", entry);
    text_add(text, "} %" PRIu64 "\n", count);
}

static void add_components(struct text *text, const char *kind,
                           const struct component_entry *entries, size_t count) {
    for (const struct figure *figure = entries->figures; figure->name; figure++) {
        char name[64];
        snprintf(name, sizeof name, "%s_%s", kind, figure->name);
        if (figure->help)
            declare_as(text, name, figure->help,
                       figure->is_histogram ? "histogram" : type_of(name));
        for (const struct component_entry *entry = entries; entry < entries + count; entry++) {
            if (figure->is_histogram) {
                add_histogram(text, kind, figure, entry);
            } else {
                begin_component_sample(text, kind, figure, "", entry);
                text_add(text, "} %" PRIu64 "\n", entry->values[figure->at]);
            }
        }
    }
}

void format_prometheus(const ust_snapshot *snapshot, struct text *text) {
    add_totals(snapshot, text);
    add_actors(snapshot, text);
    for (enum component_kind kind = 0; kind < COMPONENT_KINDS; kind++)
        if (snapshot->components[kind].count)
            add_components(text, label_of_component(kind), snapshot->components[kind].entries,
                           snapshot->components[kind].count);
    if (!snapshot->device_count)
        return;
    add_devices(snapshot, text);
    add_kernels(snapshot, text);
    for (size_t i = 0; i < COUNT_OF(pool_metrics); i++)
        add_pools(snapshot, &pool_metrics[i], text);
}
