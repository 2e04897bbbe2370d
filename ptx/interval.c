/* Follows a register back through the instructions of a loop that compute it. */
#include "ptx/interval.h"

enum { DEEPEST = 100, FUEL_PER_VALUE = 10 };

/* What has been worked out for an instruction's result, in the evaluation with this number. */
struct known {
    uint32_t evaluation;
    bool singles;
    struct interval interval;
};

static const struct interval nothing;

struct evaluation evaluation_of(struct emitter *emitter, struct loop *loop) {
    if (!emitter->known)
        emitter->known = ARENA_ARRAY(emitter->arena, struct known, emitter->function->length);
    emitter->evaluation++;
    return (struct evaluation){emitter, .loop = loop};
}

struct interval interval_of_operand(struct evaluation *evaluation, struct span operand,
                                    uint32_t position, unsigned bits) {
    const struct symbol *reg = plain_register(operand);
    int64_t value;
    if (reg && reg->bits == bits)
        return interval_of(evaluation, reg, evaluation->emitter->flow->block_of[position],
                           position);
    return span_integer(operand, &value) && (bits == 32 || bits == 64)
               ? interval_constant(evaluation->emitter, value, bits)
               : nothing;
}

/* Computes it before the loop, if its operands are the same in every turn. */
static struct interval repeat(struct evaluation *evaluation, uint32_t position, unsigned bits) {
    struct emitter *emitter = evaluation->emitter;
    const struct instruction *at = &emitter->function->code[position];
    struct vector operands = {0};
    struct interval result = {.bits = bits};
    for (uint32_t k = 1; k < at->operand_count; k++) {
        const struct symbol *reg = plain_register(at->operands[k]);
        struct interval operand = {.low = spell(emitter->arena, at->operands[k])};
        if (reg)
            operand = interval_of_operand(evaluation, at->operands[k], position, reg->bits);
        for (const struct token *token = at->operands[k].first; token < at->operands[k].end;
             token++)
            if (!operand.low || operand.span || (!reg && register_at(token)))
                return nothing;
        result.valid = both_hold(emitter, result.valid, operand.valid);
        vector_format(emitter->arena, &operands, ", %s", operand.low);
    }
    result.low = temporary(emitter, bits);
    emit(emitter, "%s %s%s;", spell(emitter->arena, at->name), result.low, operands.bytes);
    return result;
}

static struct interval of_conversion(struct evaluation *evaluation, uint32_t position,
                                     unsigned bits) {
    struct emitter *emitter = evaluation->emitter;
    const struct instruction *at = &emitter->function->code[position];
    const struct symbol *from = plain_register(at->operands[1]);
    const struct token *type = at->name.end - 1;
    if (!from || at->name.end != at->name.first + 3 ||
        !token_among(type - 1, bits == 64 ? ".s64 .u64 " : ".s32 .u32 "))
        return nothing;
    struct interval a = interval_of_operand(evaluation, at->operands[1], position, from->bits);
    a = interval_resize(emitter, a, type_bits(type), false);
    return interval_resize(emitter, a, bits, type->text[1] == 's');
}

static struct interval of_product(struct evaluation *evaluation, uint32_t position, unsigned bits) {
    struct emitter *emitter = evaluation->emitter;
    const struct instruction *at = &emitter->function->code[position];
    const struct token *type = at->name.end - 1;
    if (at->name.end != at->name.first + 3 || !modifier(at, ".lo .wide "))
        return nothing;
    struct interval factors[2];
    for (int k = 0; k < 2; k++)
        factors[k] = interval_resize(
            emitter,
            interval_of_operand(evaluation, at->operands[k + 1], position, type_bits(type)), bits,
            type->text[1] == 's');
    struct interval product = interval_multiply(emitter, factors[0], factors[1]);
    if (at->operand_count < 4)
        return product;
    return interval_add(emitter, product,
                        interval_of_operand(evaluation, at->operands[3], position, bits));
}

static struct interval of_binary(struct evaluation *evaluation, uint32_t position, unsigned bits) {
    struct emitter *emitter = evaluation->emitter;
    const struct instruction *at = &emitter->function->code[position];
    int64_t literal = -1;
    span_integer(at->operands[2], &literal);
    if (is_op(at, "and") && literal >= 0 && literal <= INT32_MAX) {
        struct interval masked = {interval_constant(emitter, 0, bits).low, .bits = bits};
        masked.span = masked.grain = interval_constant(emitter, literal, 32).low;
        return masked;
    }
    struct interval a = interval_of_operand(evaluation, at->operands[1], position, bits);
    if (!a.low || (token_among(at->name.first, "shl shr ") && (literal < 0 || literal > 30)))
        return nothing;
    if (is_op(at, "shl"))
        return interval_multiply(emitter, a, interval_constant(emitter, 1 << literal, bits));
    if (is_op(at, "shr"))
        return interval_shift_right(emitter, a, (unsigned)literal,
                                    at->name.first[1].text[1] == 's');
    struct interval b = interval_of_operand(evaluation, at->operands[2], position, bits);
    if (token_among(at->name.first, "or xor "))
        return interval_low_bits(emitter, is_op(at, "or") ? "or" : "xor", a, b);
    if (is_op(at, "sub"))
        b = interval_multiply(emitter, b, interval_constant(emitter, -1, bits));
    return token_among(at->name.first, "add sub ") ? interval_add(emitter, a, b) : nothing;
}

static struct interval of_instruction(struct evaluation *evaluation, uint32_t position) {
    struct emitter *emitter = evaluation->emitter;
    const struct instruction *at = &emitter->function->code[position];
    const struct symbol *result = plain_register(at->operands[0]);
    const struct access *access = at->traits & LOAD ? at->accesses : NULL;
    bool argument = access && access->base && access->base->space == PTX_PARAM;
    if (!(at->traits & PURE || argument) || !result || at->operand_count < 2 ||
        (result->bits != 1 && result->bits != 16 && result->bits != 32 && result->bits != 64))
        return nothing;
    unsigned bits = result->bits;
    struct interval interval = repeat(evaluation, position, bits);
    if (interval.low || bits < 32 ||
        !token_among(at->name.end - 1, ".s32 .u32 .b32 .s64 .u64 .b64 "))
        return interval;
    if (is_op(at, "cvt"))
        return of_conversion(evaluation, position, bits);
    if (is_op(at, "mov") || (is_op(at, "cvta") && modifier(at, ".global ")))
        return interval_of_operand(evaluation, at->operands[1], position, bits);
    if (at->operand_count == (is_op(at, "mad") ? 4 : 3) && token_among(at->name.first, "mul mad "))
        return of_product(evaluation, position, bits);
    bool plain = at->operand_count == 3 && at->name.end == at->name.first + 2;
    return plain ? of_binary(evaluation, position, bits) : nothing;
}

struct interval interval_of(struct evaluation *evaluation, const struct symbol *reg,
                            const struct block *block, uint32_t position) {
    struct emitter *emitter = evaluation->emitter;
    if (reg->floating || evaluation->depth == DEEPEST || !spend(emitter->flow, FUEL_PER_VALUE))
        return nothing;
    struct source source = source_of(emitter->flow, evaluation->loop, reg, block, position);
    struct interval interval = nothing;
    evaluation->depth++;
    if (source.kind == FROM_OUTSIDE) {
        interval = (struct interval){symbol_name(emitter->arena, reg), .bits = reg->bits};
    } else if (source.kind == FROM_HEADER && !evaluation->singles) {
        interval = interval_at_header(evaluation, source.loop, reg);
    } else if (source.kind == FROM_INSTRUCTION) {
        struct known *known = &emitter->known[source.position];
        if (known->evaluation != emitter->evaluation ||
            (known->singles && !evaluation->singles && !known->interval.low)) {
            *known = (struct known){emitter->evaluation, evaluation->singles, nothing};
            known->interval = of_instruction(evaluation, source.position);
        }
        interval = known->interval;
    }
    evaluation->depth--;
    return interval;
}
