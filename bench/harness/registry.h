/* The cases that a program's suites have added, in that order. */
#ifndef BENCH_REGISTRY_H
#define BENCH_REGISTRY_H

#include "suite.h"

enum { MAX_CASES = 256 };

extern struct registry {
    const bench_case *cases[MAX_CASES];
    size_t count;
} registry;

#endif
