/* The ContextActor. An incarnation takes a worker, a standby if there is one, and fails when that
 * is lost. While work is outstanding it polls by sending to itself, so a scheduler thread reads the
 * completions, and other actors get their turns in between. */
#include <sched.h>

#include "actor/api/spawn.h"
#include "gpu/job.h"
#include "supervision/supervisor.h"

#define FIRST_BACKOFF UST_MS(20)
#define LONGEST_BACKOFF UST_SECONDS(1)
#define FIRST_LOOK UST_US(500) /* by the DeviceActor, after polling has stopped */

#define MAKE_WAY UST_US(2)      /* between polls, while another thread may be submitting */
#define FIRST_ANSWERS UST_MS(1) /* of a new context, which its predecessor's kill waits for */

static void take_worker(ust_device *device) {
    struct worker *worker = NULL;
    while ((worker = roster_best_standby(device))) {
        if (worker_is_stopped(worker))
            worker_lose_to(device, worker, "its process was stopped by a signal");
        else if (worker_check(device, worker))
            break;
    }
    device->active = worker ? worker : roster_want(device);
}

static void begin_generation(ust_device *device) {
    device->context = CONTEXT_RESTORING;
    ust_duration now = clock_now();
    device->alert_until = now + ALERT_TIME;
    EACH_WORKER (worker, device) {
        if (worker->spared_until) {
            worker->spared_until = MIN(worker->spared_until, now + FIRST_ANSWERS);
            device_alarm_by(device, worker->spared_until);
        }
    }
    if (++device->info.generation > 1 && device->options.restore) {
        device->restorer = this_thread;
        device_unlock(device);
        device->options.restore(device->options.context, device);
        device_lock(device);
        device->restorer = NULL;
    }
    device_advance(device);
}

static bool has_flights(ust_device *device) {
    EACH_WORKER (worker, device)
        if (worker_is_flying(worker))
            return true;
    return false;
}

/* From here the workers send a packet when a counter moves: see follow_counters in the worker. */
static bool fall_asleep(ust_device *device, ust_duration now) {
    EACH_WORKER (worker, device)
        if (worker_is_flying(worker))
            atomic_store(&worker->channel->parent_asleep, 1);
    device_alarm_by(device, now + FIRST_LOOK);
    return flights_collect(device);
}

/* Returns whether it is spinning in vain. */
static bool poll_workers(ust_device *device) {
    bool changed = flights_collect(device);
    bool spins = false;
    if (!changed && has_flights(device)) {
        ust_duration now = clock_now();
        spins = now - device->moved_at < device->options.spin || now < device->alert_until;
        changed = !spins && fall_asleep(device, now);
    }
    if (changed)
        device_advance(device);
    if (spins || (changed && has_flights(device)))
        device_nudge(device, &device->context_nudge);
    return spins;
}

/* A moment in which a submitter can have the lock. */
static void make_way(const ust_device *device, bool submitting) {
    ust_duration until = submitting ? clock_deadline(MAKE_WAY) : 0;
    if (device->crowded)
        sched_yield();
    for (int i = 0; i < 4 || (until && clock_now() < until); i++)
        ck_pr_stall();
}

/* Entered with the lock. */
static ust_status step(ust_device *device) {
    if (device->context == CONTEXT_STARTING && !device->active && device_takes_work(device))
        take_worker(device);
    if (device->context == CONTEXT_STARTING && device->active &&
        device->active->state == WORKER_READY)
        begin_generation(device);
    bool idles = poll_workers(device);
    ust_status status = UST_OK;
    if (device->context == CONTEXT_LOST) {
        device->context = CONTEXT_ABSENT;
        status = device->phase < DEVICE_CLOSING ? device->failure.status : UST_OK;
    }
    bool submitting = device->last_serial != device->polled_serial;
    device->polled_serial = device->last_serial;
    device_unlock(device);
    if (idles)
        make_way(device, submitting);
    return status;
}

static bool is_between_contexts(const ust_device *device) {
    return device->context == CONTEXT_ABSENT || device->context == CONTEXT_LOST;
}

static ust_status start(ust_system *system, void *state) {
    (void)system;
    ust_device *device = state;
    device_lock(device);
    if (is_between_contexts(device)) /* or the last incarnation was killed, and this one goes on */
        device->context = CONTEXT_STARTING;
    return step(device);
}

static ust_status receive(ust_system *system, void *state, const ust_message *message) {
    (void)system;
    ust_device *device = state;
    device_lock(device);
    if (message->type == MSG_NUDGE)
        device->context_nudge.queued = false;
    return step(device);
}

static ust_verdict decide(void *context, ust_actor child, ust_status reason) {
    (void)child;
    ust_device *device = context;
    device_lock(device);
    /* A first context that was refused, rather than killed, will be refused again. */
    bool hopeless = device->options.in_process ||
                    (!device->info.generation &&
                     (reason != UST_E_WORKER_LOST ||
                      device->info.workers_started >= device->options.max_attempts));
    bool forgiven = device->forgiven;
    bool was_killed = !is_between_contexts(device);
    device_unlock(device);
    if (was_killed)
        return UST_VERDICT_FORGIVE;
    if (hopeless)
        return UST_VERDICT_ESCALATE;
    return forgiven ? UST_VERDICT_FORGIVE : UST_VERDICT_RESTART;
}

ust_status context_tree_spawn(ust_device *device) {
    ust_actor actor = {0};
    ust_status status = supervisor_spawn(
        device->system,
        UST_SUPERVISOR(.strategy = UST_REST_FOR_ONE, .max_restarts = device->options.max_restarts,
                       .period = device->options.period, .backoff = FIRST_BACKOFF,
                       .max_backoff = LONGEST_BACKOFF, .decide = decide, .context = device,
                       .supervisor = device->actor),
        true, &device->supervisor);
    if (!status)
        status = actor_spawn(device->system,
                             UST_ACTOR(.receive = receive, .start = start, .state = device,
                                       .supervisor = device->supervisor,
                                       .shutdown_timeout = UST_FOREVER),
                             0, &actor);
    device->context_nudge.actor = actor.id;
    return status;
}
