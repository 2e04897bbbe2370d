/* Queueing copies and zeroes. */
#include "gpu/worker/server.h"

static enum resource_kind kind_of(const struct server *server, const struct wire_arg *arg) {
    return arg->slot == SLOT_SCRATCH ? RESOURCE_DEVICE : server->objects[arg->slot].kind;
}

int transfer_allocate(struct server *server, struct backend_stream *stream, size_t size,
                      uint64_t *address) {
    int raw = server->ops->alloc(server->backend, stream, size, address);
    return raw && deferred_release(server)
               ? server->ops->alloc(server->backend, stream, size, address)
               : raw;
}

/* The driver would make a copy between host buffers on this thread, after waiting for the stream.
 */
static int copy_by_way_of_card(struct server *server, struct backend_stream *stream, uint64_t to,
                               uint64_t from, size_t size) {
    const struct backend_ops *ops = server->ops;
    uint64_t staging = 0;
    int raw = transfer_allocate(server, stream, size, &staging);
    if (raw)
        return raw;
    if (!(raw = ops->copy(server->backend, stream, staging, from, size)))
        raw = ops->copy(server->backend, stream, to, staging, size);
    (void)ops->free(server->backend, stream, staging);
    return raw;
}

static int transfer(struct server *server, const struct execution *run,
                    const struct wire_step *step) {
    struct backend_stream *stream = stream_of(server, run);
    const struct wire_arg *to = wire_first_arg(step);
    uint64_t target = address_of(server, to, run->scratch);
    if (step->kind == UST_STEP_ZERO)
        return server->ops->zero(server->backend, stream, target, step->size);
    const struct wire_arg *from = wire_next_arg(to);
    uint64_t source = address_of(server, from, run->scratch);
    if (kind_of(server, from) == RESOURCE_VARIABLE)
        source = from->offset +
                 variable_address(server->objects[from->slot].handle, step->in_guarded_form);
    if (kind_of(server, to) == RESOURCE_HOST && kind_of(server, from) == RESOURCE_HOST)
        return copy_by_way_of_card(server, stream, target, source, step->size);
    return server->ops->copy(server->backend, stream, target, source, step->size);
}

/* A slab that cannot be sealed again must not meet another kernel, so that ends the context. */
static int fill_sealed(struct server *server, const struct execution *run,
                       const struct wire_step *step, const struct object *slab) {
    uint64_t offset = wire_first_arg(step)->offset;
    uint64_t start = offset / SLAB_GRAIN * SLAB_GRAIN;
    struct span whole = {slab->address, slab->size};
    struct span part = {slab->address + start, round_up(offset + step->size, SLAB_GRAIN) - start};
    int raw = server->ops->slab_protect(server->backend, whole, part, true);
    if (!raw)
        raw = transfer(server, run, step);
    int fatal = server->ops->synchronize(server->backend, stream_of(server, run));
    if (fatal || (fatal = server->ops->slab_protect(server->backend, whole, part, false)))
        server_report_fault(server, fatal);
    return fatal ? fatal : raw;
}

int transfer_step(struct server *server, const struct execution *run,
                  const struct wire_step *step) {
    const struct wire_arg *to = wire_first_arg(step);
    if (!step->size)
        return 0;
    if (to->slot == SLOT_SCRATCH)
        return transfer(server, run, step);
    const struct object *target = &server->objects[to->slot];
    if (target->sealed)
        return fill_sealed(server, run, step, target);
    int raw = transfer(server, run, step);
    if (raw || target->kind != RESOURCE_VARIABLE)
        return raw;
    return variable_spread(server, stream_of(server, run), target->handle, to->offset, step->size);
}
