/* The functions that a compiler calls from instrumented code, in place of the sanitizers' own. They
 * are hidden in the module, so they never meet those of a sanitizer in the worker.
 *
 * ThreadSanitizer's calls are used, as gcc's for AddressSanitizer leave out a write that follows a
 * read of the same place. */
#include "gpu/backend/host_hooks.h"

#define CHECK_READ(address, size) CHECK(access, address, size, 1, false, CALLER)
#define CHECK_WRITE(address, size) CHECK(access, address, size, 1, true, CALLER)
#define TSAN(name, type, ...) HOOK("__tsan_", name, type, __VA_ARGS__)

/* ---- Loads and stores ---- */

/* The alignment is the least that the call implies. clang checks no other for volatile data. */
#define ACCESSES(prefix, size, alignment)                       \
    TSAN(prefix##read##size, void, const void *address) {       \
        CHECK(access, address, size, alignment, false, CALLER); \
    }                                                           \
    TSAN(prefix##write##size, void, const void *address) {      \
        CHECK(access, address, size, alignment, true, CALLER);  \
    }
#define ACCESSES_OF(size) ACCESSES(, size, (size) % 16 ? (size) : 8) ACCESSES(unaligned_, size, 1)

ACCESSES_OF(1)
ACCESSES_OF(2)
ACCESSES_OF(4)
ACCESSES_OF(8)
ACCESSES_OF(16)

TSAN(read_range, void, const void *address, size_t size) {
    CHECK_READ(address, size);
}

TSAN(write_range, void, const void *address, size_t size) {
    CHECK_WRITE(address, size);
}

WRAP(memmove, void *, void *to, const void *from, size_t size) {
    CHECK_READ(from, size);
    CHECK_WRITE(to, size);
    return real_memmove(to, from, size);
}

WRAP(memset, void *, void *to, int byte, size_t size) {
    CHECK_WRITE(to, size);
    return real_memset(to, byte, size);
}

#define ALIAS(name, of) extern __typeof__(hook_##of) name __attribute__((alias("__wrap_" #of)))
ALIAS(hook_memcpy __asm__("__wrap_memcpy"), memmove);
ALIAS(clang_memcpy __asm__("__tsan_memcpy"), memmove);
ALIAS(clang_memmove __asm__("__tsan_memmove"), memmove);
ALIAS(clang_memset __asm__("__tsan_memset"), memset);

#define IGNORED(name)        \
    TSAN(name, void, void) { \
    }
IGNORED(init)
IGNORED(func_entry)
IGNORED(func_exit)

/* ---- Atomics, which the hook must perform. The orders that follow the arguments are not read.
 * ---- */

// NOLINTBEGIN(bugprone-macro-parentheses,readability-non-const-parameter)
#define CHECK_ATOMIC(write) CHECK(access, at, sizeof *at, sizeof *at, write, CALLER)
#define UPDATE(bits, type, name, builtin)                       \
    TSAN(atomic##bits##_##name, type, type *at, type value) {   \
        CHECK_ATOMIC(true);                                     \
        return __atomic_##builtin(at, value, __ATOMIC_SEQ_CST); \
    }
#define SWAP(bits, type, strength)                                                                \
    TSAN(atomic##bits##_compare_exchange_##strength, int, type *at, type *expected, type value) { \
        CHECK_ATOMIC(true);                                                                       \
        CHECK_WRITE(expected, sizeof *expected);                                                  \
        return __atomic_compare_exchange_n(at, expected, value, false, __ATOMIC_SEQ_CST,          \
                                           __ATOMIC_SEQ_CST);                                     \
    }
#define ATOMICS(bits, type)                                                                \
    TSAN(atomic##bits##_load, type, const type *at) {                                      \
        CHECK_ATOMIC(false);                                                               \
        return __atomic_load_n(at, __ATOMIC_SEQ_CST);                                      \
    }                                                                                      \
    TSAN(atomic##bits##_store, void, type *at, type value) {                               \
        CHECK_ATOMIC(true);                                                                \
        __atomic_store_n(at, value, __ATOMIC_SEQ_CST);                                     \
    }                                                                                      \
    TSAN(atomic##bits##_compare_exchange_val, type, type *at, type expected, type value) { \
        CHECK_ATOMIC(true);                                                                \
        return __sync_val_compare_and_swap(at, expected, value);                           \
    }                                                                                      \
    SWAP(bits, type, strong)                                                               \
    SWAP(bits, type, weak)                                                                 \
    UPDATE(bits, type, exchange, exchange_n)                                               \
    UPDATE(bits, type, fetch_add, fetch_add)                                               \
    UPDATE(bits, type, fetch_sub, fetch_sub)                                               \
    UPDATE(bits, type, fetch_and, fetch_and)                                               \
    UPDATE(bits, type, fetch_or, fetch_or)                                                 \
    UPDATE(bits, type, fetch_xor, fetch_xor)                                               \
    UPDATE(bits, type, fetch_nand, fetch_nand)

ATOMICS(8, uint8_t)
ATOMICS(16, uint16_t)
ATOMICS(32, uint32_t)
ATOMICS(64, uint64_t)
// NOLINTEND(bugprone-macro-parentheses,readability-non-const-parameter)

TSAN(atomic_thread_fence, void, void) {
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

IGNORED(atomic_signal_fence)

/* ---- What only the compiler knows: a type's alignment, and an array's length ---- */

struct ubsan_type {
    uint16_t kind, log_bits_and_sign;
    char name[];
};

struct ubsan_site {
    const char *file;
    uint32_t line, column;
    const struct ubsan_type *type;
    union {
        struct {
            uint8_t log_alignment, use;
        };
        const struct ubsan_type *index_type;
    };
};

HOOK("__ubsan_handle_", type_mismatch_v1, void, const struct ubsan_site *site, void *address) {
    enum { STORE = 1 };
    size_t alignment = (size_t)1 << site->log_alignment;
    CHECK(access, address, alignment, alignment, site->use == STORE, CALLER);
}

HOOK("__ubsan_handle_", out_of_bounds, void, const struct ubsan_site *site, uint64_t index) {
    enum { SIGNED_32 = 5 << 1 | 1 };
    CHECK(index, site->index_type->log_bits_and_sign == SIGNED_32 ? (int32_t)index : (int64_t)index,
          site->type->name, CALLER);
}

/* ---- The other ways to end ---- */

HOOK("__sanitizer_cov_", trace_pc, void, void) {
    CHECK(poll, CALLER);
}

WRAP(abort, void, void) {
    CHECK(trap, CALLER);
    real_abort();
}

WRAP(__assert_fail, void, const char *text, const char *file, unsigned line, const char *function) {
    CHECK(assertion, text, file, line);
    real___assert_fail(text, file, line, function);
}
