/* The calls that make and free the pool's modules, kernels and buffers. */
#include <string.h>

#include "services/device_pool/actor.h"

enum { WORD_LIMIT = 4096 }; /* of a source's name or option */

/* Has every member create it, and gives out its handle. Takes a reference, and leaves the pool. */
static ust_status issue(ust_device_pool *pool, struct pooled *resource, ust_address address,
                        uint64_t *device, uint64_t *id) {
    struct task *task = NULL;
    ust_status status =
        resource ? task_for_creation(pool, resource, 0, address, &task) : UST_E_NO_MEMORY;
    if (!status && !(status = pool_start(pool, task))) {
        *device = resource->device;
        *id = resource->id;
    }
    /* A kernel's module may have been freed meanwhile. */
    if (status || resource->has_handle || (resource->module && !resource->module->has_handle))
        pooled_release(pool, resource);
    else
        resource->has_handle = true;
    return pool_leave(pool, status);
}

/* Takes over `recipe`, which is NULL if there was no memory for it. */
static ust_status issue_module(ust_device_pool *pool, void *recipe, size_t size,
                               ust_address address, ust_module *module) {
    ust_status status = recipe ? pool_enter(pool, address) : UST_E_NO_MEMORY;
    if (!status)
        return issue(pool, pooled_create(pool, POOLED_MODULE, recipe, size), address,
                     &module->device, &module->id);
    heap_free(&pool->system->heap, recipe);
    return status;
}

ust_status ust_device_pool_module_load(ust_device_pool *pool, const void *image, size_t size,
                                       ust_address address, ust_module *module) {
    if (!pool || !image || !size || !module)
        return refuse(UST_E_INVALID, "the image is empty, or the pool or the result is NULL");
    if (size > UST_MAX_MODULE)
        return refuse(UST_E_LIMIT, "the image is larger than UST_MAX_MODULE");
    void *copy = heap_alloc(&pool->system->heap, size);
    return issue_module(pool, copy ? memcpy(copy, image, size) : NULL, size, address, module);
}

static size_t room_for(const char *text, size_t limit) {
    return text ? strnlen(text, limit) + 1 : 0;
}

static const char *put_text(char **cursor, const char *text, size_t limit) {
    size_t room = room_for(text, limit);
    if (!room)
        return NULL;
    char *copy = memcpy(*cursor, text, room - 1);
    copy[room - 1] = '\0';
    *cursor += room;
    return copy;
}

/* In one block. What is over a limit is cut to just over it, for the members to refuse. */
static ust_source *copy_source(const ust_device_pool *pool, const ust_source *given) {
    size_t count = 0;
    size_t text = room_for(given->text, UST_MAX_SOURCE + 1) + room_for(given->name, WORD_LIMIT);
    while (given->options && count <= UST_MAX_SOURCE_OPTIONS && given->options[count])
        text += room_for(given->options[count++], WORD_LIMIT);
    size_t kernels = 0;
    while (given->kernels && kernels <= UST_MAX_SOURCE_KERNELS && given->kernels[kernels])
        text += room_for(given->kernels[kernels++], WORD_LIMIT);
    size_t pointers = count + 1 + kernels + 1;
    ust_source *copy =
        heap_alloc(&pool->system->heap, sizeof *copy + pointers * sizeof(char *) + text);
    if (!copy)
        return NULL;
    const char **options = (const char **)(copy + 1);
    char *cursor = (char *)(options + pointers);
    *copy = *given;
    copy->struct_size = sizeof *copy;
    copy->text = put_text(&cursor, given->text, UST_MAX_SOURCE + 1);
    copy->name = put_text(&cursor, given->name, WORD_LIMIT);
    copy->options = options;
    for (size_t i = 0; i < count; i++)
        options[i] = put_text(&cursor, given->options[i], WORD_LIMIT);
    options[count] = NULL;
    const char **names = options + count + 1;
    copy->kernels = names;
    for (size_t i = 0; i < kernels; i++)
        names[i] = put_text(&cursor, given->kernels[i], WORD_LIMIT);
    names[kernels] = NULL;
    return copy;
}

ust_status ust_device_pool_module_compile(ust_device_pool *pool, const ust_source *source,
                                          ust_address address, ust_module *module) {
    if (!pool || !module)
        return refuse(UST_E_INVALID, "the pool or the result is NULL");
    ust_source given;
    ust_status status = options_read(&given, sizeof given, source);
    return status ? status : issue_module(pool, copy_source(pool, &given), 0, address, module);
}

ust_status ust_device_pool_kernel_find(ust_device_pool *pool, ust_module module, const char *name,
                                       ust_address address, ust_kernel *kernel) {
    if (!name || !*name || !kernel)
        return refuse(UST_E_INVALID, "the name is empty, or the result is NULL");
    if (strnlen(name, UST_MAX_KERNEL_NAME + 1) > UST_MAX_KERNEL_NAME)
        return refuse(UST_E_LIMIT, "the name is longer than UST_MAX_KERNEL_NAME");
    ust_status status = pool_enter(pool, address);
    if (status)
        return status;
    struct pooled *parent = NULL;
    if ((status = pooled_find(pool, module.device, module.id, 1 << POOLED_MODULE, &parent)))
        return pool_leave(pool, status);
    return issue(pool, pooled_for_kernel(pool, parent, name), address, &kernel->device,
                 &kernel->id);
}

ust_status ust_device_pool_kernel_query(ust_device_pool *pool, ust_kernel kernel,
                                        ust_kernel_info *info) {
    if (!pool)
        return refuse(UST_E_INVALID, "the pool is NULL");
    uint64_t ids[UST_MAX_DEVICE_POOL_SIZE] = {0};
    struct pooled *found = NULL;
    pool_lock(pool);
    ust_status status = pooled_find(pool, kernel.device, kernel.id, 1 << POOLED_KERNEL, &found);
    member_set held = status ? 0 : found->held;
    if (!status && !held)
        status = refuse_plainly(found->refused ? found->refused : UST_E_WOULD_BLOCK);
    EACH_MEMBER (index, pool, held)
        ids[index] = found->ids[index];
    status = pool_leave(pool, status);
    EACH_MEMBER (index, pool, held) {
        const struct member *member = &pool->members[index];
        status = ust_kernel_query(member->device,
                                  (ust_kernel){.device = member->id, .id = ids[index]}, info);
        if (status || !info->guarded)
            break;
    }
    return status;
}

ust_status ust_device_pool_buffer_alloc(ust_device_pool *pool, ust_memory memory, size_t size,
                                        ust_address address, ust_buffer *buffer) {
    if ((memory != UST_MEMORY_HOST && memory != UST_MEMORY_SEALED) || !buffer)
        return refuse(UST_E_INVALID, "a pool's memory is UST_MEMORY_HOST or UST_MEMORY_SEALED, and "
                                     "the result may not be NULL");
    enum pooled_kind kind = memory == UST_MEMORY_HOST ? POOLED_HOST : POOLED_SEALED;
    ust_status status = pool_enter(pool, address);
    return status ? status
                  : issue(pool, pooled_create(pool, kind, NULL, size), address, &buffer->device,
                          &buffer->id);
}

/* A warm-up that is being placed is dropped by the one who places it. */
static ust_status free_handle(ust_device_pool *pool, uint64_t device, uint64_t id, unsigned kinds) {
    if (!pool)
        return refuse(UST_E_INVALID, "the pool is NULL");
    pool_lock(pool);
    struct pooled *resource = NULL;
    ust_status status = pooled_find(pool, device, id, kinds, &resource);
    if (status)
        return pool_leave(pool, status);
    resource->has_handle = false;
    LIST_EACH (kernel, &resource->kernels, struct pooled, sibling) {
        if (kernel->has_handle) {
            kernel->has_handle = false;
            pooled_release(pool, kernel);
        }
    }
    if (resource->references > 1)
        LIST_EACH (kept, &pool->kept, struct task, listed)
            if (kept->state != TASK_PLACING && !task_may_be_kept(kept))
                task_free(pool, kept);
    pooled_release(pool, resource);
    if (pool->phase == POOL_CLOSED)
        pooled_shrink_tables(pool);
    return pool_leave(pool, UST_OK);
}

ust_status ust_device_pool_module_free(ust_device_pool *pool, ust_module module) {
    return free_handle(pool, module.device, module.id, 1 << POOLED_MODULE);
}

ust_status ust_device_pool_buffer_free(ust_device_pool *pool, ust_buffer buffer) {
    return free_handle(pool, buffer.device, buffer.id, POOLED_BUFFERS);
}

ust_status ust_device_pool_buffer_data(ust_device_pool *pool, ust_buffer buffer, void **data) {
    if (!pool)
        return refuse(UST_E_INVALID, "the pool is NULL");
    pool_lock(pool);
    struct pooled *resource = NULL;
    ust_status status = pooled_find(pool, buffer.device, buffer.id, POOLED_BUFFERS, &resource);
    if (!status && (!data || !resource->data))
        status = refuse(UST_E_INVALID, "it is not a host buffer, or the result is NULL");
    if (!status)
        *data = resource->data;
    return pool_leave(pool, status);
}
