/* A job, from its acceptance to its completion. The lock of its `stream` guards it. */
#ifndef GPU_STREAM_JOB_H
#define GPU_STREAM_JOB_H

#include "gpu/job/retry.h"
#include "gpu/resource/resource.h"

/* job_move has the transitions. */
enum job_state {
    JOB_NEW,
    JOB_QUEUED,
    JOB_HELD,     /* waits, perhaps through others, for a fence or a suspect; later jobs pass it */
    JOB_SENT,     /* to a live worker */
    JOB_FENCED,   /* in a lost worker, which may still be running it */
    JOB_SUSPECT,  /* waits to run alone */
    JOB_ISOLATED, /* a suspect that does */
    JOB_DONE
};

enum job_origin {
    JOB_OF_USER,
    JOB_OF_RESTORE, /* goes ahead of all order */
    JOB_OF_WARM_UP  /* a copy of a kept one, which nobody waits for */
};

/* A job's reference to a resource. They are sorted by id, which is the order of locking. */
struct use {
    struct access access;
    struct job *job;
    struct resource *resource;
    uint64_t id;
    struct span written; /* for idempotence.c */
    bool ordered;        /* `access` is in the buffer's queue */
    bool rereads;        /* the job may be replayed after later members of its graph have run */
};

struct job {
    struct node node;    /* in the one list that its state implies */
    struct node indexed; /* by address, in its stream */
    enum job_state state;
    enum job_origin origin;
    struct stream *home;   /* that it was queued on */
    struct stream *stream; /* the same, but the internal one for a suspect */
    uint64_t serial;
    _Atomic uint32_t blocked;      /* its accesses that are not granted; any thread lowers it */
    uint64_t accepted_in, sent_in; /* epochs: see resource/memory.h */
    uint64_t drops_before;         /* with a large scratch: how many it waits for */
    ust_address address;
    struct envelope *completion;
    ust_duration deadline;
    struct resource *kernel;  /* its first, or NULL */
    struct resource *outcome; /* if it has an id */
    struct resource *prepared;
    struct tally *tally; /* NULL for a warm-up's copy */
    ust_duration accepted_at;

    uint32_t max_attempts;
    bool idempotent, warm_up, alone, timed;
    bool starts_afresh; /* a batcher's: what it has as UST_OUT keeps nothing of earlier jobs */
    bool exposes_host;  /* a kernel or an operation of it writes to a host buffer */
    bool leads;     /* it writes what an older one rereads, so it joins no graph but as its first */
    bool cancelled; /* with UST_CANCEL_RUNNING, after it was sent */
    bool is_done;   /* it has ended with UST_DONE */
    bool was_held;  /* in any of the states that hold others */
    ust_coalesce coalesce; /* UST_COALESCE_NEVER if the job is not of a form that can */

    /* Once sent. */
    uint32_t operations; /* its batch's, if it is the first */
    uint64_t ring_end;
    ust_duration card_time;
    ust_duration stopped_at; /* when its guards were told to stop it, by device_time; or 0 */
    bool was_crowded;        /* until then: another job may have taken its time */

    /* Once it has been in a lost worker. */
    struct attempts attempts;
    ust_blame blame;       /* for that loss, or for its verdict */
    uint32_t strikes;      /* the sum of those of the workers that it may have been running in */
    uint64_t incident;     /* a suspect's: the loss that it shares with the others */
    uint64_t cleared_of;   /* the latest incident for which it was */
    ust_duration began_at; /* a suspect's, in that worker */
    bool untried;          /* a suspect's: one of its kernels has never finished a job */

    struct wire_job *wire;
    uint32_t use_count;
    struct use uses[];
};

#define EACH_USE(each, job) \
    for (struct use *each = (job)->uses; each < (job)->uses + (job)->use_count; each++)

#define ANY_STEP UINT32_MAX

static inline struct job *job_of(const struct node *node) {
    return OWNER(node, struct job, node);
}

/* With room for the uses and `wire_size` bytes. */
struct job *job_allocate(struct resources *all, uint32_t use_count, size_t wire_size);
/* Gives the job's one use of the resource, to which the caller's reference goes. */
struct use *job_add_use(struct resources *all, struct job *job, struct resource *resource);
/* The place of the use with this id, or where it would go. */
struct use *job_use_at(struct job *job, uint64_t id);
/* For one that was never accepted. */
void job_discard(struct resources *all, struct job *job);

/* The only way in which `state` changes. The caller moves it between lists. */
void job_move(struct job *job, enum job_state to);

/* Whether something that it names was never made, or is damaged; then `failure` says what. If it is
 * `of_doubt`, an older job may yet set that input, so abandon the job only in its turn. */
bool job_is_doomed(const struct resources *all, struct job *job, struct failure *failure);
/* Marks what it writes as suspect, unless that has been damaged since the job was sent. */
void job_distrust_output(struct resources *all, struct job *job);

static inline const char *job_kernel_name(const struct job *job) {
    return job->kernel ? job->kernel->name : NULL;
}

#endif
