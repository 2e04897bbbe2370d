/* The simulated cores. Each runs one thread, as a coroutine with a clock of its own, and the one
 * whose clock is earliest runs next. */
#ifndef SIMULATOR_CORES_H
#define SIMULATOR_CORES_H

#include "costs.h"
#include "simulator.h"
#include "store_buffer.h"

enum { STREAMS = 8 };

struct core {
    picoseconds now;
    picoseconds stores_done;    /* when the lines that it has written will have arrived */
    uintptr_t streams[STREAMS]; /* lines that it missed of late */
    unsigned index, next_stream;

    bool taken, asleep, finished, detached;
    const void *awaited; /* while asleep */
    picoseconds awake_since;
    void *(*run)(void *);
    void *argument, *result;
    char *stack, *thread_locals;
    void *saved_stack_pointer;
    struct store_buffer stores;
};

struct machine {
    struct core *current;
    picoseconds next_due; /* the earliest of the other cores' clocks */
    picoseconds horizon;  /* past this, even a hit in the cache lets them catch up */
    picoseconds access, call, transfer;
    uint64_t random;
    struct sim_options options;
    struct sim_counts counts;
};
extern struct machine machine;

void core_switch(void);

/* Before anything that other cores could notice: lets those that are behind run first. */
static inline void core_catch_up(void) {
    if (machine.current->now > machine.next_due)
        core_switch();
}

static inline void core_spend(picoseconds cost) {
    if ((machine.current->now += cost) > machine.horizon)
        core_switch();
}

/* Sleeps until core_wake names `awaited`, which gives true, or until the deadline. */
bool core_sleep(const void *awaited, picoseconds deadline);
/* Returns how many it woke. */
int core_wake(const void *awaited, int most);
/* Drains the stores of every core that runs, as membarrier does. */
void core_interrupt_all(void);

bool core_owns_stack(const struct core *core, const void *address);

int sim_pthread_detach(pthread_t thread);
pthread_t sim_pthread_self(void);
int sim_pthread_setname_np(pthread_t thread, const char *name);

#endif
