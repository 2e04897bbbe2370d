/* Simulated memory: the program's own data, and an arena at a fixed address, so that a seed gives
 * the same addresses in every run. Whatever lies above them is private to its thread. */
#ifndef SIMULATOR_MEMORY_H
#define SIMULATOR_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MEMORY_END ((uintptr_t)1 << 36)

void memory_start(void);
/* Zeroed pages, at addresses that are never used again. */
void *memory_reserve(size_t size);

static inline bool memory_is_simulated(const void *address) {
    return (uintptr_t)address < MEMORY_END;
}

#endif
