/* A sharded store: each client asks the shard of a random key, and waits for the answer before the
 * next. An answer depends on the key and on the shard that gave it. */
#include "stage.h"
#include "work.h"

enum { CLIENTS = 256, SHARDS = 256, LOOKUP_ROUNDS = 2 * ROUNDS_PER_100_NS };

/* Written before the first message, then read-only. */
static ust_actor shards[SHARDS];

typedef struct shard {
    uint64_t index;
    char apart[120]; /* so that no two actors' states share a cache line */
} shard;

typedef struct client {
    uint64_t left, sum;
    uint32_t key;
    char apart[108];
} client;

static uint32_t next_key(uint32_t key) {
    return key * 1664525U + 1013904223U;
}

static uint32_t shard_of(uint32_t key) {
    return (key >> 16) % SHARDS;
}

static ust_status shard_receive(ust_system *system, void *state, const ust_message *message) {
    const shard *self = state;
    uint64_t value = bench_work((uint64_t)number_in(message) + self->index, LOOKUP_ROUNDS);
    BENCH_MUST(ust_reply(system, message->request, UST_OK, &value, sizeof value));
    return UST_OK;
}

static ust_status client_receive(ust_system *system, void *state, const ust_message *message) {
    client *self = state;
    BENCH_MUST(message->status);
    self->sum += (uint64_t)number_in(message);
    if (self->left-- == 0) {
        stage_finish((int64_t)self->sum);
        return UST_OK;
    }
    self->key = next_key(self->key);
    int64_t key = self->key;
    BENCH_MUST(ust_ask(system, shards[shard_of(self->key)], NUMBER, &key, sizeof key,
                       UST_SECONDS(5), 0, NULL));
    return UST_OK;
}

static uint64_t sum_of_values(uint64_t requests) {
    uint64_t seeds = 0;
    for (uint32_t i = 0; i < CLIENTS; i++) {
        uint32_t key = i + 1;
        for (uint64_t n = 0; n < requests; n++) {
            key = next_key(key);
            seeds += (uint64_t)key + shard_of(key);
        }
    }
    return sum_of_work(seeds, CLIENTS * requests, LOOKUP_ROUNDS);
}

static void run_kv(const bench_run *run) {
    uint64_t expected = sum_of_values(run->size);
    ust_system *system = stage_open(run);
    stage_expect(CLIENTS);
    for (uint32_t i = 0; i < SHARDS; i++)
        shards[i] = stage_spawn(shard_receive, &(shard){.index = i}, sizeof(shard));
    for (uint32_t i = 0; i < CLIENTS; i++) {
        client first = {.left = run->size, .key = i + 1};
        send_number(system, stage_spawn(client_receive, &first, sizeof first), 0);
    }
    stage_conclude(CLIENTS * run->size, expected);
}

static const bench_case cases[] = {{"kv", run_kv, .size = 5000}};
BENCH_SUITE(cases)
