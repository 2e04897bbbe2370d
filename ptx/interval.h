/* Code that works out, before a loop, every value that a register can take inside it. */
#ifndef PTX_INTERVAL_H
#define PTX_INTERVAL_H

#include "ptx/emit.h"

/* The names of registers. The values are `low` plus a multiple of the lowest bit of `grain`, up to
 * `span`, which is below 2^31, and they wrap as the register does. That holds only if `valid`. */
struct interval {
    const char *low;          /* NULL if nothing is known */
    const char *span, *grain; /* NULL if there is just one value */
    const char *valid;        /* NULL for always */
    unsigned bits;
    bool is_literal;
    uint32_t literal; /* the low bits of its one value */
};

struct evaluation {
    struct emitter *emitter;
    struct loop *loop;
    unsigned depth;
    /* While it is not 0 only single values are sought, so that the search for a step does not ask
     * for the values that depend on that step. */
    unsigned singles;
    /* Where to go if the loop ends within two turns, and the test would cost more than it saves. */
    const char *if_short;
};

struct evaluation evaluation_of(struct emitter *emitter, struct loop *loop);
/* Of a register, as the instruction at `position` of `block` reads it. */
struct interval interval_of(struct evaluation *evaluation, const struct symbol *reg,
                            const struct block *block, uint32_t position);
/* The same for an operand, which may be an integer of `bits`. */
struct interval interval_of_operand(struct evaluation *evaluation, struct span operand,
                                    uint32_t position, unsigned bits);

/* induction.c */
/* From 0 to the most times that the loop, this one or one inside it, can go back to its header. */
struct interval turns_of(struct evaluation *evaluation, struct loop *loop);
/* Of a register at the header of a loop that adds the same to it in each turn. */
struct interval interval_at_header(struct evaluation *evaluation, struct loop *loop,
                                   const struct symbol *reg);

/* arithmetic.c: each gives nothing if it is given nothing. */
const char *both_hold(struct emitter *emitter, const char *a, const char *b);
struct interval interval_constant(struct emitter *emitter, int64_t value, unsigned bits);
struct interval interval_add(struct emitter *emitter, struct interval a, struct interval b);
/* One of the two must be a single value. */
struct interval interval_multiply(struct emitter *emitter, struct interval a, struct interval b);
struct interval interval_resize(struct emitter *emitter, struct interval a, unsigned bits,
                                bool is_signed);
struct interval interval_shift_right(struct emitter *emitter, struct interval a, unsigned shift,
                                     bool is_signed);
/* `opcode` is "or" or "xor", with a single value that must lie below the grain. */
struct interval interval_low_bits(struct emitter *emitter, const char *opcode, struct interval a,
                                  struct interval b);

#endif
