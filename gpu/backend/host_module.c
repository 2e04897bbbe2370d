/* Loading shared objects, and joining the guardable ones to the checks. */
#include "gpu/backend/host_module.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "gpu/backend/host_context.h"
#include "gpu/backend/host_guard.h"
#include "gpu/backend/library.h"

int host_module_load(struct backend *backend, int fd, size_t size, void **module, char *detail) {
    (void)backend;
    struct host_module *made = calloc(1, sizeof *made);
    int error = made ? library_open(fd, size, &made->library, detail) : ENOMEM;
    if (error)
        free(made);
    else
        *module = made;
    return error;
}

int host_module_load_guarded(struct backend *backend, int fd, size_t size, void **module,
                             char *detail) {
    struct bytes image = {mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0), size};
    if (image.data == MAP_FAILED)
        return errno;
    int error = host_module_load(backend, fd, size, module, detail);
    if (error) {
        munmap(image.data, size);
        return error;
    }
    struct host_module *made = *module;
    struct host_hooks *hooks = library_find(made->library, HOST_HOOKS, "");
    Dl_info place;
    made->image = image;
    if (hooks && dladdr(hooks, &place)) {
        hooks->checks = &host_checks;
        made->hooks = hooks;
        made->base = (uintptr_t)place.dli_fbase;
        made->lines = source_lines_read(image);
    }
    return 0;
}

void host_module_unload(struct backend *backend, void *module) {
    (void)backend;
    struct host_module *own = module;
    library_close(own->library);
    if (own->image.data)
        munmap(own->image.data, own->image.size);
    free(own->lines.lines);
    free(own);
}

/* C has no namespaces or templates, so ns::gemm<float, 128> stands for ns_gemm_float_128. */
static void spell_in_c(const char *name, char into[UST_MAX_KERNEL_NAME + 1]) {
    static const char separators[] = ":<>, ";
    char *to = into;
    while (*(name += strspn(name, separators))) {
        size_t length = strcspn(name, separators);
        if (to > into)
            *to++ = '_';
        to = mempcpy(to, name, length);
        name += length;
    }
    *to = '\0';
}

int host_kernel_find(struct backend *backend, void *module, const char *name,
                     struct backend_kernel *kernel) {
    (void)backend;
    const struct host_module *own = module;
    char symbol[UST_MAX_KERNEL_NAME + 1];
    spell_in_c(name, symbol);
    ust_host_kernel *found = library_find(own->library, "ust_host_kernel_", symbol);
    if (!found)
        return ENOENT;
    *kernel = (struct backend_kernel){.function = found,
                                      .facts = {.max_shared = MAX_SHARED,
                                                .max_threads = MAX_THREADS,
                                                .best_threads = MAX_THREADS}};
    kernel_set_sizes(kernel, found->sizes);
    if (own->hooks && library_find(own->library, "ust_host_guardable_", symbol))
        kernel->guard = own;
    else if (own->image.data)
        kernel->refusal = "its file was not built with the flags of understudy-guard";
    return 0;
}

int host_variable_find(struct backend *backend, void *module, const char *name, struct span *span) {
    (void)backend;
    char symbol[UST_MAX_KERNEL_NAME + 1];
    size_t size = 0;
    spell_in_c(name, symbol);
    void *found = library_find_data(((const struct host_module *)module)->library, symbol, &size);
    *span = (struct span){(uintptr_t)found, size};
    return found ? 0 : ENOENT;
}
