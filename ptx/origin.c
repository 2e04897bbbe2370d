/* Joins what each write of a register gives, until nothing changes. */
#include "ptx/origin.h"

#include "ptx/contract.h"

enum { MOST_PASSES = 24, SMALL_MASK = 0xffff, LEAST_BUILDING_SHIFT = 15 };

static const struct origin unknown = {ORIGIN_MANY, .far = true, .loaded = true};

bool has_range(const struct symbol *symbol) {
    return symbol->space == PTX_PARAM && symbol->size == 8 && !symbol->floating &&
           symbol->position < PTX_MAX_ARGS;
}

static struct origin of_operand(const struct origin *origins, struct span operand) {
    const struct symbol *symbol = operand.first->symbol;
    int64_t value;
    if (plain_register(operand))
        return origins[symbol->id];
    if (symbol && symbol->kind == SYMBOL_VARIABLE)
        return (struct origin){ORIGIN_ONE, symbol, .certain = true};
    return (struct origin){.kind = span_integer(operand, &value) ? ORIGIN_CONSTANT : ORIGIN_NUMBER};
}

static struct origin join(struct origin a, struct origin b) {
    if (a.kind <= ORIGIN_CONSTANT || b.kind <= ORIGIN_CONSTANT)
        return a.kind > b.kind ? a : b;
    bool same = a.kind == b.kind && a.symbol == b.symbol && a.argument == b.argument;
    return (struct origin){
        same ? a.kind : ORIGIN_MANY, same ? a.symbol : NULL, a.argument && b.argument,
        a.certain || b.certain,      a.far || b.far,         a.loaded || b.loaded,
        a.built || b.built};
}

static struct origin as_number(struct origin a) {
    return (struct origin){MIN(a.kind, ORIGIN_NUMBER), .far = a.far || a.kind >= ORIGIN_ONE};
}

static struct origin sum(struct origin a, struct origin b) {
    if (!a.kind || !b.kind)
        return (struct origin){0};
    bool far = a.far || b.far, loaded = a.loaded || b.loaded;
    struct origin result = a.kind >= b.kind ? a : b;
    if (a.kind >= ORIGIN_ONE && b.kind >= ORIGIN_ONE) {
        far = true;
        if (a.certain != b.certain)
            result = a.certain ? a : b;
        else if (!a.certain && a.argument && b.argument && a.symbol &&
                 b.symbol) /* pointers tend to come first */
            result = a.symbol->position < b.symbol->position ? a : b;
        else
            result = (struct origin){ORIGIN_MANY, .certain = a.certain};
    }
    /* The number may be the address, and the argument only an offset. */
    result.built = a.built || b.built;
    bool swapped = result.built && result.argument && !result.certain;
    result.far = far || swapped;
    result.loaded = loaded || swapped;
    return result;
}

static struct origin difference(struct origin a, struct origin b) {
    if (a.kind && b.certain)
        return (struct origin){ORIGIN_MANY, .certain = true, .far = true};
    struct origin number = as_number(b);
    number.loaded = b.loaded;
    return sum(a, number);
}

static struct origin converted(struct origin a, unsigned bits) {
    if (bits == 64 || (a.certain && !a.argument))
        return a;
    return (struct origin){MIN(a.kind, ORIGIN_NUMBER), .far = a.certain};
}

static struct origin of_load(const struct instruction *instruction, unsigned bits) {
    const struct access *access = instruction->accesses;
    if (bits < 64 || (access && access->size < 8))
        return (struct origin){.kind = ORIGIN_NUMBER};
    if (access && access->base && has_range(access->base) && !access->offset)
        return (struct origin){ORIGIN_ONE, access->base, true, .certain = access->base->pointer};
    return unknown;
}

static struct origin of_result(const struct origin *origins, const struct instruction *instruction,
                               unsigned bits) {
    const struct token *name = instruction->name.first;
    const struct span *operands = instruction->operands;
    uint32_t count = instruction->operand_count;
    if (!(instruction->traits & PURE) || count < 2 || !plain_register(operands[0]) ||
        token_is(operands[1].first, "{"))
        return of_load(instruction, bits);
    struct origin a = of_operand(origins, operands[1]), constant = {.kind = ORIGIN_CONSTANT};
    struct origin b = count > 2 ? of_operand(origins, operands[2]) : constant;
    struct origin c = count > 3 ? of_operand(origins, operands[3]) : constant;
    int64_t mask;
    if (token_is(name, "and") && count > 2 && span_integer(operands[2], &mask) && mask >= 0 &&
        mask <= SMALL_MASK)
        return (struct origin){.kind = ORIGIN_NUMBER};
    if (token_is(name, "cvta") && a.kind >= ORIGIN_ONE)
        a.certain = true;
    else if (token_is(name, "cvta") && a.kind)
        a = (struct origin){ORIGIN_MANY, .certain = true};
    if (token_among(name, "mov cvta "))
        return a;
    if (token_is(name, "cvt"))
        return converted(a, bits);
    if (token_among(name, "add and or xor "))
        return sum(a, b);
    if (token_is(name, "sub"))
        return difference(a, b);
    if (token_among(name, "selp min max "))
        return join(a, b);
    struct origin result = sum(as_number(a), as_number(b));
    /* An index times a stride is no distance between buffers, as a scaled number could be. */
    int64_t literal;
    if (count > 2 && token_among(name, "mul mad div rem ") &&
        !span_integer(operands[1], &literal) && !span_integer(operands[2], &literal))
        result.far = false;
    result.built =
        bits == 64 && (token_among(name, "shr bfi bfe ") ||
                       (token_is(name, "shl") && count > 2 && span_integer(operands[2], &literal) &&
                        literal >= LEAST_BUILDING_SHIFT));
    return sum(result, token_is(name, "mad") ? c : as_number(c));
}

static bool refine(struct origin *origins, const struct instruction *instruction) {
    bool changed = false;
    struct span results = results_of(instruction);
    for (const struct token *token = results.first; token != results.end; token++) {
        const struct symbol *reg = register_at(token);
        if (!reg || (reg->bits && reg->bits < 32))
            continue;
        struct origin old = origins[reg->id];
        struct origin now = origins[reg->id] =
            join(old, of_result(origins, instruction, reg->bits));
        changed |= now.kind != old.kind || now.certain != old.certain || now.far != old.far ||
                   now.loaded != old.loaded || now.argument != old.argument ||
                   now.built != old.built;
    }
    return changed;
}

const struct origin *find_origins(const struct flow *flow) {
    const struct function *function = flow->function;
    struct origin *origins = ARENA_ARRAY(flow->arena, struct origin, function->symbol_count);
    for (const struct symbol *symbol = function->symbols; symbol; symbol = symbol->next) {
        if (symbol->bits < 32)
            origins[symbol->id].kind = ORIGIN_NUMBER;
        else if (!symbol->renamed)
            origins[symbol->id] = unknown;
    }
    for (int pass = 0; pass < MOST_PASSES; pass++) {
        bool changed = false;
        for (uint32_t i = 0; i < flow->ordered_count; i++)
            for (uint32_t k = flow->ordered[i]->first; k < flow->ordered[i]->end; k++)
                changed |= refine(origins, &function->code[k]);
        if (!changed)
            return origins;
    }
    for (uint32_t i = 0; i < function->symbol_count; i++)
        origins[i] = unknown;
    return origins;
}
