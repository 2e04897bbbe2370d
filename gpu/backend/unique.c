/* Reads an object as the loader does, by its dynamic segment, since sections can be stripped. */
#include "gpu/backend/unique.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_LIBRARIES = 512 /* that are checked for one module */ };

/* Places are offsets in the image, and 0 is none. */
struct object {
    struct bytes image;
    uint64_t dynamic, names, symbols, symbol_count;
    uint64_t next; /* of the symbols */
};

static Elf64_Phdr find_segment(struct bytes image, uint32_t type, uint64_t address) {
    Elf64_Ehdr header = {0};
    Elf64_Phdr segment;
    bytes_read(image, 0, &header, sizeof header);
    for (size_t i = 0; i < header.e_phnum; i++)
        if (bytes_read(image, header.e_phoff + i * sizeof segment, &segment, sizeof segment) &&
            segment.p_type == type &&
            (type != PT_LOAD || address - segment.p_vaddr < segment.p_filesz))
            return segment;
    return (Elf64_Phdr){0};
}

static uint64_t place_of(struct bytes image, uint64_t address) {
    Elf64_Phdr segment = find_segment(image, PT_LOAD, address);
    return segment.p_type ? address - segment.p_vaddr + segment.p_offset : 0;
}

static bool read_entry(const struct object *object, size_t index, Elf64_Dyn *entry) {
    return object->dynamic &&
           bytes_read(object->image, object->dynamic + index * sizeof *entry, entry,
                      sizeof *entry) &&
           entry->d_tag != DT_NULL;
}

static uint32_t word_at(struct bytes image, uint64_t table, uint64_t index) {
    uint32_t word = 0;
    bytes_read(image, table + index * sizeof word, &word, sizeof word);
    return word;
}

/* The table has four words, a filter, buckets and chains. The last chain ends with the symbols. */
static uint64_t count_by_gnu_hash(struct bytes image, uint64_t table) {
    uint64_t buckets = 4 + 2 * (uint64_t)word_at(image, table, 2);
    uint64_t chains = buckets + word_at(image, table, 0);
    uint64_t first = word_at(image, table, 1);
    uint64_t last = 0;
    for (uint64_t i = buckets; i < chains && i < image.size; i++)
        if (word_at(image, table, i) > last)
            last = word_at(image, table, i);
    while (last && last < image.size && !(word_at(image, table, chains + last - first) & 1))
        last++;
    return last + 1;
}

static struct object read_object(struct bytes image) {
    struct object object = {.image = image, .dynamic = find_segment(image, PT_DYNAMIC, 0).p_offset};
    Elf64_Dyn entry;
    for (size_t i = 0; read_entry(&object, i, &entry); i++) {
        uint64_t place = place_of(image, entry.d_un.d_ptr);
        if (entry.d_tag == DT_STRTAB)
            object.names = place;
        else if (entry.d_tag == DT_SYMTAB)
            object.symbols = place;
        else if (entry.d_tag == DT_HASH)
            object.symbol_count = word_at(image, place, 1);
        else if (entry.d_tag == DT_GNU_HASH)
            object.symbol_count = count_by_gnu_hash(image, place);
    }
    return object;
}

/* Returns its place, or 0 past the last. */
static uint64_t next_unique(struct object *object, Elf64_Sym *symbol) {
    while (object->next < object->symbol_count) {
        uint64_t place = object->symbols + object->next++ * sizeof *symbol;
        if (!bytes_read(object->image, place, symbol, sizeof *symbol))
            break;
        if (ELF64_ST_BIND(symbol->st_info) == STB_GNU_UNIQUE)
            return place;
    }
    return 0;
}

static const char *name_at(const struct object *object, uint64_t offset) {
    return bytes_text(object->image, object->names + offset);
}

bool unique_any(struct bytes image) {
    struct object object = read_object(image);
    return next_unique(&object, &(Elf64_Sym){0});
}

void unique_keep_only_needs(struct bytes image) {
    struct object object = read_object(image);
    Elf64_Dyn entry;
    for (size_t i = 0; read_entry(&object, i, &entry); i++) {
        if (entry.d_tag != DT_NEEDED && entry.d_tag != DT_RUNPATH && entry.d_tag != DT_RPATH &&
            entry.d_tag != DT_STRTAB && entry.d_tag != DT_STRSZ && entry.d_tag != DT_SYMTAB)
            entry.d_tag = DT_CHECKSUM; /* which the loader ignores */
        memcpy(image.data + object.dynamic + i * sizeof entry, &entry, sizeof entry);
    }
}

/* Weak is what -fno-gnu-unique gives. One that a library has too is meant to be shared with it. */
void unique_make_own(struct bytes image, void *needs) {
    struct object object = read_object(image);
    Elf64_Sym symbol;
    for (uint64_t place; (place = next_unique(&object, &symbol));) {
        if (needs && dlsym(needs, name_at(&object, symbol.st_name)))
            continue;
        symbol.st_info = (unsigned char)ELF64_ST_INFO(STB_WEAK, ELF64_ST_TYPE(symbol.st_info));
        memcpy(image.data + place, &symbol, sizeof symbol);
    }
}

/* The name of one that has other bytes in this process than in the file, or NULL. */
static const char *find_changed_constant(struct object *object, void *handle) {
    Elf64_Sym symbol;
    while (next_unique(object, &symbol)) {
        const char *name = name_at(object, symbol.st_name);
        uint64_t place = place_of(object->image, symbol.st_value);
        if (ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT || !place ||
            !bytes_hold(object->image, place, symbol.st_size) ||
            find_segment(object->image, PT_LOAD, symbol.st_value).p_flags & PF_W)
            continue;
        const void *used = dlsym(handle, name);
        if (used && memcmp(used, object->image.data + place, symbol.st_size) != 0)
            return name;
    }
    return NULL;
}

/* Returns the new count. They stay loaded, since the first of the handles needs them. */
static size_t add_needs(const struct object *object, void **handles, size_t count) {
    Elf64_Dyn entry;
    for (size_t i = 0; count < MOST_LIBRARIES && read_entry(object, i, &entry); i++) {
        if (entry.d_tag != DT_NEEDED ||
            !(handles[count] = dlopen(name_at(object, entry.d_un.d_val), RTLD_LAZY | RTLD_NOLOAD)))
            continue;
        dlclose(handles[count]);
        size_t first = 0;
        while (handles[first] != handles[count])
            first++;
        count += first == count;
    }
    return count;
}

/* Empty if it cannot be read. */
static struct bytes map_file(const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return (struct bytes){0};
    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    return data == MAP_FAILED ? (struct bytes){0} : (struct bytes){data, size};
}

bool unique_constants_hold(void *handle, char *detail, size_t detail_size) {
    void *handles[MOST_LIBRARIES] = {handle};
    bool hold = true;
    for (size_t i = 0, count = 1; i < count && hold; i++) {
        const struct link_map *map = NULL;
        if (dlinfo(handles[i], RTLD_DI_LINKMAP, (void *)&map))
            continue;
        struct object object = read_object(map_file(map->l_name));
        const char *changed = find_changed_constant(&object, handle);
        if (changed)
            snprintf(detail, detail_size,
                     "%s would get another library's value of the constant %s; build the libraries "
                     "with -fno-gnu-unique, and give each version its own file name",
                     i ? map->l_name : "it", changed);
        hold = !changed;
        count = add_needs(&object, handles, count);
        munmap(object.image.data, object.image.size);
    }
    return hold;
}
