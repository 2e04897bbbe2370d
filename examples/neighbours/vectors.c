/* Reading and generating vectors. In an .fvecs file each is its dimension as an int32 and then its
 * elements as float32, all little-endian. */
#include <endian.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "common/console.h"
#include "common/file.h"
#include "neighbours.h"

#define LARGEST_ELEMENT 1e15F

static struct vectors allocate(size_t count, uint32_t dimension) {
    size_t size = count * dimension * sizeof(float);
    size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    if (count > MAX_COUNT || size > memory / 2)
        quit(EXIT_BAD_INPUT,
             "%zu vectors of dimension %u are too many: the limit is %d, and half of this "
             "machine's %zu MiB",
             count, dimension, MAX_COUNT, memory >> 20);
    return (struct vectors){reallocate(NULL, size), (uint32_t)count, dimension};
}

static uint32_t word_at(const unsigned char *bytes) {
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return le32toh(word);
}

static void read_elements(float *into, const unsigned char *bytes, uint32_t dimension,
                          const char *path, size_t vector) {
    for (uint32_t i = 0; i < dimension; i++) {
        uint32_t word = word_at(bytes + i * sizeof word);
        memcpy(&into[i], &word, sizeof word);
        if (!(fabsf(into[i]) <= LARGEST_ELEMENT))
            quit(EXIT_BAD_INPUT,
                 "'%s': element %u of vector %zu is %g; each must be finite, and within +-%g", path,
                 i, vector, (double)into[i], (double)LARGEST_ELEMENT);
    }
}

static uint32_t first_dimension(struct bytes file, const char *path) {
    if (!file.size)
        quit(EXIT_BAD_INPUT, "'%s' is empty", path);
    if (file.size < sizeof(int32_t))
        quit(EXIT_BAD_INPUT, "'%s' is truncated: it ends inside its first header", path);
    uint32_t dimension = word_at(file.data);
    if (dimension < 1 || dimension > MAX_DIMENSION)
        quit(EXIT_BAD_INPUT, "'%s' is not .fvecs: its header gives dimension %d, not 1 to %d", path,
             (int32_t)dimension, MAX_DIMENSION);
    return dimension;
}

/* The last header comes first, so that a large file that was cut short is refused unread. */
static void check_records(struct bytes file, uint32_t dimension, size_t record, const char *path) {
    size_t last = (file.size - sizeof(int32_t)) / record;
    if (file.size % record && word_at(file.data + last * record) == dimension)
        quit(EXIT_BAD_INPUT, "'%s' is truncated: vector %zu has %zu of its %zu bytes", path,
             file.size / record, file.size % record, record);
    for (size_t i = 0; i <= last; i++)
        if (word_at(file.data + i * record) != dimension)
            quit(EXIT_BAD_INPUT, "'%s' mixes dimensions: vector %zu has %d, and vector 0 has %u",
                 path, i, (int32_t)word_at(file.data + i * record), dimension);
}

/* An .ivecs file has the same layout, and its small integers would read as next to nothing. */
static bool holds_integers(const struct vectors *vectors) {
    bool any = false;
    for (size_t i = 0; i < (size_t)vectors->count * vectors->dimension; i++) {
        if (isnormal(vectors->values[i]))
            return false;
        any |= vectors->values[i] != 0;
    }
    return any;
}

struct vectors vectors_read(const char *path) {
    struct bytes file = file_map(path);
    uint32_t dimension = first_dimension(file, path);
    size_t record = (1 + dimension) * sizeof(float);
    check_records(file, dimension, record, path);
    struct vectors vectors = allocate(file.size / record, dimension);
    for (size_t i = 0; i < vectors.count; i++)
        read_elements(vectors.values + i * dimension, file.data + i * record + sizeof(int32_t),
                      dimension, path, i);
    if (holds_integers(&vectors))
        quit(EXIT_BAD_INPUT, "'%s' looks like .ivecs: as float32, no element reaches 1e-37", path);
    file_unmap(file);
    return vectors;
}

/* Uniform in [-1, 1), from the top bits of a linear congruential generator. */
struct vectors vectors_generate(uint32_t count, uint32_t dimension, uint64_t seed) {
    struct vectors vectors = allocate(count, dimension);
    for (size_t i = 0; i < (size_t)count * dimension; i++) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        vectors.values[i] = (float)(int32_t)(seed >> 40) * 0x1p-23F - 1;
    }
    return vectors;
}

double squared_distance(const float *one, const float *other, uint32_t dimension) {
    double sum = 0;
    for (uint32_t i = 0; i < dimension; i++)
        sum += ((double)one[i] - other[i]) * ((double)one[i] - other[i]);
    return sum;
}
