/* Which symbol a name means, through nested scopes. */
#include "ptx/parser.h"

enum { MOST_DIGITS = 9 };
enum { ALONE = -1, FAMILY = -2 };

/* `%r<9>` is bound as ("%r", FAMILY), its `%r3` as ("%r", 3), and any other name as ALONE. */
struct key {
    const struct scope *scope;
    const char *text;
    uint32_t length;
    int32_t number;
};

struct binding {
    struct binding *next;
    struct key key;
    struct symbol *symbol;
};

static struct binding **bucket_of(const struct parser *parser, struct key key) {
    uint64_t hash = (uintptr_t)key.scope * UINT64_C(0x9e3779b97f4a7c15) + (uint32_t)key.number;
    for (uint32_t i = 0; i < key.length; i++)
        hash = (hash ^ (unsigned char)key.text[i]) * UINT64_C(0x100000001b3);
    return &parser->buckets[(hash ^ hash >> 32) % parser->bucket_count];
}

static struct symbol *look_up(const struct parser *parser, struct key key) {
    for (struct binding *binding = *bucket_of(parser, key); binding; binding = binding->next)
        if (binding->key.scope == key.scope && binding->key.number == key.number &&
            binding->key.length == key.length &&
            memcmp(binding->key.text, key.text, key.length) == 0)
            return binding->symbol;
    return NULL;
}

static void insert(struct parser *parser, struct key key, struct symbol *symbol) {
    struct binding *binding = ARENA_NEW(parser->arena, struct binding);
    struct binding **bucket = bucket_of(parser, key);
    *binding = (struct binding){*bucket, key, symbol};
    *bucket = binding;
    if (key.scope && symbol->kind != SYMBOL_REGISTERS) {
        symbol->id = parser->function->symbol_count++;
        symbol->renamed = key.scope->depth > 0;
        symbol->next = parser->function->symbols;
        parser->function->symbols = symbol;
    }
}

void scope_enter(struct parser *parser) {
    struct scope *scope = ARENA_NEW(parser->arena, struct scope);
    *scope = (struct scope){parser->scope, parser->scope ? parser->scope->depth + 1 : 0};
    if (scope->depth > MAX_SCOPE_DEPTH)
        parser_fail(parser, "blocks are nested more than 32 deep");
    parser->scope = scope;
}

void scope_bind(struct parser *parser, struct symbol *symbol) {
    struct key key = {parser->scope, symbol->name->text, symbol->name->length,
                      symbol->kind == SYMBOL_REGISTERS ? FAMILY : ALONE};
    if (look_up(parser, key))
        parser_fail(parser, "a name is declared twice");
    insert(parser, key, symbol);
}

static struct symbol *find_member(struct parser *parser, struct key key, const struct token *name) {
    int32_t number = 0, place = 1;
    for (int i = 0; i < MOST_DIGITS && key.length > 1; i++, place *= 10) {
        char digit = key.text[--key.length];
        if (digit < '0' || digit > '9')
            break;
        number += (digit - '0') * place;
        key.number = FAMILY;
        struct symbol *family = look_up(parser, key);
        if (!family || family->name > name || (uint64_t)number >= family->size)
            continue;
        key.number = number;
        struct symbol *member = look_up(parser, key);
        if (!member) {
            member = ARENA_NEW(parser->arena, struct symbol);
            *member = *family;
            member->kind = SYMBOL_REGISTER;
            insert(parser, key, member);
        }
        return member;
    }
    return NULL;
}

struct symbol *scope_find(struct parser *parser, const struct scope *scope,
                          const struct token *name) {
    for (;; scope = scope->outer) {
        struct key key = {scope, name->text, name->length, ALONE};
        struct symbol *symbol = look_up(parser, key);
        if (!scope || (symbol && (symbol->kind >= SYMBOL_LABEL || symbol->name < name)) ||
            (symbol = find_member(parser, key, name)))
            return symbol;
    }
}
