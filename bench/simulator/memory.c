/* Places allocations as jemalloc does: each thread cuts objects of one size from its own slabs, and
 * reuses what it has freed, whoever allocated that. What it cannot keep goes to a common list. */
#include "memory.h"

#include <string.h>
#include <sys/mman.h>

#include "base/compiler.h"
#include "cores.h"

#pragma GCC diagnostic ignored "-Wmissing-prototypes" /* prelude.h renames the C library's */

#define ARENA_START ((uintptr_t)1 << 32)
enum { SLAB = 16 << 10, QUANTUM = 16, CLASSES = 4096 / QUANTUM + 1, KEPT = 200, FREED = 0xdb };

struct bin {
    void *free;
    unsigned free_count;
    char *next, *end;
};

static char *arena, *unused;
static uint32_t *slab_sizes; /* of the objects in each */
static struct bin (*bins)[CLASSES];
static void *common[CLASSES];

static void *map(void *address, size_t size, int protection, int flags) {
    return mmap(address, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1,
                0);
}

void memory_start(void) {
    void *wanted = (void *)ARENA_START; /* NOLINT(performance-no-int-to-ptr) */
    arena = unused = map(wanted, MEMORY_END - ARENA_START, PROT_READ | PROT_WRITE, 0);
    if (arena != wanted)
        sim_fail("the addresses for simulated memory are not to be had");
    slab_sizes = memory_reserve(MEMORY_END / SLAB * sizeof *slab_sizes);
    bins = memory_reserve(SIM_MAX_THREADS * sizeof *bins);
}

void *memory_reserve(size_t size) {
    char *start = unused;
    if (size > MEMORY_END - (uintptr_t)start)
        sim_fail("simulated memory is used up");
    unused += round_up(size, SLAB);
    return start;
}

static void *pop(void **list) {
    void *object = *list;
    *list = *(void **)object;
    return object;
}

static void *new_slab(size_t slab_size, size_t object_size) {
    char *slab = memory_reserve(slab_size);
    slab_sizes[(slab - arena) / SLAB] = (uint32_t)MIN(object_size, UINT32_MAX);
    return slab;
}

void *sim_aligned_alloc(size_t alignment, size_t size) {
    core_spend(COST_ALLOCATION);
    size_t step = QUANTUM; /* four sizes to each doubling */
    while (step * 8 < size)
        step *= 2;
    size = round_up(MAX(size, 1), MAX(step, alignment));
    if (size / QUANTUM >= CLASSES) {
        memory_reserve(round_up((uintptr_t)unused, alignment) - (uintptr_t)unused);
        return new_slab(size, size);
    }
    struct bin *bin = &bins[machine.current->index][size / QUANTUM];
    if (bin->free) {
        bin->free_count--;
        return pop(&bin->free);
    }
    if (common[size / QUANTUM])
        return pop(&common[size / QUANTUM]);
    if ((size_t)(bin->end - bin->next) < size) {
        bin->next = new_slab(SLAB, size);
        bin->end = bin->next + SLAB;
    }
    bin->next += size;
    return bin->next - size;
}

void *sim_malloc(size_t size) {
    return sim_aligned_alloc(QUANTUM, size);
}

void *sim_calloc(size_t count, size_t size) {
    return memset(sim_malloc(count * size), 0, count * size);
}

void sim_free(void *object) {
    if (!object)
        return;
    core_spend(COST_ALLOCATION);
    sim_publish(); /* or hiding a store would undo the link below */
    size_t size = slab_sizes[((char *)object - arena) / SLAB];
    if (machine.options.disturb)
        memset(object, FREED, size);
    if (size / QUANTUM >= CLASSES)
        return;
    struct bin *bin = &bins[machine.current->index][size / QUANTUM];
    void **list = &common[size / QUANTUM];
    if (bin->free_count < KEPT) {
        bin->free_count++;
        list = &bin->free;
    }
    *(void **)object = *list;
    *list = object;
}

void *sim_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    (void)protection, (void)offset;
    if (address || fd >= 0 || !(flags & MAP_PRIVATE))
        sim_fail("only private, anonymous memory is simulated");
    core_spend(COST_SYSTEM_CALL);
    return memory_reserve(size);
}

int sim_munmap(void *address, size_t size) {
    sim_publish();
    core_spend(COST_SYSTEM_CALL);
    return map(address, size, PROT_NONE, MAP_FIXED) == MAP_FAILED ? -1 : 0;
}

int sim_madvise(void *address, size_t size, int advice) {
    sim_publish();
    core_spend(COST_SYSTEM_CALL);
    return advice == MADV_HUGEPAGE ? 0 : madvise(address, size, advice);
}
