/* Finds the PTX in a module. NVIDIA does not document a fatbin's entries; this is what nvcc 11 to
 * 13 write. The decompressors are loaded here, so that neither building nor running needs them. */
#include <dlfcn.h>
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ptx/rewrite.h"

#define FATBIN_MAGIC 0xba55ed50U
enum { KIND_PTX = 1, FLAG_LZ4 = 0x2000, FLAG_ZSTD = 0x8000, FLAG_ONE_CHIP = 0x100000 };
enum { FLAG_ONE_FAMILY = 0x200000 };

struct fatbin {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t body_size;
};

struct entry {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t padded_size;
    uint32_t packed_size, options;
    uint16_t minor, major;
    uint32_t capability, name_offset, name_size;
    uint64_t flags, unused, unpacked_size;
};

static char *refuse(char *reason, const char *why) {
    snprintf(reason, PTX_REASON_SIZE, "%s", why);
    return NULL;
}

static bool runs_on(const struct entry *entry, unsigned capability) {
    if (entry->flags & FLAG_ONE_CHIP)
        return entry->capability == capability;
    return entry->capability <= capability &&
           (!(entry->flags & FLAG_ONE_FAMILY) || entry->capability / 10 == capability / 10);
}

/* Returns the payload of the entry that it puts in `best`. */
static const char *choose(const char *at, size_t size, unsigned capability, struct entry *best,
                          char *reason) {
    struct fatbin fatbin = {0};
    memcpy(&fatbin, at, size < sizeof fatbin ? size : sizeof fatbin);
    if (size < sizeof fatbin || fatbin.header_size > size ||
        fatbin.body_size > size - fatbin.header_size)
        return refuse(reason, "the fatbin is cut short");
    const char *payload = NULL;
    at += fatbin.header_size;
    struct entry entry;
    for (size_t left = fatbin.body_size; left >= sizeof entry;) {
        memcpy(&entry, at, sizeof entry);
        if (entry.header_size < sizeof entry || entry.header_size > left ||
            entry.padded_size > left - entry.header_size || entry.packed_size > entry.padded_size)
            return refuse(reason, "the fatbin is damaged");
        if (entry.kind == KIND_PTX && runs_on(&entry, capability) &&
            (!payload || entry.capability > best->capability ||
             (entry.capability == best->capability && entry.flags & FLAG_ONE_CHIP))) {
            *best = entry;
            payload = at + entry.header_size;
        }
        at += entry.header_size + entry.padded_size;
        left -= entry.header_size + entry.padded_size;
    }
    if (!payload)
        snprintf(reason, PTX_REASON_SIZE,
                 "the fatbin holds no PTX for this card: add -gencode arch=compute_%u,"
                 "code=compute_%u",
                 capability, capability);
    return payload;
}

static bool unpack(const struct entry *entry, const char *payload, char *text, char *reason) {
    bool zstd = entry->flags & FLAG_ZSTD;
    const char *name = zstd ? "libzstd.so.1" : "liblz4.so.1";
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    void *call = library ? dlsym(library, zstd ? "ZSTD_decompress" : "LZ4_decompress_safe") : NULL;
    size_t size = entry->unpacked_size, got = 0;
    if (call && zstd)
        got = ((size_t(*)(void *, size_t, const void *, size_t))call)(text, size, payload,
                                                                      entry->packed_size);
    else if (call)
        got = (size_t)((int (*)(const char *, char *, int, int))call)(
            payload, text, (int)entry->packed_size, (int)size);
    if (library)
        dlclose(library);
    if (!call)
        snprintf(reason, PTX_REASON_SIZE,
                 "the fatbin's PTX is compressed, and %s is not installed: install it, or give "
                 "nvcc --no-compress",
                 name);
    else if (got != size)
        refuse(reason, "the fatbin's compressed PTX is damaged");
    return call && got == size;
}

char *ptx_extract(const void *module, size_t size, unsigned capability, size_t *text_size,
                  char reason[PTX_REASON_SIZE]) {
    if (size >= SELFMAG && memcmp(module, ELFMAG, SELFMAG) == 0)
        return refuse(reason, "it is machine code (a cubin), which holds no PTX");
    const uint32_t magic = FATBIN_MAGIC;
    const char *payload = module;
    struct entry entry = {.padded_size = size};
    if (size >= sizeof magic && memcmp(module, &magic, sizeof magic) == 0 &&
        !(payload = choose(module, size, capability, &entry, reason)))
        return NULL;
    bool packed = entry.flags & (FLAG_LZ4 | FLAG_ZSTD);
    size = packed ? entry.unpacked_size : entry.padded_size;
    if (size > PTX_MAX_TEXT || entry.packed_size > PTX_MAX_TEXT)
        return refuse(reason, "the PTX is larger than 64 MiB");
    char *text = calloc(1, size + 1);
    if (!text)
        return refuse(reason, "out of memory");
    if (packed && !unpack(&entry, payload, text, reason)) {
        free(text);
        return NULL;
    }
    if (!packed)
        memcpy(text, payload, size);
    *text_size = strlen(text);
    return text;
}
