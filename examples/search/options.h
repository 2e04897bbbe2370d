/* The command line. */
#ifndef SEARCH_OPTIONS_H
#define SEARCH_OPTIONS_H

#include "common/arguments.h"

enum fault { FAULT_ILLEGAL, FAULT_TRAP, FAULT_HANG, FAULT_KILL, FAULT_NONE };

/* It ends with NULL. The first three faults are kernels of these names. */
extern const char *const fault_names[];

struct options {
    const char *file, *patterns; /* NULL for the defaults */
    const char *trace;           /* NULL for none */
    ust_backend backend;
    enum fault fault;
    ust_guard guard;
    uint64_t repeat;
    bool json;
};

/* Ends the program on bad usage, and after --help. */
struct options options_parse(int argc, char **argv);

#endif
