/* A batcher is an actor that gathers requests into jobs. Callers just ask it, with any type and
 * payload, and each gets a reply of its own. When a batch faults it is split until the poison
 * request is alone, and the others succeed.
 *
 *     static ust_status submit(void *context, const ust_batch *batch) {
 *         for (uint32_t i = 0; i < batch->count; i++)
 *             memcpy(&inputs[batch->slot][i], batch->requests[i]->data, sizeof(struct input));
 *         return ust_submit(device, stream, UST_JOB(..., .idempotent = true), batch->address);
 *     }
 *
 *     static ust_status answer(void *context, const ust_batch *batch, uint32_t index,
 *                              const void **data, size_t *size) {
 *         *data = &outputs[batch->slot][index];
 *         *size = sizeof(struct output);
 *         return UST_OK;
 *     }
 *
 *     ust_batcher_spawn(system, UST_BATCHER(.submit = submit, .answer = answer), &batcher);
 */
#ifndef UNDERSTUDY_BATCHER_H
#define UNDERSTUDY_BATCHER_H

#include "job.h"

#define UST_MAX_BATCH_SIZE 65536 /* requests in a batch */
#define UST_MAX_BATCH_SLOTS 64   /* in flight */

/* It and its requests are lent for one call. */
typedef struct ust_batch {
    size_t struct_size;
    uint32_t slot;  /* below `slots`: which buffers to use. No other batch has it meanwhile */
    uint32_t count; /* from 1 to `max_size` */
    const ust_message *const *requests;
    ust_address address; /* for its completion */
} ust_batch;

/* The callbacks get `context`. They run in the batcher's handler, so one at a time, and must not
 * block. None runs after its final death. */
typedef struct ust_batcher_options {
    size_t struct_size;
    /* Any status but UST_OK is the reply to this request, which joins no batch. May be NULL. */
    ust_status (*check)(void *context, const ust_message *request);
    /* Returns UST_OK if exactly one completion will come to `address`. After UST_E_FULL it is
     * called again later; any other status is the reply to all of the batch. A request may be
     * submitted several times, in different company, but not once its caller has stopped waiting.
     * If batches keep state on the device, set it again here when a job is refused with
     * UST_E_SUSPECT: a contained fault calls no restore hook. Required. */
    ust_status (*submit)(void *context, const ust_batch *batch);
    /* Once for each request of a batch that is done. Returns the reply's status, and may set its
     * payload, which is copied before the next callback. Required. */
    ust_status (*answer)(void *context, const ust_batch *batch, uint32_t index, const void **data,
                         size_t *size);
    void *context;

    ust_duration max_wait; /* of a request for company; default 1 ms; may be UST_NONE */
    uint32_t max_size;     /* of a batch; default 64 */
    uint32_t slots;        /* batches in flight; default 2 */
    /* Requests that wait for a slot, past which the reply is UST_E_FULL. At least `max_size`;
     * default 64 times that. */
    uint32_t max_waiting;
    /* A poisoned batch is split into this many parts, or into single requests if they are fewer.
     * Each split costs a worker, and each part only a job. At least 2; default 256. */
    uint32_t parts;
    /* A batch whose outcome is unknown runs again, with no other in flight, and the last time as
     * single requests. After this many such outcomes, the reply is UST_E_WORKER_LOST. Default 3. */
    uint32_t max_attempts;

    const char *name; /* as in ust_actor_options */
    ust_actor supervisor;

    /* If set, the reply to a request whose job has failed has a payload: the completion's
     * `driver_name` and then the start of its `detail`, each with its zero. */
    uint64_t explain_failures;
} ust_batcher_options;
#define UST_BATCHER(...) UST_REF(ust_batcher_options, __VA_ARGS__)

/* A request that could not meet its deadline behind those that wait gets UST_E_OVERLOADED. A batch
 * that is one idempotent job is cancelled if all its callers have gone before it is handed to a
 * worker.
 *
 * When an incarnation ends, the requests that it holds get UST_E_SHUTDOWN, or UST_E_DEAD if it
 * failed or was killed. Their jobs run on, and keep their slots from the next incarnation until
 * they end. After the final death, free the slots' buffers, or wait for the device before using
 * them again. Any thread. */
UST_API ust_status ust_batcher_spawn(ust_system *system, const ust_batcher_options *options,
                                     ust_actor *batcher);

#endif
