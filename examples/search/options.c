/* Reading the command line. */
#include "options.h"

#include <getopt.h>
#include <stdlib.h>

#include "common/console.h"
#include "input.h"

enum { MAX_REPEAT = 100000000, BUILT_IN_REPEAT = 100 };

const char *const fault_names[] = {
    [FAULT_ILLEGAL] = "illegal", [FAULT_TRAP] = "trap", [FAULT_HANG] = "hang",
    [FAULT_KILL] = "kill",       [FAULT_NONE] = "none", NULL};

static _Noreturn void help(void) {
    printf("usage: search [--device D] [--patterns LIST] [--fault KIND] [--guard G] [--repeat N]\n"
           "              [--json] [--trace OUT] [FILE]\n\n"
           "Counts the positions in FILE at which each pattern begins, and breaks the device\n"
           "midway. FILE is a regular file of any bytes; by default, Understudy's sources.\n\n"
           "  --device D       auto (default), host or cuda\n"
           "  --patterns LIST  a file of up to %d MiB with a pattern of up to %d bytes on each\n"
           "                   line; spaces count, empty lines do not. Default: a built-in few\n"
           "  --fault KIND     illegal (default), trap, hang, kill or none\n"
           "  --guard G        off (default); or on, so that a bad kernel fails only its own job\n"
           "  --repeat N       send the patterns N times, up to %d.\n"
           "                   Default 1, or %d with neither FILE nor LIST\n"
           "  --json           print the result as JSON, and the timeline on stderr\n"
           "  --trace OUT      write a trace of the run, for Perfetto, to the file OUT\n\n"
           "Exit status: 0 if every check passed, 1 if one failed, 2 for bad usage or input.\n",
           MAX_LIST >> 20, MAX_PATTERN, MAX_REPEAT, BUILT_IN_REPEAT);
    console_close();
    exit(EXIT_SUCCESS);
}

struct options options_parse(int argc, char **argv) {
    enum { DEVICE = 256, PATTERNS, FAULT, GUARD, REPEAT, JSON, TRACE, HELP };
    static const struct option known[] = {{"device", required_argument, NULL, DEVICE},
                                          {"patterns", required_argument, NULL, PATTERNS},
                                          {"fault", required_argument, NULL, FAULT},
                                          {"guard", required_argument, NULL, GUARD},
                                          {"repeat", required_argument, NULL, REPEAT},
                                          {"json", no_argument, NULL, JSON},
                                          {"trace", required_argument, NULL, TRACE},
                                          {"help", no_argument, NULL, HELP},
                                          {0}};
    struct options options = {
        .backend = UST_BACKEND_AUTO, .fault = FAULT_ILLEGAL, .guard = UST_GUARD_OFF};
    for (int flag; (flag = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        switch (flag) {
        case DEVICE:
            options.backend = parse_backend(optarg);
            break;
        case PATTERNS:
            options.patterns = optarg;
            break;
        case FAULT:
            options.fault =
                parse_choice(optarg, fault_names, "--fault is illegal, trap, hang, kill or none");
            break;
        case GUARD:
            options.guard = parse_guard(optarg);
            break;
        case REPEAT:
            options.repeat = parse_number("--repeat", optarg, 1, MAX_REPEAT);
            break;
        case JSON:
            options.json = true;
            break;
        case TRACE:
            options.trace = optarg;
            break;
        case 'h':
        case HELP:
            help();
        default:
            refuse_option(flag, argv);
        }
    }
    if (argc - optind > 1)
        quit(EXIT_BAD_INPUT, "there can be only one FILE, and '%s' is a second", argv[optind + 1]);
    options.file = argv[optind];
    if (!options.repeat)
        options.repeat = options.file || options.patterns ? 1 : BUILT_IN_REPEAT;
    return options;
}
