/* A fixed set of pinned host buffers that actors and threads take turns with.
 *
 * A buffer is leased to a holder: `inbox`, or if that is NULL the calling incarnation. The lease
 * ends when it is released, when the inbox is closed, or when the incarnation ends, after its stop
 * hook. Each lease has a handle of its own, which every call refuses with UST_E_FREED from then on.
 * The buffer goes to its next holder once the jobs that name it have ended too.
 *
 * No call blocks, and one that returns an error has done nothing and sends nothing. Those that take
 * `inbox` are for the thread that uses it, or with NULL for handlers; the rest, for any thread. */
#ifndef UNDERSTUDY_BUFFER_POOL_H
#define UNDERSTUDY_BUFFER_POOL_H

#include "device.h"
#include "inbox.h"

/* An opaque value, as ust_buffer is. It and its leases stay good when the context is rebuilt. */
typedef struct ust_buffer_pool {
    uint64_t device, id;
} ust_buffer_pool;

#define UST_MAX_BUFFER_POOL_COUNT 65536
#define UST_MAX_BUFFER_POOL_BYTES ((size_t)1 << 40) /* in all its buffers */

typedef struct ust_buffer_pool_options {
    size_t struct_size;
    uint32_t count; /* required */
    size_t size;    /* of each buffer; required */
} ust_buffer_pool_options;
#define UST_BUFFER_POOL(...) UST_REF(ust_buffer_pool_options, __VA_ARGS__)

/* The pool may be used at once, and the completion says whether its memory could be pinned. If not,
 * that error also ends its waits, later requests, and the jobs that name its buffers. */
UST_API ust_status ust_buffer_pool_create(ust_device *device,
                                          const ust_buffer_pool_options *options,
                                          ust_address address, ust_buffer_pool *pool);

/* Ends its waits with UST_E_FREED. Leases stay good, and the memory goes with the last of them.
 * Every pool is freed once, also one that could not be pinned, or by the system's destruction. */
UST_API ust_status ust_buffer_pool_free(ust_device *device, ust_buffer_pool pool);

typedef struct ust_buffer_pool_lease {
    size_t struct_size;
    ust_buffer buffer; /* a host buffer, but not for ust_buffer_free */
    /* Valid until the lease ends, and as its last holder left it. Aligned to 256 bytes, and to a
     * page if `size` is a multiple of one. */
    void *data;
    size_t size;
} ust_buffer_pool_lease;

/* Asks for a buffer: first come, first served. Exactly one UST_MSG_REPLY with `tag` follows, even
 * to a full mailbox. With UST_OK its data is a ust_buffer_pool_lease. Otherwise it has none, and
 * says UST_E_TIMEOUT, UST_E_FREED, UST_E_SHUTDOWN, UST_E_DEVICE_FAILED or why pinning failed.
 * Cancelling `ticket`, which may be NULL, gives up the wait, or the buffer in a queued reply. */
UST_API ust_status ust_buffer_pool_acquire(ust_device *device, ust_buffer_pool pool,
                                           ust_inbox *inbox, ust_duration timeout, uint64_t tag,
                                           ust_ticket *ticket);

/* Fills `lease`, whose struct_size the caller has set, or gives UST_E_TIMEOUT if no buffer is
 * available. None is while others wait. */
UST_API ust_status ust_buffer_pool_try(ust_device *device, ust_buffer_pool pool, ust_inbox *inbox,
                                       ust_buffer_pool_lease *lease);

/* Ends a lease, whoever holds it. Jobs already submitted still run. */
UST_API ust_status ust_buffer_pool_release(ust_device *device, ust_buffer buffer);

/* Makes the caller the holder of a lease that was passed to it. Do this before touching the data:
 * until then, the end of the old holder would give the buffer to somebody else. */
UST_API ust_status ust_buffer_pool_adopt(ust_device *device, ust_buffer buffer, ust_inbox *inbox);

/* All of it is exact, and of one instant. */
typedef struct ust_buffer_pool_info {
    size_t struct_size;
    uint32_t count;
    uint32_t available; /* buffers with no lease and no unfinished job */
    uint32_t waiting;

    /* Since the pool was made, or last reset. */
    uint32_t least_available, most_available;
    uint64_t requests;       /* acquires and tries */
    uint64_t acquires;       /* leases given, to either */
    uint64_t misses;         /* tries that found no buffer */
    uint64_t waits;          /* acquires that found none */
    uint64_t timeouts;       /* waits that ended so; each adds its timeout to `total_wait` */
    ust_duration total_wait; /* of the waits that have ended, in any way; stops at UST_FOREVER */
    double starvation;       /* `misses` and `waits` over `requests`, or 0 if there are none */
} ust_buffer_pool_info;

/* Fills `info`, whose struct_size the caller has set. With `reset`, the metrics start over in the
 * same step, so that successive readings add up. */
UST_API ust_status ust_buffer_pool_query(ust_device *device, ust_buffer_pool pool, bool reset,
                                         ust_buffer_pool_info *info);

#endif
