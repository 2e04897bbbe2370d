/* The operations that a worker needs from a GPU, or from what stands in for one. Policy lives above
 * this table. Only the worker's one thread calls it. Operations return 0 or a raw error. */
#ifndef GPU_BACKEND_BACKEND_H
#define GPU_BACKEND_BACKEND_H

#include <understudy/job.h>

#include "ptx/launch.h"
#include "ptx/rewrite.h"

enum { SLAB_GRAIN = 2 << 20, DETAIL_SIZE = 3072, TENSOR_MAP_SIZE = 128, PORTABLE_CLUSTER = 8 };

struct backend; /* one open context */
struct backend_stream;
struct backend_event;
struct backend_graph;

struct backend_facts {
    char name[128];
    uint64_t memory;
    uint32_t cards, major, minor;
    uint32_t exclusive; /* a worker must have ended before another can serve */
    uint32_t has_clusters, has_tensor_maps;
    ust_dim3 max_grid, max_block;
};

/* See ust_kernel_info. */
struct kernel_facts {
    uint32_t registers, local_bytes, shared_bytes, max_shared, max_threads, best_threads;
};

struct backend_kernel {
    void *function;
    struct native_module *native; /* if it is an operation, which no backend sees */
    bool blocks;                  /* that operation */
    struct kernel_facts facts;
    ust_dim3 cluster;     /* what a grid must be a multiple of, or zeroes */
    bool has_clusters;    /* a graph's node keeps the clusters that it was made with */
    bool needs_cluster;   /* from each launch */
    uint32_t param_count; /* may be above UST_MAX_ARGS */
    uint32_t param_sizes[UST_MAX_ARGS];
    /* In a guarded module, one of these is set, and lasts as long as the module. */
    const void *guard;   /* the backend's own */
    const char *refusal; /* why this kernel runs unguarded */
};

struct backend_launch {
    const struct backend_kernel *kernel;
    ust_dim3 grid, block;
    uint32_t shared_bytes;
    /* These two are read before the launch returns. `args` has room for one more. */
    void **args;
    const struct ptx_request *guard; /* exactly if the kernel has one */
    ust_dim3 cluster;                /* or zeroes */
    bool cooperative, programmatic;
};

struct span {
    uint64_t address, size;
};

/* What has ended a context. */
enum blame {
    BLAME_KERNEL, /* one of its own */
    BLAME_UNSURE, /* that, or the hardware, or another program */
    BLAME_DEVICE,
    BLAME_MEMORY /* a page of the card is spoiled, and nothing says which */
};

struct backend_error {
    ust_status status; /* UST_E_FAULT if the context is now lost */
    const char *name;
    enum blame blame;
};

/* Whether a module has data of its own, which ends with the context. */
enum variables { VARIABLES_NONE, VARIABLES_SOME, VARIABLES_UNKNOWN };

struct compilation {
    int source_fd, image_fd; /* the source is text, and then each kernel's name after a zero */
    bool is_image;           /* or, for guard_ops only, a module that is not a native one */
    const char *name;
    const char *capability; /* such as "90" */
    char *const *options;
    size_t option_count; /* at most UST_MAX_SOURCE_OPTIONS */
};

enum event_kind { EVENT_POLLED, EVENT_AWAITED, EVENT_TIMED };

/* Ways to learn that a stream has reached a point. An event is recorded again only once reached. */
struct event_ops {
    int (*create)(struct backend *backend, enum event_kind kind, struct backend_event **event);
    void (*destroy)(struct backend *backend, struct backend_event *event);
    int (*record)(struct backend *backend, struct backend_stream *stream,
                  struct backend_event *event);
    int (*query)(struct backend *backend, struct backend_event *event, bool *reached);
    /* Sleeps. The one operation that another thread may call. */
    int (*await)(struct backend *backend, struct backend_event *event);
    /* Between two that are reached; negative if `to` was first. Good to about seven digits. */
    int (*elapsed)(struct backend *backend, struct backend_event *from, struct backend_event *to,
                   ust_duration *time);
    /* On a thread of the backend's, and never after a fault. */
    int (*call)(struct backend *backend, struct backend_stream *stream,
                void (*function)(void *argument), void *argument);
};

/* A graph is a chain of launches. Setting one does not change what is already queued, nor its
 * cluster and flags. */
struct graph_ops {
    /* Of copies of the model, each of which is set before every launch of the whole. */
    int (*create)(struct backend *backend, const struct backend_launch *model, uint32_t length,
                  struct backend_graph **graph);
    void (*destroy)(struct backend *backend, struct backend_graph *graph);
    int (*set)(struct backend *backend, struct backend_graph *graph, uint32_t index,
               const struct backend_launch *launch);
    int (*launch)(struct backend *backend, struct backend_stream *stream,
                  struct backend_graph *graph);
    /* Of launches that stay as they are until they are set. Each is added in turn. Then it is
     * ended, on a stream where it does not run. Destroy it even if one of those two fails. */
    int (*begin)(struct backend *backend, uint32_t length, struct backend_graph **graph);
    int (*add)(struct backend *backend, struct backend_graph *graph, uint32_t index,
               const struct backend_launch *launch);
    int (*end)(struct backend *backend, struct backend_stream *stream, struct backend_graph *graph);
};

/* Guarded modules, whose kernels keep to ptx/contract.h. Of a verdict, only `stop`, `ticket`,
 * `step` and `running` are read above this table. */
struct guard_ops {
    /* As `compile`, but the image is for `load`. If it writes none, `why` has the cause, or is left
     * empty for a source that does not compile. */
    void (*make)(const struct compilation *compilation, char why[PTX_REASON_SIZE]);
    /* As `module_load`. The other operations take the module as they do any. */
    int (*load)(struct backend *backend, int fd, size_t size, void **module, char *detail);
    /* Once the launch has ended. `buffers` are as in its request. */
    struct ptx_fault (*explain)(const struct backend_kernel *kernel, struct ptx_verdict *verdict,
                                const struct ptx_buffer *buffers, size_t buffer_count);
};

/* Addresses are the device's. `detail` has DETAIL_SIZE bytes, for what more there is to say. */
struct backend_ops {
    ust_backend kind;
    bool stalls; /* unpin, module_load and module_unload hold up all streams until they are idle */
    const struct event_ops *events;
    const struct graph_ops *graphs;
    const struct guard_ops *guards;
    struct backend_error (*explain)(const struct backend *backend, int error);
    /* Needs no context, and has a process of its own. It writes the image to `image_fd` only if it
     * succeeds, and its log to stderr. */
    void (*compile)(const struct compilation *compilation);
    /* Finds the card. Sets `*backend` even on failure if it can, for explain and close. */
    int (*open)(struct backend **backend, uint32_t ordinal, struct backend_facts *facts,
                char *detail);
    int (*make_context)(struct backend *backend);
    void (*close)(struct backend *backend);

    int (*stream_create)(struct backend *backend, uint32_t priority,
                         struct backend_stream **stream);
    void (*stream_destroy)(struct backend *backend, struct backend_stream *stream);
    /* Returns an error of the context, whichever stream caused it; 0 also while work is running. */
    int (*query)(struct backend *backend, struct backend_stream *stream);
    int (*synchronize)(struct backend *backend, struct backend_stream *stream);
    /* Readies the stream for native code on this thread, and gives what that code knows it by. Any
     * thread may call it, and then `synchronize`. */
    int (*lend)(struct backend *backend, struct backend_stream *stream, void **native);

    /* Queued on a stream. */
    int (*launch)(struct backend *backend, struct backend_stream *stream,
                  const struct backend_launch *launch);
    int (*copy)(struct backend *backend, struct backend_stream *stream, uint64_t to, uint64_t from,
                size_t size);
    int (*zero)(struct backend *backend, struct backend_stream *stream, uint64_t to, size_t size);
    int (*write_counter)(struct backend *backend, struct backend_stream *stream, uint64_t counter,
                         uint64_t value);
    int (*alloc)(struct backend *backend, struct backend_stream *stream, size_t size,
                 uint64_t *address);
    int (*free)(struct backend *backend, struct backend_stream *stream, uint64_t address);

    /* `fd` holds `size` bytes of image and then a zero. */
    int (*module_load)(struct backend *backend, int fd, size_t size, void **module, char *detail);
    void (*module_unload)(struct backend *backend, void *module);
    /* For a name that it cannot find, the kernel's `refusal` may say more, until the next call. */
    int (*kernel_find)(struct backend *backend, void *module, const char *name,
                       struct backend_kernel *kernel);

    int (*variable_find)(struct backend *backend, void *module, const char *name,
                         struct span *span);
    /* How many of the launch's blocks the card can hold at once. Its arguments are not read. */
    int (*count_resident)(struct backend *backend, const struct backend_launch *launch,
                          uint64_t *blocks);
    /* Writes TENSOR_MAP_SIZE bytes. Only for a card that has tensor maps. */
    int (*encode_map)(struct backend *backend, const ust_tensor_map *map, uint64_t address,
                      void *into);

    int (*pin)(struct backend *backend, void *memory, size_t size, uint64_t *address);
    void (*unpin)(struct backend *backend, void *memory);

    /* `*address` is a wish, or 0, and becomes what was got. */
    int (*arena_reserve)(struct backend *backend, size_t size, uint64_t *address);
    void (*arena_release)(struct backend *backend, uint64_t address, size_t size);
    /* A slab is memory that lives as long as any descriptor or mapping of it. */
    int (*slab_create)(struct backend *backend, size_t size, int *fd);
    int (*slab_map)(struct backend *backend, int fd, uint64_t address, size_t size);
    /* Of `part` at least, which is whole grains, and of no more than `slab`. */
    int (*slab_protect)(struct backend *backend, struct span slab, struct span part, bool writable);
    void (*slab_unmap)(struct backend *backend, uint64_t address, size_t size);
};

/* From a list that ends at its first 0. */
static inline void kernel_set_sizes(struct backend_kernel *kernel, const uint32_t *sizes) {
    for (; kernel->param_count < UST_MAX_ARGS && sizes[kernel->param_count]; kernel->param_count++)
        kernel->param_sizes[kernel->param_count] = sizes[kernel->param_count];
}

static inline void *as_pointer(uint64_t address) {
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

extern const struct backend_ops host_backend, cuda_backend;

#endif
