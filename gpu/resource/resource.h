/* A resource's life. Any thread may make, find and release one. It is handed to the DeviceActor
 * when it is requested, and again with its last reference, and that has the workers follow.
 *
 * Each call takes the lock itself, and needs no other to be held: it can post, unmap or close. */
#ifndef GPU_RESOURCE_RESOURCE_H
#define GPU_RESOURCE_RESOURCE_H

#include "gpu/resource/memory.h"

enum { REFUSAL_SIZE = CAUSE_SIZE + DETAIL_SIZE };

/* The answer for code is of use even if its handle is freed, so that request has a
 * reference. Memory that is freed before it is made is for nobody. */
static inline bool request_has_reference(const struct resource *resource) {
    return 1 << resource->kind & (KINDS_MODULE | KINDS_IN_MODULE | KINDS_PREPARED);
}

/* With one reference. `name` may be NULL. */
ust_status resource_create(struct resources *all, enum resource_kind kind, const char *name,
                           ust_address address, struct resource **resource);
/* Charges and places it, and has the active worker make it. The reference becomes its handle's,
 * unless it is a stream. On failure that is released. A kernel comes with a reference to its
 * `parent`. The handle's words are written before the completion can be sent. */
ust_status resource_request(struct resources *all, struct resource *resource, uint64_t *device,
                            uint64_t *id);
/* Requests a stale device buffer again. */
ust_status resource_renew(struct resources *all, struct resource *buffer);

/* Takes a reference. `kinds` has a bit for each kind that the handle may be. */
ust_status resource_find(struct resources *all, uint64_t owner, uint64_t id, unsigned kinds,
                         struct resource **resource);
/* The module's kernel of this name, if it has been made; or 0. */
uint64_t resource_find_kernel(struct resources *all, const struct resource *module,
                              const char *name);
/* For an id that may be out of date, or nonsense. It only takes the lock. */
struct kernel_name {
    bool native;
    char text[UST_MAX_KERNEL_NAME + 1];
};
bool resource_name_kernel(struct resources *all, uint64_t id, struct kernel_name *name);
/* Does nothing with NULL. */
void resource_release(struct resources *all, struct resource *resource);
/* With a module, those of its kernels too. Returns false if
 * the handle was already freed. */
bool resource_free_handle(struct resources *all, struct resource *resource);
/* Undoes `keepers++`. */
void resource_unkeep(struct resources *all, struct resource *resource);

/* Keeps `fd` open until it is given back. Returns false if it is too late for that. */
bool resource_borrow_fd(struct resource *resource);
void resource_return_fd(struct resource *resource);
void resource_close_fd(struct resource *resource);

/* For the DeviceActor. */
/* The next that was handed over, or NULL. */
struct resource *resources_take(struct resources *all, bool *released);
/* Ends its request, or withdraws it if it was made. A NULL `failure` means that it is made; `log`
 * may be NULL. A durable buffer may be gone when this returns. */
void resource_settle(struct resources *all, struct resource *resource,
                     const struct failure *failure, const char *log);
/* For one that is released, and that no worker has. */
void resource_destroy(struct resources *all, struct resource *resource);
/* From here on, what is released is destroyed at once. Returns false while any is yet to be taken.
 */
bool resources_close(struct resources *all);

/* Once nothing else uses them. */
void resources_destroy(struct resources *all);

#endif
