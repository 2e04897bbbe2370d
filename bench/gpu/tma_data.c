/* The data of gpu-tma, and its check against sums on the CPU. The sample has 64 entries of each
 * tile, and each place within a tile four times. */
#include <stdio.h>
#include <string.h>

#include "tma.h"

enum { MAGNITUDE = 8, SHOWN = 12, PLACES = TMA_TILE * TMA_TILE };
enum { SAMPLES_PER_TILE = TMA_SAMPLES / (TMA_TILES * TMA_TILES) };

/* A bfloat16 is the upper half of a float32. */
void tma_fill_factors(uint16_t *factors) {
    for (size_t i = 0; i < 2 * TMA_ELEMENTS; i++) {
        float element = (float)((int)(scramble(i) >> 60) - MAGNITUDE);
        uint32_t bits = 0;
        memcpy(&bits, &element, sizeof bits);
        factors[i] = (uint16_t)(bits >> 16);
    }
}

static int32_t as_integer(uint16_t half) {
    uint32_t bits = (uint32_t)half << 16;
    float element = 0;
    memcpy(&element, &bits, sizeof element);
    return (int32_t)element;
}

static float entry_at(const uint16_t *factors, size_t row, size_t column) {
    const uint16_t *a = factors + row * TMA_SIDE, *b = factors + TMA_ELEMENTS + column * TMA_SIDE;
    int32_t sum = 0;
    for (size_t k = 0; k < TMA_SIDE; k++)
        sum += as_integer(a[k]) * as_integer(b[k]);
    return (float)sum;
}

uint64_t tma_entries_right(const uint16_t *factors, const float *product, const char *whose) {
    unsigned wrong = 0, zeros = 0, by_rank[TMA_CLUSTER] = {0}, by_a[2] = {0}, by_b[2] = {0};
    for (size_t i = 0; i < TMA_SAMPLES; i++) {
        size_t tile = i / SAMPLES_PER_TILE, place = shuffled(i, PLACES);
        size_t row = tile % TMA_TILES * TMA_TILE + place / TMA_TILE;
        size_t column = tile / TMA_TILES * TMA_TILE + place % TMA_TILE;
        float found = product[row * TMA_SIDE + column], right = entry_at(factors, row, column);
        if (found == right)
            continue;
        if (wrong++ < SHOWN)
            (void)fprintf(stderr, "%s has %.9g at row %zu, column %zu, and should have %.9g\n",
                          whose, found, row, column, right);
        zeros += found == 0;
        by_rank[row / TMA_TILE % TMA_CLUSTER]++;
        by_a[row % TMA_TILE / TMA_BOX]++;
        by_b[column % TMA_TILE / TMA_BOX]++;
    }
    if (wrong)
        (void)fprintf(stderr,
                      "%s is wrong in %u of %d entries, of which %u are 0. By the block's rank in "
                      "its cluster: %u and %u. By warpgroup: %u and %u. By the rank that copied "
                      "their rows of B: %u and %u.\n",
                      whose, wrong, TMA_SAMPLES, zeros, by_rank[0], by_rank[1], by_a[0], by_a[1],
                      by_b[0], by_b[1]);
    return TMA_SAMPLES - wrong;
}
