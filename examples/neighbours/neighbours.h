/* Nearest-neighbour search as a service that outlives its poison queries.
 *
 *     client.c ──asks──> batcher ──jobs──> device pool, with the index sealed on each member
 *
 *     vectors.c    reads or generates the index and the queries
 *     frame.c      centres and scales them, so that float32 can tell them apart
 *     setup.c      puts the kernels and the index on the pool
 *     service.c    the batcher's callbacks: the job for a batch of queries, and each answer
 *     score_*.c    a native operation: a matrix product, by cuBLAS or in plain C
 *     top_k.cu     the kernels that keep the k nearest, compiled at run time for that k
 *     client.c     sends the queries, with poison among them, and counts what comes back
 *     reference.c  the same search in float64 on the CPU, against which every answer is checked */
#ifndef NEIGHBOURS_H
#define NEIGHBOURS_H

#include <understudy/batcher.h>
#include <understudy/device_pool.h>
#include <understudy/inbox.h>

enum { MAX_K = 128, MAX_DIMENSION = 16384, MAX_COUNT = 1 << 30, MAX_DEVICES = 16 };
enum { BATCH = 128, SLOTS_PER_DEVICE = 3 };

struct options {
    const char *index, *queries, *output; /* paths, or NULL */
    uint32_t count, dimension;            /* of a generated index */
    uint32_t distinct;                    /* queries; 0 for all of the file */
    uint32_t k, repeat, poison, devices;
    uint32_t ordinals[MAX_DEVICES]; /* of the cards, if `has_ordinals` */
    bool has_ordinals;
    ust_backend backend;
    bool json;
};
struct options options_parse(int argc, char **argv);

/* ---- Vectors ---- */

struct vectors {
    float *values; /* for free() */
    uint32_t count, dimension;
};
struct vectors vectors_read(const char *path);
struct vectors vectors_generate(uint32_t count, uint32_t dimension, uint64_t seed);
double squared_distance(const float *one, const float *other, uint32_t dimension);

static inline const float *vector_at(const struct vectors *vectors, size_t index) {
    return vectors->values + index * vectors->dimension;
}

/* The device sees (vector - centre) * scale. */
struct frame {
    float *centre; /* for free() */
    uint32_t dimension;
    double scale;  /* a power of two */
    double radius; /* of the index, as the device sees it */
};
struct frame frame_around(const struct vectors *index, const struct vectors *queries);
/* Returns the squared norm of `placed`. */
double frame_place(const struct frame *frame, const float *vector, float *placed);

/* ---- The service. A request is a vector, and its reply is k of these, nearest first. ---- */

struct neighbour {
    uint32_t index;
    double distance; /* Euclidean, squared */
};

struct tray {
    ust_buffer buffer;
    void *data;
};

struct service {
    ust_device_pool *pool;
    const struct frame *frame;
    uint32_t count, dimension, k;
    ust_buffer vectors, norms; /* sealed */
    ust_kernel score, select, merge;
    uint32_t slots;
    struct tray questions[MAX_DEVICES * SLOTS_PER_DEVICE], answers[MAX_DEVICES * SLOTS_PER_DEVICE];
    double norms_left_out[MAX_DEVICES * SLOTS_PER_DEVICE][BATCH]; /* of each query's, by slot */
    struct neighbour reply[MAX_K];
};

/* Opens the pool, and waits until it and its standbys are ready to serve. */
void setup_service(struct service *service, ust_system *system, const struct options *options,
                   const struct vectors *index, const struct frame *frame);
ust_device_info member_info(const struct service *service, uint32_t member);

ust_actor service_spawn(ust_system *system, struct service *service);
ust_status service_warm_up(const struct service *service, uint32_t queries, ust_address address);
size_t question_bytes(const struct service *service);
size_t answer_bytes(const struct service *service);

/* ---- The check ---- */

struct exact {
    uint32_t index;
    double distance;
    double slack; /* the most that the device may be off by */
};

struct reference {
    const struct vectors *index, *queries;
    const float *centre; /* of the frame, which bears only on the slack */
    uint32_t k;
    struct exact *nearest; /* k for each query; for free() */
};
struct reference reference_compute(const struct vectors *index, const struct vectors *queries,
                                   const float *centre, uint32_t k);

enum grade { EXACT, NEAR_TIE, WRONG, GRADES };
enum grade reference_grade(const struct reference *reference, uint32_t query,
                           const struct neighbour *answer);
/* How many of the answer's vectors are among the k nearest, or exactly as near as the last. */
uint32_t reference_hits(const struct reference *reference, uint32_t query,
                        const struct neighbour *answer);

/* ---- The client ---- */

struct tally {
    uint64_t grades[GRADES];
    uint64_t hits;
    uint64_t innocent_failed;
    uint64_t poisoned; /* poison queries that failed, with a fault */
    ust_duration elapsed;
    struct neighbour *answers; /* the latest to each distinct query; for free() */
};
struct tally client_run(ust_system *system, ust_actor batcher, uint32_t window,
                        const struct options *options, const struct reference *reference);

#endif
