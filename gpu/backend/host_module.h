/* The `host` backend's modules, guarded or not. */
#ifndef GPU_BACKEND_HOST_MODULE_H
#define GPU_BACKEND_HOST_MODULE_H

#include "gpu/backend/backend.h"
#include "gpu/backend/host_lines.h"

/* A guarded kernel's `guard`. It does not change once it is loaded. */
struct host_module {
    struct library *library;
    /* Only if it was loaded as a guarded one. */
    struct bytes image;
    struct host_hooks *hooks; /* NULL if it has none */
    uintptr_t base;
    struct source_lines lines;
};

int host_module_load(struct backend *backend, int fd, size_t size, void **module, char *detail);
int host_module_load_guarded(struct backend *backend, int fd, size_t size, void **module,
                             char *detail);
void host_module_unload(struct backend *backend, void *module);
int host_kernel_find(struct backend *backend, void *module, const char *name,
                     struct backend_kernel *kernel);
int host_variable_find(struct backend *backend, void *module, const char *name, struct span *span);

#endif
