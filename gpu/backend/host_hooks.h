/* What a guardable `host` module shares with the worker. The module's side is the library
 * understudy-guard, which is linked into it: host_hooks.c and host_heap.c.
 *
 * Users keep modules that they have built, so a change here needs a new HOST_HOOKS name. */
#ifndef GPU_BACKEND_HOST_HOOKS_H
#define GPU_BACKEND_HOST_HOOKS_H

#include <stdint.h>

#include "base/list.h"

#define HOST_HOOKS "ust_host_hooks_1"

/* The worker's. They do nothing on a thread that is in no guarded launch, and do not return from a
 * fault. `caller` is a return address in the module's code. */
struct host_checks {
    void (*access)(const void *address, size_t size, size_t alignment, bool write, void *caller);
    void (*poll)(void *caller);
    void (*trap)(void *caller);
    void (*assertion)(const char *text, const char *file, uint32_t line);
    void (*index)(int64_t index, const char *array, void *caller);
    /* Before a block is allocated or freed. Returns the list for the launch's blocks, or NULL. */
    struct list *(*heap_changes)(void);
};

/* Memory that the module has from malloc. */
struct host_block {
    uintptr_t base;
    size_t size;
    struct list *list; /* of the launch that made it, while that runs */
    struct node node;
};

/* The module's. */
struct host_hooks {
    const struct host_checks *checks; /* the worker sets it, once the constructors have run */
    bool (*find_block)(uintptr_t address, struct host_block *copy);
    /* Empties a launch's list. */
    void (*settle_blocks)(struct list *list, bool free_them);
};

extern __attribute__((visibility("default"))) struct host_hooks host_hooks __asm__(HOST_HOOKS);

/* For the module's side. */
#define CHECK(name, ...) (host_hooks.checks ? host_hooks.checks->name(__VA_ARGS__) : (void)0)
#define CALLER __builtin_return_address(0)
/* Begins a function that the linker knows by a name which C reserves. */
#define HOOK(prefix, name, type, ...)                    \
    type hook_##name(__VA_ARGS__) __asm__(prefix #name); \
    type hook_##name(__VA_ARGS__)
/* The linker's --wrap sends the module's calls to the hook, which may go on to real_NAME. */
#define WRAP(name, type, ...)                               \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name); \
    HOOK("__wrap_", name, type, __VA_ARGS__)

#endif
