/* A `host` stream: a thread that runs queued tasks in order. As on a card, a fault stops every
 * stream of the context, and nobody is told which one caused it. */
#ifndef GPU_BACKEND_HOST_STREAM_H
#define GPU_BACKEND_HOST_STREAM_H

#include <stdatomic.h>

#include "base/list.h"
#include "gpu/backend/backend.h"

/* The first member of something from malloc, which the stream frees. */
struct host_task {
    struct node node;
    void (*run)(struct host_task *task);
};

/* `fault` is the context's: 0, or the raw error that ended it. */
int host_stream_create(_Atomic int *fault, struct backend_stream **stream);
/* Waits for the queued tasks. */
void host_stream_destroy(struct backend_stream *stream);
void host_stream_push_all(struct backend_stream *stream, struct host_task *const *tasks,
                          size_t count);
/* Every task has run, and none was skipped for a fault. For the thread that pushes. */
bool host_stream_has_done_all(const struct backend_stream *stream);
int host_stream_synchronize(struct backend_stream *stream);

static inline void host_stream_push(struct backend_stream *stream, struct host_task *task) {
    host_stream_push_all(stream, &task, 1);
}

#endif
