/* The nearest-neighbour service from start to end. neighbours.h has the map. */
#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/arguments.h"
#include "common/console.h"
#include "neighbours.h"

enum { INDEX_SEED = 1, QUERY_SEED = 2 };

static struct vectors get_index(const struct options *options) {
    struct vectors index = options->index
                               ? vectors_read(options->index)
                               : vectors_generate(options->count, options->dimension, INDEX_SEED);
    if (options->k > index.count)
        quit(EXIT_BAD_INPUT, "--k is %u, and the index has only %u vectors", options->k,
             index.count);
    return index;
}

static struct vectors get_queries(const struct options *options, uint32_t dimension) {
    if (!options->queries)
        return vectors_generate(options->distinct, dimension, QUERY_SEED);
    struct vectors queries = vectors_read(options->queries);
    if (queries.dimension != dimension)
        quit(EXIT_BAD_INPUT, "the queries in '%s' have dimension %u, and the index has %u",
             options->queries, queries.dimension, dimension);
    if (options->distinct && options->distinct < queries.count)
        queries.count = options->distinct;
    return queries;
}

static bool is_same_file(const char *path, const char *other_path) {
    struct stat one, other;
    return path && other_path && !stat(path, &one) && !stat(other_path, &other) &&
           one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

static FILE *open_output(const struct options *options) {
    const char *path = options->output;
    if (is_same_file(path, options->index) || is_same_file(path, options->queries))
        quit(EXIT_BAD_INPUT, "--output would overwrite the input '%s'", path);
    FILE *file = path ? fopen(path, "we") : NULL;
    if (path && !file)
        quit(EXIT_BAD_INPUT, "cannot write '%s': %s", path, strerror(errno));
    return file;
}

static void write_ivecs(FILE *file, const struct neighbour *answers, size_t count, uint32_t k) {
    for (size_t i = 0; i < count * k; i++) {
        if (i % k == 0)
            fwrite(&(uint32_t){htole32(k)}, sizeof(uint32_t), 1, file);
        fwrite(&(uint32_t){htole32(answers[i].index)}, sizeof(uint32_t), 1, file);
    }
    if (ferror(file) | fclose(file))
        quit(EXIT_FAILURE, "cannot write the neighbours: %s", strerror(errno));
}

/* Returns whether every check passed. */
static bool report(const struct tally *tally, const struct service *service,
                   const struct options *options) {
    const uint64_t *grades = tally->grades;
    uint64_t queries = grades[EXACT] + grades[NEAR_TIE] + grades[WRONG] + tally->innocent_failed;
    uint64_t faults = 0;
    for (uint32_t i = 0; i < options->devices; i++)
        faults += member_info(service, i).faults;
    double recall = (double)tally->hits / (double)queries / service->k;
    double rate = (double)queries / milliseconds(tally->elapsed) * 1e3;
    say("%" PRIu64 " innocent queries at %.0f a second: %" PRIu64 " wrong, %" PRIu64 " failed",
        queries, rate, grades[WRONG], tally->innocent_failed);
    say("recall is %.4f%%: that share of the true neighbours was found", 100 * recall);
    say("%" PRIu64 " differ from float64 only in near ties, within float32 rounding, and count as "
        "right",
        grades[NEAR_TIE]);
    say("%" PRIu64 " of %u poison queries failed alone, and %" PRIu64 " serving contexts were lost",
        tally->poisoned, options->poison, faults);
    if (options->json)
        printf("{\"device\":\"%s\",\"devices\":%u,\"count\":%u,\"dimension\":%u,\"k\":%u,"
               "\"queries\":%" PRIu64 ",\"wrong\":%" PRIu64 ",\"near_ties\":%" PRIu64
               ",\"innocent_failed\":%" PRIu64 ",\"poisoned\":%" PRIu64 ",\"faults\":%" PRIu64
               ",\"queries_per_second\":%.1f,\"recall\":%.9g}\n",
               backend_names[member_info(service, 0).backend], options->devices, service->count,
               service->dimension, service->k, queries, grades[WRONG], grades[NEAR_TIE],
               tally->innocent_failed, tally->poisoned, faults, rate, recall);
    return !grades[WRONG] && !tally->innocent_failed && tally->poisoned == options->poison;
}

int main(int argc, char **argv) {
    struct options options = options_parse(argc, argv);
    console_open(options.json ? stderr : stdout);
    struct vectors index = get_index(&options);
    struct vectors queries = get_queries(&options, index.dimension);
    FILE *output = open_output(&options);
    struct frame frame = frame_around(&index, &queries);

    ust_system *system;
    struct service service;
    must(ust_system_create(NULL, &system));
    setup_service(&service, system, &options, &index, &frame);
    struct reference reference = reference_compute(&index, &queries, frame.centre, options.k);
    say("the reference has the answers to %u distinct queries", queries.count);

    ust_actor batcher = service_spawn(system, &service);
    uint32_t window = (service.slots + 1) * BATCH; /* so that a full batch always waits */
    struct tally tally = client_run(system, batcher, window, &options, &reference);
    bool passed = report(&tally, &service, &options);
    must(ust_system_destroy(system)); /* with the pool, its workers and all that is on it */

    if (output)
        write_ivecs(output, tally.answers, queries.count, options.k);
    free(tally.answers);
    free(reference.nearest);
    free(frame.centre);
    free(queries.values);
    free(index.values);
    console_close();
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
