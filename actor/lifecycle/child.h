/* The protocol between a parent and a child that it supervises.
 *
 * The two share a child record. It holds the two envelopes that pass between them, so supervision
 * needs no memory once the child is spawned. The parent gives one command at a time, and the same
 * envelope comes back as MSG_DONE. The other envelope first announces the child (MSG_ADOPT) and
 * later reports each end that the parent did not command (MSG_REPORT), ahead of any MSG_DONE. A
 * child reports only while it runs, and runs only when told to, so no envelope is ever in flight
 * twice.
 *
 * The runtime carries out the commands of an ordinary actor. A system actor, such as a supervisor,
 * has others to wait for, so its handler gets MSG_COMMAND and MSG_STOP and calls child_done when it
 * is ready. It dies when its handler returns a status, which a supervised one does on
 * COMMAND_RETIRE. */
#ifndef ACTOR_LIFECYCLE_CHILD_H
#define ACTOR_LIFECYCLE_CHILD_H

#include "actor/message/envelope.h"

enum child_command {
    COMMAND_BEGIN,         /* start an incarnation */
    COMMAND_RESUME,        /* go on after a failure */
    COMMAND_FINISH_STARTS, /* to a supervisor: finish starting the children that it has so far */
    COMMAND_HALT,          /* end the incarnation and keep the mail */
    COMMAND_RETIRE         /* die; the parent frees the child record when this is done */
};

#define DEFAULT_SHUTDOWN_TIMEOUT UST_SECONDS(5)

/* The parent's own notes on the child, here so that adopting it cannot fail. The spawner fills in
 * what the options say. */
struct child_status {
    struct node sibling, queued, pending;
    struct list *queue;               /* the one that `queued` is in, or NULL */
    struct child_record *first_below; /* while it is `in_heap`: see start_queue.h */
    uint64_t rank;
    ust_ticket backoff, timeout; /* never both; the tag of each is the child's id */
    ust_duration started_at, shutdown_timeout;
    struct waiter *waiters;
    ust_restart policy;
    ust_status last_reason;
    uint32_t streak;            /* restarts in a row, for the backoff */
    enum child_command command; /* the latest given */
    uint8_t state;
    bool busy;           /* with that command */
    bool told_to_answer; /* at once */
    bool leaving, in_heap;
    bool stopped;    /* it is kept, and started only on request */
    bool on_request; /* its coming start is such a one */
    bool significant, is_counted;
};

struct child_record {
    /* Constant, but for `parent` when the parent turns out to be dead. */
    uint64_t id, parent;
    ust_receive_fn receive;
    ust_status (*start)(ust_system *system, void *state);
    ust_status (*restart)(ust_system *system, void *state, ust_status reason);
    void (*stop)(ust_system *system, void *state, ust_status reason);
    size_t state_size; /* of `initial_state`, which only a restart needs */
    bool can_restart;  /* it was not spawned as temporary */
    bool is_system_actor, is_supervisor;

    /* The child. */
    bool has_begun;
    ust_status reason; /* why its incarnation ends or ended */
    struct actor_private priv;

    /* Whoever holds the envelope. */
    struct envelope command_message, report_message;
    enum child_command command; /* goes with `command` */
    bool resumable;             /* goes with `report` */

    struct child_status status;
    unsigned char initial_state[];
};

static inline bool reason_is_failure(ust_status reason) {
    return reason != UST_OK && reason != UST_E_SHUTDOWN;
}

/* The calling system actor's child record, or NULL if it has no parent. */
static inline struct child_record *child_own_record(void) {
    struct actor_private *priv = this_thread->actor->priv;
    return priv ? priv->record : NULL;
}

/* For the parent. */
void child_send_command(ust_system *system, struct child_record *record,
                        enum child_command command);
/* The parent died before it could adopt the child. */
void child_orphan(ust_system *system, struct child_record *record);

/* For the child. */
void child_report(ust_system *system, struct child_record *record, ust_status reason,
                  bool resumable);
void child_done(ust_system *system, struct child_record *record);
/* On COMMAND_BEGIN: the new incarnation handles its mail, unless a kill has yet to arrive. */
void child_end_skipping(ust_system *system, const struct child_record *record);

#endif
