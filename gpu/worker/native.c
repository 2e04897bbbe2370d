/* Modules of native operations: the user's host code. While it runs on the worker's thread, the
 * channel says for whom, so that the parent knows whom to blame if it never comes back. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <understudy/native.h>

#include "gpu/backend/image.h"
#include "gpu/backend/library.h"
#include "gpu/worker/server.h"

#define ENTRY "ust_native_module_entry"
#define OPERATION "ust_native_operation_"

struct native_module {
    struct library *library;
    ust_native_hooks hooks;
    void *state;
};

/* Where a failure is told. */
struct account {
    struct wire_error *error;
    char *why;
    size_t why_size;
};

/* By its bytes, since loading a shared object already runs some of it. One that has only operations
 * counts, so that it is told what it lacks. */
bool native_is_module(int fd, size_t size) {
    void *image = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    if (image == MAP_FAILED)
        return false;
    bool is = image_is_elf(image, size) && (memmem(image, size, ENTRY, sizeof ENTRY) ||
                                            memmem(image, size, "\0" OPERATION, sizeof OPERATION));
    munmap(image, size);
    return is;
}

static int describe(struct wire_error *error, ust_status status, int code) {
    *error = (struct wire_error){.status = status, .raw = code};
    if (code)
        snprintf(error->name, sizeof error->name, "code %d", code);
    return DESCRIBED;
}

static int enter(const struct server *server, ust_native_fn function, ust_native_call *call,
                 struct account account) {
    call->struct_size = sizeof *call;
    call->backend = server->ops->kind;
    call->why = account.why;
    call->why_size = account.why_size;
    int code = function(call);
    return code ? describe(account.error, UST_E_OPERATION, code) : 0;
}

/* A blocking one waits until its job is the first of its lane, so the parent knows that it runs. */
int native_call(const struct server *server, const struct execution *run,
                const struct backend_launch *launch) {
    const struct backend_kernel *kernel = launch->kernel;
    const ust_native_operation *operation = kernel->function;
    struct cell *cell = run->cell;
    struct channel_lane *lane = &server->channel->lanes[run->job->lane];
    _Atomic uint64_t *calling = kernel->blocks ? &lane->blocking : &lane->calling;
    ust_native_call call = {.state = kernel->native->state, .args = launch->args};
    int raw = server->ops->lend(server->backend, stream_of(server, run), &call.stream);
    if (raw || (kernel->blocks &&
                (raw = server->ops->synchronize(server->backend, stream_of(server, run)))))
        return raw;
    if (kernel->blocks && run->job->guarded &&
        channel_has_verdict(server->channel, run->job->lane, run->job->number))
        return 0;
    atomic_store(calling, run->job->number);
    raw = enter(server, operation->run, &call,
                (struct account){&cell->error, cell->reason, sizeof cell->reason});
    atomic_store(calling, 0);
    if (!raw)
        cell->reason[0] = '\0';
    return raw;
}

/* The stream is idle before and after. */
static int run_hook(const struct server *server, struct native_module *module, ust_native_fn hook,
                    struct backend_stream *stream, struct response *response) {
    ust_native_call call = {.state = module->state};
    int raw = hook ? server->ops->lend(server->backend, stream, &call.stream) : 0;
    if (!hook || raw)
        return raw;
    raw = enter(server, hook, &call,
                (struct account){&response->error, response->detail, sizeof response->detail});
    module->state = call.state;
    int waited = server->ops->synchronize(server->backend, stream);
    return raw ? raw : waited;
}

static int open_module(struct native_module *module, int fd, size_t size,
                       struct response *response) {
    int error = library_open(fd, size, &module->library, response->detail);
    if (error)
        return describe(&response->error, error == ENOEXEC ? UST_E_BAD_MODULE : UST_E_NO_MEMORY, 0);
    const ust_native_hooks *hooks = library_find(module->library, ENTRY, "");
    if (!hooks) {
        snprintf(response->detail, sizeof response->detail,
                 "it has no UST_NATIVE_MODULE, which exports " ENTRY);
        return describe(&response->error, UST_E_BAD_MODULE, 0);
    }
    memcpy(&module->hooks, hooks, MIN(hooks->struct_size, sizeof *hooks));
    return 0;
}

int native_load(struct server *server, int fd, struct object *object, struct response *response) {
    struct native_module *module = calloc(1, sizeof *module);
    if (!module)
        return describe(&response->error, UST_E_NO_MEMORY, 0);
    int raw = open_module(module, fd, object->size, response);
    if (!raw &&
        (raw = run_hook(server, module, module->hooks.set_up, server->allocations, response)))
        module->hooks.tear_down = NULL;
    if (!raw)
        raw = run_hook(server, module, module->hooks.warm_up, server->allocations, response);
    if (raw)
        native_unload(server, module);
    else
        object->native = module;
    return raw;
}

bool native_find(const struct object *module, const char *name, struct backend_kernel *kernel) {
    ust_native_operation *found = library_find(module->native->library, OPERATION, name);
    *kernel = (struct backend_kernel){.function = found, .native = module->native};
    if (!found)
        return false;
    kernel_set_sizes(kernel, found->sizes);
    kernel->blocks = found->struct_size > offsetof(ust_native_operation, blocks) && found->blocks;
    return true;
}

/* One that fails leaves its operations slow at first, and no worse. */
void native_warm_up_all(struct server *server, struct backend_stream *stream) {
    struct response ignored;
    server_mark_hook(server, true);
    for (size_t i = 0; i < server->object_count; i++) {
        struct native_module *module = server->objects[i].native;
        if (module)
            (void)run_hook(server, module, module->hooks.warm_up, stream, &ignored);
    }
    server_mark_hook(server, false);
}

void native_unload(struct server *server, struct native_module *module) {
    struct response ignored;
    (void)run_hook(server, module, module->hooks.tear_down, server->allocations, &ignored);
    if (module->library)
        library_close(module->library);
    free(module);
}
