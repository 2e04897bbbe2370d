/* The chaos run of a cluster: real processes and NATS servers on loopback, under steady load. */
#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "events.h"
#include "ledger.h"
#include "suite.h"

enum { DEFAULT_TIMES = 200, MOST_TIMES = 5000, DEFAULT_SECONDS = 10, MOST_SECONDS = 600 };

static const char usage[] =
    "usage: chaos --cluster [OPTION...] [EVENT...]\n"
    "Calls three services through NATS servers on 127.0.0.1, and meanwhile makes each event "
    "happen.\n"
    "  --times N    of each event that is repeated (default 200)\n"
    "  --seconds S  of each overload (default 10); below 5, its figures are not judged\n"
    "  --json       each event's result as one JSON object\n"
    "The events, by default all:\n";

static const struct event {
    const char *name, *what;
    struct figures (*run)(struct size size);
} events[] = {
    {"restarts", "each node in turn shuts down, and is started again", restart_nodes},
    {"rollouts", "an export is swapped, paused or unexported, and its actor killed", roll_out},
    {"lame-ducks", "a server gives notice, and is replaced; a quarter as often", retire_servers},
    {"freeze", "a node is frozen", freeze_node},
    {"kill", "a node is killed", kill_node},
    {"overload", "plain actors get twice their capacity", overload_actors},
    {"overload-batchers", "batchers do", overload_batchers},
    {"server-restarts", "the server is killed, and started again", restart_server}};

void bench_quit(bench_exit status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)dprintf(STDERR_FILENO, "chaos: ");
    (void)vdprintf(STDERR_FILENO, format, arguments);
    (void)dprintf(STDERR_FILENO, "\n");
    va_end(arguments);
    _exit((int)status);
}

static int64_t number_for(const char *flag, int64_t most) {
    char *end = NULL;
    int64_t number = strtoll(optarg, &end, 10);
    if (!isdigit((unsigned char)*optarg) || *end || number < 1 || number > most)
        bench_quit(BENCH_BAD_INPUT, "%s takes a number from 1 to %" PRId64 ", not '%s'", flag, most,
                   optarg);
    return number;
}

static _Noreturn void help(void) {
    (void)fputs(usage, stdout);
    for (size_t i = 0; i < BENCH_COUNT(events); i++)
        printf("  %-18s %s\n", events[i].name, events[i].what);
    exit(fflush(stdout) ? BENCH_FAILED : BENCH_PASSED);
}

static unsigned bit_of_event(const char *name) {
    for (size_t i = 0; i < BENCH_COUNT(events); i++)
        if (strcmp(name, events[i].name) == 0)
            return 1U << i;
    bench_quit(BENCH_BAD_INPUT, "there is no event '%s' (see --help)", name);
}

/* Returns whether it has passed. */
static bool print(const char *name, const struct figures *figures, bool json) {
    bool passed = true;
    printf(json ? "{\"event\":\"%s\"" : "%-18s", name);
    for (const struct figure *figure = figures->at; figure->name; figure++) {
        bool is_miss = figure->value < figure->least || figure->value > figure->most;
        passed &= !is_miss;
        if (json)
            printf(",\"%s\":%" PRId64, figure->name, figure->value);
        else
            printf(" %s %" PRId64 "%s,", figure->name, figure->value, is_miss ? " (MISS)" : "");
    }
    if (json)
        printf(",\"passed\":%s}\n", passed ? "true" : "false");
    else
        printf(" %s\n", passed ? "passed" : "FAILED");
    return fflush(stdout) == 0 && passed;
}

int main(int argc, char **argv) {
    static const struct option flags[] = {{"cluster", no_argument, NULL, 'c'},
                                          {"serve", no_argument, NULL, 'v'},
                                          {"times", required_argument, NULL, 't'},
                                          {"seconds", required_argument, NULL, 's'},
                                          {"json", no_argument, NULL, 'j'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    struct size size = {DEFAULT_TIMES, UST_SECONDS(DEFAULT_SECONDS)};
    unsigned wanted = 0;
    bool json = false, passed = true;
    for (int at = optind, flag; (flag = getopt_long(argc, argv, "-:h", flags, NULL)) != -1;
         at = optind) {
        if (flag == 'v')
            return service_main();
        if (flag == 1)
            wanted |= bit_of_event(optarg);
        else if (flag == 't')
            size.times = number_for("--times", MOST_TIMES);
        else if (flag == 's')
            size.overload = UST_SECONDS(number_for("--seconds", MOST_SECONDS));
        else if (flag == 'j')
            json = true;
        else if (flag == 'h')
            help();
        else if (flag == ':')
            bench_quit(BENCH_BAD_INPUT, "%s needs a value", argv[at]);
        else if (flag != 'c')
            bench_quit(BENCH_BAD_INPUT, "unknown option '%s' (see --cluster --help)", argv[at]);
    }
    for (; optind < argc; optind++)
        wanted |= bit_of_event(argv[optind]);
    for (size_t i = 0; i < BENCH_COUNT(events); i++) {
        if (wanted && !(wanted >> i & 1))
            continue;
        struct figures figures = events[i].run(size);
        passed &= print(events[i].name, &figures, json);
    }
    return passed ? BENCH_PASSED : BENCH_FAILED;
}
