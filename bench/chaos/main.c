/* The chaos run: checked jobs from many clients, while real faults are injected by seed. */
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "census.h"
#include "gpu/crowd.h"
#include "score.h"
#include "storm.h"
#include "volley.h"

#define SEALED_ON_CARD (1024 * MIB)
#define SEALED_ON_HOST (4 * MIB)
#define PROGRESS_PERIOD UST_SECONDS(2)

enum { DEFAULT_FAULTS = 200, DEFAULT_GUARDED_FAULTS = 100000, MAX_FAULTS = 1000000000 };

static const char usage[] =
    "usage: chaos [OPTION...]\n"
    "Runs checked jobs and bursts from 16 clients on 4 streams, and injects faults meanwhile.\n"
    "  --device D   auto (default), host or cuda\n"
    "  --faults N   how many (default 200, or 100000 with guards)\n"
    "  --guard G    off (default); or on, with faults of kernels only, none of which may cost a\n"
    "               context\n"
    "  --seed S     fixes the faults and their order (default 1)\n"
    "  --threads N  scheduler threads (default: one for each usable CPU)\n"
    "  --json       the result as one JSON object\n"
    "scripts/chaos --cluster is another run, of nodes and their servers, with a --help of its "
    "own.\n";

struct request {
    const char *device;
    int64_t faults;
    uint64_t seed;
    uint32_t threads;
    bool guarded, json;
};

static uint64_t number_for(const char *flag, uint64_t most) {
    char *end = NULL;
    errno = 0;
    uint64_t number = strtoull(optarg, &end, 10);
    if (!isdigit((unsigned char)*optarg) || *end || errno || number > most)
        bench_quit(BENCH_BAD_INPUT, "%s takes a number from 0 to %" PRIu64 ", not '%s'", flag, most,
                   optarg);
    return number;
}

static bool is_on(const char *flag) {
    if (strcmp(optarg, "on") != 0 && strcmp(optarg, "off") != 0)
        bench_quit(BENCH_BAD_INPUT, "%s is on or off, not '%s'", flag, optarg);
    return strcmp(optarg, "on") == 0;
}

static struct request parse(int argc, char **argv) {
    static const struct option flags[] = {
        {"device", required_argument, NULL, 'd'}, {"faults", required_argument, NULL, 'f'},
        {"guard", required_argument, NULL, 'g'},  {"seed", required_argument, NULL, 's'},
        {"json", no_argument, NULL, 'j'},         {"threads", required_argument, NULL, 't'},
        {"help", no_argument, NULL, 'h'},         {0}};
    struct request request = {.device = "auto", .faults = -1, .seed = 1};
    for (int at = optind, flag; (flag = getopt_long(argc, argv, "+:h", flags, NULL)) != -1;
         at = optind) {
        if (flag == 'd')
            request.device = optarg;
        else if (flag == 'f')
            request.faults = (int64_t)number_for("--faults", MAX_FAULTS);
        else if (flag == 'g')
            request.guarded = is_on("--guard");
        else if (flag == 's')
            request.seed = number_for("--seed", UINT64_MAX);
        else if (flag == 't')
            request.threads = (uint32_t)number_for("--threads", UST_MAX_THREADS);
        else if (flag == 'j')
            request.json = true;
        else if (flag == 'h')
            exit(fputs(usage, stdout) == EOF ? BENCH_FAILED : BENCH_PASSED);
        else if (flag == ':')
            bench_quit(BENCH_BAD_INPUT, "%s needs a value", argv[at]);
        else
            bench_quit(BENCH_BAD_INPUT, "unknown option '%s' (see --help)", argv[at]);
    }
    if (optind < argc)
        bench_quit(BENCH_BAD_INPUT, "unexpected argument '%s' (see --help)", argv[optind]);
    if (request.faults < 0)
        request.faults = request.guarded ? DEFAULT_GUARDED_FAULTS : DEFAULT_FAULTS;
    return request;
}

static void note_progress(const struct rig *rig) {
    ust_device_info info = rig_info(rig);
    score.workers_started = (int64_t)info.workers_started;
    score.coalesced = (int64_t)info.jobs_coalesced;
    score.contained = (int64_t)info.contained;
    score.generation = (int64_t)info.generation;
}

static void audit(const struct rig *rig) {
    if (rig_audit(rig) == rig->words)
        return;
    (void)fprintf(stderr, "the sealed data has changed\n");
    score.wrong++;
}

static void soak(const struct rig *rig, int64_t until, int64_t faults) {
    ust_duration told_at = ust_now();
    while (score.faults < until) {
        if (rig->guarded) {
            storm_fire((uint64_t)(until - score.faults));
        } else {
            volley_fire((uint64_t)(until - score.faults));
            audit(rig);
        }
        note_progress(rig);
        if (ust_now() - told_at < PROGRESS_PERIOD)
            continue;
        told_at = ust_now();
        (void)fprintf(stderr, "# %" PRId64 " of %" PRId64 " faults, %" PRIu64 " jobs\n",
                      (int64_t)score.faults, faults, crowd_counts().completed);
    }
}

/* One worker lasts the run, so its memory counts too, from when it has made its graphs. */
static void soak_guarded(const struct rig *rig, int64_t faults) {
    soak(rig, faults / 10, faults);
    ust_device_info before = rig_info(rig);
    int64_t bytes = census_bytes_of(before.worker_pid);
    soak(rig, faults, faults);
    audit(rig);
    if (rig_info(rig).generation == before.generation)
        score.worker_growth = census_bytes_of(before.worker_pid) - bytes;
}

/* Whether the device is back to what it held at `before`, which may take it a moment. */
static bool is_flat(const struct rig *rig, struct census before, uint64_t device_bytes) {
    bool settled = rig_is_settled(rig);
    struct census now = census_take();
    score.leaked_fds = MAX(now.fds - before.fds, 0);
    score.leaked_processes = MAX(now.processes - before.processes, 0);
    score.leaked_mappings = MAX(now.mappings - before.mappings, 0);
    score.leaked_device_bytes = (int64_t)(rig_info(rig).memory_used - device_bytes);
    score.memory_growth = now.bytes - before.bytes;
    return settled && !score.leaked_fds && !score.leaked_processes && !score.leaked_mappings &&
           !score.leaked_device_bytes;
}

int main(int argc, char **argv) {
    static struct rig rig;
    struct request request = parse(argc, argv);
    struct census outside = census_take();
    ust_duration began_at = ust_now();
    /* Each fault of a volley can end two contexts before either has done any work. */
    rig_open(&rig, request.device, request.threads,
             (ust_device_options){.max_restarts = 2 * VOLLEY_MOST,
                                  .guard = request.guarded ? UST_GUARD_ALWAYS : UST_GUARD_OFF});
    if (rig.guarded)
        storm_open(&rig, request.seed);
    else
        volleys_open(&rig, request.seed, ust_now() - began_at);
    score_open(rig.opened.name, request.seed, rig.guarded, request.json);
    rig_seal(&rig, rig_has_card(&rig) ? SEALED_ON_CARD : SEALED_ON_HOST);
    crowd_start(&rig, scramble(request.seed) | 1);
    crowd_await_lap();
    AWAIT(rig_info(&rig).jobs_coalesced, "a burst to be coalesced");
    rig_settle(&rig);
    struct census before = census_take();
    uint64_t device_bytes = rig_info(&rig).memory_used;

    if (rig.guarded)
        soak_guarded(&rig, request.faults);
    else
        soak(&rig, request.faults, request.faults);

    crowd_stop();
    AWAIT(is_flat(&rig, before, device_bytes), "the device to hold no more than at the start");
    crowd_check_desks();
    note_progress(&rig);
    if (rig.guarded)
        storm_close();
    else
        volleys_close();
    rig_close(&rig);
    struct census after = census_take();
    score.leaked_fds = after.fds - outside.fds;
    score.leaked_processes = after.processes - outside.processes;
    score.leaked_mappings = after.mappings - outside.mappings;
    return (int)score_close();
}
