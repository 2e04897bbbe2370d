/* Looks for a name that a person gave to data which lasts as long as the module. */
#include "gpu/backend/variables.h"

#include <ctype.h>
#include <elf.h>
#include <string.h>
#include <sys/mman.h>

#include "base/compiler.h"
#include "gpu/backend/image.h"

enum { FATBIN_PTX = 1, FATBIN_COMPRESSED = 0xf000 };

struct fatbin_entry {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t body_size, other[3], flags;
};

static bool starts(const char *text, const char *end, const char *prefix) {
    size_t length = strlen(prefix);
    return length <= (size_t)(end - text) && memcmp(text, prefix, length) == 0;
}

/* Compilers add strings, tables and bookkeeping, and the toolkit's headers add constants. */
static bool is_users(const char *name, const char *end) {
    static const char *const prefixes[] = {"$",    "__",   "completed.",    "DW.ref.",
                                           "ust_", "ust$", "_ZStL8__ioinit"};
    static const char *const namespaces[] = {"4cuda", "3cub", "6thrust", "18cooperative_groups",
                                             "2nv"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (starts(name, end, prefixes[i]))
            return false;
    if (!starts(name, end, "_ZN"))
        return true;
    const char *space = name + strlen("_ZN");
    size_t length = 0;
    const char *at = space;
    for (; at < end && isdigit((unsigned char)*at); at++)
        length = 10 * length + (size_t)(*at - '0');
    if (starts(at, end, "_INTERNAL_") && length < (size_t)(end - at)) /* stands for the file */
        space = at + length;
    for (size_t i = 0; i < COUNT_OF(namespaces); i++)
        if (starts(space, end, namespaces[i]))
            return false;
    return true;
}

static const char *skip_comment(const char *at, const char *end) {
    const char *closer = *at == '"' ? "\"" : at[1] == '/' ? "\n" : "*/";
    const char *found = memmem(at + 1, (size_t)(end - at - 1), closer, strlen(closer));
    return found ? found + strlen(closer) : end;
}

static const char *word_end(const char *at, const char *end) {
    while (at < end && (isalnum((unsigned char)*at) || *at == '_' || *at == '$' || *at == '.'))
        at++;
    return at;
}

/* A declaration is the word .global or .const, outside a list of parameters, and then a name. */
static enum variables in_ptx(const char *at, const char *end) {
    bool declares = false;
    for (int depth = 0; at < end;) {
        const char *next = word_end(at, end);
        if (*at == '"' || starts(at, end, "//") || starts(at, end, "/*")) {
            next = skip_comment(at, end);
        } else if (next == at) {
            depth += (*at == '(') - (*at == ')');
            next++;
        } else if (*at == '.') {
            declares |= !depth && (starts(at, next, ".global") || starts(at, next, ".const"));
        } else if (declares && !depth && !isdigit((unsigned char)*at)) {
            if (is_users(at, next))
                return VARIABLES_SOME;
            declares = false;
        }
        at = next;
    }
    return VARIABLES_NONE;
}

static Elf64_Shdr section_at(struct bytes image, const Elf64_Ehdr *header, size_t index) {
    Elf64_Shdr section = {0};
    if (index < header->e_shnum)
        bytes_read(image, header->e_shoff + index * sizeof section, &section, sizeof section);
    return section;
}

static bool holds_variables(const char *section) {
    static const char *const names[] = {
        ".data", ".bss", ".tdata", ".tbss", ".nv.global", ".nv.global.init", ".nv.constant3"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(section, names[i]) == 0)
            return true;
    return false;
}

static enum variables in_elf(struct bytes image) {
    Elf64_Ehdr header = {0};
    bytes_read(image, 0, &header, sizeof header);
    uint64_t section_names = section_at(image, &header, header.e_shstrndx).sh_offset;
    enum variables found = VARIABLES_UNKNOWN;
    for (size_t i = 0; i < header.e_shnum; i++) {
        Elf64_Shdr table = section_at(image, &header, i);
        if (table.sh_type != SHT_SYMTAB && table.sh_type != SHT_DYNSYM)
            continue;
        found = table.sh_type == SHT_SYMTAB ? VARIABLES_NONE : found;
        uint64_t names = section_at(image, &header, table.sh_link).sh_offset;
        Elf64_Sym symbol;
        for (uint64_t at = 0;
             at < table.sh_size && bytes_read(image, table.sh_offset + at, &symbol, sizeof symbol);
             at += sizeof symbol) {
            uint64_t section = section_names + section_at(image, &header, symbol.st_shndx).sh_name;
            const char *name = bytes_text(image, names + symbol.st_name);
            if (symbol.st_size && holds_variables(bytes_text(image, section)) &&
                is_users(name, name + strlen(name)))
                return VARIABLES_SOME;
        }
    }
    return found;
}

/* Its entries are one program for several cards, so any that can be read speaks for the rest. */
static enum variables in_fatbin(struct bytes image, uint64_t at) {
    enum variables found = VARIABLES_UNKNOWN;
    struct fatbin_entry entry;
    while (found != VARIABLES_SOME && bytes_read(image, at, &entry, sizeof entry) &&
           entry.header_size && bytes_hold(image, at + entry.header_size, entry.body_size)) {
        struct bytes body = {image.data + at + entry.header_size, entry.body_size};
        if (image_is_elf(body.data, body.size))
            found = in_elf(body);
        else if (entry.kind == FATBIN_PTX && !(entry.flags & FATBIN_COMPRESSED))
            found = in_ptx(body.data, body.data + body.size);
        at += entry.header_size + entry.body_size;
    }
    return found;
}

enum variables variables_of(int fd, size_t size) {
    struct bytes image = {mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0), size};
    if (image.data == MAP_FAILED)
        return VARIABLES_UNKNOWN;
    size_t entries = image_fatbin_entries(image.data, size);
    enum variables found = VARIABLES_UNKNOWN;
    if (image_is_elf(image.data, size))
        found = in_elf(image);
    else
        found = entries ? in_fatbin(image, entries)
                        : in_ptx(image.data, image.data + strnlen(image.data, size));
    munmap(image.data, size);
    return found;
}
