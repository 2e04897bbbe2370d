/* Goes ahead of each source that runs on the simulated machine. ThreadSanitizer's instrumentation
 * sends its loads, stores and atomics to hooks.c, and this sends the calls that wait, tell the time
 * or touch memory to their namesakes with `sim_` in front. */
#ifndef SIMULATOR_PRELUDE_H
#define SIMULATOR_PRELUDE_H

#undef __SANITIZE_THREAD__ /* the code is to take its ordinary paths */
#undef _FORTIFY_SOURCE

void sim_pause(void);
void sim_prefetch(const void *address, int for_writing, ...);

#define SIM_PRAGMA(text) _Pragma(#text)
#define SIMULATED(name) SIM_PRAGMA(redefine_extname name sim_##name)

/* clang-format off */
SIMULATED(malloc) SIMULATED(calloc) SIMULATED(aligned_alloc) SIMULATED(free)
SIMULATED(mmap) SIMULATED(munmap) SIMULATED(madvise)
SIMULATED(memcpy) SIMULATED(memmove) SIMULATED(memset)

SIMULATED(pthread_create) SIMULATED(pthread_join) SIMULATED(pthread_detach)
SIMULATED(pthread_self) SIMULATED(pthread_setname_np)
SIMULATED(pthread_mutex_lock) SIMULATED(pthread_mutex_trylock) SIMULATED(pthread_mutex_unlock)
SIMULATED(sem_init) SIMULATED(sem_wait) SIMULATED(sem_post)

SIMULATED(syscall) SIMULATED(clock_gettime) SIMULATED(nanosleep) SIMULATED(sched_yield)
SIMULATED(ppoll) SIMULATED(eventfd_read) SIMULATED(eventfd_write)

SIMULATED(bench_allocate) SIMULATED(bench_report) SIMULATED(bench_sleep) SIMULATED(bench_work)

/* These have no namesake, so that a use of one fails to link, and does not hang. */
SIMULATED(pthread_cond_wait) SIMULATED(pthread_cond_timedwait) SIMULATED(sem_timedwait)
SIMULATED(clock_nanosleep) SIMULATED(usleep) SIMULATED(poll) SIMULATED(realloc)
/* clang-format on */

#define CK_USE_CC_BUILTINS 1 /* its assembly would not be instrumented */
#include <ck_pr.h>

#define ck_pr_stall sim_pause
#define __builtin_prefetch(...) sim_prefetch(__VA_ARGS__, 0)

#endif
