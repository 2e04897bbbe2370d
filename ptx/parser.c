/* Parses what a module has outside the bodies of its functions. */
#include "ptx/parser.h"

static void parse_heading(struct parser *parser, struct vector *dropped) {
    struct module *module = parser->module;
    if (!take(parser, ".version") || parser->at->kind != TOKEN_NUMBER)
        parser_fail(parser, "it is not PTX, which begins with .version");
    module->version = advance(parser);
    expect(parser, ".target");
    if (token_among(parser->at, "sm_10 sm_11 sm_12 sm_13 sm_20 sm_21 "))
        parser_fail(parser, "its target is older than sm_30");
    module->before_volta = token_among(
        advance(parser), "sm_30 sm_32 sm_35 sm_37 sm_50 sm_52 sm_53 sm_60 sm_61 sm_62 ");
    while (take(parser, ","))
        if (token_is(advance(parser), "debug"))
            vector_add(parser->arena, dropped, &(struct span){parser->at - 2, parser->at},
                       sizeof(struct span));
    module->narrow = !take(parser, ".address_size") || parse_count(parser) != 64;
}

static void parse_file(struct parser *parser) {
    struct source_file *file = ARENA_NEW(parser->arena, struct source_file);
    file->number = (int64_t)parse_count(parser);
    if (parser->at->kind != TOKEN_STRING)
        parser_fail(parser, "a file's name is missing");
    file->name = advance(parser);
    while (take(parser, ","))
        parse_count(parser);
    file->next = parser->module->files;
    parser->module->files = file;
}

static void parse_section(struct parser *parser, struct vector *dropped) {
    struct span section = {.first = parser->at - 1};
    bool kept = token_is(advance(parser), ".debug_str"); /* for the .loc of unguarded code */
    expect(parser, "{");
    while (!take(parser, "}"))
        advance(parser);
    section.end = parser->at;
    if (!kept)
        vector_add(parser->arena, dropped, &section, sizeof section);
}

/* Returns the function that goes by this name, which an earlier prototype may have made. */
static struct function *name_function(struct parser *parser, const struct token *name) {
    const struct scope *scope = parser->scope;
    parser->scope = NULL;
    struct symbol *symbol = scope_find(parser, NULL, name);
    if (symbol && symbol->kind == SYMBOL_FUNCTION) {
        symbol->function->declared_twice = true;
    } else {
        symbol = ARENA_NEW(parser->arena, struct symbol);
        *symbol = (struct symbol){.kind = SYMBOL_FUNCTION, .name = name};
        scope_bind(parser, symbol);
        symbol->function = ARENA_NEW(parser->arena, struct function);
        *symbol->function = (struct function){.symbol = symbol, .next = parser->module->functions};
        parser->module->functions = symbol->function;
    }
    parser->scope = scope;
    return symbol->function;
}

static void parse_function(struct parser *parser, struct token *first) {
    struct function read = {.kernel = token_is(advance(parser), ".entry"), .whole.first = first};
    if (take(parser, ".attribute")) {
        expect(parser, "(");
        parse_expression(parser);
        expect(parser, ")");
    }
    parser->function = &read;
    scope_enter(parser);
    struct function *function = name_function(parser, parse_signature(parser, &read, true));
    read.directives.first = parser->at;
    while (parser->at->kind == TOKEN_DOTTED && !token_among(parser->at, ".func .entry ")) {
        bool pragma = token_is(advance(parser), ".pragma");
        while (parser->at->kind == TOKEN_NUMBER || parser->at->kind == TOKEN_STRING ||
               token_is(parser->at, ","))
            advance(parser);
        if (pragma)
            expect(parser, ";");
    }
    read.directives.end = parser->at;
    if ((read.defined = token_is(parser->at, "{"))) {
        if (function->defined)
            parser_fail(parser, "a function is defined twice");
        parse_body(parser);
    } else {
        expect(parser, ";");
    }
    read.whole.end = parser->at;
    read.symbol = function->symbol;
    read.next = function->next;
    read.address_taken = function->address_taken;
    read.declared_twice = function->declared_twice;
    if (!function->defined)
        *function = read;
    parser->function = NULL;
    parser->scope = NULL;
}

static void parse_item(struct parser *parser, struct vector *dropped) {
    struct token *first = parser->at;
    bool external = false;
    while (token_among(parser->at, ".visible .extern .weak .common "))
        external |= token_is(advance(parser), ".extern");
    if (token_among(parser->at, ".entry .func ")) {
        parse_function(parser, first);
    } else if (take(parser, ".file")) {
        parse_file(parser);
    } else if (take(parser, ".section")) {
        parse_section(parser, dropped);
    } else if (take(parser, ".pragma") || take(parser, ".alias")) {
        while (!take(parser, ";"))
            advance(parser);
    } else if (!take(parser, ";")) {
        parse_variables(parser, external);
    }
}

struct module *parse_module(struct arena *arena, const char *text, size_t size) {
    struct module *module = ARENA_NEW(arena, struct module);
    module->arena = arena;
    module->tokens = tokenise(arena, text, size);
    struct parser parser = {arena, text, module, module->tokens.first,
                            .bucket_count =
                                (size_t)(module->tokens.end - module->tokens.first) / 4 + 1};
    parser.buckets = ARENA_ARRAY(arena, struct binding *, parser.bucket_count);
    for (const struct token *token = parser.at; token < module->tokens.end; token++)
        if (token->kind == TOKEN_NAME && token->length > 4 &&
            memcmp(token->text + (*token->text == '%'), "ust$", 4) == 0)
            fail_at(arena, text, token->text, "names that begin with ust$ belong to the guards");
    struct vector dropped = {0};
    parse_heading(&parser, &dropped);
    while (parser.at->kind != TOKEN_END)
        parse_item(&parser, &dropped);
    module->dropped = (struct span *)dropped.bytes;
    module->dropped_count = dropped.size / sizeof(struct span);
    return module;
}
