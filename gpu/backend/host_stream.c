/* The streams' threads. */
#include "gpu/backend/host_stream.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/compiler.h"
#include "base/event_count.h"
#include "base/thread.h"
#include "gpu/backend/crash.h"

#define SPIN_TIME UST_US(50)

struct backend_stream {
    _Atomic int *fault;
    pthread_t thread;
    struct event_count wakeup;
    _Atomic size_t unfinished; /* the worker adds; the stream's thread takes */

    pthread_mutex_t lock;
    struct list tasks;
    bool closing;
};

static void on_crash(void *context, int error) {
    const struct backend_stream *stream = context;
    int none = 0;
    atomic_compare_exchange_strong(stream->fault, &none, error);
}

/* NULL once the stream is closing and empty. */
static struct host_task *next_task(struct backend_stream *stream) {
    for (;;) {
        uint32_t seen = event_count_read(&stream->wakeup);
        pthread_mutex_lock(&stream->lock);
        struct host_task *task = OWNER(list_shift(&stream->tasks), struct host_task, node);
        bool closing = stream->closing;
        pthread_mutex_unlock(&stream->lock);
        if (task || closing)
            return task;
        ust_duration until = clock_deadline(SPIN_TIME);
        while (event_count_read(&stream->wakeup) == seen && clock_now() < until)
            sched_yield();
        event_count_wait(&stream->wakeup, seen, UST_FOREVER);
    }
}

static void run_tasks(void *context) {
    struct backend_stream *stream = context;
    for (struct host_task *task; (task = next_task(stream));) {
        if (!atomic_load(stream->fault))
            task->run(task);
        free(task);
        atomic_fetch_sub(&stream->unfinished, 1);
    }
}

static void *run_stream(void *stream) {
    crash_guard_run(run_tasks, on_crash, stream);
    return NULL;
}

int host_stream_create(_Atomic int *fault, struct backend_stream **stream) {
    struct backend_stream *made = malloc(sizeof *made);
    if (!made)
        return ENOMEM;
    *made = (struct backend_stream){.fault = fault, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (thread_start(&made->thread, "ust-stream", 0, run_stream, made)) {
        free(made);
        return EAGAIN;
    }
    *stream = made;
    return 0;
}

void host_stream_destroy(struct backend_stream *stream) {
    pthread_mutex_lock(&stream->lock);
    stream->closing = true;
    pthread_mutex_unlock(&stream->lock);
    event_count_signal(&stream->wakeup);
    pthread_join(stream->thread, NULL);
    free(stream);
}

void host_stream_push_all(struct backend_stream *stream, struct host_task *const *tasks,
                          size_t count) {
    atomic_fetch_add(&stream->unfinished, count);
    pthread_mutex_lock(&stream->lock);
    for (size_t i = 0; i < count; i++)
        list_append(&stream->tasks, &tasks[i]->node);
    pthread_mutex_unlock(&stream->lock);
    event_count_signal(&stream->wakeup);
}

bool host_stream_has_done_all(const struct backend_stream *stream) {
    return !atomic_load(&stream->unfinished) && !atomic_load(stream->fault);
}

int host_stream_synchronize(struct backend_stream *stream) {
    struct timespec nap = clock_timespec(UST_US(20));
    while (atomic_load(&stream->unfinished) && !atomic_load(stream->fault))
        nanosleep(&nap, NULL);
    return atomic_load(stream->fault);
}
