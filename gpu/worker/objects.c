/* Making and dropping what the parent asks for over the socket. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/descriptor.h"
#include "base/fd.h"
#include "gpu/backend/crash.h"
#include "gpu/worker/launch.h"
#include "gpu/worker/plan.h"

enum { WARM_BYTES = 256 };

static bool make_room(struct server *server, uint32_t slot) {
    if (slot < server->object_count)
        return true;
    size_t count = 2 * ((size_t)slot + 1);
    struct object *objects = realloc(server->objects, count * sizeof *objects);
    if (!objects)
        return false;
    memset(objects + server->object_count, 0, (count - server->object_count) * sizeof *objects);
    server->objects = objects;
    server->object_count = count;
    return true;
}

/* The first use of each driver path is slow, and a standby must have that behind it. */
static int prime_lane(struct server *server, size_t index, bool warms) {
    const struct backend_ops *ops = server->ops;
    struct backend *backend = server->backend;
    struct server_lane *lane = &server->lanes[index];
    uint64_t scratch = 0;
    uint64_t pinned = server->counters + PAGE - WARM_BYTES;
    _Static_assert(sizeof server->channel->counters <= PAGE - WARM_BYTES, "those bytes are spare");
    int raw = ops->alloc(backend, lane->stream, WARM_BYTES, &scratch);
    if (raw || (raw = ops->copy(backend, lane->stream, scratch, pinned, WARM_BYTES)) ||
        (raw = ops->zero(backend, lane->stream, scratch, WARM_BYTES)) ||
        (raw = ops->copy(backend, lane->stream, pinned, scratch, WARM_BYTES)) ||
        (raw = ops->free(backend, lane->stream, scratch)) ||
        (raw = ops->write_counter(backend, lane->stream, server->counters + index * CACHE_LINE,
                                  lane->issued)))
        return raw;
    if (warms)
        native_warm_up_all(server, lane->stream);
    return ops->synchronize(backend, lane->stream);
}

/* A worker that cannot do this is slow at first, and no worse, unless its context is lost. */
static int prime(struct server *server, bool warms) {
    int raw = 0;
    for (size_t i = 0; i < LANES && !raw; i++)
        raw = server->lanes[i].stream ? prime_lane(server, i, warms) : 0;
    return raw ? server->ops->query(server->backend, server->allocations) : 0;
}

/* A lane keeps its stream for its next owner, unless that wants another priority. */
static bool replaces_stream(const struct server *server, const struct request *request) {
    const struct server_lane *lane = &server->lanes[request->where];
    return lane->stream && lane->priority != request->priority;
}

static int create_stream(struct server *server, const struct request *request,
                         struct response *response) {
    struct server_lane *lane = &server->lanes[request->where];
    if (!lane->stream || replaces_stream(server, request)) {
        struct backend_stream *made = NULL;
        int raw = server->ops->stream_create(server->backend, request->priority, &made);
        if (raw)
            return raw;
        if (lane->stream)
            server->ops->stream_destroy(server->backend, lane->stream);
        lane->stream = made;
        lane->priority = request->priority;
        server->open_lanes |= (uint64_t)1 << request->where;
    }
    return server->has_guards ? guard_open_lanes(server, response) : 0;
}

static void describe_kernel(const struct object *kernel, struct response *response) {
    const struct backend_kernel *plain = kernel->handle, *guarded = kernel->guarded;
    response->kernel[0] = plain->facts;
    response->kernel[1] = guarded ? guarded->facts : plain->facts;
}

static int create_host(struct server *server, int fd, struct object *object,
                       struct response *response) {
    if (!(object->handle = memfd_map(fd, object->size)))
        return exhausted(response);
    int raw = server->ops->pin(server->backend, object->handle, object->size, &object->address);
    if (raw)
        munmap(object->handle, object->size);
    return raw;
}

static int create_device(struct server *server, struct object *object) {
    int raw =
        server->ops->alloc(server->backend, server->allocations, object->size, &object->address);
    return raw ? raw : server->ops->synchronize(server->backend, server->allocations);
}

/* With no `fd` the slab is new, and `*made` becomes its descriptor. */
static int create_slab(struct server *server, int fd, int *made, struct object *object) {
    const struct backend_ops *ops = server->ops;
    int raw = fd < 0 ? ops->slab_create(server->backend, object->size, made) : 0;
    if (raw ||
        (raw = ops->slab_map(server->backend, fd < 0 ? *made : fd, object->address, object->size)))
        return raw;
    struct span slab = {object->address, object->size};
    raw = ops->slab_protect(server->backend, slab, slab, !object->sealed);
    if (raw)
        ops->slab_unmap(server->backend, object->address, object->size);
    return raw;
}

static int create(struct server *server, const struct request *request, int fd, int *made,
                  struct response *response) {
    if (!make_room(server, request->slot) || (request->has_descriptor && fd < 0))
        return exhausted(response);
    struct object object = {.kind = request->kind,
                            .size = request->size,
                            .sealed = request->sealed,
                            .in_guarded_form = request->in_guarded_form};
    int raw = 0;
    switch (request->kind) {
    case RESOURCE_STREAM:
        raw = request->primes ? prime(server, request->warms)
                              : create_stream(server, request, response);
        break;
    case RESOURCE_MODULE:
        server_mark_hook(server, true);
        crash_label_threads((uint32_t)request->where);
        raw = module_create(server, request, fd, &object, response);
        crash_label_threads(0);
        server_mark_hook(server, false);
        break;
    case RESOURCE_KERNEL:
        if (!(raw = kernel_create(server, request, &object, response)))
            describe_kernel(&object, response);
        break;
    case RESOURCE_VARIABLE:
        raw = variable_create(server, request, fd, &object, response);
        break;
    case RESOURCE_PREPARED:
        raw = plan_create(server, fd, &object, response);
        break;
    case RESOURCE_HOST:
        raw = create_host(server, fd, &object, response);
        break;
    case RESOURCE_DEVICE:
        raw = create_device(server, &object);
        break;
    default:
        object.address = server->arena + request->where;
        raw = create_slab(server, fd, made, &object);
    }
    if (!raw)
        server->objects[request->slot] = object;
    return raw;
}

static void drop(struct server *server, struct object *object) {
    const struct backend_ops *ops = server->ops;
    struct backend *backend = server->backend;
    switch (object->kind) {
    case RESOURCE_MODULE:
        server_mark_hook(server, true);
        if (object->native)
            native_unload(server, object->native);
        else
            deferred_add(server, object);
        server_mark_hook(server, false);
        break;
    case RESOURCE_KERNEL:
        free(object->handle); /* with its guarded form */
        break;
    case RESOURCE_VARIABLE:
        variable_drop(server, object->handle);
        break;
    case RESOURCE_PREPARED:
        plan_destroy(server, object->handle);
        break;
    case RESOURCE_HOST:
        deferred_add(server, object);
        break;
    case RESOURCE_DEVICE:
        ops->free(backend, server->allocations, object->address);
        ops->synchronize(backend, server->allocations);
        break;
    case RESOURCE_SLAB:
        ops->slab_unmap(backend, object->address, object->size);
        break;
    default: /* a lane keeps its stream */
        break;
    }
    free(object->name);
    *object = (struct object){0};
}

void objects_receive_request(struct server *server) {
    struct open_request *asked = &server->asked;
    asked->exists = packet_receive(server->socket, &asked->request, sizeof asked->request,
                                   &asked->fd, MSG_DONTWAIT) == sizeof asked->request;
    if (asked->exists)
        horizon_set(server, &asked->running);
    else
        server_report_corruption(server);
}

static void answer(struct server *server, const struct request *request, int fd) {
    struct response response = {.version = PROTOCOL_VERSION};
    int made = -1;
    int raw = 0;
    if (request->kind == RESOURCE_NONE) {
        if (request->slot < server->object_count) /* it may never have had a withdrawn one */
            drop(server, &server->objects[request->slot]);
    } else if ((raw = create(server, request, fd, &made, &response)) &&
               request->kind != RESOURCE_KERNEL && deferred_release(server)) {
        fd_close(&made);
        response = (struct response){.version = PROTOCOL_VERSION};
        raw = create(server, request, fd, &made, &response);
    }
    server_describe(server, raw, &response.error);
    if (request->kind == RESOURCE_KERNEL && response.error.status == UST_E_NOT_FOUND &&
        !*response.detail)
        snprintf(response.detail, sizeof response.detail, "%s",
                 response.native ? "the module has no operation of this name"
                                 : "the module has no kernel of this name; is it declared with "
                                   "UST_HOST_KERNEL?");
    /* The error may be another stream's fault, and then the request is not to blame. */
    int sticky = raw ? server->ops->query(server->backend, server->allocations) : 0;
    if (sticky || response.error.status == UST_E_FAULT)
        server_report_fault(server, sticky ? sticky : raw);
    else if (packet_send(server->socket, &response, sizeof response, raw ? -1 : made, 0) < 0)
        server->lost = true;
    fd_close(&made);
}

/* The driver would make a load wait for the running jobs, and every later job with it. Waiting
 * here lets those pass. A stream is replaced once it is idle, and gets no job meanwhile. */
static bool must_wait(const struct server *server, const struct open_request *asked) {
    const struct request *request = &asked->request;
    if (request->kind == RESOURCE_MODULE)
        return server->ops->stalls && !horizon_is_passed(server, &asked->running);
    return request->kind == RESOURCE_STREAM && replaces_stream(server, request) &&
           server->busy_lanes >> request->where & 1;
}

bool objects_serve_request(struct server *server) {
    struct open_request *asked = &server->asked;
    if (!asked->exists || must_wait(server, asked))
        return false;
    asked->exists = false;
    answer(server, &asked->request, asked->fd);
    fd_close(&asked->fd);
    return true;
}

/* Graphs go before the modules whose kernels they name. */
void objects_drop_all(struct server *server) {
    for (size_t i = 0; i < server->object_count; i++)
        if (server->objects[i].kind == RESOURCE_PREPARED)
            drop(server, &server->objects[i]);
    for (size_t i = 0; i < server->object_count; i++)
        drop(server, &server->objects[i]);
    deferred_release(server);
    launch_forget_graphs(server);
    if (server->asked.exists)
        fd_close(&server->asked.fd);
    free(server->objects);
    server->objects = NULL;
    server->object_count = 0;
}
