/* A system and a device with the kernels of kernels.h, streams and sealed data: what the GPU
 * benchmarks and the chaos run work on. Failures, and waits past PATIENCE, end the run. */
#ifndef BENCH_GPU_RIG_H
#define BENCH_GPU_RIG_H

#include "kernels.h"
#include "suite.h"

#define PATIENCE UST_SECONDS(30)
#define MIB ((uint64_t)1 << 20)

/* Sleeps until `condition` holds. `what` completes "waited for". */
#define AWAIT(condition, what)                                  \
    for (ust_duration awaited_since = ust_now(); !(condition);) \
    pause_awaiting(awaited_since, what)
void pause_awaiting(ust_duration since, const char *what);

struct desk {
    ust_buffer buffer;
    struct slot *slots;
};

/* Written by the main thread, before any actor reads it. */
struct rig {
    ust_system *system;
    ust_device *device;
    ust_inbox *inbox; /* the main thread's */
    ust_device_info opened;
    uint32_t standbys;
    bool guarded;
    ust_kernel kernels[KERNELS];
    ust_stream streams[STREAMS];
    ust_buffer sealed;
    uint64_t words; /* in `sealed` */
    struct desk desk;
    struct desk targets[STREAMS]; /* of bad jobs; `desk` itself, unless guarded */
};

/* `device` is "auto", "host" or "cuda". */
void rig_open(struct rig *rig, const char *device, uint32_t threads, ust_device_options options);
void rig_close(struct rig *rig);

static inline bool rig_has_card(const struct rig *rig) {
    return rig->opened.backend == UST_BACKEND_CUDA;
}

/* Main thread. Each waits until it is done; jobs go on the first stream. */
ust_buffer rig_allocate(const struct rig *rig, ust_memory memory, size_t size);
ust_module rig_load(const struct rig *rig, const char *file); /* beside the program */
/* This backend's build of gpu/NAME.cu. With guards, a kernel that can have none is not found. */
ust_module rig_load_kernels(const struct rig *rig, const char *name, ust_guard guard);
ust_kernel rig_find(const struct rig *rig, ust_module module, const char *name);
void rig_run(const struct rig *rig, const ust_job *job, const char *what);
void rig_copy(const struct rig *rig, ust_buffer to, ust_buffer from, size_t size);

void *rig_data(const struct rig *rig, ust_buffer buffer);
bool rig_is_guarded(const struct rig *rig, ust_kernel kernel);

/* Allocates and fills the sealed data, and registers a warm-up that reads it, if there is a standby
 * to run that. */
void rig_seal(struct rig *rig, uint64_t bytes);
/* Has the device read all of the sealed data, and returns how many words are right. */
uint64_t rig_audit(const struct rig *rig);

struct desk rig_make_desk(const struct rig *rig);

/* A job that answers the question in a slot. */
struct lookup {
    const struct desk *desk;
    size_t slot, stream;
    bool idempotent;
    /* For rig_look_up. */
    uint64_t busy; /* nanoseconds that the kernel takes */
    bool staged;   /* question and answer are copied through scratch */
};
/* Any thread. */
void rig_look_up(const struct rig *rig, struct lookup lookup, ust_address address);
/* The same as one short launch that may be coalesced, even if it is not idempotent. It takes the
 * question by value, since a job that reads a buffer shares no graph with its later writers. */
void rig_glance(const struct rig *rig, struct lookup lookup, uint64_t question,
                ust_duration deadline, ust_address address);

/* Any thread. */
ust_device_info rig_info(const struct rig *rig);
/* Whether the device and all its standbys are ready, and every lost worker is gone. */
bool rig_is_settled(const struct rig *rig);
void rig_settle(const struct rig *rig);

static inline ust_address to_inbox(const ust_inbox *inbox, uint64_t tag) {
    return UST_TO(ust_inbox_actor(inbox), tag);
}
const ust_message *await_message(ust_inbox *inbox, const char *what);
/* Ends the run unless the message is the completion of something done. */
void must_be_done(const ust_message *message, const char *what);

#endif
