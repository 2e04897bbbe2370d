/* Symbols are demangled once, and sorted by a compact form of their names. Nothing here knows C++'s
 * types, so `half` is not `__half`: only an expression that the compiler has resolved can say so.
 */
#include "gpu/backend/cxx_names.h"

#include <ctype.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/compiler.h"
#include "gpu/backend/backend.h"

#define ANONYMOUS "(anonymous namespace)::"

enum { LONGEST_SHOWN = 400 };

struct entry {
    char *shown, *symbol;
    char *name;             /* compact; its block has the next too */
    const char *parameters; /* compact, or NULL if none are given */
    bool is_expression;
};

struct cxx_names {
    char why[DETAIL_SIZE];
    bool lacks_demangler;
    size_t count;
    struct entry entries[];
};

typedef char *demangler(const char *symbol, char *buffer, size_t *size, int *status);

static bool is_word(char letter) {
    return isalnum((unsigned char)letter) || letter == '_' || letter == '$';
}

/* Without spaces but between words, the suffixes of integers, and the namespace that has no name.
 */
static void compact(const char *from, char *into) {
    char *to = into;
    from += strspn(from, " &:");
    while (*from) {
        size_t digits = strspn(from, "0123456789");
        if (strncmp(from, ANONYMOUS, strlen(ANONYMOUS)) == 0) {
            from += strlen(ANONYMOUS);
        } else if (isspace((unsigned char)*from)) {
            if (is_word(*++from) && to > into && is_word(to[-1]))
                *to++ = ' ';
        } else if (digits && (to == into || !is_word(to[-1]))) {
            to = mempcpy(to, from, digits);
            from += digits + strspn(from + digits, "uUlL");
        } else {
            *to++ = *from++;
        }
    }
    *to = '\0';
}

/* The parenthesis that opens the list at its end, or NULL. */
static char *find_parameters(char *text) {
    size_t at = strlen(text);
    if (!at || text[at - 1] != ')')
        return NULL;
    for (int depth = 0; at--;)
        if (!(depth += (text[at] == ')') - (text[at] == '(')))
            return text + at;
    return NULL;
}

/* That of a template's instance has its return type first. */
static const char *skip_return_type(char *demangled) {
    int parentheses = 0, angles = 0;
    for (const char *at = find_parameters(demangled); at && at-- > demangled;) {
        parentheses += (*at == ')') - (*at == '(');
        angles += parentheses ? 0 : (*at == '>') - (*at == '<');
        if (*at == ' ' && !parentheses && !angles)
            return at + 1;
    }
    return demangled;
}

static bool set_name(struct entry *entry, const char *text) {
    if (!(entry->name = calloc(1, strlen(text) + 1)))
        return false;
    compact(text, entry->name);
    char *list = find_parameters(entry->name);
    if (list) {
        *list = '\0';
        entry->parameters = list + 1;
    }
    return true;
}

static bool add(struct cxx_names *names, const char *shown, const char *symbol,
                bool is_expression) {
    struct entry *entry = &names->entries[names->count++];
    *entry = (struct entry){
        .shown = strdup(shown), .symbol = strdup(symbol), .is_expression = is_expression};
    return entry->shown && entry->symbol && set_name(entry, shown);
}

static bool add_symbols(struct cxx_names *names, const char *const *symbols, size_t count) {
    void *library = dlopen("libstdc++.so.6", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    demangler *demangle = library ? (demangler *)dlsym(library, "__cxa_demangle") : NULL;
    bool added = true;
    for (size_t i = 0; i < count && added; i++) {
        bool is_mangled = strncmp(symbols[i], "_Z", 2) == 0; /* "f" would be the type float */
        char *text = is_mangled && demangle ? demangle(symbols[i], NULL, NULL, &(int){0}) : NULL;
        names->lacks_demangler |= is_mangled && !demangle;
        added = add(names, text ? skip_return_type(text) : symbols[i], symbols[i], false);
        free(text);
    }
    if (library)
        dlclose(library);
    return added;
}

static int by_name(const void *one, const void *other) {
    const struct entry *a = one, *b = other;
    int order = strcmp(a->name, b->name);
    return order ? order : strcmp(a->shown, b->shown);
}

struct cxx_names *cxx_names_create(const char *const *symbols, size_t count,
                                   struct bytes expressions) {
    size_t words = 0;
    for (size_t at = 0; at < expressions.size; at++)
        words += !expressions.data[at];
    struct cxx_names *names = calloc(1, sizeof *names + (count + words / 2) * sizeof(struct entry));
    bool added = names && add_symbols(names, symbols, count);
    for (const char *at = expressions.data; added && words >= 2; words -= 2) {
        const char *symbol = at + strlen(at) + 1;
        added = add(names, at, symbol, true);
        at = symbol + strlen(symbol) + 1;
    }
    if (!added) {
        cxx_names_free(names);
        return NULL;
    }
    qsort(names->entries, names->count, sizeof(struct entry), by_name);
    return names;
}

void cxx_names_free(struct cxx_names *names) {
    for (size_t i = 0; names && i < names->count; i++) {
        free(names->entries[i].shown);
        free(names->entries[i].symbol);
        free(names->entries[i].name);
    }
    free(names);
}

/* ---- Searching ---- */

struct range {
    const struct entry *first, *end;
};

static struct range with_name(const struct cxx_names *names, const char *name) {
    size_t low = 0;
    for (size_t high = names->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(names->entries[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    size_t end = low;
    while (end < names->count && strcmp(names->entries[end].name, name) == 0)
        end++;
    return (struct range){names->entries + low, names->entries + end};
}

/* Lists the kernels whose names have `part`, and returns how many there are. */
static size_t list(struct cxx_names *names, struct range range, const char *part) {
    size_t count = 0, left_out = 0, length = strlen(names->why);
    for (const struct entry *entry = range.first; entry < range.end; entry++) {
        if (entry->is_expression || !strstr(entry->name, part))
            continue;
        count++;
        if (length + 2 * (size_t)LONGEST_SHOWN > sizeof names->why)
            left_out++;
        else
            length += (size_t)sprintf(names->why + length, "\n  %.*s", LONGEST_SHOWN, entry->shown);
    }
    if (left_out)
        sprintf(names->why + length, "\n  and %zu more", left_out);
    return count;
}

/* `name` is compact, and is spoiled. */
static void explain_absence(struct cxx_names *names, char *name) {
    const char *hint = "";
    if (names->lacks_demangler)
        hint = " (C++ names need libstdc++.so.6)";
    else if (strchr(name, '<'))
        hint = " (a source makes the template instances that its `kernels` list)";
    snprintf(names->why, sizeof names->why, "the module has no kernel of this name%s; it has%s",
             hint, names->count ? ":" : " none");
    name[strcspn(name, "<")] = '\0';
    const char *colon = strrchr(name, ':');
    struct range all = {names->entries, names->entries + names->count};
    if (!list(names, all, colon ? colon + 1 : name))
        list(names, all, "");
}

const char *cxx_names_find(struct cxx_names *names, const char *name, const char **why) {
    struct entry sought = {0};
    *why = NULL;
    if (!set_name(&sought, name))
        return NULL;
    struct range range = with_name(names, sought.name);
    const char *symbol = NULL;
    bool is_ambiguous = false;
    for (const struct entry *entry = range.first; entry < range.end; entry++) {
        if (entry->is_expression && strcmp(entry->shown, name) == 0) {
            symbol = entry->symbol;
            is_ambiguous = false;
            break;
        }
        if (sought.parameters &&
            (!entry->parameters || strcmp(entry->parameters, sought.parameters) != 0))
            continue;
        is_ambiguous |= symbol && strcmp(symbol, entry->symbol) != 0;
        symbol = entry->symbol;
    }
    if (is_ambiguous) {
        strcpy(names->why, "several kernels have this name; give one with its parameters:");
        list(names, range, "");
    } else if (!symbol) {
        explain_absence(names, sought.name);
    }
    free(sought.name);
    *why = names->why;
    return is_ambiguous ? NULL : symbol;
}
