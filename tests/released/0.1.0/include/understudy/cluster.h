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
    /* Paths of PEM files. Each turns TLS on, as a tls:// URL does. */
    const char *tls_authority, *tls_certificate, *tls_key;
    /* Called during the open and on its thread, to set anything else on the client's natsOptions.
     * The node sets those for reconnection, pings, echo and the event loop afterwards. */
    ust_status (*configure)(void *context, void *nats_options);
    void *context;
} ust_node_options;
#define UST_NODE(...) UST_REF(ust_node_options, __VA_ARGS__)

/* Connects, and makes the actor that stands for the node, with three threads. From then on it
 * reconnects for ever. ust_stop on it, or the system's shutdown, takes no more requests, waits up
 * to a second for its backlog and the answers that it owes, and leaves. On failure, `why` (which
 * may be NULL) gets one line on the cause. `options` may be NULL. Blocks. */
UST_API ust_status ust_node_open(ust_system *system, const ust_node_options *options,
                                 ust_actor *node, char *why, size_t why_size);

typedef struct ust_export_options {
    size_t struct_size;
    const char *name; /* nodes that export the same one share its messages */
    ust_actor actor;
    /* The node takes no share while this device has failed or closed, or all of this pool have. */
    ust_device *device;
    ust_device_pool *pool;
} ust_export_options;
#define UST_EXPORT(...) UST_REF(ust_export_options, __VA_ARGS__)

/* Makes the actor reachable until its final death. Returns once the server knows, unless the node
 * is cut off. Blocks. */
UST_API ust_status ust_node_export(ust_system *system, ust_actor node,
                                   const ust_export_options *options);

typedef struct ust_import_options {
    size_t struct_size;
    const char *name;
    /* With a node's name, the handle is for that one actor, in that run of that node. It dies with
     * the actor's reason, or with UST_E_UNREACHABLE when the node is not heard for `silence`.
     * Without, it is for whoever exports the name, now or later, and ends only with this node. */
    const char *node;
    /* Above 1, this says that its requests are idempotent. One that gets no answer, or whose node
     * could not serve it, is then tried on another, this often in all. At most 16; default 1. */
    uint32_t max_attempts;
    /* How long each attempt may take. Default: an equal share of the time left, or a minute for a
     * request with no timeout. */
    ust_duration attempt_timeout;
} ust_import_options;
#define UST_IMPORT(...) UST_REF(ust_import_options, __VA_ARGS__)

/* Makes a local actor that stands for the remote one: send to it, ask it, monitor it, and stop it
 * when done. A request ends with the remote reply, UST_E_UNREACHABLE or UST_E_TIMEOUT; with
 * UST_E_LIMIT if it or its answer is larger than the server takes; or as a local one does if either
 * end has no room, or ends first. Any thread. */
UST_API ust_status ust_node_import(ust_system *system, ust_actor node,
                                   const ust_import_options *options, ust_actor *actor);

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
} ust_node_info;

/* Ask a node this, with sizeof(ust_node_info) in a size_t: the reply is that struct. */
#define UST_ASK_NODE_INFO (UST_MSG_LIBRARY + 3)

#endif
