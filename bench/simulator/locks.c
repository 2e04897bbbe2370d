/* Mutexes and semaphores on futexes, with the same atomics as the C library's. Neither spins. */
#include <errno.h>
#include <semaphore.h>

#include "hooks.h"
#include "kernel.h"
#include "preempt.h"

#pragma GCC diagnostic ignored "-Wmissing-prototypes" /* prelude.h renames the C library's */

enum { FREE, TAKEN, AWAITED };

static uint32_t exchange(uint32_t *word, uint32_t value, const void *site) {
    hook_atomic(word, site);
    uint32_t old = *word;
    *word = value;
    preempt_at_atomic((const char *)site + 1);
    return old;
}

static bool try_lock(uint32_t *word, const void *site) {
    hook_atomic(word, site);
    if (*word != FREE)
        return false;
    *word = TAKEN;
    return true;
}

int sim_pthread_mutex_trylock(pthread_mutex_t *mutex) {
    return try_lock((uint32_t *)mutex, CALLER) ? 0 : EBUSY;
}

int sim_pthread_mutex_lock(pthread_mutex_t *mutex) {
    uint32_t *word = (uint32_t *)mutex;
    if (!try_lock(word, CALLER))
        while (exchange(word, AWAITED, CALLER) != FREE)
            kernel_wait(word, AWAITED, NEVER);
    return 0;
}

int sim_pthread_mutex_unlock(pthread_mutex_t *mutex) {
    if (exchange((uint32_t *)mutex, FREE, CALLER) == AWAITED)
        kernel_wake(mutex, 1);
    return 0;
}

int sim_sem_init(sem_t *semaphore, int shared, unsigned count) {
    (void)shared;
    *(uint32_t *)semaphore = count;
    return 0;
}

int sim_sem_post(sem_t *semaphore) {
    hook_atomic(semaphore, CALLER);
    ++*(uint32_t *)semaphore;
    kernel_wake(semaphore, 1);
    return 0;
}

int sim_sem_wait(sem_t *semaphore) {
    uint32_t *count = (uint32_t *)semaphore;
    for (hook_atomic(count, CALLER); !*count; hook_atomic(count, CALLER))
        kernel_wait(count, 0, NEVER);
    --*count;
    return 0;
}
