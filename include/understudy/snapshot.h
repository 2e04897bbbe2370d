/* A snapshot of a live system: its tree of actors, its devices and their pools, as structs or as
 * text. Taking one stops nothing, so each actor and device is as it was at some moment of the call.
 */
#ifndef UNDERSTUDY_SNAPSHOT_H
#define UNDERSTUDY_SNAPSHOT_H

#include "buffer_pool.h"

/* For one thread at a time. All that it gives lasts until it is freed, even if the system does not.
 */
typedef struct ust_snapshot ust_snapshot;

/* Takes time and memory in proportion to the most actors that have been alive at once. Any thread,
 * but not from the log hook or the allocator. */
UST_API ust_status ust_snapshot_take(ust_system *system, ust_snapshot **snapshot);
/* NULL is allowed. */
UST_API void ust_snapshot_free(ust_snapshot *snapshot);

/* A later release may add roles and states. */
typedef enum ust_actor_role {
    UST_ROLE_ACTOR = 0,
    UST_ROLE_SUPERVISOR = 1,
    UST_ROLE_DEVICE = 2,
    UST_ROLE_CONTEXT = 3,
    UST_ROLE_STREAM = 4 /* a KernelActor */
} ust_actor_role;

typedef enum ust_actor_state {
    UST_ACTOR_IDLE = 0,  /* though mail from another thread of the pool may be on its way */
    UST_ACTOR_READY = 1, /* has mail, and waits for a thread */
    UST_ACTOR_RUNNING = 2,
    UST_ACTOR_STUCK = 3,     /* in one handler for longer than `stuck_after` */
    UST_ACTOR_RESTARTING = 4 /* has no incarnation that runs, and waits for its supervisor */
} ust_actor_state;

typedef struct ust_actor_info {
    size_t struct_size;
    ust_actor actor, supervisor;
    const char *name; /* empty if it has none */
    uint32_t level;   /* how many supervisors are above it */
    ust_actor_role role;
    ust_actor_state state;
    ust_status last_failure; /* of a supervised actor, or UST_OK */
    uint32_t capacity;       /* 0 if unbounded */
    bool pinned;
    uint64_t restarts;
    /* Sends and requests that wait for it. -1 if there may be some and they are not counted: see
     * `count_mail` in ust_system_options. */
    int64_t depth;
} ust_actor_info;

/* NULL past the last. The order is depth first, each supervisor before its children, which are
 * in no set order. Inboxes are left out, and so is an actor with neither a name nor a supervisor
 * until its first turn. */
UST_API const ust_actor_info *ust_snapshot_actor(const ust_snapshot *snapshot, size_t index);

/* The devices that have opened and not closed, oldest first; NULL past the last. `actor`, which may
 * be NULL, gets its DeviceActor. */
UST_API const ust_device_info *ust_snapshot_device(const ust_snapshot *snapshot, size_t index,
                                                   ust_actor *actor);

/* The buffer pools of the device with that index; NULL past the last. `pool` may be NULL. */
UST_API const ust_buffer_pool_info *ust_snapshot_buffer_pool(const ust_snapshot *snapshot,
                                                             size_t device, size_t index,
                                                             ust_buffer_pool *pool);

/* All are valid UTF-8. A byte of a name that is not is written as \xNN. */
typedef enum ust_format {
    UST_FORMAT_TREE = 0, /* for people; it leaves out most of a crowd of unremarkable actors */
    UST_FORMAT_JSON = 1,
    UST_FORMAT_PROMETHEUS = 2 /* text format 0.0.4; only named actors get series of their own */
} ust_format;

/* `*text` ends with a newline and then a zero. `size`, which may be NULL, does not count the zero.
 */
UST_API ust_status ust_snapshot_format(ust_snapshot *snapshot, ust_format format, const char **text,
                                       size_t *size);

#endif
