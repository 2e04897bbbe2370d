/* Checking launches against their kernels, and queueing them: alone, or as a cached graph. */
#ifndef GPU_WORKER_LAUNCH_H
#define GPU_WORKER_LAUNCH_H

#include "gpu/worker/server.h"

/* A launch, with what it points to. */
struct filled_launch {
    struct backend_launch launch;
    uint64_t addresses[UST_MAX_ARGS];
    void *args[UST_MAX_ARGS + 1];
    struct ptx_request guard;
    struct ptx_buffer buffers[UST_MAX_ARGS + UST_MAX_FURTHER];
    /* Copies, where a value is changed or must be better aligned than the ring's 8 bytes. */
    _Alignas(TENSOR_MAP_SIZE) char values[UST_MAX_LAUNCH_BYTES + UST_MAX_ARGS * TENSOR_MAP_SIZE];
};

/* `reason` has REASON_SIZE bytes. */
ust_status launch_check(const struct server *server, const struct wire_step *step, char *reason);
/* For the run's step at its `index`. A tensor map of address 0 is left as zeroes. */
int launch_fill(struct server *server, const struct execution *run, const struct wire_step *step,
                struct filled_launch *into);
int launch_step(struct server *server, const struct execution *run, const struct wire_step *step);
/* If it returns false, nothing has been queued, or the context is lost. */
bool launch_as_graph(struct server *server, struct server_lane *lane,
                     const struct wire_job *const *jobs, uint32_t count);
void launch_forget_graphs(struct server *server);

#endif
