/* Streams, modules, kernels, buffers and slabs, as the parent keeps them.
 *
 * The plan lists them in the order of their latest change, and each worker has a cursor into it. To
 * start a worker, to keep a standby in step and to carry a request over a failover are all one
 * thing: moving a cursor to the end. The active worker makes each thing first; others follow once
 * it has. */
#ifndef GPU_RESOURCE_H
#define GPU_RESOURCE_H

#include <understudy/buffer_pool.h>

#include "gpu/extent.h"
#include "gpu/failure.h"

struct worker;

enum resource_state {
    RESOURCE_REQUESTED,
    RESOURCE_MADE,
    RESOURCE_REFUSED, /* see `refusal` */
    RESOURCE_DROPPING /* nothing refers to it, and some worker still has it */
};

struct refusal {
    struct failure failure;
    char detail[CAUSE_SIZE + DETAIL_SIZE];
};

struct resource {
    enum resource_kind kind;
    enum resource_state state;
    uint32_t slot;
    uint32_t references; /* its handle, its children, and jobs */
    bool has_handle;
    bool sealed;
    bool native;              /* the kernel is an operation */
    enum variables variables; /* the module's */
    bool compiling;           /* the module is not in the plan yet, and nor are its kernels */
    uint32_t holders;         /* a bit for each worker that has it */
    uint32_t users; /* and for each that has been sent a job of this module, other than a warm-up */
    uint32_t attempts; /* workers lost while making it */
    uint32_t strikes;  /* of workers that ended in its code, since one came through that */
    struct node planned;
    struct envelope *completion;
    ust_status refused_with;
    struct refusal *refusal; /* NULL if there was no memory for it */

    struct resource *parent; /* a kernel's module, a durable buffer's slab, a lease's pool */
    struct node sibling;     /* in its parent's list, the slabs, or `with_variables` */
    struct list kernels;
    struct node refused; /* among the refused kernels that have a handle */
    ust_duration
        usual_run; /* a kernel's: about the longest of its recent jobs; 0 if none is done */
    size_t size;
    uint64_t charged; /* to the device's memory */
    int fd;
    void *mapping;
    struct extent extent; /* in its parent, or in the arena; a stream's lane is its offset */
    struct space space;   /* a slab's */

    struct buffer_pool *pool; /* if this host buffer is a pool's memory */
    struct list exit_hooks;   /* a lease's one ticket, on its holder */

    /* A buffer is damaged when its context is lost, or a fault may have written to it. Each time
     * its epoch moves on, and jobs accepted before `good_since` may not use it. */
    ust_status damage; /* UST_OK, UST_E_STALE or UST_E_SUSPECT */
    uint64_t epoch, good_since;
    struct list uses; /* of unfinished jobs, in the order of submission */
    uint32_t writers, rereaders;

    char name[];
};

struct resource_slot {
    struct resource *resource;
    uint32_t generation, next_free;
};

struct resources {
    struct resource_slot *slots; /* slot 0 is not used */
    uint32_t count, capacity, first_free;
    struct list plan, slabs, refused_kernels;
    struct list with_variables; /* modules */
    struct space arena;
    uint32_t requested, dropping, writable_slabs, refused_count;
};

static inline bool resource_is_lease(const struct resource *resource) {
    return resource->kind == RESOURCE_HOST && resource->parent;
}

/* What the worker must have for this to be usable. */
static inline struct resource *resource_backing(struct resource *resource) {
    return resource->kind == RESOURCE_DURABLE || resource_is_lease(resource) ? resource->parent
                                                                             : resource;
}

/* A spoiled slab spoils its buffers, for good. */
static inline ust_status resource_damage(const struct resource *resource) {
    return resource->kind == RESOURCE_DURABLE && resource->parent->damage ? resource->parent->damage
                                                                          : resource->damage;
}

/* resource.c: with one reference, and not yet in the plan. `name` may be NULL. */
ust_status resource_create(ust_device *device, enum resource_kind kind, const char *name,
                           ust_address address, struct resource **resource);
uint64_t resource_id(const ust_device *device, const struct resource *resource);
/* Makes the reference the handle's, gives the handle's id, and has the active worker make it. */
uint64_t resource_issue(ust_device *device, struct resource *resource);
/* `kinds` has a bit for each kind that the handle may be. */
ust_status resource_find(ust_device *device, uint64_t owner, uint64_t id, unsigned kinds,
                         struct resource **resource);
void resource_free_handle(ust_device *device, struct resource *resource);
void resource_release(ust_device *device, struct resource *resource);
void resource_destroy(ust_device *device, struct resource *resource);
/* Ends the request for it. A NULL `failure` means that it is made; `log` may be NULL. */
void resource_settle(ust_device *device, struct resource *resource, const struct failure *failure,
                     const char *log);
/* No call frees a kernel, so this frees the refused ones, but for the latest. */
void resources_trim(ust_device *device);
void resources_destroy(ust_device *device);

enum {
    KINDS_BUFFER = 1 << RESOURCE_HOST | 1 << RESOURCE_DEVICE | 1 << RESOURCE_DURABLE,
    KINDS_MODULE = 1 << RESOURCE_MODULE,
    KINDS_KERNEL = 1 << RESOURCE_KERNEL
};

/* plan.c */
void plan_request(ust_device *device, struct resource *resource);
/* Moves it to the end of the plan, or adds it there. */
void plan_touch(ust_device *device, struct resource *resource);
void plan_remove(ust_device *device, struct resource *resource);
/* Sends the worker its next request, unless it has one. */
void plan_follow(ust_device *device, struct worker *worker);
/* Whether the worker has everything that has been made. */
bool plan_is_followed(const ust_device *device, const struct worker *worker);
/* For an idle worker that is in step. It takes milliseconds, so it is no part of getting ready. */
void plan_prime(ust_device *device, struct worker *worker);
/* Takes over `fd`. */
void plan_on_response(ust_device *device, struct worker *worker, const struct response *response,
                      int fd);
void plan_forget_worker(ust_device *device, struct worker *worker);

/* module.c */
/* What a worker marks the module's threads with. Never 0. */
uint32_t module_label(const ust_device *device, const struct resource *module);
/* NULL if it has been freed. */
struct resource *module_labelled(const ust_device *device, uint32_t label);
/* It ends workers. Refuses it and its kernels, whether or not they have been made. */
void module_withdraw(ust_device *device, struct resource *module, const struct failure *failure);

/* buffer.c */
ust_status buffer_map_host(struct resource *buffer);
void buffer_damage(struct resource *buffer, ust_status damage);
void buffers_damage_all(ust_device *device, bool context_lost, bool may_have_scribbled);
/* The driver retires a bad page only once it is freed, so no slab that exists may be used again. */
void slabs_spoil(ust_device *device);

/* buffer_pool.c */
/* Moves `pool` on to the device's next, or from zeroed to its first. Returns false past the last.
 */
bool buffer_pool_next(ust_device *device, ust_buffer_pool *pool, ust_buffer_pool_info *info);
/* Nothing refers to the lease any more. */
void buffer_pool_take_back(ust_device *device, struct resource *lease);
void buffer_pool_end_waits(struct resource *memory, ust_status status);
/* Its memory could not be pinned. */
void buffer_pool_refuse(struct resource *memory);

#endif
