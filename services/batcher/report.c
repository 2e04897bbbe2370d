#include "services/batcher/report.h"

#include <inttypes.h>
#include <stdio.h>

#include "actor/core/registry.h"
#include "base/clock.h"

/* A contained fault is as cheap as a request, so a client could flood the log with them. */
enum { MOST_CONTAINED = 10, MOST_NAMED = 64, LABEL_SIZE = UST_MAX_NAME + 16 };

static const struct figure figures[] = {
    {"waiting_requests", NULL, "Requests in its queue.", VALUE_WAITING, false},
    {"running_batches", NULL, "Slots whose jobs have not ended.", VALUE_IN_FLIGHT, false},
    {"requests_total", NULL, "Requests that it has been asked.", VALUE_REQUESTS, false},
    {"refused_total", "invalid", "Requests that it has refused.", VALUE_INVALID, false},
    {"refused_total", "full", NULL, VALUE_FULL, false},
    {"refused_total", "shed", NULL, VALUE_SHED, false},
    {"abandoned_total", NULL, "Requests dropped as their callers had gone.", VALUE_ABANDONED,
     false},
    {"failed_total", NULL, "Requests that were let in, and that it has failed.", VALUE_FAILED,
     false},
    {"poison_total", NULL, "Requests that have faulted or hung alone.", VALUE_POISON, false},
    {"splits_total", NULL, "Batches split after a failure.", VALUE_SPLITS, false},
    {"batch_size", NULL, "Requests in each batch submitted.", VALUE_SIZES, true},
    {0}};

void report_begin(struct batcher *batcher) {
    struct component *component = &batcher->component;
    component->kind = COMPONENT_BATCHER;
    component->figures = figures;
    snprintf(component->name, sizeof component->name, "%s",
             batcher->options.name ? batcher->options.name : "");
    ust_private_component_add(batcher->system, component);
}

/* Its name in quotes, or its id. */
static const char *label(ust_system *system, ust_actor actor, char *into) {
    char name[UST_MAX_NAME + 1];
    if (registry_copy_name(system, actor.id, name))
        snprintf(into, LABEL_SIZE, "\"%s\"", name);
    else
        snprintf(into, LABEL_SIZE, "%u.%u", id_index(actor.id), id_generation(actor.id));
    return into;
}

/* A node knows whose request it has passed on, and says so by itself only if it gets the reply. */
static void name_request(const struct batcher *batcher, const struct slot *slot,
                         const ust_message *request, bool is_gone) {
    ust_system *system = batcher->system;
    char asker[LABEL_SIZE];
    bool is_node = components_name_asker(system, request->from, asker);
    system_log_later(system, UST_LOG_WARNING,
                     "  batch %" PRIu64 " %s request %u.%u, of type %u and %zu bytes, from %s %s%s",
                     slot->number,
                     slot->batch.count == 1 && slot->outcome == UST_FAILED ? "has convicted"
                                                                           : "may be the fault of",
                     id_index(request->request.id), id_generation(request->request.id),
                     request->type, request->size, is_node ? "node" : "actor",
                     is_node ? asker : label(system, request->from, asker),
                     is_gone ? ", whose caller has gone" : "");
    if (is_node && is_gone)
        (void)ust_send(system, request->from, MSG_BLAME,
                       &(struct blame_notice){request->request.id, slot->status},
                       sizeof(struct blame_notice));
}

/* Those that are still waited for run again, until the guilty one is alone. The others do not. */
static void name_suspects(const struct batcher *batcher, const struct slot *slot,
                          ust_duration now) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < slot->batch.count; i++) {
        bool is_gone = is_abandoned(batcher, slot->requests[i], now);
        if ((is_gone || slot->batch.count == 1) && count++ < MOST_NAMED)
            name_request(batcher, slot, slot->requests[i], is_gone);
    }
    if (count > MOST_NAMED)
        system_log_later(batcher->system, UST_LOG_WARNING,
                         "  batch %" PRIu64 " had %u more whose callers have gone", slot->number,
                         count - MOST_NAMED);
}

/* A batch whose outcome is unknown runs again, and so is judged later, but for those that have
 * gone.
 */
static bool is_news(const struct batcher *batcher, const struct slot *slot, ust_duration now) {
    if (slot->outcome != UST_UNKNOWN)
        return !slot->is_cancelled;
    for (uint32_t i = 0; means_poison(slot->status) && i < slot->batch.count; i++)
        if (is_abandoned(batcher, slot->requests[i], now))
            return true;
    return false;
}

void report_failure(struct batcher *batcher, const struct slot *slot) {
    ust_system *system = batcher->system;
    ust_duration now = clock_now();
    char own[LABEL_SIZE], device[LABEL_SIZE];
    if (!is_news(batcher, slot, now) || !system_logs(system, UST_LOG_WARNING) ||
        (slot->is_contained && !throttle_allows(&batcher->log, now, MOST_CONTAINED)))
        return;
    ust_actor actor = slot->member.system ? slot->member : ust_device_actor(slot->jobs.device);
    system_log_later(system, UST_LOG_WARNING,
                     "batcher %s, batch %" PRIu64 " of size %u%s%s: a batch failed: %s",
                     label(system, batcher->actor, own), slot->number, slot->batch.count,
                     actor.system ? ", device " : "",
                     actor.system ? label(system, actor, device) : "", slot->detail);
    if (slot->outcome != UST_NOT_STARTED && means_poison(slot->status))
        name_suspects(batcher, slot, now);
}
