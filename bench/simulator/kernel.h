/* The simulated kernel's futexes. */
#ifndef SIMULATOR_KERNEL_H
#define SIMULATOR_KERNEL_H

#include "costs.h"

/* Returns 0, EAGAIN or ETIMEDOUT. */
int kernel_wait(const uint32_t *word, uint32_t expected, picoseconds deadline);
int kernel_wake(const void *word, int most);

#endif
