/* Each message changes the state, and update() then works out from the state alone what can happen
 * next. */
#include "gpu/device/device_actor.h"

#include <string.h>

#include "actor/api/spawn.h"
#include "actor/lifecycle/child.h"
#include "gpu/device/compiler.h"
#include "gpu/device/deadline.h"
#include "gpu/device/pause.h"
#include "gpu/device/replication.h"
#include "gpu/device/suspects.h"
#include "gpu/device/warm_up.h"
#include "gpu/device/worker_life.h"
#include "gpu/device/workers.h"
#include "gpu/resource/lease.h"
#include "gpu/resource/outcome.h"
#include "gpu/worker/server.h"

#define IDLE_TICK UST_MS(250)
#define SHORTEST_TICK UST_US(500)
#define STILL_BUSY UST_SECONDS(1)
#define HOLDING_ONE 100 /* about the nanoseconds that it takes to reconsider one held job */

/* ---- The device's phases ---- */

static void set_phase(struct device_actor *device, enum device_phase phase) {
    health_lock(device->health);
    device->core->phase = phase;
    device->health->failing = phase == DEVICE_FAILED;
    health_unlock(device->health);
    device->again = true;
}

static void stop_serving(struct device_actor *device, enum device_phase phase) {
    set_phase(device, phase);
    EACH_WORKER (worker, device) {
        struct loss *loss = worker_condemn(device, worker, LOSS_DEATH, &device->refusal);
        if (loss)
            loss->dismissed = true;
        worker_advance(device, worker, false);
    }
    streams_stop(device->streams);
    EACH_STREAM (stream, device->streams)
        if (device->streams->stopped >> stream->lane & 1)
            stream_abandon_waiting(stream, &device->refusal);
    streams_resume(device->streams);
    replication_take(device);
    compiler_advance(device);
    replication_refuse_all(device);
    leases_end_waits(device->resources, NULL, device->refusal.status);
    room_announce(&device->core->room, device->core->system);
    health_lock(device->health);
    device->health->failing = false;
    health_unlock(device->health);
}

static void fail(struct device_actor *device) {
    struct health *health = device->health;
    health_lock(health);
    struct failure cause = health->failure;
    device->owes_report = health->info.ready_at;
    if (!device->owes_report && cause.status == UST_E_WORKER_LOST) /* for the opener */
        health->failure.status = program_does_not_start(&device->processes.spawner.program,
                                                        cause.cause, health->failure.cause);
    health_unlock(health);
    if (device->owes_report)
        system_log_later(device->core->system, UST_LOG_ERROR, "the device has failed: %s",
                         cause.cause);
    failure_say(&device->refusal, UST_E_DEVICE_FAILED, "the device has failed: %.400s",
                cause.cause);
    device->refusal.raw = cause.raw;
    memcpy(device->refusal.name, cause.name, sizeof cause.name);
    device->standby_failures = 0;
    stop_serving(device, DEVICE_FAILED);
}

static void begin_closing(struct device_actor *device) {
    if (device->core->phase >= DEVICE_CLOSING)
        return;
    failure_set(&device->refusal, UST_E_SHUTDOWN);
    stop_serving(device, DEVICE_CLOSING);
}

static void drain(struct device_actor *device) {
    if (device->core->phase == DEVICE_FAILED) {
        begin_closing(device);
    } else if (device->core->phase == DEVICE_OPEN) {
        device->drain_until =
            clock_add(device_time(device), device->core->options.shutdown_timeout);
        set_phase(device, DEVICE_DRAINING);
        room_announce(&device->core->room, device->core->system);
    }
}

/* What kernels have printed is flushed first. */
static void advance_drain(struct device_actor *device) {
    const struct worker *active = device->active;
    bool flushes = active && worker_is_up(active) && active->lanes.channel->holds_output;
    device_alarm_by(device, flushes ? clock_now() + SHORTEST_TICK
                                    : clock_add(device->drain_until, device->frozen));
    if (current_word(this_thread) & ACTOR_SKIPS_MAIL ||
        device_time(device) >= device->drain_until ||
        (!device->core->pending && !device->resources->requested && !flushes))
        begin_closing(device);
}

/* Host buffers stay mapped, since the program may still be reading results. */
static void finish_closing(struct device_actor *device) {
    EACH_WORKER (worker, device)
        if (worker->state != WORKER_UNUSED)
            return;
    if (device->news_watch.system)
        ust_cancel(device->core->system, device->news_watch);
    processes_close(&device->processes);
    warm_ups_prune(device, true);
    LIST_EACH (resource, &device->log, struct resource, replica.logged) {
        replica_move(device, resource, NULL);
        resource_close_fd(resource);
    }
    outcomes_forget(device->resources, 0);
    while (!resources_close(device->resources))
        replication_take(device);
    overlap_track(&device->streams->overlap, core_heap(device->core), false);
    device->owes_report = true;
    set_phase(device, DEVICE_CLOSED);
    /* Whoever comes later finds the phase. Otherwise they stay until the system is destroyed. */
    if (!device->core->pending && !device->resources->table.visitors)
        metrics_free(&device->streams->metrics, core_heap(device->core));
}

/* ---- Its child and its parent ---- */

static void advance_child(struct device_actor *device) {
    bool retires = device->core->phase >= DEVICE_CLOSING;
    if (!device->child || device->child_is_busy ||
        !(retires || (device->child_phase == CHILD_IS_DOWN && core_takes_work(device->core))))
        return;
    device->child_phase = retires ? CHILD_RETIRES : CHILD_IS_UP;
    device->child_is_busy = true;
    child_send_command(device->core->system, device->child,
                       retires ? COMMAND_RETIRE : COMMAND_BEGIN);
}

static void on_child_done(struct device_actor *device) {
    device->child_is_busy = false;
    if (device->child_phase == CHILD_RETIRES) {
        heap_free(core_heap(device->core), device->child);
        device->child = NULL;
    }
}

static void on_child_failed(struct device_actor *device) {
    const struct core *core = device->core;
    if (device->child_phase == CHILD_IS_UP)
        device->child_phase = CHILD_IS_DOWN;
    health_lock(device->health);
    bool forgiven = device->health->forgiven && !core->options.in_process;
    health_unlock(device->health);
    /* With no loss that it could have given up for, it was killed or stopped. */
    if (core->context != CONTEXT_ABSENT || forgiven)
        return;
    if (core->phase == DEVICE_OPEN)
        fail(device);
    else
        begin_closing(device);
}

/* A restart by its own supervisor leaves a healthy device as it is. */
static void on_command(struct device_actor *device, struct child_record *own) {
    ust_system *system = device->core->system;
    device->may_report = own->command == COMMAND_BEGIN;
    if (own->command == COMMAND_RETIRE) {
        device->retiring = true;
        drain(device);
        return;
    }
    if (own->command == COMMAND_BEGIN) {
        child_end_skipping(system, own);
        device->owes_report = health_revive(device->health) && device->core->generation;
    }
    child_done(system, own);
}

/* Returns the status to die with, if the time has come. */
static ust_status advance_parent(struct device_actor *device) {
    struct child_record *own = child_own_record();
    enum device_phase phase = device->core->phase;
    bool closed = phase == DEVICE_CLOSED;
    if (closed && !device->child && (!own || device->retiring))
        return UST_EXIT;
    if (own && device->owes_report && device->may_report && (closed || phase == DEVICE_FAILED)) {
        device->owes_report = device->may_report = false;
        child_report(device->core->system, own, closed ? UST_OK : UST_E_DEVICE_FAILED, false);
    }
    return UST_OK;
}

/* ---- The update ---- */

/* A kill or a freeze is looked for soon after work stands still, and then less and less often. */
static ust_duration tick(const struct device_actor *device, ust_duration now) {
    const struct core *core = device->core;
    ust_duration still = now - core->moved_at;
    if (!core->pending && !device->resources->requested)
        return still < STILL_BUSY ? BUSY_TICK : IDLE_TICK;
    return still < core->options.spin ? BUSY_TICK : MAX(MIN(still, BUSY_TICK), SHORTEST_TICK);
}

static void set_timer(struct device_actor *device) {
    ust_system *system = device->core->system;
    ust_duration now = device_time(device);
    now += device->frozen;
    device_alarm_by(device, now + tick(device, now));
    ust_duration time = device->look_by = device->core->alarm;
    ust_ticket timer = {0};
    if (time >= device->timer_at)
        return;
    if (ust_after(system, MAX(time - now, 0), 0, &timer) != UST_OK) {
        clock_sleep(SHORTEST_TICK); /* no memory: keep time the hard way */
        core_wake(device->core);
        return;
    }
    if (device->timer.system)
        ust_cancel(system, device->timer);
    device->timer = timer;
    device->timer_at = time;
}

static void advance_internal_stream(struct device_actor *device) {
    struct stream *internal = streams_internal(device->streams);
    const struct node *latest = device->warm_ups.last;
    stream_lock(internal);
    warm_ups_take(device);
    suspects_advance(device);
    workers_publish_gates(device);
    stream_unlock(internal);
    if (device->warm_ups.last != latest) {
        warm_ups_prune(device, false);
        device->again = true;
    }
}

/* It visits every held job, so it may take only a share of the time, however often they change. */
static void reconsider_holds(struct device_actor *device) {
    enum { SHARE = 16 };
    if (!device->streams->holds_changed)
        return;
    ust_duration began = clock_now();
    if (began < device->reconsider_at) {
        device_alarm_by(device, device->reconsider_at);
        return;
    }
    size_t held = streams_stop(device->streams);
    streams_resume(device->streams);
    device->reconsider_at = began + SHARE * (ust_duration)held * HOLDING_ONE;
}

static void advance_workers(struct device_actor *device, bool checks_time) {
    replication_take(device);
    EACH_WORKER (worker, device)
        worker_advance(device, worker, checks_time);
    workers_choose_active(device);
    compiler_advance(device);
    if (device->active) /* first, since the others follow it */
        replication_advance(device, device->active);
    EACH_WORKER (worker, device) {
        replication_advance(device, worker);
        warm_ups_advance(device, worker);
    }
    if (device->has_made)
        streams_wake(device->streams);
    device->has_made = false;
    advance_internal_stream(device);
    reconsider_holds(device);
    workers_refill(device);
    pause_advance(device);
}

static void update(struct device_actor *device) {
    struct core *core = device->core;
    bool checks_time = clock_now() >= core->alarm;
    if (checks_time) /* whoever still needs it sets it again, below */
        core->alarm = UST_FOREVER;
    do {
        device->again = false;
        advance_workers(device, checks_time);
        checks_time = false;
        if (device->health->abandoned)
            begin_closing(device);
        if (core->phase == DEVICE_DRAINING)
            advance_drain(device);
    } while (device->again);
    advance_child(device);
    health_lock(device->health);
    workers_publish_info(device);
    core->unseen -= device->seen;
    device->seen = 0;
    health_unlock(device->health);
    if (core->phase == DEVICE_CLOSING && !device->child)
        finish_closing(device);
    if (core->phase != DEVICE_CLOSED)
        set_timer(device);
}

static ust_status receive(ust_system *system, void *state, const ust_message *message) {
    struct device_actor *device = state;
    wakeup_receive(&device->core->device_actor, message);
    switch (message->type) {
    case UST_MSG_TIMER:
        device->timer = (ust_ticket){0};
        device->timer_at = UST_FOREVER;
        break;
    case UST_MSG_FD:
        EACH_WORKER (worker, device)
            if (message->tag != COMPILER_TAG)
                worker_read_socket(device, worker);
        break;
    case MSG_ADOPT:
        device->child = (struct child_record *)message->data;
        break;
    case MSG_DONE:
        on_child_done(device);
        break;
    case MSG_REPORT:
        on_child_failed(device);
        break;
    case MSG_COMMAND:
        on_command(device, (struct child_record *)message->data);
        break;
    case MSG_STOP:
        drain(device);
        break;
    default:
        if (message->request.system)
            ust_reply(system, message->request, UST_E_INVALID, NULL, 0);
    }
    if (device->core->phase != DEVICE_CLOSED)
        update(device);
    else
        advance_child(device);
    return advance_parent(device);
}

static void release(void *state) {
    struct device_actor *device = state;
    heap_free(core_heap(device->core), device);
}

ust_status device_actor_spawn(struct context *context, char *why) {
    struct streams *streams = context->streams;
    struct core *core = streams->core;
    struct resource *stream = streams_internal(streams)->resource;
    struct device_actor *device = heap_zalloc_aligned(core_heap(core), sizeof *device);
    if (!device)
        return UST_E_NO_MEMORY;
    device->core = core;
    device->health = streams->health;
    device->resources = streams->resources;
    device->streams = streams;
    device->context = context;
    device->standbys = core->options.standbys;
    device->timer_at = UST_FOREVER;
    replica_move(device, stream, &device->log); /* no worker is of use without it */
    ust_status status =
        processes_open(&device->processes, core_heap(core), &core->options, server_run_thread, why);
    if (!status)
        status = actor_spawn(
            core->system,
            UST_ACTOR(.receive = receive, .release = release, .state = device, .pinned = true,
                      .name = core->options.name, .supervisor = core->options.supervisor,
                      .restart_policy = UST_TRANSIENT, .shutdown_timeout = UST_FOREVER),
            ACTOR_SYSTEM, &core->actor);
    if (status) {
        replica_move(device, stream, NULL);
        processes_close(&device->processes);
        release(device);
        return status;
    }
    core->device_actor.actor = core->actor.id;
    return UST_OK;
}
