/* The check must be able to fail. The index is four points on a line, and the query is 0. */
#include <math.h>
#include <stdlib.h>

#include "common/console.h"
#include "neighbours.h"

static const struct {
    const char *name;
    struct neighbour answer[2];
    enum grade grade;
    uint32_t hits;
} cases[] = {
    {"the nearest", {{1, 1}, {2, 1}}, EXACT, 2},
    {"a near tie swapped", {{2, 1}, {1, 1}}, NEAR_TIE, 2},
    {"a near tie out of its own order", {{2, 1.0000002}, {1, 1}}, WRONG, 2},
    {"one vector twice", {{1, 1}, {1, 1}}, WRONG, 1},
    {"a farther vector", {{1, 1}, {0, 1.0002}}, WRONG, 1},
    {"a wrong distance", {{1, 1}, {2, 1.001}}, WRONG, 2},
    {"a distance that is no number", {{1, 1}, {2, NAN}}, WRONG, 2},
    {"an index past the end", {{1, 1}, {4, 1}}, WRONG, 1},
};

/* Here the bound on rounding is far above every distance, or every distance underflows. */
static void check_that_no_scale_excuses_the_farthest(float offset, float step) {
    struct vectors index = {(float[]){offset + step, offset + 2 * step}, 2, 1};
    struct vectors queries = {&offset, 1, 1};
    struct reference reference = reference_compute(&index, &queries, (float[]){0}, 1);
    const struct neighbour farthest = {1, 4.0 * step * step};
    if (reference_grade(&reference, 0, &farthest) != WRONG ||
        reference_hits(&reference, 0, &farthest))
        quit(EXIT_FAILURE, "the farthest passes, in steps of %g from %g", step, offset);
    free(reference.nearest);
}

int main(void) {
    struct vectors index = {(float[]){1.0001F, 1, -1.0000001F, 5}, 4, 1};
    struct vectors queries = {(float[]){0}, 1, 1};
    struct reference reference = reference_compute(&index, &queries, (float[]){0}, 2);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (reference_grade(&reference, 0, cases[i].answer) != cases[i].grade ||
            reference_hits(&reference, 0, cases[i].answer) != cases[i].hits)
            quit(EXIT_FAILURE, "%s gets the wrong grade", cases[i].name);
    free(reference.nearest);
    check_that_no_scale_excuses_the_farthest(1e6F, 1);
    check_that_no_scale_excuses_the_farthest(0, 1e-30F);
    return EXIT_SUCCESS;
}
