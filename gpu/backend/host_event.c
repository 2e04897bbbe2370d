/* The `host` backend's events and host functions. */
#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/event_count.h"
#include "gpu/backend/host_context.h"

#define FAULT_CHECK UST_MS(100) /* a crashed stream rings no event count */

struct backend_event {
    _Atomic ust_duration reached_at; /* the worker clears it, and the stream's thread sets it */
    struct event_count wakeup;
};

struct call_task {
    struct host_task task;
    void (*function)(void *argument);
    void *argument;
};

static void run_call(struct host_task *task) {
    const struct call_task *call = OWNER(task, struct call_task, task);
    call->function(call->argument);
}

static int call(struct backend *backend, struct backend_stream *stream,
                void (*function)(void *argument), void *argument) {
    struct call_task *task = malloc(sizeof *task);
    if (!task)
        return ENOMEM;
    *task = (struct call_task){{.run = run_call}, function, argument};
    host_stream_push(stream, &task->task);
    return atomic_load(&backend->fault);
}

static int create(struct backend *backend, enum event_kind kind, struct backend_event **event) {
    (void)backend;
    (void)kind;
    return (*event = calloc(1, sizeof **event)) ? 0 : ENOMEM;
}

static void destroy(struct backend *backend, struct backend_event *event) {
    (void)backend;
    free(event);
}

static void reach(void *argument) {
    struct backend_event *event = argument;
    atomic_store(&event->reached_at, clock_now());
    event_count_signal(&event->wakeup);
}

static int record(struct backend *backend, struct backend_stream *stream,
                  struct backend_event *event) {
    atomic_store(&event->reached_at, 0);
    return call(backend, stream, reach, event);
}

static int query(struct backend *backend, struct backend_event *event, bool *reached) {
    *reached = atomic_load(&event->reached_at);
    return atomic_load(&backend->fault);
}

static int await(struct backend *backend, struct backend_event *event) {
    for (;;) {
        uint32_t seen = event_count_read(&event->wakeup);
        bool reached = false;
        int fault = query(backend, event, &reached);
        if (fault || reached)
            return fault;
        event_count_wait(&event->wakeup, seen, clock_deadline(FAULT_CHECK));
    }
}

static int elapsed(struct backend *backend, struct backend_event *from, struct backend_event *to,
                   ust_duration *time) {
    *time = atomic_load(&to->reached_at) - atomic_load(&from->reached_at);
    return atomic_load(&backend->fault);
}

const struct event_ops host_events = {.create = create,
                                      .destroy = destroy,
                                      .record = record,
                                      .query = query,
                                      .await = await,
                                      .elapsed = elapsed,
                                      .call = call};
