/* Walks the call graph, and refuses by name what the guards have no answer for. */
#include "ptx/review.h"

#include "ptx/contract.h"
#include "ptx/flow.h"
#include "ptx/support.h"

enum { LONGEST_QUOTE = 100, BARRIERS = 16, TARGETS_PER_TOKEN = 4 };
enum { PARAMETER_BYTES = 32764, OLD_PARAMETER_BYTES = 4096, FIXED_SHARED_BYTES = 48 << 10 };

static struct span inside(struct span list) {
    return (struct span){list.first + 1, list.end - 1};
}

static bool is_list(const struct span *operand, const struct span *end) {
    return operand < end && token_is(operand->first, "(") && token_is(operand->end - 1, ")");
}

struct call read_call(const struct instruction *instruction) {
    struct call call = {0};
    const struct span *operand = instruction->operands, *end = operand + instruction->operand_count;
    if (is_list(operand, end))
        call.results = inside(*operand++);
    if (operand == end || operand->first + 1 != operand->end)
        return call;
    const struct symbol *symbol = (call.callee = *operand++).first->symbol;
    if (is_list(operand, end))
        call.arguments = inside(*operand++);
    const struct symbol *pointer = plain_register(call.callee);
    if ((call.indirect = pointer && pointer->bits == 64 && operand < end))
        symbol = operand++->first->symbol;
    if (operand < end || !symbol ||
        symbol->kind != (call.indirect ? SYMBOL_PROTOTYPE : SYMBOL_FUNCTION))
        return call;
    call.function = symbol->function;
    if (!call.indirect && !call.function->defined) {
        call.assertion = token_is(symbol->name, "__assertfail");
        call.print = token_is(symbol->name, "vprintf");
    }
    return call;
}

static struct span operands_of(const struct instruction *instruction) {
    uint32_t count = instruction->operand_count;
    return (struct span){instruction->name.end,
                         count ? instruction->operands[count - 1].end : instruction->name.end};
}

static void note_alignments(struct survey *survey, const struct symbol *symbol) {
    for (; symbol; symbol = symbol->next) {
        uint32_t *most = symbol->external ? &survey->dynamic_alignment : &survey->shared_alignment;
        if (symbol->kind == SYMBOL_VARIABLE && symbol->space == PTX_SHARED)
            *most = MAX(*most, symbol->alignment);
    }
}

static void note_pointers(const struct instruction *instruction) {
    struct span operands = is_op(instruction, "call") ? (struct span){0} : operands_of(instruction);
    for (const struct token *token = operands.first; token != operands.end; token++)
        if (token->symbol && token->symbol->kind == SYMBOL_FUNCTION)
            token->symbol->function->address_taken = true;
}

static bool begins_with(const struct token *token, const char *text) {
    return token->length >= strlen(text) && memcmp(token->text, text, strlen(text)) == 0;
}

/* The guards raise the module's version, and from PTX 6.4 on these need .sync. */
static bool is_withdrawn(const struct module *module, const struct instruction *instruction) {
    return !module->before_volta && (is_op(instruction, "shfl") || is_op(instruction, "vote")) &&
           !modifier(instruction, ".sync ");
}

struct survey *survey_module(struct module *module) {
    struct survey *survey = ARENA_NEW(module->arena, struct survey);
    *survey = (struct survey){module, .shared_alignment = 1, .dynamic_alignment = 16};
    note_alignments(survey, module->variables);
    for (struct function *function = module->functions; function; function = function->next) {
        note_alignments(survey, function->symbols);
        for (uint32_t i = 0; i < function->length; i++) {
            note_pointers(&function->code[i]);
            survey->sets_up_mbarrier |= is_mbarrier_init(&function->code[i]);
            if (is_withdrawn(module, &function->code[i]))
                arena_fail(module->arena, "it has shfl or vote without .sync, for sm_70 or later");
        }
    }
    for (const struct symbol *variable = module->variables; variable; variable = variable->next)
        survey->has_variables |= variable->space == PTX_GLOBAL &&
                                 !begins_with(variable->name, "$str") &&
                                 !begins_with(variable->name, "__unnamed_");
    for (struct function *function = module->functions; function; function = function->next)
        if (function->address_taken && !function->kernel &&
            survey->pointed_to_count++ < MAX_POINTED_TO)
            survey->pointed_to[survey->pointed_to_count - 1] = function;
    return survey;
}

static const char *refuse(struct arena *arena, const char *what, struct span quote) {
    int length =
        (int)MIN(quote.end[-1].text + quote.end[-1].length - quote.first->text, LONGEST_QUOTE);
    return arena_format(arena, "%s %.*s", what, length, quote.first->text);
}

static const char *refuse_symbol(struct arena *arena, const char *what,
                                 const struct symbol *symbol) {
    return arena_format(arena, "%s %.*s", what, (int)MIN(symbol->name->length, LONGEST_QUOTE),
                        symbol->name->text);
}

static struct review *review_at(const struct survey *survey, struct function *function,
                                unsigned depth);

static const char *review_callee(const struct survey *survey, struct review *caller,
                                 struct function *callee, unsigned depth) {
    struct arena *arena = survey->module->arena;
    if (!callee->defined || callee->kernel)
        return refuse_symbol(arena, "it calls the external function", callee->symbol);
    struct review *called = depth < MAX_CALL_DEPTH ? review_at(survey, callee, depth + 1) : NULL;
    if (!called || called->depth >= MAX_CALL_DEPTH)
        return "its calls are nested more than 64 deep";
    if (called->under_way)
        return refuse_symbol(arena, "its stack has no bound: there is recursion through",
                             callee->symbol);
    caller->depth = MAX(caller->depth, called->depth + 1);
    if (called->counted_by != caller)
        caller->fixed_shared = MIN(caller->fixed_shared + called->fixed_shared, UINT32_MAX);
    called->counted_by = caller;
    caller->sets_up_mbarrier |= called->sets_up_mbarrier;
    caller->whole_barriers |= called->whole_barriers;
    caller->counted_barriers |= called->counted_barriers;
    vector_add(arena, &caller->callees, &callee, sizeof(struct function *));
    return called->refusal;
}

static const char *review_call(const struct survey *survey, struct review *review,
                               struct instruction *instruction, unsigned depth) {
    struct call call = read_call(instruction);
    if (!call.function)
        return "it has a call through a list of targets";
    if (call.assertion)
        instruction->traits |= ENDS_BLOCK;
    if (call.assertion || call.print)
        return NULL;
    if (!call.indirect)
        return review_callee(survey, review, call.function, depth);
    if (survey->pointed_to_count > MAX_POINTED_TO)
        return "it has an indirect call, and more than 256 functions have their address taken";
    const char *refusal = NULL;
    for (size_t i = 0; i < survey->pointed_to_count && !refusal; i++)
        if (survey->pointed_to[i]->signature == call.function->signature)
            refusal = review_callee(survey, review, survey->pointed_to[i], depth);
    return refusal;
}

static bool are_labels(struct span list) {
    for (const struct token *token = list.first; token < list.end; token += 2)
        if (!token->symbol || token->symbol->kind != SYMBOL_LABEL)
            return false;
    return list.first < list.end;
}

static bool is_well_formed(const struct instruction *instruction) {
    const struct span *operands = instruction->operands;
    if (instruction->guard &&
        !plain_register((struct span){instruction->guard, instruction->guard + 1}))
        return false;
    if (is_op(instruction, "bra"))
        return instruction->operand_count == 1 && operands->first + 1 == operands->end &&
               are_labels(operands[0]);
    if (!is_op(instruction, "brx"))
        return true;
    const struct symbol *list = instruction->operand_count == 2 ? operands[1].first->symbol : NULL;
    return list && list->kind == SYMBOL_TARGETS && are_labels(list->rest);
}

/* A parameter of a call has no address to check against. */
static bool strays_from_parameter(const struct access *access) {
    const struct symbol *base = access ? access->base : NULL;
    return base && base->parameter &&
           (access->offset < 0 || (uint64_t)access->offset + access->size > base->size ||
            access->offset % access->alignment || access->extent);
}

static const char *review_names(const struct survey *survey, struct review *review,
                                const struct instruction *instruction) {
    struct arena *arena = survey->module->arena;
    struct span operands = operands_of(instruction);
    for (struct token *token = operands.first; token < operands.end; token++) {
        struct symbol *symbol = token->symbol;
        if (token->kind == TOKEN_STRING ||
            (token->kind == TOKEN_NAME && !symbol && *token->text != '%' &&
             !token_among(token, "_ WARP_SZ ")))
            return refuse(arena, "it names the undeclared", (struct span){token, token + 1});
        if (!symbol && (begins_with(token, "%envreg") || begins_with(token, "%reserved_smem")))
            return refuse(arena, "it reaches the driver's own memory through",
                          (struct span){token, token + 1});
        if (!symbol || symbol->kind != SYMBOL_VARIABLE)
            continue;
        if (symbol->external && symbol->space != PTX_SHARED)
            return refuse_symbol(arena, "it names the external variable", symbol);
        if (symbol->renamed && symbol->space & (PTX_GLOBAL | PTX_CONST))
            return refuse_symbol(arena, "it has the static variable", symbol);
        if (symbol->space == PTX_SHARED && !symbol->external && symbol->counted_by != review) {
            symbol->counted_by = review;
            review->fixed_shared += round_up(symbol->size, survey->shared_alignment);
        }
    }
    return NULL;
}

/* Each brx.idx gets its own copy of its table. */
static bool repeats_tables(const struct function *function) {
    ptrdiff_t left = TARGETS_PER_TOKEN * (function->whole.end - function->whole.first);
    for (uint32_t i = 0; i < function->length; i++) {
        if (is_op(&function->code[i], "brx")) {
            struct span table = function->code[i].operands[1].first->symbol->rest;
            left -= (table.end - table.first + 1) / 2;
        }
    }
    return left < 0;
}

static void note_barriers(struct arena *arena, const struct function *function) {
    struct review *review = function->review;
    const struct flow *flow = NULL;
    for (uint32_t i = 0; i < function->length; i++) {
        const struct instruction *at = &function->code[i];
        if (!(at->traits & BARRIER))
            continue;
        struct span operand = at->operands[modifier(at, ".red ") ? 1 : 0];
        int64_t id;
        bool known = span_integer(operand, &id);
        if (!known) {
            flow = flow ? flow : flow_of(arena, function);
            known = constant_of(flow, operand, &id);
        }
        *(is_counted_barrier(at) ? &review->counted_barriers : &review->whole_barriers) |=
            known ? 1U << (id & (BARRIERS - 1)) : UINT32_MAX;
    }
}

static const char *review_code(const struct survey *survey, struct function *function,
                               unsigned depth) {
    struct arena *arena = survey->module->arena;
    struct review *review = function->review;
    if (survey->module->narrow)
        return "its addresses have 32 bits";
    if (function->kernel && (function->address_taken || function->declared_twice))
        return "it can be launched from the card";
    for (const struct symbol *symbol = function->symbols; symbol; symbol = symbol->next)
        if (symbol->unsized)
            return refuse_symbol(arena, "it does not give the size of", symbol);
    const char *refusal = NULL;
    for (struct instruction *at = function->code;
         at != function->code + function->length && !refusal; at++) {
        if (!at->name.first)
            continue;
        if (!decode_instruction(arena, function, at) || !is_well_formed(at) ||
            strays_from_parameter(at->accesses))
            return refuse(arena, "there is no guard for the instruction", at->name);
        if (at->traits & BARRIER && survey->module->before_volta)
            at->traits |= ALIGNED;
        review->sets_up_mbarrier |= is_mbarrier_init(at);
        refusal = review_names(survey, review, at);
    }
    for (uint32_t i = 0; i < function->length && !refusal; i++)
        if (is_op(&function->code[i], "call"))
            refusal = review_call(survey, review, &function->code[i], depth);
    if (refusal)
        return refusal;
    if (repeats_tables(function))
        return "too many of its brx.idx share a long table";
    note_barriers(arena, function);
    return NULL;
}

static struct review *review_at(const struct survey *survey, struct function *function,
                                unsigned depth) {
    if (!function->review) {
        function->review = ARENA_NEW(survey->module->arena, struct review);
        function->review->under_way = true;
        function->review->refusal = review_code(survey, function, depth);
        function->review->under_way = false;
    }
    return function->review;
}

const char *review_kernel(const struct survey *survey, struct function *kernel) {
    const struct review *review = review_at(survey, kernel, 0);
    if (review->refusal)
        return review->refusal;
    uint64_t parameters =
        offsetof(struct ptx_launch, ranges) + PTX_MAX_FURTHER * sizeof(struct ptx_range);
    for (const struct symbol *symbol = kernel->symbols; symbol; symbol = symbol->next)
        if (symbol->space == PTX_PARAM)
            parameters +=
                symbol->size + symbol->alignment + (symbol->size == 8) * sizeof(struct ptx_range);
    if (parameters > (survey->module->before_volta ? OLD_PARAMETER_BYTES : PARAMETER_BYTES))
        return "its parameters leave no room for the guards' own";
    /* Those with a count are replaced, and would never meet those that are left to the card. */
    if (review->counted_barriers & review->whole_barriers)
        return "it may use one barrier both with a thread count and without";
    if (review->counted_barriers && review->fixed_shared + BARRIER_BYTES > FIXED_SHARED_BYTES)
        return "its shared memory leaves no room for the guards' barriers";
    return NULL;
}
