/* A device pool, as its files share it.
 *
 * It uses its members through their public calls, and has their completions sent to its own actor.
 * An asset is something that jobs name, and a task is a request that is owed a completion. All of
 * it is under one lock, which is taken before any member's. Each event changes the tables, and
 * then works out from the state alone what can happen next. */
#ifndef SERVICES_DEVICE_POOL_POOL_H
#define SERVICES_DEVICE_POOL_POOL_H

#include <understudy/device_pool.h>

#include "actor/message/envelope.h"

typedef uint64_t member_set;
_Static_assert(UST_MAX_DEVICE_POOL_SIZE == 64, "a member_set has a bit for each member");

static inline member_set member_bit(uint32_t index) {
    return (member_set)1 << index;
}

#define EACH_MEMBER(index, pool, set)                        \
    for (uint32_t index = 0; index < (pool)->count; index++) \
        if ((set)&member_bit(index))

struct member {
    ust_device *device;
    uint64_t id; /* the `device` word of its handles */
    ust_stream streams[UST_MAX_STREAMS];
    uint32_t next_stream;
    ust_health health; /* these three are as of the last members_look */
    uint64_t generation;
    uint32_t others;     /* unfinished jobs that did not come through the pool */
    uint32_t handed;     /* requests of the pool that it has yet to answer */
    struct list movable; /* the tasks among those that could go elsewhere */
};

enum asset_kind {
    ASSET_MODULE,
    ASSET_KERNEL,
    ASSET_HOST,
    ASSET_SEALED,
    ASSET_OWN /* a member's own buffer, noted while tasks name it so that they can be ordered */
};

struct asset {
    struct hash_entry entry;
    struct node listed; /* unless it is ASSET_OWN */
    enum asset_kind kind;
    uint64_t device, id; /* its handle */
    uint32_t references; /* its handle, its kernels, and claims */
    bool has_handle;
    ust_status refused; /* what its making ended with */

    member_set held;    /* they have a handle for it in `ids` */
    member_set making;  /* they have yet to answer the request for that */
    member_set late;    /* those among them that had missed it, and may yet refuse it */
    member_set stale;   /* their replicas have missed a fill */
    member_set mending; /* those are being copied anew */
    member_set tried;   /* they are not offered it again until members_reconsider */
    struct list claims; /* the ordered ones; those that are granted come first */

    /* What it takes to make it again. */
    size_t size;
    void *recipe; /* a module's image or ust_source, or a kernel's name */
    bool is_source;
    struct asset *module; /* a kernel's */
    uint32_t origin;      /* the member whose handle keeps a host buffer's `data` mapped */
    uint64_t origin_id;
    void *data;

    uint64_t ids[];
};

/* A task's hold on an asset. Ordered ones are granted as a fair reader-writer lock would be. */
struct claim {
    struct node node;
    struct task *task;
    struct asset *asset;
    bool writes, ordered, granted;
};

/* A place in a task's job that gets each member's handle for the asset in turn. */
struct mention {
    uint64_t *device, *id;
    const struct asset *asset;
};

enum task_kind {
    TASK_JOB,      /* for one member */
    TASK_FILL,     /* for all at once */
    TASK_WARM_UP,  /* for one, and for the rest if it has done no harm there */
    TASK_KEPT,     /* a warm-up that is done, for members that have missed it */
    TASK_MAKING,   /* of its one claim's asset */
    TASK_TRANSFER, /* a copy through staging, by way of jobs that are its children */
    TASK_MARKER    /* for ust_device_pool_after_all */
};

/* Of several answers to a task, its completion is the first that ranks highest. */
enum rank { RANK_NONE, RANK_GONE, RANK_DONE, RANK_FAILURE, RANK_FILLED };

struct task {
    struct hash_entry entry; /* the hash is its serial number */
    enum task_kind kind;
    struct node accepted, queued;
    struct list *queue; /* the one that `queued` is in, or NULL */
    struct envelope *completion;
    bool silent;  /* nobody is sent the completion */
    bool counted; /* in `pending` */
    enum rank rank;
    uint32_t blocked; /* its claims that are not granted */

    member_set allowed; /* by its ties */
    member_set asked, unanswered, done, harmed;

    ust_job job;
    struct mention *mentions;
    uint32_t mention_count;

    struct task *parent;
    bool uploads;
    bool has_written;        /* a transfer, perhaps */
    ust_step copy;           /* a transfer's */
    size_t chunks, children; /* not yet begun; unfinished */
    member_set mends;        /* the member that a making or a transfer helps to catch up */

    uint32_t claim_count;
    struct claim claims[];
};

enum pool_phase { POOL_OPEN, POOL_DRAINING, POOL_CLOSING, POOL_CLOSED };
enum { STAGES = 2, MSG_POOL_NUDGE = MSG_PRIVATE };

struct ust_device_pool {
    /* Constant once open. */
    struct attachment attachment;
    ust_system *system;
    uint64_t id;
    ust_actor actor;
    ust_placement placement;
    uint32_t count, streams;
    member_set everyone;
    uint32_t depth; /* a member that has this many requests is given no job that is free to wait */
    uint64_t max_pending;
    ust_duration shutdown_timeout;

    pthread_mutex_t lock; /* for all the rest, and for every asset and task */
    enum pool_phase phase;
    member_set ready, live, failed; /* live is ready or recovering */
    uint32_t next_member;

    uint64_t last_serial, pending;
    struct hash assets, tasks;
    struct list listed;   /* assets, oldest first */
    struct list accepted; /* unfinished tasks, oldest first */
    struct list runnable; /* their claims are granted, and they are yet to be tried */
    struct list waiting;  /* for a member, oldest first */
    struct list warm_ups; /* kept */
    struct asset *stages[STAGES];
    uint32_t next_stage;

    bool changed; /* which members can do what */
    bool retries; /* something was refused for want of room, and no message will say when */

    /* The actor's. */
    struct envelope nudge;
    bool nudged, ticking;
    ust_duration drain_until;
    member_set watched, stopped, killed, dead;

    struct member members[];
};

/* The member has stopped serving, whatever it was asked. */
static inline bool member_is_gone(ust_status status) {
    return status == UST_E_DEVICE_FAILED || status == UST_E_SHUTDOWN;
}

/* actor.c */
ust_status device_pool_spawn(ust_device_pool *pool);
/* Locks the pool for a request, unless it must be refused. */
ust_status device_pool_enter(ust_device_pool *pool, ust_address address);
/* Locks it in any phase, for calls that only read or free. */
ust_status device_pool_visit(ust_device_pool *pool);
/* Advances and unlocks it, and returns `status`. */
ust_status device_pool_leave(ust_device_pool *pool, ust_status status);

/* The rest needs the lock. */

/* members.c */
void members_look(ust_device_pool *pool);
/* A member has gone or come back, so what could not be given to one is worth another try. */
void members_reconsider(ust_device_pool *pool);
/* Empty if the word is no member's. */
member_set members_owning(const ust_device_pool *pool, uint64_t device);
member_set members_with_room(const ust_device_pool *pool);
uint32_t members_choose(ust_device_pool *pool, member_set among);
/* Why none of them serves. */
ust_status members_refusal(const ust_device_pool *pool, member_set among);
/* Whether a member that is recovering has jobs that a ready one could take. */
bool members_have_stranded(const ust_device_pool *pool);
void members_take_back(ust_device_pool *pool);

/* asset.c. A new one has one reference, and a handle's words unless it is ASSET_OWN. */
struct asset *asset_create(ust_device_pool *pool, enum asset_kind kind);
/* Freed or not. NULL if there is none. */
struct asset *asset_lookup(const ust_device_pool *pool, uint64_t device, uint64_t id);
/* With a reference for the caller. */
struct asset *asset_for_own(ust_device_pool *pool, ust_buffer buffer);
/* For a caller's handle. `kinds` has a bit for each kind that it may be. */
ust_status asset_find(const ust_device_pool *pool, uint64_t device, uint64_t id, unsigned kinds,
                      struct asset **asset);
void asset_release(ust_device_pool *pool, struct asset *asset);
void asset_free_handle(ust_device_pool *pool, struct asset *asset);
/* Frees one member's handle. */
void asset_withdraw(ust_device_pool *pool, struct asset *asset, uint32_t member);
void assets_destroy(ust_device_pool *pool);

enum { ASSET_BUFFERS = 1 << ASSET_HOST | 1 << ASSET_SEALED };

/* making.c: asks every live member for a new asset, or else `mends` for one that it has missed.
 * After an error, some may hold it. */
ust_status making_begin(ust_device_pool *pool, struct asset *asset, member_set mends,
                        ust_address address);
void making_on_answer(ust_device_pool *pool, struct task *task, uint32_t member,
                      const ust_completion *answer);
/* Gives the ready members what they have missed. */
void making_catch_up(ust_device_pool *pool);

/* task.c: with room for the claims, and for `extra` bytes behind them. */
ust_status task_create(ust_device_pool *pool, enum task_kind kind, size_t claims, size_t extra,
                       ust_address address, struct task **task);
/* Adds a reference, unless the task has claimed the asset already. */
void task_claim(struct task *task, struct asset *asset, bool writes, bool ordered);
/* The same for a member's own buffer, or one of the pool's that has been checked. */
ust_status task_claim_buffer(ust_device_pool *pool, struct task *task, ust_buffer buffer,
                             bool writes);
/* Puts it in that queue and no other; in none for NULL. */
void task_queue(struct task *task, struct list *queue);
/* Where the member is to answer; then task_asked, if it has accepted. */
ust_address task_address(const ust_device_pool *pool, const struct task *task, uint32_t member);
void task_asked(ust_device_pool *pool, struct task *task, uint32_t member);
void task_on_answer(ust_device_pool *pool, uint64_t tag, const ust_completion *answer);
/* `from` is an actor's id, or 0. */
void task_note(struct task *task, uint64_t from, const ust_completion *answer);
void task_note_refusal(struct task *task, ust_status status);
/* Sends what was noted, and keeps or frees the task. */
void task_end(ust_device_pool *pool, struct task *task);
/* Sends nothing. */
void task_free(ust_device_pool *pool, struct task *task);

/* claim.c. One that goes `ahead` passes all claims that are not yet granted. */
void claims_enter(struct task *task, bool ahead);
/* Tasks that have no more to wait for become runnable. */
void claims_leave(ust_device_pool *pool, struct task *task);

/* job.c: checks what it must to copy the job. `parent` may be NULL. */
ust_status task_for_job(ust_device_pool *pool, const ust_job *job, struct task *parent,
                        ust_address address, struct task **task);
/* Counts a caller's new task and starts it if it can. On failure it is freed. */
ust_status task_accept(ust_device_pool *pool, struct task *task);

/* placement.c: hands out a job whose claims are granted, or has it wait. After an error no member
 * has it, and the caller ends it. */
ust_status placement_try(ust_device_pool *pool, struct task *task);
void placement_on_answer(ust_device_pool *pool, struct task *task, uint32_t member,
                         const ust_completion *answer);
void placement_advance(ust_device_pool *pool, bool changed);

/* transfer.c */
ust_status transfer_start(ust_device_pool *pool, struct task *transfer);
void transfer_on_child(ust_device_pool *pool, const struct task *child);
/* Copies a sealed buffer from a good replica to the member's. */
ust_status transfer_mend(ust_device_pool *pool, struct asset *sealed, uint32_t member);
/* For one that ends, however. */
void transfer_settle(ust_device_pool *pool, const struct task *transfer);

#endif
