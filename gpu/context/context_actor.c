/* It polls by sending to itself, so other actors get their turns in between. */
#include "gpu/context/context_actor.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>

#include "actor/api/spawn.h"
#include "gpu/context/turns.h"
#include "gpu/core/trace.h"
#include "gpu/stream/kernel_actor.h"
#include "supervision/supervisor.h"

#define FIRST_BACKOFF UST_MS(20)
#define LONGEST_BACKOFF UST_SECONDS(1)

/* ---- A generation ---- */

/* Only requests cannot wait for the look that it planned with its offer. A wake would hold up the
 * first answers. */
static void tell_device_actor(struct streams *streams) {
    if (core_alarm_by(streams->core, clock_deadline(FIRST_LOOK)) || streams->resources->requested)
        core_wake(streams->core);
}

static void begin_generation(struct context *context) {
    struct streams *streams = context->streams;
    struct core *core = streams->core;
    health_lock(streams->health);
    bool begins = core->context == CONTEXT_STARTING && context->offered;
    if (begins) {
        streams->active = context->polled = context->offered;
        context->offered = NULL;
        context->saw_trouble = false;
        streams->alone = 0;
        streams->has_turn = NULL;
        core->alert_until = clock_deadline(ALERT_TIME);
        core->generation++;
        core->context = CONTEXT_RESTORING;
    }
    health_unlock(streams->health);
    if (begins && core->generation > 1 && core->options.restore) {
        core->restorer = this_thread;
        core->options.restore(core->options.context, core->device);
        core->restorer = NULL;
    }
    if (begins)
        tell_device_actor(streams);
}

static void begin_serving(struct streams *streams) {
    struct core *core = streams->core;
    ust_device_info *info = &streams->health->info;
    ust_duration now = clock_now();
    health_lock(streams->health);
    bool serves = core->context == CONTEXT_RESTORING;
    if (serves) {
        core->context = CONTEXT_SERVING;
        info->ready_at = core->phase == DEVICE_OPEN ? now : info->ready_at;
    }
    if (serves && info->faults && system_traces(core->system)) {
        char text[48];
        snprintf(text, sizeof text, "to generation %" PRIu64, core->generation);
        trace_fault(core, TRACK_CONTEXT, info->lost_at, now, "failover", text);
    }
    health_unlock(streams->health);
    streams_wake(streams);
    tell_device_actor(streams);
}

/* What the hook has queued is dropped, since the hook runs again. Returns why the context ended. */
static ust_status end_generation(struct context *context) {
    struct streams *streams = context->streams;
    struct stream *internal = streams_internal(streams);
    health_lock(streams->health);
    struct failure failure = streams->health->failure;
    streams->core->context = CONTEXT_ABSENT;
    health_unlock(streams->health);
    stream_lock(internal);
    stream_gather(internal);
    LIST_EACH (job, &internal->queue, struct job, node) {
        job_unlist(job);
        job_abandon(job, &failure);
    }
    stream_unlock(internal);
    context->polled = NULL;
    return failure.status;
}

/* ---- Polling ---- */

/* Returns whether it has woken any. */
static bool wake_streams(struct streams *streams, const struct lanes *lanes) {
    struct core *core = streams->core;
    uint64_t busy = lanes ? lanes->busy : 0;
    bool woke = false;
    EACH_STREAM (stream, streams) {
        bool stirred = stream->stirred && atomic_exchange(&stream->stirred, false);
        if (!stirred && !(busy >> stream->lane & 1 && lane_has_news(core, lanes, stream->lane)))
            continue;
        woke = true;
        wakeup_send(core->system, &stream->actor);
    }
    return woke;
}

/* With no job in flight it goes on for a while too, so that the next submit makes no system call.
 */
static bool should_spin(const struct core *core, const struct lanes *lanes) {
    ust_duration now = clock_now();
    if (lanes->busy && (now < core->alert_until || now < core->poll_until))
        return true;
    return now - core->moved_at < core->options.spin && (lanes->busy || !core->crowded);
}

/* After trouble it polls on, so that its thread is awake when the loss is declared. */
static void poll_worker(struct context *context, const struct lanes *lanes) {
    struct streams *streams = context->streams;
    struct core *core = streams->core;
    if (!context->saw_trouble && lanes->busy && lanes_show_trouble(lanes)) {
        context->saw_trouble = true;
        core_poll_until(core, clock_deadline(FIRST_LOOK));
        core_wake(core);
    }
    if (!core->polling)
        core->polling = true;
    bool woke = wake_streams(streams, lanes);
    if (!woke && !should_spin(core, lanes)) {
        /* From here the worker sends a packet when a counter moves: see its follow_counters. */
        core->polling = false;
        if (lanes->busy)
            lanes->channel->parent_asleep = 1;
        woke = wake_streams(streams, lanes);
        if (lanes->busy && core_alarm_by(core, clock_now() + FIRST_LOOK))
            core_wake(core);
        if (!woke)
            return;
    }
    wakeup_send(core->system, &streams_internal(streams)->actor);
    if (!woke && core->crowded)
        sched_yield();
}

/* ---- The actor ---- */

static ust_status step(struct context *context) {
    struct streams *streams = context->streams;
    struct core *core = streams->core;
    struct stream *internal = streams_internal(streams);
    if (core->context == CONTEXT_STARTING)
        begin_generation(context);
    if (core->context == CONTEXT_RESTORING) {
        stream_advance(internal, CONTEXT_RESTORING);
        if (!streams->restore_jobs)
            begin_serving(streams);
    }
    const struct lanes *lanes = context->polled;
    if (core->context == CONTEXT_SERVING) {
        if (lanes->busy & 1 << INTERNAL_LANE && lane_has_news(core, lanes, INTERNAL_LANE))
            stream_advance(internal, CONTEXT_SERVING);
        turns_advance(streams, lanes);
    }
    if (core->context == CONTEXT_LOST) {
        core->polling = false;
        ust_status status = end_generation(context);
        if (core->phase < DEVICE_CLOSING)
            return status;
        core_wake(core);
    } else if (lanes) {
        poll_worker(context, lanes);
    }
    return UST_OK;
}

/* After a kill or a stop of this actor, the context and its generation go on. */
static ust_status start(ust_system *system, void *state) {
    (void)system;
    struct context *context = state;
    struct streams *streams = context->streams;
    struct core *core = streams->core;
    streams_internal(streams)->actor.actor = this_thread->self;
    if (core->context == CONTEXT_LOST)
        end_generation(context);
    health_lock(streams->health);
    if (core->context == CONTEXT_ABSENT)
        core->context = CONTEXT_STARTING;
    else if (context_exists(core->context))
        context->polled = streams->active;
    bool needs_worker = core->context == CONTEXT_STARTING && !context->offered;
    health_unlock(streams->health);
    if (needs_worker)
        core_wake(core);
    return step(context);
}

static ust_status receive(ust_system *system, void *state, const ust_message *message) {
    (void)system;
    struct context *context = state;
    wakeup_receive(&streams_internal(context->streams)->actor, message);
    return step(context);
}

/* The KernelActors have stopped before it, and look at their streams when they start. */
static void stop(ust_system *system, void *state, ust_status reason) {
    (void)system, (void)reason;
    struct context *context = state;
    struct core *core = context->streams->core;
    core->polling = false;
    context->polled = NULL;
    if (core->phase != DEVICE_OPEN)
        core_wake(core);
}

static ust_verdict decide(void *state, ust_actor child, ust_status reason) {
    (void)child;
    struct health *health = ((struct context *)state)->streams->health;
    const struct core *core = health->core;
    if (core->context != CONTEXT_ABSENT) /* it was killed: the device had nothing to do with it */
        return UST_VERDICT_FORGIVE;
    health_lock(health);
    /* A first context that was refused, rather than killed, will be refused again. */
    bool hopeless =
        core->options.in_process ||
        (!core->generation && (reason != UST_E_WORKER_LOST ||
                               health->info.workers_started >= core->options.max_attempts));
    bool forgiven = health->forgiven;
    health_unlock(health);
    if (hopeless)
        return UST_VERDICT_ESCALATE;
    return forgiven ? UST_VERDICT_FORGIVE : UST_VERDICT_RESTART;
}

ust_status context_actor_spawn(struct context *context) {
    struct core *core = context->streams->core;
    ust_actor actor = {0};
    ust_status status = supervisor_spawn(
        core->system,
        UST_SUPERVISOR(.strategy = UST_REST_FOR_ONE, .max_restarts = core->options.max_restarts,
                       .period = core->options.period, .backoff = FIRST_BACKOFF,
                       .max_backoff = LONGEST_BACKOFF, .decide = decide, .context = context,
                       .supervisor = core->actor),
        true, &core->supervisor);
    if (!status)
        status = actor_spawn(core->system,
                             UST_ACTOR(.receive = receive, .start = start, .stop = stop,
                                       .state = context, .supervisor = core->supervisor,
                                       .shutdown_timeout = UST_FOREVER),
                             0, &actor);
    streams_internal(context->streams)->actor.actor = actor.id;
    return status;
}
