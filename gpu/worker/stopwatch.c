/* Timing steps with the device's events. Each lane queues an event before a job and after each of
 * its steps, and reads them once the job is known to have finished, so nothing ever waits. */
#include <stdlib.h>

#include "gpu/worker/server.h"

/* An elapsed time has few digits, so the epoch moves on with the work. */
#define EPOCH_LIFE UST_MS(100)

struct tick {
    struct backend_event *event;
    uint64_t number; /* of its batch's first job */
    bool recorded, is_lap;
    struct wire_span span; /* of the step that it ends, without the times */
};

struct stopwatch {
    uint64_t made, read;
    bool has_start;
    ust_duration latest; /* the time of the last tick that could be read */
    ust_duration began;  /* and that of its job's start, or 0 */
    struct tick ticks[LANE_STEPS];
};

static void add_tick(struct server *server, const struct wire_job *job,
                     const struct wire_step *step) {
    const struct event_ops *events = server->ops->events;
    struct server_lane *lane = &server->lanes[job->lane];
    if (!job->timed ||
        (!lane->stopwatch && !(lane->stopwatch = calloc(1, sizeof *lane->stopwatch))))
        return;
    struct stopwatch *watch = lane->stopwatch;
    if (watch->made - watch->read == LANE_STEPS)
        return;
    struct tick *tick = &watch->ticks[watch->made++ % LANE_STEPS];
    tick->number = job->number;
    tick->is_lap = step;
    tick->span = (struct wire_span){.stamp = job->timed,
                                    .kernel = step ? step->kernel : 0,
                                    .lane = (uint16_t)job->lane,
                                    .jobs = job->batch,
                                    .kind = step ? step->kind : 0};
    tick->recorded = (tick->event || !events->create(server->backend, EVENT_TIMED, &tick->event)) &&
                     !events->record(server->backend, lane->stream, tick->event);
}

void stopwatch_start(struct server *server, const struct wire_job *job) {
    add_tick(server, job, NULL);
}

void stopwatch_lap(struct server *server, const struct wire_job *job,
                   const struct wire_step *step) {
    add_tick(server, job, step);
}

/* The tick's event becomes the epoch, and the tick gets the old one to use again. */
static void move_epoch(struct server *server, struct tick *tick, ust_duration time) {
    struct backend_event *old = server->epoch;
    server->epoch = tick->event;
    server->epoch_at = time;
    tick->event = old;
}

static struct tick *finished_tick(const struct server_lane *lane, uint64_t place) {
    struct tick *tick = &lane->stopwatch->ticks[place % LANE_STEPS];
    return place != lane->stopwatch->made && tick->number <= lane->seen ? tick : NULL;
}

/* The last tick that has finished did so just now, which sets the device's clock by ours. */
static ust_duration first_epoch(struct server *server, const struct server_lane *lane,
                                const struct tick *first) {
    const struct tick *last = first;
    const struct tick *next = NULL;
    for (uint64_t place = lane->stopwatch->read; (next = finished_tick(lane, place)); place++)
        last = next->recorded ? next : last;
    ust_duration since = 0;
    (void)server->ops->events->elapsed(server->backend, first->event, last->event, &since);
    return clock_now() - since;
}

static bool read_time(struct server *server, const struct server_lane *lane, struct tick *tick,
                      ust_duration *time) {
    ust_duration since = EPOCH_LIFE;
    if (!tick->recorded ||
        (server->epoch &&
         server->ops->events->elapsed(server->backend, server->epoch, tick->event, &since)))
        return false;
    *time = server->epoch ? server->epoch_at + since : first_epoch(server, lane, tick);
    if (since >= EPOCH_LIFE)
        move_epoch(server, tick, *time);
    return true;
}

void stopwatch_read(struct server *server, size_t index) {
    const struct server_lane *lane = &server->lanes[index];
    struct stopwatch *watch = lane->stopwatch;
    for (struct tick *tick; watch && (tick = finished_tick(lane, watch->read)); watch->read++) {
        ust_duration time = 0;
        bool has_time = read_time(server, lane, tick, &time);
        tick->span.start = watch->latest;
        tick->span.end = watch->latest = MAX(time, watch->latest);
        if (!tick->is_lap)
            watch->began = has_time ? watch->latest : 0;
        else if (!finished_tick(lane, watch->read + 1) ||
                 finished_tick(lane, watch->read + 1)->number != tick->number)
            server->channel->lanes[index].cells[tick->number % LANE_DEPTH].card_time =
                has_time && watch->began ? MAX(watch->latest - watch->began, 1) : 0;
        if (has_time && watch->has_start && tick->is_lap && tick->span.stamp != STAMP_OF_JOB) {
            server->channel->spans[server->spans_written++ % SPAN_RING] = tick->span;
            /* Releases the span to the parent. */
            atomic_store_explicit(&server->channel->spans_written, server->spans_written,
                                  memory_order_release);
        }
        watch->has_start = has_time;
    }
}

void stopwatches_close(struct server *server) {
    const struct event_ops *events = server->ops->events;
    for (struct server_lane *lane = server->lanes; lane < server->lanes + LANES; lane++) {
        for (size_t i = 0; lane->stopwatch && i < LANE_STEPS; i++)
            if (lane->stopwatch->ticks[i].event)
                events->destroy(server->backend, lane->stopwatch->ticks[i].event);
        free(lane->stopwatch);
        lane->stopwatch = NULL;
    }
    if (server->epoch)
        events->destroy(server->backend, server->epoch);
    server->epoch = NULL;
}
