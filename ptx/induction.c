/* Registers that a loop adds the same to in each turn, and the number of turns that follows. */
#include "ptx/interval.h"

enum { LONGEST_CHAIN = 64 };

/* What has been worked out for a loop: of a register at its header, or with none, of its turns. */
struct induction {
    struct induction *next;
    const struct symbol *reg;
    struct interval interval;
};

/* A register's value: what `base` held at the header, plus an offset. */
struct progress {
    const struct symbol *base;
    struct interval offset;
};

static const struct interval nothing;

static bool is_single(struct interval interval) {
    return interval.low && !interval.span;
}

/* One step back through a move, or an addition or a subtraction of a single value. */
static const struct symbol *step_back(struct evaluation *evaluation, uint32_t position,
                                      struct interval *offset) {
    struct emitter *emitter = evaluation->emitter;
    const struct instruction *at = &emitter->function->code[position];
    if (at->name.end != at->name.first + 2 || !modifier(at, ".s32 .u32 .b32 .s64 .u64 .b64 ") ||
        !plain_register(at->operands[0]))
        return NULL;
    if (is_op(at, "mov") && at->operand_count == 2)
        return plain_register(at->operands[1]);
    if (!token_among(at->name.first, "add sub ") || at->operand_count != 3)
        return NULL;
    for (int k = 2; k >= (is_op(at, "add") ? 1 : 2); k--) {
        evaluation->singles++;
        struct interval added =
            interval_of_operand(evaluation, at->operands[k], position, offset->bits);
        evaluation->singles--;
        if (!is_single(added))
            continue;
        if (is_op(at, "sub"))
            added = interval_multiply(emitter, added, interval_constant(emitter, -1, added.bits));
        *offset = interval_add(emitter, *offset, added);
        return plain_register(at->operands[3 - k]);
    }
    return NULL;
}

static struct progress progress_of(struct evaluation *evaluation, const struct loop *loop,
                                   const struct symbol *reg, const struct block *block,
                                   uint32_t position) {
    struct flow *flow = evaluation->emitter->flow;
    if (!reg || (reg->bits != 32 && reg->bits != 64))
        return (struct progress){0};
    struct interval offset = interval_constant(evaluation->emitter, 0, reg->bits);
    for (int i = 0; i < LONGEST_CHAIN && reg && reg->bits == offset.bits && !reg->floating; i++) {
        struct source source = source_of(flow, loop, reg, block, position);
        if (source.kind == FROM_HEADER && source.loop == loop)
            return (struct progress){reg, offset};
        if (source.kind != FROM_INSTRUCTION)
            break;
        block = flow->block_of[position = source.position];
        reg = step_back(evaluation, position, &offset);
    }
    return (struct progress){0};
}

static struct interval step_of(struct evaluation *evaluation, const struct loop *loop,
                               const struct symbol *reg) {
    if (!loop->latch)
        return nothing;
    struct progress progress = progress_of(evaluation, loop, reg, loop->latch, loop->latch->end);
    return progress.base == reg ? progress.offset : nothing;
}

static struct interval start_of(struct evaluation *evaluation, const struct loop *loop,
                                const struct symbol *reg) {
    if (loop == evaluation->loop)
        return (struct interval){symbol_name(evaluation->emitter->arena, reg), .bits = reg->bits};
    return loop->entry ? interval_of(evaluation, reg, loop->entry, loop->entry->end) : nothing;
}

/* The loop goes on while `start + turn * step` compares so with `limit`. The division only
 * proposes a turn. What is relied on is that the comparison fails there, however it wraps. */
static struct interval count_turns(struct emitter *emitter, const char *comparison, char sign,
                                   struct interval start, struct interval step,
                                   struct interval limit) {
    unsigned bits = start.bits;
    const char *distance = temporary(emitter, bits), *stride = temporary(emitter, bits);
    struct interval turns = {interval_constant(emitter, 0, 32).low, .bits = 32};
    turns.grain = interval_constant(emitter, 1, 32).low;
    turns.span = temporary(emitter, 32);
    emit(emitter, "sub.s%u %s, %s, %s; setp.lt.s%u #q, %s, 0; @#q neg.s%u %s, %s; abs.s%u %s, %s;",
         bits, distance, limit.low, start.low, bits, step.low, bits, distance, distance, bits,
         stride, step.low);
    const char *narrow = bits == 64 ? "cvt.u32.u64" : "mov.b32";
    emit(emitter, "%s #u, %s; %s #v, %s; sub.s32 #u, #u, %d;", narrow, distance, narrow, stride,
         comparison[1] != 'e' || comparison[0] == 'n');
    /* ptxas does not make this division cheap by itself. */
    uint32_t literal = step.is_literal ? MIN(step.literal, -step.literal) : 0;
    if (__builtin_popcount(literal) == 1)
        emit(emitter, "shr.u32 #u, #u, %d; add.s32 #u, #u, 1;", __builtin_ctz(literal));
    else
        emit(emitter, "div.u32 #u, #u, #v; add.s32 #u, #u, 1;");
    emit(emitter, "setp.%s.%c%u #q, %s, %s; selp.b32 %s, #u, 0, #q;", comparison, sign, bits,
         start.low, limit.low, turns.span);
    struct interval last =
        interval_resize(emitter, (struct interval){turns.span, .bits = 32}, bits, false);
    last = interval_add(emitter, start, interval_multiply(emitter, last, step));
    const char *ends = temporary(emitter, 1);
    emit(emitter, "setp.%s.%c%u #q, %s, %s; setp.ge.and.s32 %s, %s, 0, !#q;", comparison, sign,
         bits, last.low, limit.low, ends, turns.span);
    turns.valid = both_hold(emitter, ends, both_hold(emitter, last.valid, limit.valid));
    return turns;
}

static struct interval turns_by_comparison(struct evaluation *evaluation, const struct loop *loop,
                                           uint32_t position, bool goes_on_if) {
    /* An index's first bit negates it, and its second swaps the sides. */
    static const char *const comparisons[] = {"lt", "ge", "gt", "le", "ne", "eq", "ne", "eq"};
    struct emitter *emitter = evaluation->emitter;
    const struct instruction *at = &emitter->function->code[position];
    const struct token *type = at->name.end - 1;
    if (at->name.end != at->name.first + 3 || !token_among(type, ".s32 .u32 .b32 .s64 .u64 .b64 "))
        return nothing;
    unsigned index = 0;
    while (index < 6 && !token_is(type - 1, FORMAT(emitter, ".%s", comparisons[index])))
        index++;
    for (unsigned side = 0; side < 2 && index < 6; side++) {
        const char *comparison = comparisons[index ^ !goes_on_if ^ 2 * side];
        struct progress counter =
            progress_of(evaluation, loop, plain_register(at->operands[1 + side]),
                        emitter->flow->block_of[position], position);
        if (!counter.base || *comparison == 'e')
            continue;
        struct interval step = step_of(evaluation, loop, counter.base);
        struct interval start =
            interval_add(emitter, start_of(evaluation, loop, counter.base), counter.offset);
        evaluation->singles++;
        struct interval limit =
            interval_of_operand(evaluation, at->operands[2 - side], position, counter.base->bits);
        evaluation->singles--;
        if (!is_single(step) || !is_single(start) || !is_single(limit))
            continue;
        char sign = type->text[1] == 's' ? 's' : 'u';
        if (evaluation->if_short && loop == evaluation->loop) {
            emit(emitter, "setp.%s.%c%u #ok, %s, %s;", comparison, sign, start.bits,
                 interval_add(emitter, start, step).low, limit.low);
            emit(emitter, "activemask.b32 #v; vote.sync.any.pred #q, #ok, #v; @!#q bra %s;",
                 evaluation->if_short);
        }
        return count_turns(emitter, comparison, sign, start, step, limit);
    }
    return nothing;
}

/* If the loop is left unless the predicate, as read at `position`, is `goes_on_if`. */
static struct interval turns_by_predicate(struct evaluation *evaluation, const struct loop *loop,
                                          const struct symbol *predicate, uint32_t position,
                                          bool goes_on_if, unsigned depth) {
    struct flow *flow = evaluation->emitter->flow;
    if (!predicate || depth > 2)
        return nothing;
    struct source source = source_of(flow, loop, predicate, flow->block_of[position], position);
    const struct instruction *at = &flow->function->code[source.position];
    if (source.kind != FROM_INSTRUCTION || !plain_register(at->operands[0]))
        return nothing;
    if (is_op(at, "setp") && at->operand_count == 3)
        return turns_by_comparison(evaluation, loop, source.position, goes_on_if);
    struct interval turns = nothing;
    if (is_op(at, "not") || is_op(at, goes_on_if ? "and" : "or"))
        for (uint32_t k = 1; k < at->operand_count && !turns.low; k++)
            turns = turns_by_predicate(evaluation, loop, plain_register(at->operands[k]),
                                       source.position, goes_on_if != is_op(at, "not"), depth + 1);
    return turns;
}

/* Any way out that each turn passes gives a bound. */
static struct interval find_turns(struct evaluation *evaluation, const struct loop *loop) {
    struct flow *flow = evaluation->emitter->flow;
    struct interval turns = nothing;
    for (const struct block *block = loop->latch; block && !turns.low && spend(flow, 1);
         block = block == loop->header ? NULL : block->dominator) {
        const struct instruction *last = &flow->function->code[block->end - 1];
        if (block->loop != loop || !is_op(last, "bra") || !last->guard)
            continue;
        bool jumps_within = loop_contains(loop, block->successors[0]);
        if (jumps_within != loop_contains(loop, block->successors[1]))
            turns = turns_by_predicate(evaluation, loop, last->guard->symbol, block->end - 1,
                                       jumps_within != last->negated, 0);
    }
    return turns;
}

static struct interval find_values(struct evaluation *evaluation, struct loop *loop,
                                   const struct symbol *reg) {
    struct emitter *emitter = evaluation->emitter;
    struct interval turns = turns_of(evaluation, loop);
    struct interval step = turns.low ? step_of(evaluation, loop, reg) : nothing;
    if (!step.low)
        return nothing;
    turns = interval_resize(emitter, turns, reg->bits, false);
    return interval_add(emitter, start_of(evaluation, loop, reg),
                        interval_multiply(emitter, turns, step));
}

struct interval interval_at_header(struct evaluation *evaluation, struct loop *loop,
                                   const struct symbol *reg) {
    struct emitter *emitter = evaluation->emitter;
    if (loop->evaluation != emitter->evaluation)
        loop->inductions = NULL;
    loop->evaluation = emitter->evaluation;
    struct induction *induction = loop->inductions;
    while (induction && induction->reg != reg && spend(emitter->flow, 1))
        induction = induction->next;
    if (induction)
        return induction->reg == reg ? induction->interval : nothing;
    induction = ARENA_NEW(emitter->arena, struct induction);
    *induction = (struct induction){loop->inductions, reg, nothing};
    loop->inductions = induction;
    return induction->interval =
               reg ? find_values(evaluation, loop, reg) : find_turns(evaluation, loop);
}

struct interval turns_of(struct evaluation *evaluation, struct loop *loop) {
    return interval_at_header(evaluation, loop, NULL);
}
