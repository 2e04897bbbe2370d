/* PTX text as tokens. */
#ifndef PTX_LEXER_H
#define PTX_LEXER_H

#include <string.h>

#include "ptx/arena.h"

enum { MAX_TOKENS = 16 << 20, MAX_NAME = 16 << 10 };

enum token_kind {
    TOKEN_END,
    TOKEN_NAME,
    TOKEN_DOTTED, /* a directive or a modifier, with its dot */
    TOKEN_NUMBER,
    TOKEN_STRING,
    TOKEN_MARK /* one character */
};

struct token {
    const char *text;
    uint32_t length;
    enum token_kind kind;
    struct symbol *symbol; /* what a name means, once it is resolved */
};
/* For "%.*s". */
#define SPELLING(token) (int)(token)->length, (token)->text

/* Tokens up to, and without, `end`. */
struct span {
    struct token *first, *end;
};

/* The last token is a TOKEN_END. */
struct span tokenise(struct arena *arena, const char *text, size_t size);
_Noreturn void fail_at(struct arena *arena, const char *text, const char *place, const char *why);

static inline bool token_is(const struct token *token, const char *text) {
    return token->length == strlen(text) && memcmp(token->text, text, token->length) == 0;
}

/* Whether it is one of the words, which each end with a space. */
bool token_among(const struct token *token, const char *words);
/* Whether these are one integer, perhaps negated. */
bool span_integer(struct span span, int64_t *value);

#endif
