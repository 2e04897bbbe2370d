/* Which write of a register a read sees. PTX is not in SSA form, so this is asked of the blocks. */
#include "ptx/flow.h"

void find_writes(struct flow *flow) {
    const struct function *function = flow->function;
    /* Counted one place up, so that filling them in moves each start to where it belongs. */
    uint32_t *from = flow->writes_from =
        ARENA_ARRAY(flow->arena, uint32_t, function->symbol_count + 2);
    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t i = 0; i < function->length; i++) {
            struct span results = results_of(&function->code[i]);
            for (const struct token *token = results.first; token != results.end; token++) {
                if (register_at(token) && pass)
                    flow->writes[from[token->symbol->id + 1]++] = i;
                else if (register_at(token))
                    from[token->symbol->id + 2]++;
            }
        }
        for (uint32_t i = 0; !pass && i <= function->symbol_count; i++)
            from[i + 1] += from[i];
        if (!pass)
            flow->writes = ARENA_ARRAY(flow->arena, uint32_t, from[function->symbol_count + 1]);
    }
}

uint32_t write_before(const struct flow *flow, const struct symbol *reg, const struct block *block,
                      uint32_t position) {
    uint32_t first = flow->writes_from[reg->id], low = first;
    for (uint32_t high = flow->writes_from[reg->id + 1]; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (flow->writes[middle] < position)
            low = middle + 1;
        else
            high = middle;
    }
    return low > first && flow->writes[low - 1] >= block->first ? flow->writes[low - 1] : NOWHERE;
}

const struct instruction *only_write(const struct flow *flow, const struct symbol *reg) {
    uint32_t first = flow->writes_from[reg->id];
    bool only = reg->renamed && flow->writes_from[reg->id + 1] == first + 1;
    return only ? &flow->function->code[flow->writes[first]] : NULL;
}

bool constant_of(const struct flow *flow, struct span operand, int64_t *value) {
    const struct symbol *reg = plain_register(operand);
    const struct instruction *write = reg ? only_write(flow, reg) : NULL;
    if (write && is_op(write, "mov") && write->operand_count == 2 && !write->guard &&
        plain_register(write->operands[0]))
        operand = write->operands[1];
    return span_integer(operand, value);
}

/* Each of these says yes once the fuel is spent. */
static bool written_in(struct flow *flow, const struct loop *loop, const struct symbol *reg) {
    for (uint32_t i = flow->writes_from[reg->id]; i < flow->writes_from[reg->id + 1]; i++)
        if (!spend(flow, 1) || loop_contains(loop, flow->block_of[flow->writes[i]]))
            return true;
    return false;
}

static bool written_since_dominator(struct flow *flow, const struct symbol *reg,
                                    const struct block *block) {
    block->dominator->mark = ++flow->mark;
    uint32_t depth = 0;
    for (const struct block *at = block;; at = flow->stack[--depth]) {
        for (uint32_t k = 0; k < at->predecessor_count; k++) {
            struct block *from = at->predecessors[k];
            if (!spend(flow, 1))
                return true;
            if (from->mark == flow->mark)
                continue;
            if (write_before(flow, reg, from, from->end) != NOWHERE)
                return true;
            from->mark = flow->mark;
            flow->stack[depth++] = from;
        }
        if (!depth)
            return false;
    }
}

struct source source_of(struct flow *flow, const struct loop *within, const struct symbol *reg,
                        const struct block *block, uint32_t position) {
    if (!written_in(flow, within, reg))
        return (struct source){.kind = FROM_OUTSIDE};
    /* If its one write dominates the block, no other path needs looking at. */
    const struct instruction *only = only_write(flow, reg);
    const struct block *home = only ? flow->block_of[only - flow->function->code] : block;
    bool once = home != block && dominates(home, block);
    for (; spend(flow, 1); block = block->dominator, position = block->end) {
        uint32_t write = write_before(flow, reg, block, position);
        if (write != NOWHERE)
            return (struct source){
                flow->function->code[write].guard ? FROM_ANYWHERE : FROM_INSTRUCTION, write, NULL};
        if (block == block->loop->header && written_in(flow, block->loop, reg))
            return (struct source){flow->fuel > 0 ? FROM_HEADER : FROM_ANYWHERE, 0, block->loop};
        if (!once && written_since_dominator(flow, reg, block))
            break;
    }
    return (struct source){.kind = FROM_ANYWHERE};
}
