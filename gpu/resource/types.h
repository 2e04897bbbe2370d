/* Streams, modules, kernels, buffers and slabs, as the parent keeps them. */
#ifndef GPU_RESOURCE_TYPES_H
#define GPU_RESOURCE_TYPES_H

#include "gpu/core/core.h"
#include "gpu/job/dependencies.h"
#include "gpu/resource/extent.h"
#include "gpu/resource/table.h"

enum resource_state { RESOURCE_REQUESTED, RESOURCE_MADE, RESOURCE_REFUSED };

struct refusal {
    struct failure failure;
    char detail[];
};

/* See stream/doubt.h. */
struct doubt {
    struct span span; /* in what backs the buffer, as a wire_arg's is */
    uint64_t until;   /* the serial of the last job that it holds for */
};

struct buffer {
    struct lock lock;   /* for all down to `doubt_count` */
    uint32_t rereaders; /* unfinished jobs that could be replayed after the rest of their graph */
    struct access_queue accesses;
    struct doubt *doubts, only_doubt; /* in no order; a list is allocated for the second */
    uint32_t doubt_count;
    _Atomic bool has_doubts; /* if not, its jobs spare the lock */
    _Atomic bool has_held;   /* accesses; likewise */
    _Atomic uint32_t fenced_writers;

    /* Epochs: see memory.h. */
    _Atomic uint64_t made_in, distrusted_at, trusted_from;
    _Atomic uint64_t good_since; /* jobs that were accepted before this may not use it */

    void *mapping;
    struct buffer_pool *pool; /* if this host buffer is a pool's memory */
    struct list exit_hooks;   /* a lease's one ticket, on its holder; under the leases' lock */
};

struct slab {
    struct space space;
    _Atomic bool spoiled; /* by an error of the card's memory, for good */
};

struct module {
    struct list
        kernels; /* and variables, that have handles; under the lock of `struct resources` */
    _Atomic uint32_t users; /* a bit for each worker that has been sent a job of it */
    ust_guard guard;        /* never the default */
    bool guard_required;
    _Atomic uint64_t last_variable; /* the place in the log of the latest that has a handle, or 0 */
    _Atomic bool in_guarded_form;   /* all of its kernels run so */
    /* The DeviceActor's, once requested. */
    enum variables variables;
    struct compiler_run *source; /* until it is compiled */
    ust_duration time_allowed;
    struct list parked; /* its kernels, meanwhile */
};

struct kernel {
    struct hash_entry entry; /* by module and name, once `listed` */
    bool listed;
    _Atomic bool native; /* an operation */
    _Atomic bool in_guarded_form;
    bool guardable;                 /* these three are set before RESOURCE_MADE */
    struct kernel_facts facts[2];   /* by its form */
    _Atomic uint32_t series;        /* see stream/metrics.h */
    char *why_not;                  /* may be NULL */
    _Atomic ust_duration least_run; /* about the shortest of its recent jobs */
    _Atomic ust_duration usual_run; /* about the longest of its recent jobs; 0 if none is done */
};

/* See stream/prepared.h. Both pointers are freed with it. */
struct prepared {
    struct model *model;
    struct resource **kernels; /* to each of which it has a reference */
    uint32_t kernel_count;
    uint32_t operations; /* set before RESOURCE_MADE */
    _Atomic ust_duration latest_run;
};

/* The DeviceActor's: see device/replication.h. */
struct replica {
    struct node logged;
    _Atomic uint64_t position;  /* of its making, in the log; streams read it */
    struct list *list;          /* the one that `logged` is in, or NULL */
    uint32_t holders;           /* once dropped: a bit for each worker that still has it */
    uint32_t attempts, strikes; /* of workers that were lost while making it */
    bool dropped, was_made;
};

struct resource {
    /* Constant once requested. */
    enum resource_kind kind;
    bool sealed;
    uint64_t id;
    _Atomic uint64_t *word; /* its slot's */
    size_t size;
    struct resource
        *parent; /* a kernel's or variable's module, a durable buffer's slab, a lease's pool */

    _Atomic enum resource_state state; /* the DeviceActor changes it, but for a renewal */
    ust_status refused_with;           /* these two are set before RESOURCE_REFUSED */
    struct refusal *refusal;           /* NULL if there was no memory for it */
    struct envelope *completion;
    _Atomic bool settling; /* that is being posted, and jobs must not complete before it */

    /* Who may still touch this struct: its slot, and whoever is posting a completion. */
    _Atomic uint32_t keepers;
    _Atomic uint32_t fd_users; /* 1 until it is to be closed, and 2 for each borrower */
    int fd;

    /* Under the lock of `struct resources`. */
    struct node handed;  /* on its way to the DeviceActor */
    struct node sibling; /* in its module's kernels, the slabs, or the failed outcomes */
    bool is_handed, was_requested, released;
    uint64_t charged;     /* to the device's memory */
    struct extent extent; /* in its parent, or in the arena; a stream's lane is its offset */

    struct replica replica;
    union {
        struct {
            struct buffer buffer; /* also of a module and an outcome, for the order of their jobs */
            union {
                struct module module;
                uint64_t serial; /* an outcome's */
            };
        };
        struct slab slab;
        struct kernel kernel;
        struct prepared prepared;
        uint32_t priority; /* a stream's */
    };
    char name[];
};

struct resources {
    struct core *core;
    struct handle_table table;

    /* Epochs: see memory.h. */
    _Atomic uint64_t epoch, context_lost_at, scribbled_at;
    _Atomic bool has_doubted; /* any buffer, ever */

    /* Taken to make or release a resource, and so not for a job. */
    _Alignas(CACHE_LINE) pthread_mutex_t lock;
    _Atomic uint32_t requested, writable_slabs; /* these two can be read without it */
    struct list handed;
    /* Device buffers and slabs that have been released, and those that every worker has dropped. */
    _Atomic uint64_t drops_begun, drops_ended;
    bool closed; /* there is no DeviceActor to hand anything to */
    struct hash kernels;
    struct list slabs;
    uint64_t context_bytes; /* in the device buffers of this generation */
    struct space arena;
    struct gaps arena_gaps, slab_gaps[2]; /* the writable, and the sealed */

    struct list failed; /* outcomes, oldest first */
    uint32_t failed_count;
    _Atomic uint64_t last_outcome, forgotten_outcome; /* serials; these two need no lock */

    pthread_mutex_t lease_lock; /* for every buffer pool */
    struct list pools;
};

enum {
    KINDS_BUFFER =
        1 << RESOURCE_HOST | 1 << RESOURCE_DEVICE | 1 << RESOURCE_DURABLE | 1 << RESOURCE_VARIABLE,
    KINDS_MODULE = 1 << RESOURCE_MODULE,
    KINDS_KERNEL = 1 << RESOURCE_KERNEL,
    KINDS_PREPARED = 1 << RESOURCE_PREPARED,
    KINDS_OUTCOME = 1 << RESOURCE_OUTCOME,
    KINDS_IN_MODULE = KINDS_KERNEL | 1 << RESOURCE_VARIABLE,
    KINDS_ORDERED = KINDS_BUFFER | KINDS_MODULE | KINDS_OUTCOME
};

static inline bool resource_is_buffer(const struct resource *resource) {
    return KINDS_BUFFER & 1 << resource->kind;
}

/* Whether it is found by its name in a module, and freed with that. */
static inline bool resource_is_in_module(const struct resource *resource) {
    return KINDS_IN_MODULE & 1 << resource->kind;
}

static inline bool resource_is_lease(const struct resource *resource) {
    return resource->kind == RESOURCE_HOST && resource->parent;
}

static inline bool resource_has_handle(const struct resource *resource) {
    return *resource->word & SLOT_HAS_HANDLE;
}

/* What a worker must have for this to be usable. */
static inline struct resource *resource_backing(struct resource *resource) {
    return resource->kind == RESOURCE_DURABLE || resource_is_lease(resource) ? resource->parent
                                                                             : resource;
}

/* Its jobs from now on. A kernel that cannot be guarded is unchanged in its module's guarded form.
 */
static inline bool kernel_is_in_guarded_form(const struct resource *kernel) {
    return kernel->kernel.in_guarded_form || kernel->parent->module.in_guarded_form;
}

/* What a worker marks the module's threads with: its slot, under some bits of its generation. */
static inline uint32_t module_label(const struct resource *module) {
    return id_generation(module->id) * 2 * UST_MAX_HANDLES + id_index(module->id);
}

static inline bool resource_is_on_card(const struct resource *resource) {
    return resource->kind == RESOURCE_DEVICE || resource->kind == RESOURCE_SLAB;
}

/* Whether every worker is to have it, and not just the active one. */
static inline bool resource_is_replicated(const struct resource *resource) {
    return resource->kind != RESOURCE_DEVICE && resource->kind != RESOURCE_DURABLE;
}

#endif
