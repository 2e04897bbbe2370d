/* Parses a function's body into a flat list of instructions. */
#include <stdlib.h>

#include "ptx/parser.h"

/* Names are resolved once the body has been read, since a label may be used before it is placed. */
struct use {
    struct span tokens;
    const struct scope *scope;
};

struct body {
    struct vector code, uses;
    uint32_t home; /* the file of the function's first line */
    uint32_t file, line;
    uint32_t used_bytes; /* for the next instruction */
};

static void add(struct parser *parser, struct body *body, struct instruction instruction) {
    instruction.file = body->file;
    instruction.line = body->line;
    vector_add(parser->arena, &body->code, &instruction, sizeof instruction);
    parser->function->length++;
}

static void resolve_later(struct parser *parser, struct body *body, struct token *first) {
    struct use use = {{first, parser->at}, parser->scope};
    vector_add(parser->arena, &body->uses, &use, sizeof use);
}

/* Code that was inlined from another file, as atomicAdd is, counts as the line that called it. */
static void parse_location(struct parser *parser, struct body *body) {
    for (bool inlined = false;; inlined = true) {
        uint32_t file = (uint32_t)parse_count(parser), line = (uint32_t)parse_count(parser);
        parse_count(parser);
        body->home = body->home ? body->home : file;
        bool more = !inlined && take(parser, ",");
        if (line && (file == body->home || !(more || inlined))) {
            body->file = file;
            body->line = line;
        }
        if (!more)
            return;
        parse_expression(parser); /* function_name */
        expect(parser, ",");
        expect(parser, "inlined_at");
        if (file == body->home) {
            parse_count(parser), parse_count(parser), parse_count(parser);
            return;
        }
    }
}

static void parse_label(struct parser *parser, struct body *body) {
    struct symbol *symbol = ARENA_NEW(parser->arena, struct symbol);
    *symbol = (struct symbol){.kind = SYMBOL_LABEL, .name = advance(parser)};
    advance(parser);
    if (take(parser, ".callprototype")) {
        symbol->kind = SYMBOL_PROTOTYPE;
        symbol->function = ARENA_NEW(parser->arena, struct function);
        parse_signature(parser, symbol->function, false);
        parse_expression(parser);
        expect(parser, ";");
    } else if (take(parser, ".branchtargets") || take(parser, ".calltargets")) {
        symbol->kind = SYMBOL_TARGETS;
        symbol->rest.first = parser->at;
        do
            symbol->rest.end = parse_expression(parser).end;
        while (take(parser, ","));
        resolve_later(parser, body, symbol->rest.first);
        expect(parser, ";");
    } else {
        symbol->position = parser->function->length;
        add(parser, body, (struct instruction){.label = symbol});
    }
    scope_bind(parser, symbol);
}

static void parse_instruction(struct parser *parser, struct body *body) {
    struct instruction instruction = {.used_bytes = body->used_bytes};
    body->used_bytes = 0;
    if (take(parser, "@")) {
        instruction.negated = take(parser, "!");
        instruction.guard = advance(parser);
        resolve_later(parser, body, instruction.guard);
    }
    if (parser->at->kind != TOKEN_NAME)
        parser_fail(parser, "this is not an instruction");
    instruction.name.first = advance(parser);
    while (parser->at->kind == TOKEN_DOTTED)
        advance(parser);
    instruction.name.end = parser->at;
    struct span operands[MAX_OPERANDS];
    uint32_t count = 0;
    for (bool more = !token_is(parser->at, ";"); more; more = take(parser, ",")) {
        if (count == MAX_OPERANDS)
            parser_fail(parser, "an instruction has more than 16 operands");
        operands[count] = parse_expression(parser);
        if (operands[count++].first == parser->at)
            parser_fail(parser, "an operand is missing");
    }
    resolve_later(parser, body, instruction.name.end);
    expect(parser, ";");
    instruction.operands = ARENA_ARRAY(parser->arena, struct span, count);
    memcpy(instruction.operands, operands, count * sizeof *operands);
    instruction.operand_count = count;
    add(parser, body, instruction);
}

static void parse_pragma(struct parser *parser, struct body *body) {
    static const char mask[] = "\"used_bytes_mask ";
    const struct token *token = advance(parser);
    if (token_is(token, "\"nounroll\""))
        add(parser, body, (struct instruction){.no_unroll = true});
    else if (token->length > strlen(mask) && memcmp(token->text, mask, strlen(mask)) == 0)
        body->used_bytes = (uint32_t)strtoul(token->text + strlen(mask), NULL, 0);
}

static void parse_statement(struct parser *parser, struct body *body) {
    if (take(parser, ".loc")) {
        parse_location(parser, body);
    } else if (take(parser, ".pragma")) {
        while (!take(parser, ";"))
            parse_pragma(parser, body);
    } else if (parser->at->kind == TOKEN_DOTTED) {
        parse_variables(parser, false);
    } else if (parser->at->kind == TOKEN_NAME && token_is(parser->at + 1, ":")) {
        parse_label(parser, body);
    } else if (!take(parser, ";")) {
        parse_instruction(parser, body);
    }
}

void parse_body(struct parser *parser) {
    struct body body = {0};
    const struct scope *outer = parser->scope;
    do {
        if (take(parser, "{"))
            scope_enter(parser);
        else if (take(parser, "}"))
            parser->scope = parser->scope->outer;
        else
            parse_statement(parser, &body);
    } while (parser->scope != outer);
    parser->function->code = (struct instruction *)body.code.bytes;

    const struct use *uses = (const struct use *)body.uses.bytes;
    for (size_t i = 0; i < body.uses.size / sizeof *uses; i++)
        for (struct token *token = uses[i].tokens.first; token < uses[i].tokens.end; token++)
            if (token->kind == TOKEN_NAME)
                token->symbol = scope_find(parser, uses[i].scope, token);
}
