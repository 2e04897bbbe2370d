/* The less often a piece of code has run, the likelier a thread is to stop there, so that rare
 * paths get their share. Each seed also picks a few sites at which threads stop far more often,
 * and the longest stop: from 0.5 us, which leaves the scheduler's measurements sound, to 4 ms. */
#include "preempt.h"

#include "base/random.h"

enum { SITES = 1 << 16, FAVOURED_ONE_IN = 16, FEWEST_DOUBLINGS = 6 };
#define SHORTEST NS(8)
#define LONGEST_HOLD NS(100000) /* of stores; a thread that is switched out holds none back */

void preempt_perhaps(const void *site, unsigned rarity) {
    static struct { uint32_t visits, next_stop; } sites[SITES];
    size_t index = (uintptr_t)site / 2 % SITES;
    uint32_t visit = sites[index].visits++;
    if (visit < sites[index].next_stop)
        return;
    bool favoured = random_mix(index ^ machine.options.seed << 32) % FAVOURED_ONE_IN == 0;
    uint64_t gap = (uint64_t)rarity * (favoured ? 2 + visit / 32 : 32 + visit / 2);
    uint64_t draw = random_next(&machine.random);
    sites[index].next_stop = visit + 1 + (uint32_t)((draw & UINT32_MAX) * 2 * gap >> 32);
    if (!visit && random_next(&machine.random) % gap)
        return;
    uint64_t doublings = FEWEST_DOUBLINGS + random_mix(machine.options.seed) % 14;
    picoseconds span = SHORTEST << (draw >> 32 & 0xffff) % doublings;
    span += span * (picoseconds)(draw >> 48 & 0xff) / 256;
    struct core *core = machine.current;
    store_buffer_age(&core->stores, core->now);
    if (draw >> 63 && span < LONGEST_HOLD)
        store_buffer_hold(&core->stores, span + 1);
    core->now += span;
    core->awake_since += span; /* it does not count as awake */
    core_catch_up();
}
