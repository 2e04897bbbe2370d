/* The DeviceActor. It is a system actor (actor/lifecycle/child.h): the parent of the context's
 * supervisor, and perhaps a child of the user's. It has a thread of its own, since starting a
 * process blocks, and deadlines must be kept however busy the pool is. */
#include "actor/api/spawn.h"
#include "base/fd.h"
#include "gpu/compiler.h"
#include "gpu/job.h"

#define IDLE_TICK UST_MS(250)
#define SHORTEST_TICK UST_US(500)
#define REAP_TICK UST_MS(2) /* for a thread, which may be stuck */
#define STILL_BUSY UST_SECONDS(1)

/* ---- The device's phases ---- */

static void stop_serving(ust_device *device, enum device_phase phase) {
    struct failure failure;
    device->phase = phase;
    device_refusal(device, &failure);
    EACH_WORKER (worker, device) {
        if (worker_is_live(worker))
            worker->announced = true;
        worker_lose(device, worker, LOSS_DEATH, &failure, clock_now());
    }
    device_fail_waiting(device);
    health_publish(device);
}

static void fail(ust_device *device) {
    if (device->info.ready_at)
        ust_log(device->system, UST_LOG_ERROR, "the device has failed: %s", device->failure.cause);
    device->owes_report = device->info.ready_at != 0;
    stop_serving(device, DEVICE_FAILED);
}

static void revive(ust_device *device) {
    if (device->phase == DEVICE_FAILED && device->info.ready_at) {
        device->phase = DEVICE_OPEN;
        device->owes_report = false;
        device->standby_failures = 0;
        device_nudge(device, &device->device_nudge);
    }
}

static void drain(ust_device *device) {
    if (device->phase == DEVICE_FAILED) {
        device_begin_closing(device);
    } else if (device->phase == DEVICE_OPEN) {
        device->phase = DEVICE_DRAINING;
        device->drain_until = clock_add(device_time(device), device->options.shutdown_timeout);
    }
}

void device_begin_closing(ust_device *device) {
    if (device->phase < DEVICE_CLOSING)
        stop_serving(device, DEVICE_CLOSING);
    device_nudge(device, &device->device_nudge);
}

/* Host buffers stay, since the program may still be reading results. */
static void finish_closing(ust_device *device) {
    if (device->news_watch.system)
        ust_cancel(device->system, device->news_watch);
    device_unlock(device);
    processes_close(&device->processes);
    device_lock(device);
    device->phase = DEVICE_CLOSED;
    device->owes_report = true;
    warm_ups_drop_naming(device, NULL);
    LIST_EACH (resource, &device->resources.plan, struct resource, planned) {
        fd_close(&resource->fd);
        resource->charged = 0;
    }
    device->info.memory_used = 0;
    pthread_cond_broadcast(&device->opened);
}

ust_status ust_device_revive(ust_device *device) {
    ust_status status = device_visit(device);
    if (status)
        return status;
    if (device->phase > DEVICE_FAILED)
        status = UST_E_SHUTDOWN;
    else if (device->phase == DEVICE_FAILED && device->options.in_process)
        status =
            refuse(UST_E_DEVICE_FAILED, "a device whose worker is in process cannot be revived");
    else
        revive(device);
    return device_leave(device, status);
}

/* ---- Its child and its parent ---- */

static void order_tree(ust_device *device, enum child_command order, enum tree_phase phase) {
    device->tree_phase = phase;
    device->tree_busy = true;
    child_send_command(device->system, device->tree, order);
}

static void tend_tree(ust_device *device) {
    if (!device->tree || device->tree_busy)
        return;
    if (device->phase >= DEVICE_CLOSING)
        order_tree(device, COMMAND_RETIRE, TREE_RETIRING);
    else if (device->tree_phase == TREE_DOWN && device_takes_work(device))
        order_tree(device, COMMAND_BEGIN, TREE_UP);
}

static void on_tree_done(ust_device *device) {
    device->tree_busy = false;
    if (device->tree_phase == TREE_RETIRING) {
        heap_free(&device->system->heap, device->tree);
        device->tree = NULL;
    }
}

static void on_tree_failed(ust_device *device) {
    if (device->tree_phase == TREE_UP)
        device->tree_phase = TREE_DOWN;
    /* With no loss that it could have given up for, it was killed or stopped. */
    if (device->active || (device->forgiven && !device->options.in_process))
        return;
    if (device->phase == DEVICE_OPEN)
        fail(device);
    else
        device_begin_closing(device);
}

/* A restart by its own supervisor leaves a healthy device as it is. */
static void on_order(ust_device *device, struct child_record *own) {
    device->may_report = own->command == COMMAND_BEGIN;
    if (own->command == COMMAND_RETIRE) {
        device->retiring = true;
        drain(device);
        return;
    }
    if (own->command == COMMAND_BEGIN) {
        child_end_skipping(device->system, own);
        device->owes_report |= device->phase == DEVICE_CLOSED ||
                               (device->phase == DEVICE_FAILED && device->options.in_process);
        if (!device->options.in_process)
            revive(device);
    }
    child_done(device->system, own);
}

/* Returns the status to die with, if the time has come. */
static ust_status tend_parent(ust_device *device) {
    struct child_record *own = child_own_record();
    bool closed = device->phase == DEVICE_CLOSED;
    if (closed && !device->tree && (!own || device->retiring))
        return UST_EXIT;
    if (own && device->owes_report && device->may_report &&
        (closed || device->phase == DEVICE_FAILED)) {
        device->owes_report = device->may_report = false;
        child_report(device->system, own, closed ? UST_OK : UST_E_DEVICE_FAILED, false);
    }
    return UST_OK;
}

/* ---- Its workers ---- */

/* If the successor is lost too, that may be for want of the memory that this one holds. */
static bool awaits_successor(const ust_device *device, const struct worker *spared) {
    return device_takes_work(device) && device->failure.status == UST_E_FAULT &&
           clock_now() < spared->spared_until;
}

/* Returns when to look at it again. */
static ust_duration tend_worker(ust_device *device, struct worker *worker) {
    if (worker->state == WORKER_WANTED && device->exclusive && roster_has_lost(device))
        return UST_FOREVER;
    if (worker->state == WORKER_WANTED)
        worker_start(device, worker);
    ust_duration next = UST_FOREVER;
    if (worker_check(device, worker))
        next = worker_check_time(device, worker);
    if (worker->state != WORKER_LOST)
        return next;
    if (worker->spared_until && !awaits_successor(device, worker)) {
        worker->spared_until = 0;
        worker_kill(worker);
    }
    worker_try_reap(device, worker);
    if (worker->state == WORKER_LOST && worker->spared_until)
        return worker->spared_until;
    return worker->state == WORKER_LOST && worker->thread ? clock_now() + REAP_TICK : UST_FOREVER;
}

static bool has_workers(ust_device *device) {
    EACH_WORKER (worker, device)
        if (worker->state != WORKER_UNUSED)
            return true;
    return false;
}

/* A kill or a freeze is looked for soon after work stands still, and then less and less often. */
static ust_duration tick(const ust_device *device, ust_duration now) {
    ust_duration still = now - device->moved_at;
    if (!device->info.pending && !device->resources.requested)
        return still < STILL_BUSY ? BUSY_TICK : IDLE_TICK;
    return still < device->options.spin ? BUSY_TICK : MAX(MIN(still, BUSY_TICK), SHORTEST_TICK);
}

static void set_alarm(ust_device *device, ust_duration time) {
    if (time >= device->alarm_at)
        return;
    ust_duration delay = time - clock_now();
    ust_ticket alarm = {0};
    if (ust_after(device->system, MAX(delay, 0), 0, &alarm) != UST_OK) {
        struct timespec nap = clock_timespec(SHORTEST_TICK); /* no memory: keep time the hard way */
        device_unlock(device);
        nanosleep(&nap, NULL);
        device_lock(device);
        device_nudge(device, &device->device_nudge);
        return;
    }
    if (device->alarm.system)
        ust_cancel(device->system, device->alarm);
    device->alarm = alarm;
    device->alarm_at = time;
}

static void tend(ust_device *device) {
    ust_duration next = UST_FOREVER;
    device->alarm_wanted = UST_FOREVER;
    if (flights_collect(device)) /* before any deadline is judged */
        device_nudge(device, &device->context_nudge);
    EACH_WORKER (worker, device) {
        ust_duration due = tend_worker(device, worker);
        next = MIN(next, due);
    }
    ust_duration time = device_time(device);
    ust_duration now = time + device->frozen;
    bool skips_mail = actor_word(this_thread->actor) & ACTOR_SKIPS_MAIL;
    if (device->phase == DEVICE_DRAINING) {
        const struct worker *active = device->active;
        bool flushes =
            active && worker_is_up(active) && atomic_load(&active->channel->holds_output);
        next = MIN(next,
                   flushes ? now + SHORTEST_TICK : clock_add(device->drain_until, device->frozen));
        if (skips_mail || time >= device->drain_until ||
            (!device->info.pending && !device->resources.requested && !flushes))
            device_begin_closing(device);
    }
    ust_duration compiled_by = compiler_tend(device);
    next = MIN(next, compiled_by);
    tend_tree(device);
    if (device->phase == DEVICE_CLOSING && !device->tree && !has_workers(device) &&
        list_empty(&device->sources))
        finish_closing(device);
    device_advance(device);
    ust_duration ticks_at = now + tick(device, now);
    if (device->phase != DEVICE_CLOSED)
        set_alarm(device, MIN(MIN(next, ticks_at), device->alarm_wanted));
    device->look_by = MIN(device->alarm_at, ticks_at);
}

static ust_status receive(ust_system *system, void *state, const ust_message *message) {
    ust_device *device = state;
    device_lock(device);
    switch (message->type) {
    case MSG_NUDGE:
        device->device_nudge.queued = false;
        break;
    case UST_MSG_TIMER:
        device->alarm = (ust_ticket){0};
        device->alarm_at = UST_FOREVER;
        break;
    case UST_MSG_FD:
        if (message->tag != COMPILER_TAG)
            EACH_WORKER (worker, device)
                worker_read_socket(device, worker);
        break;
    case MSG_ADOPT:
        device->tree = (struct child_record *)message->data;
        break;
    case MSG_DONE:
        on_tree_done(device);
        break;
    case MSG_REPORT:
        on_tree_failed(device);
        break;
    case MSG_COMMAND:
        on_order(device, (struct child_record *)message->data);
        break;
    case MSG_STOP:
        drain(device);
        break;
    default:
        if (message->request.system)
            ust_reply(system, message->request, UST_E_INVALID, NULL, 0);
    }
    tend(device);
    ust_status status = tend_parent(device);
    device_unlock(device);
    return status;
}

ust_status device_actor_spawn(ust_device *device) {
    device_lock(device);
    ust_status status = actor_spawn(
        device->system,
        UST_ACTOR(.receive = receive, .state = device, .pinned = true, .name = device->options.name,
                  .supervisor = device->options.supervisor, .restart_policy = UST_TRANSIENT,
                  .shutdown_timeout = UST_FOREVER),
        ACTOR_SYSTEM, &device->actor);
    device->device_nudge.actor = device->actor.id;
    device_unlock(device);
    return status;
}
