/* The worker's side: one thread that owns a context and serves a parent. */
#ifndef GPU_WORKER_SERVER_H
#define GPU_WORKER_SERVER_H

#include "gpu/ipc/protocol.h"

/* What a slot of the parent's table is in this worker. */
struct object {
    enum resource_kind kind;
    bool sealed, guard_required;
    bool in_guarded_form;         /* a kernel ran so when it was found */
    char *name;                   /* a kernel's; or why a module that was to be guarded is not */
    struct native_module *native; /* in place of `handle`, if the module is one */
    uint64_t address;             /* on the device */
    size_t size;
    /* A module, a struct backend_kernel, variable or plan, or a host buffer's mapping. */
    void *handle;
    void *guarded; /* a module's or a kernel's guarded form, if `handle` is a plain one to run first
                    */
};

/* In place of a raw error. */
enum {
    DESCRIBED = -1, /* the response or the cell already says what has failed */
    PAUSED = -2     /* nothing has, and the rest of the job is to be queued later */
};

static inline int refuse_with(struct response *response, ust_status status) {
    response->error.status = status;
    return DESCRIBED;
}

/* This process, not the device, is out of memory or descriptors. */
static inline int exhausted(struct response *response) {
    return refuse_with(response, UST_E_NO_MEMORY);
}

enum { GRAPH_LENGTHS = 7 };
_Static_assert(SHORTEST_GRAPH << (GRAPH_LENGTHS - 1) == LONGEST_GRAPH, "each power of two");

/* A job on its way into its stream. */
struct execution {
    const struct wire_job *job;
    struct cell *cell;
    uint64_t scratch;
    struct plan *plan;            /* if it is prepared */
    const struct wire_step *step; /* the next, if it is not */
    uint32_t index, count;        /* of the next, and of all */
    uint32_t marked, unmarked;    /* the index at its latest mark, and the operations since */
    bool is_calling;              /* the next is with the lane's caller */
};

struct server_lane {
    struct backend_stream *stream;
    uint32_t priority;
    struct execution paused; /* its `job` is NULL if there is none */
    struct caller *caller;   /* once it has had a blocking operation */
    struct backend_graph
        *graphs[GRAPH_LENGTHS]; /* each is made on first need, as are the next two */
    struct notifier *notifier;
    struct stopwatch *stopwatch;
    struct guard_lane *guard; /* once the worker has a guarded module */
    uint64_t ring_read;
    uint64_t issued, seen; /* numbers of jobs */
    bool holds_scratch;    /* freed memory goes back to the card only at a synchronize */
};

/* The jobs that had been issued at some moment. */
struct horizon {
    uint64_t issued[LANES];
};

enum { MOST_DEFERRED = 256, MOST_VARIABLES = 1024 };

/* Host buffers and modules that the parent has dropped, and the driver still has. */
struct deferred {
    struct object objects[MOST_DEFERRED];
    size_t count, bytes;
    ust_duration due;       /* for the first */
    struct horizon running; /* when that came */
};

/* A request that has been received and not yet answered. */
struct open_request {
    bool exists;
    struct request request;
    int fd;
    struct horizon running; /* when it came */
};

struct server {
    int socket;
    struct channel *channel;
    struct greeting greeting;
    const struct backend_ops *ops;
    struct backend *backend;
    struct backend_facts facts;
    uint64_t counters; /* their address on the device, or 0 */
    uint64_t arena, arena_size;
    struct backend_stream *allocations; /* never waits for a kernel */

    struct object *objects;
    size_t object_count;
    struct server_lane lanes[LANES];
    /* A bit for each that has a stream, has had work in the latest pass, or has any unfinished. */
    uint64_t open_lanes, taken_lanes, busy_lanes;
    uint64_t unflushed_lanes; /* have had work since they were last synchronized */
    struct variable *variables[MOST_VARIABLES];
    size_t variable_count;
    uint64_t variables_set; /* so many times, by this worker */
    bool variables_are_fresh;
    uint32_t left_others; /* the channel's, when they were */
    struct open_request asked;
    struct deferred deferred;
    struct backend_event *epoch; /* what spans are measured from */
    ust_duration epoch_at;
    uint64_t spans_written;
    uint32_t requests_served;
    bool has_guards;
    bool lost; /* the context has faulted, or the parent has given this worker up */
};

/* Around a module's code that runs for a request. */
static inline void server_mark_hook(const struct server *server, bool inside) {
    atomic_store(&server->channel->in_hook, inside ? server->greeting.origin : 0);
}

/* Serves until dismissed or the parent has gone. `channel` is NULL in a process of its own. Returns
 * the exit status. */
int server_run(int socket, struct channel *channel, const struct backend_ops *cuda,
               const struct backend_ops *host);
/* The same as a thread of the program, whose socket is in the channel. */
void *server_run_thread(void *channel);

/* opening.c */
bool server_open(struct server *server, const struct backend_ops *cuda,
                 const struct backend_ops *host);
void server_close(struct server *server);

/* objects.c */
void objects_receive_request(struct server *server);
/* Returns false if there is none, or it must wait. */
bool objects_serve_request(struct server *server);
void objects_drop_all(struct server *server);

/* modules.c. These return 0, a raw error, or DESCRIBED. */
int module_create(struct server *server, const struct request *request, int fd,
                  struct object *object, struct response *response);
int kernel_create(struct server *server, const struct request *request, struct object *object,
                  struct response *response);

/* guard.c */
/* Readies each lane that has a stream for guarded launches. Returns 0, a raw error, or DESCRIBED.
 */
int guard_open_lanes(struct server *server, struct response *response);
/* Fills `request`, whose buffers go to `buffers`, and remembers the job. With no job, the request
 * is for a graph that will be set before it runs. */
void guard_prepare(struct server *server, const struct wire_job *job, uint64_t scratch,
                   const struct wire_step *step, struct ptx_request *request,
                   struct ptx_buffer *buffers);
/* For the lane's jobs after `seen`, up to `finished`. */
void guard_explain(struct server *server, size_t index, uint64_t finished);
/* Once the lanes' streams are gone. */
void guard_close_lanes(struct server *server);

/* deferred.c */
void horizon_set(const struct server *server, struct horizon *horizon);
bool horizon_is_passed(const struct server *server, const struct horizon *horizon);
void deferred_add(struct server *server, const struct object *object);
void deferred_tend(struct server *server, ust_duration now);
/* Now, whatever runs. Returns whether there was anything. */
bool deferred_release(struct server *server);

/* execute.c */
void execute_batch(struct server *server, const struct wire_job *const *jobs, uint32_t count);
/* For a lane with a paused job. Returns whether that has moved on. */
bool execute_resume(struct server *server, struct server_lane *lane);

/* transfer.c */
int transfer_allocate(struct server *server, struct backend_stream *stream, size_t size,
                      uint64_t *address);
int transfer_step(struct server *server, const struct execution *run, const struct wire_step *step);

/* mirror.c */
int variable_create(struct server *server, const struct request *request, int fd,
                    struct object *object, struct response *response);
void variable_drop(struct server *server, struct variable *variable);
uint64_t variable_address(const struct variable *variable, bool in_guarded_form);
/* After a step that has set this part of its plain form. */
int variable_spread(struct server *server, struct backend_stream *stream, struct variable *variable,
                    uint64_t offset, size_t size);
/* Sets those that another worker has set since. */
int variables_refresh(struct server *server, size_t lane);

static inline struct backend_stream *stream_of(const struct server *server,
                                               const struct execution *run) {
    return server->lanes[run->job->lane].stream;
}

static inline const struct backend_kernel *kernel_of(const struct server *server,
                                                     const struct wire_step *step) {
    const struct object *kernel = &server->objects[step->kernel];
    return step->in_guarded_form && kernel->guarded ? kernel->guarded : kernel->handle;
}

static inline uint64_t address_of(const struct server *server, const struct wire_arg *arg,
                                  uint64_t scratch) {
    return arg->offset + (arg->slot == SLOT_SCRATCH ? scratch : server->objects[arg->slot].address);
}

/* native.c */
bool native_is_module(int fd, size_t size);
/* These two return 0, a raw error, or DESCRIBED. Any thread may make the second. */
int native_load(struct server *server, int fd, struct object *object, struct response *response);
int native_call(const struct server *server, const struct execution *run,
                const struct backend_launch *launch);
bool native_find(const struct object *module, const char *name, struct backend_kernel *kernel);
void native_warm_up_all(struct server *server, struct backend_stream *stream);
void native_unload(struct server *server, struct native_module *module);

/* blocking.c */
/* Returns PAUSED once the lane's caller has the step. */
int blocking_begin(struct server *server, const struct execution *run,
                   const struct wire_step *step);
/* PAUSED until it has returned, and then what native_call has. */
int blocking_end(struct caller *caller);
void blocking_close(struct server_lane *lane);

/* notify.c */
/* Queues what will tell that the lane's latest batch has finished. */
int notify_arm(struct server *server, size_t index);
/* The lane's latest job that is known to have finished. */
uint64_t notify_poll(struct server *server, size_t index);
/* Once the lane's stream is gone. */
void notify_close(struct server *server, struct server_lane *lane);

/* stopwatch.c. A step that cannot be timed has no span, and runs all the same. */
void stopwatch_start(struct server *server, const struct wire_job *job);
/* After `step`, or after the graph that begins with it. */
void stopwatch_lap(struct server *server, const struct wire_job *job, const struct wire_step *step);
/* Writes the spans of the jobs up to the lane's `seen`. */
void stopwatch_read(struct server *server, size_t index);
/* Once the streams are gone. */
void stopwatches_close(struct server *server);

/* report.c */
void server_describe(const struct server *server, int raw, struct wire_error *error);
void server_wake_parent(const struct server *server);
/* Has the driver print what the kernels of lanes that are not `busy` have printed. */
void server_flush_lanes(struct server *server, uint64_t busy);
void server_report_corruption(struct server *server);
/* These two tell the parent that the context is lost. The second is for a signal handler. */
void server_report_fault(struct server *server, int raw);
void server_report_crash(const struct server *server, int error, enum crashed crashed,
                         uint32_t label);

#endif
