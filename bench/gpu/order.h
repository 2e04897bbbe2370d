/* What a raw subject that takes turns (see turns.h) is told to do, over INHERITED_FD. */
#ifndef BENCH_GPU_ORDER_H
#define BENCH_GPU_ORDER_H

#include <stdint.h>

/* It answers with a double: the mean nanoseconds for one of `count` jobs. With a `count` of 0, it
 * gives how many of the last turn's results are right, and clears them. */
struct order {
    uint64_t variant, count;
};

#endif
