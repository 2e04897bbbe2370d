/* Actors: starting and stopping them, messages, requests, timers, monitors, links and names.
 *
 * "Any thread" includes handlers. "Handlers only" includes the start, restart and stop hooks, and
 * acts on the calling actor; elsewhere it gives UST_E_NOT_IN_ACTOR. "Blocks" gives
 * UST_E_WOULD_BLOCK in a handler. A call that fails has done nothing, and the caller still owns
 * whatever it passed. */
#ifndef UNDERSTUDY_ACTOR_H
#define UNDERSTUDY_ACTOR_H

#include "system.h"

/* Returns UST_OK to go on, UST_EXIT to end normally, or any other status to fail with it. An
 * actor's handlers and hooks never run concurrently. */
typedef ust_status (*ust_receive_fn)(ust_system *system, void *state, const ust_message *message);

typedef enum ust_restart {
    UST_PERMANENT = 0, /* restarted however it ends */
    UST_TRANSIENT = 1, /* restarted unless it ends with UST_OK or UST_E_SHUTDOWN */
    UST_TEMPORARY = 2  /* never restarted */
} ust_restart;

#define UST_MAX_NAME 255        /* bytes in a name */
#define UST_MAX_COPY (1U << 24) /* bytes in a copied payload or state */

typedef struct ust_actor_options {
    size_t struct_size;
    ust_receive_fn receive; /* required */

    /* Each incarnation gets a fresh copy of `state_size` bytes of `state`, or zeroes if `state` is
     * NULL. With a `state_size` of 0, each gets the pointer itself. */
    const void *state;
    size_t state_size;

    /* Runs before an incarnation's first message, and returns what a handler would. */
    ust_status (*start)(ust_system *system, void *state);
    /* Runs in place of `start` in later incarnations, with the reason the last one ended. */
    ust_status (*restart)(ust_system *system, void *state, ust_status reason);
    /* Runs at the end of each incarnation whose start returned UST_OK. */
    void (*stop)(ust_system *system, void *state, ust_status reason);
    /* Runs once, at the final death, even if no incarnation ever started: the place to free what
     * was handed over in `state`. The calls for handlers only are refused there. */
    void (*release)(void *state);

    const char *name;  /* registered until the final death; copied */
    uint32_t capacity; /* most messages that may wait in the mailbox; default: unbounded */

    ust_restart restart_policy;
    ust_actor supervisor; /* becomes this supervisor's last child */
    /* How long its supervisor lets it work through its mail when stopping it. Default 5 s. */
    ust_duration shutdown_timeout;

    bool pinned;           /* runs on a thread of its own for life; up to 4096 such threads */
    bool trap_exits;       /* gets UST_MSG_LINK_DOWN, and does not end, when a linked actor ends */
    bool link;             /* linked to the calling actor before it can run */
    bool monitor;          /* monitored by the calling actor, with tag 0, before it can run */
    ust_actor pinned_with; /* shares the thread of this pinned actor */

    /* Makes a stop graceful. The actor takes no new mail, but goes on with replies, notices and its
     * stash until it has no request pending and nothing stashed, or for this long. A kill, or its
     * supervisor's shutdown_timeout, cuts that short. Default: it does not wait. */
    ust_duration drain_timeout;

    /* True or false, for a supervisor's child: see supervisor.h. */
    uint32_t stopped;     /* it is not started until UST_START_CHILD */
    uint32_t significant; /* its end counts for `auto_shutdown`; not with UST_PERMANENT */
} ust_actor_options;
#define UST_ACTOR(...) UST_REF(ust_actor_options, __VA_ARGS__)

/* Creates an actor. It accepts mail at once and starts soon. `actor` may be NULL, and is written
 * before the actor can run. Any thread. */
UST_API ust_status ust_spawn(ust_system *system, const ust_actor_options *options,
                             ust_actor *actor);

/* Ends the actor with `reason` (UST_OK is a normal end) after the mail it already has. Its
 * supervisor, if any, then applies the restart policy. Any thread. */
UST_API ust_status ust_stop(ust_system *system, ust_actor actor, ust_status reason);

/* As ust_stop with UST_E_KILLED, but ahead of its mail. A running handler is not interrupted. */
UST_API ust_status ust_kill(ust_system *system, ust_actor actor);

/* Waits for the actor's final death. `reason` may be NULL; it is UST_E_DEAD if the actor had
 * already ended. Blocks. */
UST_API ust_status ust_join(ust_system *system, ust_actor actor, ust_duration timeout,
                            ust_status *reason);

/* The calling actor, or a zeroed handle outside a handler. Any thread. */
UST_API ust_actor ust_self(ust_system *system);

static inline bool ust_actor_equal(ust_actor a, ust_actor b) {
    return a.system == b.system && a.id == b.id;
}

/* Finds the actor that was spawned with `name`. Any thread. */
UST_API ust_status ust_lookup(ust_system *system, const char *name, ust_actor *actor);

/* ---- Messages. Once accepted, each is handled once or goes to the dead-letter hook once. ---- */

/* Copies `data` into a message. Gives UST_E_DEAD, UST_E_FULL or UST_E_OVERLOADED when it cannot be
 * accepted. Any thread. */
UST_API ust_status ust_send(ust_system *system, ust_actor to, uint32_t type, const void *data,
                            size_t size);

/* Moves `data`, of any size. Once accepted it is the runtime's, which calls `release` on it after
 * the handler or the dead-letter hook, unless the handler calls ust_take. `release` may run on any
 * thread. Any thread. */
UST_API ust_status ust_send_owned(ust_system *system, ust_actor to, uint32_t type, void *data,
                                  size_t size, void (*release)(void *data));

/* As ust_send, but waits up to `timeout` for room in a full mailbox. Blocks. */
UST_API ust_status ust_send_wait(ust_system *system, ust_actor to, uint32_t type, const void *data,
                                 size_t size, ust_duration timeout);

/* Takes over the moved payload of the current message. Handlers only. */
UST_API ust_status ust_take(ust_system *system, void **data);

/* The payload, if it has `size` bytes. Otherwise NULL, and the message has failed: a request is
 * answered with UST_E_INVALID, and any other is logged, unless its `status` explains it. The
 * handler may then return UST_OK. Any thread.
 *     const struct order *order = UST_PAYLOAD(system, message, struct order); */
UST_API const void *ust_payload(ust_system *system, const ust_message *message, size_t size);
#define UST_PAYLOAD(system, message, type) \
    ((const type *)ust_payload(system, message, sizeof(type)))

/* Has `receive` handle this incarnation's later messages. Handlers only. */
UST_API ust_status ust_become(ust_system *system, ust_receive_fn receive);

/* Sets the current message aside. It leaves a bounded mailbox's count. Handlers only. */
UST_API ust_status ust_stash(ust_system *system);

/* Puts all that was set aside, in order, ahead of the other mail. Handlers only. */
UST_API ust_status ust_unstash(ust_system *system);

/* ---- Requests ---- */

/* Names a message that is ordered for later, such as a reply, so that it can be cancelled. */
typedef struct ust_ticket {
    uint64_t system, id;
} ust_ticket;

/* Sends a request. Exactly one UST_MSG_REPLY with `tag` follows: the answer, UST_E_TIMEOUT,
 * UST_E_DEAD if the receiver's incarnation ended without answering, or the status with which its
 * handler failed on this request. Cancelling `ticket`, which may be NULL, gives up the reply but
 * does not take the request back. Handlers only. */
UST_API ust_status ust_ask(ust_system *system, ust_actor to, uint32_t type, const void *data,
                           size_t size, ust_duration timeout, uint64_t tag, ust_ticket *ticket);

/* Sends a request and returns the status of its reply. `*reply_size` gives the room at `reply` and
 * receives the answer's size; an answer that does not fit is cut and gives UST_E_LIMIT. With a NULL
 * `reply_size` the answer's payload is ignored. Blocks. */
UST_API ust_status ust_ask_wait(ust_system *system, ust_actor to, uint32_t type, const void *data,
                                size_t size, ust_duration timeout, void *reply, size_t *reply_size);

/* Answers a request with `status` and a copy of `data`. Gives UST_E_STALE if it has been answered,
 * has timed out, or its asker is gone. If the payload would pass max_queued_bytes, this call and
 * the request both end with UST_E_OVERLOADED. Any thread. */
UST_API ust_status ust_reply(ust_system *system, ust_request request, ust_status status,
                             const void *data, size_t size);

/* As ust_ask and ust_reply, but they move `data` as ust_send_owned does. */
UST_API ust_status ust_ask_owned(ust_system *system, ust_actor to, uint32_t type, void *data,
                                 size_t size, void (*release)(void *data), ust_duration timeout,
                                 uint64_t tag, ust_ticket *ticket);
UST_API ust_status ust_reply_owned(ust_system *system, ust_request request, ust_status status,
                                   void *data, size_t size, void (*release)(void *data));

/* As ust_send, but if the current message is a request, that goes along, with its asker and its
 * deadline. It is then `to`'s to answer, and fails with `to`, not with the caller. Given the
 * current message's own `data` and `size`, a moved payload moves on, and must not be read again.
 * Handlers only. */
UST_API ust_status ust_forward(ust_system *system, ust_actor to, uint32_t type, const void *data,
                               size_t size);

/* Whether anybody still waits for the answer: false once the request has been answered, has timed
 * out or been cancelled, or its asker is gone. It then stays false. Also false for a zeroed or
 * foreign handle. One atomic load. Any thread. */
UST_API bool ust_request_is_pending(ust_system *system, ust_request request);

/* ---- Tickets: messages ordered for later. Handlers only. ----
 *
 * A ticket belongs to the incarnation that made it, and is cancelled when that ends. Its message is
 * allocated up front and never refused by a full mailbox. `ticket` may be NULL. */

/* One UST_MSG_TIMER after `delay`. */
UST_API ust_status ust_after(ust_system *system, ust_duration delay, uint64_t tag,
                             ust_ticket *ticket);

/* A UST_MSG_TIMER each `period`, without drift. Ticks that the actor is too busy for are dropped.
 */
UST_API ust_status ust_every(ust_system *system, ust_duration period, uint64_t tag,
                             ust_ticket *ticket);

/* One UST_MSG_DOWN at the actor's final death, after its last messages. If it has already ended,
 * the notice comes at once, with UST_E_DEAD. */
UST_API ust_status ust_monitor(ust_system *system, ust_actor actor, uint64_t tag,
                               ust_ticket *ticket);

/* As ust_monitor, but at the end of the actor's present incarnation, after its stop hook; or of its
 * next, if it is between two. To be sure that it is the incarnation that made a request, call this
 * first, and then see that ust_reply succeeds. */
UST_API ust_status ust_monitor_incarnation(ust_system *system, ust_actor actor, uint64_t tag,
                                           ust_ticket *ticket);

/* One UST_MSG_ROOM when the actor's mailbox has room. Another sender may take that room first. */
UST_API ust_status ust_watch_room(ust_system *system, ust_actor actor, uint64_t tag,
                                  ust_ticket *ticket);

#define UST_FD_READ 1U
#define UST_FD_WRITE 2U
/* The peer will send no more, or there is an error. Data may remain: read to the end. It comes
 * unasked, but a watch for UST_FD_WRITE alone does not hear of a socket that is only half closed.
 */
#define UST_FD_HANGUP 4U

typedef struct ust_fd_event {
    size_t struct_size;
    int fd;
    uint32_t events;
} ust_fd_event;

/* A UST_MSG_FD whenever `fd` is ready, one at a time and level-triggered. The watch holds a
 * duplicate of `fd`, so the file stays open until the watch ends. */
UST_API ust_status ust_watch_fd(ust_system *system, int fd, uint32_t events, uint64_t tag,
                                ust_ticket *ticket);

/* Ends a ticket of the calling actor. Its message will not be handled, even if already queued.
 * Gives UST_E_STALE if the ticket is over. */
UST_API ust_status ust_cancel(ust_system *system, ust_ticket ticket);

#define UST_MAX_AWAITED 16

/* Makes the ticket's message the next that the calling actor handles, once this handler has
 * returned. Other mail stays queued, in order and within `capacity`, and so does a stop; a kill
 * ends the wait. Called for several tickets, it waits for the first of their messages. The wait is
 * off if all are cancelled. Gives UST_E_STALE if the ticket is over. */
UST_API ust_status ust_await(ust_system *system, ust_ticket ticket);

/* ---- Links. Handlers only. ---- */

/* Links the calling actor and `other`, once however often it is called, across restarts. When one
 * finally dies with a reason other than UST_OK, the other is stopped with that reason. */
UST_API ust_status ust_link(ust_system *system, ust_actor other);

/* Removes the link, whichever side made it. A notice that is already queued still arrives. */
UST_API ust_status ust_unlink(ust_system *system, ust_actor other);

#endif
