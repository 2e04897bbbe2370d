/* Runs the line programs in .debug_line, of DWARF 2 to 4. Guardable modules ask for version 4. */
#include "gpu/backend/host_lines.h"

#include <elf.h>
#include <stdlib.h>

#include "base/compiler.h"

enum { MOST_FILES = 1024 }; /* of a unit; later ones have no name */
enum opcode { EXTENDED, COPY, ADVANCE_PC, ADVANCE_LINE, SET_FILE, CONST_ADD_PC = 8, FIXED_ADD_PC };
enum extended_opcode { END_SEQUENCE = 1, SET_ADDRESS };

struct unit {
    uint8_t stride, line_range, opcode_base;
    int8_t line_base;
    struct bytes operand_counts;
    const char *files[MOST_FILES];
};

/* These take from the front, and give nothing or zeroes at the end. */
static struct bytes take(struct bytes *from, uint64_t size) {
    struct bytes taken = {from->data, MIN(size, from->size)};
    *from = (struct bytes){from->data + taken.size, from->size - taken.size};
    return taken;
}

static uint64_t take_number(struct bytes *from, size_t size) {
    uint64_t number = 0;
    bytes_read(take(from, size), 0, &number, size);
    return number;
}

static uint64_t take_leb128(struct bytes *from, bool is_signed) {
    uint64_t number = 0, byte = 0x80;
    unsigned shift = 0;
    for (; byte & 0x80 && shift < 64; shift += 7)
        number |= ((byte = take_number(from, 1)) & 0x7f) << shift;
    return is_signed && byte & 0x40 && shift < 64 ? number | UINT64_MAX << shift : number;
}

static const char *take_text(struct bytes *from) {
    const char *text = bytes_text(*from, 0);
    take(from, strlen(text) + 1);
    return text;
}

static bool take_header(struct bytes *program, struct unit *unit) {
    uint64_t version = take_number(program, 2);
    if (version < 2 || version > 4)
        return false;
    struct bytes header = take(program, take_number(program, 4));
    unit->stride = (uint8_t)take_number(&header, 1);
    take(&header, version == 4 ? 2 : 1);
    unit->line_base = (int8_t)take_number(&header, 1);
    unit->line_range = (uint8_t)take_number(&header, 1);
    unit->opcode_base = (uint8_t)take_number(&header, 1);
    unit->operand_counts = take(&header, unit->opcode_base - 1U);
    while (*take_text(&header)) /* the folders */
        continue;
    for (size_t i = 1; i < MOST_FILES && *(unit->files[i] = take_text(&header)); i++)
        for (int field = 0; field < 3; field++)
            take_leb128(&header, false);
    return unit->line_range;
}

/* Of the rows at one address, the last counts. */
static void add(struct source_lines *table, struct source_line line) {
    if (table->count && table->lines[table->count - 1].address == line.address)
        table->count--;
    if (table->count == table->room) {
        size_t room = 2 * table->room + 256;
        struct source_line *lines = reallocarray(table->lines, room, sizeof *lines);
        if (!lines)
            return;
        table->lines = lines;
        table->room = room;
    }
    table->lines[table->count++] = line;
}

static void run_program(struct bytes program, const struct unit *unit, struct source_lines *table) {
    const struct source_line start = {.file = unit->files[1], .number = 1};
    for (struct source_line row = start; program.size;) {
        unsigned opcode = (unsigned)take_number(&program, 1);
        if (opcode >= unit->opcode_base) {
            opcode -= unit->opcode_base;
            row.address += (uint64_t)(opcode / unit->line_range) * unit->stride;
            row.number += (uint32_t)unit->line_base + opcode % unit->line_range;
            add(table, row);
        } else if (opcode == EXTENDED) {
            struct bytes operands = take(&program, take_leb128(&program, false));
            uint64_t extended = take_number(&operands, 1);
            if (extended == SET_ADDRESS)
                row.address = take_number(&operands, sizeof row.address);
            if (extended == END_SEQUENCE) {
                add(table, (struct source_line){.address = row.address});
                row = start;
            }
        } else if (opcode == COPY) {
            add(table, row);
        } else if (opcode == ADVANCE_PC) {
            row.address += take_leb128(&program, false) * unit->stride;
        } else if (opcode == ADVANCE_LINE) {
            row.number += (uint32_t)take_leb128(&program, true);
        } else if (opcode == SET_FILE) {
            uint64_t file = take_leb128(&program, false);
            row.file = file < MOST_FILES ? unit->files[file] : NULL;
        } else if (opcode == CONST_ADD_PC) {
            row.address += (uint64_t)((255 - unit->opcode_base) / unit->line_range) * unit->stride;
        } else if (opcode == FIXED_ADD_PC) {
            row.address += take_number(&program, 2);
        } else {
            uint8_t operands = 0;
            for (bytes_read(unit->operand_counts, opcode - 1, &operands, 1); operands; operands--)
                take_leb128(&program, false);
        }
    }
}

static struct bytes line_section(struct bytes image) {
    Elf64_Ehdr header = {0};
    Elf64_Shdr names = {0}, section;
    bytes_read(image, 0, &header, sizeof header);
    bytes_read(image, header.e_shoff + header.e_shstrndx * sizeof names, &names, sizeof names);
    for (size_t i = 0; i < header.e_shnum; i++)
        if (bytes_read(image, header.e_shoff + i * sizeof section, &section, sizeof section) &&
            strcmp(bytes_text(image, names.sh_offset + section.sh_name), ".debug_line") == 0 &&
            !(section.sh_flags & SHF_COMPRESSED) &&
            bytes_hold(image, section.sh_offset, section.sh_size))
            return (struct bytes){image.data + section.sh_offset, section.sh_size};
    return (struct bytes){0};
}

/* One sequence may end where another begins. */
static int compare(const void *left, const void *right) {
    const struct source_line *a = left, *b = right;
    return a->address != b->address ? (a->address > b->address) - (a->address < b->address)
                                    : !!a->number - !!b->number;
}

struct source_lines source_lines_read(struct bytes image) {
    struct source_lines table = {0};
    for (struct bytes section = line_section(image); section.size;) {
        struct bytes program = take(&section, take_number(&section, 4));
        struct unit unit = {0};
        if (take_header(&program, &unit))
            run_program(program, &unit, &table);
    }
    if (table.count)
        qsort(table.lines, table.count, sizeof *table.lines, compare);
    return table;
}

struct source_line source_lines_find(const struct source_lines *table, uint64_t address) {
    size_t low = 0;
    for (size_t high = table->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (table->lines[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const struct source_line *line = low ? &table->lines[low - 1] : NULL;
    return line && line->file && line->number ? *line : (struct source_line){.file = ""};
}
