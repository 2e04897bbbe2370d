/* The values of command-line options. */
#include "arguments.h"

#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "console.h"

const char *const backend_names[] = {
    [UST_BACKEND_AUTO] = "auto", [UST_BACKEND_HOST] = "host", [UST_BACKEND_CUDA] = "cuda", NULL};

unsigned parse_choice(const char *value, const char *const *names, const char *rule) {
    for (unsigned i = 0; names[i]; i++)
        if (strcmp(value, names[i]) == 0)
            return i;
    quit(EXIT_BAD_INPUT, "%s, not '%s'", rule, value);
}

ust_backend parse_backend(const char *value) {
    return parse_choice(value, backend_names, "--device is auto, host or cuda");
}

ust_guard parse_guard(const char *value) {
    static const char *const names[] = {"off", "on", NULL};
    return parse_choice(value, names, "--guard is on or off") ? UST_GUARD_ALWAYS : UST_GUARD_OFF;
}

uint64_t parse_number(const char *option, const char *value, uint64_t least, uint64_t most) {
    char *end;
    uint64_t number = strtoull(value, &end, 10);
    if (!isdigit((unsigned char)*value) || *end || number < least || number > most)
        quit(EXIT_BAD_INPUT, "%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'",
             option, least, most, value);
    return number;
}

void refuse_option(int flag, char **argv) {
    if (flag == ':')
        quit(EXIT_BAD_INPUT, "%s needs a value", argv[optind - 1]);
    if (optopt && optopt <= UCHAR_MAX)
        quit(EXIT_BAD_INPUT, "unknown option '-%c'; see --help", optopt);
    quit(EXIT_BAD_INPUT, "unknown option '%s'; see --help", argv[optind - 1]);
}
