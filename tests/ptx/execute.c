/* The machine's instructions. One that it does not know fails the test. */
#include <criterion/criterion.h>

#include "ptx/review.h"
#include "tests/ptx/machine.h"

enum { NANOSECONDS_PER_STEP = 10, MOST_STEPS = 20000000 };

struct step {
    struct machine *machine;
    uint64_t *values;
    const struct instruction *at;
};

static uint64_t fit(uint64_t value, const struct token *type) {
    unsigned spare = 64 - type_bits(type);
    return type->text[1] == 's' ? (uint64_t)((int64_t)(value << spare) >> spare)
                                : value << spare >> spare;
}

static uint64_t special(const struct machine *machine, const struct token *name) {
    bool x = token_is(name + 1, ".x");
    if (token_among(name, "%tid %ctaid "))
        return !x ? 0 : token_is(name, "%tid") ? machine->thread_index : machine->block_index;
    if (token_among(name, "%ntid %nctaid "))
        return !x ? 1 : token_is(name, "%ntid") ? machine->block : machine->grid;
    if (token_among(name, "%clock64 %globaltimer_lo "))
        return machine->steps * NANOSECONDS_PER_STEP;
    if (token_is(name, "%dynamic_smem_size"))
        return machine->dynamic_shared;
    cr_assert(token_among(name, "%lanemask_lt %laneid "), "%.*s", SPELLING(name));
    return 0;
}

/* A sum of names and numbers, perhaps in brackets, or a negated predicate. */
static uint64_t value_of(const struct step *step, struct span operand) {
    uint64_t sum = 0;
    for (struct token *token = operand.first; token < operand.end; token++) {
        int64_t number;
        if (token->symbol && token->symbol->kind == SYMBOL_REGISTER)
            sum += step->values[token->symbol->id];
        else if (token->symbol)
            sum += machine_address(step->machine, step->values, token->symbol);
        else if (token->kind == TOKEN_NAME)
            sum += special(step->machine, token);
        else if (span_integer((struct span){token - token_is(token - 1, "-"), token + 1}, &number))
            sum += number;
    }
    return token_is(operand.first, "!") ? !(sum & 1) : sum;
}

static uint64_t operand(const struct step *step, uint32_t index) {
    return index < step->at->operand_count ? value_of(step, step->at->operands[index]) : 0;
}

static enum ptx_space space_of(const struct instruction *at) {
    const struct token *word = modifier(at, ".global .shared .local .const .param .param::entry ");
    return word ? space_named(word) : 0;
}

static void touch_memory(const struct step *step) {
    const struct instruction *at = step->at;
    const struct token *type = at->name.end - 1;
    bool store = is_op(at, "st"), atomic = is_op(at, "atom");
    struct span data = at->operands[store], where = at->operands[!store];
    size_t size = type_bits(type) / 8, lanes = modifier(at, ".v2 ")   ? 2
                                               : modifier(at, ".v4 ") ? 4
                                                                      : 1;
    const struct symbol *base = where.first[1].symbol;
    unsigned char *bytes =
        machine_reach(step->machine, base && base->parameter ? base->space : space_of(at),
                      value_of(step, where), size * lanes, store || atomic);
    for (size_t i = 0; i < lanes; i++, bytes += size) {
        struct token *lane = data.first + (lanes > 1) + 2 * i;
        uint64_t old = 0,
                 next = store ? value_of(step, lanes > 1 ? (struct span){lane, lane + 1} : data)
                              : operand(step, 2);
        memcpy(&old, bytes, size);
        if (atomic && modifier(at, ".cas "))
            next = old == fit(next, type) ? operand(step, 3) : old;
        else if (atomic && !modifier(at, ".exch "))
            next += old;
        if (store || atomic)
            memcpy(bytes, &next, size);
        if (!store)
            step->values[lane->symbol->id] = fit(old, type);
    }
}

static bool compare(const struct step *step, uint64_t a, uint64_t b, bool less) {
    const struct instruction *at = step->at;
    bool holds = a == b ? modifier(at, ".eq .le .ge ")
                        : modifier(at, less ? ".ne .lt .le " : ".ne .gt .ge ");
    bool other = operand(step, 3) & 1;
    return modifier(at, ".and ") ? holds && other : holds || (modifier(at, ".or ") && other);
}

static uint64_t multiply(const struct step *step, uint64_t a, uint64_t b,
                         const struct token *type) {
    __int128 product = type->text[1] == 's' ? (__int128)(int64_t)a * (int64_t)b
                                            : (__int128)((unsigned __int128)a * b);
    return (uint64_t)(product >> (modifier(step->at, ".hi ") ? type_bits(type) : 0)) +
           operand(step, 3);
}

static uint64_t divide(uint64_t a, uint64_t b, bool is_signed) {
    if (!b || (is_signed && b == UINT64_MAX))
        return b ? -a : UINT64_MAX;
    return is_signed ? (uint64_t)((int64_t)a / (int64_t)b) : a / b;
}

static uint64_t compute(const struct step *step) {
    const struct instruction *at = step->at;
    const struct token *type = at->name.end - 1;
    bool is_signed = type->text[1] == 's';
    uint64_t a = fit(operand(step, 1), type), b = fit(operand(step, 2), type);
    uint64_t window = machine_window(space_of(at)), shift = (uint32_t)operand(step, 2);
    bool less = is_signed ? (int64_t)a < (int64_t)b : a < b;
    struct token *first = at->operand_count > 1 ? at->operands[1].first : NULL;
    if (first && token_is(first, "{"))
        return (uint32_t)value_of(step, (struct span){first + 1, first + 2}) |
               value_of(step, (struct span){first + 3, first + 4}) << 32;
    const struct {
        const char *names;
        uint64_t value;
    } results[] = {
        {"mov cvt shfl ", a},
        {"add ", a + b},
        {"setp ", is_op(at, "setp") && compare(step, a, b, less)},
        {"sub ", a - b},
        {"and ", a & b},
        {"or ", a | b},
        {"xor ", a ^ b},
        {"not ", ~a},
        {"neg ", -a},
        {"abs ", (int64_t)a < 0 ? -a : a},
        {"min ", less ? a : b},
        {"max ", less ? b : a},
        {"mul mad ", multiply(step, a, b, type)},
        {"div ", divide(a, b, is_signed)},
        {"rem ", a - b * divide(a, b, is_signed)},
        {"shl ", shift > 63 ? 0 : a << shift},
        {"shr ", is_signed    ? (uint64_t)((int64_t)a >> MIN(shift, 63))
                 : shift > 63 ? 0
                              : a >> shift},
        {"bfi ", b ^ ((b ^ a << operand(step, 3) % 64) &
                      ((UINT64_C(1) << operand(step, 4) % 64) - 1) << operand(step, 3) % 64)},
        {"selp ", operand(step, 3) & 1 ? a : b},
        {"cvta ", modifier(at, ".to ") ? a - window : a + window},
        {"vote ", a & 1},
        {"activemask ", 1},
    };
    for (size_t i = 0; i < COUNT_OF(results) && type->text[1] != 'f'; i++)
        if (token_among(at->name.first, results[i].names))
            return results[i].value;
    cr_assert_fail("the machine has no %.*s%.*s", SPELLING(at->name.first), SPELLING(type));
    return 0;
}

/* An argument or a result, from one call's register, parameter or literal to another's. */
static void pass(struct machine *machine, uint64_t *from_values, struct token *from,
                 uint64_t *to_values, const struct symbol *to) {
    uint64_t value =
        value_of(&(struct step){machine, from_values, NULL}, (struct span){from, from + 1});
    if (from->symbol && from->symbol->parameter)
        memcpy(&value, machine_reach(machine, PTX_LOCAL, value, from->symbol->size, false),
               from->symbol->size);
    if (to->parameter)
        memcpy(machine_reach(machine, PTX_LOCAL, to_values[to->id], to->size, true), &value,
               to->size);
    else
        to_values[to->id] = value;
}

static void call(const struct step *step) {
    struct machine *machine = step->machine;
    struct call call = read_call(step->at);
    const struct function *callee = machine->module->functions;
    while (callee && callee->symbol->position != value_of(step, call.callee))
        callee = callee->next;
    if (!callee || !callee->defined) {
        machine->ended = machine->crashed = !call.print;
        return;
    }
    size_t regions = machine->region_count;
    uint32_t top = machine->local_top, results = call.results.first != call.results.end;
    uint64_t *values = machine_enter(machine, callee);
    struct token result = {0};
    for (struct symbol *formal = callee->symbols; formal; formal = formal->next) {
        if (formal->id < results)
            result = (struct token){"", .symbol = formal};
        else if (!formal->renamed)
            pass(machine, step->values, call.arguments.first + 2 * (size_t)formal->position, values,
                 formal);
    }
    machine_execute(machine, callee, values);
    if (results)
        pass(machine, values, &result, step->values, call.results.first->symbol);
    free(values);
    machine->region_count = regions;
    machine->local_top = top;
}

/* Returns the label that it goes to, or NULL. */
static const struct symbol *perform(const struct step *step) {
    const struct instruction *at = step->at;
    const struct token *name = at->name.first;
    if (token_is(name, "bra"))
        return at->operands->first->symbol;
    if (token_is(name, "brx")) {
        struct span list = at->operands[1].first->symbol->rest;
        uint64_t index = (uint32_t)operand(step, 0);
        if (2 * index < (uint64_t)(list.end - list.first))
            return list.first[2 * index].symbol;
    }
    if (token_among(name, "brx trap exit ")) {
        step->machine->ended = true;
        step->machine->crashed = !token_is(name, "exit");
    } else if (token_among(name, "ld st atom ")) {
        touch_memory(step);
    } else if (token_is(name, "call")) {
        call(step);
    } else if (!token_among(name, "bar membar fence ")) {
        const struct symbol *result = at->operands->first->symbol;
        uint64_t value = compute(step);
        step->values[result->id] = value << (64 - result->bits) >> (64 - result->bits);
    }
    return NULL;
}

void machine_execute(struct machine *machine, const struct function *function, uint64_t *values) {
    for (uint32_t i = 0; i < function->length && !machine->ended; i++) {
        const struct instruction *at = &function->code[i];
        if (!at->name.first)
            continue;
        if (++machine->steps == MOST_STEPS)
            cr_assert_fail("the kernel does not end");
        if (at->guard && (values[at->guard->symbol->id] & 1) == at->negated)
            continue;
        if (is_op(at, "ret"))
            return;
        const struct symbol *label = perform(&(struct step){machine, values, at});
        i = label ? label->position : i;
    }
}
