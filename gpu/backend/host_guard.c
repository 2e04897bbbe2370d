/* Checks a kernel's accesses, and jumps out of it at the first fault. A check is told only an
 * address, so it holds that to all that the launch may reach, and never to one argument. */
#include "gpu/backend/host_guard.h"

#include <inttypes.h>
#include <link.h>
#include <setjmp.h>
#include <stdio.h>

#include "base/compiler.h"
#include "base/random.h"

enum { NEAR = 1 << 20 }; /* an address this close to a buffer is taken to be meant for it */
enum { REMEMBERED = 8 };

struct region {
    uint64_t base, size;
    bool writable;
    bool lasting; /* the module's own, and a later launch can find a pointer there */
};

/* A launch that is running. Only its thread touches it, but for `blocks`. */
struct guard {
    const struct host_module *module;
    const struct ptx_request *request;
    struct ptx_verdict *verdict;
    struct region given, shared;
    uintptr_t stack_top;
    struct region recent[REMEMBERED]; /* found by a search */
    size_t searches;
    struct list blocks; /* that it has allocated, under the module's lock */
    bool uses_heap, may_keep_blocks, faulted;
    sigjmp_buf exit;
};

static _Thread_local struct guard *running;

/* ---- Verdicts ---- */

/* A verdict has pointers in it, and lies where an unguarded kernel could write. */
static uint64_t checksum_of(const struct ptx_verdict *verdict) {
    uint64_t sum = 1;
    for (size_t i = 0; i < sizeof(struct ptx_fault); i++)
        sum = random_mix(sum + (unsigned char)verdict->text[i]);
    return sum;
}

/* The verdict's text holds the fault itself, whose strings are the module's or the verdict's. */
static _Noreturn void convict(struct guard *guard, struct ptx_fault fault, void *caller) {
    _Static_assert(sizeof fault <= sizeof guard->verdict->text, "a verdict holds a fault");
    if (caller) {
        struct source_line line =
            source_lines_find(&guard->module->lines, (uintptr_t)caller - 1 - guard->module->base);
        fault.file = line.file;
        fault.line = line.number;
    }
    memcpy(guard->verdict->text, &fault, sizeof fault);
    guard->verdict->address = checksum_of(guard->verdict);
    guard->verdict->step = guard->request->step;
    /* Pairs with the parent's look at a job that is overdue. The counter orders the rest. */
    __atomic_store_n(&guard->verdict->ticket, guard->request->ticket, __ATOMIC_RELEASE);
    guard->faulted = true;
    siglongjmp(guard->exit, 1);
}

#define FAULT(words, ...) \
    ((struct ptx_fault){.text = (words), .argument = PTX_NO_ARGUMENT, __VA_ARGS__})

struct ptx_fault host_guard_explain(const struct backend_kernel *kernel,
                                    struct ptx_verdict *verdict, const struct ptx_buffer *buffers,
                                    size_t buffer_count) {
    (void)kernel;
    (void)buffers;
    (void)buffer_count;
    struct ptx_fault fault = {0};
    verdict->file[sizeof verdict->file - 1] = '\0';
    if (verdict->address == checksum_of(verdict))
        memcpy(&fault, verdict->text, sizeof fault);
    return fault;
}

/* ---- What a launch may reach ---- */

static bool holds(struct region region, uint64_t address, uint64_t size) {
    uint64_t offset = address - region.base;
    return offset <= region.size && size <= region.size - offset;
}

static bool allows(struct region region, uint64_t address, uint64_t size, bool write) {
    return holds(region, address, size) && (region.writable || !write);
}

static struct region region_of(const struct ptx_buffer *buffer) {
    return (struct region){buffer->base, buffer->size, buffer->writable, false};
}

struct search {
    uintptr_t address, module;
    struct region found;
};

/* Any loaded object may be read, as libc's macros read its tables and `stdout`. Only the module and
 * this thread's variables, such as errno, may be written. */
static int search_object(struct dl_phdr_info *object, size_t size, void *context) {
    (void)size;
    struct search *search = context;
    uint64_t constants_end = 0; /* relocated ones begin a segment that is marked writable */
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
         part++) {
        struct region region = {object->dlpi_addr + part->p_vaddr, part->p_memsz,
                                part->p_flags & PF_W && object->dlpi_addr == search->module, true};
        if (part->p_type == PT_GNU_RELRO)
            constants_end = region.base + region.size;
        if (part->p_type == PT_TLS && object->dlpi_tls_data)
            region = (struct region){(uintptr_t)object->dlpi_tls_data, part->p_memsz, true, true};
        else if (part->p_type != PT_LOAD)
            continue;
        if (holds(region, search->address, 1))
            search->found = region;
    }
    struct region *found = &search->found;
    if (holds(*found, constants_end - 1, 1)) {
        uint64_t constants = constants_end - found->base;
        *found =
            search->address < constants_end
                ? (struct region){found->base, constants, false, true}
                : (struct region){constants_end, found->size - constants, found->writable, true};
    }
    return found->size != 0;
}

/* The block or the variables that have this address, or an empty region. */
static struct region search_module(struct guard *guard, uint64_t address) {
    struct host_block block;
    if (guard->module->hooks->find_block(address, &block))
        return (struct region){block.base, block.size, true, block.list != &guard->blocks};
    struct search search = {.address = address, .module = guard->module->base};
    dl_iterate_phdr(search_object, &search);
    return search.found;
}

static bool may_access(struct guard *guard, uint64_t address, uint64_t size, bool write) {
    const struct ptx_request *request = guard->request;
    for (size_t i = 0; i < request->buffer_count; i++)
        if (allows(region_of(&request->buffers[i]), address, size, write))
            return true;
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    if (holds((struct region){.base = frame, .size = guard->stack_top - frame}, address, size) ||
        holds(guard->shared, address, size) || allows(guard->given, address, size, write))
        return true;
    struct region *region = guard->recent;
    while (region < guard->recent + REMEMBERED && !holds(*region, address, size))
        region++;
    if (region == guard->recent + REMEMBERED) {
        region = &guard->recent[guard->searches++ % REMEMBERED];
        *region = search_module(guard, address);
    }
    guard->may_keep_blocks |= write && region->lasting && guard->uses_heap &&
                              size >= sizeof(void *) && allows(*region, address, size, write);
    return allows(*region, address, size, write);
}

static uint64_t distance(struct region region, uint64_t address) {
    uint64_t offset = address - region.base;
    return address < region.base ? 1 - offset : offset < region.size ? 0 : offset - region.size + 1;
}

/* What the access was meant for. Sets the fault's argument and space. */
static struct region target_of(struct guard *guard, uint64_t address, struct ptx_fault *fault) {
    struct region target =
        holds(guard->given, address, 1) ? guard->given : search_module(guard, address);
    if (!target.size)
        target = search_module(guard, address - 1);
    uint64_t least = target.size ? distance(target, address) : NEAR;
    for (size_t i = 0; i < guard->request->buffer_count; i++) {
        const struct ptx_buffer *buffer = &guard->request->buffers[i];
        if (distance(region_of(buffer), address) < least) {
            target = region_of(buffer);
            least = distance(target, address);
            fault->argument = buffer->argument;
        }
    }
    /* Unlike a buffer, it has the worker's own memory around it. */
    if (guard->shared.size && distance(guard->shared, address) < MIN(least, guard->shared.size)) {
        fault->argument = PTX_NO_ARGUMENT;
        fault->space = PTX_SHARED;
        return guard->shared;
    }
    return target;
}

/* ---- The checks ---- */

static void check_access(const void *pointer, size_t size, size_t alignment, bool write,
                         void *caller) {
    struct guard *guard = running;
    uint64_t address = (uintptr_t)pointer;
    if (!guard || !size)
        return;
    bool allowed = may_access(guard, address, size, write);
    if (allowed && !(address & (alignment - 1)))
        return;
    struct ptx_fault fault = FAULT("", .space = PTX_GLOBAL, .write = write, .size = size);
    struct region target = target_of(guard, address, &fault);
    fault.kind = allowed                        ? PTX_FAULT_MISALIGNED
                 : holds(target, address, size) ? PTX_FAULT_READ_ONLY
                                                : PTX_FAULT_BOUNDS;
    fault.offset = (int64_t)(address - target.base);
    fault.limit = target.size;
    convict(guard, fault, caller);
}

static void check_stop(void *caller) {
    struct guard *guard = running;
    if (guard && __atomic_load_n(&guard->verdict->stop, __ATOMIC_RELAXED) == guard->request->ticket)
        convict(guard, FAULT("", .kind = PTX_FAULT_STOPPED), caller);
}

static void on_trap(void *caller) {
    if (running)
        convict(running, FAULT("", .kind = PTX_FAULT_TRAP), caller);
}

static void on_assertion(const char *text, const char *file, uint32_t line) {
    if (running)
        convict(running, FAULT(text, .kind = PTX_FAULT_ASSERT, .file = file, .line = line), NULL);
}

static void on_index(int64_t index, const char *array, void *caller) {
    if (!running)
        return;
    char *text = running->verdict->file;
    snprintf(text, sizeof running->verdict->file, "index %" PRId64 " of %s", index, array);
    convict(running, FAULT(text, .kind = PTX_FAULT_BOUNDS, .space = PTX_LOCAL), caller);
}

static struct list *on_heap_change(void) {
    if (!running)
        return NULL;
    memset(running->recent, 0, sizeof running->recent);
    running->uses_heap = true;
    return &running->blocks;
}

const struct host_checks host_checks = {.access = check_access,
                                        .poll = check_stop,
                                        .trap = on_trap,
                                        .assertion = on_assertion,
                                        .index = on_index,
                                        .heap_changes = on_heap_change};

/* ---- A launch ---- */

/* The kernel's stack is what lies below this frame. */
__attribute__((noinline)) static void enter(struct guard *guard, const ust_host_kernel *kernel,
                                            const ust_host_launch *launch) {
    guard->stack_top = (uintptr_t)__builtin_frame_address(0);
    running = guard;
    kernel->run(launch);
    running = NULL;
}

static void run_to_verdict(struct guard *guard, const ust_host_kernel *kernel,
                           const ust_host_launch *launch) {
    if (sigsetjmp(guard->exit, false))
        running = NULL;
    else
        enter(guard, kernel, launch);
}

void host_guard_run(const struct host_module *module, const ust_host_kernel *kernel,
                    const ust_host_launch *launch, struct span given,
                    const struct ptx_request *request) {
    struct guard guard = {.module = module,
                          .request = request,
                          .verdict = as_pointer(request->verdict),
                          .given = {.base = given.address, .size = given.size},
                          .shared = {(uintptr_t)launch->shared, launch->shared_bytes, true, false}};
    if (request->follows && guard.verdict->ticket == request->ticket)
        return;
    __atomic_store_n(&guard.verdict->running, request->ticket, __ATOMIC_RELAXED);
    run_to_verdict(&guard, kernel, launch);
    if (guard.uses_heap)
        module->hooks->settle_blocks(&guard.blocks, guard.faulted && !guard.may_keep_blocks);
}
