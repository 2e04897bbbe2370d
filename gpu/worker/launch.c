/* Checking launches against their kernels, and queueing them: alone, or as a cached graph. */
#include <stdio.h>

#include "gpu/worker/server.h"

/* A launch, with what its `args` point to. */
struct prepared {
    struct backend_launch launch;
    uint64_t addresses[UST_MAX_ARGS];
    void *args[UST_MAX_ARGS + 1];
    struct ptx_request guard;
    struct ptx_buffer buffers[UST_MAX_ARGS + UST_MAX_FURTHER];
};

static bool within(ust_dim3 size, ust_dim3 limit) {
    return size.x <= limit.x && size.y <= limit.y && size.z <= limit.z;
}

static bool divides(ust_dim3 part, ust_dim3 whole) {
    return !(whole.x % MAX(part.x, 1) || whole.y % MAX(part.y, 1) || whole.z % MAX(part.z, 1));
}

ust_status launch_check(const struct server *server, const struct wire_step *step, char *reason) {
    const struct backend_kernel *kernel = kernel_of(server, step);
    const struct backend_facts *facts = &server->facts;
    uint32_t count = step->arg_count - step->further_count;
    if (count != kernel->param_count) {
        snprintf(reason, REASON_SIZE, "it has %u parameters and got %u", kernel->param_count,
                 count);
        return UST_E_BAD_ARGUMENTS;
    }
    const struct wire_arg *arg = wire_first_arg(step);
    for (uint32_t i = 0; i < count; i++, arg = wire_next_arg(arg)) {
        if (arg->size != kernel->param_sizes[i]) {
            snprintf(reason, REASON_SIZE, "parameter %u has %u bytes and got %u", i + 1,
                     kernel->param_sizes[i], arg->size);
            return UST_E_BAD_ARGUMENTS;
        }
    }
    if (kernel->native)
        return UST_OK;
    if (!within(step->grid, facts->max_grid))
        snprintf(reason, REASON_SIZE, "the largest grid is %ux%ux%u", facts->max_grid.x,
                 facts->max_grid.y, facts->max_grid.z);
    else if (!within(step->block, facts->max_block) ||
             step->block.x * step->block.y * step->block.z > kernel->max_threads)
        snprintf(reason, REASON_SIZE, "a block has at most %u threads, within %ux%ux%u",
                 kernel->max_threads, facts->max_block.x, facts->max_block.y, facts->max_block.z);
    else if (kernel->has_clusters && !divides(kernel->cluster, step->grid))
        snprintf(reason, REASON_SIZE, "the grid must be whole clusters of %ux%ux%u blocks",
                 kernel->cluster.x, kernel->cluster.y, kernel->cluster.z);
    else if (step->shared_bytes > kernel->max_shared)
        snprintf(reason, REASON_SIZE, "a block has at most %u bytes of dynamic shared memory",
                 kernel->max_shared);
    else
        return UST_OK;
    return UST_E_BAD_SHAPE;
}

static const struct backend_launch *prepare(struct server *server, const struct wire_job *job,
                                            const struct wire_step *step, uint32_t index,
                                            uint64_t scratch, struct prepared *into) {
    const struct backend_kernel *kernel = kernel_of(server, step);
    const struct wire_arg *arg = wire_first_arg(step);
    for (uint32_t i = 0; i < kernel->param_count; i++, arg = wire_next_arg(arg)) {
        if (arg->slot != SLOT_VALUE)
            into->addresses[i] = address_of(server, arg, scratch);
        into->args[i] = arg->slot == SLOT_VALUE ? (void *)(arg + 1) : &into->addresses[i];
    }
    into->launch = (struct backend_launch){kernel,     step->grid, step->block, step->shared_bytes,
                                           into->args, NULL};
    if (kernel->guard) {
        guard_prepare(server, job, scratch, step, &into->guard, into->buffers);
        into->guard.step = (uint8_t)index;
        into->guard.args = into->args;
        into->launch.guard = &into->guard;
    }
    return &into->launch;
}

int launch_step(struct server *server, const struct wire_job *job, const struct wire_step *step,
                uint32_t index, uint64_t scratch, struct cell *cell) {
    struct prepared prepared;
    const struct backend_launch *launch = prepare(server, job, step, index, scratch, &prepared);
    if (launch->kernel->native)
        return native_call(server, job, launch, cell);
    return server->ops->launch(server->backend, server->lanes[job->lane].stream, launch);
}

bool launch_as_graph(struct server *server, struct server_lane *lane,
                     const struct wire_job *const *jobs, uint32_t count) {
    const struct graph_ops *ops = server->ops->graphs;
    struct backend_graph **graph = &lane->graphs[__builtin_ctz(count / SHORTEST_GRAPH)];
    for (uint32_t i = 0; i < count; i++) {
        const struct wire_step *step = wire_first_step(jobs[i]);
        char reason[REASON_SIZE];
        struct prepared prepared;
        if (launch_check(server, step, reason))
            return false;
        const struct backend_launch *launch = prepare(server, jobs[i], step, 0, 0, &prepared);
        if (launch->kernel->has_clusters ||
            (!*graph && ops->create(server->backend, launch, count, graph)) ||
            ops->set(server->backend, *graph, i, launch))
            return false;
    }
    return !ops->launch(server->backend, lane->stream, *graph);
}

void launch_forget_graphs(struct server *server) {
    for (struct server_lane *lane = server->lanes; lane < server->lanes + LANES; lane++) {
        for (size_t i = 0; i < GRAPH_LENGTHS; i++) {
            if (lane->graphs[i])
                server->ops->graphs->destroy(server->backend, lane->graphs[i]);
            lane->graphs[i] = NULL;
        }
    }
}
