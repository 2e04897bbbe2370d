/* What every part of a device reads with no lock: its options, its phase, its generation, and the
 * gates that hold jobs back. Atomics here and in the rest of gpu/ are sequentially consistent
 * unless they say otherwise. */
#ifndef GPU_CORE_CORE_H
#define GPU_CORE_CORE_H

#include "gpu/core/wakeup.h"
#include "gpu/job/completion.h"
#include "gpu/job/room.h"

enum device_phase {
    DEVICE_OPEN,
    DEVICE_FAILED,
    DEVICE_DRAINING, /* refuses work, and finishes what it has */
    DEVICE_CLOSING,  /* waits for its workers and its other actors to end */
    DEVICE_CLOSED
};

enum context_phase {
    CONTEXT_ABSENT,    /* the ContextActor has failed with its worker, or is yet to start */
    CONTEXT_STARTING,  /* it waits to be offered a worker */
    CONTEXT_RESTORING, /* the restore hook or its jobs run */
    CONTEXT_SERVING,
    CONTEXT_LOST /* its worker has been given up, and it has yet to fail */
};

enum gate {
    GATE_UNREAPED = 1 << 0, /* a lost worker still has its memory */
    GATE_FENCING = 1 << 1,  /* and its jobs may still be writing */
    GATE_SUSPECTS = 1 << 2,
    GATE_WATCHING = 1 << 3 /* holds nothing back, but the DeviceActor waits for jobs to end */
};

/* How often the DeviceActor looks for frozen workers, at the least, while there is work. */
#define BUSY_TICK UST_MS(20)

struct core {
    /* Constant once open. */
    ust_device *device;
    ust_system *system;
    uint64_t id;
    ust_device_options options;
    ust_actor actor, supervisor;
    _Atomic uint64_t memory;
    bool crowded; /* so few CPUs that a spinning thread should yield */

    /* The DeviceActor writes these, but for a revival. The first changes under the lock of
     * health.h. */
    _Atomic enum device_phase phase;
    _Atomic unsigned gates;
    /* The ContextActor writes these, but for CONTEXT_LOST. The first two change under the lock of
     * health.h. */
    _Atomic enum context_phase context;
    _Atomic uint64_t generation;
    _Atomic(struct scheduler_thread *) restorer; /* is in the restore hook */
    _Atomic ust_duration alert_until;            /* polling does not stop before this */
    _Atomic bool polling;

    /* Anybody. */
    _Alignas(CACHE_LINE) _Atomic uint32_t pending;
    _Atomic uint64_t last_serial;
    struct room room;
    _Alignas(CACHE_LINE) _Atomic ust_duration moved_at; /* when a batch was last sent or finished */
    _Atomic ust_duration poll_until; /* if the worker has jobs: news is expected by then */
    _Atomic uint64_t jobs_coalesced, memory_used, contained;
    /* Changes that standbys must follow, and that the published info does not reflect yet. */
    _Atomic uint32_t unseen;
    _Alignas(CACHE_LINE) _Atomic ust_duration alarm; /* only the DeviceActor puts it later */
    struct wakeup device_actor;
};

static inline struct heap *core_heap(const struct core *core) {
    return &core->system->heap;
}

static inline bool core_is_restoring_here(const struct core *core) {
    return this_thread && core->restorer == this_thread;
}

/* Whether what has been accepted may still run. */
static inline bool core_takes_work(const struct core *core) {
    enum device_phase phase = core->phase;
    return phase == DEVICE_OPEN || phase == DEVICE_DRAINING;
}

/* Why a new request must be refused, if it must. Ask again under the lock of the list that it is to
 * join: the DeviceActor changes the phase before it empties those. */
static inline ust_status core_admits(const struct core *core) {
    enum device_phase phase = core->phase;
    if (phase == DEVICE_OPEN || (phase == DEVICE_DRAINING && core_is_restoring_here(core)))
        return UST_OK;
    return phase == DEVICE_FAILED ? UST_E_DEVICE_FAILED : UST_E_SHUTDOWN;
}

static inline bool context_exists(enum context_phase phase) {
    return phase == CONTEXT_RESTORING || phase == CONTEXT_SERVING;
}

static inline ust_health core_health(const struct core *core) {
    enum device_phase phase = core->phase;
    if (phase == DEVICE_OPEN)
        return core->context == CONTEXT_SERVING ? UST_HEALTH_READY : UST_HEALTH_RECOVERING;
    return phase == DEVICE_FAILED ? UST_HEALTH_FAILED : UST_HEALTH_CLOSED;
}

static inline void core_wake(struct core *core) {
    wakeup_send(core->system, &core->device_actor);
}

static inline void core_poll_until(struct core *core, ust_duration time) {
    if (time > core->poll_until)
        core->poll_until = time;
}

/* Has the DeviceActor look at the time by then. Returns whether it must be woken to hear that. */
static inline bool core_alarm_by(struct core *core, ust_duration time) {
    for (ust_duration set = core->alarm; time < set;)
        if (atomic_compare_exchange_weak(&core->alarm, &set, time))
            return true;
    return false;
}

#endif
