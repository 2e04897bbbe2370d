/* Reads a guarded image. */
#include "ptx/image.h"

#include <stdio.h>
#include <string.h>

#include "base/compiler.h"
#include "ptx/contract.h"

enum { BLOCK_REGISTERS = 65536, MOST_REGISTERS = 255, REGISTER_STEP = 8, THREAD_STEP = 128 };

const struct ptx_site *ptx_image_sites(const struct ptx_image *image) {
    return (const struct ptx_site *)(image->kernels + image->kernel_count);
}

const char *ptx_image_string(const struct ptx_image *image, uint32_t offset) {
    return (const char *)(ptx_image_sites(image) + image->site_count) + offset;
}

const char *ptx_image_text(const struct ptx_image *image) {
    return ptx_image_string(image, image->strings_size);
}

static bool is_consistent(const struct ptx_image *image) {
    const char *text = ptx_image_text(image);
    if (text[-1] || text[image->text_size - 1])
        return false;
    for (uint32_t i = 0; i < image->kernel_count; i++) {
        const struct ptx_kernel *kernel = &image->kernels[i];
        if (MAX(kernel->name, kernel->refusal) >= image->strings_size ||
            kernel->launch_size > sizeof(struct ptx_launch) ||
            (uint64_t)kernel->cap + PTX_CAP_WIDTH >= image->text_size)
            return false;
    }
    for (uint32_t i = 0; i < image->site_count; i++) {
        const struct ptx_site *site = &ptx_image_sites(image)[i];
        if (MAX(site->file, site->variable) >= image->strings_size ||
            site->followers >= image->site_count - i)
            return false;
    }
    return true;
}

const struct ptx_image *ptx_image_open(const void *bytes, size_t size) {
    const struct ptx_image *image = bytes;
    if (size < sizeof *image || memcmp(image->magic, PTX_IMAGE_MAGIC, sizeof image->magic) != 0 ||
        !image->strings_size || !image->text_size)
        return NULL;
    size_t whole = sizeof *image + image->kernel_count * sizeof(struct ptx_kernel) +
                   image->site_count * sizeof(struct ptx_site) + image->strings_size +
                   image->text_size;
    return size == whole && is_consistent(image) ? image : NULL;
}

const struct ptx_kernel *ptx_image_find(const struct ptx_image *image, const char *name) {
    for (uint32_t low = 0, high = image->kernel_count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        int order = strcmp(name, ptx_image_string(image, image->kernels[middle].name));
        if (!order)
            return &image->kernels[middle];
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return NULL;
}

void ptx_image_fit(char *text, const struct ptx_kernel *kernel, uint32_t threads) {
    size_t each = BLOCK_REGISTERS / round_up(MAX(threads, 1), THREAD_STEP);
    char cap[PTX_CAP_WIDTH + 1];
    snprintf(cap, sizeof cap, PTX_CAP_FORMAT,
             (unsigned)MIN(each / REGISTER_STEP * REGISTER_STEP, MOST_REGISTERS));
    memcpy(text + kernel->cap, cap, PTX_CAP_WIDTH);
}
