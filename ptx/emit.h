/* What the parts that write a guarded function share.
 *
 * In their formats, # begins the name of a register of the guards' own. #launch is the address of
 * the struct ptx_launch, #frames that of the list of local variables, and #budget the work that is
 * left until the next poll. The others are scratch: #a #b #e #x of 64 bits, #u #v #y of 32, and the
 * predicates #ok #on #q. */
#ifndef PTX_EMIT_H
#define PTX_EMIT_H

#include "ptx/group.h"
#include "ptx/review.h"

enum { POLL_WORK = 1 << 14 }; /* between two polls, in instructions or thereabouts */

/* The parts of an image, as they grow. */
struct output {
    struct arena *arena, *scratch; /* the latter lasts for one function */
    const struct survey *survey;
    struct vector kernels, sites, strings;
    struct vector definitions;
    uint32_t *files; /* each file's string, by its number */
    uint32_t file_count;
    bool prints, asserts, barriers;
};

struct emitter {
    struct arena *arena;
    struct output *output;
    const struct function *function;
    struct flow *flow;
    struct checks checks;
    uint64_t pointers;
    struct vector declarations, hot, cold, *to; /* the cold code goes after all the rest */
    uint32_t labels, temporaries;
    bool *polls_after; /* by instruction */
    bool whole_warp; /* no thread of the warp can have left, in the copy of a loop being emitted */
    uint32_t *clash, *moved, moving; /* see block.c */
    struct known *known;             /* see interval.c */
    uint32_t evaluation;
    uint32_t *last_sum;     /* see product.c */
    struct vector products; /* of the block so far, that may still have a sum to come */
};

/* emit.c */
void emit(struct emitter *emitter, const char *format, ...) PRINTF(2, 3);
#define FORMAT(emitter, ...) arena_format((emitter)->arena, __VA_ARGS__)
const char *symbol_name(struct arena *arena, const struct symbol *symbol);
const char *spell(struct arena *arena, struct span span);
/* A new register of 1, 16, 32 or 64 bits. */
const char *temporary(struct emitter *emitter, unsigned bits);
/* "@p ", "@!p " or "". */
const char *guard_of(struct emitter *emitter, const struct instruction *instruction);
/* Where `from` goes to get to `to`, in the copies of loops that are being emitted. */
const char *label_of(struct emitter *emitter, const struct block *from, const struct block *to);
uint32_t output_string(struct output *output, const char *text, size_t length);
uint32_t add_site(struct emitter *emitter, uint32_t position, struct ptx_site site);
/* Ends the thread, with a verdict if it is the first. */
void emit_verdict(struct emitter *emitter, uint32_t site, const char *address, const char *extent);
/* The same in the cold code, unless #ok. */
void emit_demand(struct emitter *emitter, uint32_t position, enum ptx_site_kind kind);
/* Ends the thread if its job is over, and else goes to the label. */
void emit_poll(struct emitter *emitter, uint32_t position, const char *onward);
/* Takes `work` from the budget, and polls if that spends it. */
void emit_charge(struct emitter *emitter, uint32_t position, const char *work);

/* check.c */
/* Sets #ok if the check holds when its base is `address`, a register like that base, and its
 * accesses reach `extent` bytes further: a register of 64 bits, or NULL. */
void emit_test(struct emitter *emitter, const struct check *check, const char *address,
               const char *extent);
/* How far the rows of a matrix reach beyond the first. It sets #on if they are aligned. */
const char *emit_rows(struct emitter *emitter, const struct access *access, const char *stride);
/* The base in a register. */
const char *emit_base(struct emitter *emitter, const struct access *access);
void emit_check(struct emitter *emitter, struct check *check);
/* The variable's address, of 64 bits. */
void emit_address(struct emitter *emitter, const char *into, const struct symbol *variable,
                  bool generic);

/* instruction.c */
/* The thread that was to set up an mbarrier may have left, and using one that is not set up can
 * fault. So the others poll after the barrier at which they would have waited for it. */
void find_barrier_polls(struct emitter *emitter);
void emit_instruction(struct emitter *emitter, uint32_t position);

/* product.c */
struct product {
    uint32_t position;
    const char *again;
};
/* For each product, the last instruction of its block that it could be fused into, or 0. */
void find_products(struct emitter *emitter);
/* Before such a product is written out. */
void note_product(struct emitter *emitter, uint32_t position);
/* After a branch that was put before `position`. */
void repeat_products(struct emitter *emitter, uint32_t position);

/* block.c */
void find_clashes(struct emitter *emitter);
/* With no `work` it does not poll. */
void emit_block(struct emitter *emitter, const struct block *block, uint32_t work);

/* loop.c */
void emit_members(struct emitter *emitter, struct block *members, bool may_copy);

/* function.c: it and all that it calls. A kernel gets its entry in `output->kernels`. */
void emit_function(struct output *output, struct function *function);

/* support.c: what guarded code calls. */
void emit_support(const struct output *output, struct vector *text);

void vector_format(struct arena *arena, struct vector *text, const char *format, ...) PRINTF(3, 4);

#endif
