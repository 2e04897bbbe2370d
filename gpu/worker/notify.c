/* How the worker hears that a batch has finished: see ust_notify. Each way only moves a lane's
 * number on. None of them reports a fault, which the loop finds by querying the stream. */
#include <stdlib.h>

#include "base/event_count.h"
#include "base/thread.h"
#include "gpu/worker/server.h"

/* The point behind a batch. */
struct mark {
    struct notifier *notifier;
    struct backend_event *event;
    _Atomic uint64_t number;
};

struct notifier {
    struct server *server;
    _Atomic uint64_t heard; /* whoever learns it: the loop, the driver's thread or the waiter */
    _Atomic uint64_t armed; /* the loop counts marks */
    uint64_t passed;        /* and the loop or the waiter those reached */
    ust_duration polled_at;

    pthread_t waiter;
    struct event_count wakeup;
    _Atomic bool closing;
    struct mark marks[LANE_STEPS];
};

static struct mark *oldest_mark(struct notifier *notifier) {
    return notifier->passed == atomic_load(&notifier->armed)
               ? NULL
               : &notifier->marks[notifier->passed % LANE_STEPS];
}

static void announce(void *argument) {
    struct mark *mark = argument;
    struct channel *channel = mark->notifier->server->channel;
    atomic_store(&mark->notifier->heard, atomic_load(&mark->number));
    channel_ring(channel);
}

static void *wait_for_marks(void *argument) {
    struct notifier *notifier = argument;
    const struct server *server = notifier->server;
    for (;;) {
        uint32_t seen = event_count_read(&notifier->wakeup);
        struct mark *mark = oldest_mark(notifier);
        if (atomic_load(&notifier->closing))
            return NULL;
        if (!mark) {
            event_count_wait(&notifier->wakeup, seen, UST_FOREVER);
            continue;
        }
        (void)server->ops->events->await(server->backend, mark->event);
        notifier->passed++;
        announce(mark);
    }
}

static struct notifier *open_notifier(struct server *server, const struct server_lane *lane) {
    struct notifier *notifier = calloc(1, sizeof *notifier);
    if (!notifier)
        return NULL;
    notifier->server = server;
    notifier->heard = lane->seen;
    for (size_t i = 0; i < LANE_STEPS; i++)
        notifier->marks[i].notifier = notifier;
    if (server->greeting.notify == UST_NOTIFY_SYNCHRONIZE &&
        thread_start(&notifier->waiter, "ust-waiter", 0, wait_for_marks, notifier)) {
        free(notifier);
        return NULL;
    }
    return notifier;
}

/* A lane that cannot have a notifier makes do with its counter. */
int notify_arm(struct server *server, size_t index) {
    const struct event_ops *events = server->ops->events;
    struct server_lane *lane = &server->lanes[index];
    ust_notify notify = server->greeting.notify;
    if (notify == UST_NOTIFY_COUNTER ||
        (!lane->notifier && !(lane->notifier = open_notifier(server, lane))))
        return 0;
    struct notifier *notifier = lane->notifier;
    struct mark *mark = &notifier->marks[notifier->armed % LANE_STEPS];
    atomic_store(&mark->number, lane->issued);
    int raw = 0;
    if (notify == UST_NOTIFY_HOST_FUNCTION)
        raw = events->call(server->backend, lane->stream, announce, mark);
    else if (mark->event ||
             !(raw = events->create(server->backend,
                                    notify == UST_NOTIFY_EVENT ? EVENT_POLLED : EVENT_AWAITED,
                                    &mark->event)))
        raw = events->record(server->backend, lane->stream, mark->event);
    if (raw)
        return raw;
    if (notify == UST_NOTIFY_EVENT && !oldest_mark(notifier))
        notifier->polled_at = clock_now();
    atomic_fetch_add(&notifier->armed, 1); /* releases the mark to the waiter */
    event_count_signal(&notifier->wakeup);
    return 0;
}

static void poll_events(struct server *server, struct notifier *notifier) {
    ust_duration now = clock_now();
    if (now - notifier->polled_at < server->greeting.poll_interval)
        return;
    notifier->polled_at = now;
    for (const struct mark *mark; (mark = oldest_mark(notifier)); notifier->passed++) {
        bool reached = false;
        if (!server->ops->events->query(server->backend, mark->event, &reached) && !reached)
            return;
        atomic_store(&notifier->heard, atomic_load(&mark->number));
    }
}

/* An event that answers with an error counts as reached, so this never goes past the counter. */
uint64_t notify_poll(struct server *server, size_t index) {
    struct notifier *notifier = server->lanes[index].notifier;
    if (notifier && server->greeting.notify == UST_NOTIFY_EVENT)
        poll_events(server, notifier);
    uint64_t heard = notifier ? atomic_load(&notifier->heard) : UINT64_MAX;
    uint64_t counted = atomic_load(&server->channel->counters[index].finished);
    return MIN(heard, counted);
}

void notify_close(struct server *server, struct server_lane *lane) {
    struct notifier *notifier = lane->notifier;
    if (!notifier)
        return;
    if (server->greeting.notify == UST_NOTIFY_SYNCHRONIZE) {
        atomic_store(&notifier->closing, true);
        event_count_signal(&notifier->wakeup);
        pthread_join(notifier->waiter, NULL);
    }
    for (size_t i = 0; i < LANE_STEPS; i++)
        if (notifier->marks[i].event)
            server->ops->events->destroy(server->backend, notifier->marks[i].event);
    free(notifier);
    lane->notifier = NULL;
}
