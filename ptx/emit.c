/* Names, labels, sites and exits of guarded code. */
#include "ptx/emit.h"

void vector_format(struct arena *arena, struct vector *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vector_print(arena, text, format, arguments);
    va_end(arguments);
}

void emit(struct emitter *emitter, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vector_print(emitter->arena, emitter->to, format, arguments);
    va_end(arguments);
    vector_add(emitter->arena, emitter->to, "\n", 1);
}

const char *symbol_name(struct arena *arena, const struct symbol *symbol) {
    if (!symbol->renamed)
        return arena_format(arena, "%.*s", SPELLING(symbol->name));
    return arena_format(arena, symbol->kind == SYMBOL_REGISTER ? "#r%u" : "ust$v%u", symbol->id);
}

const char *spell(struct arena *arena, struct span span) {
    struct vector text = {0};
    vector_add(arena, &text, "", 0);
    for (const struct token *token = span.first; token != span.end; token++) {
        const struct token *last = token == span.first ? NULL : token - 1;
        if (last && (token_among(last, ", / ") ||
                     (last->kind != TOKEN_MARK && token->kind != TOKEN_MARK &&
                      (token->kind != TOKEN_DOTTED || last->kind == TOKEN_NUMBER))))
            vector_add(arena, &text, " ", 1);
        if (token->symbol && token->symbol->renamed)
            vector_format(arena, &text, "%s", symbol_name(arena, token->symbol));
        else
            vector_add(arena, &text, token->text, token->length);
    }
    return text.bytes;
}

const char *temporary(struct emitter *emitter, unsigned bits) {
    const char *name = FORMAT(emitter, "#t%u", emitter->temporaries++);
    if (bits == 1)
        vector_format(emitter->arena, &emitter->declarations, ".reg .pred %s;\n", name);
    else
        vector_format(emitter->arena, &emitter->declarations, ".reg .b%u %s;\n", bits, name);
    return name;
}

const char *guard_of(struct emitter *emitter, const struct instruction *instruction) {
    return !instruction->guard ? ""
                               : FORMAT(emitter, "@%s%s ", instruction->negated ? "!" : "",
                                        symbol_name(emitter->arena, instruction->guard->symbol));
}

const char *label_of(struct emitter *emitter, const struct block *from, const struct block *to) {
    const struct loop *loop = to->loop;
    if (loop && !loop_contains(loop, from))
        loop = loop->outer;
    return FORMAT(emitter, "ust$b%u_%u", to->order, loop ? loop->copy : 0);
}

uint32_t output_string(struct output *output, const char *text, size_t length) {
    uint32_t offset = (uint32_t)output->strings.size;
    vector_add(output->arena, &output->strings, text, length);
    vector_add(output->arena, &output->strings, "", 1);
    return offset;
}

uint32_t add_site(struct emitter *emitter, uint32_t position, struct ptx_site site) {
    struct output *output = emitter->output;
    if (position < emitter->function->length) {
        const struct instruction *instruction = &emitter->function->code[position];
        site.file = instruction->file < output->file_count ? output->files[instruction->file] : 0;
        site.line = instruction->line;
    }
    vector_add(output->arena, &output->sites, &site, sizeof site);
    return (uint32_t)(output->sites.size / sizeof site - 1);
}

void emit_verdict(struct emitter *emitter, uint32_t site, const char *address, const char *extent) {
    emit(emitter, "call ust$report, (#launch, %u, %s, %s); exit;", site, address, extent);
}

void emit_demand(struct emitter *emitter, uint32_t position, enum ptx_site_kind kind) {
    uint32_t label = emitter->labels++;
    emit(emitter, "@!#ok bra ust$c%u;", label);
    emitter->to = &emitter->cold;
    emit(emitter, "ust$c%u:", label);
    emit_verdict(emitter, add_site(emitter, position, (struct ptx_site){.kind = (uint8_t)kind}),
                 "0", "0");
    emitter->to = &emitter->hot;
}

void emit_poll(struct emitter *emitter, uint32_t position, const char *onward) {
    emit(emitter, "call (#u), ust$poll, (#launch); setp.eq.u32 #q, #u, 0; @#q bra %s;", onward);
    emit_verdict(emitter, add_site(emitter, position, (struct ptx_site){.kind = PTX_SITE_POLL}),
                 "0", "0");
}

void emit_charge(struct emitter *emitter, uint32_t position, const char *work) {
    emitter->function->review->flags |= PTX_LOOPS;
    uint32_t label = emitter->labels++;
    emit(emitter, "sub.s32 #budget, #budget, %s; setp.lt.s32 #q, #budget, 0; @#q bra ust$c%u;",
         work, label);
    emit(emitter, "ust$h%u:", label);
    emitter->to = &emitter->cold;
    emit(emitter, "ust$c%u:", label);
    emit_poll(emitter, position, FORMAT(emitter, "ust$p%u", label));
    emit(emitter, "ust$p%u: mov.s32 #budget, %d; bra ust$h%u;", label, POLL_WORK, label);
    emitter->to = &emitter->hot;
}
