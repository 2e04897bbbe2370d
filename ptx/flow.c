/* Finds blocks, then dominators in reverse postorder, then natural loops. */
#include "ptx/flow.h"

enum { FUEL_PER_INSTRUCTION = 200, MAX_LOOP_DEPTH = 16 };

static void cut_blocks(struct flow *flow) {
    const struct function *function = flow->function;
    flow->block_of = ARENA_ARRAY(flow->arena, struct block *, function->length);
    for (int pass = 0; pass < 2; pass++) {
        uint32_t count = 1;
        for (uint32_t i = 0; i < function->length; i++) {
            const struct instruction *at = &function->code[i];
            bool starts = !i || at[-1].traits & ENDS_BLOCK || at->label;
            count += starts;
            if (!pass)
                continue;
            struct block *block = flow->block_of[i] = &flow->blocks[count - 1];
            block->first = starts ? i : block->first;
            block->end = i + 1;
        }
        if (!pass)
            flow->blocks = ARENA_ARRAY(flow->arena, struct block, flow->block_count = count + 1);
    }
}

static void find_successors(struct flow *flow, struct block *block) {
    const struct instruction *last = block->end ? &flow->function->code[block->end - 1] : NULL;
    struct span labels = {0};
    if (last && is_op(last, "bra"))
        labels = last->operands[0];
    else if (last && is_op(last, "brx"))
        labels = last->operands[1].first->symbol->rest;
    size_t count = labels.first ? (size_t)(labels.end - labels.first + 1) / 2 : 0;
    block->successors = ARENA_ARRAY(flow->arena, struct block *, count + 1);
    for (size_t i = 0; i < count; i++)
        block->successors[block->successor_count++] =
            flow->block_of[labels.first[2 * i].symbol->position];
    if ((block->falls_through = !last || !(last->traits & ENDS_BLOCK) || last->guard))
        block->successors[block->successor_count++] = block + 1;
}

/* Labels that nothing jumps to, such as those of debugging information, would only cut checks. */
static void drop_idle_labels(struct flow *flow) {
    const struct function *function = flow->function;
    bool *wanted = ARENA_ARRAY(flow->arena, bool, function->length);
    for (const struct symbol *symbol = function->symbols; symbol; symbol = symbol->next)
        if (symbol->kind == SYMBOL_TARGETS)
            for (const struct token *token = symbol->rest.first; token < symbol->rest.end; token++)
                if (token->symbol && token->symbol->kind == SYMBOL_LABEL)
                    wanted[token->symbol->position] = true;
    for (uint32_t i = 0; i < function->length; i++)
        if (is_op(&function->code[i], "bra"))
            wanted[function->code[i].operands->first->symbol->position] = true;
    for (uint32_t i = 0; i < function->length; i++)
        if (!wanted[i])
            function->code[i].label = NULL;
}

/* Depth first, with `mark` as the number of successors that have been visited. */
static void order_blocks(struct flow *flow) {
    enum { OPEN = 1, CLOSED };
    struct block **closed = ARENA_ARRAY(flow->arena, struct block *, flow->block_count);
    flow->stack = ARENA_ARRAY(flow->arena, struct block *, flow->block_count);
    uint32_t depth = 0, first = flow->block_count;
    (flow->stack[depth++] = flow->blocks)->order = OPEN;
    while (depth) {
        struct block *block = flow->stack[depth - 1];
        if (block->mark == block->successor_count) {
            (closed[--first] = block)->order = CLOSED;
            depth--;
            continue;
        }
        struct block *next = block->successors[block->mark++];
        next->predecessor_count++;
        next->polls |= next->order == OPEN;
        if (!next->order)
            (flow->stack[depth++] = next)->order = OPEN;
    }
    flow->ordered = closed + first;
    flow->ordered_count = flow->block_count - first;
    for (uint32_t i = 0; i < flow->ordered_count; i++) {
        struct block *block = flow->ordered[i];
        block->order = i + 1;
        block->predecessors = ARENA_ARRAY(flow->arena, struct block *, block->predecessor_count);
        block->mark = block->predecessor_count = 0;
    }
    for (uint32_t i = 0; i < flow->ordered_count; i++)
        for (uint32_t k = 0; k < flow->ordered[i]->successor_count; k++) {
            struct block *next = flow->ordered[i]->successors[k];
            next->predecessors[next->predecessor_count++] = flow->ordered[i];
        }
}

static struct block *common_dominator(struct flow *flow, struct block *a, struct block *b) {
    while (a != b && spend(flow, 1)) {
        if (a->order > b->order)
            a = a->dominator;
        else
            b = b->dominator;
    }
    return a;
}

/* Numbers the tree of dominators depth first. `mark` counts the ranks that a block has given out.
 */
static void rank_blocks(struct flow *flow) {
    for (uint32_t i = flow->ordered_count; i--;) {
        struct block *block = flow->ordered[i];
        block->dominated++;
        if (i)
            block->dominator->dominated += block->dominated;
    }
    for (uint32_t i = 1; i < flow->ordered_count; i++) {
        struct block *block = flow->ordered[i];
        block->rank = block->dominator->rank + 1 + block->dominator->mark;
        block->dominator->mark += block->dominated;
    }
}

/* One pass is enough if every edge that goes back goes to a dominator, which it returns. */
static bool find_dominators(struct flow *flow) {
    for (uint32_t i = 1; i < flow->ordered_count; i++) {
        struct block *block = flow->ordered[i];
        for (uint32_t k = block->predecessor_count; k--;) {
            struct block *from = block->predecessors[k];
            if (from->order < block->order)
                block->dominator =
                    block->dominator ? common_dominator(flow, block->dominator, from) : from;
        }
    }
    rank_blocks(flow);
    for (uint32_t i = 1; i < flow->ordered_count; i++)
        for (uint32_t k = 0; k < flow->ordered[i]->predecessor_count; k++) {
            const struct block *from = flow->ordered[i]->predecessors[k];
            if (from->order > i && !dominates(flow->ordered[i], from))
                return false;
        }
    return true;
}

/* Adds a block, or the outermost loop so far around it. Returns where the walk goes on, or NULL. */
static struct block *adopt(struct flow *flow, struct loop *loop, struct block *block) {
    struct loop *inner = block->loop;
    while (inner && inner->outer && spend(flow, 1))
        inner = inner->outer;
    if (inner == loop || flow->fuel <= 0)
        return NULL;
    if (!inner)
        return block->loop = loop, block;
    inner->outer = loop;
    loop->has_inner = true;
    return inner->header;
}

static void find_loop(struct flow *flow, struct block *header) {
    struct loop *loop = header->loop = ARENA_NEW(flow->arena, struct loop);
    loop->header = header;
    uint32_t depth = 0, entries = 0, latches = 0;
    for (uint32_t k = 0; k < header->predecessor_count; k++) {
        struct block *from = header->predecessors[k];
        if (from->order < header->order) {
            loop->entry = entries++ ? NULL : from;
        } else {
            loop->latch = latches++ ? NULL : from;
            if ((from = adopt(flow, loop, from)))
                flow->stack[depth++] = from;
        }
    }
    while (depth) {
        const struct block *block = flow->stack[--depth];
        for (uint32_t k = 0; k < block->predecessor_count; k++) {
            struct block *from = adopt(flow, loop, block->predecessors[k]);
            if (from)
                flow->stack[depth++] = from;
        }
    }
}

static bool find_loops(struct flow *flow) {
    for (uint32_t i = flow->ordered_count; i--;)
        if (flow->ordered[i]->polls)
            find_loop(flow, flow->ordered[i]);
    for (uint32_t i = 0; i < flow->ordered_count; i++) {
        unsigned depth = 0;
        for (const struct loop *loop = flow->ordered[i]->loop; loop; loop = loop->outer)
            if (++depth > MAX_LOOP_DEPTH)
                return false;
    }
    return flow->fuel > 0;
}

struct flow *flow_of(struct arena *arena, const struct function *function) {
    struct flow *flow = ARENA_NEW(arena, struct flow);
    *flow = (struct flow){arena, function,
                          .fuel = FUEL_PER_INSTRUCTION * ((int64_t)function->length + 100)};
    drop_idle_labels(flow);
    cut_blocks(flow);
    for (uint32_t i = 0; i + 1 < flow->block_count; i++)
        find_successors(flow, &flow->blocks[i]);
    order_blocks(flow);
    bool natural = find_dominators(flow) && flow->fuel > 0 && find_loops(flow);
    for (struct block *block = flow->blocks + flow->block_count; block-- != flow->blocks;) {
        block->loop = natural ? block->loop : NULL;
        block->dominated = natural ? block->dominated : 0;
        block->mark = 0;
        struct loop *home =
            block->loop && block->loop->header == block ? block->loop->outer : block->loop;
        struct block **members = home ? &home->members : &flow->members;
        if (block->order) {
            block->next = *members;
            *members = block;
        }
    }
    find_writes(flow);
    return flow;
}
