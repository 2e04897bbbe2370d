/* What the parts of the `host` backend share. */
#ifndef GPU_BACKEND_HOST_CONTEXT_H
#define GPU_BACKEND_HOST_CONTEXT_H

#include "gpu/backend/host_stream.h"

/* The limits are a current card's, so that a shape which runs here runs there. */
enum { MAX_THREADS = 1024, MAX_SHARED = 227 << 10 };

struct backend {
    _Atomic int fault;
    uint64_t memory;
};

void host_compile(const struct compilation *compilation);
void host_make_guarded(const struct compilation *compilation, char why[PTX_REASON_SIZE]);
int host_launch(struct backend *backend, struct backend_stream *stream,
                const struct backend_launch *given);

extern const struct event_ops host_events;
extern const struct graph_ops host_graphs;

#endif
