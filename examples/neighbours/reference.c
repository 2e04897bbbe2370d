/* The search in float64 on the CPU, from differences, and with no code of the device's. */
#include <float.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/console.h"
#include "neighbours.h"

enum { GROUP = 8 /* queries that share a pass over the index */, MOST_THREADS = 64 };

struct work {
    const struct reference *reference;
    _Atomic uint32_t next_query;
};

/* The device works out |x|^2 - 2 q.x + |q|^2 about the centre. With the query's centring that has
 * `dimension` + 5 roundings, in whatever order, each of half an epsilon of at most (|x| + |q|)^2.
 * That can exceed the distance itself, and would then excuse any answer: hence the second bound. */
static struct exact measure(const struct reference *reference, uint32_t query, uint32_t index) {
    const float *q = vector_at(reference->queries, query), *x = vector_at(reference->index, index);
    uint32_t dimension = reference->index->dimension;
    double distance = squared_distance(x, q, dimension);
    double reach = sqrt(squared_distance(q, reference->centre, dimension)) +
                   sqrt(squared_distance(x, reference->centre, dimension));
    double rounding = (dimension + 5) * (FLT_EPSILON / 2 * reach * reach);
    return (struct exact){index, distance, fmin(rounding, distance / 128)};
}

static void keep_if_near(struct exact *nearest, uint32_t k, uint32_t index, double distance) {
    uint32_t rank = k - 1;
    if (distance >= nearest[rank].distance)
        return;
    for (; rank && distance < nearest[rank - 1].distance; rank--)
        nearest[rank] = nearest[rank - 1];
    nearest[rank] = (struct exact){.index = index, .distance = distance};
}

static void scan(const struct reference *reference, double (*group)[GROUP], uint32_t members,
                 struct exact *nearest) {
    const struct vectors *index = reference->index;
    for (uint32_t row = 0; row < index->count; row++) {
        const float *x = vector_at(index, row);
        double distances[GROUP] = {0};
        for (uint32_t i = 0; i < index->dimension; i++)
#pragma GCC unroll 8
            for (size_t j = 0; j < GROUP; j++)
                distances[j] += (x[i] - group[i][j]) * (x[i] - group[i][j]);
        for (size_t j = 0; j < members; j++)
            keep_if_near(nearest + j * reference->k, reference->k, row, distances[j]);
    }
}

static void *search_groups(void *shared) {
    struct work *work = shared;
    const struct reference *reference = work->reference;
    const struct vectors *queries = reference->queries;
    double(*group)[GROUP] = reallocate(NULL, queries->dimension * sizeof *group);
    for (uint32_t first; (first = atomic_fetch_add(&work->next_query, GROUP)) < queries->count;) {
        uint32_t members = MIN(GROUP, queries->count - first), k = reference->k;
        struct exact *nearest = reference->nearest + (size_t)first * k;
        for (uint32_t i = 0; i < queries->dimension; i++)
            for (uint32_t j = 0; j < GROUP; j++)
                group[i][j] = j < members ? vector_at(queries, first + j)[i] : 0;
        for (uint32_t i = 0; i < members * k; i++)
            nearest[i] = (struct exact){.distance = INFINITY};
        scan(reference, group, members, nearest);
        for (uint32_t i = 0; i < members * k; i++)
            nearest[i] = measure(reference, first + i / k, nearest[i].index);
    }
    free(group);
    return NULL;
}

struct reference reference_compute(const struct vectors *index, const struct vectors *queries,
                                   const float *centre, uint32_t k) {
    struct reference reference = {index, queries, centre, k,
                                  reallocate(NULL, sizeof(struct exact) * k * queries->count)};
    struct work work = {.reference = &reference};
    pthread_t threads[MOST_THREADS];
    long wanted = MIN(sysconf(_SC_NPROCESSORS_ONLN) - 1, MOST_THREADS), started = 0;
    while (started < wanted && !pthread_create(&threads[started], NULL, search_groups, &work))
        started++;
    search_groups(&work);
    while (started)
        pthread_join(threads[--started], NULL);
    return reference;
}

static bool is_repeated(const struct neighbour *answer, uint32_t rank) {
    for (uint32_t before = 0; before < rank; before++)
        if (answer[before].index == answer[rank].index)
            return true;
    return false;
}

uint32_t reference_hits(const struct reference *reference, uint32_t query,
                        const struct neighbour *answer) {
    const struct exact *nearest = reference->nearest + (size_t)query * reference->k;
    uint32_t hits = 0;
    for (uint32_t rank = 0; rank < reference->k; rank++) {
        uint32_t index = answer[rank].index;
        hits += !is_repeated(answer, rank) &&
                (index == nearest[rank].index ||
                 (index < reference->index->count &&
                  measure(reference, query, index).distance <= nearest[reference->k - 1].distance));
    }
    return hits;
}

/* Another vector may take a rank if rounding can explain that: by its own error, and that of one
 * which has that rank or a better one. */
enum grade reference_grade(const struct reference *reference, uint32_t query,
                           const struct neighbour *answer) {
    const struct exact *nearest = reference->nearest + (size_t)query * reference->k;
    enum grade grade = EXACT;
    double slack = 0;
    for (uint32_t rank = 0; rank < reference->k; rank++) {
        struct exact given = nearest[rank];
        if (answer[rank].index >= reference->index->count ||
            (rank && answer[rank].distance < answer[rank - 1].distance))
            return WRONG;
        if (answer[rank].index != given.index) {
            given = measure(reference, query, answer[rank].index);
            grade = NEAR_TIE;
        }
        slack = fmax(slack, fmax(given.slack, nearest[rank].slack));
        bool close = fabs(answer[rank].distance - given.distance) <= given.slack &&
                     fabs(given.distance - nearest[rank].distance) <= 2 * slack;
        if (!close || (grade == NEAR_TIE && is_repeated(answer, rank)))
            return WRONG;
    }
    return grade;
}
