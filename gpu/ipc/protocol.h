/* What the program (the parent) and a worker say to each other.
 *
 * Rare things, which may carry a descriptor, go over a socket, one request at a time. Jobs go
 * through the channel, which is memory that the two share. It has a lane for each stream: a ring
 * and its counters. The worker may be corrupt, so the parent reads each of its words once and
 * checks it. */
#ifndef GPU_IPC_PROTOCOL_H
#define GPU_IPC_PROTOCOL_H

#include <stdatomic.h>

#include "base/compiler.h"
#include "base/futex.h"
#include "gpu/ipc/wire.h"

enum {
    PROTOCOL_REVISION = 22, /* changes with anything in this file or wire.h */
    PROTOCOL_VERSION = UST_VERSION << 8 | PROTOCOL_REVISION,
    WORKER_SOCKET = 3, /* the descriptor that a worker process inherits */

    INTERNAL_LANE = 0, /* restore jobs, warm-ups and suspects; the others are KernelActors' */
    LANES = UST_MAX_STREAMS + 1,
    LANE_DEPTH = 1024, /* jobs in flight */
    LANE_STEPS = 512,  /* and their operations; with more, the driver would block the worker */
    LONG_STEP = 8,     /* as many are reckoned for a native one, or one that sets a variable */
    /* A batch is what is claimed and counted as one: a job, or a graph of 2^n single launches. */
    SHORTEST_GRAPH = 4,
    LONGEST_GRAPH = 256,
    SPAN_RING = LANES * LANE_STEPS,
    JOB_RING = 1 << 20,
    LARGE_SCRATCH = 64 << 20,
    NAME_SIZE = 64,
    REASON_SIZE = 104,
    FAULT_TEXT_SIZE = 128,
    PAGE = 4096,
    LARGEST_PAGE = 64 << 10 /* on ARM */
};

/* As a compiler, the worker's arguments are WORKER_COMPILE, the backend, the capability, the
 * source's name and the options. The source is its stdin, the log its stdout and stderr, and the
 * image goes to descriptor WORKER_SOCKET. It first logs a line of WORKER_BANNER and
 * PROTOCOL_VERSION. */
#define WORKER_COMPILE "--compile"
/* In its place, with a digit of `enum guarding` behind it: the result is a bundle, which has the
 * module's guarded form, its plain form, or both. Only a worker looks into it. */
#define WORKER_GUARD "--guard="
#define WORKER_BANNER "understudy-worker speaks "

enum guarding { GUARDING_IMAGE = 1 << 0, GUARDING_KEEPS_PLAIN = 1 << 1 };

/* Both sides poll this long after a failover: the first launch is slower than any usual `spin`. */
#define ALERT_TIME UST_MS(4)

/* ---- The socket ---- */

enum resource_kind {
    RESOURCE_NONE,
    RESOURCE_STREAM,
    RESOURCE_MODULE,
    RESOURCE_KERNEL,
    RESOURCE_HOST,
    RESOURCE_DEVICE,
    RESOURCE_SLAB,
    RESOURCE_VARIABLE,
    RESOURCE_PREPARED,
    /* Only the parent knows of these. */
    RESOURCE_DURABLE, /* a range of a slab */
    RESOURCE_OUTCOME  /* of a job that others may depend on */
};

/* The first packet. */
struct greeting {
    uint32_t version;
    ust_backend backend;
    uint32_t ordinal;
    int32_t parent;             /* the spawner */
    uint64_t arena, arena_size; /* 0 if this worker is to choose */
    uint64_t origin;            /* where the lanes' counters start */
    ust_duration spin, poll_interval;
    ust_notify notify;
    bool asks_first; /* before it makes its context, it sends one byte and waits for one */
};

struct request {
    uint32_t slot;           /* in the device's table of resources */
    enum resource_kind kind; /* RESOURCE_NONE drops what is in the slot */
    uint64_t size;
    /* A stream's lane, a module's label, a kernel's or variable's module, a slab's offset. */
    uint64_t where;
    uint32_t priority; /* a stream's */
    bool sealed, has_descriptor;
    ust_guard guard; /* a module's; unless it is off, the descriptor holds a bundle */
    bool guard_required;
    bool in_guarded_form; /* a kernel runs so by now */
    bool primes;          /* with a stream that it has: use every stream once */
    bool warms;           /* and run the native modules' warm-up hooks on each */
    char name[UST_MAX_KERNEL_NAME + 1];
};

struct wire_error {
    uint32_t status;
    int32_t raw;
    uint32_t blame; /* an enum blame */
    char name[NAME_SIZE];
};

/* The answer to the greeting or to a request. A packet of one byte only says: look at the channel.
 */
struct response {
    uint32_t version;
    uint32_t backend;
    uint32_t native;               /* the kernel that was asked for is an operation */
    uint32_t guardable;            /* or has a guarded form; if not, `detail` says why */
    uint32_t variables;            /* of the module that was: an enum variables */
    uint32_t operations;           /* what the prepared job that was queues in the driver */
    struct kernel_facts kernel[2]; /* of its plain form, and its guarded one */
    uint64_t arena, arena_size;
    struct backend_facts facts;
    struct wire_error error;
    char detail[DETAIL_SIZE]; /* after a good greeting: why it is `host`, or is exclusive */
};

/* A variable's descriptor holds this and then its mirror: the bytes that a new worker gives it. */
struct mirror {
    _Alignas(CACHE_LINE) _Atomic uint64_t version; /* a stream writes it after the bytes */
    _Atomic uint64_t from, to;                     /* what jobs may have set */
    _Atomic bool is_filled;
};

/* ---- The channel ---- */

/* A lane's jobs are numbered from a random origin, so that garbage is never a plausible number. */
#define CLAIM_REVOKED ((uint64_t)1 << 63)

/* The worker writes a job's cell after its claim and before the stream can count the job. A batch
 * that went as a graph has only its first. */
struct cell {
    _Alignas(CACHE_LINE) _Atomic uint64_t number;
    _Atomic ust_duration claimed_at;
    _Atomic ust_duration card_time; /* of a timed batch, before it is reported; or 0 */
    uint32_t covers;                /* jobs */
    uint32_t step;
    struct wire_error error;
    char reason[REASON_SIZE];
};

struct channel_lane {
    /* The parent's. A record's place is free again once its job has been counted. */
    _Alignas(CACHE_LINE) _Atomic uint64_t ring_written;
    /* The latest job claimed. The worker raises it by compare-and-swap before the job's first
     * driver call, and the parent sets CLAIM_REVOKED when it gives the worker up. */
    _Alignas(CACHE_LINE) _Atomic uint64_t claimed;
    /* The job whose operation the worker's thread is in, or whose blocking one has crashed; or 0.
     */
    _Atomic uint64_t calling;
    _Atomic uint64_t blocking; /* the job whose blocking operation is being called, or 0 */
    /* The latest that the worker has heard of as finished, with its spans written. */
    _Alignas(CACHE_LINE) _Atomic uint64_t reported;
    struct cell cells[LANE_DEPTH];
};

/* A guarded job's ticket is its number. The card writes a verdict, and the parent its `stop`. */
struct verdict_cell {
    _Alignas(CACHE_LINE) struct ptx_verdict verdict;
};

/* Added to the job's number. The worker needs the job's record to explain a verdict, so it claims
 * that by compare-and-swap, as does a parent that will wait no longer. */
enum explanation_state { EXPLANATION_BEGUN, EXPLANATION_DONE, EXPLANATION_WAIVED };

/* What a verdict means. The worker writes it before it reports the job. */
struct explanation {
    _Atomic uint64_t state;
    struct wire_fault {
        ust_fault facts; /* without its strings */
        uint32_t step, space, write;
        char file[FAULT_TEXT_SIZE], text[FAULT_TEXT_SIZE];
    } fault;
};

/* When a step or a graph ran, by the device's clock, set to about the parent's. */
struct wire_span {
    ust_duration start, end;
    uint32_t stamp;
    uint32_t kernel; /* its slot, or 0 for a copy or a zero */
    uint16_t lane, jobs;
    uint32_t kind; /* a step's */
};

/* Which thread has, if no kernel is to blame: the worker's own, a lane's for blocking operations,
 * or one that the worker did not start. */
enum crashed { CRASHED_NOT, CRASHED_OWN, CRASHED_BLOCKING, CRASHED_STRAY };

/* What a lane's stream writes. */
struct counter {
    _Alignas(CACHE_LINE) _Atomic uint64_t finished; /* the latest job */
    _Atomic uint64_t progress;                      /* see progress_of */
};

static inline uint64_t progress_of(uint64_t number, uint32_t steps_finished) {
    return number << 16 | steps_finished;
}

/* As far as the job's stream has said. */
static inline uint32_t steps_finished(const struct counter *counter, uint64_t number) {
    uint64_t steps = counter->progress - progress_of(number, 0);
    return steps <= UINT16_MAX ? (uint32_t)steps : 0;
}

struct channel {
    /* Only this page is shown to the card, and the verdicts once a module is guarded. */
    _Alignas(PAGE) struct counter counters[LANES];
    char rest_of_page[LARGEST_PAGE - LANES * CACHE_LINE];
    struct verdict_cell verdicts[LANES][LANE_DEPTH];

    /* The parent. */
    _Alignas(PAGE) _Atomic ust_duration alert_until; /* the worker does not sleep before this */
    _Atomic uint32_t doorbell;                       /* a futex */
    _Atomic uint32_t requests_sent;
    _Atomic uint32_t left_others; /* counts jobs that have left other workers while it served */
    _Atomic uint32_t dismissed;   /* for a worker that is a thread, as is the next */
    int thread_socket;
    _Atomic uint32_t
        parent_asleep; /* the worker clears it, and sends a packet, at the next count */

    /* The worker, seldom. */
    _Alignas(CACHE_LINE) _Atomic uint32_t worker_asleep;
    _Atomic uint32_t holds_output; /* what kernels have printed may still be in the driver */
    /* A robust futex: the kernel sets FUTEX_OWNER_DIED as the process begins to die, long before
     * the driver has let go and the process has ended. */
    _Atomic uint32_t alive;
    _Atomic uint64_t in_hook; /* the origin, while it runs a module's code for a request */
    _Atomic uint64_t faulted; /* the origin, once the three below are written */
    uint32_t crashed;         /* an enum crashed */
    uint32_t label; /* that lane; or of the module whose loading started the stray thread, or 0 */
    ust_duration faulted_at;
    struct wire_error fault;

    /* The worker, often. */
    _Alignas(CACHE_LINE) _Atomic ust_duration looped_at;
    _Atomic uint64_t spans_written;

    struct channel_lane lanes[LANES];
    _Alignas(CACHE_LINE) unsigned char rings[LANES][JOB_RING];
    struct wire_span spans[SPAN_RING];
    struct explanation explanations[LANES][LANE_DEPTH];
};

_Static_assert(sizeof(struct verdict_cell[LANE_DEPTH]) % LARGEST_PAGE == 0, "pinned by lane");

static inline struct ptx_verdict *channel_verdict(struct channel *channel, size_t lane,
                                                  uint64_t number) {
    return &channel->verdicts[lane][number % LANE_DEPTH].verdict;
}

/* Such a lane's job is taken to leave the card to the others. */
static inline bool channel_is_blocking(const struct channel *channel, size_t lane) {
    return channel->lanes[lane].blocking == channel->counters[lane].finished + 1;
}

static inline bool channel_has_verdict(struct channel *channel, size_t lane, uint64_t number) {
    return __atomic_load_n(&channel_verdict(channel, lane, number)->ticket, __ATOMIC_RELAXED) ==
           number;
}

/* After the parent has written something. This side changes `doorbell` and reads `worker_asleep`;
 * the worker does the reverse. Returns whether the futex must still be woken. */
static inline bool channel_ring_quietly(struct channel *channel) {
    atomic_fetch_add(&channel->doorbell, 1);
    return atomic_load(&channel->worker_asleep);
}

static inline void channel_ring(struct channel *channel) {
    if (channel_ring_quietly(channel))
        futex_wake(&channel->doorbell, FUTEX_SHARED);
}

#endif
