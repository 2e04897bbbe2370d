/* Keeps results the same to the bit. ptxas fuses a floating-point product into a sum only if no
 * branch lies between them, so a sum is moved above a check that would part it from its product.
 * Where it cannot be, the product is made again below. */
#include "ptx/emit.h"

enum { MOST_OPEN = 256 };

static bool may_fuse(const struct instruction *instruction, const char *opcodes) {
    return instruction->operand_count == 3 && token_among(instruction->name.first, opcodes) &&
           modifier(instruction, ".f32 .f64 .f16 .f16x2 .bf16 .bf16x2 ") &&
           !modifier(instruction, ".rn .rz .rm .rp ");
}

void find_products(struct emitter *emitter) {
    const struct function *function = emitter->function;
    emitter->last_sum = ARENA_ARRAY(emitter->arena, uint32_t, function->length);
    for (uint32_t i = 0; i < function->length; i++) {
        for (uint32_t k = 1; k < 3 && may_fuse(&function->code[i], "add sub "); k++) {
            const struct symbol *term = plain_register(function->code[i].operands[k]);
            uint32_t write =
                term ? write_before(emitter->flow, term, emitter->flow->block_of[i], i) : NOWHERE;
            if (write != NOWHERE && may_fuse(&function->code[write], "mul ") &&
                !function->code[write].guard)
                emitter->last_sum[write] = i;
        }
    }
}

void note_product(struct emitter *emitter, uint32_t position) {
    const struct instruction *at = &emitter->function->code[position];
    const char *factors[2];
    for (int k = 0; k < 2; k++) {
        const struct symbol *reg = plain_register(at->operands[k + 1]);
        factors[k] = spell(emitter->arena, at->operands[k + 1]);
        if (!reg && register_at(at->operands[k + 1].first))
            return;
        if (reg) { /* which may be written again before the check */
            const char *copy = temporary(emitter, reg->bits);
            emit(emitter, "mov.b%u %s, %s;", reg->bits, copy, factors[k]);
            factors[k] = copy;
        }
    }
    struct product product = {
        position, FORMAT(emitter, "%s %s, %s, %s;", spell(emitter->arena, at->name),
                         spell(emitter->arena, at->operands[0]), factors[0], factors[1])};
    vector_add(emitter->arena, &emitter->products, &product, sizeof product);
}

/* A sum that has moved up may have taken the product's register for its own result. */
static bool is_open(const struct emitter *emitter, uint32_t product, uint32_t position) {
    const struct instruction *code = emitter->function->code;
    uint32_t sum = emitter->last_sum[product];
    return sum >= position &&
           (emitter->moved[sum] != emitter->moving ||
            code[sum].operands->first->symbol != code[product].operands->first->symbol);
}

void repeat_products(struct emitter *emitter, uint32_t position) {
    struct product *products = (struct product *)emitter->products.bytes;
    size_t kept = 0;
    for (size_t i = 0; i < emitter->products.size / sizeof *products && kept < MOST_OPEN; i++)
        if (is_open(emitter, products[i].position, position))
            emit(emitter, "%s", (products[kept++] = products[i]).again);
    emitter->products.size = kept * sizeof *products;
}
