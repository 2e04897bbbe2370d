/* Actors across machines, over NATS. This is a library of its own, libunderstudy-cluster.
 *
 *     ust_node_open(system, UST_NODE(.name = "gpu-1"), &node, why, sizeof why);
 *     ust_node_export(system, node, UST_EXPORT(.name = "search", .actor = searcher));
 * and elsewhere:
 *     ust_node_import(system, node, UST_IMPORT(.name = "search"), &search);
 *     ust_ask(system, search, FIND, pattern, size, UST_SECONDS(1), tag, NULL);
 *
 * Delivery is at most once, and payloads are plain bytes. A name has 1 to UST_MAX_CLUSTER_NAME
 * letters, digits, '-' or '_'. Every call copies its options, with their strings. The NATS client
 * makes the process ignore SIGPIPE. */
#ifndef UNDERSTUDY_CLUSTER_H
#define UNDERSTUDY_CLUSTER_H

#include "device_pool.h"

#define UST_MAX_CLUSTER_NAME 64
#define UST_MAX_EXPORTS 256       /* of a node */
#define UST_MAX_REMOTE_ASKS 65536 /* that a node has made, and again that it serves, at once */

typedef struct ust_node_options {
    size_t struct_size;
    const char *url;     /* one, or up to 16 with commas between; default nats://127.0.0.1:4222 */
    const char *name;    /* by which others import from this node; default: a random one */
    const char *cluster; /* the first token of every subject; default "understudy" */
    /* A node that has not been heard for this long is taken for dead. The same on every node;
     * default 2 s, from 50 ms to an hour. */
    ust_duration silence;

    const char *user, *password, *token;
    const char *credentials_file; /* a user's JWT and seed */
    /* Paths of PEM files. Each turns TLS on for every server, as one tls:// URL in the list does.
     */
    const char *tls_authority, *tls_certificate, *tls_key;
    /* Called during the open and on its thread, to set anything else on the client's natsOptions.
     * The node sets those for reconnection, pings, echo and the event loop afterwards. With it, as
     * with TLS, only the listed servers are dialled, and not those that they advertise. */
    ust_status (*configure)(void *context, void *nats_options);
    void *context;

    /* How long it waits, as it leaves, for the answers that it owes and awaits, and for its
     * backlog. Default 1 s; at most an hour. */
    ust_duration drain_timeout;
    /* It becomes that supervisor's last child, and a transient one, so it drains before its older
     * siblings stop. A restart keeps its connection, its exports and its imports. */
    ust_actor supervisor;
} ust_node_options;
#define UST_NODE(...) UST_REF(ust_node_options, __VA_ARGS__)

/* Connects, and makes the actor that stands for the node, with three threads. From then on it
 * reconnects for ever. ust_stop on it, or the system's shutdown, drains it: each request is
 * answered, or refused as not started and so taken to another node. Those that are still open after
 * `drain_timeout` end with UST_E_SHUTDOWN. On failure, `why` (which may be NULL) gets one line on
 * the cause. `options` may be NULL. Blocks. */
UST_API ust_status ust_node_open(ust_system *system, const ust_node_options *options,
                                 ust_actor *node, char *why, size_t why_size);

typedef struct ust_export_options {
    size_t struct_size;
    const char *name; /* nodes that export the same one share its messages */
    ust_actor actor;
    /* The node takes no share while this device has failed or closed, or all of this pool have. */
    ust_device *device;
    ust_device_pool *pool;

    /* With a `probe_timeout`, the node checks the actor when its requests fault, time out or stand
     * still: it asks this request, which must be one that succeeds. After two such probes have
     * failed in a row the export is sick, and gets requests only while no other serves the name,
     * until a probe or a request succeeds. Allow for a failover in the timeout. */
    ust_duration probe_timeout;
    const void *probe;
    uint32_t probe_type, probe_size;
} ust_export_options;
#define UST_EXPORT(...) UST_REF(ust_export_options, __VA_ARGS__)

/* Makes the actor reachable until its final death, or until it is unexported. Returns once the
 * server knows, unless the node is cut off. Blocks. */
UST_API ust_status ust_node_export(ust_system *system, ust_actor node,
                                   const ust_export_options *options);

/* ---- Changing an export. Each gives UST_E_NOT_FOUND if the node has none of that name, and
 * blocks. With UST_E_TIMEOUT the change has been made, and only the wait is cut short. ---- */

/* Gives the export of that name these options, and so another actor, with no gap: the old one gets
 * no more, and handles to the export reach the new one. A paused export stays paused. Returns once
 * the old actor owes no answer, so that it can be stopped. */
UST_API ust_status ust_node_swap(ust_system *system, ust_actor node,
                                 const ust_export_options *options, ust_duration timeout);

/* Has the export take no share of its name's messages, and returns once it has answered those that
 * it took; or UST_E_CANCELLED if it is resumed first. Handles with a `node` still reach it. */
UST_API ust_status ust_node_pause(ust_system *system, ust_actor node, const char *name,
                                  ust_duration timeout);
UST_API ust_status ust_node_resume(ust_system *system, ust_actor node, const char *name);

/* Drains the export and ends it, which frees its name and leaves its actor alone. Requests that are
 * still open after `timeout`, and handles with a `node`, end with UST_E_SHUTDOWN. */
UST_API ust_status ust_node_unexport(ust_system *system, ust_actor node, const char *name,
                                     ust_duration timeout);

typedef struct ust_import_options {
    size_t struct_size;
    const char *name;
    /* With a node's name, the handle is for that one actor, in that run of that node. It dies with
     * the actor's reason, or with UST_E_UNREACHABLE when the node is not heard for `silence`.
     * Without, it is for whoever exports the name, now or later, and ends only with this node. */
    const char *node;
    /* Above 1, this says that its requests are idempotent. One that gets no answer, or whose node
     * could not serve it, is then tried on another, this often in all, and under overload only
     * within a budget. A request that a node refuses as not started goes to another whatever this
     * is. At most 16; default 1. */
    uint32_t max_attempts;
    /* How long each attempt may take. Default: an equal share of the time left, or a minute for a
     * request with no timeout. */
    ust_duration attempt_timeout;
    /* Gets UST_MSG_SERVERS at first, and whenever the answer to UST_ASK_SERVERS changes, for as
     * long as the handle lasts. Not with `node`. */
    ust_actor watcher;
} ust_import_options;
#define UST_IMPORT(...) UST_REF(ust_import_options, __VA_ARGS__)

/* Makes a local actor that stands for the remote one: send to it, ask it, monitor it, and stop it
 * when done. A request ends with the remote reply, UST_E_UNREACHABLE or UST_E_TIMEOUT; with
 * UST_E_LIMIT if it or its answer is larger than the server takes; or as a local one does if either
 * end has no room, or ends first. UST_E_OVERLOADED also says that it could not have met its
 * deadline. Cancelling it takes it back from wherever it waits. Any thread. */
UST_API ust_status ust_node_import(ust_system *system, ust_actor node,
                                   const ust_import_options *options, ust_actor *actor);

/* A later release may add states. Treat one that you do not know as UST_SERVER_PAUSED. */
typedef enum ust_server_state {
    UST_SERVER_SERVING = 0,
    UST_SERVER_PAUSED = 1, /* or draining, or its device has failed */
    UST_SERVER_SICK =
        2 /* by its own probe, or as it fails this node's requests and others do not */
} ust_server_state;

/* A node that exports a name, and has been heard within `silence`. */
typedef struct ust_server_info {
    size_t struct_size;
    char node[UST_MAX_CLUSTER_NAME + 1];
    ust_server_state state;
    uint64_t incarnation;
} ust_server_info;

/* Ask an imported handle that has no `node` this, with sizeof(ust_server_info) in a size_t: the
 * reply is an array of those, one for each node that exports its name. */
#define UST_ASK_SERVERS (UST_MSG_LIBRARY + 4)
/* A plain message to a handle's `watcher`. Its data is the handle, a ust_actor. */
#define UST_MSG_SERVERS (UST_MSG_LIBRARY + 5)

typedef struct ust_node_info {
    size_t struct_size;
    char name[UST_MAX_CLUSTER_NAME + 1];
    bool connected;
    uint64_t incarnation; /* random, for this run of the node */
    uint64_t max_payload; /* that the latest server takes */
    uint64_t peers;       /* other nodes that have been heard within `silence` */
    uint64_t disconnects;
    uint64_t sent, received; /* messages, requests and replies */
    uint64_t retries;
    /* What was dropped. */
    uint64_t malformed;  /* or foreign */
    uint64_t expired;    /* requests that came after their deadlines */
    uint64_t overflowed; /* messages and requests that an exported actor was too slow to take */
    uint64_t too_large;
    uint64_t unsent; /* for want of a connection */

    uint64_t exports;
    uint64_t serving; /* those that take a share now. The node is ready if that is all of them */
    uint64_t sick;    /* those that their probes have found so */
} ust_node_info;

/* Ask a node this, with sizeof(ust_node_info) in a size_t: the reply is that struct. */
#define UST_ASK_NODE_INFO (UST_MSG_LIBRARY + 3)

#endif
