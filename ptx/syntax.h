/* A parsed module. A function's scopes are gone: each name in it points to its symbol. */
#ifndef PTX_SYNTAX_H
#define PTX_SYNTAX_H

#include "ptx/image.h"
#include "ptx/lexer.h"

enum { MAX_SCOPE_DEPTH = 32, MAX_OPERANDS = 16 };

enum symbol_kind {
    SYMBOL_REGISTER,
    SYMBOL_REGISTERS, /* as in %r<10>; each that is used gets a symbol of its own */
    SYMBOL_VARIABLE,
    SYMBOL_LABEL,
    SYMBOL_TARGETS,
    SYMBOL_PROTOTYPE,
    SYMBOL_FUNCTION
};

struct symbol {
    enum symbol_kind kind;
    const struct token *name;
    struct span type;    /* what its declaration has before the name */
    struct span rest;    /* and after it: dimensions, or the labels of SYMBOL_TARGETS */
    struct symbol *next; /* in its function's or its module's list */
    uint32_t id;         /* if it is declared in a body: its new name, and its place in arrays */
    bool renamed;

    unsigned bits; /* of a register; 0 for a vector */
    uint64_t size; /* of a variable; or how many SYMBOL_REGISTERS */
    uint32_t alignment;
    enum ptx_space space; /* the parameters of calls and of device functions are PTX_LOCAL */
    bool parameter, pointer, external, unsized, floating;
    uint32_t position; /* a parameter's, or a label's among the instructions */

    struct function *function;       /* also of a prototype */
    const struct review *counted_by; /* the last to count this shared variable */
};

struct instruction {
    struct symbol *label; /* if it is only that */
    bool no_unroll;       /* if it is only that pragma */
    uint32_t used_bytes;  /* a mask, if the compiler has widened this load */
    struct token *guard;
    bool negated;
    struct span name; /* the opcode and its modifiers */
    struct span *operands;
    uint32_t operand_count;
    uint32_t file, line;
    unsigned traits; /* see opcode.h */
    struct access *accesses;
};

struct function {
    struct symbol *symbol;
    struct function *next;
    bool kernel, defined, address_taken, declared_twice;
    struct span whole; /* its definition */
    struct span results, parameters, directives;
    uint64_t signature; /* a hash of the sizes of its results and parameters */
    struct symbol *symbols;
    uint32_t symbol_count;
    struct instruction *code;
    uint32_t length;
    struct review *review;
};

struct source_file {
    struct source_file *next;
    int64_t number;
    const struct token *name;
};

struct module {
    struct arena *arena;
    struct span tokens;
    struct token *version;
    bool before_volta;
    bool narrow; /* its addresses have 32 bits */
    struct function *functions;
    struct symbol *variables;
    struct source_file *files;
    /* Debugging information, which would speak of names and labels that guarded code has lost. */
    struct span *dropped;
    size_t dropped_count;
};

struct module *parse_module(struct arena *arena, const char *text, size_t size);

/* The register that is the whole of an operand, or NULL. */
static inline struct symbol *plain_register(struct span operand) {
    struct symbol *symbol = operand.end - operand.first == 1 ? operand.first->symbol : NULL;
    return symbol && symbol->kind == SYMBOL_REGISTER ? symbol : NULL;
}

static inline bool is_op(const struct instruction *instruction, const char *opcode) {
    return instruction->name.first && token_is(instruction->name.first, opcode);
}

/* The first of its modifiers that is among the words, or NULL. */
static inline const struct token *modifier(const struct instruction *instruction,
                                           const char *words) {
    for (const struct token *token = instruction->name.first; token != instruction->name.end;
         token++)
        if (token->kind == TOKEN_DOTTED && token_among(token, words))
            return token;
    return NULL;
}

/* 0 if it is not a type. */
unsigned type_bits(const struct token *token);
/* 0 if it is not a state space. */
enum ptx_space space_named(const struct token *token);

#endif
