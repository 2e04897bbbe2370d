/* A pool of devices that takes jobs as one device does, and gives each to a member that is ready.
 *
 * The pool has modules, kernels and buffers of its own, which exist on every member, and whose
 * handles are good only in the calls here. A job that names only those can run anywhere, and moves
 * if its member is lost before it has begun. One that names a member's own kernel or buffer is tied
 * to that member; keep such handles until the job's completion.
 *
 * The rules at the head of device.h hold here too, but a restore hook must not call the pool. A
 * request gives UST_E_DEVICE_FAILED only when every member that could serve it has failed. A member
 * that is revived is given what it has missed. */
#ifndef UNDERSTUDY_DEVICE_POOL_H
#define UNDERSTUDY_DEVICE_POOL_H

#include "job.h"

/* Valid until the system is destroyed. */
typedef struct ust_device_pool ust_device_pool;

#define UST_MAX_DEVICE_POOL_SIZE 64
/* As a count: each card that CUDA_VISIBLE_DEVICES shows; on `host`, one device. */
#define UST_ALL_DEVICES UINT32_MAX

typedef enum ust_placement {
    UST_LEAST_LOADED = 0, /* fewest unfinished jobs, also those submitted to it directly */
    UST_ROUND_ROBIN = 1
} ust_placement;

typedef struct ust_device_pool_options {
    size_t struct_size;
    const uint32_t *ordinals; /* `count` of them, which may repeat; default 0, 1, 2 and so on */
    /* For every member, so with no `ordinal` or `name`. The pool takes `max_pending` unfinished
     * jobs and copies for each member, and has `shutdown_timeout` for them when it is stopped. */
    const ust_device_options *device;
    ust_placement placement;
    uint32_t streams; /* that the pool takes on each member, and uses in turn; default 1 */
    /* The members' actors are named "NAME/0", "NAME/1" and so on, also in logs and metrics.
     * Default: "pool1", or the next such that is free. */
    const char *name;
} ust_device_pool_options;
#define UST_DEVICE_POOL(...) UST_REF(ust_device_pool_options, __VA_ARGS__)

/* Opens `count` devices, all on one backend. `host` has as many as are asked for. On failure, none
 * stays open, and `why` (which may be NULL) gets one line on the cause. `options` may be NULL.
 * Blocks. */
UST_API ust_status ust_device_pool_open(ust_system *system, uint32_t count,
                                        const ust_device_pool_options *options,
                                        ust_device_pool **pool, char *why, size_t why_size);

/* ust_stop on it closes the pool: it refuses new work, finishes or fails the rest, closes the
 * members, and then dies. ust_kill does not finish. */
UST_API ust_actor ust_device_pool_actor(const ust_device_pool *pool);

UST_API uint32_t ust_device_pool_size(const ust_device_pool *pool);
/* An ordinary device, or NULL past the last. */
UST_API ust_device *ust_device_pool_member(const ust_device_pool *pool, uint32_t index);

/* ---- As in device.h, on every member. The one completion comes when all have answered. ---- */

UST_API ust_status ust_device_pool_module_load(ust_device_pool *pool, const void *image,
                                               size_t size, ust_address address,
                                               ust_module *module);
UST_API ust_status ust_device_pool_module_compile(ust_device_pool *pool, const ust_source *source,
                                                  ust_address address, ust_module *module);
UST_API ust_status ust_device_pool_module_free(ust_device_pool *pool, ust_module module);
UST_API ust_status ust_device_pool_kernel_find(ust_device_pool *pool, ust_module module,
                                               const char *name, ust_address address,
                                               ust_kernel *kernel);
/* `guarded` is set only if it is so on each member that has the kernel. */
UST_API ust_status ust_device_pool_kernel_query(ust_device_pool *pool, ust_kernel kernel,
                                                ust_kernel_info *info);

/* UST_MEMORY_HOST is one piece of memory that all members map. UST_MEMORY_SEALED has a replica on
 * each. Buffers of the other kinds belong to one member, so make them there. */
UST_API ust_status ust_device_pool_buffer_alloc(ust_device_pool *pool, ust_memory memory,
                                                size_t size, ust_address address,
                                                ust_buffer *buffer);
UST_API ust_status ust_device_pool_buffer_free(ust_device_pool *pool, ust_buffer buffer);
UST_API ust_status ust_device_pool_buffer_data(ust_device_pool *pool, ust_buffer buffer,
                                               void **data);

/* ---- Work ---- */

/* As ust_submit. The completion's `from` is the DeviceActor of the member that had the job last.
 *
 * Jobs and copies of the pool that share a buffer which one of them writes run in the order of
 * their submission, so give each job in flight an output buffer of its own. Others have no order.
 * A job that has to wait is checked in full only later, so a refusal may come as its completion.
 *
 * A warm-up runs on every member, unless it is tied. So does a job that fills a sealed buffer of
 * the pool; it must not be tied, nor write to a host buffer. */
UST_API ust_status ust_device_pool_submit(ust_device_pool *pool, const ust_job *job,
                                          ust_address address);

/* As ust_job_cancel, wherever in the pool the jobs are. Warm-ups, fills of sealed buffers and
 * copies between members are not cancelled. */
UST_API ust_status ust_device_pool_cancel(ust_device_pool *pool, ust_address address,
                                          ust_cancel_mode mode);

/* Does `&(ust_step)UST_COPY(...)`, of any size, between any buffers of the pool or its members.
 * From one member to another it passes through 8 MiB of host memory for each pair that copies at
 * the same time, and at most 16 MiB a member. The pool keeps that until it is closed. */
UST_API ust_status ust_device_pool_copy(ust_device_pool *pool, const ust_step *copy,
                                        ust_address address);

/* Completes after every request that the pool has accepted so far, however those end. Later ones do
 * not wait for it. */
UST_API ust_status ust_device_pool_after_all(ust_device_pool *pool, ust_address address);

#endif
