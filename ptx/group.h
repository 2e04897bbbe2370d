/* Gathers a block's accesses into checks: those at constant distances from each other share one. */
#ifndef PTX_GROUP_H
#define PTX_GROUP_H

#include "ptx/origin.h"

struct member {
    struct member *next;
    uint32_t position;
    const struct access *access;
    int64_t offset; /* from the base of the first member */
};

struct check {
    struct check *next; /* in its block, by position */
    struct member first, *last;
    /* From the first member's base: the bytes to be held in bounds, and one that must be aligned.
     */
    int64_t low, high, anchor;
    uint32_t alignment;
    bool write;
    enum ptx_bound bound;
    const struct symbol *object; /* the parameter or the variable */
    bool may_stray;              /* from its argument into another */
    bool may_leave;              /* the arguments, for a further buffer */
    uint32_t site;               /* NOWHERE until it has been emitted */
    bool hoisted;                /* in the copy of a loop that is being emitted */
};

struct checks {
    const struct check **of; /* by instruction: of its last access, or NULL if that needs none */
    bool searches;           /* one needs the further buffers */
    bool searches_frames, may_write_variable; /* the latter in global memory */
};

/* Gives each block its list. */
struct checks group_accesses(struct flow *flow);

#endif
