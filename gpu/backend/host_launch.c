/* The `host` backend's launches, alone and in graphs. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"
#include "gpu/backend/host_context.h"
#include "gpu/backend/host_guard.h"

enum { ARG_ALIGNMENT = 16 };
enum { SHARED_MARGIN = 128 }; /* so that a small overrun lands in nothing that the guards allow */

struct launch_task {
    struct host_task task;
    const struct backend_kernel *source; /* may be gone by the time that it runs */
    const ust_host_kernel *kernel;
    const struct host_module *guarded; /* or NULL, and then there is no request */
    struct ptx_request request;
    ust_host_launch launch;
    /* Pointers, values, the request's buffers, then the shared memory. */
    _Alignas(ARG_ALIGNMENT) unsigned char rest[];
};

struct backend_graph {
    uint32_t length;
    struct host_task **copies; /* if its launches stay: room for what is queued in their place */
    struct host_task *tasks[]; /* as they were last set */
};

static void run_launch(struct host_task *task) {
    struct launch_task *own = OWNER(task, struct launch_task, task);
    uintptr_t given = (uintptr_t)&own->launch;
    if (own->guarded)
        host_guard_run(own->guarded, own->kernel, &own->launch,
                       (struct span){given, (uintptr_t)own->request.buffers - given},
                       &own->request);
    else
        own->kernel->run(&own->launch);
}

static struct host_task *task_of(const struct backend_launch *given) {
    const struct backend_kernel *kernel = given->kernel;
    size_t pointers = round_up(kernel->param_count * sizeof(void *), ARG_ALIGNMENT);
    size_t buffers = given->guard ? given->guard->buffer_count * sizeof(struct ptx_buffer) : 0;
    size_t gap = given->guard ? round_up(buffers, ARG_ALIGNMENT) + SHARED_MARGIN : 0;
    size_t size = pointers + gap + given->shared_bytes;
    for (uint32_t i = 0; i < kernel->param_count; i++)
        size += round_up(kernel->param_sizes[i], ARG_ALIGNMENT);
    struct launch_task *task = malloc(sizeof *task + size + (given->guard ? SHARED_MARGIN : 0));
    if (!task)
        return NULL;
    void **args = (void **)task->rest;
    unsigned char *cursor = task->rest + pointers;
    for (uint32_t i = 0; i < kernel->param_count; i++) {
        args[i] = memcpy(cursor, given->args[i], kernel->param_sizes[i]);
        cursor += round_up(kernel->param_sizes[i], ARG_ALIGNMENT);
    }
    task->task.run = run_launch;
    task->source = kernel;
    task->kernel = kernel->function;
    task->guarded = kernel->guard;
    if (given->guard) {
        task->request = *given->guard;
        task->request.buffers = memcpy(cursor, given->guard->buffers, buffers);
    }
    task->launch = (ust_host_launch)UST_INIT(ust_host_launch, .grid = given->grid,
                                             .block = given->block, .shared = cursor + gap,
                                             .shared_bytes = given->shared_bytes, .args = args);
    return &task->task;
}

int host_launch(struct backend *backend, struct backend_stream *stream,
                const struct backend_launch *given) {
    struct host_task *task = task_of(given);
    if (!task)
        return ENOMEM;
    host_stream_push(stream, task);
    return atomic_load(&backend->fault);
}

static int create(struct backend *backend, const struct backend_launch *model, uint32_t length,
                  struct backend_graph **graph) {
    (void)backend;
    (void)model;
    if (!(*graph = calloc(1, sizeof **graph + length * sizeof(struct host_task *))))
        return ENOMEM;
    (*graph)->length = length;
    return 0;
}

static int begin(struct backend *backend, uint32_t length, struct backend_graph **graph) {
    int error = create(backend, NULL, 2 * length, graph);
    if (!error) {
        (*graph)->length = length;
        (*graph)->copies = (*graph)->tasks + length;
    }
    return error;
}

static int end(struct backend *backend, struct backend_stream *stream,
               struct backend_graph *graph) {
    (void)stream;
    (void)graph;
    return atomic_load(&backend->fault);
}

static void destroy(struct backend *backend, struct backend_graph *graph) {
    (void)backend;
    for (uint32_t i = 0; i < graph->length; i++)
        free(graph->tasks[i]);
    free(graph);
}

static int set(struct backend *backend, struct backend_graph *graph, uint32_t index,
               const struct backend_launch *given) {
    (void)backend;
    free(graph->tasks[index]);
    return (graph->tasks[index] = task_of(given)) ? 0 : ENOMEM;
}

static struct host_task *copy_of(const struct host_task *task) {
    const struct launch_task *own = OWNER(task, struct launch_task, task);
    return task_of(&(struct backend_launch){.kernel = own->source,
                                            .grid = own->launch.grid,
                                            .block = own->launch.block,
                                            .shared_bytes = (uint32_t)own->launch.shared_bytes,
                                            .args = (void **)own->launch.args,
                                            .guard = own->guarded ? &own->request : NULL});
}

static int launch(struct backend *backend, struct backend_stream *stream,
                  struct backend_graph *graph) {
    struct host_task **tasks = graph->copies ? graph->copies : graph->tasks;
    for (uint32_t i = 0; graph->copies && i < graph->length; i++) {
        if ((tasks[i] = copy_of(graph->tasks[i])))
            continue;
        while (i--)
            free(tasks[i]);
        return ENOMEM;
    }
    host_stream_push_all(stream, tasks, graph->length);
    memset(tasks, 0, graph->length * sizeof(struct host_task *));
    return atomic_load(&backend->fault);
}

const struct graph_ops host_graphs = {.create = create,
                                      .destroy = destroy,
                                      .set = set,
                                      .launch = launch,
                                      .begin = begin,
                                      .add = set,
                                      .end = end};
