/* Runs the integer part of PTX on the host, so that guards can be tested without a card. Threads
 * run one after another, each alone in its warp, and barriers do nothing. */
#ifndef TESTS_PTX_MACHINE_H
#define TESTS_PTX_MACHINE_H

#include "ptx/syntax.h"

enum { MAX_REGIONS = 512 };

struct region {
    uint64_t base, size; /* generic addresses */
    unsigned char *bytes;
    bool writable;
};

struct machine {
    struct arena arena;
    struct module *module;
    struct region regions[MAX_REGIONS];
    size_t region_count, own_regions;
    uint32_t grid, block, block_index, thread_index;
    uint32_t shared_low, local_top;
    uint32_t dynamic_shared;
    uint64_t steps;
    bool ended;
    /* What would have ended a card's context: an access outside every region, or misaligned, or a
     * write to one that is not writable; a trap; a call to nowhere. */
    bool crashed;
};

struct machine *machine_load(const char *text);
void machine_free(struct machine *machine);
void machine_map(struct machine *machine, uint64_t base, void *bytes, uint64_t size, bool writable);
/* Stops at a crash. Afterwards the regions of machine_map are forgotten. */
void machine_launch(struct machine *machine, const char *name, void *const *args);

/* For execute.c. The bytes at an address of a space, or with no space at a generic one. */
unsigned char *machine_reach(struct machine *machine, enum ptx_space space, uint64_t address,
                             uint64_t size, bool write);
uint64_t machine_window(enum ptx_space space);
/* Where a variable or a function is. `values` are those of the present call. */
uint64_t machine_address(struct machine *machine, const uint64_t *values, struct symbol *symbol);
uint64_t *machine_enter(struct machine *machine, const struct function *function);

/* execute.c. `values` has each register, and each local variable's address, by id. */
void machine_execute(struct machine *machine, const struct function *function, uint64_t *values);

#endif
