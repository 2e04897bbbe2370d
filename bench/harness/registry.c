#include "registry.h"

struct registry registry;

void bench_register(const bench_case *added, size_t count) {
    if (count > MAX_CASES - registry.count)
        bench_quit(BENCH_FAILED, "more than %d benchmarks", MAX_CASES);
    for (size_t i = 0; i < count; i++)
        registry.cases[registry.count++] = &added[i];
}
