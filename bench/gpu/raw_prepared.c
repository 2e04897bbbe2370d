/* The raw side of gpu-prepared: a graph made by hand, in which the nodes that take the new value
 * are patched before each launch. Its word stays where it is. */
#include <string.h>

#include "prepared.h"
#include "process.h"
#include "raw.h"

struct chainer {
    const struct card *card;
    struct counter counter;
    CUgraphNode nodes[CHAIN_LENGTH];
    CUgraphExec exec;
    enum chain_variant variant;
    uint64_t *results;
    uint64_t count, jobs; /* in a turn, and so far */

    /* The next node. `params` points to `args`, and those to the two above them. */
    CUdeviceptr word;
    uint64_t value;
    void *args[2];
    CUDA_KERNEL_NODE_PARAMS params;
};

static const CUDA_KERNEL_NODE_PARAMS *node_at(struct chainer *own, uint64_t place, uint64_t value) {
    own->value = value;
    own->params.func = own->card->kernels[place ? KERNEL_MIX : KERNEL_STAMP];
    return &own->params;
}

static void make_graph(struct chainer *own) {
    const struct card *card = own->card;
    CUgraph graph = NULL;
    CARD_MUST(card, cuGraphCreate(&graph, 0));
    for (uint64_t i = 0; i < CHAIN_LENGTH; i++)
        CARD_MUST(card, cuGraphAddKernelNode(&own->nodes[i], graph, i ? &own->nodes[i - 1] : NULL,
                                             i ? 1 : 0, node_at(own, i, i)));
    CARD_MUST(card, cuGraphInstantiate(&own->exec, graph, 0));
}

static void issue(void *context, uint64_t number) {
    struct chainer *own = context;
    const struct card *card = own->card;
    uint64_t value = chain_value(own->jobs++);
    for (uint64_t i = 0; i < CHAIN_LENGTH && chain_takes_value(own->variant, i); i++)
        CARD_MUST(card,
                  cuGraphExecKernelNodeSetParams(own->exec, own->nodes[i], node_at(own, i, value)));
    CARD_MUST(card, cuGraphLaunch(own->exec, card->streams[0]));
    CARD_MUST(card, cuMemcpyDtoHAsync(&own->results[number], own->word, WORD, card->streams[0]));
}

/* All the orders are for one variant, since one may leave its values in the nodes. */
static double obey(void *context, struct order order) {
    struct chainer *own = context;
    if (order.count > own->count || (own->jobs && order.variant != own->variant))
        bench_quit(BENCH_BAD_INPUT, "an order is for more than SIZE jobs, or another variant");
    own->variant = (enum chain_variant)order.variant;
    if (order.count)
        return counter_run(&own->counter, order.count, chain_depth(own->variant), issue, own);
    uint64_t right = chains_right(own->variant, own->results, own->count, own->jobs);
    memset(own->results, 0, own->count * WORD);
    return (double)right;
}

void raw_prepared(const struct card *card, uint64_t count) {
    struct chainer own = {.card = card,
                          .counter = counter_make(card),
                          .results =
                              card_map_pinned(card, create_shared(count * WORD), count * WORD),
                          .count = count,
                          .args = {&own.word, &own.value},
                          .params = {.gridDimX = 1,
                                     .gridDimY = 1,
                                     .gridDimZ = 1,
                                     .blockDimX = 1,
                                     .blockDimY = 1,
                                     .blockDimZ = 1,
                                     .kernelParams = own.args}};
    CARD_MUST(card, cuMemAlloc(&own.word, WORD));
    make_graph(&own);
    raw_serve(obey, &own);
}
