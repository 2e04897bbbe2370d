/* The batcher's callbacks. A batch is one job:
 *
 *     upload the queries
 *     for each tile of the index: score it, and add it to each stripe's list of the k nearest
 *     merge the lists, twice, down to one for each query
 *     download those
 *
 * It uses only sealed memory, scratch and its slot's trays, so it can run again, on any member.
 * Tiles keep the scores within the card's cache, and the scratch small. */
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "common/console.h"
#include "neighbours.h"

enum { BLOCK = 128, ALIGNMENT = 256, MOST_ARGS = 11 };
/* A tile takes two steps, and the copies and merges take four. */
enum { LEAST_TILE = 65536, MOST_TILES = (UST_MAX_STEPS - 4) / 2 };
enum { MOST_STRIPES = 1024, MIDDLE_STRIPES = 32, LEAST_ROWS_PER_STRIPE = 256 };

/* A tray of questions has the squared norms of a full batch, and then the queries. */
#define QUERIES_AT (BATCH * sizeof(float))

static size_t vector_bytes(const struct service *service) {
    return service->dimension * sizeof(float);
}

size_t question_bytes(const struct service *service) {
    return QUERIES_AT + BATCH * vector_bytes(service);
}

size_t answer_bytes(const struct service *service) {
    return sizeof(uint64_t) * BATCH * service->k;
}

/* A job under construction, with all that its steps point to. */
struct plan {
    const struct service *service;
    uint32_t queries, tile, stripes;
    size_t scores_at, lists_at, middle_at, nearest_at, scratch_size; /* after the questions */
    ust_step steps[UST_MAX_STEPS];
    ust_arg args[UST_MAX_STEPS][MOST_ARGS];
    uint32_t numbers[UST_MAX_STEPS * MOST_ARGS];
    size_t step_count, number_count;
};

/* An argument points to its value, which must last until the job is submitted. */
static ust_arg number(struct plan *plan, uint32_t value) {
    uint32_t *kept = &plan->numbers[plan->number_count++];
    *kept = value;
    return (ust_arg)UST_VALUE(*kept);
}

static void add(struct plan *plan, ust_step step) {
    if (step.arg_count)
        step.args =
            memcpy(plan->args[plan->step_count], step.args, step.arg_count * sizeof(ust_arg));
    plan->steps[plan->step_count++] = step;
}
#define ADD(plan, ...) add(plan, (ust_step)__VA_ARGS__)

static size_t aligned(size_t size) {
    return howmany(size, ALIGNMENT) * ALIGNMENT;
}

static size_t reserve(struct plan *plan, size_t size) {
    size_t offset = plan->scratch_size;
    plan->scratch_size += aligned(size);
    return offset;
}

static void begin_plan(struct plan *plan, const struct service *service, uint32_t queries) {
    uint32_t tile = MAX(LEAST_TILE, (uint32_t)aligned(service->count / MOST_TILES + 1));
    *plan = (struct plan){.service = service,
                          .queries = queries,
                          .tile = MIN(tile, service->count),
                          .stripes = MIN(service->count / LEAST_ROWS_PER_STRIPE + 1, MOST_STRIPES)};
    reserve(plan, question_bytes(service));
    plan->scores_at = reserve(plan, sizeof(float) * BATCH * plan->tile);
    plan->lists_at = reserve(plan, plan->stripes * answer_bytes(service));
    plan->middle_at = reserve(plan, MIDDLE_STRIPES * answer_bytes(service));
    plan->nearest_at = reserve(plan, answer_bytes(service));
}

static void add_tile(struct plan *plan, uint32_t first) {
    const struct service *service = plan->service;
    uint32_t rows = MIN(plan->tile, service->count - first);
    ADD(plan, UST_CALL(.kernel = service->score,
                       UST_ARGS(UST_IN(UST_SCRATCH, .offset = QUERIES_AT),
                                UST_IN(service->vectors, .offset = first * vector_bytes(service)),
                                UST_OUT(UST_SCRATCH, .offset = plan->scores_at),
                                number(plan, plan->queries), number(plan, rows),
                                number(plan, service->dimension))));
    ADD(plan,
        UST_LAUNCH(.kernel = service->select,
                   .grid = {howmany(plan->queries * plan->stripes, BLOCK)}, .block = {BLOCK},
                   UST_ARGS(UST_IN(UST_SCRATCH, .offset = plan->scores_at), UST_IN(service->norms),
                            UST_IN(UST_SCRATCH), UST_INOUT(UST_SCRATCH, .offset = plan->lists_at),
                            number(plan, first), number(plan, rows), number(plan, plan->queries),
                            number(plan, plan->stripes), UST_IN(service->vectors),
                            UST_IN(UST_SCRATCH, .offset = QUERIES_AT),
                            number(plan, service->dimension))));
}

static void add_merge(struct plan *plan, size_t from, uint32_t from_stripes, size_t to,
                      uint32_t stripes) {
    ADD(plan,
        UST_LAUNCH(.kernel = plan->service->merge,
                   .grid = {howmany(plan->queries * stripes, BLOCK)}, .block = {BLOCK},
                   UST_ARGS(UST_IN(UST_SCRATCH, .offset = from), UST_OUT(UST_SCRATCH, .offset = to),
                            number(plan, from_stripes * plan->service->k),
                            number(plan, plan->queries), number(plan, stripes))));
}

static void add_merges(struct plan *plan) {
    add_merge(plan, plan->lists_at, plan->stripes, plan->middle_at, MIDDLE_STRIPES);
    add_merge(plan, plan->middle_at, MIDDLE_STRIPES, plan->nearest_at, 1);
}

#define JOB_OF(plan, ...)                                           \
    UST_JOB(.steps = (plan).steps, .step_count = (plan).step_count, \
            .scratch_size = (plan).scratch_size, __VA_ARGS__)

/* A tile of each size. Standbys run it too, so that they have the scratch and cuBLAS's kernels. */
ust_status service_warm_up(const struct service *service, uint32_t queries, ust_address address) {
    struct plan plan;
    begin_plan(&plan, service, queries);
    ADD(&plan, UST_ZERO(.to = UST_SCRATCH, .size = question_bytes(service)));
    add_tile(&plan, 0);
    if (service->count % plan.tile)
        add_tile(&plan, service->count - service->count % plan.tile);
    add_merges(&plan);
    return ust_device_pool_submit(service->pool, JOB_OF(plan, .warm_up = true), address);
}

/* A careful service would refuse a NaN here too. This one lets it through to its kernel's bug. */
static ust_status check(void *context, const ust_message *request) {
    return request->size == vector_bytes(context) ? UST_OK : UST_E_INVALID;
}

/* The norm of a query far outside the index would drown the differences between its distances. So
 * the device adds only enough of it to keep them well above 0, and the answer adds the rest. */
static ust_status submit(void *context, const ust_batch *batch) {
    struct service *service = context;
    const struct tray *questions = &service->questions[batch->slot];
    float *norms = questions->data, *queries = norms + BATCH;
    for (size_t i = 0; i < batch->count; i++) {
        double norm =
            frame_place(service->frame, batch->requests[i]->data, queries + i * service->dimension);
        norms[i] = (float)fmin(norm, 8 * sqrt(norm) * service->frame->radius);
        service->norms_left_out[batch->slot][i] = norms[i] < (float)norm ? norm - norms[i] : 0;
    }
    struct plan plan;
    begin_plan(&plan, service, batch->count);
    ADD(&plan, UST_COPY(.to = UST_SCRATCH, .from = questions->buffer,
                        .size = QUERIES_AT + batch->count * vector_bytes(service)));
    for (uint32_t first = 0; first < service->count; first += plan.tile)
        add_tile(&plan, first);
    add_merges(&plan);
    ADD(&plan, UST_COPY(.to = service->answers[batch->slot].buffer, .from = UST_SCRATCH,
                        .from_offset = plan.nearest_at,
                        .size = sizeof(uint64_t) * batch->count * service->k));
    return ust_device_pool_submit(service->pool, JOB_OF(plan, .idempotent = true), batch->address);
}

/* A query's keys are a column of the tray: see top_k.cu. */
static ust_status answer(void *context, const ust_batch *batch, uint32_t index, const void **data,
                         size_t *size) {
    struct service *service = context;
    const uint64_t *keys = service->answers[batch->slot].data;
    double left_out = service->norms_left_out[batch->slot][index], scale = service->frame->scale;
    for (uint32_t rank = 0; rank < service->k; rank++) {
        uint64_t key = keys[rank * batch->count + index];
        uint32_t bits = (uint32_t)(key >> 32);
        float distance;
        memcpy(&distance, &bits, sizeof bits);
        service->reply[rank] =
            (struct neighbour){(uint32_t)key, (distance + left_out) / scale / scale};
    }
    *data = service->reply;
    *size = service->k * sizeof *service->reply;
    return UST_OK;
}

ust_actor service_spawn(ust_system *system, struct service *service) {
    ust_actor batcher;
    must(ust_batcher_spawn(system,
                           UST_BATCHER(.check = check, .submit = submit, .answer = answer,
                                       .context = service, .max_size = BATCH,
                                       .slots = service->slots),
                           &batcher));
    return batcher;
}
