/* Loaders take an image without its size and trust its headers, so a cut-off file would crash them.
 */
#ifndef GPU_BACKEND_IMAGE_H
#define GPU_BACKEND_IMAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* An image or a part of one, which may say anything. */
struct bytes {
    char *data;
    size_t size;
};

static inline bool bytes_hold(struct bytes bytes, uint64_t offset, uint64_t length) {
    return offset < bytes.size && length <= bytes.size - offset;
}

static inline bool bytes_read(struct bytes bytes, uint64_t offset, void *into, size_t length) {
    return bytes_hold(bytes, offset, length) && memcpy(into, bytes.data + offset, length);
}

/* Empty if it does not end within them. */
static inline const char *bytes_text(struct bytes bytes, uint64_t offset) {
    return offset < bytes.size && memchr(bytes.data + offset, 0, bytes.size - offset)
               ? bytes.data + offset
               : "";
}

/* A copy with a zero behind it, for free(). Its `data` is NULL on failure. */
struct bytes bytes_of_file(int fd);

bool image_is_elf(const void *image, size_t size);
/* Where its entries begin, or 0 if it is no fatbin. */
size_t image_fatbin_entries(const void *image, size_t size);
/* Whether it is an ELF file or a fatbin whose headers point past its end. */
bool image_is_cut_short(const void *image, size_t size);

#endif
