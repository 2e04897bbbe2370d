/* Jobs: sequences of copies and launches that run, complete and are replayed as one.
 *
 *     ust_submit(device, stream,
 *                UST_JOB(UST_STEPS(UST_COPY(.to = UST_SCRATCH, .from = in, .size = bytes),
 *                                  UST_LAUNCH(.kernel = scale, .grid = {blocks}, .block = {256},
 *                                             UST_ARGS(UST_IN(UST_SCRATCH), UST_OUT(out),
 *                                                      UST_VALUE(count)))),
 *                        .scratch_size = bytes, .idempotent = true),
 *                UST_TO(ust_self(system), tag));
 *
 * Jobs that share a buffer which one of them writes run in the order of their submission, on any
 * streams and across any failover, so declare every read and write. In C++, write the job inside
 * the call, as here: see UST_REF. */
#ifndef UNDERSTUDY_JOB_H
#define UNDERSTUDY_JOB_H

#include "device.h"

#define UST_MAX_STEPS 64       /* in a job */
#define UST_MAX_ARGS 64        /* in a launch */
#define UST_MAX_ARG_BYTES 4096 /* in a launch */
#define UST_MAX_FURTHER 64     /* in a launch */

/* As a buffer: the job's own `scratch_size` bytes on the card. */
#define UST_SCRATCH_ID UINT64_MAX
#define UST_SCRATCH UST_LITERAL(ust_buffer, UST_SCRATCH_ID, UST_SCRATCH_ID)

typedef enum ust_access {
    UST_BY_VALUE = 0,
    UST_READ = 1,
    UST_WRITE = 2,
    UST_READ_WRITE = 3
} ust_access;

/* A kernel's argument: `size` bytes at `value`, or the address of `buffer` plus `offset`. With a
 * buffer, `size` is how much the kernel touches, and 0 means all the rest. */
typedef struct ust_arg {
    size_t struct_size;
    ust_access access;
    ust_buffer buffer;
    size_t offset;
    const void *value;
    size_t size;
} ust_arg;
#define UST_VALUE(lvalue) UST_INIT(ust_arg, .value = &(lvalue), .size = sizeof(lvalue))
/* Each takes a buffer, which `.offset = ` and `.size = ` may follow. */
#define UST_IN(...) UST_INIT(ust_arg, .access = UST_READ, .buffer = __VA_ARGS__)
#define UST_OUT(...) UST_INIT(ust_arg, .access = UST_WRITE, .buffer = __VA_ARGS__)
#define UST_INOUT(...) UST_INIT(ust_arg, .access = UST_READ_WRITE, .buffer = __VA_ARGS__)
#define UST_ARGS(...)                        \
    .args = UST_ARRAY(ust_arg, __VA_ARGS__), \
    .arg_count = sizeof(UST_ARRAY(ust_arg, __VA_ARGS__)) / sizeof(ust_arg)
#define UST_FURTHER(...)                        \
    .further = UST_ARRAY(ust_arg, __VA_ARGS__), \
    .further_count = sizeof(UST_ARRAY(ust_arg, __VA_ARGS__)) / sizeof(ust_arg)

/* `y` and `z` default to 1. */
typedef struct ust_dim3 {
    uint32_t x, y, z;
} ust_dim3;

typedef enum ust_step_kind {
    UST_STEP_LAUNCH = 0,
    UST_STEP_COPY = 1, /* between buffers of any kinds; the ranges may not overlap */
    UST_STEP_ZERO = 2
} ust_step_kind;

typedef struct ust_step {
    size_t struct_size;
    ust_step_kind kind;

    uint32_t shared_bytes; /* dynamic shared memory of each block */
    ust_kernel kernel;
    ust_dim3 grid, block;
    const ust_arg *args;
    size_t arg_count;

    ust_buffer to, from;
    size_t to_offset, from_offset;
    size_t size; /* in bytes; with 0 the step does nothing */

    /* Buffers that a launch reaches through pointers in memory or in a struct. They are not passed
     * to it, and otherwise count as its arguments do: for order, for damage and for guards. */
    const ust_arg *further;
    size_t further_count;
} ust_step;
#define UST_LAUNCH(...) UST_INIT(ust_step, .kind = UST_STEP_LAUNCH, __VA_ARGS__)
/* Of a native operation, which has no shape: see native.h. */
#ifndef __cplusplus
#define UST_CALL(...) UST_LAUNCH(.grid = {.x = 1}, .block = {.x = 1}, __VA_ARGS__)
#else
/* For UST_CALL, not for programs. */
static inline ust_step ust_shapeless(ust_step step) {
    step.grid.x = step.block.x = 1;
    return step;
}
#define UST_CALL(...) ust_shapeless(UST_LAUNCH(__VA_ARGS__))
#endif
#define UST_COPY(...) UST_INIT(ust_step, .kind = UST_STEP_COPY, __VA_ARGS__)
#define UST_ZERO(...) UST_INIT(ust_step, .kind = UST_STEP_ZERO, __VA_ARGS__)
#define UST_STEPS(...)                         \
    .steps = UST_ARRAY(ust_step, __VA_ARGS__), \
    .step_count = sizeof(UST_ARRAY(ust_step, __VA_ARGS__)) / sizeof(ust_step)

/* Jobs of one launch and no scratch that queue up on a stream can go to the card as one graph, of
 * up to 256, at a fraction of the cost. Each still gets its own completion, in order, when the
 * whole graph has run. The members share one deadline, and if the context is lost all were
 * "running". */
typedef enum ust_coalesce {
    UST_COALESCE_AUTO = 0, /* if it is idempotent, and its kernel lately takes at most 100 us */
    UST_COALESCE_ALWAYS = 1,
    UST_COALESCE_NEVER = 2
} ust_coalesce;

typedef struct ust_job {
    size_t struct_size;
    const ust_step *steps;
    size_t step_count; /* with none, the job completes after those before it on its stream */
    size_t scratch_size;
    /* Running it twice does no harm, so it is run again if its context is lost under it. Otherwise
     * it runs at most once. Refused if the job overwrites its own input. */
    bool idempotent;
    /* Once done, it is kept, and each later worker runs it before it counts as ready; until a
     * module or buffer that it names is freed, or it faults. Keep what it reads valid. It may write
     * only to scratch, and name no device buffer. */
    bool warm_up;
    /* It waits for the running jobs and for older ones that are ready, and no other starts in its
     * context until it ends. So a fault or a missed deadline is known to be its own, even if it is
     * not idempotent. Unless it is `timed`, the step at fault is known too. */
    bool alone;
    ust_coalesce coalesce;
    /* How long it may run, not counting waiting. Default: the device's. May be UST_FOREVER. */
    ust_duration deadline;

    uint32_t max_attempts; /* if it is idempotent; default: the device's */
    uint32_t timed;        /* a flag: its completion has `card_time`, and it is not coalesced */
} ust_job;
#define UST_JOB(...) UST_REF(ust_job, __VA_ARGS__)

/* Copies the job, with its arguments' values, and queues it on `stream`. */
UST_API ust_status ust_submit(ust_device *device, ust_stream stream, const ust_job *job,
                              ust_address address);

typedef enum ust_cancel_mode {
    UST_CANCEL_WAITING = 0,  /* only if it has not been handed to the worker */
    UST_CANCEL_RUNNING = 1,  /* else by its guards, or by killing the worker and the context */
    UST_CANCEL_UNSTARTED = 2 /* only if it waits, and none of it can have run in a lost context */
} ust_cancel_mode;

/* Cancels the unfinished jobs that were submitted with `address`. Each still gets its completion:
 * UST_E_CANCELLED, unless it finishes first. Gives UST_E_NOT_FOUND if none could be cancelled. */
UST_API ust_status ust_job_cancel(ust_device *device, ust_address address, ust_cancel_mode mode);

#endif
