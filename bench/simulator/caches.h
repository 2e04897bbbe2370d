/* Which cores hold each cache line, and what it costs to move one. Caches have no size limit. */
#ifndef SIMULATOR_CACHES_H
#define SIMULATOR_CACHES_H

#include "base/compiler.h"
#include "cores.h"
#include "memory.h"

enum access { LOAD, STORE, ATOMIC, PREFETCH, PREFETCH_TO_WRITE };

struct line {
    uint64_t holders[SIM_MAX_THREADS / 64];
    picoseconds free_at; /* when its latest transfer from a sole holder ends */
    uint8_t sole;        /* 1 + the core that may write it, or 0 */
    uint8_t prefetcher;  /* 1 + the core to which it is on its way, or 0 */
};
extern struct line *lines;

void caches_start(void);
/* `site` is the address of the code that makes the access. */
void caches_miss(uintptr_t number, enum access access, const void *site);
/* Waits for the lines that the core has written, and drains its stores. */
void caches_fence(const void *site);

static inline bool line_is_held(const struct line *line, unsigned core) {
    return line->holders[core / 64] >> core % 64 & 1;
}

/* Other cores may run first, but none runs between this and the caller's access. */
HOT_INLINE void caches_access(const void *address, enum access access, const void *site) {
    machine.counts.accesses++;
    core_spend(machine.access);
    if (!memory_is_simulated(address))
        return;
    uintptr_t number = (uintptr_t)address / CACHE_LINE;
    const struct line *line = &lines[number];
    unsigned core = machine.current->index;
    bool reads = access == LOAD || access == PREFETCH;
    if (line->prefetcher || !(line->sole == core + 1 || (reads && line_is_held(line, core))))
        caches_miss(number, access, site);
}

#endif
