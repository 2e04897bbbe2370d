/* What both subjects of `evaluate` do: multiply two square matrices, with a thread for each
 * element. The candidates' folder has the matrices and their product, as floats. */
#ifndef BENCH_GPU_EVALUATE_H
#define BENCH_GPU_EVALUATE_H

#define TOLERANCE 1e-3
#define MATRIX_FILES \
    { "a.bin", "b.bin", "c.bin" }

enum { CARD_SIDE = 256, TILE = 16, TIMED_RUNS = 10, CARD_DEADLINE_MS = 100 };
/* The driver reports a fault later than that deadline, so the raw subject waits this much more. */
enum { GRACE_MS = 1000 };

/* The raw subject's exit status. */
enum verdict { RIGHT = 10, WRONG, DOES_NOT_COMPILE, FAULT, TIMEOUT };

#endif
