/* Starting the library's threads. */
#ifndef BASE_THREAD_H
#define BASE_THREAD_H

#include <pthread.h>

#include "base/random.h"

/* The thread blocks all signals but those of its own faults, so the program's handlers never run
 * on it. SIGURG stays as the caller has it: cuda-gdb stops threads with it, and cannot start
 * without. `name` has at most 15 bytes. A `stack_size` of 0 is the default. */
ust_status thread_start(pthread_t *thread, const char *name, size_t stack_size,
                        void *(*run)(void *), void *argument);

/* A number that is constant for the calling thread, to spread threads over stripes. */
static inline size_t thread_spread(void) {
    return random_mix((uintptr_t)pthread_self());
}

#endif
