/* A system: the threads and memory that a set of actors runs on. A process may have several. */
#ifndef UNDERSTUDY_SYSTEM_H
#define UNDERSTUDY_SYSTEM_H

#include "base.h"

typedef struct ust_system ust_system;

/* Handles are opaque values: copy them freely and never free them. Zeroed means "none". One that
 * is stale, or from another system, is refused and never reaches a later owner of its slot. */
typedef struct ust_actor {
    uint64_t system, id;
} ust_actor;

/* Names a request until it is answered. */
typedef struct ust_request {
    uint64_t system, id;
} ust_request;

/* Message types below UST_MSG_LIBRARY are yours. From there on are the requests that the library's
 * own actors answer. Only the runtime can send those from UST_MSG_RESERVED on.
 *
 * A UST_ASK_* request is answered with a struct that may grow, so its payload is a size_t: that
 * struct's size in your program, at most 4096. Whatever the library's release, the struct comes
 * back in just that size, cut or padded with zeroes. Another payload gets UST_E_INVALID.
 *     size_t size = sizeof info;
 *     ust_ask_wait(system, node, UST_ASK_NODE_INFO, &size, sizeof size, timeout, &info, &size);
 * Structs in other messages have the library's size: read them in place, or assign them. */
#define UST_MSG_LIBRARY 0x7ffe0000U
#define UST_MSG_RESERVED 0x7fff0000U
#define UST_MSG_REPLY (UST_MSG_RESERVED + 1)      /* tag, status, from, data */
#define UST_MSG_TIMER (UST_MSG_RESERVED + 2)      /* tag */
#define UST_MSG_DOWN (UST_MSG_RESERVED + 3)       /* tag, from, and the reason in status */
#define UST_MSG_LINK_DOWN (UST_MSG_RESERVED + 4)  /* from, and the reason in status */
#define UST_MSG_ROOM (UST_MSG_RESERVED + 5)       /* tag, from; UST_E_DEAD if `from` ended */
#define UST_MSG_FD (UST_MSG_RESERVED + 6)         /* tag, and data is a ust_fd_event */
#define UST_MSG_COMPLETION (UST_MSG_RESERVED + 7) /* tag, status, and data is a ust_completion */
#define UST_MSG_DEVICE (UST_MSG_RESERVED + 8)     /* tag, and data is a ust_device_info */

/* A message as its receiver sees it. It and `data` last until the handler returns. Fields that
 * its type does not use are zero. */
typedef struct ust_message {
    size_t struct_size;
    uint32_t type;
    ust_status status;
    const void *data; /* a copied payload is aligned to 8 bytes */
    size_t size;
    uint64_t tag;          /* what the receiver passed when it asked for this message */
    ust_actor from;        /* whom a reply or notice is about; who asked, in a request */
    ust_request request;   /* in a request: pass it to ust_reply, now or later */
    ust_duration deadline; /* in a request: when it times out, by ust_now; or UST_FOREVER */
} ust_message;

typedef enum ust_log_level {
    UST_LOG_INFO = 1,
    UST_LOG_WARNING = 2,
    UST_LOG_ERROR = 3,
    UST_LOG_OFF = 4
} ust_log_level;

#define UST_MAX_THREADS 1024

/* The hooks run on any thread, several at once, and get `context`. */
typedef struct ust_system_options {
    size_t struct_size;
    uint32_t threads;        /* default: the CPUs that affinity and the cgroup quota allow */
    ust_log_level log_level; /* least level logged; default UST_LOG_WARNING */
    size_t stack_size;       /* of each thread that runs handlers; default: the C library's */
    /* Sends fail past about this many queued bytes. Default: half of the memory that the machine
     * and the cgroup allow. At least 1 MiB; SIZE_MAX for no ceiling. Unread completions are
     * counted apart, against the same number. */
    size_t max_queued_bytes;
    /* Each defaults to 2^23, is at most 2^30, and reserves about 200 bytes of addresses apiece.
     * Under RLIMIT_AS the default is at most one for each 4 KiB of that limit. */
    uint32_t max_actors;      /* actors and inboxes alive, or ended with mail still to discard */
    uint32_t max_tickets;     /* timers, monitors, watches and requests pending at once */
    ust_duration stuck_after; /* log a handler that runs this long; default 5 s */
    /* Snapshots give the depth of every mailbox, and each send costs what one to a bounded mailbox
     * does. */
    bool count_mail;

    void *context;
    /* One line of UTF-8, with no newline. It must not call the library. Default: stderr.
     * Lines about a running device or a stuck handler come a moment later, from a thread of their
     * own, so a hook that blocks holds up no job or timer. Up to 1,024 wait, and a last line counts
     * the rest. A shutdown waits for them, but for stderr only until it has taken nothing for 1 s.
     */
    void (*log)(void *context, ust_log_level level, const char *line);
    /* Gets each accepted message that will never be handled. It may send, but not block. */
    void (*dead_letter)(void *context, ust_actor to, const ust_message *message);
    /* Both or neither. `alignment` is a power of two, up to 2 MiB. They must not call the library.
     * Default: jemalloc if the program links it, else the C library. */
    void *(*allocate)(void *context, size_t size, size_t alignment);
    void (*deallocate)(void *context, void *memory);

    /* Any but 0 makes it a system that a test steps by hand: see testing.h. */
    uint64_t test_seed;
} ust_system_options;
#define UST_SYSTEM(...) UST_REF(ust_system_options, __VA_ARGS__)

/* Starts a system. `options` may be NULL. Any thread. */
UST_API ust_status ust_system_create(const ust_system_options *options, ust_system **system);

/* Gives one line, as printf makes it, to the log hook, cut to 1,023 bytes. Any thread. */
UST_API void ust_log(ust_system *system, ust_log_level level, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Stops every actor after the mail it already has, supervised ones through their supervisors, and
 * joins the threads. The nodes of cluster.h drain first, while all else goes on, and within the
 * same `timeout`. From then on spawns, and sends from outside handlers, give UST_E_SHUTDOWN.
 * When `timeout` passes it returns UST_E_TIMEOUT, and the actors that remain skip their mail and
 * end as soon as their handlers return. May be repeated. Not from a handler. */
UST_API ust_status ust_system_shutdown(ust_system *system, ust_duration timeout);

/* Frees the system with its inboxes and devices, after a shutdown with a timeout of 5 s if none
 * has finished. Waits for handlers that are still running. No other thread may be in a call on
 * this system, or make one later. NULL is allowed. Not from a handler. */
UST_API ust_status ust_system_destroy(ust_system *system);

#endif
