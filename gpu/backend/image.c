/* Reads just enough of each format's headers. */
#include "gpu/backend/image.h"

#include <elf.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FATBIN_MAGIC 0xba55ed50U

struct fatbin_header {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t body_size;
};

static bool beyond(uint64_t offset, uint64_t length, size_t size) {
    return offset > size || length > size - offset;
}

struct bytes bytes_of_file(int fd) {
    off_t size = lseek(fd, 0, SEEK_END);
    char *data = size < 0 ? NULL : calloc(1, (size_t)size + 1);
    if (data && pread(fd, data, (size_t)size, 0) == size)
        return (struct bytes){data, (size_t)size};
    free(data);
    return (struct bytes){0};
}

bool image_is_elf(const void *image, size_t size) {
    return size >= SELFMAG && memcmp(image, ELFMAG, SELFMAG) == 0;
}

static bool elf_is_cut_short(const unsigned char *image, size_t size) {
    Elf64_Ehdr header;
    if (size < sizeof header)
        return true;
    memcpy(&header, image, sizeof header);
    if (beyond(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr), size) ||
        beyond(header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr), size))
        return true;
    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        memcpy(&segment, image + header.e_phoff + i * sizeof segment, sizeof segment);
        if (beyond(segment.p_offset, segment.p_filesz, size))
            return true;
    }
    return false;
}

static struct fatbin_header fatbin_header_of(const void *image, size_t size) {
    struct fatbin_header header = {0};
    memcpy(&header, image, size < sizeof header ? size : sizeof header);
    return header;
}

size_t image_fatbin_entries(const void *image, size_t size) {
    struct fatbin_header header = fatbin_header_of(image, size);
    return header.magic == FATBIN_MAGIC ? header.header_size : 0;
}

bool image_is_cut_short(const void *image, size_t size) {
    if (image_is_elf(image, size))
        return elf_is_cut_short(image, size);
    struct fatbin_header header = fatbin_header_of(image, size);
    return header.magic == FATBIN_MAGIC &&
           (size < sizeof header || beyond(header.header_size, header.body_size, size));
}
