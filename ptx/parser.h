/* What the parts of the parser share. */
#ifndef PTX_PARSER_H
#define PTX_PARSER_H

#include "ptx/syntax.h"

struct scope {
    const struct scope *outer;
    unsigned depth;
};

struct parser {
    struct arena *arena;
    const char *text;
    struct module *module;
    struct token *at;
    struct function *function; /* that is being read */
    const struct scope *scope; /* NULL for the module's */
    struct binding **buckets;
    size_t bucket_count;
};

_Noreturn static inline void parser_fail(const struct parser *parser, const char *why) {
    fail_at(parser->arena, parser->text, parser->at->text, why);
}

static inline struct token *advance(struct parser *parser) {
    if (parser->at->kind == TOKEN_END)
        parser_fail(parser, "it ends too soon");
    return parser->at++;
}

static inline bool take(struct parser *parser, const char *text) {
    return token_is(parser->at, text) && advance(parser);
}

static inline void expect(struct parser *parser, const char *text) {
    if (!take(parser, text))
        parser_fail(parser, arena_format(parser->arena, "'%s' is missing", text));
}

/* scope.c */
void scope_enter(struct parser *parser);
/* Puts it in the present scope, and in the list of its function if there is one. */
void scope_bind(struct parser *parser, struct symbol *symbol);
struct symbol *scope_find(struct parser *parser, const struct scope *scope,
                          const struct token *name);

/* declaration.c */
uint64_t parse_count(struct parser *parser);
/* Up to a `,` or `;` outside any brackets, or to a closing bracket that it did not open. */
struct span parse_expression(struct parser *parser);
void parse_variables(struct parser *parser, bool external);
/* From the results, if it has any, to the end of the parameters. Returns the name. */
struct token *parse_signature(struct parser *parser, struct function *function, bool bind);

/* body.c */
void parse_body(struct parser *parser);

#endif
