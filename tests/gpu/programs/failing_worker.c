/* A worker whose backend calls fail when the test says so: see rig/sabotage.h. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "gpu/ipc/orders.h"
#include "gpu/rig/sabotage.h"
#include "gpu/worker/server.h"

static struct sabotage *calls;
static const struct backend_ops *real;

static bool fails(enum call call) {
    uint32_t number = ++calls[call].made;
    while (calls[call].stalls)
        usleep(1000);
    uint32_t fails_at = calls[call].fails_at;
    bool due = number == fails_at || fails_at == EVERY_CALL;
    if (due && calls[call].kills)
        raise(SIGKILL);
    return due;
}

static int error_of(enum call call) {
    return calls[call].error ? calls[call].error : SABOTAGE_ERROR;
}

#define SPREAD(...) __VA_ARGS__
#define WRAP_AS(name, function, call, parameters, ...)                              \
    static int failing_##name(struct backend *backend, SPREAD parameters) {         \
        return fails(call) ? error_of(call) : real->function(backend, __VA_ARGS__); \
    }
#define WRAP(name, ...) WRAP_AS(name, name, __VA_ARGS__)

typedef struct backend_event *event;
typedef struct backend_graph *graph;
typedef struct backend_stream *stream;

WRAP(stream_create, CALL_STREAM_CREATE, (uint32_t priority, stream *made), priority, made)
WRAP(query, CALL_QUERY, (stream on), on)
WRAP(synchronize, CALL_SYNCHRONIZE, (stream on), on)
WRAP(launch, CALL_LAUNCH, (stream on, const struct backend_launch *launch), on, launch)
WRAP(copy, CALL_COPY, (stream on, uint64_t to, uint64_t from, size_t size), on, to, from, size)
WRAP(zero, CALL_ZERO, (stream on, uint64_t to, size_t size), on, to, size)
WRAP(write_counter, CALL_WRITE_COUNTER, (stream on, uint64_t at, uint64_t value), on, at, value)
WRAP(alloc, CALL_ALLOC, (stream on, size_t size, uint64_t *at), on, size, at)
WRAP(free, CALL_FREE, (stream on, uint64_t at), on, at)
WRAP(module_load, CALL_MODULE_LOAD, (int fd, size_t size, void **module, char *detail), fd, size,
     module, detail)
WRAP(pin, CALL_PIN, (void *memory, size_t size, uint64_t *at), memory, size, at)
WRAP(arena_reserve, CALL_ARENA_RESERVE, (size_t size, uint64_t *at), size, at)
WRAP(slab_create, CALL_SLAB_CREATE, (size_t size, int *fd), size, fd)
WRAP(slab_map, CALL_SLAB_MAP, (int fd, uint64_t at, size_t size), fd, at, size)
WRAP(slab_protect, CALL_SLAB_PROTECT, (struct span slab, struct span part, bool writable), slab,
     part, writable)

WRAP_AS(event_create, events->create, CALL_EVENT_CREATE, (enum event_kind kind, event *made), kind,
        made)
WRAP_AS(record, events->record, CALL_EVENT_RECORD, (stream on, event one), on, one)
WRAP_AS(await, events->await, CALL_EVENT_AWAIT, (event one), one)
WRAP_AS(elapsed, events->elapsed, CALL_EVENT_ELAPSED, (event from, event to, ust_duration *time),
        from, to, time)
WRAP_AS(call, events->call, CALL_HOST_FUNCTION, (stream on, void (*function)(void *), void *with),
        on, function, with)
WRAP_AS(graph_create, graphs->create, CALL_GRAPH_CREATE,
        (const struct backend_launch *model, uint32_t length, graph *made), model, length, made)
WRAP_AS(set, graphs->set, CALL_GRAPH_SET,
        (graph one, uint32_t index, const struct backend_launch *launch), one, index, launch)
WRAP_AS(graph_begin, graphs->begin, CALL_GRAPH_CREATE, (uint32_t length, graph *made), length, made)
WRAP_AS(graph_add, graphs->add, CALL_GRAPH_CREATE,
        (graph one, uint32_t index, const struct backend_launch *launch), one, index, launch)
WRAP_AS(graph_end, graphs->end, CALL_GRAPH_CREATE, (stream on, graph one), on, one)
WRAP_AS(graph_launch, graphs->launch, CALL_GRAPH_LAUNCH, (stream on, graph one), on, one)

static int failing_make_context(struct backend *backend) {
    return fails(CALL_MAKE_CONTEXT) ? SABOTAGE_ERROR : real->make_context(backend);
}

static int failing_kernel_find(struct backend *backend, void *module, const char *name,
                               struct backend_kernel *kernel) {
    int raw = fails(CALL_KERNEL_FIND) ? error_of(CALL_KERNEL_FIND)
                                      : real->kernel_find(backend, module, name, kernel);
    if (calls[CALL_KERNEL_FIND].withholds)
        kernel->guard = NULL;
    return raw;
}

static int failing_event_query(struct backend *backend, event one, bool *reached) {
    int raw = fails(CALL_EVENT_QUERY) ? error_of(CALL_EVENT_QUERY)
                                      : real->events->query(backend, one, reached);
    if (calls[CALL_EVENT_QUERY].withholds)
        *reached = false;
    return raw;
}

static void destroy_event(struct backend *backend, event one) {
    real->events->destroy(backend, one);
}

static void destroy_graph(struct backend *backend, graph one) {
    real->graphs->destroy(backend, one);
}

static const struct event_ops failing_events = {
    failing_event_create, destroy_event,   failing_record, failing_event_query,
    failing_await,        failing_elapsed, failing_call};
static const struct graph_ops failing_graphs = {
    failing_graph_create, destroy_graph,     failing_set,      failing_graph_launch,
    failing_graph_begin,  failing_graph_add, failing_graph_end};

#define WRAP_OPEN(ops)                                                                             \
    static int open_##ops(struct backend **backend, uint32_t ordinal, struct backend_facts *facts, \
                          char *detail) {                                                          \
        real = &ops;                                                                               \
        return fails(CALL_OPEN) ? SABOTAGE_ERROR : ops.open(backend, ordinal, facts, detail);      \
    }

WRAP_OPEN(cuda_backend)
WRAP_OPEN(host_backend)

static struct backend_ops failing(struct backend_ops ops) {
    ops.open = ops.kind == UST_BACKEND_CUDA ? open_cuda_backend : open_host_backend;
    ops.make_context = failing_make_context;
    ops.events = &failing_events;
    ops.graphs = &failing_graphs;
    ops.stream_create = failing_stream_create;
    ops.query = failing_query;
    ops.synchronize = failing_synchronize;
    ops.launch = failing_launch;
    ops.copy = failing_copy;
    ops.zero = failing_zero;
    ops.write_counter = failing_write_counter;
    ops.alloc = failing_alloc;
    ops.free = failing_free;
    ops.module_load = failing_module_load;
    ops.kernel_find = failing_kernel_find;
    ops.pin = failing_pin;
    ops.arena_reserve = failing_arena_reserve;
    ops.slab_create = failing_slab_create;
    ops.slab_map = failing_slab_map;
    ops.slab_protect = failing_slab_protect;
    return ops;
}

int main(int count, char **arguments) {
    (void)count;
    arguments = spawner_serve(arguments);
    if (arguments[1] && strncmp(arguments[1], WORKER_GUARD, strlen(WORKER_GUARD)) == 0)
        return execv(REAL_WORKER, arguments); /* which guards a module */
    const char *path = getenv(SABOTAGE_VARIABLE);
    int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (fd < 0)
        return 2;
    calls = mmap(NULL, CALLS * sizeof *calls, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    struct backend_ops cuda = failing(cuda_backend);
    struct backend_ops host = failing(host_backend);
    _exit(calls == MAP_FAILED ? 2 : server_run(WORKER_SOCKET, NULL, &cuda, &host));
}
