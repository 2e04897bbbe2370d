/* A slot is the number of a request in flight. Python hands them out; for a call it also names the
 * shared memory that has the arguments and the result. */
#ifndef PYTHON_SLOTS_H
#define PYTHON_SLOTS_H

#include <stdint.h>

enum { SLOTS = 1 << 16, MOST_IN_BATCH = 1024 };

/* The argument of the operation `batch`. */
struct batch_slots {
    uint16_t count;
    uint16_t slots[MOST_IN_BATCH];
};

#endif
