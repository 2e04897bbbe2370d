/* Follows additions of constants through a block, to find the accesses that share a base. */
#include "ptx/group.h"

enum { MOST_OPEN = 24, FARTHEST = 1 << 24 };

/* `root` as the instruction at `version` left it, plus `offset`. */
struct alias {
    const struct symbol *root;
    uint32_t version;
    int64_t offset;
};

struct open_check {
    struct check *check;
    struct alias base;
    uint32_t guard_version;
};

struct grouping {
    struct flow *flow;
    const struct origin *origins;
    struct alias *aliases; /* by instruction, of its result */
    struct checks checks;
    struct block *block;
    struct check **tail;
    struct open_check open[MOST_OPEN]; /* the latest, in a ring */
    uint32_t opened;
};

/* What an earlier block computed counts too, between registers that are each written in one place,
 * which dominates the read: the root cannot then have changed since. */
static struct alias alias_of(const struct grouping *grouping, const struct symbol *symbol,
                             uint32_t position) {
    const struct flow *flow = grouping->flow;
    if (!symbol || symbol->kind != SYMBOL_REGISTER)
        return (struct alias){symbol, NOWHERE, 0};
    uint32_t write = write_before(flow, symbol, grouping->block, position);
    if (write != NOWHERE)
        return grouping->aliases[write].root ? grouping->aliases[write]
                                             : (struct alias){symbol, write, 0};
    const struct instruction *only = only_write(flow, symbol);
    write = only ? (uint32_t)(only - flow->function->code) : NOWHERE;
    if (!only || flow->block_of[write] == grouping->block ||
        !dominates(flow->block_of[write], grouping->block))
        return (struct alias){symbol, NOWHERE, 0};
    struct alias alias = grouping->aliases[write];
    bool lasts = alias.root && alias.version != NOWHERE && only_write(flow, alias.root);
    return lasts ? alias : (struct alias){symbol, write, 0};
}

static void note_alias(struct grouping *grouping, uint32_t position) {
    const struct instruction *at = &grouping->flow->function->code[position];
    int64_t added = 0;
    if (at->guard || at->name.end != at->name.first + 2 ||
        !modifier(at, ".s32 .u32 .b32 .s64 .u64 .b64 ") ||
        !(is_op(at, "add") ? at->operand_count == 3 && span_integer(at->operands[2], &added)
                           : is_op(at, "mov") && at->operand_count == 2))
        return;
    const struct symbol *to = plain_register(at->operands[0]),
                        *from = plain_register(at->operands[1]);
    if (!to || !from || to->bits != from->bits || added < -FARTHEST || added > FARTHEST)
        return;
    grouping->aliases[position] = alias_of(grouping, from, position);
    grouping->aliases[position].offset += added;
}

/* nvcc passes even a constant stride or size in a register. */
static void fix_extent(const struct flow *flow, struct access *access) {
    int64_t amount;
    if (!access->extent || !constant_of(flow, access->amount, &amount) || amount < 0 ||
        amount > FARTHEST / 256)
        return;
    uint32_t stride_bits = (uint32_t)amount * access->element_bits;
    if (access->extent == EXTENT_ROWS && stride_bits % (8 * access->alignment) == 0) {
        access->size += access->rows * (stride_bits / 8);
        access->extent = EXTENT_FIXED;
    } else if (access->extent == EXTENT_PARTIAL && amount >= access->size) {
        access->extent = EXTENT_FIXED;
    }
}

/* Triton gives an access a guard even if it always holds. */
static void drop_idle_guard(const struct flow *flow, struct instruction *instruction) {
    int64_t value;
    if (instruction->accesses && instruction->guard && !instruction->negated &&
        constant_of(flow, (struct span){instruction->guard, instruction->guard + 1}, &value) &&
        value == -1)
        instruction->guard = NULL;
}

static bool is_safe(const struct access *access) {
    const struct symbol *variable = access->base;
    return variable && variable->kind == SYMBOL_VARIABLE &&
           (variable->parameter || (!variable->external && !access->extent && access->offset >= 0 &&
                                    (uint64_t)access->offset + access->size <= variable->size &&
                                    access->offset % access->alignment == 0 &&
                                    variable->alignment % access->alignment == 0));
}

static void choose_bound(struct grouping *grouping, struct check *check) {
    const struct access *access = check->first.access;
    struct origin origin = {0};
    if (access->base && access->base->kind == SYMBOL_REGISTER)
        origin = grouping->origins[access->base->id];
    else if (access->base)
        origin = (struct origin){.kind = ORIGIN_ONE, .symbol = access->base};
    if (origin.kind == ORIGIN_ONE &&
        access->spaces & (origin.argument ? PTX_GLOBAL : origin.symbol->space)) {
        check->object = origin.symbol;
        check->bound = origin.argument           ? PTX_BOUND_ARGUMENT
                       : origin.symbol->external ? PTX_BOUND_DYNAMIC
                                                 : PTX_BOUND_VARIABLE;
        check->may_stray = origin.argument && origin.far;
        check->may_leave = check->may_stray && origin.loaded;
        grouping->checks.searches |= check->may_leave;
    } else if (origin.argument && !origin.loaded && access->spaces & PTX_GLOBAL) {
        check->bound = PTX_BOUND_ARGUMENTS;
    } else if (access->spaces == PTX_SHARED) {
        check->bound = PTX_BOUND_SHARED;
    } else {
        grouping->checks.searches |= access->spaces & PTX_GLOBAL;
        grouping->checks.searches_frames |= access->spaces & (PTX_LOCAL | PTX_PARAM);
    }
}

static bool are_alike(const struct instruction *code, const struct check *a,
                      const struct check *b) {
    const struct instruction *x = &code[a->first.position], *y = &code[b->first.position];
    const struct access *p = a->first.access, *q = b->first.access;
    return (x->guard ? x->guard->symbol : NULL) == (y->guard ? y->guard->symbol : NULL) &&
           x->negated == y->negated && p->spaces == q->spaces && p->generic == q->generic &&
           p->lanes == q->lanes && !p->extent && !q->extent && a->bound == b->bound &&
           a->object == b->object && a->may_stray == b->may_stray && a->may_leave == b->may_leave &&
           (a->write == b->write || (a->bound > PTX_BOUND_ARGUMENTS && !a->may_stray));
}

static bool merge(struct grouping *grouping, const struct open_check *open,
                  const struct open_check *fresh) {
    struct check *check = open->check;
    const struct access *access = fresh->check->first.access;
    int64_t offset = fresh->base.offset - open->base.offset + access->offset;
    if (open->base.root != fresh->base.root || open->base.version != fresh->base.version ||
        open->guard_version != fresh->guard_version ||
        !are_alike(grouping->flow->function->code, check, fresh->check) ||
        MAX(check->high, offset) - MIN(check->low, offset) > FARTHEST ||
        (offset - check->anchor) % MIN(check->alignment, access->alignment))
        return false;
    check->low = MIN(check->low, offset);
    check->high = MAX(check->high, offset + access->size);
    check->write |= access->write;
    if (access->alignment > check->alignment) {
        check->alignment = access->alignment;
        check->anchor = offset;
    }
    check->last = check->last->next = &fresh->check->first;
    check->last->offset = offset;
    return true;
}

static const struct check *add_access(struct grouping *grouping, uint32_t position,
                                      const struct access *access) {
    const struct token *guard = grouping->flow->function->code[position].guard;
    struct check *check = ARENA_NEW(grouping->flow->arena, struct check);
    *check = (struct check){.first = {NULL, position, access, access->offset},
                            .last = &check->first,
                            .low = access->offset,
                            .high = access->offset +
                                    (access->extent == EXTENT_PARTIAL ? 0 : access->size),
                            .anchor = access->offset,
                            .alignment = access->alignment,
                            .write = access->write,
                            .site = NOWHERE};
    choose_bound(grouping, check);
    struct open_check fresh = {check, alias_of(grouping, access->base, position),
                               alias_of(grouping, guard ? guard->symbol : NULL, position).version};
    for (uint32_t i = 0; i < MIN(grouping->opened, MOST_OPEN); i++)
        if (merge(grouping, &grouping->open[i], &fresh))
            return grouping->open[i].check;
    grouping->open[grouping->opened++ % MOST_OPEN] = fresh;
    *grouping->tail = check;
    grouping->tail = &check->next;
    return check;
}

static bool may_write_variable(const struct access *access, const struct check *check) {
    if (!access->write || !(access->spaces & PTX_GLOBAL))
        return false;
    const struct symbol *object = check ? check->object : access->base;
    return (object && object->space == PTX_GLOBAL) ||
           (check && (check->bound == PTX_BOUND_ANY || check->may_leave));
}

struct checks group_accesses(struct flow *flow) {
    const struct function *function = flow->function;
    struct grouping grouping = {
        flow, find_origins(flow), ARENA_ARRAY(flow->arena, struct alias, function->length),
        .checks.of = ARENA_ARRAY(flow->arena, const struct check *, function->length)};
    for (uint32_t i = 0; i < flow->ordered_count; i++) {
        struct block *block = grouping.block = flow->ordered[i];
        grouping.tail = &block->checks;
        grouping.opened = 0;
        for (uint32_t position = block->first; position < block->end; position++) {
            struct instruction *instruction = &function->code[position];
            drop_idle_guard(flow, instruction);
            for (struct access *access = instruction->accesses; access; access = access->next) {
                fix_extent(flow, access);
                const struct check *check = NULL;
                if (!is_safe(access))
                    check = grouping.checks.of[position] = add_access(&grouping, position, access);
                grouping.checks.may_write_variable |= may_write_variable(access, check);
            }
            if (is_op(instruction, "call")) /* it may never return */
                grouping.opened = 0;
            else if (instruction->traits & PURE)
                note_alias(&grouping, position);
        }
    }
    return grouping.checks;
}
