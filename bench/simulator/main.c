/* The program behind scripts/simulate. */
#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness/options.h"
#include "harness/print.h"
#include "harness/registry.h"
#include "workloads.h"

enum { MOST_THREADS = SIM_MAX_THREADS - 8, DEFAULT_DIVISOR = 4 };

static const char usage[] =
    "usage: simulate [OPTION...] NAME...\n"
    "Runs the named benchmarks on a simulated machine, in virtual time.\n"
    "  --threads N,...  scheduler threads (default 1,2,16,64)\n"
    "  --seed N         chooses the interleaving (default 1)\n"
    "  --divide N       run at 1/N of the full size (default 4)\n"
    "  --transfer N     nanoseconds for a cache line to change hands (default 110)\n"
    "  --profile        name the code that causes most transfers and stalls, on stderr\n"
    "  --json           one JSON object a result, in place of the table\n"
    "  --list           print the names and run nothing\n";

static const bench_case *case_named(const char *name) {
    for (size_t i = 0; i < registry.count; i++)
        if (strcmp(registry.cases[i]->name, name) == 0)
            return registry.cases[i];
    bench_quit(BENCH_BAD_INPUT, "unknown benchmark '%s' (see --list)", name);
}

static uint32_t number_for(const char *flag, const char *text, uint32_t most) {
    char *end = NULL;
    unsigned long long number = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || number < 1 || number > most)
        bench_quit(BENCH_BAD_INPUT, "%s takes a number from 1 to %u, not '%s'", flag, most, text);
    return (uint32_t)number;
}

static void read_threads(options *asked, char *list) {
    asked->thread_counts = 0;
    for (const char *item; (item = strsep(&list, ","));) {
        if (asked->thread_counts == MAX_THREAD_COUNTS)
            bench_quit(BENCH_BAD_INPUT, "--threads takes at most %d counts", MAX_THREAD_COUNTS);
        asked->threads[asked->thread_counts++] = number_for("--threads", item, MOST_THREADS);
    }
}

static void read_flags(int argc, char **argv, options *asked, struct sim_options *machine) {
    static const struct option flags[] = {
        {"threads", required_argument, NULL, 't'},
        {"seed", required_argument, NULL, 's'},
        {"divide", required_argument, NULL, 'd'},
        {"transfer", required_argument, NULL, 'x'},
        {"profile", no_argument, NULL, 'p'},
        {"json", no_argument, NULL, 'j'},
        {"list", no_argument, NULL, 'l'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int flag; (flag = getopt_long(argc, argv, "h", flags, NULL)) != -1;) {
        if (flag == 't')
            read_threads(asked, optarg);
        else if (flag == 's')
            machine->seed = number_for("--seed", optarg, UINT32_MAX);
        else if (flag == 'd')
            asked->divisor = number_for("--divide", optarg, 1000000);
        else if (flag == 'x')
            machine->transfer_ns = number_for("--transfer", optarg, 10000);
        else if (flag == 'h')
            exit(fputs(usage, stdout) == EOF ? BENCH_FAILED : BENCH_PASSED);
        else if (flag == '?')
            exit(BENCH_BAD_INPUT);
        machine->profile |= flag == 'p';
        asked->json |= flag == 'j';
        asked->list |= flag == 'l';
    }
    asked->names = argv + optind;
    asked->name_count = (size_t)(argc - optind);
    if (!asked->name_count && !asked->list)
        bench_quit(BENCH_BAD_INPUT, "name a benchmark (see --list)");
}

static void add_speedup(const tally *results, record *result) {
    const row *alone = tally_find(results, result->name, result->subject, 1);
    if (alone)
        record_add_figure(result, &(bench_figure){.name = "speedup",
                                                  .value = alone->median.value / result->value});
}

int main(int argc, char **argv) {
    options asked = {.threads = {1, 2, 16, 64}, .thread_counts = 4, .divisor = DEFAULT_DIVISOR};
    struct sim_options machine = {.seed = 1};
    read_flags(argc, argv, &asked, &machine);
    for (size_t n = 0; n < asked.name_count; n++)
        case_named(asked.names[n]);
    for (size_t i = 0; asked.list && i < registry.count; i++)
        puts(registry.cases[i]->name);

    static tally results;
    bench_exit verdict = BENCH_PASSED;
    for (size_t i = 0; !asked.list && i < asked.name_count * asked.thread_counts; i++) {
        const bench_case *chosen = case_named(asked.names[i / asked.thread_counts]);
        uint64_t size = chosen->size / asked.divisor;
        bench_run run = {.threads = asked.threads[i % asked.thread_counts],
                         .size = size ? size : 1,
                         .variant = chosen->variant};
        if (workload_simulate(chosen, &run, &machine, &results) != BENCH_PASSED)
            verdict = BENCH_FAILED;
    }
    for (size_t i = 0; i < results.count; i++) {
        add_speedup(&results, &results.rows[i].median);
        if (asked.json)
            print_json(&results.rows[i]);
    }
    if (!asked.json)
        print_table(&results);
    if (fflush(stdout) != 0 || ferror(stdout))
        bench_quit(BENCH_FAILED, "cannot write the results");
    return (int)verdict;
}
