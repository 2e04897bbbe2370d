/* Supervisors. An actor or supervisor joins one by naming it in its options, at any time. Children
 * start in the order they joined and stop in reverse. A restart keeps the child's handle, name and
 * queued mail, and replaces its state. */
#ifndef UNDERSTUDY_SUPERVISOR_H
#define UNDERSTUDY_SUPERVISOR_H

#include "actor.h"

typedef enum ust_strategy {
    UST_ONE_FOR_ONE = 0, /* restart the child alone */
    UST_ONE_FOR_ALL = 1, /* and all the others */
    UST_REST_FOR_ONE = 2 /* and those that joined after it */
} ust_strategy;

typedef enum ust_verdict {
    UST_VERDICT_RESTART = 0,  /* as its restart policy says */
    UST_VERDICT_RESUME = 1,   /* keep its state and go on; a restart unless a handler failed */
    UST_VERDICT_STOP = 2,     /* end it for good */
    UST_VERDICT_ESCALATE = 3, /* fail the supervisor with the same reason */
    UST_VERDICT_FORGIVE = 4   /* restart it uncounted, and forget earlier restarts and backoff */
} ust_verdict;

/* When a supervisor stops itself, with UST_E_SHUTDOWN. A significant child counts when it ends of
 * its own accord and is not restarted; not when it is stopped or removed, or declines to start. */
typedef enum ust_auto_shutdown {
    UST_AUTO_SHUTDOWN_NEVER = 0,
    UST_AUTO_SHUTDOWN_ANY = 1, /* when a significant child ends */
    UST_AUTO_SHUTDOWN_ALL = 2  /* when the last one that is not stopped does */
} ust_auto_shutdown;

#define UST_MAX_RESTARTS (1 << 24)

typedef struct ust_supervisor_options {
    size_t struct_size;
    ust_strategy strategy;
    /* One restart more than this within `period` fails the supervisor with UST_E_RESTART_LIMIT.
     * Default 3 in 60 s. May be UST_NONE, UST_UNLIMITED or at most UST_MAX_RESTARTS. */
    int32_t max_restarts;
    ust_duration period;

    /* A child's first restart is immediate. The next waits between half of `backoff` and all of it,
     * and each further one twice as long, up to `max_backoff` (default 30 s). A child that has run
     * for `max_backoff` starts over. Default: no backoff. */
    ust_duration backoff, max_backoff;

    /* Judges each failure; not asked when a child ends with UST_OK or UST_E_SHUTDOWN. It may send,
     * but not block or make the calls that are for handlers only. Default: UST_VERDICT_RESTART. */
    ust_verdict (*decide)(void *context, ust_actor child, ust_status reason);
    void *context;

    /* As in ust_actor_options, except that `shutdown_timeout` defaults to UST_FOREVER. */
    const char *name;
    ust_actor supervisor;
    ust_restart restart_policy;
    ust_duration shutdown_timeout;
    bool stopped, significant;

    /* When it stops, all its children stop at once, not in reverse. For UST_ONE_FOR_ONE. */
    bool parallel_stop;
    /* A child that has ended runs its stop hook, and fails the requests that it holds, at once:
     * not after the later siblings that stop with it, which may then still be using it. */
    bool stop_failed_first;
    ust_auto_shutdown auto_shutdown;
    /* For this long after restarting a child whose handler failed, further such restarts are part
     * of that one: they are not counted, and have no backoff. Default: each counts. */
    ust_duration burst_window;
} ust_supervisor_options;
#define UST_SUPERVISOR(...) UST_REF(ust_supervisor_options, __VA_ARGS__)

/* Creates a supervisor with no children. ust_stop ends it and them. `options` may be NULL. Any
 * thread. */
UST_API ust_status ust_supervisor_spawn(ust_system *system, const ust_supervisor_options *options,
                                        ust_actor *supervisor);

/* Replaces all the supervisor's options, except those that are as in ust_actor_options, which are
 * ignored. The restarts so far still count, as far as the old limit kept them. It takes effect in
 * order with the caller's messages: until a later request has been answered, the old `decide` may
 * still be called. Any thread. */
UST_API ust_status ust_supervisor_configure(ust_system *system, ust_actor supervisor,
                                            const ust_supervisor_options *options);

/* Has the supervisor stop `child` for good, whatever its restart policy. Monitor or join the child
 * to learn when that is done. Any thread. */
UST_API ust_status ust_supervisor_remove(ust_system *system, ust_actor supervisor, ust_actor child);

typedef enum ust_child_state {
    UST_CHILD_STARTING = 0, /* waits for its turn or its backoff, or is in its start hook */
    UST_CHILD_RUNNING = 1,
    UST_CHILD_STOPPING = 2,
    UST_CHILD_STOPPED = 3 /* keeps its handle, name and mail, and waits for UST_START_CHILD */
} ust_child_state;

typedef struct ust_child_info {
    size_t struct_size;
    ust_actor actor;
    ust_child_state state;
    ust_restart restart_policy;
    ust_status last_reason; /* why it last ended or failed of its own accord */
    bool is_supervisor;
    uint64_t restarts;
} ust_child_info;

/* Ask a supervisor this, with sizeof(ust_child_info) in a size_t, to list its children: the reply
 * is an array of those in start order. */
#define UST_ASK_CHILDREN (UST_MSG_LIBRARY + 1)

/* ---- Requests about one child. They may also be sent as plain messages. ----
 *
 * The reply is a status: UST_E_NOT_FOUND for an actor that is not this supervisor's child, and
 * UST_E_INVALID for a bad payload, as for any request that a supervisor does not know. */

/* With a ust_actor: starts a stopped child, and answers with the result of its start hook. If that
 * fails, the child is stopped again, and neither its siblings nor the restart budget are touched.
 * One that is already on its way is waited for; one that runs gives UST_OK. The reply is
 * UST_E_DECLINED also for UST_EXIT, UST_E_CANCELLED if UST_STOP_CHILD comes first, and
 * UST_E_SHUTDOWN if the child is being removed. */
#define UST_START_CHILD (UST_MSG_LIBRARY + 16)

/* With a ust_actor: stops the child alone, within its shutdown_timeout, and answers when it has
 * stopped. It stays so, also through restarts of its siblings and its supervisor. A temporary child
 * that has run ends for good. */
#define UST_STOP_CHILD (UST_MSG_LIBRARY + 17)

/* With a ust_child_options: replaces those options of the child, from its next end on. A child that
 * was spawned as temporary must stay so, since it has kept no state to restart from. */
#define UST_CONFIGURE_CHILD (UST_MSG_LIBRARY + 18)

typedef struct ust_child_options {
    size_t struct_size;
    ust_actor child;
    /* As when it is spawned, with the same defaults. */
    bool significant;
    ust_restart restart_policy;
    ust_duration shutdown_timeout;
} ust_child_options;

#endif
