/* What every other header uses: the version, statuses, time, and structs that can grow. */
#ifndef UNDERSTUDY_BASE_H
#define UNDERSTUDY_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define UST_API extern "C" __attribute__((visibility("default")))
#else
#define UST_API extern __attribute__((visibility("default")))
#endif

/* The release that these headers belong to. UST_VERSION is 10203 for 1.2.3. */
#define UST_VERSION_MAJOR 0
#define UST_VERSION_MINOR 1
#define UST_VERSION_PATCH 0
#define UST_VERSION (UST_VERSION_MAJOR * 10000 + UST_VERSION_MINOR * 100 + UST_VERSION_PATCH)

/* The UST_VERSION of the library that is running. Any thread. */
UST_API uint32_t ust_version(void);

/* The result of a call, the result of a handler, and the reason an actor ended. */
typedef enum ust_status {
    UST_OK = 0,
    UST_EXIT = 1, /* returned by a handler: end this actor normally */

    UST_E_INVALID = 2,       /* a bad argument or option; ust_explain names it */
    UST_E_NO_MEMORY = 3,     /* an allocation failed */
    UST_E_LIMIT = 4,         /* a stated limit would be passed; ust_explain names it */
    UST_E_THREAD = 5,        /* a thread could not be started */
    UST_E_OS = 6,            /* the operating system refused; ust_explain says what */
    UST_E_NULL_HANDLE = 7,   /* a zeroed handle */
    UST_E_FOREIGN = 8,       /* a handle of another system or device */
    UST_E_DEAD = 9,          /* the actor has ended */
    UST_E_STALE = 10,        /* the ticket or request is over, or the buffer's context is lost */
    UST_E_FULL = 11,         /* a bounded mailbox or queue has no room */
    UST_E_OVERLOADED = 12,   /* the system's ceiling on queued bytes is reached */
    UST_E_TIMEOUT = 13,      /* the time allowed has passed */
    UST_E_SHUTDOWN = 14,     /* the system, supervisor or device is shutting down */
    UST_E_KILLED = 15,       /* ended without handling its remaining mail */
    UST_E_NAME_TAKEN = 16,   /* another actor has this name */
    UST_E_NOT_FOUND = 17,    /* no such name, child, kernel or job */
    UST_E_WOULD_BLOCK = 18,  /* a blocking call was made from a handler */
    UST_E_NOT_IN_ACTOR = 19, /* a call for handlers was made elsewhere */
    UST_E_RESTART_LIMIT = 20,
    UST_E_FAILED = 21,   /* a failure with no more specific status */
    UST_E_DECLINED = 22, /* returned by a start hook: it has nothing to do, which is no failure */

    UST_E_NO_DEVICE = 64,      /* no driver, or no such card */
    UST_E_NO_WORKER = 65,      /* understudy-worker is missing or of another release */
    UST_E_DEVICE_FAILED = 66,  /* the device has spent its restart budget */
    UST_E_DEVICE_MEMORY = 67,  /* the device is out of memory */
    UST_E_BAD_MODULE = 68,     /* the module image does not load */
    UST_E_BAD_ARGUMENTS = 69,  /* arguments do not fit the kernel's parameters */
    UST_E_BAD_SHAPE = 70,      /* grid, block or shared memory is out of range */
    UST_E_OUT_OF_RANGE = 71,   /* a range lies outside its buffer */
    UST_E_FREED = 72,          /* the buffer, module or kernel was freed */
    UST_E_SEALED = 73,         /* a job with a kernel would write to sealed memory */
    UST_E_SUSPECT = 74,        /* a fault may have damaged this buffer */
    UST_E_NOT_IDEMPOTENT = 75, /* a job marked idempotent overwrites its own input */
    UST_E_FAULT = 76,          /* a kernel faulted */
    UST_E_DEADLINE = 77,       /* a job ran past its deadline */
    UST_E_WORKER_LOST = 78,    /* the worker died, froze or wrote nonsense */
    UST_E_CANCELLED = 79,
    UST_E_DRIVER = 80,      /* another driver error; the context lives */
    UST_E_COMPILE = 81,     /* the source does not compile, or there is no compiler */
    UST_E_OPERATION = 82,   /* a native operation or hook returned an error; the context lives */
    UST_E_UNGUARDABLE = 83, /* guards are required, and the module or kernel cannot have them */
    UST_E_DEPENDENCY = 84,  /* a job that this was to run after was not done */

    UST_E_UNREACHABLE = 128, /* no server answers, nobody serves the name, or its node is silent */
    UST_E_DENIED = 129,      /* the server refused the credentials, or TLS failed */

    UST_E_USER = 1024, /* from here on, failure reasons of your own */
    UST_E_USER_LAST = 0x7fffffff
} ust_status;

/* The status's identifier, such as "UST_E_FULL". A static string. Any thread. */
UST_API const char *ust_status_name(ust_status status);

/* The status in words. If this thread's latest refused call returned `status`, the words name the
 * argument, field or limit at fault. A static string. Any thread. */
UST_API const char *ust_explain(ust_status status);

/* For code that is built on this library: returns `status`, and has ust_explain give `why` for it
 * on this thread. `why` is a static string, or NULL for the usual words. Any thread. */
UST_API ust_status ust_refuse(ust_status status, const char *why);

/* Nanoseconds. As an argument, 0 means "do not wait". In options, 0 means the default. */
typedef int64_t ust_duration;
#define UST_US(n) ((ust_duration)1000 * (n))
#define UST_MS(n) ((ust_duration)1000000 * (n))
#define UST_SECONDS(n) ((ust_duration)1000000000 * (n))
#define UST_FOREVER INT64_MAX

/* For counts and durations in options, where 0 would select the default. */
#define UST_NONE (-1)
/* For counts only. A duration with no limit is UST_FOREVER, and options refuse this for one. */
#define UST_UNLIMITED INT32_MAX

/* The monotonic clock that timers and deadlines use; but see testing.h. Any thread. */
UST_API ust_duration ust_now(void);

#ifdef __cplusplus
#pragma GCC system_header /* or g++ -Wextra warns of each field that is left to its default */
#endif

/* Structs that may grow begin with their size. UST_INIT sets it and zeroes the fields not named:
 *     ust_actor_options options = UST_INIT(ust_actor_options, .receive = on_message);
 * UST_REF makes a pointer to such a struct in place; each header has short forms of it.
 * UST_LITERAL, UST_ARRAY, ust_lend and ust_lend_array are for those forms, not for programs. */
#define UST_INIT(type, ...) \
    { .struct_size = sizeof(type), __VA_ARGS__ }

#ifndef __cplusplus
#define UST_LITERAL(type, ...) ((type){__VA_ARGS__})
#define UST_REF(type, ...) (&(type)UST_INIT(type, __VA_ARGS__))
#define UST_ARRAY(type, ...) ((const type[]){__VA_ARGS__})
#else
/* In C++, name fields in the order of their declaration. What UST_REF and UST_ARRAY point to lasts
 * only to the end of the statement, so write them inside the call that takes them. */
extern "C++" template <typename T> const T *ust_lend(const T &value) {
    return &value;
}
extern "C++" template <typename T, size_t N>
auto ust_lend_array(const T (&all)[N]) -> decltype(all) {
    return all;
}
#define UST_LITERAL(type, ...) (type{__VA_ARGS__})
#define UST_REF(type, ...) ust_lend(type UST_INIT(type, __VA_ARGS__))
#define UST_ARRAY(type, ...) ust_lend_array<type>({__VA_ARGS__})
#endif

#endif
