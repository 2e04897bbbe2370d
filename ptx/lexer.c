/* Splits PTX into tokens, without regard to the locale. */
#include "ptx/lexer.h"

void fail_at(struct arena *arena, const char *text, const char *place, const char *why) {
    size_t line = 1;
    for (; text < place; text++)
        line += *text == '\n';
    arena_fail(arena, "line %zu of the PTX: %s", line, why);
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_word(char c) {
    return is_digit(c) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || c == '$';
}

struct lexer {
    struct arena *arena;
    const char *text, *at, *end;
};

static char peek(const struct lexer *lexer, size_t ahead) {
    return (char)((size_t)(lexer->end - lexer->at) > ahead ? lexer->at[ahead] : '\0');
}

static void skip_blanks(struct lexer *lexer) {
    while (lexer->at < lexer->end) {
        char c = *lexer->at;
        size_t left = (size_t)(lexer->end - lexer->at);
        if (c == ' ' || (c >= '\t' && c <= '\r')) {
            lexer->at++;
        } else if (c == '#' || (c == '/' && peek(lexer, 1) == '/')) {
            const char *newline = memchr(lexer->at, '\n', left);
            if (c == '#' && peek(lexer, 1) != ' ' && peek(lexer, 1) != 'l')
                fail_at(lexer->arena, lexer->text, lexer->at, "it must be preprocessed first");
            lexer->at = newline ? newline : lexer->end;
        } else if (c == '/' && peek(lexer, 1) == '*') {
            const char *close = memmem(lexer->at + 2, left - 2, "*/", 2);
            if (!close)
                fail_at(lexer->arena, lexer->text, lexer->at, "a comment has no end");
            lexer->at = close + 2;
        } else {
            return;
        }
    }
}

static void skip_number(struct lexer *lexer) {
    bool decimal = !is_word(peek(lexer, 1)) || is_digit(peek(lexer, 1)) || *lexer->at != '0';
    for (char c; is_word(c = peek(lexer, 0)) || c == '.'; lexer->at++)
        if (decimal && (c | 0x20) == 'e' && (peek(lexer, 1) == '-' || peek(lexer, 1) == '+'))
            lexer->at++;
}

static void skip_string(struct lexer *lexer) {
    for (lexer->at++; peek(lexer, 0) != '"'; lexer->at += *lexer->at == '\\' ? 2 : 1)
        if (!peek(lexer, 0) || (*lexer->at == '\\' && !peek(lexer, 1)))
            fail_at(lexer->arena, lexer->text, lexer->at, "a string has no end");
    lexer->at++;
}

static enum token_kind skip_token(struct lexer *lexer) {
    char c = *lexer->at;
    if (is_digit(c))
        return skip_number(lexer), TOKEN_NUMBER;
    if (c == '"')
        return skip_string(lexer), TOKEN_STRING;
    if (!is_word(c) && !((c == '%' || c == '.') && is_word(peek(lexer, 1)))) {
        if (c <= ' ' || c > '~')
            fail_at(lexer->arena, lexer->text, lexer->at, "this byte is not PTX");
        return lexer->at++, TOKEN_MARK;
    }
    for (lexer->at++;; lexer->at++) {
        if (c == '.' && peek(lexer, 0) == ':' && peek(lexer, 1) == ':')
            lexer->at++;
        else if (!is_word(peek(lexer, 0)))
            return c == '.' ? TOKEN_DOTTED : TOKEN_NAME;
    }
}

/* Only counts, without `tokens`. */
static size_t scan(struct lexer lexer, struct token *tokens) {
    size_t count = 0;
    for (skip_blanks(&lexer); lexer.at < lexer.end; skip_blanks(&lexer), count++) {
        const char *start = lexer.at;
        enum token_kind kind = skip_token(&lexer);
        if (lexer.at - start > MAX_NAME)
            fail_at(lexer.arena, lexer.text, start, "a word is longer than 16 KiB");
        if (count == MAX_TOKENS)
            fail_at(lexer.arena, lexer.text, start, "there are more than 16,777,216 tokens");
        if (tokens)
            tokens[count] = (struct token){start, (uint32_t)(lexer.at - start), kind, NULL};
    }
    return count;
}

struct span tokenise(struct arena *arena, const char *text, size_t size) {
    struct lexer lexer = {arena, text, text, text + size};
    if (size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0)
        lexer.at += 3;
    size_t count = scan(lexer, NULL);
    struct token *tokens = ARENA_ARRAY(arena, struct token, count + 1);
    scan(lexer, tokens);
    tokens[count].text = lexer.end;
    return (struct span){tokens, tokens + count + 1};
}

bool token_among(const struct token *token, const char *words) {
    for (const char *end; (end = strchr(words, ' ')); words = end + 1)
        if ((size_t)(end - words) == token->length &&
            memcmp(words, token->text, token->length) == 0)
            return true;
    return false;
}

bool span_integer(struct span span, int64_t *value) {
    bool negative = span.end - span.first == 2 && token_is(span.first, "-");
    const struct token *token = span.first + negative;
    if (token + 1 != span.end || token->kind != TOKEN_NUMBER)
        return false;
    const char *at = token->text, *end = at + token->length;
    end -= end[-1] == 'U';
    unsigned radix = *at == '0' ? 8 : 10;
    if (*at == '0' && end - at > 2 && ((at[1] | 0x20) == 'x' || (at[1] | 0x20) == 'b')) {
        radix = (at[1] | 0x20) == 'x' ? 16 : 2;
        at += 2;
    }
    uint64_t sum = 0;
    for (; at < end; at++) {
        unsigned digit =
            is_digit(*at) ? (unsigned)(*at - '0') : (unsigned)((*at | 0x20) - 'a') + 10;
        if (*at == '.' || digit >= radix || __builtin_mul_overflow(sum, radix, &sum) ||
            __builtin_add_overflow(sum, digit, &sum))
            return false;
    }
    *value = (int64_t)(negative ? -sum : sum);
    return true;
}
