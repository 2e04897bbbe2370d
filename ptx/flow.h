/* A function's blocks, dominators and loops, and where its registers are written. */
#ifndef PTX_FLOW_H
#define PTX_FLOW_H

#include "ptx/opcode.h"

#define NOWHERE UINT32_MAX

struct block {
    uint32_t first, end; /* its instructions */
    struct block **successors, **predecessors;
    uint32_t successor_count, predecessor_count;
    bool falls_through;
    bool polls;     /* every cycle passes through such a block */
    uint32_t order; /* in reverse postorder, from 1; 0 if it is never reached */
    uint32_t mark;
    struct block *dominator;
    uint32_t rank, dominated; /* those that it dominates have the next ranks */
    struct loop *loop;        /* the innermost around it */
    struct block *next; /* among the members of that loop; for a header, of the loop around it */
    struct check *checks;
};

struct loop {
    struct block *header;
    struct block *entry, *latch; /* the header's predecessors, or NULL where there are several */
    struct block *members;       /* without the header, and with those of the next loops inside */
    struct loop *outer;
    bool has_inner;
    uint32_t copy;                /* that is being emitted */
    struct induction *inductions; /* see induction.c */
    uint32_t evaluation;
};

struct flow {
    struct arena *arena;
    const struct function *function;
    struct block *blocks; /* the first and the last are empty */
    uint32_t block_count;
    struct block **block_of, **ordered, **stack;
    uint32_t ordered_count;
    struct block *members;          /* outside any loop */
    uint32_t *writes, *writes_from; /* each register's, in rising order */
    /* What is left for analyses that only save checks. It keeps their cost in step with the code.
     */
    int64_t fuel;
    uint32_t mark;
};

/* A function whose cycles are not all natural loops, or that runs out of fuel, has no loops. */
struct flow *flow_of(struct arena *arena, const struct function *function);

/* Never, in a function that has no loops for those reasons. */
static inline bool dominates(const struct block *above, const struct block *block) {
    return block->rank - above->rank < above->dominated;
}

static inline bool spend(struct flow *flow, int64_t fuel) {
    return (flow->fuel -= fuel) > 0;
}

static inline bool loop_contains(const struct loop *loop, const struct block *block) {
    const struct loop *around = block->loop;
    while (around && around != loop)
        around = around->outer;
    return around;
}

/* Where an instruction names the registers that it may write. */
static inline struct span results_of(const struct instruction *instruction) {
    bool has = instruction->operand_count && !token_is(instruction->operands->first, "[") &&
               (!(instruction->traits & BARRIER) || modifier(instruction, ".red "));
    return has ? instruction->operands[0] : (struct span){0};
}

static inline struct symbol *register_at(const struct token *token) {
    return token->symbol && token->symbol->kind == SYMBOL_REGISTER ? token->symbol : NULL;
}

/* writes.c */
void find_writes(struct flow *flow);
/* The last instruction of `block`, before `position`, that writes the register; or NOWHERE. */
uint32_t write_before(const struct flow *flow, const struct symbol *reg, const struct block *block,
                      uint32_t position);
/* The instruction that writes it, if only one does; or NULL. */
const struct instruction *only_write(const struct flow *flow, const struct symbol *reg);
/* Whether an operand is an integer, or a register that is only ever set to one. */
bool constant_of(const struct flow *flow, struct span operand, int64_t *value);

/* Where the value that a register has at some point comes from. */
struct source {
    enum { FROM_ANYWHERE, FROM_OUTSIDE, FROM_INSTRUCTION, FROM_HEADER } kind;
    uint32_t position;
    struct loop *loop; /* whose header it had that value at */
};
/* FROM_OUTSIDE if nothing in `within` writes it. */
struct source source_of(struct flow *flow, const struct loop *within, const struct symbol *reg,
                        const struct block *block, uint32_t position);

#endif
