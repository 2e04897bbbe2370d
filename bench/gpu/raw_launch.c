/* The raw side of gpu-launch: a plain loop, and chains of kernel nodes that are patched and
 * launched in turn. Neither learns of any completion but the last. gpu-submitters has the loop too.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "raw.h"
#include "suite.h"

enum { FEWEST_NODES = 16, MOST_NODES = 256, MOST_GRAPHS = 2, TRIAL_LAUNCHES = 32 * MOST_NODES };

struct launcher {
    const struct card *card;
    CUdeviceptr words;
    uint64_t *copy;
    bool mixed;

    /* The next launch. `params` points to `args`, and those to the two above them. */
    CUdeviceptr word;
    struct launch launch;
    void *args[3];
    CUDA_KERNEL_NODE_PARAMS params;
};

/* With no nodes it stands for the plain loop. */
struct chains {
    size_t nodes, count;
    CUgraph graph;
    CUgraphNode node[MOST_NODES];
    CUgraphExec execs[MOST_GRAPHS];
};

static const CUDA_KERNEL_NODE_PARAMS *prepare(struct launcher *launcher, uint64_t number) {
    launcher->word = launcher->words + number * WORD;
    launcher->launch = launch_numbered(number, launcher->mixed);
    launcher->params.func = launcher->card->kernels[launcher->launch.kernel];
    launcher->params.gridDimX = launcher->launch.blocks;
    return &launcher->params;
}

static void issue(struct launcher *launcher, const struct chains *chains, uint64_t count) {
    const struct card *card = launcher->card;
    uint64_t number = 0;
    for (size_t turn = 0; chains->nodes && count - number >= chains->nodes; turn++) {
        CUgraphExec exec = chains->execs[turn % chains->count];
        for (size_t i = 0; i < chains->nodes; i++)
            CARD_MUST(card, cuGraphExecKernelNodeSetParams(exec, chains->node[i],
                                                           prepare(launcher, number + i)));
        CARD_MUST(card, cuGraphLaunch(exec, card->streams[0]));
        number += chains->nodes;
    }
    for (; number < count; number++) {
        const CUDA_KERNEL_NODE_PARAMS *next = prepare(launcher, number);
        CARD_MUST(card, cuLaunchKernel(next->func, next->gridDimX, 1, 1, 1, 1, 1, 0,
                                       card->streams[0], next->kernelParams, NULL));
    }
}

static struct raw_pass measure(struct launcher *launcher, const struct chains *chains,
                               uint64_t count) {
    const struct card *card = launcher->card;
    issue(launcher, chains, warming_launches(count));
    CARD_MUST(card, cuMemsetD8Async(launcher->words, 0, count * WORD, card->streams[0]));
    card_wait(card);
    ust_duration began_at = ust_now();
    issue(launcher, chains, count);
    ust_duration issued_at = ust_now();
    card_wait(card);
    ust_duration ended_at = ust_now();
    CARD_MUST(card,
              cuMemcpyDtoHAsync(launcher->copy, launcher->words, count * WORD, card->streams[0]));
    card_wait(card);
    return (struct raw_pass){.mean = (double)(ended_at - began_at) / (double)count,
                             .submit = (double)(issued_at - began_at) / (double)count,
                             .right =
                                 (double)launches_right(launcher->copy, count, launcher->mixed),
                             .nodes = (double)chains->nodes,
                             .graphs = (double)chains->count};
}

static struct raw_pass measure_graphs(struct launcher *launcher, size_t nodes, size_t graphs,
                                      uint64_t count) {
    const struct card *card = launcher->card;
    struct chains chains = {.nodes = nodes, .count = graphs};
    CARD_MUST(card, cuGraphCreate(&chains.graph, 0));
    for (size_t i = 0; i < nodes; i++)
        CARD_MUST(card, cuGraphAddKernelNode(&chains.node[i], chains.graph,
                                             i ? &chains.node[i - 1] : NULL, i ? 1 : 0,
                                             prepare(launcher, 0)));
    for (size_t i = 0; i < graphs; i++)
        CARD_MUST(card, cuGraphInstantiate(&chains.execs[i], chains.graph, 0));
    struct raw_pass pass = measure(launcher, &chains, count);
    for (size_t i = 0; i < graphs; i++)
        CARD_MUST(card, cuGraphExecDestroy(chains.execs[i]));
    CARD_MUST(card, cuGraphDestroy(chains.graph));
    return pass;
}

/* Short trials find the length and the number of graphs that suit this card and driver. */
static struct raw_pass measure_best_graphs(struct launcher *launcher, uint64_t count) {
    size_t best_nodes = FEWEST_NODES, best_graphs = 1;
    double best = INFINITY;
    for (size_t nodes = FEWEST_NODES; nodes <= MOST_NODES; nodes *= 4) {
        for (size_t graphs = 1; graphs <= MOST_GRAPHS; graphs++) {
            double mean = measure_graphs(launcher, nodes, graphs, MIN(count, TRIAL_LAUNCHES)).mean;
            (void)fprintf(stderr, "# raw trial%s, %zu x %zu nodes: %.0f ns\n",
                          launcher->mixed ? ", mixed" : "", graphs, nodes, mean);
            if (mean < best) {
                best = mean;
                best_nodes = nodes;
                best_graphs = graphs;
            }
        }
    }
    return measure_graphs(launcher, best_nodes, best_graphs, count);
}

void raw_launch(const struct card *card, uint64_t count, struct raw_launches *report) {
    struct launcher launcher = {
        .card = card,
        .copy = bench_allocate(count, WORD),
        .args = {&launcher.word, &launcher.launch.first, &launcher.launch.second},
        .params = {.gridDimY = 1,
                   .gridDimZ = 1,
                   .blockDimX = 1,
                   .blockDimY = 1,
                   .blockDimZ = 1,
                   .kernelParams = launcher.args}};
    CARD_MUST(card, cuMemAlloc(&launcher.words, count * WORD));
    for (size_t mixed = 0; mixed < 2; mixed++) {
        launcher.mixed = mixed;
        report->loop[mixed] = measure(&launcher, &(struct chains){0}, count);
        report->graph[mixed] = measure_best_graphs(&launcher, count);
    }
    free(launcher.copy);
}

static double time_empty_launches(const struct card *card, uint64_t count) {
    ust_duration began_at = ust_now();
    for (uint64_t i = 0; i < count; i++)
        card_launch(card, KERNEL_EMPTY, NULL);
    card_wait(card);
    return (double)(ust_now() - began_at) / (double)count;
}

double raw_loop(const struct card *card, uint64_t count) {
    time_empty_launches(card, warming_launches(count));
    return time_empty_launches(card, count);
}
