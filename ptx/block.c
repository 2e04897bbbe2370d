/* Writes out a block with its checks.
 *
 * ptxas moves no load above a branch, so a check before each would leave one load in flight at a
 * time. Instead the next few checks are made together, and the instructions that compute their
 * addresses are moved up to them: loads too, once they have been checked themselves. */
#include "ptx/emit.h"

enum { MOST_TOGETHER = 8, MOST_BEFORE_WRITE = 2, FARTHEST_AHEAD = 200, DEEPEST_PULL = 16 };

/* For each instruction, the first position that it may be moved up to. */
void find_clashes(struct emitter *emitter) {
    const struct function *function = emitter->function;
    uint32_t *touched = ARENA_ARRAY(emitter->arena, uint32_t, function->symbol_count), ordered = 0;
    emitter->clash = ARENA_ARRAY(emitter->arena, uint32_t, function->length);
    emitter->moved = ARENA_ARRAY(emitter->arena, uint32_t, function->length);
    for (uint32_t i = 0; i < function->length; i++) {
        const struct instruction *at = &function->code[i];
        bool passes = at->traits & PURE || (at->traits & LOAD && modifier(at, ".nc "));
        uint32_t clash = passes ? 0 : at->traits & LOAD ? ordered : NOWHERE;
        struct span results = results_of(at);
        for (const struct token *token = results.first; token != results.end; token++)
            if (register_at(token))
                clash = MAX(clash, touched[token->symbol->id]);
        emitter->clash[i] = clash;
        for (uint32_t k = 0; k < at->operand_count; k++)
            for (const struct token *token = at->operands[k].first; token < at->operands[k].end;
                 token++)
                if (register_at(token))
                    touched[token->symbol->id] = i + 1;
        if (at->guard)
            touched[at->guard->symbol->id] = i + 1;
        if (at->traits & ORDERED)
            ordered = i + 1;
    }
}

struct place {
    struct emitter *emitter;
    const struct block *block;
    uint32_t position; /* all before it has been written out */
    uint32_t checked;  /* as have the checks that begin before this */
};

static bool pull(const struct place *place, const struct symbol *symbol, uint32_t reader,
                 unsigned depth);

static bool pull_all(const struct place *place, struct span span, uint32_t reader, unsigned depth) {
    for (const struct token *token = span.first; token != span.end; token++)
        if (!pull(place, token->symbol, reader, depth))
            return false;
    return true;
}

/* Returns whether the symbol now has the value that the instruction at `reader` will see. */
static bool pull(const struct place *place, const struct symbol *symbol, uint32_t reader,
                 unsigned depth) {
    struct emitter *emitter = place->emitter;
    if (!symbol || symbol->kind != SYMBOL_REGISTER)
        return true;
    uint32_t write = write_before(emitter->flow, symbol, place->block, reader);
    if (write == NOWHERE || write < place->position || emitter->moved[write] == emitter->moving)
        return true;
    const struct instruction *at = &emitter->function->code[write];
    const struct check *check = emitter->checks.of[write];
    if (depth == DEEPEST_PULL || emitter->clash[write] > place->position ||
        (check && !check->hoisted && check->first.position >= place->checked) ||
        !pull(place, at->guard ? at->guard->symbol : NULL, write, depth + 1))
        return false;
    for (uint32_t k = 1; k < at->operand_count; k++)
        if (!pull_all(place, at->operands[k], write, depth + 1))
            return false;
    emit_instruction(emitter, write);
    emitter->moved[write] = emitter->moving;
    return true;
}

static bool pull_check(const struct place *place, const struct check *check) {
    const struct member *first = &check->first;
    const struct token *guard = place->emitter->function->code[first->position].guard;
    return pull(place, first->access->base, first->position, 0) &&
           pull(place, guard ? guard->symbol : NULL, first->position, 0) &&
           pull_all(place, first->access->amount, first->position, 0);
}

static void pull_sums(const struct place *place) {
    struct emitter *emitter = place->emitter;
    for (size_t i = 0; i < emitter->products.size / sizeof(struct product); i++) {
        uint32_t sum = emitter->last_sum[((struct product *)emitter->products.bytes)[i].position];
        pull(place, plain_register(emitter->function->code[sum].operands[0]), sum + 1, 0);
    }
}

static struct check *pending(struct check *check) {
    while (check && check->hoisted)
        check = check->next;
    return check;
}

/* Makes `first` and what can go with it. Returns the next that is still to be made. */
static struct check *emit_checks(struct place *place, struct check *first) {
    const struct instruction *code = place->emitter->function->code;
    uint32_t horizon = place->position + 1;
    while (horizon < MIN(place->block->end, place->position + FARTHEST_AHEAD) &&
           !(code[horizon].traits & BARRIER) && !is_op(&code[horizon], "call"))
        horizon++;
    struct check *end = first;
    for (unsigned count = 0; end && end->first.position < horizon; count++) {
        /* Nothing waits for a write, so its address is not worth the registers. */
        bool wanted = count < (end->write ? MOST_BEFORE_WRITE : MOST_TOGETHER);
        if (end->first.position != place->position && !(wanted && pull_check(place, end)))
            break;
        end = pending(end->next);
    }
    pull_sums(place);
    for (struct check *check = first; check != end; check = pending(check->next))
        emit_check(place->emitter, check);
    place->checked = end ? end->first.position : NOWHERE;
    return end;
}

/* A matrix load takes an address from each lane, even from one that has left. */
static void demand_whole_warp(struct emitter *emitter, uint32_t position) {
    const struct instruction *instruction = &emitter->function->code[position];
    emit(emitter, "setp.eq.u32 #q, 0, 0; mov.b32 #v, -1;");
    emit(emitter, "%svote.sync.ballot.b32 #v, #q, -1; setp.eq.u32 #ok, #v, -1;",
         guard_of(emitter, instruction));
    emit_demand(emitter, position, PTX_SITE_WARP);
}

void emit_block(struct emitter *emitter, const struct block *block, uint32_t work) {
    const struct instruction *code = emitter->function->code;
    emit(emitter, "%s:", label_of(emitter, block, block));
    for (uint32_t i = block->first; i < block->end; i++)
        if (code[i].no_unroll)
            emit(emitter, ".pragma \"nounroll\";");
    if (work)
        emit_charge(emitter, block->end - 1, FORMAT(emitter, "%u", MIN(work, POLL_WORK)));
    emitter->moving++;
    emitter->products.size = 0;
    struct check *next = pending(block->checks);
    struct place place = {emitter, block, block->first, next ? next->first.position : NOWHERE};
    for (bool whole = emitter->whole_warp; place.position < block->end; place.position++) {
        const struct instruction *at = &code[place.position];
        uint32_t labels = emitter->labels;
        if (next && next->first.position == place.position) {
            next = emit_checks(&place, next);
            whole = false;
        }
        if (at->accesses && at->accesses->whole_warp && !whole) {
            demand_whole_warp(emitter, place.position);
            whole = !at->guard;
        }
        if (labels != emitter->labels)
            repeat_products(emitter, place.position);
        size_t sites = emitter->output->sites.size;
        if (emitter->moved[place.position] != emitter->moving)
            emit_instruction(emitter, place.position);
        whole &= sites == emitter->output->sites.size && !is_op(at, "call");
    }
    if (block->falls_through)
        emit(emitter, "bra %s;", label_of(emitter, block, block + 1));
    else if (!block->end)
        emit(emitter, "ret;");
}
