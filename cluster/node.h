/* A node. Its I/O thread alone talks to the server, since that may block:
 *
 *   proxies (proxy.c) --commands--> I/O thread (io_thread.c) --asks--> exported actors
 *
 * The thread's parts each have a header, and call only those below them:
 *
 *   drain      leaving with nothing lost
 *   session    connecting, and moving off a server that is about to close
 *   exports    the actors that others can reach, and changes to them
 *   serving    the requests that those have been given
 *   probe      whether an export is sick
 *   replies    reading the answers to calls
 *   heartbeats what this node says of itself, and hears of others
 *   calls      the requests that this node has made
 *   retry      whether and when one is tried again
 *   listing    who serves a name, for handles that ask
 *   placement  which node gets each
 *   peers      the nodes that have been heard
 *   traffic    subjects, subscriptions, and the counts of what is sent and dropped
 *
 * The node's actor (node.c) owns the thread, and cuts a connection on which nothing is heard. */
#ifndef CLUSTER_NODE_H
#define CLUSTER_NODE_H

#include <understudy/inbox.h>

#include "actor/core/component.h"
#include "base/clock.h"
#include "base/compiler.h"
#include "cluster/command.h"
#include "cluster/dialer.h"
#include "services/throttle.h"

enum {
    SUBJECT_SIZE = 3 * TOKEN_SIZE,
    ID_LENGTH = 16,
    BEATS_PER_SILENCE = 5,
    ENDINGS_KEPT = 2 * UST_MAX_EXPORTS,
    DEPARTED_KEPT = 64,
    SERVICE_BUCKETS = 256,
    SERVED_BUCKETS = 4096
};

/* How long a request with no deadline is waited for. */
#define PATIENCE UST_SECONDS(60)
/* How long a node that leaves waits for its last words to come back, once its time is up. */
#define LAST_ECHO UST_MS(200)

/* The places of its figures in its component. */
enum value {
    DROP_MALFORMED,
    DROP_EXPIRED,
    DROP_OVERFLOWED,
    DROP_TOO_LARGE,
    DROP_UNSENT,
    DROP_SHED,
    DROPS,
    VALUE_CONNECTED = DROPS,
    VALUE_DRAINING,
    VALUE_PEERS,
    VALUE_DISCONNECTS,
    VALUE_MOVES,
    VALUE_SENT,
    VALUE_RECEIVED,
    VALUE_OPEN,
    VALUE_RETRIES,
    VALUE_RETRIES_DENIED,
    VALUE_REDIRECTS,
    VALUE_EJECTIONS,
    VALUE_EXPORTS,
    VALUE_SERVING,
    VALUE_SICK,
    VALUE_OWED,
    VALUE_CANCELLED,
    VALUE_CUT_SHORT,
    VALUES
};
_Static_assert((int)VALUES <= (int)MOST_COMPONENT_VALUES, "a component has room for each");

/* One that can be ended with nothing lost: see traffic.h. */
struct subscription {
    natsSubscription *open, *closing;
    uint64_t barrier; /* after which nothing comes to the second */
};

/* A notice that an export or a node has ended. */
struct ending {
    uint64_t incarnation;
    uint32_t serial;
    ust_status reason;
};

struct session {
    natsSubscription *replies, *heartbeats;
    struct subscription direct;
    ust_duration lost_at;      /* its latest connection, or 0 */
    ust_duration connected_at; /* a move does not count */
    ust_duration dial_at;
    ust_status said; /* the failure to dial that the log has been told of */

    enum { MOVE_NONE, MOVE_ANNOUNCED, MOVE_UNSUBSCRIBING, MOVE_FLUSHING } move;
    natsSubscription *next_replies; /* on the connection that it moves to */
    ust_duration move_began_at;
    uint64_t move_barrier;
};

struct heartbeats {
    ust_duration due, sent_at;
    uint64_t sent, echoed;
    uint32_t flags;                                /* for the next */
    enum { END_UNTOLD, END_TOLD, END_ECHOED } end; /* the notice of the node's own */
    struct list watchers;
    struct ending endings[ENDINGS_KEPT]; /* a ring of the latest */
    size_t ending_count;
};

struct peers {
    struct list all; /* the one with the latest heartbeat is first */
    size_t count;
    ust_duration check_at, moving_until;
    struct {
        uint64_t incarnation;
        char name[TOKEN_SIZE];
    } departed[DEPARTED_KEPT]; /* a ring, for the log */
    size_t departed_count;
};

struct placement {
    struct list services[SERVICE_BUCKETS], watchers;
    bool has_news; /* for those */
    /* Whether the server lets this node publish to single exports. */
    enum { ACCESS_UNKNOWN, ACCESS_ASKED, ACCESS_GRANTED } access;
    uint64_t access_barrier;
    ust_duration access_until;
};

struct calls {
    struct call_slot *slots;
    uint32_t count, first_free; /* 1 + its index, or 0 */
    struct list open;
    ust_duration sweep_at, swept_at;
    struct throttle log;
};

struct serving {
    struct list by_call[SERVED_BUCKETS];
    ust_duration arrived_at;   /* the latest mail for any export, or 0 */
    struct origin *unanswered; /* a ring, for the log; or NULL */
    size_t unanswered_count;
    struct throttle log;
};

struct exports {
    struct list all;
    uint32_t last_serial;
    ust_duration review_at;
    bool are_changing; /* so each turn reviews them */
};

struct drain {
    enum { DRAIN_NONE, DRAIN_ANSWERING, DRAIN_UNSUBSCRIBING, DRAIN_DONE } stage;
    ust_duration began_at, until;
    uint64_t barrier;
    bool ran_out; /* of time */
};

struct node_state {
    /* Constant once open. */
    ust_system *system;
    char name[TOKEN_SIZE], cluster[TOKEN_SIZE];
    uint64_t incarnation;
    char id[ID_LENGTH + 1]; /* the same, as subjects have it */
    ust_duration silence, drain_timeout;
    struct contact contact;
    pthread_t thread;

    /* The I/O thread writes these, and the actor reads them. */
    struct component component;
    _Atomic(struct connection *) connection; /* one of `connections` */
    _Atomic ust_duration heard_at;           /* anything from the server */
    _Atomic uint64_t max_payload;
    _Atomic uint64_t drained_for; /* a value of `starts_and_stops` */

    /* The other way round. The first is odd from an incarnation's end until the next begins. */
    _Atomic uint64_t starts_and_stops;
    _Atomic bool leaving;

    /* The actor's own: `heard_at` as of its last tick, and the ticks since any sign of life. */
    ust_duration checked_heard_at;
    uint32_t quiet_ticks;

    /* The I/O thread. Exported actors learn the handle of `answers`, so it takes no commands. */
    ust_inbox *commands, *outbox, *answers;
    const struct post *held;   /* the latest from the outbox, if it has to wait */
    ust_duration caught_up_at; /* when the outbox was last found empty */
    bool is_closed;            /* it takes no more from there */
    ust_duration now;          /* as of this turn of its loop */
    ust_duration to_unix;      /* added to a time of ust_now; also as of this turn */
    uint64_t random;
    ust_duration logged_at[DROPS], forbidden_logged_at;
    struct dialer dialer;
    struct connection connections[2];
    struct session session;
    struct heartbeats heartbeats;
    struct peers peers;
    struct placement placement;
    struct calls calls;
    struct serving serving;
    struct exports exports;
    struct drain drain;
};

static inline uint64_t node_value(const struct node_state *node, enum value value) {
    return component_get(&node->component, value);
}

static inline void node_set(struct node_state *node, enum value value, uint64_t to) {
    component_set(&node->component, value, to);
}

static inline void node_add(struct node_state *node, enum value value, int change) {
    node_set(node, value, node_value(node, value) + (uint64_t)change);
}

static inline bool node_is_up(const struct node_state *node) {
    const struct connection *connection = node->connection;
    return connection->client && !connection->broken;
}

/* In the last steps of a move, nothing more may be sent on the old connection. */
static inline bool node_holds_mail(const struct node_state *node) {
    return node->session.move >= MOVE_UNSUBSCRIBING;
}

/* Deadlines travel as Unix time. */
static inline ust_duration unix_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return UST_SECONDS(now.tv_sec) + now.tv_nsec;
}

/* After anything that may have blocked. */
static inline void node_read_clocks(struct node_state *node) {
    node->now = ust_now();
    node->to_unix = unix_now() - node->now;
}

/* io_thread.c */
void *io_run(void *argument);
/* Frees all that the I/O thread has, once it has ended or if it never began. */
void io_close(struct node_state *node);

#endif
