/* The rewriter's libFuzzer target. tests/ptx/fuzz builds and runs it. */
#include <stdlib.h>
#include <string.h>

#include "ptx/rewrite.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t most, unsigned seed);

/* The stretch around a random place that has none of these characters. */
static size_t pick(const uint8_t *bytes, size_t size, const char *stops, unsigned *seed,
                   size_t *length) {
    size_t start = (size_t)rand_r(seed) % size, end = start;
    while (start && !strchr(stops, bytes[start - 1]))
        start--;
    while (end < size && !strchr(stops, bytes[end]))
        end++;
    *length = end - start;
    return start;
}

/* Few changes to bytes get past the parser, so most put one line or word in the place of another.
 */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t most, unsigned seed) {
    const char *stops = seed % 4 == 1 ? "\n ,;:[]{}+" : "\n";
    if (seed % 4 == 0 || !size)
        return LLVMFuzzerMutate(bytes, size, most);
    uint8_t piece[256];
    size_t old_length, length;
    size_t to = pick(bytes, size, stops, &seed, &old_length),
           from = pick(bytes, size, stops, &seed, &length);
    if (length > sizeof piece || size - old_length + length > most)
        return size;
    memcpy(piece, bytes + from, length);
    memmove(bytes + to + length, bytes + to + old_length, size - to - old_length);
    memcpy(bytes + to, piece, length);
    return size - old_length + length;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    char reason[PTX_REASON_SIZE] = "";
    char *text = ptx_extract(bytes, size, 90, &size, reason);
    struct ptx_image *image = text ? ptx_rewrite(text, size, &size, reason) : NULL;
    if (image ? !ptx_image_open(image, size) : !reason[0])
        abort();
    for (uint32_t i = 0; image && i < image->kernel_count; i++) {
        const struct ptx_kernel *kernel = &image->kernels[i];
        if (!kernel->refusal == !kernel->launch_size ||
            ptx_image_find(image, ptx_image_string(image, kernel->name)) != kernel)
            abort();
    }
    free(image);
    free(text);
    return 0;
}
