/* Kernels that commit the offence which they are asked to. This is C for `host` and CUDA for a
 * card, and has no variables. */
#include "offences.h"

#ifdef __CUDACC__
#ifndef __CUDACC_RTC__
#include <assert.h>
#endif

#define FUNCTION __device__ __forceinline__
#define TRAP() __trap()
#define ATOMIC_ADD(at, value) atomicAdd(at, value)
#define SHOW() __threadfence_system()
#define NAP() __nanosleep(20000)
#define WIDE(value) make_uint4(value, value, value, value)
typedef uint4 wide;

FUNCTION long long now() {
    long long time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}
#else
#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <understudy/host_kernel.h>

#define FUNCTION static
#define TRAP() __builtin_trap()
#define ATOMIC_ADD(at, value) __atomic_fetch_add(at, value, __ATOMIC_RELAXED)
#define SHOW() __atomic_signal_fence(__ATOMIC_SEQ_CST)
#define NAP() nanosleep(&(struct timespec){.tv_nsec = UST_US(200)}, NULL)
#define WIDE(value) ((wide){value, value, value, value})
typedef unsigned wide __attribute__((vector_size(16)));

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return UST_SECONDS(time.tv_sec) + time.tv_nsec;
}
#endif

/* The test before the act keeps its check from being made with the note's, ahead of both. What
 * follows keeps a compiler from merging it with another line's. */
#define NOTED(act)                                                              \
    (note->line = __LINE__, SHOW(), note->line ? (void)(act) : (void)0, SHOW(), \
     note->line = __LINE__)

FUNCTION void await_release(volatile struct note *note) {
    for (long long start = now(); !note->released && !note->gave_up; NAP())
        note->gave_up = now() - start > LONGEST_WAIT;
}

FUNCTION unsigned count_for_long(unsigned state) {
    for (unsigned i = 0; i < 1U << 29; i++)
        state = state * state + i;
    return state;
}

FUNCTION void perform(volatile struct note *note, struct act act, char *target, char **other,
                      char *shared) {
    unsigned *word = (unsigned *)(target + act.offset);
    note->begun = note->begun + 1;
    SHOW();
    if (act.verb == DO_WAIT)
        await_release(note);
    if (act.verb == DO_STORE || act.verb == DO_WAIT)
        NOTED(*word = act.value);
    if (act.verb == DO_LOAD)
        NOTED(note->loaded = *word);
    if (act.verb == DO_ADD)
        NOTED(*word += act.value);
    if (act.verb == DO_ATOMIC)
        NOTED(ATOMIC_ADD(word, act.value));
    if (act.verb == DO_STORE_WIDE)
        NOTED(*(wide *)word = WIDE(act.value));
    if (act.verb == DO_STORE_SHARED)
        NOTED(*(volatile unsigned *)(shared + act.offset) = act.value);
    if (act.verb == DO_PUBLISH)
        *other = target;
    if (act.verb == DO_FOLLOW)
        NOTED(*(unsigned *)(*other + act.offset) = act.value);
    if (act.verb == DO_TRAP)
        NOTED(TRAP());
    if (act.verb == DO_ASSERT)
        NOTED(assert(act.value != 13));
    if (act.verb == DO_COUNT) {
        note->loaded = count_for_long(act.value);
        note->gave_up = 1;
    }
}

#ifdef __CUDACC__
extern __shared__ char dynamic_shared[];

#define OFFENDER(name)                                                                           \
    extern "C" __global__ void name(volatile note *own, act given, char *target, char **other) { \
        if (blockIdx.x == given.block && threadIdx.x == given.thread) {                          \
            perform(own, given, target, other, dynamic_shared);                                  \
            own->ended = own->ended + 1;                                                         \
        }                                                                                        \
    }
#else
static void perform_on_host(volatile struct note *note, const struct act *act, char *target,
                            char *other) {
    static const char *const constants[] = {"relocated", "when it is loaded"};
    const void *volatile hidden = act->verb == DO_STORE_CONSTANT ? (const void *)constants : act;
    unsigned local[8] = {0};
    if (act->verb == DO_ABORT)
        NOTED(abort());
    if (act->verb == DO_FILL)
        NOTED(memset(target + act->offset, 1, act->value));
    if (act->verb == DO_COPY)
        NOTED(memcpy(target + act->offset, other, act->value));
    if (act->verb == DO_MOVE_OUT)
        NOTED(memmove(other, target + act->offset, act->value));
    if (act->verb == DO_INDEX) {
        NOTED(local[act->offset] = act->value);
        note->loaded = local[act->value % 8];
    }
    if (act->verb == DO_STORE_BLOCK || act->verb == DO_STORE_FREED) {
        volatile char *volatile block = memset(malloc(act->value), 1, act->value);
        if (act->verb == DO_STORE_FREED)
            free((char *)block);
        NOTED(block[act->offset] = 2); // NOLINT(clang-analyzer-unix.Malloc)
        free((char *)block);
    }
    if (act->verb == DO_STORE_CONSTANT || act->verb == DO_STORE_ARGUMENT)
        NOTED(*(unsigned *)hidden = act->value);
    if (act->verb == DO_SLEEP)
        note->gave_up =
            !nanosleep(&(struct timespec){.tv_sec = LONGEST_WAIT / UST_SECONDS(1)}, NULL);
}

#define OFFENDER(name)                                                                           \
    UST_HOST_KERNEL(name, sizeof(void *), sizeof(struct act), sizeof(void *), sizeof(void *)) {  \
        volatile struct note *own = UST_HOST_ARG(struct note *, 0);                              \
        perform(own, UST_HOST_ARG(struct act, 1), UST_HOST_ARG(char *, 2),                       \
                UST_HOST_ARG(char **, 3), launch->shared);                                       \
        perform_on_host(own, launch->args[1], UST_HOST_ARG(char *, 2), UST_HOST_ARG(char *, 3)); \
        own->ended = own->ended + 1;                                                             \
    }
#endif

OFFENDER(offend)
OFFENDER(offend_too)
