/* The evaluator from start to end. evaluate.h has the map. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/arguments.h"
#include "evaluate.h"

enum { FOLDER, REFERENCE, DESCRIPTION, PATHS };
enum { MOST_RESTARTS = 32 }; /* on `host`, loading a candidate can end a context */

struct options {
    ust_backend backend;
    bool as_json, is_built_in;
    char *paths[PATHS];
};

static _Noreturn void help(void) {
    puts(
        "usage: evaluate [--device D] [--json] [FOLDER REFERENCE DESCRIPTION]\n\n"
        "Compiles each source in FOLDER that has REFERENCE's extension, runs it with guards, and\n"
        "compares its outputs with REFERENCE's. Each gets a verdict: right, wrong, does not\n"
        "compile, fault or timeout. The right ones are timed without guards, and ranked. With no\n"
        "paths, it runs a built-in set.\n\n"
        "  --device D  auto (default), host or cuda\n"
        "  --json      one object for each candidate, in place of the table\n\n"
        "DESCRIPTION gives the launch and then each argument. docs/evaluator.md has the rest.\n\n"
        "  kernel scale\n  grid   4\n  block  256\n  in     x  float  1024\n"
        "  out    y  float  1024\n  value  n  int    1024\n\n"
        "Exit status: 0 if every candidate has a verdict, 1 if the run failed, 2 for bad usage or\n"
        "input, such as a reference that does not run. After Ctrl-C it prints the verdicts so "
        "far.");
    exit(EXIT_SUCCESS);
}

static struct options parse_options(int argc, char **argv) {
    enum { DEVICE = 256, JSON, HELP };
    static const struct option known[] = {{"device", required_argument, NULL, DEVICE},
                                          {"json", no_argument, NULL, JSON},
                                          {"help", no_argument, NULL, HELP},
                                          {0}};
    static const char *const built_in[PATHS] = {"built_in", "built_in/reference.cu",
                                                "built_in/launch.txt"};
    struct options options = {0};
    for (int flag; (flag = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (flag == DEVICE)
            options.backend = parse_backend(optarg);
        else if (flag == JSON)
            options.as_json = true;
        else if (flag == 'h' || flag == HELP)
            help();
        else
            refuse_option(flag, argv);
    }
    options.is_built_in = optind == argc;
    if (!options.is_built_in && argc - optind != PATHS)
        quit(EXIT_BAD_INPUT, "give a folder, a reference and a description, or none; see --help");
    for (int i = 0; i < PATHS; i++)
        options.paths[i] =
            options.is_built_in ? path_beside(built_in[i]) : text_of("%s", argv[optind + i]);
    return options;
}

/* Kernels get the standard streams that this program has when it opens the device. Returns a
 * descriptor of what `fd` was. */
static int silence(int fd) {
    int own = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), nowhere = open("/dev/null", O_RDWR);
    if (nowhere < 0 || dup2(nowhere, fd) < 0)
        quit(EXIT_FAILURE, "cannot open /dev/null: %s", strerror(errno));
    if (nowhere != fd)
        close(nowhere);
    return own;
}

static FILE *take_output(void) {
    FILE *output = fdopen(silence(STDOUT_FILENO), "w");
    if (!output)
        quit(EXIT_FAILURE, "cannot write the output: %s", strerror(errno));
    return output;
}

/* A standby would share the card with the kernels that are being timed. */
static ust_device *open_device(ust_system *system, ust_backend backend) {
    char why[512];
    ust_device *device = NULL;
    int errors = silence(STDERR_FILENO);
    ust_status status = ust_device_open(
        system, UST_DEVICE(.backend = backend, .standbys = UST_NONE, .max_restarts = MOST_RESTARTS),
        &device, why, sizeof why);
    if (errors >= 0) {
        dup2(errors, STDERR_FILENO);
        close(errors);
    }
    if (status)
        quit(status == UST_E_NO_DEVICE ? EXIT_BAD_INPUT : EXIT_FAILURE, "%s", why);
    ust_device_info info = {.struct_size = sizeof info};
    must(ust_device_query(device, &info));
    if (info.backend == UST_BACKEND_HOST && backend == UST_BACKEND_AUTO)
        remark("there is no usable GPU, so the kernels run on the host backend");
    return device;
}

/* The name of each built-in candidate begins with the first word of its verdict. */
static bool is_as_named(const struct candidate *candidate) {
    const char *verdict = verdict_names[candidate->finding.verdict];
    if (strncmp(candidate->name, verdict, strcspn(verdict, " ")) == 0)
        return true;
    remark("%s should not have the verdict '%s'", candidate->name, verdict);
    return false;
}

int main(int argc, char **argv) {
    static struct description description;
    struct options options = parse_options(argc, argv);
    description_read(options.paths[DESCRIPTION], &description);
    struct candidate reference = candidate_at(options.paths[REFERENCE]);
    struct candidates candidates = candidates_list(options.paths[FOLDER], &reference);
    FILE *output = take_output();
    setlocale(LC_CTYPE, "C.UTF-8");

    ust_system *system = NULL;
    must(ust_system_create(UST_SYSTEM(.threads = 1, .log_level = UST_LOG_ERROR), &system));
    ust_device *device = open_device(system, options.backend);
    bool is_whole = judge_all(system, device, &description, &reference, candidates);
    report(output, options.as_json, &reference, candidates);
    if (ferror(output) || fclose(output))
        quit(EXIT_FAILURE, "cannot write the output: %s", strerror(errno));
    if (!is_whole) {
        remark("interrupted: the candidates that are not listed have no verdict");
        raise(SIGINT); /* so that a shell's loop ends too */
    }
    ust_system_destroy(system);

    bool passed = true;
    for (size_t i = 0; i < candidates.count; i++) {
        passed &= !options.is_built_in || is_as_named(&candidates.all[i]);
        candidate_free(&candidates.all[i]);
    }
    free(candidates.all);
    candidate_free(&reference);
    description_free(&description);
    for (size_t i = 0; i < PATHS; i++)
        free(options.paths[i]);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
