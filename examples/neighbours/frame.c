/* The coordinates that the device works in. |x|^2 - 2 q.x + |q|^2 cancels in float32 when vectors
 * are far from the origin, and underflows when they are tiny. So they are moved and scaled, in ways
 * that change no difference between two vectors of the index by even a bit. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "common/console.h"
#include "neighbours.h"

enum { TOP_EXPONENT = 50 }; /* no squared distance overflows a float32 */

struct range {
    float least, most;
};

/* A subtraction is exact if its result is no larger than the element, and the centre has no digit
 * below the element's last. The margins keep that true for queries near the range. */
static float centre_of(struct range range) {
    if (range.least <= 0 && range.most >= 0)
        return 0;
    double nearest = fminf(fabsf(range.least), fabsf(range.most));
    double farthest = fmaxf(fabsf(range.least), fabsf(range.most));
    double digit = ldexp(4 * FLT_EPSILON, ilogb(farthest));
    double centre = fmin((nearest + farthest) / 2, 1.5 * nearest);
    return (float)copysign(floor(centre / digit) * digit, range.most);
}

static float *find_centre(const struct vectors *index) {
    struct range *ranges = reallocate(NULL, index->dimension * sizeof *ranges);
    float *centre = reallocate(NULL, index->dimension * sizeof *centre);
    for (uint32_t i = 0; i < index->dimension; i++)
        ranges[i] = (struct range){INFINITY, -INFINITY};
    for (size_t row = 0; row < index->count; row++) {
        const float *x = vector_at(index, row);
        for (uint32_t i = 0; i < index->dimension; i++)
            ranges[i] = (struct range){MIN(ranges[i].least, x[i]), MAX(ranges[i].most, x[i])};
    }
    for (uint32_t i = 0; i < index->dimension; i++)
        centre[i] = centre_of(ranges[i]);
    free(ranges);
    return centre;
}

static double radius_about(const float *centre, const struct vectors *vectors) {
    double most = 0;
    for (size_t row = 0; row < vectors->count; row++)
        most = fmax(most, squared_distance(vector_at(vectors, row), centre, vectors->dimension));
    return sqrt(most);
}

struct frame frame_around(const struct vectors *index, const struct vectors *queries) {
    float *centre = find_centre(index);
    double radius = radius_about(centre, index);
    double reach = fmax(radius, radius_about(centre, queries));
    double scale = reach > 0 ? ldexp(1, TOP_EXPONENT - ilogb(reach)) : 1;
    return (struct frame){centre, index->dimension, scale, radius * scale};
}

double frame_place(const struct frame *frame, const float *vector, float *placed) {
    double squared_norm = 0;
    for (uint32_t i = 0; i < frame->dimension; i++) {
        placed[i] = (float)(((double)vector[i] - frame->centre[i]) * frame->scale);
        squared_norm += (double)placed[i] * placed[i];
    }
    return squared_norm;
}
