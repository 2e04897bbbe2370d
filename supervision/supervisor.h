/* A supervisor is a system actor (actor/lifecycle/child.h) that never blocks. Events move children
 * between two queues, to stop and to start, and children_advance gives one command at a time: stops
 * first, last child first, then starts in order. It has no incarnations of its own: its restart is
 * a halt and a start of its children, which is why they keep their handles.
 *
 * Under one_for_one, what concerns a single child (its removal, restart or resumption) goes past
 * the queues, so several children may be busy with commands at once. With `parallel_stop`, so
 * does every stop.
 *
 * A *stopped* child is one that it keeps, and puts in no queue to start until it is asked to. */
#ifndef SUPERVISION_SUPERVISOR_H
#define SUPERVISION_SUPERVISOR_H

#include "actor/lifecycle/child.h"
#include "supervision/settings.h"
#include "supervision/start_queue.h"

enum {
    MSG_REMOVE = MSG_PRIVATE, /* the child's id is in `tag` */
    MSG_CONFIGURE,            /* it moves a struct settings */
    MSG_ANSWER_NOW,           /* from a parent that will wait no longer for the children to start */
    MSG_ANSWER_IF_STALLED     /* from one that waits only while their starts go well */
};

enum supervisor_phase {
    SUPERVISOR_DOWN, /* waits for its parent's command to begin */
    SUPERVISOR_UP,
    SUPERVISOR_ENDING,  /* halts its children, and then reports `reason` to its parent */
    SUPERVISOR_HALTING, /* halts its children on its parent's command */
    SUPERVISOR_RETIRING /* retires its children, and then dies */
};

struct supervisor {
    ust_system *system;
    struct settings *settings;
    bool is_quiet;

    enum supervisor_phase phase;
    ust_status reason;
    bool owes_done;    /* for its parent's latest command */
    bool stop_pending; /* a stop request, with `pending_reason`, came while it was not up */
    ust_status pending_reason;

    /* While it is up, the phase that a stop will take it to once `last_owed` has been started. */
    enum supervisor_phase next_phase;
    struct child_record *last_owed; /* the last to join before that stop, if it has never run */
    bool answers_if_stalled;        /* for its parent's latest command */

    struct list children; /* by rank */
    struct list to_stop;
    struct start_queue to_start;
    struct list pending; /* the children that are busy with a command */
    size_t returning;    /* how many of those commands are not COMMAND_RETIRE */
    size_t significant;  /* how many such children are neither stopped nor leaving */
    uint64_t next_rank;
    struct child_record *awaited;        /* the busy child that the queues wait for */
    struct child_record *still_starting; /* a started supervisor whose children may not be */
    bool finished_for_parent;            /* it has been asked since the parent's latest command */
};

static inline struct child_record *sibling_child(struct node *node) {
    return OWNER(node, struct child_record, status.sibling);
}

static inline bool has_run(const struct child_record *child) {
    return child && child->status.started_at;
}

/* It has been told to stop, and first starts the children that have never run. */
static inline bool is_finishing(const struct supervisor *supervisor) {
    return supervisor->next_phase > SUPERVISOR_UP;
}

static inline bool skips_mail(void) {
    return current_word(this_thread) & ACTOR_SKIPS_MAIL;
}

static inline enum log_time log_time(const struct supervisor *supervisor) {
    return supervisor->is_quiet ? LOG_LATER : LOG_NOW;
}

/* The last child, from this one back, that is not stopped. */
static inline struct child_record *last_wanted(struct child_record *child) {
    while (child && child->status.stopped)
        child = sibling_child(child->status.sibling.prev);
    return child;
}

/* As ust_supervisor_spawn. A `quiet` one leaves it to its children to log their failures, and never
 * waits for the log. */
ust_status supervisor_spawn(ust_system *system, const ust_supervisor_options *options, bool quiet,
                            ust_actor *handle);

/* supervisor.c */
ust_status supervisor_receive(ust_system *system, void *state, const ust_message *message);
void supervisor_release(void *state);

/* children.c */
void child_adopt(struct supervisor *supervisor, struct child_record *child);
/* NULL if it is not, or no longer, a child of the calling supervisor. */
struct child_record *child_find(const struct supervisor *supervisor, uint64_t id);
bool child_is_stopping(const struct supervisor *supervisor, const struct child_record *child);
/* Has the child halted, or retired if it is `leaving`. */
void child_queue_stop(struct supervisor *supervisor, struct child_record *child);
void child_remove(struct supervisor *supervisor, struct child_record *child);
/* Has the child halted and not started again. A temporary one that has run leaves. */
void child_keep_stopped(struct supervisor *supervisor, struct child_record *child);
/* For a stopped child. If this start fails, it is stopped again. */
void child_start_on_request(struct supervisor *supervisor, struct child_record *child);
/* With `stop_failed_first`, halts a child that has ended and waits for its turn to be. */
void child_hasten_stop(struct supervisor *supervisor, struct child_record *child);
/* After a change to whether it is significant, stopped or leaving. */
void child_recount(struct supervisor *supervisor, struct child_record *child);
void child_queue_resume(struct supervisor *supervisor, struct child_record *child);
/* Queues the stop of `first` and all after it. Temporary children leave. */
void children_stop_from(struct supervisor *supervisor, struct child_record *first);
/* After a change of settings: gives the stops that need no longer wait for their turn. */
void children_resume_stops(struct supervisor *supervisor);
void children_start(struct supervisor *supervisor);
/* Gives the next command, if there is one and none is outstanding. Returns whether work remains. */
bool children_advance(struct supervisor *supervisor);
void child_command_done(struct supervisor *supervisor, struct child_record *child);
void child_timer_over(struct supervisor *supervisor, uint64_t id);
/* Whether the next child to start must wait out a backoff. */
bool children_are_stalled(const struct supervisor *supervisor);
/* Sends MSG_ANSWER_IF_STALLED to the subtrees that are starting. */
void children_limit_waits(const struct supervisor *supervisor);
/* Has the children that are stopping skip their mail. */
void children_skip_mail(const struct supervisor *supervisor);

/* waiters.c. A message that is no request needs no waiter. False when out of memory. */
bool waiters_add(const struct supervisor *supervisor, struct child_record *child,
                 ust_request request, bool for_start);
void waiters_note_started(const struct supervisor *supervisor, struct child_record *child);
void waiters_note_down(const struct supervisor *supervisor, struct child_record *child);
/* Those that wait for the start get `reason`, once the child is down. */
void waiters_fail_start(struct child_record *child, ust_status reason);

/* requests.c: any message of the program's but UST_ASK_CHILDREN. */
void child_request(struct supervisor *supervisor, const ust_message *message);

/* listing.c */
ust_child_state child_state(const struct supervisor *supervisor, const struct child_record *child);
void children_list(const struct supervisor *supervisor, const ust_message *message);

#endif
