/* A compare-and-store with no bus lock, for a thread that holds a token which others can revoke.
 *
 * The token check, the comparison and the store are one of the kernel's restartable sequences: if
 * the thread is preempted or interrupted before the store, the whole of it fails. So once a revoker
 * has changed the token word and called restartable_interrupt_all, no such store is under way or
 * will be, and it has waited for nobody. Where this is not available, nobody gets a token. */
#ifndef BASE_RESTARTABLE_H
#define BASE_RESTARTABLE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/compiler.h"

struct ownership_token {
    const _Atomic uint64_t *word;
    uint64_t value; /* the token is good while the word holds this */
    void *sequence; /* where this thread tells the kernel which sequence it is in */
};

/* Once for the process, or more often. Returns whether the rest may be used. */
bool restartable_register(void);
/* The calling thread's `sequence`, or NULL if it has none. */
void *restartable_sequence(void);
/* Returns false if the kernel now refuses, as under a later seccomp filter. It has then waited far
 * longer than a running thread needs to leave a sequence, and no more tokens should be given. */
bool restartable_interrupt_all(void);

static inline bool token_is_valid(const struct ownership_token *token) {
    return atomic_load_explicit(token->word, memory_order_relaxed) == token->value;
}

#if defined(__x86_64__) && defined(__LP64__) && !UNDER_TSAN && __has_include(<sys/rseq.h>)
#define HAS_RESTARTABLE 1

/* The descriptor is the kernel's struct rseq_cs, and the abort label follows the C library's
 * signature. x86 makes each plain store a release. */
#define RESTARTABLE_STORE(token, place, expected, desired, failed)                                \
    __asm__ goto(                                                                                 \
        ".pushsection .data.rel.ro.local, \"aw\"\n"                                               \
        ".balign 32\n"                                                                            \
        "3: .long 0, 0\n"                                                                         \
        ".quad 1f, 2f - 1f, 4f\n"                                                                 \
        ".popsection\n"                                                                           \
        "leaq 3b(%%rip), %%rax\n"                                                                 \
        "movq %%rax, (%[sequence])\n"                                                             \
        "1: cmpq %[token], (%[word])\n"                                                           \
        "jne %l[" #failed "]\n"                                                                   \
        "cmp %[old], (%[target])\n"                                                               \
        "jne %l[" #failed "]\n"                                                                   \
        "mov %[new], (%[target])\n"                                                               \
        "2: .pushsection .text.unlikely.aborts, \"ax\"\n"                                         \
        ".long 0x53053053\n"                                                                      \
        "4: jmp %l[" #failed "]\n"                                                                \
        ".popsection\n"                                                                           \
        :                                                                                         \
        : [sequence] "r"((token)->sequence), [token] "r"((token)->value),                         \
          [word] "r"((token)->word), [target] "r"(place), [old] "r"(expected), [new] "r"(desired) \
        : "rax", "cc", "memory"                                                                   \
        : failed)
#else
#define HAS_RESTARTABLE 0
#define RESTARTABLE_STORE(token, place, expected, desired, failed)       \
    do {                                                                 \
        (void)(token), (void)(place), (void)(expected), (void)(desired); \
        goto failed;                                                     \
    } while (0)
#endif

/* For a token that was good a moment ago. Each returns false, having stored nothing, if it is no
 * more, `*place` is not `expected`, or the thread was interrupted. The caller then does the same
 * atomically. */
HOT_INLINE bool owner_swap_pointer(const struct ownership_token *token, void *place,
                                   const void *expected, const void *desired) {
    RESTARTABLE_STORE(token, place, expected, desired, failed);
    return true;
failed:
    return false;
}

HOT_INLINE bool owner_swap_index(const struct ownership_token *token, void *place,
                                 unsigned expected, unsigned desired) {
    RESTARTABLE_STORE(token, place, expected, desired, failed);
    return true;
failed:
    return false;
}

#endif
