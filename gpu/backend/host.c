/* The `host` backend: the CPU as a device. Raw errors are errno values, or a fault. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/compiler.h"
#include "base/descriptor.h"
#include "base/machine.h"
#include "gpu/backend/crash.h"
#include "gpu/backend/host_context.h"
#include "gpu/backend/host_guard.h"

enum { ALIGNMENT = 256 };

/* Those that the calls in this backend can give. */
static const char *errno_name(int error) {
#define NAME(code) [code] = #code
    static const char *const names[] = {NAME(EPERM),  NAME(ENOENT), NAME(ENOEXEC), NAME(EBADF),
                                        NAME(EAGAIN), NAME(ENOMEM), NAME(EACCES),  NAME(EINVAL),
                                        NAME(ENFILE), NAME(EMFILE), NAME(EFBIG),   NAME(ENOSPC)};
#undef NAME
    return (size_t)error < COUNT_OF(names) && names[error] ? names[error] : "an unknown error";
}

static struct backend_error explain(const struct backend *backend, int error) {
    (void)backend;
    if (error >= CRASH_SIGNAL)
        return (struct backend_error){.status = UST_E_FAULT, .name = crash_name(error)};
    struct backend_error known = {.status = UST_E_DRIVER, .name = errno_name(error)};
    if (error == ENOMEM)
        known.status = UST_E_DEVICE_MEMORY;
    else if (error == ENOEXEC)
        known.status = UST_E_BAD_MODULE;
    else if (error == ENOENT)
        known.status = UST_E_NOT_FOUND;
    return known;
}

static int open_host(struct backend **backend, uint32_t ordinal, struct backend_facts *facts,
                     char *detail) {
    (void)ordinal; /* there are as many as are asked for */
    *detail = '\0';
    if (!(*backend = calloc(1, sizeof **backend)))
        return ENOMEM;
    *facts = (struct backend_facts){.name = "host",
                                    .memory = machine_memory() / 2,
                                    .has_clusters = true,
                                    .max_grid = {INT32_MAX, UINT16_MAX, UINT16_MAX},
                                    .max_block = {MAX_THREADS, MAX_THREADS, 64}};
    (*backend)->memory = facts->memory;
    return 0;
}

static int make_context(struct backend *backend) {
    (void)backend; /* the process is the context */
    return 0;
}

static void close_host(struct backend *backend) {
    free(backend);
}

static int stream_create(struct backend *backend, uint32_t priority,
                         struct backend_stream **stream) {
    (void)priority;
    return host_stream_create(&backend->fault, stream);
}

static void stream_destroy(struct backend *backend, struct backend_stream *stream) {
    (void)backend;
    host_stream_destroy(stream);
}

static int query(struct backend *backend, struct backend_stream *stream) {
    (void)stream;
    return atomic_load(&backend->fault);
}

static int synchronize(struct backend *backend, struct backend_stream *stream) {
    (void)backend;
    return host_stream_synchronize(stream);
}

static int lend(struct backend *backend, struct backend_stream *stream, void **native) {
    *native = NULL;
    return synchronize(backend, stream);
}

/* One call does the work of the whole grid. */
static int count_resident(struct backend *backend, const struct backend_launch *launch,
                          uint64_t *blocks) {
    (void)backend;
    (void)launch;
    *blocks = UINT64_MAX;
    return 0;
}

/* ---- Work on streams ---- */

struct memory_task {
    struct host_task task;
    enum memory_action { DO_COPY, DO_ZERO, DO_COUNT, DO_FREE } action;
    uint64_t to, operand;
    size_t size;
};

static void run_memory(struct host_task *task) {
    const struct memory_task *job = OWNER(task, struct memory_task, task);
    void *to = as_pointer(job->to);
    if (job->action == DO_COPY)
        memcpy(to, as_pointer(job->operand), job->size);
    else if (job->action == DO_ZERO)
        memset(to, 0, job->size);
    else if (job->action == DO_COUNT) /* releases the job's writes to whoever reads the counter */
        atomic_store((_Atomic uint64_t *)to, job->operand);
    else
        free(to);
}

static int push_memory(struct backend *backend, struct backend_stream *stream,
                       enum memory_action action, uint64_t to, uint64_t operand, size_t size) {
    struct memory_task *task = malloc(sizeof *task);
    if (!task)
        return ENOMEM;
    *task = (struct memory_task){{.run = run_memory}, action, to, operand, size};
    host_stream_push(stream, &task->task);
    return atomic_load(&backend->fault);
}

static int copy(struct backend *backend, struct backend_stream *stream, uint64_t to, uint64_t from,
                size_t size) {
    return push_memory(backend, stream, DO_COPY, to, from, size);
}

static int zero(struct backend *backend, struct backend_stream *stream, uint64_t to, size_t size) {
    return push_memory(backend, stream, DO_ZERO, to, 0, size);
}

/* After a native operation the stream is idle, and its thread need not wake for this. */
static int write_counter(struct backend *backend, struct backend_stream *stream, uint64_t counter,
                         uint64_t value) {
    if (!host_stream_has_done_all(stream))
        return push_memory(backend, stream, DO_COUNT, counter, value, 0);
    atomic_store((_Atomic uint64_t *)as_pointer(counter), value);
    return 0;
}

static int alloc(struct backend *backend, struct backend_stream *stream, size_t size,
                 uint64_t *address) {
    (void)stream;
    *address =
        size > backend->memory ? 0 : (uintptr_t)aligned_alloc(ALIGNMENT, round_up(size, ALIGNMENT));
    return *address ? 0 : ENOMEM;
}

static int free_on(struct backend *backend, struct backend_stream *stream, uint64_t address) {
    return push_memory(backend, stream, DO_FREE, address, 0, 0);
}

/* ---- Memory that outlives the worker ---- */

static int pin(struct backend *backend, void *memory, size_t size, uint64_t *address) {
    (void)backend;
    (void)size;
    *address = (uintptr_t)memory;
    return 0;
}

static void unpin(struct backend *backend, void *memory) {
    (void)backend;
    (void)memory;
}

static void *map_nothing(uint64_t address, size_t size, int flags) {
    return mmap(as_pointer(address), size, PROT_NONE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1, 0);
}

static int arena_reserve(struct backend *backend, size_t size, uint64_t *address) {
    (void)backend;
    void *arena = map_nothing(*address, size, 0);
    *address = (uintptr_t)arena;
    return arena == MAP_FAILED ? errno : 0;
}

static void arena_release(struct backend *backend, uint64_t address, size_t size) {
    (void)backend;
    munmap(as_pointer(address), size);
}

static int slab_create(struct backend *backend, size_t size, int *fd) {
    (void)backend;
    return (*fd = memfd_of_size("understudy-slab", size)) < 0 ? errno : 0;
}

static int slab_map(struct backend *backend, int fd, uint64_t address, size_t size) {
    (void)backend;
    return mmap(as_pointer(address), size, PROT_NONE, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED
               ? errno
               : 0;
}

static int slab_protect(struct backend *backend, struct span slab, struct span part,
                        bool writable) {
    (void)slab;
    (void)backend;
    return mprotect(as_pointer(part.address), part.size,
                    writable ? PROT_READ | PROT_WRITE : PROT_READ)
               ? errno
               : 0;
}

static void slab_unmap(struct backend *backend, uint64_t address, size_t size) {
    (void)backend;
    map_nothing(address, size, MAP_FIXED);
}

static const struct guard_ops guards = {
    .make = host_make_guarded, .load = host_module_load_guarded, .explain = host_guard_explain};

const struct backend_ops host_backend = {
    .kind = UST_BACKEND_HOST,
    .events = &host_events,
    .graphs = &host_graphs,
    .guards = &guards,
    .explain = explain,
    .compile = host_compile,
    .open = open_host,
    .make_context = make_context,
    .close = close_host,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .query = query,
    .synchronize = synchronize,
    .lend = lend,
    .launch = host_launch,
    .copy = copy,
    .zero = zero,
    .write_counter = write_counter,
    .alloc = alloc,
    .free = free_on,
    .module_load = host_module_load,
    .module_unload = host_module_unload,
    .kernel_find = host_kernel_find,
    .variable_find = host_variable_find,
    .count_resident = count_resident,
    .pin = pin,
    .unpin = unpin,
    .arena_reserve = arena_reserve,
    .arena_release = arena_release,
    .slab_create = slab_create,
    .slab_map = slab_map,
    .slab_protect = slab_protect,
    .slab_unmap = slab_unmap,
};
