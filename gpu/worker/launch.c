#include "gpu/worker/launch.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Field by field, since the copy of a struct that has just been written stalls. A guarded kernel
 * begins by asking whether the one before it has offended, and so must wait for that. */
HOT_INLINE void set_shape(struct backend_launch *launch, const struct server *server,
                          const struct wire_step *step) {
    launch->kernel = kernel_of(server, step);
    launch->grid = step->grid;
    launch->block = step->block;
    launch->shared_bytes = step->shared_bytes;
    launch->args = NULL;
    launch->guard = NULL;
    launch->cluster.x = step->cluster[0];
    launch->cluster.y = step->cluster[1];
    launch->cluster.z = step->cluster[2];
    launch->cooperative = step->cooperative;
    launch->programmatic = step->programmatic && !launch->kernel->guard;
}

/* ---- Checking ---- */

static bool PRINTF(2, 3) object(char *reason, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, REASON_SIZE, format, arguments);
    va_end(arguments);
    return false;
}

static bool within(ust_dim3 size, ust_dim3 limit) {
    return size.x <= limit.x && size.y <= limit.y && size.z <= limit.z;
}

static bool divides(ust_dim3 part, ust_dim3 whole) {
    return !(whole.x % MAX(part.x, 1) || whole.y % MAX(part.y, 1) || whole.z % MAX(part.z, 1));
}

static uint64_t volume(ust_dim3 size) {
    return (uint64_t)size.x * size.y * size.z;
}

static uint32_t parameter_size(const struct wire_arg *arg) {
    return !arg->access ? arg->size : arg->has_map ? TENSOR_MAP_SIZE : sizeof(uint64_t);
}

static bool args_fit(const struct server *server, const struct wire_step *step, char *reason) {
    const struct backend_kernel *kernel = kernel_of(server, step);
    uint32_t count = (uint32_t)(step->arg_count - step->further_count);
    if (count != kernel->param_count)
        return object(reason, "it has %u parameters and got %u", kernel->param_count, count);
    const struct wire_arg *arg = wire_first_arg(step);
    for (uint32_t i = 0; i < step->arg_count; i++, arg = wire_next_arg(arg)) {
        if (arg->has_map && !server->facts.has_tensor_maps)
            return object(reason, "tensor maps need a card of compute capability 9.0 or later");
        if (i < count && parameter_size(arg) != kernel->param_sizes[i])
            return object(reason, "parameter %u has %u bytes and got %u", i + 1,
                          kernel->param_sizes[i], parameter_size(arg));
    }
    return true;
}

static bool shape_fits(const struct backend_facts *facts, const struct backend_launch *launch,
                       char *reason) {
    const struct kernel_facts *kernel = &launch->kernel->facts;
    if (!within(launch->grid, facts->max_grid))
        return object(reason, "the largest grid is %ux%ux%u", facts->max_grid.x, facts->max_grid.y,
                      facts->max_grid.z);
    if (!within(launch->block, facts->max_block) || volume(launch->block) > kernel->max_threads)
        return object(reason, "a block has at most %u threads, within %ux%ux%u",
                      kernel->max_threads, facts->max_block.x, facts->max_block.y,
                      facts->max_block.z);
    if (launch->shared_bytes > kernel->max_shared)
        return object(reason, "a block has at most %u bytes of dynamic shared memory",
                      kernel->max_shared);
    return true;
}

/* If the driver cannot count, the launch itself will say what is wrong. */
static bool blocks_fit(const struct server *server, const struct backend_launch *launch,
                       char *reason) {
    ust_dim3 own = launch->kernel->cluster;
    ust_dim3 cluster = launch->cluster.x ? launch->cluster : own;
    uint64_t resident = 0;
    if (launch->cluster.x && !server->facts.has_clusters)
        return object(reason, "clusters need a card of compute capability 9.0 or later");
    if (launch->kernel->needs_cluster && !cluster.x)
        return object(reason, "the kernel needs a cluster, and the launch gives none");
    if (own.x && !(within(own, cluster) && within(cluster, own)))
        return object(reason, "the kernel was compiled for clusters of %ux%ux%u blocks", own.x,
                      own.y, own.z);
    if (!divides(cluster, launch->grid))
        return object(reason, "the grid must be whole clusters of %ux%ux%u blocks", cluster.x,
                      cluster.y, cluster.z);
    if ((!launch->cooperative && volume(cluster) <= PORTABLE_CLUSTER) ||
        server->ops->count_resident(server->backend, launch, &resident))
        return true;
    if (!resident && cluster.x)
        return object(reason, "the card has no room for a cluster of %" PRIu64 " such blocks",
                      volume(cluster));
    if (launch->cooperative && volume(launch->grid) > resident)
        return object(reason, "a cooperative grid has at most %" PRIu64 " such blocks", resident);
    return true;
}

ust_status launch_check(const struct server *server, const struct wire_step *step, char *reason) {
    if (!args_fit(server, step, reason))
        return UST_E_BAD_ARGUMENTS;
    struct backend_launch launch;
    set_shape(&launch, server, step);
    if (launch.kernel->native)
        return UST_OK;
    bool is_plain = !launch.cluster.x && !launch.cooperative && !launch.kernel->has_clusters;
    return shape_fits(&server->facts, &launch, reason) &&
                   (is_plain || blocks_fit(server, &launch, reason))
               ? UST_OK
               : UST_E_BAD_SHAPE;
}

/* ---- Filling ---- */

static int write_buffer(const struct server *server, const struct wire_arg *arg, uint64_t scratch,
                        void *into) {
    uint64_t address = address_of(server, arg, scratch);
    if (!arg->has_map)
        memcpy(into, &address, sizeof address);
    else if (!address)
        memset(into, 0, TENSOR_MAP_SIZE);
    else
        return server->ops->encode_map(server->backend, wire_arg_map(arg), address, into);
    return 0;
}

/* A type's alignment divides its size. */
static int copy_args(const struct server *server, const struct wire_step *step, uint64_t scratch,
                     struct filled_launch *into) {
    const struct wire_arg *arg = wire_first_arg(step);
    size_t at = 0;
    int raw = 0;
    for (uint32_t i = 0; i < step->arg_count && !raw; i++, arg = wire_next_arg(arg)) {
        if (arg->has_field) {
            const struct wire_field *field = wire_arg_field(arg);
            raw =
                write_buffer(server, arg, scratch, (char *)into->args[field->arg] + field->offset);
        } else if (i < into->launch.kernel->param_count) {
            size_t size = parameter_size(arg);
            at = round_up(at, MIN(size & -size, TENSOR_MAP_SIZE));
            into->args[i] = into->values + at;
            at += size;
            if (arg->access)
                raw = write_buffer(server, arg, scratch, into->args[i]);
            else
                memcpy(into->args[i], arg + 1, size);
        }
    }
    return raw;
}

int launch_fill(struct server *server, const struct execution *run, const struct wire_step *step,
                struct filled_launch *into) {
    set_shape(&into->launch, server, step);
    into->launch.args = into->args;
    const struct backend_kernel *kernel = into->launch.kernel;
    if (kernel->guard) {
        guard_prepare(server, run->job, run->scratch, step, &into->guard, into->buffers);
        into->guard.step = run->index;
        into->guard.args = into->args;
        into->launch.guard = &into->guard;
    }
    if (step->has_fills || kernel->native)
        return copy_args(server, step, run->scratch, into);
    const struct wire_arg *arg = wire_first_arg(step);
    for (uint32_t i = 0; i < kernel->param_count; i++, arg = wire_next_arg(arg)) {
        if (arg->access)
            into->addresses[i] = address_of(server, arg, run->scratch);
        into->args[i] = arg->access ? &into->addresses[i] : (void *)(arg + 1);
    }
    return 0;
}

/* ---- Queueing ---- */

int launch_step(struct server *server, const struct execution *run, const struct wire_step *step) {
    struct filled_launch filled;
    int raw = launch_fill(server, run, step, &filled);
    if (raw)
        return raw;
    if (filled.launch.kernel->native)
        return native_call(server, run, &filled.launch);
    return server->ops->launch(server->backend, stream_of(server, run), &filled.launch);
}

bool launch_as_graph(struct server *server, struct server_lane *lane,
                     const struct wire_job *const *jobs, uint32_t count) {
    const struct graph_ops *ops = server->ops->graphs;
    struct backend_graph **graph = &lane->graphs[__builtin_ctz(count / SHORTEST_GRAPH)];
    struct filled_launch filled;
    for (uint32_t i = 0; i < count; i++) {
        const struct wire_step *step = wire_first_step(jobs[i]);
        char reason[REASON_SIZE];
        if (launch_check(server, step, reason) || kernel_of(server, step)->has_clusters ||
            launch_fill(server, &(struct execution){.job = jobs[i]}, step, &filled) ||
            (!*graph && ops->create(server->backend, &filled.launch, count, graph)) ||
            ops->set(server->backend, *graph, i, &filled.launch))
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
