/* One run of a pipeline: the state of its actor, which two callback actors borrow to call the
 * source and the sink. The actor outlives them.
 *
 * Chunk N has slot N % slots from when the source is asked for it until the sink has taken it. A
 * slot has one job or request out at most, and takes its next step when that has succeeded. So
 * nothing follows a failed job, and no buffer is touched while a lost worker may be using it. Jobs
 * and requests are tagged with their chunk's index, from a random base: `compute` runs as the
 * actor, so the answers to what it asks of others come here too. */
#ifndef SERVICES_PIPELINE_RUN_H
#define SERVICES_PIPELINE_RUN_H

#include <semaphore.h>

#include <understudy/pipeline.h>

#include "gpu/job/retry.h"

/* The first three are jobs, and each has a stream. */
enum stage { STAGE_UPLOAD, STAGE_COMPUTE, STAGE_DOWNLOAD, STAGE_SINK, STAGE_SOURCE };
enum { JOB_STAGES = STAGE_SINK };

/* A callback actor writes `chunk` and `answer` while it has a request for them, and the actor all
 * else. */
struct slot {
    ust_chunk chunk;   /* without the device buffers */
    ust_status answer; /* of the source or the sink */
    enum stage stage;
    bool submitted; /* the stage's job */
    bool alone;     /* no other job of the run could be beside it */
    bool accused;   /* its compute job was running at a fault or a hang */
    ust_buffer host_input, host_result, device_input, device_result;
    uint64_t faults; /* the device's, just before the device buffers were asked for */
};

/* From its spawn until it posts `gone`, the callback actor alone writes `chunks`, `bytes` and
 * `done`. */
struct callback_actor {
    struct run *run;
    ust_actor actor;
    sem_t gone;
    uint64_t chunks, bytes;
    bool done;
};

struct run {
    /* Constant once the run has begun. */
    ust_system *system;
    ust_device *device;
    ust_pipeline_options options;
    ust_actor actor;
    uint64_t first_tag;
    ust_stream streams[JOB_STAGES];

    enum { RUN_IDLE, RUN_FLOWING, RUN_CUT, RUN_OVER } phase;
    ust_request request;
    size_t report_size; /* as its asker knows the struct */
    struct callback_actor source, sink;
    /* Counts of chunks: taken by the sink <= offered to it <= asked of the source. */
    uint64_t delivered, offered, asked;
    uint64_t end;             /* the first chunk not to be delivered; `report` says why */
    uint64_t suspect_until;   /* chunks before this one run one at a time */
    struct attempts attempts; /* runs alone that were lost, since a result last came back */
    uint32_t jobs;            /* submitted and not completed */
    uint32_t requests;        /* made of the callback actors and not answered */
    bool retry_is_set, awaits_room;
    ust_pipeline_report report;
    struct slot slots[UST_MAX_PIPELINE_SLOTS];
};

static inline struct slot *slot_of(struct run *run, uint64_t index) {
    return &run->slots[index % run->options.slots];
}

static inline ust_address address_for(const struct run *run, uint64_t index) {
    return UST_TO(run->actor, run->first_tag + index);
}

/* slot.c */
/* If it fails, the slot still has to be closed. */
ust_status slot_open(const struct run *run, struct slot *slot);
void slot_close(const struct run *run, struct slot *slot);
/* Gives it new device buffers. */
ust_status slot_renew(const struct run *run, struct slot *slot);
/* Whether a context has been lost since then. */
bool slot_may_be_stale(const struct run *run, const struct slot *slot);
/* Submits the job of its stage, and returns the device's answer. If the program's `compute` is at
 * fault instead, `blame` gets words for that. */
ust_status slot_submit(const struct run *run, struct slot *slot, const char **blame);

/* callback_actor.c */
ust_status callback_actors_spawn(struct run *run);
ust_status callback_actor_ask(const struct callback_actor *callee, uint64_t index);
/* Blocks until its callback has returned for the last time. */
void callback_actor_dismiss(struct callback_actor *callee);

/* flow.c */
/* Starts all that can start. */
void flow_advance(struct run *run);
void flow_on_reply(struct run *run, uint64_t index, ust_status status);
void flow_on_completion(struct run *run, uint64_t index, const ust_completion *job);
/* Takes no more input. */
void flow_interrupt(struct run *run);
/* Gives up the chunks from `index` on, unless an earlier one already ends the run. */
void flow_cut(struct run *run, uint64_t index, ust_outcome outcome, ust_status status,
              const char *why);

#endif
