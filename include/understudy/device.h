/* A supervised GPU, and what lives on it: streams, modules, kernels and buffers.
 *
 * Except for ust_device_open, no call here or in job.h blocks, and any thread may make any of them.
 * A call that returns an error has done nothing and sends nothing. One that returns UST_OK and
 * takes an address ends in exactly one UST_MSG_COMPLETION there. A new handle may be used at once:
 * jobs wait for what they name, and fail with its error if it could not be made. */
#ifndef UNDERSTUDY_DEVICE_H
#define UNDERSTUDY_DEVICE_H

#include "actor.h"

/* Valid until the system is destroyed. */
typedef struct ust_device ust_device;

/* Opaque values, as ust_actor is. All but device buffers stay good when the context is rebuilt. */
typedef struct ust_stream {
    uint64_t device, id;
} ust_stream;
typedef struct ust_module {
    uint64_t device, id;
} ust_module;
typedef struct ust_kernel {
    uint64_t device, id;
} ust_kernel;
typedef struct ust_buffer {
    uint64_t device, id;
} ust_buffer;

/* Where a completion goes, and the tag that it carries. When `actor` is the caller, only the
 * calling incarnation gets it. Zeroed, it is nowhere. */
typedef struct ust_address {
    ust_actor actor;
    uint64_t tag;
} ust_address;
#define UST_TO(actor, tag) UST_LITERAL(ust_address, (actor), (uint64_t)(tag))
#define UST_NOWHERE UST_LITERAL(ust_address, {0, 0}, 0)

/* A later release may add outcomes. Treat one that you do not know as UST_UNKNOWN. */
typedef enum ust_outcome {
    UST_DONE = 0,
    UST_NOT_STARTED = 1, /* none of it ran */
    UST_FAILED = 2, /* it is the cause of `status`; steps before the failing one may have run */
    UST_UNKNOWN = 3 /* it was running when the context was lost: any part of it may have run */
} ust_outcome;

/* A later release may add kinds. */
typedef enum ust_fault_kind {
    UST_FAULT_OTHER = 0, /* the worker was lost before it could say more */
    UST_FAULT_BOUNDS = 1,
    UST_FAULT_MISALIGNED = 2,
    UST_FAULT_READ_ONLY = 3, /* a write through UST_READ, or to constant memory */
    UST_FAULT_TRAP = 4,
    UST_FAULT_ASSERT = 5,
    UST_FAULT_JUMP = 6,   /* an indirect call or branch that leads nowhere */
    UST_FAULT_WARP = 7,   /* a matrix load or store by less than a whole warp */
    UST_FAULT_STOPPED = 8 /* at its deadline, or by UST_CANCEL_RUNNING */
} ust_fault_kind;

/* What a guard has caught, as the first thread to offend saw it. The strings are never NULL. */
typedef struct ust_fault {
    size_t struct_size;
    ust_fault_kind kind;
    uint32_t line;
    const char *file; /* empty, with a `line` of 0, if the module has no line information */
    const char *text; /* the assertion, or the name of the variable that was overrun */
    uint32_t block[3], thread[3];
    /* Of an access. With no buffer or variable near it, `offset` is its address and `limit` 0. */
    int64_t argument; /* its index; UST_NONE for a further buffer, and for other memory */
    int64_t offset;   /* from the start of what the kernel may touch, which has `limit` bytes */
    uint64_t size, limit;
} ust_fault;

/* Whose doing a failure is. Treat a value that you do not know as UST_BLAME_UNKNOWN. */
typedef enum ust_blame {
    UST_BLAME_NONE = 0,   /* it is done, or its failure has nothing to do with a fault */
    UST_BLAME_GUILTY = 1, /* it faulted or hung, and would again */
    UST_BLAME_INNOCENT =
        2,                /* something else took its buffers or its context: mend them and retry */
    UST_BLAME_UNKNOWN = 3 /* it was cut short beside others, and was not run alone to find out */
} ust_blame;

/* The data of a UST_MSG_COMPLETION. The strings are never NULL, and last as long as the message. */
typedef struct ust_completion {
    size_t struct_size;
    ust_outcome outcome;
    ust_status status;       /* UST_OK only with UST_DONE; also the message's status */
    uint64_t generation;     /* the device's, when the request ended */
    uint32_t attempts;       /* how often the job may have begun to run */
    int32_t driver_error;    /* the CUresult (on `host`, an errno or 1000 + a signal), or 0 */
    const char *driver_name; /* such as "CUDA_ERROR_ILLEGAL_ADDRESS" or "SIGSEGV" */
    const char *kernel;      /* the failing step's, or else the job's first */
    const char *detail;      /* the failure for people: kernel, shape, error, the JIT's log */
    ust_blame blame;
    uint32_t failed_step;   /* counted from 1; 0 if none is known to be the cause */
    const ust_fault *fault; /* NULL unless a guard has ended the job; lasts as the strings do */
    /* Of a job that is `timed` and done: from the start of its first step to the end of its last,
     * by the card's clock. 0 if the card could not time it, as when its context was lost just
     * after. */
    ust_duration card_time;
} ust_completion;

/* ---- The device ---- */

typedef enum ust_backend {
    UST_BACKEND_AUTO = 0, /* `cuda`; or `host`, with a logged warning, if there is no card */
    UST_BACKEND_HOST = 1, /* kernels are C functions: see host_kernel.h */
    UST_BACKEND_CUDA = 2
} ust_backend;

/* How the worker learns that a job has finished. Faults and deadlines are the same under each. */
typedef enum ust_notify {
    UST_NOTIFY_COUNTER = 0,       /* the stream writes a counter that the program reads: fastest */
    UST_NOTIFY_EVENT = 1,         /* an event is queried each `poll_interval` */
    UST_NOTIFY_HOST_FUNCTION = 2, /* the driver calls a function */
    UST_NOTIFY_SYNCHRONIZE = 3    /* a thread for each stream sleeps in the driver */
} ust_notify;

/* A guarded kernel checks each access before it makes it, and can be stopped. Its fault or hang
 * fails its own job, and the context lives. See docs/guards.md. */
typedef enum ust_guard {
    UST_GUARD_DEFAULT = 0, /* for a module, the device's; for a device, off */
    UST_GUARD_OFF = 1,
    UST_GUARD_ALWAYS = 2,
    UST_GUARD_AFTER_FAULT = 3 /* each kernel from when a job of it has cost a context */
} ust_guard;

#define UST_MAX_STANDBYS 4
#define UST_MAX_STREAMS 32
#define UST_MAX_HANDLES (1U << 22)       /* modules, kernels and buffers of one device */
#define UST_MAX_MODULE ((size_t)1 << 30) /* bytes in an image */
#define UST_MAX_KERNEL_NAME 2047

typedef struct ust_device_options {
    size_t struct_size;
    ust_backend backend;
    uint32_t ordinal; /* among the cards that CUDA_VISIBLE_DEVICES shows */
    int32_t standbys; /* warm spare workers; default 1; may be UST_NONE */
    /* The worker is a thread of this process, for debuggers and sanitizers. There is no standby, a
     * fault or hang fails the device for good, and a crash of a `host` kernel ends the program. */
    bool in_process;
    uint32_t max_pending;  /* unfinished jobs, past which submits give UST_E_FULL; default 4096 */
    uint32_t max_attempts; /* of an idempotent job, or of loading a module; default 10 */
    ust_duration deadline; /* of a job that sets none; default 5 minutes; may be UST_FOREVER */
    ust_duration spin;     /* both sides poll this long after the last work; default 200 us */
    ust_duration shutdown_timeout; /* for pending work when it is stopped; default 5 s */

    ust_notify notify;
    ust_duration poll_interval; /* with UST_NOTIFY_EVENT; default 50 us, at most 1 s */

    /* The device fails when more than `max_restarts` contexts in a row, within `period`, end with
     * no work done and no job running. Default 3 in 60 s. May be UST_NONE or UST_UNLIMITED. */
    ust_duration period;
    int32_t max_restarts;

    /* Runs with each context after the first, in the ContextActor, so it must not block. The jobs
     * that it submits run in order, and before all that are queued. */
    void (*restore)(void *context, ust_device *device);
    void *context;

    const char *name;        /* the DeviceActor's */
    ust_actor supervisor;    /* hears when the device fails; its restart revives the device */
    const char *worker_path; /* default: the understudy-worker that came with the library */

    ust_guard guard; /* of the modules that set none */
    /* If set, a module or kernel that is to be guarded and cannot be is refused, with
     * UST_E_UNGUARDABLE. Otherwise it runs unguarded. */
    uint16_t guard_required;
    /* If set, a fault makes suspect only the durable buffers that a job in flight named. An
     * unguarded kernel can write anywhere, so this risks wrong results from the others, with no
     * error. */
    uint16_t trust_durable;

    /* Makes `worker_path` a launcher, which runs once, for the spawner, with these arguments. The
     * first is its own name, and NULL ends them. Copied. */
    const char *const *worker_arguments;
} ust_device_options;
#define UST_DEVICE(...) UST_REF(ust_device_options, __VA_ARGS__)

/* Starts a DeviceActor and waits for its first context. On failure, `why` (which may be NULL) gets
 * one line on the cause. `options` may be NULL. Blocks. */
UST_API ust_status ust_device_open(ust_system *system, const ust_device_options *options,
                                   ust_device **device, char *why, size_t why_size);

/* The DeviceActor. ust_stop on it closes the device: it refuses new work, finishes or fails the
 * rest, ends its workers and frees the card's memory, and then dies. ust_kill does not finish. */
UST_API ust_actor ust_device_actor(const ust_device *device);

/* Has a failed device try again, with its modules, host buffers and durable buffers. */
UST_API ust_status ust_device_revive(ust_device *device);

/* A later release may add values. Treat one that you do not know as UST_HEALTH_RECOVERING. */
typedef enum ust_health {
    UST_HEALTH_READY = 1,
    UST_HEALTH_RECOVERING = 2, /* jobs are accepted, and wait */
    UST_HEALTH_FAILED = 3,     /* requests give UST_E_DEVICE_FAILED until it is revived */
    UST_HEALTH_CLOSED = 4      /* or closing; requests give UST_E_SHUTDOWN */
} ust_health;

typedef struct ust_device_info {
    size_t struct_size;
    ust_backend backend; /* never UST_BACKEND_AUTO */
    ust_health health;
    uint64_t generation; /* 1 with the first context, and one more with each rebuild */
    char name[128];
    uint32_t ordinal, cards;      /* its place among those visible, and their number; 0 on `host` */
    uint32_t major, minor;        /* its compute capability; 0 on `host` */
    uint64_t memory, memory_used; /* bytes on the card, and in device and durable buffers */
    uint32_t pending;             /* unfinished jobs */
    uint32_t standbys_ready;
    int32_t worker_pid;                     /* 0 while there is none, and when in process */
    int32_t standby_pids[UST_MAX_STANDBYS]; /* ready or not; 0 in the places left */
    uint64_t workers_started;
    uint64_t jobs_coalesced; /* handed to a worker as part of a graph: see ust_coalesce */

    /* Contexts lost so far, and the latest loss. Times are on the clock of ust_now. */
    uint64_t faults;
    ust_status cause;
    int32_t driver_error;
    char driver_name[64];
    ust_duration lost_at;  /* when the error was seen, the deadline passed, or the death noticed */
    ust_duration ready_at; /* when the device last became ready */

    uint64_t contained; /* jobs that a guard has ended, at no cost to the context */
} ust_device_info;

/* Fills `info`, whose struct_size the caller has set. */
UST_API ust_status ust_device_query(ust_device *device, ust_device_info *info);

/* Sends UST_MSG_DEVICE to `address` now, and whenever health or generation changes. */
UST_API ust_status ust_device_subscribe(ust_device *device, ust_address address);
UST_API ust_status ust_device_unsubscribe(ust_device *device, ust_address address);

/* How well copies and kernels have run side by side, by the device's own clock. It covers the jobs
 * that began while tracking was on, by the time of their completions, but none in a standby. */
typedef struct ust_overlap {
    size_t struct_size;
    ust_duration copy;    /* the time during which any copy or zero was running */
    ust_duration compute; /* any kernel */
    ust_duration both;
    double ratio;    /* `both` over the smaller of the other two, or 0 if that is 0 */
    uint64_t missed; /* steps that could not be timed or compared; if 0, the rest is exact */
} ust_overlap;

/* Starts the tracker from zero, or stops it and keeps its totals. While off it costs nothing. */
UST_API ust_status ust_overlap_track(ust_device *device, bool on);
/* Fills `overlap`, whose struct_size the caller has set. */
UST_API ust_status ust_overlap_query(ust_device *device, ust_overlap *overlap);

/* ---- Streams ---- */

/* A KernelActor with a stream of its own. Its jobs run in the order they were submitted, except
 * that after a failover they pass those that wait for a verdict, if they share no written buffer.
 */
UST_API ust_status ust_stream_create(ust_device *device, ust_stream *stream);

#define UST_MAX_PRIORITY 5

typedef struct ust_stream_options {
    size_t struct_size;
    /* When the card has room for a block, it takes one from the highest stream. Nothing that runs
     * is put aside. On `host` each stream has a thread, and this changes nothing. */
    uint64_t priority;
} ust_stream_options;
#define UST_STREAM(...) UST_REF(ust_stream_options, __VA_ARGS__)

/* ust_stream_create, with options, which may be NULL. */
UST_API ust_status ust_stream_create_with(ust_device *device, const ust_stream_options *options,
                                          ust_stream *stream);
/* Jobs already submitted still run. */
UST_API ust_status ust_stream_free(ust_device *device, ust_stream stream);

/* ---- Modules and kernels ---- */

/* Loads a copy of `image`: PTX, a cubin or a fatbin; on `host`, the bytes of a shared object of
 * kernels; on either, those of a shared object of native operations. A module's variables
 * have their first values again in each new context, but see ust_variable_find. */
UST_API ust_status ust_module_load(ust_device *device, const void *image, size_t size,
                                   ust_address address, ust_module *module);

typedef struct ust_image {
    size_t struct_size;
    const void *data;
    size_t size;
    ust_guard guard;
    uint32_t guard_required; /* a flag, as the device's, which holds too */
} ust_image;
#define UST_IMAGE(...) UST_REF(ust_image, __VA_ARGS__)

/* ust_module_load, with options. */
UST_API ust_status ust_module_load_image(ust_device *device, const ust_image *image,
                                         ust_address address, ust_module *module);

#define UST_MAX_SOURCE ((size_t)1 << 26)
#define UST_MAX_SOURCE_OPTIONS 64 /* of under 4096 bytes each, as is the name */
#define UST_MAX_SOURCE_KERNELS 4096

typedef struct ust_source {
    size_t struct_size;
    const char *text;           /* CUDA C++; on `host`, C that includes host_kernel.h */
    const char *name;           /* in the compiler's log; default "source" */
    const char *const *options; /* NVRTC's, or on `host` those of `cc`; NULL ends them */
    ust_duration deadline;      /* for the compiler; default 5 minutes; may be UST_FOREVER */
    ust_guard guard;
    uint32_t guard_required; /* a flag, as the device's, which holds too */
    /* Template instances to make, such as "gemm<float, 128>"; NULL ends them. ust_kernel_find then
     * knows each by the same words. Ignored on `host`. */
    const char *const *kernels;
} ust_source;
#define UST_SOURCE(...) UST_REF(ust_source, __VA_ARGS__)

/* Compiles a copy of the source for this device, once, in a process of its own, and loads the
 * result. With UST_E_COMPILE, the completion's `detail` has the first 3,000 bytes of the compiler's
 * log, which is without its warnings if it is longer. */
UST_API ust_status ust_module_compile(ust_device *device, const ust_source *source,
                                      ust_address address, ust_module *module);

/* Also frees the module's kernels. Jobs already submitted still run. If there are none, a
 * compilation that has not finished ends with UST_E_CANCELLED. */
UST_API ust_status ust_module_free(ust_device *device, ust_module module);

/* `name` is a symbol, or a C++ name such as "ns::scale", "gemm<float, 128>" or, among overloads,
 * "scale(float*, int)". If none or several fit, the completion has UST_E_NOT_FOUND, and its
 * `detail` lists the candidates. On `host` the first two stand for ns_scale and gemm_float_128. A
 * handle whose kernel could not be found is freed once 256 more lookups have failed. */
UST_API ust_status ust_kernel_find(ust_device *device, ust_module module, const char *name,
                                   ust_address address, ust_kernel *kernel);

typedef struct ust_kernel_info {
    size_t struct_size;
    bool guarded;      /* in jobs that are submitted from now on */
    bool guardable;    /* it is guarded, or will be after a fault */
    char why_not[206]; /* if it is not guarded: the setting, the kind of module, the instruction */
    /* Of the form that such jobs run. On `host`, the first three are 0. Of an operation, all are.
     */
    uint32_t registers, local_bytes; /* of a thread */
    uint32_t shared_bytes;           /* static, of a block */
    uint32_t max_shared_bytes;       /* dynamic */
    uint32_t max_threads;            /* in a block */
    uint32_t best_threads;           /* fill the card best, with no dynamic shared memory */
} ust_kernel_info;

/* Fills `info`, whose struct_size the caller has set. Gives UST_E_WOULD_BLOCK until the lookup has
 * completed, and its status if it failed. */
UST_API ust_status ust_kernel_query(ust_device *device, ust_kernel kernel, ust_kernel_info *info);

/* ---- Buffers. Their first contents are unspecified. ---- */

typedef enum ust_memory {
    /* On the card, until its context is lost. From then on it is refused with UST_E_STALE. */
    UST_MEMORY_DEVICE = 0,
    /* Pinned memory that the program and kernels share. Each costs a descriptor. A job whose kernel
     * or operation writes it waits, with those behind it on its stream, while a lost worker ends or
     * a standby starts: up to a second for each. A job that copies to it does not. */
    UST_MEMORY_HOST = 1,
    /* On the card, at one address and with its contents in every context. After a fault, which may
     * have written anywhere, it is refused with UST_E_SUSPECT until ust_buffer_restore. */
    UST_MEMORY_DURABLE = 2,
    /* Durable, and read-only to kernels, so intact after any fault. A job of only copies can fill
     * it; nothing else runs on the device meanwhile. After an uncorrectable ECC error, sealed and
     * durable buffers are refused with UST_E_STALE for good: free them, and make new ones. */
    UST_MEMORY_SEALED = 3
} ust_memory;

/* `size` may be 0. */
UST_API ust_status ust_buffer_alloc(ust_device *device, ust_memory memory, size_t size,
                                    ust_address address, ust_buffer *buffer);

/* Gives a buffer that is the module's variable of this name and size: a `__device__` or
 * `__constant__` one, or on `host` an exported one that is not const. Copies and zeroes read and
 * set it, in order with all jobs of the module's kernels. What they set is set again in each new
 * context, and what kernels write is not. It costs a descriptor and as much pinned memory, and is
 * freed with the module. Look a variable up once: the second time gives UST_E_NAME_TAKEN. */
UST_API ust_status ust_variable_find(ust_device *device, ust_module module, const char *name,
                                     size_t size, ust_address address, ust_buffer *variable);

/* Gives `device` a handle for the memory of `owner`'s host buffer, which is not a lease. It is a
 * host buffer like any other, and is freed by itself. Nothing orders the jobs of two handles. */
UST_API ust_status ust_buffer_share(ust_device *device, ust_device *owner, ust_buffer buffer,
                                    ust_address address, ust_buffer *shared);

/* The memory is released once submitted jobs are done with it. Every buffer is freed once, also one
 * that is stale or could not be made; the system's destruction frees those that are left. */
UST_API ust_status ust_buffer_free(ust_device *device, ust_buffer buffer);

/* A host buffer's bytes, valid until it is freed. Leave them alone from the submission of a job
 * that names the buffer until that job's completion. */
UST_API ust_status ust_buffer_data(ust_device *device, ust_buffer buffer, void **data);

/* Promises that the caller will refill the buffer, or trusts it as it is. A suspect buffer is
 * cleared, as is all that contained faults have left in doubt in it; a job that sets a range again
 * clears just that. In the restore hook, a stale device buffer also gets new memory, and jobs
 * queued from before the loss may go on to use either. */
UST_API ust_status ust_buffer_restore(ust_device *device, ust_buffer buffer);

#endif
