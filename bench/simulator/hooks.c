/* The functions that instrumented code calls, in place of ThreadSanitizer's. A hook for a load or a
 * store comes before the access. One for an atomic makes it. Orders are mapped as on x86. */
#include "hooks.h"

#include <string.h>

#include "caches.h"
#include "preempt.h"

#pragma GCC diagnostic ignored "-Wmissing-prototypes" /* the compiler writes the calls */

#define STORE_DELAY NS(200)

HOT_INLINE void touch(const void *address, size_t size, enum access access, const void *site) {
    caches_access(address, access, site);
    for (size_t done = CACHE_LINE - (uintptr_t)address % CACHE_LINE; done < size;
         done += CACHE_LINE) {
        machine.current->now += machine.access;
        caches_access((const char *)address + done, access, site);
    }
}

HOT_INLINE void load(const void *address, size_t size, const void *site) {
    preempt_at_access(site);
    touch(address, size, LOAD, site);
}

/* Stores to its own stack are not delayed: the frame may be gone by the next switch. */
HOT_INLINE void store(void *address, size_t size, const void *site) {
    preempt_at_access(site);
    touch(address, size, STORE, site);
    struct core *core = machine.current;
    if (machine.options.disturb && memory_is_simulated(address) && !core_owns_stack(core, address))
        store_buffer_add(&core->stores, address, size, core->now + STORE_DELAY);
}

static void fence(const void *site) {
    caches_fence(site);
    core_spend(COST_ATOMIC);
}

void hook_atomic(const void *address, const void *site) {
    preempt_at_atomic(site);
    fence(site);
    caches_access(address, ATOMIC, site);
}

#define PLAIN_HOOKS(size)                    \
    void __tsan_read##size(void *address) {  \
        load(address, size, CALLER);         \
    }                                        \
    void __tsan_write##size(void *address) { \
        store(address, size, CALLER);        \
    }

#define UPDATE_HOOK(bits, name, result)                                                      \
    uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t *place, uint##bits##_t value, \
                                                int order) {                                 \
        (void)order;                                                                         \
        hook_atomic(place, CALLER);                                                          \
        uint##bits##_t old = *place;                                                         \
        *place = (uint##bits##_t)(result);                                                   \
        preempt_at_atomic((char *)CALLER + 1);                                               \
        return old;                                                                          \
    }

#define COMPARE_HOOK(bits, name)                                                        \
    bool __tsan_atomic##bits##_##name(uint##bits##_t *place, uint##bits##_t *expected,  \
                                      uint##bits##_t value, int order, int otherwise) { \
        (void)order, (void)otherwise;                                                   \
        hook_atomic(place, CALLER);                                                     \
        bool same = *place == *expected;                                                \
        *expected = *place;                                                             \
        *place = same ? value : *place;                                                 \
        preempt_at_atomic((char *)CALLER + 1);                                          \
        return same;                                                                    \
    }

#define ATOMIC_HOOKS(bits)                                                                     \
    uint##bits##_t __tsan_atomic##bits##_load(const uint##bits##_t *place, int order) {        \
        (void)order;                                                                           \
        preempt_at_atomic(CALLER);                                                             \
        caches_access(place, LOAD, CALLER);                                                    \
        uint##bits##_t value = *place;                                                         \
        preempt_at_access((char *)CALLER + 1);                                                 \
        return value;                                                                          \
    }                                                                                          \
    void __tsan_atomic##bits##_store(uint##bits##_t *place, uint##bits##_t value, int order) { \
        if ((order & 0xff) == __ATOMIC_SEQ_CST) {                                              \
            hook_atomic(place, CALLER);                                                        \
        } else {                                                                               \
            preempt_at_atomic(CALLER);                                                         \
            store(place, sizeof *place, CALLER);                                               \
        }                                                                                      \
        *place = value;                                                                        \
        preempt_at_atomic((char *)CALLER + 1);                                                 \
    }                                                                                          \
    UPDATE_HOOK(bits, exchange, value)                                                         \
    UPDATE_HOOK(bits, fetch_add, old + value)                                                  \
    UPDATE_HOOK(bits, fetch_sub, old - value)                                                  \
    UPDATE_HOOK(bits, fetch_and, (old & value))                                                \
    UPDATE_HOOK(bits, fetch_or, old | value)                                                   \
    UPDATE_HOOK(bits, fetch_xor, old ^ value)                                                  \
    COMPARE_HOOK(bits, compare_exchange_strong)                                                \
    COMPARE_HOOK(bits, compare_exchange_weak)

PLAIN_HOOKS(1)
PLAIN_HOOKS(2)
PLAIN_HOOKS(4)
PLAIN_HOOKS(8)
PLAIN_HOOKS(16)
ATOMIC_HOOKS(8)
ATOMIC_HOOKS(16)
ATOMIC_HOOKS(32)
ATOMIC_HOOKS(64)

void __tsan_read_range(void *address, size_t size) {
    load(address, size, CALLER);
}

void __tsan_write_range(void *address, size_t size) {
    store(address, size, CALLER);
}

void __tsan_atomic_thread_fence(int order) {
    preempt_at_atomic(CALLER);
    if ((order & 0xff) == __ATOMIC_SEQ_CST)
        fence(CALLER);
}

void __tsan_atomic_signal_fence(int order) {
    (void)order;
}

void __tsan_func_entry(void *caller) {
    (void)caller;
    if (machine.current) /* or this is a constructor */
        machine.current->now += machine.call;
}

void __tsan_func_exit(void) {
}

void __tsan_init(void) {
}

void *sim_memmove(void *to, const void *from, size_t size) {
    if (!size)
        return to;
    load(from, size, CALLER);
    store(to, size, CALLER);
    return memmove(to, from, size);
}

void *sim_memcpy(void *to, const void *from, size_t size) __attribute__((alias("sim_memmove")));

void *sim_memset(void *to, int byte, size_t size) {
    if (size)
        store(to, size, CALLER);
    return memset(to, byte, size);
}

void sim_prefetch(const void *address, int for_writing, ...) {
    const struct line *line =
        memory_is_simulated(address) ? &lines[(uintptr_t)address / CACHE_LINE] : NULL;
    if (line && (line->holders[0] || line->holders[1])) /* it faults no page in */
        caches_access(address, for_writing ? PREFETCH_TO_WRITE : PREFETCH, CALLER);
}

void sim_pause(void) {
    core_spend(machine.options.long_pauses ? LONG_PAUSE : COST_PAUSE);
}
