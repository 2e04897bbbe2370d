/* Writes out a guarded kernel, or the guarded copy of a device function. */
#include "ptx/contract.h"
#include "ptx/emit.h"
#include "ptx/support.h"

static void declare_symbols(struct emitter *emitter) {
    size_t count = emitter->function->symbol_count;
    const struct symbol **symbols = ARENA_ARRAY(emitter->arena, const struct symbol *, count);
    for (const struct symbol *symbol = emitter->function->symbols; symbol; symbol = symbol->next)
        symbols[symbol->id] = symbol;
    for (size_t i = 0; i < count; i++) {
        const struct symbol *symbol = symbols[i];
        if (symbol->renamed && symbol->kind <= SYMBOL_VARIABLE)
            vector_format(emitter->arena, &emitter->declarations, "%s %s%s;\n",
                          spell(emitter->arena, symbol->type), symbol_name(emitter->arena, symbol),
                          spell(emitter->arena, symbol->rest));
    }
}

static void push_frame(struct emitter *emitter, const struct symbol *variable) {
    uint32_t frame = emitter->labels++;
    vector_format(emitter->arena, &emitter->declarations, ".local .align 16 .b8 ust$f%u[32];\n",
                  frame);
    emit_address(emitter, "#b", variable, true);
    emit(emitter, "add.s64 #e, #b, %llu; st.local.v2.u64 [ust$f%u], {#b, #e};",
         (unsigned long long)variable->size, frame);
    emit(emitter,
         "mov.u32 #v, %d; mov.b64 #a, {#v, #frames}; st.local.v2.u64 [ust$f%u+16], {%s, #a};",
         variable->space, frame, variable->space == PTX_LOCAL ? "#e" : "#b");
    emit(emitter, "mov.u64 #a, ust$f%u; cvt.u32.u64 #frames, #a;", frame);
}

/* Lists the variables of this call that a pointer of unknown origin could rightly point to. */
static void push_frames(struct emitter *emitter) {
    const struct function *function = emitter->function;
    bool needed = emitter->checks.searches_frames, generic_parameters = false;
    for (uint32_t i = 0; i < function->length; i++) {
        const struct instruction *at = &function->code[i];
        needed |= is_op(at, "call") && !read_call(at).assertion;
        generic_parameters |= is_op(at, "cvta") && modifier(at, ".param .param::entry ");
    }
    bool *pushed = ARENA_ARRAY(emitter->arena, bool, function->symbol_count);
    for (uint32_t i = 0; i < function->length && needed; i++) {
        const struct instruction *at = &function->code[i];
        const struct symbol *symbol =
            at->traits & PURE && at->operand_count > 1 ? at->operands[1].first->symbol : NULL;
        if (symbol && symbol->kind == SYMBOL_VARIABLE && (symbol->renamed || symbol->parameter) &&
            !pushed[symbol->id] &&
            (symbol->space == PTX_LOCAL || (symbol->space == PTX_PARAM && generic_parameters))) {
            pushed[symbol->id] = true;
            push_frame(emitter, symbol);
        }
    }
}

static void begin_kernel(struct emitter *emitter) {
    emit(emitter, "mov.u64 #a, ust$launch; cvt.u32.u64 #launch, #a; mov.u32 #frames, -1;");
    emit(emitter, "ld.param.u8 #u, [ust$launch+%zu]; setp.eq.u32 #q, #u, %d; @#q bra ust$begin;",
         offsetof(struct ptx_launch, entry), PTX_ENTRY_RUN);
    /* Through the cache, which holds nothing from an earlier launch. */
    emit(emitter, "ld.param.u64 #a, [ust$launch+%zu]; ld.global.ca.u64 #a, [#a];",
         offsetof(struct ptx_launch, lane));
    emit(emitter, "ld.param.u64 #b, [ust$launch+%zu]; setp.eq.u64 #q, #a, #b; @#q exit;",
         offsetof(struct ptx_launch, ticket));
    emit(emitter, "setp.eq.u32 #q, #u, %d; @#q bra ust$begin;", PTX_ENTRY_FOLLOW);
    emit_poll(emitter, 0, "ust$begin");
    emit(emitter, "ust$begin:");
    if (emitter->function->review->counted_barriers)
        emit(emitter, "call ust$clear_barriers; bar.sync 0;");
}

static void add_expanded(struct output *output, struct vector text) {
    for (const char *at = text.bytes, *end = at ? at + text.size : NULL; at != end;) {
        const char *mark = memchr(at, '#', (size_t)(end - at));
        vector_add(output->arena, &output->definitions, at, (size_t)((mark ? mark : end) - at));
        if (mark)
            vector_add(output->arena, &output->definitions, "%ust$", strlen("%ust$"));
        at = mark ? mark + 1 : end;
    }
}

static void add_kernel_heading(struct emitter *emitter, const char *parameters) {
    struct output *output = emitter->output;
    const struct function *function = emitter->function;
    const struct review *review = function->review;
    size_t ranges =
        (size_t)__builtin_popcountll(emitter->pointers) + (review->searches ? PTX_MAX_FURTHER : 0);
    uint64_t shared = review->fixed_shared;
    if (review->counted_barriers)
        shared += round_up(BARRIER_BYTES, output->survey->shared_alignment) + BARRIER_BYTES / 4;
    struct ptx_kernel kernel = {
        .pointers = emitter->pointers,
        .flags = review->flags,
        .name = output_string(output, function->symbol->name->text, function->symbol->name->length),
        .launch_size =
            (uint32_t)(offsetof(struct ptx_launch, ranges) + ranges * sizeof(struct ptx_range)),
        .fixed_shared =
            (uint32_t)MIN(round_up(shared, output->survey->dynamic_alignment), UINT32_MAX)};
    vector_format(output->arena, &output->definitions,
                  ".visible .entry %.*s(%s.param .align 8 .b8 ust$launch[%u])\n",
                  SPELLING(function->symbol->name), parameters, kernel.launch_size);
    const char *cap = "";
    for (struct token *token = function->directives.first; token < function->directives.end;
         token++) {
        int64_t most;
        if (token_is(token, ".maxnreg") && span_integer((struct span){token + 1, token + 2}, &most))
            cap = FORMAT(emitter, PTX_CAP_FORMAT, (unsigned)MIN((uint64_t)most, 255)), token++;
        else
            vector_format(output->arena, &output->definitions, "%.*s ", SPELLING(token));
    }
    kernel.cap = (uint32_t)output->definitions.size;
    vector_format(output->arena, &output->definitions,
                  "%*s\n{\n.reg .b32 %%ust$launch, %%ust$frames;\n", PTX_CAP_WIDTH, cap);
    vector_add(output->arena, &output->kernels, &kernel, sizeof kernel);
}

static void add_heading(struct emitter *emitter) {
    struct output *output = emitter->output;
    const struct function *function = emitter->function;
    const char *parameters = spell(emitter->arena, function->parameters);
    const char *results = spell(emitter->arena, function->results);
    parameters = *parameters ? FORMAT(emitter, "%s, ", parameters) : "";
    if (function->kernel) {
        add_kernel_heading(emitter, parameters);
        return;
    }
    vector_format(output->arena, &output->definitions,
                  ".func %s ust$$%.*s(%s.reg .b32 %%ust$launch, .reg .b32 %%ust$caller)\n{\n"
                  ".reg .b32 %%ust$frames;\n",
                  *results ? FORMAT(emitter, "(%s)", results) : "",
                  SPELLING(function->symbol->name), parameters);
}

static void emit_body(struct emitter *emitter) {
    const struct function *function = emitter->function;
    for (const struct symbol *symbol = function->symbols; symbol; symbol = symbol->next)
        if (has_range(symbol))
            emitter->pointers |= UINT64_C(1) << symbol->position;
    vector_format(
        emitter->arena, &emitter->declarations,
        ".reg .b64 #a, #b, #e, #x; .reg .b32 #u, #v, #y, #budget; .reg .pred #ok, #on, #q;\n");
    declare_symbols(emitter);
    find_clashes(emitter);
    find_products(emitter);
    find_barrier_polls(emitter);
    if (function->kernel)
        begin_kernel(emitter);
    else
        emit(emitter, "mov.b32 #frames, #caller;");
    emit(emitter, "mov.s32 #budget, %d;", POLL_WORK);
    push_frames(emitter);
    emit_members(emitter, emitter->flow->members, true);
}

void emit_function(struct output *output, struct function *function) {
    struct review *review = function->review;
    if (review->emitted)
        return;
    review->emitted = true;
    struct function **callees = (struct function **)review->callees.bytes;
    for (size_t i = 0; i < review->callees.size / sizeof(struct function *); i++) {
        emit_function(output, callees[i]);
        review->searches |= callees[i]->review->searches;
        review->flags |= callees[i]->review->flags;
    }
    output->barriers |= review->counted_barriers != 0;
    struct emitter emitter = {output->scratch, output, function, .to = &emitter.hot};
    emitter.flow = flow_of(emitter.arena, function);
    emitter.checks = group_accesses(emitter.flow);
    review->searches |= emitter.checks.searches;
    if (emitter.checks.may_write_variable && output->survey->has_variables)
        review->flags |= PTX_WRITES_VARIABLES;
    emit_body(&emitter);
    add_heading(&emitter);
    add_expanded(output, emitter.declarations);
    add_expanded(output, emitter.hot);
    add_expanded(output, emitter.cold);
    vector_format(output->arena, &output->definitions, "}\n");
    arena_free(output->scratch);
}
