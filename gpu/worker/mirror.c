/* Module variables that jobs can name. What a job sets goes on to the variable's mirror, which
 * every worker has mapped, and then the stream gives the mirror a new version. Before a batch, a
 * worker that may have missed something looks for versions that are another's. The parent keeps a
 * module's other jobs away while one sets a variable, so none of them can be running then. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/descriptor.h"
#include "gpu/worker/server.h"

struct variable {
    struct mirror *mirror;
    uint64_t size;
    uint64_t pinned; /* the mirror's address on the card */
    uint64_t
        forms[2]; /* its own: in the plain form, and in the guarded one, which may be the same */
    uint64_t version; /* the latest of another worker's that it has been given */
};

static int find_forms(struct server *server, const struct request *request,
                      struct variable *variable, struct response *response) {
    const struct object *module = &server->objects[request->where];
    void *forms[] = {module->handle, module->guarded ? module->guarded : module->handle};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        struct span found = {0};
        int raw = module->native ? refuse_with(response, UST_E_NOT_FOUND)
                                 : server->ops->variable_find(server->backend, forms[i],
                                                              request->name, &found);
        if (raw) {
            snprintf(response->detail, sizeof response->detail, "%s",
                     module->native ? "a native module's variables are for its operations"
                                    : "the module has no variable of this name that can be set");
            return raw;
        }
        if (found.size != variable->size) {
            snprintf(response->detail, sizeof response->detail,
                     "it has %" PRIu64 " bytes, and not %" PRIu64, found.size, variable->size);
            return refuse_with(response, UST_E_OUT_OF_RANGE);
        }
        variable->forms[i] = found.address;
    }
    for (size_t i = 0; i < server->variable_count; i++) {
        if (server->variables[i]->forms[0] == variable->forms[0]) {
            snprintf(response->detail, sizeof response->detail,
                     "it has a handle under another name");
            return refuse_with(response, UST_E_NAME_TAKEN);
        }
    }
    return 0;
}

/* The first worker fills the mirror, for the gaps between what jobs set. */
static int open_mirror(struct server *server, int fd, struct variable *variable,
                       struct response *response) {
    const struct backend_ops *ops = server->ops;
    size_t size = sizeof(struct mirror) + variable->size;
    struct mirror *mirror = variable->mirror = memfd_map(fd, size);
    if (!mirror)
        return exhausted(response);
    int raw = ops->pin(server->backend, mirror, size, &variable->pinned);
    if (!raw && !mirror->is_filled) {
        mirror->from = variable->size;
        if ((raw =
                 ops->copy(server->backend, server->allocations, variable->pinned + sizeof *mirror,
                           variable->forms[0], variable->size)) ||
            (raw = ops->synchronize(server->backend, server->allocations)))
            ops->unpin(server->backend, mirror);
        mirror->is_filled = !raw;
    }
    if (raw)
        munmap(mirror, size);
    return raw;
}

int variable_create(struct server *server, const struct request *request, int fd,
                    struct object *object, struct response *response) {
    if (server->variable_count == MOST_VARIABLES) {
        snprintf(response->detail, sizeof response->detail, "a device has handles for at most %d",
                 MOST_VARIABLES);
        return refuse_with(response, UST_E_LIMIT);
    }
    struct variable *variable = calloc(1, sizeof *variable);
    if (!variable)
        return exhausted(response);
    variable->size = request->size;
    int raw = find_forms(server, request, variable, response);
    if (raw || (raw = open_mirror(server, fd, variable, response))) {
        free(variable);
        return raw;
    }
    server->variables_are_fresh = false;
    object->address = variable->forms[0];
    object->handle = server->variables[server->variable_count++] = variable;
    return 0;
}

void variable_drop(struct server *server, struct variable *variable) {
    size_t place = 0;
    while (server->variables[place] != variable)
        place++;
    server->variables[place] = server->variables[--server->variable_count];
    deferred_add(server, &(struct object){.kind = RESOURCE_HOST,
                                          .handle = variable->mirror,
                                          .size = sizeof(struct mirror) + variable->size});
    free(variable);
}

uint64_t variable_address(const struct variable *variable, bool in_guarded_form) {
    return variable->forms[in_guarded_form];
}

static int copy_to_guarded_form(const struct server *server, struct backend_stream *stream,
                                const struct variable *variable, uint64_t offset, size_t size) {
    if (variable->forms[1] == variable->forms[0])
        return 0;
    return server->ops->copy(server->backend, stream, variable->forms[1] + offset,
                             variable->forms[0] + offset, size);
}

/* A worker's versions run on from its origin, which is random. */
int variable_spread(struct server *server, struct backend_stream *stream, struct variable *variable,
                    uint64_t offset, size_t size) {
    struct mirror *mirror = variable->mirror;
    uint64_t from = mirror->from, to = mirror->to;
    mirror->from = MIN(from, offset);
    mirror->to = MAX(to, offset + size);
    int raw = copy_to_guarded_form(server, stream, variable, offset, size);
    if (raw || (raw = server->ops->copy(server->backend, stream,
                                        variable->pinned + sizeof *mirror + offset,
                                        variable->forms[0] + offset, size)))
        return raw;
    return server->ops->write_counter(server->backend, stream,
                                      variable->pinned + offsetof(struct mirror, version),
                                      server->greeting.origin + server->variables_set++);
}

/* A standby runs only the internal lane, and is not told of other workers' jobs. */
int variables_refresh(struct server *server, size_t lane) {
    uint32_t left_others = server->channel->left_others;
    if (server->variables_are_fresh && left_others == server->left_others)
        return 0;
    server->variables_are_fresh = lane != INTERNAL_LANE;
    server->left_others = left_others;
    bool any = false;
    for (size_t i = 0; i < server->variable_count; i++) {
        struct variable *variable = server->variables[i];
        uint64_t version = variable->mirror->version;
        if (version == variable->version ||
            version - server->greeting.origin < server->variables_set)
            continue;
        variable->version = version;
        uint64_t from = variable->mirror->from, to = variable->mirror->to;
        if (from >= to || to > variable->size) /* a stray write has been there */
            from = 0, to = variable->size;
        int raw = server->ops->copy(server->backend, server->allocations, variable->forms[0] + from,
                                    variable->pinned + sizeof(struct mirror) + from, to - from);
        if (raw ||
            (raw = copy_to_guarded_form(server, server->allocations, variable, from, to - from)))
            return raw;
        any = true;
    }
    return any ? server->ops->synchronize(server->backend, server->allocations) : 0;
}
