/* A line has one holder, who may write it, or several, who may not. Transfers that take it from a
 * sole holder, or make one, queue behind each other. */
#include "caches.h"

#include <sys/mman.h>

#include "profile.h"

struct line *lines;

void caches_start(void) {
    lines = mmap(NULL, MEMORY_END / CACHE_LINE * sizeof *lines, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (lines == MAP_FAILED)
        sim_fail("no addresses for the state of the caches");
}

static void stall_until(picoseconds time, const void *site) {
    picoseconds stall = time - machine.current->now;
    if (stall <= 0)
        return;
    machine.current->now = time;
    machine.counts.stalled_ns += (double)stall / 1e3;
    if (machine.options.profile)
        profile_add(site, 0, stall);
}

/* Whether the processor would have fetched the line ahead, as the third or later of a run. */
static bool continues_stream(struct core *core, uintptr_t number) {
    const uintptr_t confirmed = (uintptr_t)1 << 63;
    for (uintptr_t *stream = core->streams; stream < core->streams + STREAMS; stream++)
        if (number - (*stream & ~confirmed) - 1 < 2) {
            bool was_confirmed = *stream & confirmed;
            *stream = number | confirmed;
            return was_confirmed;
        }
    core->streams[core->next_stream++ % STREAMS] = number;
    return false;
}

/* Returns when the line arrives. */
static picoseconds transfer(struct line *line, uintptr_t number, bool to_write, const void *site) {
    struct core *core = machine.current;
    machine.counts.transfers++;
    if (machine.options.profile)
        profile_add(site, 1, 0);
    /* One that has only just been written cannot have been fetched ahead. */
    bool ahead = continues_stream(core, number) && line->free_at + machine.transfer < core->now;
    picoseconds arrival =
        MAX(core->now, line->free_at) + machine.transfer / (ahead ? STREAM_OVERLAP : 1);
    if (to_write || line->sole)
        line->free_at = arrival;
    if (to_write)
        *line = (struct line){.free_at = arrival};
    line->sole = to_write ? (uint8_t)(core->index + 1) : 0;
    line->holders[core->index / 64] |= (uint64_t)1 << core->index % 64;
    return arrival;
}

static void touch_first(struct line *line, struct core *core) {
    line->sole = (uint8_t)(core->index + 1);
    line->holders[core->index / 64] = (uint64_t)1 << core->index % 64;
    core->now += COST_FRESH_LINE;
}

void caches_miss(uintptr_t number, enum access access, const void *site) {
    struct core *core = machine.current;
    struct line *line = &lines[number];
    if (!line->holders[0] && !line->holders[1]) {
        touch_first(line, core);
        return;
    }
    core_catch_up();
    bool to_write = access != LOAD && access != PREFETCH;
    bool prefetch = access == PREFETCH || access == PREFETCH_TO_WRITE;
    picoseconds arrival = line->prefetcher == core->index + 1 ? line->free_at : core->now;
    if (to_write ? line->sole != core->index + 1 : !line_is_held(line, core->index))
        arrival = transfer(line, number, to_write, site);
    line->prefetcher = prefetch && arrival > core->now ? (uint8_t)(core->index + 1) : 0;
    if (access == STORE) {
        core->stores_done = MAX(core->stores_done + machine.transfer / STORE_OVERLAP, arrival);
        stall_until(core->stores_done - 2 * machine.transfer, site); /* the buffer is full */
    } else {
        stall_until(prefetch ? MIN(arrival, core->now + machine.transfer / STORE_OVERLAP) : arrival,
                    site);
    }
    /* The next core's request has yet to reach this one, so a prompt retry finds the line here. */
    if (access == ATOMIC)
        machine.horizon = MAX(machine.horizon, arrival + machine.transfer / 4);
}

void caches_fence(const void *site) {
    stall_until(machine.current->stores_done, site);
    sim_publish();
}
