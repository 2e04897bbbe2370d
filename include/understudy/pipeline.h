/* A pipeline streams input of any size through a device, in chunks and in fixed memory. One chunk
 * is uploaded while another is computed and a third is downloaded. Results reach the sink in order
 * and once each, across any failover.
 *
 *     static ust_status compute(void *context, ust_chunk *chunk) {
 *         return ust_chunk_submit(chunk, UST_JOB(UST_STEPS(UST_LAUNCH(
 *             .kernel = invert, .grid = {blocks}, .block = {256},
 *             UST_ARGS(UST_IN(chunk->device_input), UST_OUT(chunk->device_result),
 *                      UST_VALUE(chunk->size))))));
 *     }
 *
 *     ust_pipeline_spawn(system, device,
 *                        UST_PIPELINE(.source = fill, .compute = compute, .sink = drain), &actor);
 *     ust_pipeline_run(system, actor, NULL);
 */
#ifndef UNDERSTUDY_PIPELINE_H
#define UNDERSTUDY_PIPELINE_H

#include "job.h"

/* A chunk as a callback sees it. It, its memory and its buffers are lent for that call. A callback
 * changes no field but the one that ust_pipeline_options names for it. */
typedef struct ust_chunk {
    size_t struct_size;
    uint64_t index;  /* from 0 */
    uint64_t offset; /* the bytes of input before it */
    void *input;     /* only the source may write here */
    size_t size;
    const void *result; /* for the sink */
    size_t result_size;
    ust_buffer device_input, device_result; /* for `compute` */
} ust_chunk;

#define UST_MAX_PIPELINE_SLOTS 64

/* The callbacks get `context`. Each of the first three runs in a handler on a thread of its own, so
 * it may block, though this library's blocking calls give UST_E_WOULD_BLOCK there. Mail to ust_self
 * is dropped. If it returns other than UST_OK, the run ends at that chunk with that status. */
typedef struct ust_pipeline_options {
    size_t struct_size;
    /* Writes up to `size` bytes to `input`, and lowers `size` if they are fewer. A `size` of 0 ends
     * the input. Once for each chunk, in order. Required. */
    ust_status (*source)(void *context, ust_chunk *chunk);
    /* Returns ust_chunk_submit for the job that turns `device_input` into `device_result`. It may
     * first set `result_size`. In any order, and perhaps several times for a chunk. Required. */
    ust_status (*compute)(void *context, ust_chunk *chunk);
    /* Takes `result`; `input` is still there too. Once for each chunk, in order. Required. */
    ust_status (*sink)(void *context, const ust_chunk *chunk);
    /* A run ends only when its callbacks have returned. If it fails or is stopped, this is called
     * once, on the thread of `compute`, to make a source return that waits or is about to. */
    void (*interrupt)(void *context);
    void *context;

    size_t chunk_size; /* default 4 MiB */
    /* Room for a result, and its size unless `compute` sets one. By default a result is as large as
     * its chunk. */
    size_t result_size;
    /* Chunks under way at once; default 8. Each slot holds a chunk and a result, in host buffers
     * and again in device buffers. */
    uint32_t slots;
    /* A chunk that was running when a context was lost runs again with none of the others beside
     * it, and after a fault or a hang its job is `alone`. The run ends when that is cut short this
     * many times; default 10. */
    uint32_t max_attempts;

    /* As in ust_actor_options. It is a temporary child, since it is good for one run: its
     * supervisor stops it in its turn, and does not restart it. */
    const char *name;
    ust_actor supervisor;
} ust_pipeline_options;
#define UST_PIPELINE(...) UST_REF(ust_pipeline_options, __VA_ARGS__)

/* How a run ended. */
typedef struct ust_pipeline_report {
    size_t struct_size;
    ust_status status; /* UST_OK if all the input was delivered */
    /* With a failure: UST_FAILED if a job or callback of the next chunk failed, UST_UNKNOWN if
     * that chunk has used up `max_attempts`, and otherwise UST_NOT_STARTED. */
    ust_outcome outcome;
    int32_t driver_error;
    uint64_t chunks;  /* that the sink took; so also the index of the chunk that failed */
    uint64_t bytes;   /* of input in those */
    uint64_t repeats; /* how often a chunk started over because a context was lost */
    char driver_name[64];
    char detail[1024]; /* the failure for people, with the chunk's index; otherwise empty */
} ust_pipeline_report;

/* Takes three streams and the slots' buffers, and makes an actor that is good for one run. It ends
 * with the run. ust_stop on it ends the run early, with the stop's reason, or UST_E_CANCELLED for
 * UST_OK; then jobs that are already running keep their buffers until they end. Any thread. */
UST_API ust_status ust_pipeline_spawn(ust_system *system, ust_device *device,
                                      const ust_pipeline_options *options, ust_actor *pipeline);

/* The request that starts the run, for ust_ask and ust_inbox_ask, with sizeof(ust_pipeline_report)
 * in a size_t. Its reply has the run's status and that report. By then its streams and buffers are
 * freed, and no callback runs or will. The run outlives a timeout or the asker's death: then stop
 * the actor, and keep `context` valid until it has died. A reply that is not the run's, such as
 * UST_E_DEAD, has no data. */
#define UST_ASK_PIPELINE_RUN (UST_MSG_LIBRARY + 2)

/* Makes that request and returns the reply's status. Fills `report`, which may be NULL, and whose
 * struct_size the caller has set. Blocks. */
UST_API ust_status ust_pipeline_run(ust_system *system, ust_actor pipeline,
                                    ust_pipeline_report *report);

/* Submits the chunk's job; only from `compute`, with the pointer that it was given, and once in a
 * call. The job may overwrite `device_input`. It may run more than once, so it should write only to
 * the chunk's buffers and to scratch. Its `idempotent`, `warm_up` and `coalesce` are ignored. */
UST_API ust_status ust_chunk_submit(ust_chunk *chunk, const ust_job *job);

#endif
