/* What the tests' kernels take, on either backend.
 *
 * `play` acts out a part and records in host memory what it really did, so a test can hold a job in
 * mid-run and can count executions instead of trusting completions. */
#ifndef GPU_KERNELS_KERNELS_H
#define GPU_KERNELS_KERNELS_H

#include <stdint.h>

/* No kernel waits longer than this, in nanoseconds. On `host` it holds up no card, and may have to
 * outlast much work under a sanitizer. */
#define LONGEST_HOLD 6000000000
#define LONGEST_HOST_HOLD 30000000000
#define ALWAYS UINT32_MAX

enum deed {
    BEHAVE,
    ILLEGAL_ADDRESS,
    MISALIGNED_ADDRESS, /* on `host`, a bus error of another cause */
    TRAP,
    /* Only on `host`. */
    CALL_ABORT,
    CALL_EXIT,
    OVERFLOW_STACK
};

/* One for each job. The test writes `released`, and the kernel the rest. */
struct record {
    uint32_t released;
    uint32_t begun, ended; /* executions */
    uint32_t gave_up;      /* it was held for the longest allowed */
    uint64_t read_at;      /* the address of its input */
};

/* In this order: it waits, does the deed, and sets *to = *from * 10 + digit. Either may be NULL. */
struct part {
    int64_t lasts; /* nanoseconds, at the least */
    uint32_t hold; /* this many executions wait until released */
    uint32_t deed, digit;
};

/* What `echo` got. */
struct scalars {
    uint64_t wide;
    double real;
    uint32_t grid[3], block[3];
    uint16_t half;
    uint8_t narrow;
};

/* With a pointer, UST_MAX_ARG_BYTES. `total` adds its words to what is at that pointer. */
struct bulk {
    uint32_t words[1022];
};

/* For `scribble`, on `host`: each byte of the range becomes `byte`, or random from a `seed`. */
struct garbage {
    uint64_t offset, size, seed;
    uint32_t repeats, stride; /* so many more ranges, so far apart */
    uint8_t byte;
};

#endif
