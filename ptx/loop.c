/* Writes out loops. Where it pays, a loop is written twice: a test before it, of every address that
 * it will reach, picks a copy without those checks or else the one with all of them. So the test
 * may be too strict without raising a false alarm. */
#include "ptx/interval.h"

enum {
    LOAD_WORK = 8,
    WAIT_WORK = POLL_WORK / 64,
    SLEEP_WORK = POLL_WORK / 16,
    MOST_UNPOLLED_WORK = 1 << 20,
    SHORT_BODY = 100, /* a poll in each turn of a longer one costs nothing to speak of */

    LONGEST_REMAINDER = 7
};

/* What a loop holds, with the loops inside it. */
struct contents {
    uint32_t work; /* of one turn, without theirs */
    bool calls, sleeps, aligned, whole_warp;
    bool leaves; /* a thread can end in it, other than by a check */
    size_t checks;
};

static uint32_t work_of(const struct instruction *instruction) {
    if (instruction->traits & SLEEPS || is_op(instruction, "call"))
        return SLEEP_WORK;
    return instruction->traits & WAITS ? WAIT_WORK : instruction->traits & LOAD ? LOAD_WORK : 1;
}

static const struct block *next_member(const struct loop *loop, const struct block *block) {
    return block == loop->header ? loop->members : block->next;
}

static void add_contents(const struct emitter *emitter, const struct loop *loop, bool top,
                         struct contents *contents) {
    for (const struct block *block = loop->header; block; block = next_member(loop, block)) {
        if (block->loop != loop) {
            add_contents(emitter, block->loop, false, contents);
            continue;
        }
        for (const struct check *check = block->checks; check; check = check->next)
            contents->checks += !check->hoisted;
        for (uint32_t i = block->first; i < block->end; i++) {
            const struct instruction *at = &emitter->function->code[i];
            contents->work = MIN(contents->work + (top ? work_of(at) : 0), MOST_UNPOLLED_WORK);
            contents->calls |= is_op(at, "call");
            contents->leaves |= at->traits & ENDS_BLOCK && !is_op(at, "bra");
            contents->leaves |= is_counted_barrier(at) || emitter->polls_after[i];
            contents->sleeps |= at->traits & SLEEPS;
            contents->aligned |= at->traits & ALIGNED;
            contents->whole_warp |= at->accesses && at->accesses->whole_warp;
        }
    }
}

/* Whether a block that each turn passes before it can leave has an aligned instruction. */
static bool starts_aligned(struct emitter *emitter, const struct loop *loop) {
    const struct block *top = loop->latch;
    for (const struct block *block = loop->header; block && top; block = next_member(loop, block))
        for (uint32_t k = 0; k < block->successor_count; k++)
            while (!loop_contains(loop, block->successors[k]) && top != loop->header &&
                   !dominates(top, block))
                top = top->dominator;
    for (; top; top = top == loop->header ? NULL : top->dominator)
        for (uint32_t i = top->first; i < top->end; i++)
            if (emitter->function->code[i].traits & ALIGNED && !emitter->function->code[i].guard)
                return true;
    return false;
}

/* The turns that are left over when nvcc unrolls a loop: it counts them down from `n & 3`. */
static bool is_remainder(const struct emitter *emitter, const struct loop *loop) {
    const struct flow *flow = emitter->flow;
    const struct instruction *code = emitter->function->code;
    for (uint32_t i = loop->header->first; i < loop->header->end && !loop->has_inner; i++) {
        const struct symbol *counter = is_op(&code[i], "setp") && code[i].operand_count == 3
                                           ? plain_register(code[i].operands[1])
                                           : NULL;
        if (!counter || flow->writes_from[counter->id + 1] != flow->writes_from[counter->id] + 2)
            continue;
        for (uint32_t k = 0; k < 2; k++) {
            const struct instruction *write =
                &code[flow->writes[flow->writes_from[counter->id] + k]];
            int64_t mask;
            if (is_op(write, "and") && write->operand_count == 3 &&
                span_integer(write->operands[2], &mask) && mask >= 0 && mask <= LONGEST_REMAINDER)
                return true;
        }
    }
    return false;
}

struct plan {
    struct evaluation evaluation;
    const char *passes;
    struct vector hoisted; /* of struct check * */
};

static void hoist(struct plan *plan, const struct block *block, struct check *check) {
    struct emitter *emitter = plan->evaluation.emitter;
    const struct access *access = check->first.access;
    uint32_t position = check->first.position;
    const struct instruction *instruction = &emitter->function->code[position];
    if (check->hoisted || access->extent > EXTENT_ROWS)
        return;
    struct interval guard = {0};
    if (instruction->guard) {
        guard = interval_of(&plan->evaluation, instruction->guard->symbol, block, position);
        if (!guard.low || guard.span)
            return;
    }
    struct interval base = access->base && access->base->kind == SYMBOL_REGISTER
                               ? interval_of(&plan->evaluation, access->base, block, position)
                               : (struct interval){.low = emit_base(emitter, access)};
    if (!base.low)
        return;
    const char *extent = NULL;
    if (access->extent) {
        struct interval stride =
            interval_of_operand(&plan->evaluation, access->amount, position, 32);
        if (!stride.low || stride.span)
            return;
        extent = emit_rows(emitter, access, stride.low);
        base.valid = both_hold(emitter, base.valid, stride.valid);
    }
    if (base.span) {
        emit(emitter, "cvt.u64.u32 #x, %s; add.s64 #x, #x, %s;", base.span, extent ? extent : "0");
        extent = "#x";
    }
    emit_test(emitter, check, base.low, extent);
    if (base.span)
        emit(emitter, "and.b32 #v, %s, %u; setp.eq.and.u32 #ok, #v, 0, #ok;", base.grain,
             check->alignment - 1);
    const char *holds =
        both_hold(emitter, both_hold(emitter, "#ok", base.valid), access->extent ? "#on" : NULL);
    if (guard.low)
        emit(emitter, "or.pred %s, %s, %s%s;", holds, holds, instruction->negated ? "" : "!",
             guard.low);
    emit(emitter, "and.pred %s, %s, %s;", plan->passes, plan->passes,
         both_hold(emitter, holds, guard.valid));
    check->hoisted = true;
    vector_add(emitter->arena, &plan->hoisted, &check, sizeof(struct check *));
}

/* Only accesses that every turn makes, or none does. One under a condition often has that condition
 * to keep it in bounds, and would fail the test for all the others. */
static void hoist_all(struct plan *plan, const struct loop *loop) {
    for (const struct block *block = loop->header; block; block = next_member(loop, block)) {
        if ((block->loop == loop && !block->checks) || !dominates(block, loop->latch))
            continue;
        if (block->loop != loop && block->loop->latch)
            hoist_all(plan, block->loop);
        for (struct check *check = block->checks; check && block->loop == loop; check = check->next)
            hoist(plan, block, check);
    }
}

static void emit_copy(struct emitter *emitter, struct loop *loop, uint32_t copy, uint32_t work,
                      bool may_copy) {
    loop->copy = copy;
    emit_block(emitter, loop->header, work);
    emit_members(emitter, loop->members, may_copy);
}

/* Writes the test and the fast copy, or nothing. */
static void emit_fast_copy(struct emitter *emitter, struct loop *loop,
                           const struct contents *contents, const char *exact) {
    size_t start = emitter->hot.size;
    struct plan plan = {evaluation_of(emitter, loop), temporary(emitter, 1), {0}};
    plan.evaluation.if_short = contents->aligned ? NULL : exact;
    struct interval turns = turns_of(&plan.evaluation, loop);
    bool unpolled = turns.low && !loop->has_inner && !contents->sleeps;

    if (unpolled)
        emit(emitter, "setp.lt.and.u32 %s, %s, %u, %s;", plan.passes, turns.span,
             MOST_UNPOLLED_WORK / MAX(contents->work, 1), turns.valid);
    else
        emit(emitter, "setp.eq.u32 %s, 0, 0;", plan.passes);
    hoist_all(&plan, loop);
    struct check **hoisted = (struct check **)plan.hoisted.bytes;
    size_t count = plan.hoisted.size / sizeof(struct check *);
    if (!count && !(unpolled && contents->work < SHORT_BODY)) {
        emitter->hot.size = start;
        return;
    }
    if (unpolled) {
        emit(emitter, "mad.lo.u32 #y, %s, %u, %u; selp.b32 #y, #y, 0, %s;", turns.span,
             contents->work, contents->work, plan.passes);
        emit_charge(emitter, loop->latch->end - 1, "#y");
    }
    if (contents->whole_warp && unpolled && count == contents->checks && !contents->leaves) {
        emit(emitter, "vote.sync.ballot.b32 #v, %s, -1; setp.eq.u32 #q, #v, -1; @!#q bra %s;",
             plan.passes, exact);
        emitter->whole_warp = true;
    } else {
        /* Threads that run together choose together: all of a warp, if they are about to meet. */
        emit(emitter, "%s vote.sync.all.pred #q, %s, #v; @!#q bra %s;",
             contents->aligned ? "mov.b32 #v, -1;" : "activemask.b32 #v;", plan.passes, exact);
    }
    emit_copy(emitter, loop, ++emitter->labels, unpolled ? 0 : contents->work, true);
    emitter->whole_warp = false;
    for (size_t i = 0; i < count; i++)
        hoisted[i]->hoisted = false;
}

static void emit_loop(struct emitter *emitter, struct loop *loop, bool may_copy) {
    struct contents contents = {0};
    add_contents(emitter, loop, true, &contents);
    emit(emitter, "%s:", label_of(emitter, emitter->flow->blocks, loop->header));
    uint32_t exact = loop->copy = ++emitter->labels;
    size_t before = emitter->hot.size;
    if (may_copy && loop->latch && !contents.calls && !is_remainder(emitter, loop) &&
        (!contents.aligned || starts_aligned(emitter, loop)))
        emit_fast_copy(emitter, loop, &contents, label_of(emitter, loop->header, loop->header));
    emit_copy(emitter, loop, exact, contents.work, may_copy && before == emitter->hot.size);
}

void emit_members(struct emitter *emitter, struct block *members, bool may_copy) {
    for (const struct block *block = members; block; block = block->next) {
        if (block->loop && block->loop->header == block)
            emit_loop(emitter, block->loop, may_copy);
        else
            emit_block(emitter, block, block->polls ? WAIT_WORK : 0);
    }
}
