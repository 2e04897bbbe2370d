/* Each is at least one zero, its aligned bytes, and a footer. They are read from the end. */
#include "gpu/backend/appendix.h"

#include <unistd.h>

#include "base/compiler.h"

#define MAGIC 0x3130505041545355 /* USTAPP01 */

enum { ALIGNMENT = 64 };

struct footer {
    uint64_t size_before, kind, magic;
};

bool appendix_add(int fd, enum appendix kind, struct bytes bytes) {
    off_t end = lseek(fd, 0, SEEK_END);
    struct footer footer = {(uint64_t)end, kind, MAGIC};
    off_t start = (off_t)round_up(footer.size_before + 1, ALIGNMENT);
    if (!bytes.size ||
        (pwrite(fd, bytes.data, bytes.size, start) == (ssize_t)bytes.size &&
         pwrite(fd, &footer, sizeof footer, start + (off_t)bytes.size) == sizeof footer))
        return true;
    (void)!ftruncate(fd, end);
    return false;
}

struct bytes appendix_find(struct bytes image, enum appendix kind) {
    struct footer footer;
    while (image.size > sizeof footer) {
        size_t end = image.size - sizeof footer;
        memcpy(&footer, image.data + end, sizeof footer);
        size_t start = round_up(MIN(footer.size_before, end) + 1, ALIGNMENT);
        if (footer.magic != MAGIC || start >= end)
            break;
        if (footer.kind == kind)
            return (struct bytes){image.data + start, end - start};
        image.size = footer.size_before;
    }
    return kind == APPENDIX_NONE ? image : (struct bytes){0};
}
