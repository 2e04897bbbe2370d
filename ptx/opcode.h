/* What each instruction does that matters to a guard. One that is not listed cannot be guarded. */
#ifndef PTX_OPCODE_H
#define PTX_OPCODE_H

#include "ptx/syntax.h"

enum trait {
    KNOWN = 1 << 0,
    PURE = 1 << 1,       /* its result depends on its operands alone */
    LOAD = 1 << 2,       /* a plain load, which may pass others */
    ORDERED = 1 << 3,    /* no load may pass it */
    COLLECTIVE = 1 << 4, /* it involves other threads */
    ALIGNED = 1 << 5,    /* all of a warp must be at this very instruction */
    ENDS_BLOCK = 1 << 6,
    WAITS = 1 << 7, /* typical of a loop that waits for another thread */
    SLEEPS = 1 << 8,
    BARRIER = 1 << 9, /* of a block */
};

enum extent {
    EXTENT_FIXED,
    EXTENT_ROWS,    /* `rows` more of them, each `amount` elements after the last */
    EXTENT_PARTIAL, /* `amount` bytes, at most `size` */
    EXTENT_UNLESS,  /* none if the predicate `amount` holds */
};

/* A part of memory that an instruction touches. */
struct access {
    struct access *next;
    unsigned spaces; /* where it may lie: more than one only for a generic address */
    bool generic, write, whole_warp;
    struct symbol *base; /* a register, a variable, or NULL for an absolute address */
    int64_t offset;
    uint32_t size, alignment;
    uint32_t lanes; /* if only the first lanes of a warp give an address */
    enum extent extent;
    struct span amount;
    uint32_t rows, element_bits;
};

/* Sets its traits and its accesses. Returns false if it cannot be guarded. */
bool decode_instruction(struct arena *arena, const struct function *function,
                        struct instruction *instruction);

#endif
