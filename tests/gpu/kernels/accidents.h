/* What a test shares with the modules that end their workers, through a file that an environment
 * variable names. */
#ifndef GPU_KERNELS_ACCIDENTS_H
#define GPU_KERNELS_ACCIDENTS_H

#include <stdatomic.h>
#include <stdint.h>

#define SCRIPT_VARIABLE "UNDERSTUDY_TEST_SCRIPT"

enum accident {
    NO_ACCIDENT,
    /* The worker cannot say what has ended it. */
    BY_SIGKILL,
    BY_SIGSTOP,
    BY_UNDERSCORE_EXIT,
    BY_EXEC,
    BY_CLOSING_DESCRIPTORS,
    BY_OVERFLOW_IN_NEW_THREAD,
    /* It can, but not for which job. */
    BY_CRASH_IN_NEW_THREAD,
    BY_EXIT_IN_NEW_THREAD,
    BY_CRASH_IN_MODULES_THREAD,
    /* It can say both. */
    BY_CRASH,
    BY_PTHREAD_EXIT,
    BY_QUICK_EXIT,
    /* These do not end it. */
    BY_EXIT_OF_CHILD,
    BY_HANGING,
    /* From a kernel, this crashes the thread that runs no kernel. */
    BY_SIGNAL_TO_PROCESS
};

/* The workers count, all together, and the test writes the rest. */
struct script {
    _Atomic uint32_t loads, calls;
    _Atomic uint32_t in_constructor, in_destructor; /* an enum accident */
    _Atomic uint32_t starts_thread;                 /* the constructor does, and nothing ends it */
    _Atomic uint32_t renames_thread;
    _Atomic int32_t thread_crashes_in; /* the pid of a worker, or EVERY_WORKER */
};
enum { EVERY_WORKER = -1 };

#endif
