/* A pooled resource: a module, kernel or buffer that stands for one on each member. */
#ifndef SERVICES_DEVICE_POOL_POOLED_H
#define SERVICES_DEVICE_POOL_POOLED_H

#include "gpu/job/dependencies.h"
#include "services/device_pool/members.h"

enum pooled_kind {
    POOLED_MODULE,
    POOLED_KERNEL,
    POOLED_HOST,
    POOLED_SEALED,
    POOLED_OWN /* a member's own buffer, noted while tasks name it so that they can be ordered */
};

enum { POOLED_BUFFERS = 1 << POOLED_HOST | 1 << POOLED_SEALED };

struct pooled {
    struct hash_entry entry, by_name; /* the second is a kernel's */
    struct node listed, changed, sibling;
    struct freed freed;
    enum pooled_kind kind;
    uint64_t device, id; /* its handle */
    uint32_t references; /* its handle, its kernels, and tasks */
    bool has_handle, has_changed;
    ust_status refused; /* what its creation ended with */

    member_set held;  /* their handles in `ids` may be used */
    member_set stale; /* their replicas have missed a fill */
    member_set busy;  /* a task is creating it there, or copying it anew */
    member_set tried; /* they are not offered it again until the pool reconsiders */
    struct access_queue accesses;
    struct list waiting; /* tasks, for those sets to change */

    /* What it takes to create it again. Constant once it has a handle. */
    size_t size;  /* 0 for a module that is a ust_source */
    void *recipe; /* a module's image or source, or a kernel's name */
    struct pooled *module;
    struct list kernels;
    uint32_t origin; /* the member whose handle `origin_id` keeps a host buffer's `data` mapped */
    uint64_t origin_id;
    void *data;

    uint64_t ids[]; /* each is to be freed, unless it is 0 */
};

/* Each of these two gives one reference, or NULL when out of memory. This takes over `recipe`. */
struct pooled *pooled_create(ust_device_pool *pool, enum pooled_kind kind, void *recipe,
                             size_t size);
struct pooled *pooled_for_kernel(ust_device_pool *pool, struct pooled *module, const char *name);
/* The same for a member's own buffer, or one of the pool's that is known to exist. */
struct pooled *pooled_for_buffer(ust_device_pool *pool, uint64_t device, uint64_t id);
/* For a caller's handle, with no reference. `kinds` has a bit for each kind that it may be. */
ust_status pooled_find(const ust_device_pool *pool, uint64_t device, uint64_t id, unsigned kinds,
                       struct pooled **resource);
void pooled_release(ust_device_pool *pool, struct pooled *resource);
/* Frees the tables if they are empty. */
void pooled_shrink_tables(ust_device_pool *pool);

/* Asks a member for it, with the lock released meanwhile. */
ust_status pooled_create_on(ust_device_pool *pool, struct pooled *resource, uint32_t member,
                            ust_address address);
/* Call it when one of its sets of members changes. */
void pooled_mark_changed(ust_device_pool *pool, struct pooled *resource);
/* Those that have it or will be given it; and if `current`, with what it was last filled with. */
member_set pooled_expected_on(const ust_device_pool *pool, const struct pooled *resource,
                              bool current);

#endif
