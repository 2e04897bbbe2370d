/* The `stages` workload: independent pipelines, each a source and a chain of workers. The source
 * sends as many items as it has credit for, and the last worker gives the credit back. */
#include "stage.h"
#include "work.h"

enum { PIPELINES = 64, WORKERS = 4, WINDOW = 64, CREDIT = 16 };

/* Each pipeline's source, then its workers. Written before the first message, then read-only. */
static ust_actor actors[PIPELINES][1 + WORKERS];

typedef struct station {
    const ust_actor *next; /* the last worker's is the source */
    uint64_t left, sum;
    char apart[104]; /* so that no two actors' states share a cache line */
} station;

static ust_status source_receive(ust_system *system, void *state, const ust_message *message) {
    station *self = state;
    for (int64_t credit = number_in(message); credit > 0 && self->left > 0; credit--)
        send_number(system, *self->next, (int64_t)self->left--);
    return UST_OK;
}

static uint64_t work_on(const ust_message *message) {
    return bench_work((uint64_t)number_in(message), ROUNDS_PER_100_NS);
}

static ust_status worker_receive(ust_system *system, void *state, const ust_message *message) {
    const station *self = state;
    send_number(system, *self->next, (int64_t)work_on(message));
    return UST_OK;
}

static ust_status last_receive(ust_system *system, void *state, const ust_message *message) {
    station *self = state;
    self->sum += work_on(message);
    if (--self->left == 0)
        stage_finish((int64_t)self->sum);
    else if (self->left % CREDIT == 0)
        send_number(system, *self->next, CREDIT);
    return UST_OK;
}

static void start_pipeline(ust_system *system, ust_actor *line, uint64_t items) {
    for (uint32_t i = 0; i <= WORKERS; i++) {
        ust_receive_fn receive = i < WORKERS ? worker_receive : last_receive;
        station first = {.next = &line[(i + 1) % (1 + WORKERS)], .left = items};
        line[i] = stage_spawn(i == 0 ? source_receive : receive, &first, sizeof first);
    }
    send_number(system, line[0], WINDOW);
}

static void run_stages(const bench_run *run) {
    uint64_t each = sum_of_work(triangle(run->size), run->size, WORKERS * ROUNDS_PER_100_NS);
    ust_system *system = stage_open(run);
    stage_expect(PIPELINES);
    for (uint32_t i = 0; i < PIPELINES; i++)
        start_pipeline(system, actors[i], run->size);
    stage_conclude(PIPELINES * run->size, PIPELINES * each);
}

static const bench_case cases[] = {{"stages", run_stages, .size = 20000}};
BENCH_SUITE(cases)
