/* Loading a module in the forms that it is to have, and finding its kernels. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/fd.h"
#include "gpu/backend/variables.h"
#include "gpu/worker/bundle.h"
#include "gpu/worker/server.h"

static int load_plain(struct server *server, int fd, struct object *object,
                      struct response *response) {
    response->variables = variables_of(fd, object->size);
    if (native_is_module(fd, object->size))
        return native_load(server, fd, object, response);
    return server->ops->module_load(server->backend, fd, object->size, &object->handle,
                                    response->detail);
}

static int load_form(struct server *server, int fd, const struct bundle *bundle, enum form form,
                     struct object *object, struct response *response) {
    int copy = bundle_open(fd, bundle, form);
    int raw = 0;
    object->size = bundle->sizes[form];
    if (copy < 0) {
        raw = exhausted(response);
    } else if (form == FORM_PLAIN) {
        raw = load_plain(server, copy, object, response);
    } else if (!(raw = guard_open_lanes(server, response))) {
        response->variables = variables_of(copy, object->size);
        raw = server->ops->guards->load(server->backend, copy, object->size, &object->guarded,
                                        response->detail);
    }
    fd_close(&copy);
    return raw;
}

static int refuse_unguarded(struct response *response, const char *why) {
    snprintf(response->detail, sizeof response->detail, "%s", why);
    return refuse_with(response, UST_E_UNGUARDABLE);
}

static int load_bundle(struct server *server, const struct request *request, int fd,
                       struct object *object, struct response *response) {
    struct bundle bundle;
    if (pread(fd, &bundle, sizeof bundle, 0) != sizeof bundle)
        return exhausted(response);
    int raw = bundle.sizes[FORM_GUARDED]
                  ? load_form(server, fd, &bundle, FORM_GUARDED, object, response)
                  : 0;
    if (raw) { /* a fatbin's machine code may suit a driver that refuses its PTX */
        if (raw == DESCRIBED || !bundle.sizes[FORM_PLAIN] ||
            server->ops->explain(server->backend, raw).status != UST_E_BAD_MODULE)
            return raw;
        snprintf(bundle.why, sizeof bundle.why, "its guarded form does not load: %.*s",
                 (int)MIN(strcspn(response->detail, "\n"), 160), response->detail);
        object->guarded = NULL;
        *response->detail = '\0';
    }
    if (object->guarded && request->guard == UST_GUARD_ALWAYS) {
        object->handle = object->guarded;
        object->guarded = NULL;
        return 0;
    }
    if (!object->guarded && request->guard_required)
        return refuse_unguarded(response, bundle.why);
    if (!object->guarded && !(object->name = strdup(bundle.why)))
        return exhausted(response);
    if ((raw = load_form(server, fd, &bundle, FORM_PLAIN, object, response))) {
        free(object->name);
        if (object->guarded)
            server->ops->module_unload(server->backend, object->guarded);
    }
    return raw;
}

int module_create(struct server *server, const struct request *request, int fd,
                  struct object *object, struct response *response) {
    deferred_release(server); /* the streams stall here in any case */
    object->guard_required = request->guard_required;
    return request->guard == UST_GUARD_OFF ? load_plain(server, fd, object, response)
                                           : load_bundle(server, request, fd, object, response);
}

static int find_forms(struct server *server, const struct object *module, struct object *kernel,
                      struct response *response) {
    if (module->native)
        return native_find(module, kernel->name, kernel->handle)
                   ? 0
                   : refuse_with(response, UST_E_NOT_FOUND);
    const struct backend_ops *ops = server->ops;
    int raw = ops->kernel_find(server->backend, module->handle, kernel->name, kernel->handle);
    const char *why = ((const struct backend_kernel *)kernel->handle)->refusal;
    if (raw && why)
        snprintf(response->detail, sizeof response->detail, "%s", why);
    return raw || !module->guarded
               ? raw
               : ops->kernel_find(server->backend, module->guarded, kernel->name, kernel->guarded);
}

int kernel_create(struct server *server, const struct request *request, struct object *object,
                  struct response *response) {
    const struct object *module = &server->objects[request->where];
    struct backend_kernel *forms = object->handle = calloc(module->guarded ? 2 : 1, sizeof *forms);
    object->name = strdup(request->name);
    object->guarded = forms && module->guarded ? forms + 1 : NULL;
    response->native = module->native != NULL;
    int raw =
        forms && object->name ? find_forms(server, module, object, response) : exhausted(response);
    if (!raw) {
        const struct backend_kernel *last = object->guarded ? forms + 1 : forms;
        const char *why = module->name ? module->name : last->refusal;
        response->guardable = last->guard != NULL;
        if (why && module->guard_required)
            raw = refuse_unguarded(response, why);
        else if (why)
            snprintf(response->detail, sizeof response->detail, "%s", why);
    }
    if (raw) {
        free(forms);
        free(object->name);
    }
    return raw;
}
