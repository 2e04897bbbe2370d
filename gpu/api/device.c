/* Opening a device, and the calls that concern it as a whole. */
#include "gpu/api/device.h"

#include <stdio.h>
#include <string.h>

#include "base/machine.h"
#include "base/random.h"
#include "gpu/device/device_actor.h"

enum { MOST_PENDING = 1 << 24 };

ust_status device_read_options(ust_device_options *options, const ust_device_options *given) {
    ust_status status = options_read(options, sizeof *options, given);
    if (status)
        return status;
    if ((unsigned)options->backend > UST_BACKEND_CUDA)
        return refuse(UST_E_INVALID, "backend is not a ust_backend");
    if (options->standbys < UST_NONE || (options->in_process && options->standbys > 0))
        return refuse(UST_E_INVALID, "standbys is negative, or is given with in_process");
    if (options->standbys > UST_MAX_STANDBYS)
        return refuse(UST_E_LIMIT, "standbys is above UST_MAX_STANDBYS");
    if ((unsigned)options->notify > UST_NOTIFY_SYNCHRONIZE)
        return refuse(UST_E_INVALID, "notify is not a ust_notify");
    if ((unsigned)options->guard > UST_GUARD_AFTER_FAULT)
        return refuse(UST_E_INVALID, "guard is not a ust_guard");
    if (options->poll_interval < UST_NONE || options->poll_interval > UST_SECONDS(1))
        return refuse(UST_E_INVALID, "poll_interval is negative or above 1 s");
    if (options->max_pending > MOST_PENDING)
        return refuse(UST_E_LIMIT, "max_pending is above 2^24");
    if (options->deadline < 0 || options->spin < UST_NONE || options->shutdown_timeout < UST_NONE)
        return refuse(UST_E_INVALID, "deadline, spin or shutdown_timeout is negative");
    if ((status = CHECK_DURATION(options, deadline)) || (status = CHECK_DURATION(options, spin)) ||
        (status = CHECK_DURATION(options, shutdown_timeout)))
        return status;
    options->standbys = options->in_process ? 0 : (int32_t)option_or(options->standbys, 1);
    options->guard = options->guard ? options->guard : UST_GUARD_OFF;
    options->max_pending = (uint32_t)option_or(options->max_pending, 4096);
    options->max_attempts = (uint32_t)option_or(options->max_attempts, 10);
    options->deadline = option_or(options->deadline, UST_SECONDS(300));
    options->spin = option_or(options->spin, UST_US(200));
    options->poll_interval = option_or(options->poll_interval, UST_US(50));
    options->shutdown_timeout = option_or(options->shutdown_timeout, UST_SECONDS(5));
    return UST_OK;
}

static void destroy(struct attachment *attachment) {
    ust_device *device = OWNER(attachment, ust_device, attachment);
    device->resources.closed = true; /* also if its actor never ran */
    streams_destroy(&device->streams);
    resources_destroy(&device->resources);
    health_destroy(&device->health);
    heap_free(core_heap(&device->core), device);
}

/* A restore hook that has run may have kept the pointer. */
static bool is_unused(struct attachment *attachment) {
    const ust_device *device = OWNER(attachment, ust_device, attachment);
    const struct core *core = &device->core;
    EACH_STREAM (stream, &device->streams)
        if (!wakeup_is_over(core->system, &stream->actor))
            return false;
    return !(core->options.restore && core->generation > 1) &&
           actor_is_gone(core->system, core->supervisor.id) &&
           wakeup_is_over(core->system, &core->device_actor);
}

ust_device *device_next(ust_system *system, const ust_device *previous) {
    pthread_mutex_lock(&system->lock);
    struct node *node = previous ? previous->attachment.node.next : system->attachments.first;
    while (node && OWNER(node, struct attachment, node)->destroy != destroy)
        node = node->next;
    pthread_mutex_unlock(&system->lock);
    return OWNER(node, ust_device, attachment.node);
}

size_t device_count(ust_system *system) {
    size_t count = 0;
    for (const ust_device *device = NULL; (device = device_next(system, device));)
        count++;
    return count;
}

struct device_actors device_actors(const ust_device *device) {
    struct device_actors actors = {.device = device->core.actor.id,
                                   .supervisor = device->core.supervisor.id,
                                   .context = streams_internal(&device->streams)->actor.actor};
    EACH_STREAM (stream, &device->streams)
        actors.streams[stream->lane] = stream->lane == INTERNAL_LANE ? 0 : stream->actor.actor;
    return actors;
}

/* ---- Opening ---- */

static ust_device *create(ust_system *system, const ust_device_options *options) {
    ust_device *device = heap_zalloc_aligned(&system->heap, sizeof *device);
    if (!device)
        return NULL;
    struct core *core = &device->core;
    core->device = device;
    core->system = system;
    core->id = random_identity(device) >> 1 | 1; /* never UST_SCRATCH_ID */
    core->options = *options;
    core->crowded = machine_is_crowded();
    core->last_serial = SUSPECTS_TURN;
    device->resources.core = device->streams.core = device->health.core = core;
    device->resources.lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    device->streams.health = &device->health;
    device->streams.resources = &device->resources;
    device->context.streams = &device->streams;
    device->health.info =
        (ust_device_info)UST_INIT(ust_device_info, .health = UST_HEALTH_RECOVERING);
    device->attachment = (struct attachment){.destroy = destroy, .is_unused = is_unused};
    return device;
}

static ust_status await_first_context(struct health *health, char *why) {
    struct core *core = health->core;
    health_lock(health);
    while (!health->info.ready_at && core->phase == DEVICE_OPEN)
        pthread_cond_wait(&health->changed, &health->lock);
    ust_status status = UST_OK;
    if (!health->info.ready_at)
        status = core->phase == DEVICE_FAILED ? health->failure.status : UST_E_SHUTDOWN;
    if (status && status != UST_E_SHUTDOWN)
        snprintf(why, WHY_SIZE, "%s", health->failure.cause);
    char warning[sizeof health->warning];
    memcpy(warning, health->warning, sizeof warning);
    health_unlock(health);
    if (*warning)
        ust_log(core->system, UST_LOG_WARNING, "%s", warning);
    return status;
}

static void abandon(ust_device *device) {
    struct health *health = &device->health;
    health->abandoned = true;
    core_wake(&device->core);
    health_lock(health);
    while (device->core.phase != DEVICE_CLOSED)
        pthread_cond_wait(&health->changed, &health->lock);
    health_unlock(health);
    (void)ust_join(device->core.system, device->core.actor, UST_SECONDS(1),
                   NULL); /* for its name */
    system_abandon(device->core.system, &device->attachment);
}

static ust_status open_device(ust_system *system, const ust_device_options *given,
                              ust_device **opened, char *why) {
    ust_device_options options;
    ust_status status =
        opened ? check_blocking(system, 0) : refuse(UST_E_INVALID, "the result is NULL");
    if (status || (status = device_read_options(&options, given)))
        return status;
    ust_device *device = create(system, &options);
    if (!device)
        return UST_E_NO_MEMORY;
    struct stream *internal = stream_make(&device->streams, INTERNAL_LANE);
    status = internal ? resource_create(&device->resources, RESOURCE_STREAM, NULL, UST_NOWHERE,
                                        &internal->resource)
                      : UST_E_NO_MEMORY;
    if (status || (status = device_actor_spawn(&device->context, why))) {
        destroy(&device->attachment);
        return status;
    }
    status = context_actor_spawn(&device->context);
    system_attach(system, &device->attachment);
    if (status || (status = await_first_context(&device->health, why)))
        abandon(device);
    else
        *opened = device;
    return status;
}

ust_status ust_device_open(ust_system *system, const ust_device_options *options,
                           ust_device **device, char *why, size_t why_size) {
    char line[WHY_SIZE] = "";
    ust_status status = open_device(system, options, device, line);
    if (why && why_size)
        snprintf(why, why_size, "%s", !status || line[0] ? line : ust_explain(status));
    return status;
}

/* ---- Once it is open ---- */

ust_actor ust_device_actor(const ust_device *device) {
    return device ? device->core.actor : (ust_actor){0};
}

ust_status ust_device_revive(ust_device *device) {
    return device ? health_revive(&device->health) : device_check(device);
}

ust_status ust_device_query(ust_device *device, ust_device_info *info) {
    if (!device)
        return device_check(device);
    ust_device_info now = health_info(&device->health);
    return options_write(info, &now, sizeof now);
}

ust_status ust_device_subscribe(ust_device *device, ust_address address) {
    return device ? health_subscribe(&device->health, address) : device_check(device);
}

ust_status ust_device_unsubscribe(ust_device *device, ust_address address) {
    return device ? health_unsubscribe(&device->health, address) : device_check(device);
}

ust_status ust_overlap_track(ust_device *device, bool on) {
    return device ? overlap_track(&device->streams.overlap, core_heap(&device->core), on)
                  : device_check(device);
}

ust_status ust_overlap_query(ust_device *device, ust_overlap *overlap) {
    if (!device)
        return device_check(device);
    ust_overlap totals = overlap_totals(&device->streams.overlap);
    return options_write(overlap, &totals, sizeof totals);
}
