/* The benchmark program: picks the cases, interleaves their runs and prints the results. */
#include "child.h"
#include "memory.h"
#include "options.h"
#include "peers/peers.h"
#include "print.h"
#include "registry.h"

#include <stdio.h>

static void check_names(const options *asked) {
    for (size_t n = 0; n < asked->name_count; n++) {
        size_t i = 0;
        while (i < registry.count && !name_selects(asked->names[n], registry.cases[i]->name))
            i++;
        if (i == registry.count)
            bench_quit(BENCH_BAD_INPUT, "unknown benchmark '%s' (see --list)", asked->names[n]);
    }
}

static void keep_selected(const options *asked) {
    size_t kept = 0;
    for (size_t i = 0; i < registry.count; i++) {
        bool selected = asked->name_count == 0;
        for (size_t n = 0; n < asked->name_count; n++)
            selected |= name_selects(asked->names[n], registry.cases[i]->name);
        if (selected)
            registry.cases[kept++] = registry.cases[i];
    }
    registry.count = kept;
}

/* Every thread count and subject runs once before any runs again, so that a change in the
 * machine's speed falls on all of them. Stops at the first run that does not pass. */
static bench_exit run_case(const bench_case *chosen, const options *asked, tally *results) {
    uint64_t size = chosen->size / asked->divisor;
    bench_run run = {.device = asked->device, .size = size ? size : 1, .variant = chosen->variant};
    bench_exit outcome = BENCH_PASSED;
    for (size_t i = 0; i < asked->runs * asked->thread_counts && outcome == BENCH_PASSED; i++) {
        run.threads = asked->threads[i % asked->thread_counts];
        memory_make_resident(chosen, &run);
        outcome = child_run(chosen, &run, results);
        if (outcome == BENCH_PASSED && asked->peers)
            outcome = peers_run(chosen, &run, results);
    }
    return outcome;
}

static void publish(const options *asked, const tally *results, size_t first_row) {
    for (size_t i = first_row; asked->json && i < results->count; i++)
        print_json(&results->rows[i]);
}

static bench_exit run_all(const options *asked) {
    static tally results;
    bench_exit verdict = BENCH_PASSED;
    for (size_t i = 0; i < registry.count && verdict != BENCH_BAD_INPUT; i++) {
        size_t first_row = results.count;
        bench_exit outcome = run_case(registry.cases[i], asked, &results);
        if (outcome == BENCH_FAILED || outcome == BENCH_BAD_INPUT)
            verdict = outcome;
        for (size_t t = 0; t < asked->thread_counts; t++)
            peers_add_ratios(&results, registry.cases[i]->name, asked->threads[t]);
        publish(asked, &results, first_row);
    }
    size_t first_mean = results.count;
    for (size_t t = 0; t < asked->thread_counts; t++)
        peers_add_means(&results, registry.cases, registry.count, asked->threads[t]);
    publish(asked, &results, first_mean);
    if (!asked->json)
        print_table(&results);
    tally_free(&results);
    return verdict;
}

int main(int argc, char **argv) {
    options asked = options_parse(argc, argv);
    check_names(&asked);
    keep_selected(&asked);
    for (size_t i = 0; asked.list && i < registry.count; i++)
        puts(registry.cases[i]->name);
    bench_exit verdict = asked.list ? BENCH_PASSED : run_all(&asked);
    if (fflush(stdout) != 0 || ferror(stdout))
        bench_quit(BENCH_FAILED, "cannot write the results");
    return (int)verdict;
}
