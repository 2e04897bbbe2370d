/* A task: a request that the pool has accepted, or work of its own. Its completion is allocated
 * with it, and answers are noted there as they come. */
#ifndef SERVICES_DEVICE_POOL_TASK_H
#define SERVICES_DEVICE_POOL_TASK_H

#include "base/random.h"
#include "gpu/job/copy.h"
#include "services/device_pool/pooled.h"

/* A task's hold on a resource. Members know nothing of each other, so of two that conflict the
 * later stays in the pool until the earlier has ended. */
struct task_use {
    struct access access; /* in the resource's queue, if it is `ordered` */
    struct task *task;
    struct pooled *resource;
    bool ordered, reads;
    size_t covered; /* it sets this many bytes, from the first */
};

/* A handle in a task's job, which gets each member's words for the resource in turn. */
struct patch {
    uint64_t *device, *id;
    const struct pooled *resource;
};

enum task_kind {
    TASK_JOB,      /* for one member */
    TASK_FILL,     /* for all at once */
    TASK_WARM_UP,  /* for one, and for the rest if it has done no harm there */
    TASK_KEPT,     /* a warm-up that is done, for members that have missed it */
    TASK_CREATION, /* of its first use's resource */
    TASK_TRANSFER, /* a copy to its first use through staging, by jobs that are its children */
    TASK_MARKER    /* for ust_device_pool_after_all */
};

enum task_state {
    TASK_NEW,
    TASK_BLOCKED,  /* by older tasks */
    TASK_RUNNABLE, /* the actor is to place it */
    TASK_PLACING,  /* one thread does, which may release the lock; others only note its answers */
    TASK_WAITING,  /* for room, a resource or a member */
    TASK_RUNNING,  /* on members, or through its children */
    TASK_FINISHED  /* the actor is to complete it */
};

/* Of several answers to a task, its completion is the first that ranks highest. */
enum rank { RANK_NONE, RANK_GONE, RANK_DONE, RANK_FAILURE, RANK_FILLED };

struct task {
    struct hash_entry entry; /* the hash is its serial number */
    struct freed freed;
    enum task_kind kind;
    enum task_state state;
    struct node listed, queued; /* the first is in `accepted` or `kept` */
    struct list *queue;         /* or NULL */
    struct node addressed;      /* in `by_address`, while there is one */
    ust_address address;
    struct envelope *completion;
    bool is_cancelled; /* so it is not placed again */
    bool silent;       /* nobody is sent the completion */
    bool counted;      /* in `pending` */
    bool for_all;      /* of `allowed`, and not for one of them */
    bool catches_up;   /* the one member in `allowed` */
    enum rank rank;
    uint32_t blocked; /* its uses that are not granted */

    member_set allowed; /* by the members' own handles that it names */
    member_set asked, unanswered, done, harmed;

    ust_job *job;
    struct patch *patches;
    uint32_t patch_count;

    /* For a transfer and its children. */
    struct task *parent;
    struct route *route;
    bool uploads, has_written;
    ust_step copy;
    size_t chunks, children; /* not yet begun; unfinished */

    uint32_t use_count;
    struct task_use uses[];
};

/* Whether it needs none of what a sealed buffer held, so that a stale replica will do. */
static inline bool use_overwrites(const struct task_use *use) {
    return use->access.writes && !use->reads && use->covered >= use->resource->size;
}

/* Those that have a member each, and so can be taken back whole. */
static inline bool task_can_be_cancelled(const struct task *task) {
    return task->kind == TASK_JOB && !task->parent && !task->silent;
}

static inline struct list *tasks_at(const ust_device_pool *pool, ust_address address) {
    return &pool->by_address[random_mix(random_mix(address.actor.id) + address.tag) %
                             ADDRESS_BUCKETS];
}

/* Needs no lock. It has room for that many uses, and for a copy of `job`, which may be NULL. */
struct task *task_allocate(const ust_device_pool *pool, enum task_kind kind, size_t uses,
                           const struct checked_job *job, struct task *parent, ust_address address);
/* Puts it in the tables, and gives it the uses of its job. On failure it is freed. `task` may be
 * NULL, for UST_E_NO_MEMORY. */
ust_status task_register(ust_device_pool *pool, struct task *task);
/* Adds a reference, unless the task uses the resource already. */
struct task_use *task_use(struct task *task, struct pooled *resource, bool ordered);
/* The same for part of a buffer that pooled_for_buffer takes. */
ust_status task_use_buffer(ust_device_pool *pool, struct task *task, struct job_handle handle);
/* For a first creation, or else for the one member that has missed it. */
ust_status task_for_creation(ust_device_pool *pool, struct pooled *resource, member_set missed,
                             ust_address address, struct task **task);
/* Takes its place among the tasks that share its buffers. It is left blocked, and returns whether
 * it need not be. One that catches up passes all that are not granted: a reader may wait for it. */
bool task_enter(ust_device_pool *pool, struct task *task);
/* The one transition. `queue` is for a task that waits or runs, and may be NULL. */
void task_move(ust_device_pool *pool, struct task *task, enum task_state state, struct list *queue);
/* `from` is an actor's id, or 0. */
void task_note(struct task *task, uint64_t from, const ust_completion *answer);
void task_note_refusal(struct task *task, ust_status status);
/* Sends what was noted, and keeps or frees it. */
void task_complete(ust_device_pool *pool, struct task *task);
/* NULL if it is gone. */
struct task *task_find(const ust_device_pool *pool, uint64_t serial);
/* Sends nothing. */
void task_free(ust_device_pool *pool, struct task *task);
/* Whether all that it names still has a handle. */
bool task_may_be_kept(const struct task *task);

#endif
