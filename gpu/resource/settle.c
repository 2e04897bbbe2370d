/* The end of a resource's request: its completion, its refusal in words, and the list of the
 * kernels that are made. */
#include <stdio.h>
#include <string.h>

#include "base/assert.h"
#include "gpu/job/retry.h"
#include "gpu/resource/lease.h"
#include "gpu/resource/resource.h"

static void describe(const struct resource *resource, const struct failure *failure,
                     const char *log, char *text) {
    int length = 0;
    if (resource_is_in_module(resource))
        length = snprintf(text, REFUSAL_SIZE,
                          "%s %.200s: ", resource->kind == RESOURCE_KERNEL ? "kernel" : "variable",
                          resource->name);
    else if (resource_is_buffer(resource) || resource->kind == RESOURCE_SLAB)
        length = snprintf(text, REFUSAL_SIZE, "%zu bytes: ", resource->size);
    /* The cause has the log's first line. */
    const char *more = log ? strchr(log, '\n') : NULL;
    snprintf(text + length, REFUSAL_SIZE - (size_t)length, "%s%s", failure->cause,
             more && more[1] ? more : "");
}

static void note_refusal(struct resources *all, struct resource *resource,
                         const struct failure *failure, const char *detail) {
    size_t size = strlen(detail) + 1;
    resource->refused_with = failure->status;
    if ((resource->refusal = heap_alloc(core_heap(all->core), sizeof(struct refusal) + size))) {
        resource->refusal->failure = *failure;
        memcpy(resource->refusal->detail, detail, size);
    }
    if (request_has_reference(resource))
        resource_close_fd(resource);
}

static uint64_t kernel_hash(const struct resource *module, const char *name) {
    return hash_text(module->id, name);
}

static uint64_t listed_kernel(const struct resources *all, const struct resource *module,
                              const char *name) {
    for (struct hash_entry *entry = hash_chain(&all->kernels, kernel_hash(module, name)); entry;
         entry = entry->next) {
        const struct resource *kernel = OWNER(entry, struct resource, kernel.entry);
        if (kernel->parent == module && kernel->state == RESOURCE_MADE &&
            strcmp(kernel->name, name) == 0)
            return kernel->id;
    }
    return 0;
}

/* A kernel that cannot be listed is asked for again by the next search. */
static void note_made(struct resources *all, struct resource *resource) {
    memory_note_made(all, resource);
    if (resource->kind == RESOURCE_KERNEL && !resource->released &&
        !listed_kernel(all, resource->parent, resource->name)) {
        resource->kernel.entry.hash = kernel_hash(resource->parent, resource->name);
        resource->kernel.listed =
            hash_insert(&all->kernels, core_heap(all->core), &resource->kernel.entry);
    }
}

void resource_settle(struct resources *all, struct resource *resource,
                     const struct failure *failure, const char *log) {
    char detail[REFUSAL_SIZE];
    ust_completion result = {.generation = all->core->generation,
                             .kernel = resource->kind == RESOURCE_KERNEL ? resource->name : NULL};
    bool requested = resource->state == RESOURCE_REQUESTED;
    INVARIANT(requested || (failure && resource->state == RESOURCE_MADE));
    if (failure) {
        describe(resource, failure, log, detail);
        note_refusal(all, resource, failure, detail);
        result.outcome = means_device_gone(failure->status) ? UST_NOT_STARTED : UST_FAILED;
        result.detail = detail;
    }
    struct envelope *completion = resource->completion;
    struct resource *own = requested && request_has_reference(resource) ? resource : NULL;
    struct buffer_pool *pool = resource->kind == RESOURCE_HOST ? resource->buffer.pool : NULL;
    resource->completion = NULL;
    resource->settling = true;
    resource->keepers++;
    completion_fill(completion, result, failure);
    pthread_mutex_lock(&all->lock);
    if (failure)
        memory_refund(all, resource);
    else
        note_made(all, resource);
    resource->state = failure ? RESOURCE_REFUSED : RESOURCE_MADE;
    all->requested -= requested;
    pthread_mutex_unlock(&all->lock);
    if (failure && pool)
        leases_end_waits(all, pool, failure->status);
    resource_release(all, own);
    completion_post(all->core->system, completion);
    resource->settling = false;
    resource_unkeep(all, resource);
}

uint64_t resource_find_kernel(struct resources *all, const struct resource *module,
                              const char *name) {
    pthread_mutex_lock(&all->lock);
    uint64_t id = listed_kernel(all, module, name);
    pthread_mutex_unlock(&all->lock);
    return id;
}
