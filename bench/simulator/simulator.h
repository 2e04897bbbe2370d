/* A machine with a core for every thread, which runs the library's own code in virtual time.
 * docs/simulator.md describes the model. A process runs one simulation.
 *
 * Only instrumented code (see prelude.h) takes virtual time. Other code runs undisturbed from one
 * call into the library or the simulator to the next, and may share memory without locks. */
#ifndef SIMULATOR_SIMULATOR_H
#define SIMULATOR_SIMULATOR_H

#include <pthread.h>

#include <understudy/base.h>

enum { SIM_MAX_THREADS = 128 }; /* alive at once, of all kinds */

struct sim_options {
    uint64_t seed;
    unsigned transfer_ns; /* for a cache line to reach another core; 0 is the default */
    unsigned slowdown;    /* of each instruction; 0 is 1 */
    bool long_pauses;     /* a spinning thread looks seldom, which is cheaper to simulate */
    bool disturb;         /* preempt threads, delay their stores, and overwrite freed memory */
    bool no_membarrier;   /* the kernel refuses it */
    bool profile;
};

struct sim_counts {
    uint64_t accesses, transfers, membarriers, sleeps;
    double stalled_ns, awake_ns; /* summed over the threads */
};

/* Runs the first simulated thread to its end. The rest is for simulated threads. */
void sim_run(const struct sim_options *options, void *(*run)(void *), void *argument);
struct sim_counts sim_counts(void);
/* Prints the code that caused the most transfers and stalls, to stderr. */
void sim_print_profile(double operations);

/* The calling thread's clock, as ust_now gives it, but at no cost. */
ust_duration sim_now(void);
void sim_compute(ust_duration span);
void sim_sleep(ust_duration span);
/* Makes the calling thread's stores visible to all, as writing to shared memory after them would
 * for whoever reads that. */
void sim_publish(void);

int sim_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                       void *argument);
int sim_pthread_join(pthread_t thread, void **result);
void *sim_calloc(size_t count, size_t size);

/* Prints a line and ends the process with status 1. */
_Noreturn void sim_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
