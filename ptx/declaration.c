/* Parses declarations of registers, variables and parameters. */
#include "ptx/parser.h"

#define LARGEST_VARIABLE (UINT64_C(1) << 40)
enum { LARGEST_ALIGNMENT = 1 << 24 };

unsigned type_bits(const struct token *token) {
    static const struct {
        const char *names;
        unsigned bits;
    } types[] = {{".b32 .u32 .s32 .f32 .f16x2 .bf16x2 .tf32 ", 32},
                 {".b64 .u64 .s64 .f64 ", 64},
                 {".b16 .u16 .s16 .f16 .bf16 ", 16},
                 {".b8 .u8 .s8 ", 8},
                 {".pred .b1 ", 1},
                 {".b128 ", 128},
                 {".u4 .s4 ", 4}};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (token_among(token, types[i].names))
            return types[i].bits;
    return 0;
}

enum ptx_space space_named(const struct token *token) {
    static const char *const names[] = {".global ", ".shared .shared::cta ", ".local ", ".const ",
                                        ".param .param::func .param::entry "};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (token_among(token, names[i]))
            return (enum ptx_space)(PTX_GLOBAL << i);
    return 0;
}

uint64_t parse_count(struct parser *parser) {
    int64_t count;
    if (!span_integer((struct span){parser->at, parser->at + 1}, &count) || count < 0)
        parser_fail(parser, "a number is missing");
    advance(parser);
    return (uint64_t)count;
}

struct span parse_expression(struct parser *parser) {
    struct span span = {.first = parser->at};
    for (size_t depth = 0;; advance(parser)) {
        char mark = (char)(parser->at->kind == TOKEN_MARK ? *parser->at->text : ' ');
        if (strchr("([{", mark))
            depth++;
        else if (mark == ';' && depth)
            parser_fail(parser, "a bracket is not closed");
        else if (strchr(",;)]}", mark) && !depth)
            break;
        else if (strchr(")]}", mark))
            depth--;
    }
    span.end = parser->at;
    return span;
}

/* What comes before the names. */
static struct symbol parse_type(struct parser *parser) {
    struct symbol symbol = {.kind = SYMBOL_VARIABLE, .type.first = parser->at};
    uint64_t alignment = 0, lanes = 1;
    while (parser->at->kind == TOKEN_DOTTED) {
        const struct token *word = advance(parser);
        if (token_is(word, ".align")) {
            uint64_t given = parse_count(parser);
            alignment = symbol.pointer ? alignment : given;
        } else if (token_is(word, ".attribute")) {
            expect(parser, "(");
            parse_expression(parser);
            expect(parser, ")");
        } else if (token_among(word, ".v2 .v4 .v8 ")) {
            lanes = (uint64_t)(word->text[2] - '0');
        } else if (type_bits(word)) {
            symbol.bits = type_bits(word);
            symbol.floating = word->text[1] == 'f';
        } else if (token_is(word, ".reg")) {
            symbol.kind = SYMBOL_REGISTER;
        } else if (token_is(word, ".ptr")) {
            symbol.pointer = true;
        } else if (space_named(word)) {
            symbol.space = symbol.space ? symbol.space : space_named(word);
        } else if (!token_among(word, ".texref .samplerref .surfref ")) {
            parser->at--;
            parser_fail(parser, "this is not a directive or a type that is known");
        }
    }
    if ((symbol.kind == SYMBOL_VARIABLE) != !!symbol.space || alignment > LARGEST_ALIGNMENT)
        parser_fail(parser, "this is not a declaration");
    symbol.type.end = parser->at;
    symbol.size = symbol.bits / 8 * lanes;
    symbol.alignment = (uint32_t)MAX(alignment ? alignment : symbol.size, 1);
    symbol.bits = lanes == 1 ? symbol.bits : 0;
    symbol.parameter = symbol.space == PTX_PARAM;
    return symbol;
}

static void multiply_size(struct parser *parser, struct symbol *symbol, uint64_t count) {
    if (__builtin_mul_overflow(symbol->size, count, &symbol->size) ||
        symbol->size > LARGEST_VARIABLE)
        parser_fail(parser, "a variable is larger than 1 TiB");
}

static struct symbol *parse_declarator(struct parser *parser, const struct symbol *type) {
    struct symbol *symbol = ARENA_NEW(parser->arena, struct symbol);
    *symbol = *type;
    if (parser->at->kind != TOKEN_NAME)
        parser_fail(parser, "a name is missing");
    symbol->name = advance(parser);
    if (symbol->kind == SYMBOL_REGISTER) {
        if (take(parser, "<")) {
            symbol->kind = SYMBOL_REGISTERS;
            symbol->size = parse_count(parser);
            expect(parser, ">");
        }
        return symbol;
    }
    for (symbol->rest.first = parser->at; take(parser, "["); expect(parser, "]")) {
        if (token_is(parser->at, "]"))
            symbol->unsized = true;
        else
            multiply_size(parser, symbol, parse_count(parser));
    }
    symbol->rest.end = parser->at;
    return symbol;
}

static void parse_initialiser(struct parser *parser, struct symbol *symbol) {
    struct token *first = parser->at;
    uint64_t count = 0;
    if (take(parser, "{")) {
        do
            parse_expression(parser), count++;
        while (take(parser, ","));
        expect(parser, "}");
    } else {
        parse_expression(parser);
    }
    if (symbol->unsized)
        multiply_size(parser, symbol, count);
    symbol->unsized = false;
    for (struct token *token = first; token < parser->at; token++) {
        struct symbol *named = token->kind == TOKEN_NAME ? scope_find(parser, NULL, token) : NULL;
        if (named && named->kind == SYMBOL_FUNCTION)
            named->function->address_taken = true;
    }
}

/* A variable may be declared as external as well as defined. */
static void declare_in_module(struct parser *parser, struct symbol *symbol) {
    struct symbol *earlier = scope_find(parser, NULL, symbol->name);
    if (symbol->kind != SYMBOL_VARIABLE || symbol->parameter)
        parser_fail(parser, "a register or a parameter is declared outside any function");
    if (!earlier || earlier->kind != SYMBOL_VARIABLE || !(earlier->external || symbol->external)) {
        scope_bind(parser, symbol);
        symbol->next = parser->module->variables;
        parser->module->variables = symbol;
    } else if (!symbol->external) {
        symbol->next = earlier->next;
        *earlier = *symbol;
    }
}

void parse_variables(struct parser *parser, bool external) {
    struct symbol type = parse_type(parser);
    type.external = external;
    type.space = type.parameter ? PTX_LOCAL : type.space;
    do {
        struct symbol *symbol = parse_declarator(parser, &type);
        if (take(parser, "="))
            parse_initialiser(parser, symbol);
        if (parser->scope)
            scope_bind(parser, symbol);
        else
            declare_in_module(parser, symbol);
    } while (take(parser, ","));
    expect(parser, ";");
}

static struct span parse_parameters(struct parser *parser, struct function *function, bool bind) {
    struct span span = {parser->at, parser->at};
    if (!take(parser, "("))
        return span;
    span.first = parser->at;
    for (uint32_t position = 0; !token_is(parser->at, ")"); position++) {
        if (position)
            expect(parser, ",");
        struct symbol type = parse_type(parser), *symbol = parse_declarator(parser, &type);
        if (symbol->kind == SYMBOL_REGISTERS || (symbol->space && !symbol->parameter))
            parser_fail(parser, "this is not a parameter");
        symbol->position = position;
        if (symbol->parameter && !function->kernel)
            symbol->space = PTX_LOCAL;
        function->signature = function->signature * 1000003 + symbol->size + 1;
        if (bind)
            scope_bind(parser, symbol);
    }
    span.end = advance(parser);
    return span;
}

struct token *parse_signature(struct parser *parser, struct function *function, bool bind) {
    function->results = parse_parameters(parser, function, bind);
    function->signature *= 31;
    if (parser->at->kind != TOKEN_NAME)
        parser_fail(parser, "a name is missing");
    struct token *name = advance(parser);
    function->parameters = parse_parameters(parser, function, bind);
    return name;
}
