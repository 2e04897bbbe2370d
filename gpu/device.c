/* Opening a device, and the steps that all its actors and calls share. */
#include <stdio.h>
#include <string.h>

#include "base/machine.h"
#include "base/random.h"
#include "gpu/job.h"

#define LOCK_PATIENCE UST_US(200)

enum { MOST_PENDING = 1 << 24 };

/* A graph's completions hold the lock for tens of microseconds, and a sleep would cost as much
 * again.
 */
void device_await_lock(ust_device *device) {
    enum { LONGEST_PAUSE = 64 };
    ust_duration until = device->crowded ? 0 : clock_deadline(LOCK_PATIENCE);
    for (unsigned pause = 1; until && clock_now() < until; pause = MIN(2 * pause, LONGEST_PAUSE)) {
        for (unsigned i = 0; i < pause; i++)
            ck_pr_stall();
        if (pthread_mutex_trylock(&device->lock) == 0)
            return;
    }
    pthread_mutex_lock(&device->lock);
}

void device_nudge(ust_device *device, struct nudge *nudge) {
    if (nudge->queued || !nudge->actor)
        return;
    nudge->queued = true;
    envelope_embed(&nudge->envelope, MSG_NUDGE, NULL);
    message_post(device->system, nudge->actor, &nudge->envelope.header);
}

void device_alarm_by(ust_device *device, ust_duration time) {
    if (time >= device->alarm_wanted)
        return;
    device->alarm_wanted = time;
    if (time < device->alarm_at)
        device_nudge(device, &device->device_nudge);
}

void device_advance(ust_device *device) {
    if (device->active) /* first, since the others follow it */
        plan_follow(device, device->active);
    EACH_WORKER (worker, device)
        plan_follow(device, worker);
    resources_trim(device);
    service_advance(device);
    roster_refill(device);
    pause_advance(device);
    if (device->context == CONTEXT_SERVING)
        for (struct lane *lane = device->lanes + 1; lane < device->lanes + device->lanes_used;
             lane++)
            if (!list_empty(&lane->queue))
                device_nudge(device, &lane->nudge);
    if (device->context == CONTEXT_STARTING && !device->active && device_takes_work(device))
        device_nudge(device, &device->context_nudge);
    if (device->phase == DEVICE_DRAINING && !device->info.pending && !device->resources.requested)
        device_nudge(device, &device->device_nudge);
    health_publish(device);
}

ust_status device_visit(ust_device *device) {
    if (!device)
        return refuse(UST_E_INVALID, "the device is NULL");
    device_lock(device);
    return UST_OK;
}

ust_status device_enter(ust_device *device, ust_address address) {
    ust_status status = device_visit(device);
    if (status)
        return status;
    uint64_t word = 0;
    if (device->phase == DEVICE_FAILED)
        status = UST_E_DEVICE_FAILED;
    else if (device->phase != DEVICE_OPEN &&
             !(device->phase == DEVICE_DRAINING && device_is_restoring_here(device)))
        status = UST_E_SHUTDOWN;
    else if (address.actor.system)
        status = device_is_restoring_here(device)
                     ? actor_check(device->system, address.actor, &word)
                     : address_check(device->system, address);
    if (status)
        device_unlock(device);
    return status;
}

ust_status device_leave(ust_device *device, ust_status status) {
    device_advance(device);
    device_unlock(device);
    return status;
}

void device_refusal(const ust_device *device, struct failure *failure) {
    if (device->phase != DEVICE_FAILED) {
        failure_set(failure, UST_E_SHUTDOWN);
        return;
    }
    failure_say(failure, UST_E_DEVICE_FAILED, "the device has failed: %.400s",
                device->failure.cause);
    failure->raw = device->failure.raw;
    memcpy(failure->name, device->failure.name, sizeof failure->name);
}

static void abandon_all(ust_device *device, struct list *jobs, const struct failure *failure) {
    for (struct job *job; (job = job_of(list_shift(jobs)));)
        job_abandon(device, job, failure);
}

void device_fail_waiting(ust_device *device) {
    struct failure failure;
    device_refusal(device, &failure);
    abandon_all(device, &device->suspects, &failure);
    for (size_t i = 0; i < LANES; i++)
        abandon_all(device, &device->lanes[i].queue, &failure);
    for (uint32_t i = 1; i <= device->resources.count; i++) {
        struct resource *resource = device->resources.slots[i].resource;
        if (resource && resource->pool)
            buffer_pool_end_waits(resource, failure.status);
        /* Nobody waits for a stream, and a revived device needs them. */
        if (resource && resource->state == RESOURCE_REQUESTED &&
            (resource->kind != RESOURCE_STREAM || device->phase != DEVICE_FAILED))
            resource_settle(device, resource, &failure, NULL);
    }
}

static ust_status read_options(ust_device_options *options, const ust_device_options *given) {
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
    if (device->phase != DEVICE_CLOSED) { /* its actor never ran */
        device->phase = DEVICE_CLOSED;
        device_fail_waiting(device);
    }
    resources_destroy(device);
    health_forget_subscribers(device);
    heap_free(&device->system->heap, device->overlap.timeline);
    processes_close(&device->processes);
    heap_free(&device->system->heap, device);
}

static bool nudge_is_over(ust_system *system, const struct nudge *nudge) {
    return actor_is_gone(system, nudge->actor) &&
           (!nudge->queued || envelope_is_discarded(&nudge->envelope));
}

/* A nudge may lie in its actor's mailbox for a while after that has died. A restore hook that has
 * run may have kept the pointer. */
static bool is_unused(struct attachment *attachment) {
    ust_device *device = OWNER(attachment, ust_device, attachment);
    ust_system *system = device->system;
    device_lock(device);
    bool unused = !(device->options.restore && device->info.generation > 1) &&
                  actor_is_gone(system, device->supervisor.id) &&
                  nudge_is_over(system, &device->device_nudge) &&
                  nudge_is_over(system, &device->context_nudge);
    for (size_t i = 0; unused && i < LANES; i++)
        unused = nudge_is_over(system, &device->lanes[i].nudge);
    device_unlock(device);
    return unused;
}

/* The caller holds the system's walk_lock from the count to the last device. */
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

static ust_device *create(ust_system *system, const ust_device_options *options) {
    ust_device *device = heap_zalloc(&system->heap, sizeof *device);
    if (!device)
        return NULL;
    device->attachment.destroy = destroy;
    device->attachment.is_unused = is_unused;
    device->system = system;
    device->id = random_identity(device) >> 1 | 1; /* never UST_SCRATCH_ID */
    device->options = *options;
    device->crowded = machine_is_crowded();
    device->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    device->opened = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    device->info = (ust_device_info)UST_INIT(ust_device_info, .health = UST_HEALTH_RECOVERING);
    device->alarm_at = device->alarm_wanted = UST_FOREVER;
    return device;
}

static ust_status await_first_context(ust_device *device, char *why, size_t why_size) {
    ust_status status = UST_OK;
    device_lock(device);
    if (!(status = context_tree_spawn(device)))
        while (!device->info.ready_at && device->phase == DEVICE_OPEN)
            pthread_cond_wait(&device->opened, &device->lock);
    if (!status && !device->info.ready_at) {
        status = device->phase == DEVICE_FAILED ? device->failure.status : UST_E_SHUTDOWN;
        if (status == UST_E_WORKER_LOST) {
            status = program_does_not_start(&device->processes.spawner.program,
                                            device->failure.cause, why);
        } else if (status != UST_E_SHUTDOWN) {
            snprintf(why, why_size, "%s", device->failure.cause);
        }
    }
    if (status) {
        device_begin_closing(device);
        while (device->phase != DEVICE_CLOSED)
            pthread_cond_wait(&device->opened, &device->lock);
    }
    device_unlock(device);
    if (status) /* so that its name is free again */
        (void)ust_join(device->system, device->actor, UST_SECONDS(1), NULL);
    return status;
}

static ust_status open_device(ust_system *system, const ust_device_options *given,
                              ust_device **opened, char *why, size_t why_size) {
    ust_device_options options;
    ust_status status =
        opened ? check_blocking(system, 0) : refuse(UST_E_INVALID, "the result is NULL");
    if (status || (status = read_options(&options, given)))
        return status;
    ust_device *device = create(system, &options);
    if (!device)
        return UST_E_NO_MEMORY;
    status = processes_open(&device->processes, &system->heap, &options, why);
    if (!status)
        status = lane_open(device, SERVICE_LANE);
    if (!status)
        status = device_actor_spawn(device);
    if (status) {
        destroy(&device->attachment);
        return status;
    }
    system_attach(system, &device->attachment);
    if ((status = await_first_context(device, why, why_size)))
        system_abandon(system, &device->attachment);
    else
        *opened = device;
    return status;
}

ust_status ust_device_open(ust_system *system, const ust_device_options *options,
                           ust_device **device, char *why, size_t why_size) {
    char line[2 * CAUSE_SIZE] = "";
    ust_status status = open_device(system, options, device, line, sizeof line);
    if (why && why_size)
        snprintf(why, why_size, "%s", !status || line[0] ? line : ust_explain(status));
    return status;
}

ust_actor ust_device_actor(const ust_device *device) {
    return device ? device->actor : (ust_actor){0};
}
