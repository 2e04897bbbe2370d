/* A node. Its I/O thread alone talks to the server, since that may block:
 *
 *   proxies (proxy.c) --commands--> I/O thread (io_thread.c) --asks--> exported actors
 *                                     calls.c    the requests that this node has made
 *                                     exports.c  those that it serves
 *                                     peers.c    heartbeats
 *
 * The node's actor (node.c) owns the thread, and cuts a connection on which nothing is heard. */
#ifndef CLUSTER_NODE_H
#define CLUSTER_NODE_H

#include <stdatomic.h>

#include <understudy/inbox.h>

#include "base/compiler.h"
#include "base/list.h"
#include "cluster/command.h"
#include "cluster/connection.h"

enum {
    SUBJECT_SIZE = 3 * TOKEN_SIZE,
    ID_LENGTH = 16,
    BEATS_PER_SILENCE = 5,
    ENDINGS_KEPT = 2 * UST_MAX_EXPORTS
};

/* How long a request with no deadline is waited for. */
#define PATIENCE UST_SECONDS(60)

enum drop { DROP_MALFORMED, DROP_EXPIRED, DROP_OVERFLOWED, DROP_TOO_LARGE, DROP_UNSENT, DROPS };

struct calls {
    struct call *slots;
    uint32_t count, first_free; /* 1 + its index, or 0 */
    uint64_t random;
    ust_duration sweep_at;
};

/* A notice that an export or a node has ended. */
struct ending {
    uint64_t incarnation;
    uint32_t serial;
    ust_status reason;
};

struct node_state {
    /* Constant once open. */
    ust_system *system;
    char name[TOKEN_SIZE], cluster[TOKEN_SIZE];
    uint64_t incarnation;
    char id[ID_LENGTH + 1]; /* the same, as subjects have it */
    ust_duration silence;
    struct contact contact;
    pthread_t thread;

    /* The I/O thread writes these, and the actor reads them. */
    _Atomic bool connected;
    _Atomic ust_duration heard_at; /* anything from the server */
    _Atomic uint64_t max_payload, peer_count, disconnects, sent, received, retries, drops[DROPS];
    _Atomic bool leaving; /* the other way round */

    /* The actor's own: `heard_at` as of its last tick, and the ticks since any sign of life. */
    ust_duration checked_heard_at;
    uint32_t quiet_ticks;

    /* The I/O thread. Exported actors learn the handle of `answers`, so it takes no commands. */
    ust_inbox *commands, *outbox, *answers;
    struct connection connection;
    natsSubscription *replies, *direct, *heartbeats;
    ust_duration now; /* as of this turn of its loop */
    ust_duration connected_at, beat_at, beaten_at;
    bool is_new; /* its next heartbeat is the first on this connection */
    enum { END_UNTOLD, END_TOLD, END_ECHOED } end; /* the notice of the node's own */
    ust_duration logged_at[DROPS], forbidden_check_at;
    struct calls calls;
    struct list exports, served, peers, watchers;
    uint32_t export_count, served_count, last_serial;
    struct ending endings[ENDINGS_KEPT]; /* a ring of the latest */
    size_t ending_count;
};

/* io_thread.c */
/* Dials and subscribes. */
ust_status io_connect(struct node_state *node, char *why);
void *io_run(void *argument);
/* Frees all that the I/O thread has, once it has ended or if it never began. */
void io_close(struct node_state *node);
/* Counts it, and logs it unless that kind was logged a moment ago. `what` names it. */
void io_drop(struct node_state *node, enum drop drop, const char *what);
/* Counts a message as sent or dropped, by the status of its publication, and returns that. */
ust_status io_count(struct node_state *node, ust_status status, const char *what);
/* The next message that has been read, which lasts until the next call; or NULL. */
natsMsg *io_take(struct node_state *node, natsSubscription *subscription);
/* Drops it unless it is well formed, and of a kind from `first` to `last`. */
bool io_open_envelope(struct node_state *node, natsMsg *message, enum kind first, enum kind last,
                      struct envelope *envelope);
/* What follows "P.`branch`.INC." in its subject. NULL if it came under another subject, as it does
 * from a JetStream consumer. Any thread. */
const char *io_subject_tail(const struct node_state *node, natsMsg *message, const char *branch);

/* Deadlines travel as Unix time. */
static inline ust_duration unix_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return UST_SECONDS(now.tv_sec) + now.tv_nsec;
}

/* calls.c */
void calls_post(struct node_state *node, const struct post *post);
/* For one that the node has left without sending. */
void calls_abandon(struct node_state *node, const struct post *post);
void calls_on_replies(struct node_state *node, natsMsg *message);
/* The connection's listener, on the client's thread. Each message becomes a COMMAND_REPLY. */
void calls_relay(natsConnection *connection, natsSubscription *subscription, natsMsg *message,
                 void *node);
void calls_on_relayed(struct node_state *node, const struct relayed *relayed);
void calls_sweep(struct node_state *node);
void calls_close(struct node_state *node);

/* exports.c */
void exports_add(struct node_state *node, const ust_message *command);
/* Joins and leaves queue groups, as the connection and the devices now are. */
void exports_review(struct node_state *node, bool take_requests);
/* Returns whether any was handed to an actor. */
bool exports_take_messages(struct node_state *node);
void exports_on_notice(struct node_state *node, const ust_message *notice);
unsigned char *exports_write_offers(const struct node_state *node, unsigned char *into);
void exports_close(struct node_state *node);

/* peers.c */
void peers_beat(struct node_state *node);
void peers_beat_soon(struct node_state *node);
void peers_tell_end(struct node_state *node, uint32_t serial, ust_status reason);
void peers_on_message(struct node_state *node, natsMsg *message);
/* As COMMAND_WATCH. If nothing is heard by `until`, it is answered with `lapse`. */
void peers_watch(struct node_state *node, const struct target *target, ust_request request,
                 ust_duration until, ust_status lapse);
/* Fills in who serves the target's name and was heard last, but for those `tried`. */
bool peers_choose(const struct node_state *node, struct target *target, const uint64_t *tried,
                  size_t count);
void peers_close(struct node_state *node);

#endif
